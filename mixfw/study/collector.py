"""One outcome's records, gathered into arrays as they arrive in any order."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from mixfw.base.wording import counted
from mixfw.engine.store import json_attrs
from mixfw.plugin.results import JOINT_PERCENTILES, JOINT_VARIABLES, MEANINGS, Variables, percentile_axis, variable
from mixfw.study.planning import Study
from mixfw.study.replicate import ReplicateRecord, Slot

DATA_SET = ("scenario", "replicate")
FIT = (*DATA_SET, "model")
MOST_MESSAGES = 5
WORDS_OF_A_KIND = 8
_NUMBER = re.compile(r"\d[\d,.]*")

TRUTHS = {
    "truth": ("feature", bool, "whether the feature acts on the outcome"),
    "null": ("feature", bool, "whether the feature is known not to act"),
    "true_joint": ("percentile", float, f"true {MEANINGS['joint']}"),
    "true_joint_binned": ("percentile", float, "true joint effect as a regression on quartile scores sees it"),
}
ANSWERS = {
    "score": ("feature", float, MEANINGS["score"]),
    "sign": ("feature", np.int8, MEANINGS["sign"]),
    "selected": ("feature", bool, MEANINGS["selected"]),
    **{name: ("percentile", float, MEANINGS[name]) for name in JOINT_VARIABLES},
}
FACTS = {
    "failed": (bool, "whether the fit failed or its data set was refused"),
    "warned": (bool, "whether the fit gave a warning"),
    "seconds": (float, "time that the fit and its selection took"),
}


class Messages:
    """Counts messages by their opening words, and keeps of each kind the one from the earliest replicate."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._first: dict[str, tuple[tuple[int, int], str]] = {}

    def add(self, messages: Iterable[str], place: tuple[int, int]) -> None:
        """Count one fit's messages. `place` is its scenario and its replicate."""
        kinds = {" ".join(_NUMBER.sub("#", message).split()[:WORDS_OF_A_KIND]): message for message in messages}
        self._counts.update(kinds.keys())
        for kind, message in kinds.items():
            self._first[kind] = min(self._first.get(kind, (place, message)), (place, message))

    def lines(self, opening: str, total: int) -> list[str]:
        """A sentence for each of the commonest kinds, out of `total` data sets."""
        kinds = sorted(self._counts, key=lambda kind: (-self._counts[kind], kind))
        lines = [
            f"{opening} {self._counts[kind]:,} of {total:,} data sets, such as: {self._first[kind][1]}"
            for kind in kinds[:MOST_MESSAGES]
        ]
        if rest := len(kinds[MOST_MESSAGES:]):
            lines.append(f"{opening} some data sets in {counted(rest, 'rarer way')}.")
        return lines


class Collector:
    """Builds one outcome's group `replicates`."""

    def __init__(self, study: Study) -> None:
        self._study, self._names = study, [entry.name for entry in study.entries]
        places = {name: place for place, name in enumerate(study.features)}
        self._places = [np.array([places[name] for name in scenario.features]) for scenario in study.scenarios]
        self._sizes = {
            "scenario": len(study.scenarios),
            "replicate": study.replicates,
            "model": len(study.entries),
            "feature": len(places),
            "percentile": len(JOINT_PERCENTILES),
        }
        self._variables: Variables = {}
        self._arrays: dict[str, NDArray[Any]] = {}
        for dims, described in ((DATA_SET, TRUTHS), (FIT, ANSWERS)):
            for name, (dim, dtype, meaning) in described.items():
                self._allot(name, (*dims, dim), dtype, meaning)
        for name, (dtype, meaning) in FACTS.items():
            self._allot(name, FIT, dtype, meaning)
        self._scales: dict[tuple[int, int | None], set[str]] = {}
        self._warnings = {model: Messages() for model in (None, *range(len(study.entries)))}
        self._errors = [Messages() for _ in study.entries]

    def add(self, scenario: int, number: int, slot: Slot, record: ReplicateRecord) -> None:
        """Put one record in its place. Replicates are numbered from 1."""
        model = None if slot.kind == "truth" else slot.model
        at = (scenario, number - 1) if model is None else (scenario, number - 1, model)
        for name, values in record.values.items():
            if name not in self._arrays:
                self._allot(name, (*FIT, "feature"), float, f"{name} of the model's rule")
            by_feature = self._variables[name].dims[-1] == "feature"
            self._arrays[name][at][self._places[scenario] if by_feature else slice(None)] = values
        if record.scale:
            self._scales.setdefault((scenario, model), set()).add(record.scale)
        self._warnings[model].add(record.warnings, (scenario, number))
        if model is not None:
            self._arrays["failed"][at], self._arrays["warned"][at] = record.error is not None, bool(record.warnings)
            if record.error is None:
                self._arrays["seconds"][at] = record.seconds
            else:
                self._errors[model].add([record.error], (scenario, number))

    def dataset(self) -> xr.Dataset:
        """The group, with its warnings and failures counted."""
        study, scenarios = self._study, range(len(self._study.scenarios))
        seeds = [[one.recipe.seed_of(number + 1) for number in range(study.replicates)] for one in study.scenarios]
        capabilities = [entry.method.capabilities() for entry in study.entries]
        scales = [[self._scale(scenario, model) for model in range(len(self._names))] for scenario in scenarios]
        coords = {
            "scenario": variable("scenario", [scenario.label for scenario in study.scenarios], "the grid's values"),
            "replicate": variable("replicate", np.arange(study.replicates) + 1, "the data set's number"),
            "model": variable("model", self._names, "the method's name in the spec"),
            "feature": variable("feature", study.features, "feature"),
            **percentile_axis(),
            "kind": variable("model", [can.score_kind for can in capabilities], "kind of score"),
            "rule": variable("model", [entry.rule.use for entry in study.entries], "selection rule"),
            "caveats": variable("model", list(study.caveats.values()), "what the model was fitted without"),
            "binned": variable("model", [can.scores_quantiles for can in capabilities], "whether it scores quantiles"),
            "scale": variable(("scenario", "model"), scales, "scale of joint"),
            "true_scale": variable("scenario", [self._scale(one, None) for one in scenarios], "scale of true_joint"),
        }
        variables = {name: self._variables[name] for name in sorted(self._variables, key=_listed_first)}
        variables["seed"] = variable(
            DATA_SET, seeds, "the seed with which a spec without `study` repeats the replicate"
        )
        return xr.Dataset(variables, coords, json_attrs(warnings=self._lines()))

    def _allot(self, name: str, dims: tuple[str, ...], dtype: Any, meaning: str) -> None:
        self._arrays[name] = np.full([self._sizes[dim] for dim in dims], np.nan if dtype is float else 0, dtype)
        self._variables[name] = variable(dims, self._arrays[name], meaning)

    def _scale(self, scenario: int, model: int | None) -> str:
        return " or ".join(sorted(self._scales.get((scenario, model), ())))

    def _lines(self) -> list[str]:
        total = self._sizes["scenario"] * self._sizes["replicate"]
        lines = self._warnings[None].lines("A warning came with", total)
        for model, name in enumerate(self._names):
            lines += self._errors[model].lines(f"{name} failed on", total)
            lines += self._warnings[model].lines(f"{name} warned on", total)
        return lines


def _listed_first(name: str) -> str:
    """The rules' own variables arrive in any order."""
    return "" if name in TRUTHS | ANSWERS | FACTS else name
