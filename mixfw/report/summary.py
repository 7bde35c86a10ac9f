"""What the terminal, the page and the notebook all say about a run. It is read from the stored tree alone."""

import json
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import Any

import xarray as xr

from mixfw.base.errors import InputError
from mixfw.base.wording import listing
from mixfw.data.provenance import Analysis, RunRecord
from mixfw.engine.older_runs import with_declarations
from mixfw.engine.outcomes import attrs_by_outcome, one_outcome
from mixfw.engine.store import record_of, variants_of, warnings_of
from mixfw.plugin import Method
from mixfw.plugin.discoveries import discoveries_sentence, sets_in
from mixfw.plugin.labels import Labels
from mixfw.plugin.results import JOINT_VARIABLES, caveats_of
from mixfw.report.across import AcrossOutcomes
from mixfw.report.joint import Joint, TrueJoint
from mixfw.report.scores import FeatureRow, feature_rows, rule_notes
from mixfw.spec.registry import Kind, installed

KIND_NAMES = {"probability": "probability", "weight": "weight", "vote_share": "vote share", "abs_z": "|z|"}
SETS = "Of the features in one set, at least one acts. They go together too closely for the data to say which."
MOST_OUTCOMES_NAMED = 3


class ModelSummary:
    """One method's result for one outcome."""

    def __init__(self, name: str, run: xr.DataTree, labels: Labels, at_hand: Sequence[Method]) -> None:
        self.name, self.group, self._labels, self._at_hand = name, run.children[name], labels, at_hand
        self.result = result = self.group.to_dataset()
        self.kind = KIND_NAMES[result["score"].attrs["kind"]]
        self.rule, self.guarantee = (result["selected"].attrs[key] for key in ("description", "guarantee"))
        self.caveats = caveats_of(result)
        self.warnings = warnings_of(result)
        self.has_scores = bool(result["score"].notnull().any())
        self.selected = list(map(labels, result["feature"].values[result["selected"].values].tolist()))
        self.sets = sets_in(result)
        self.discoveries = discoveries_sentence(result, labels)
        self.joint, self.hits = None, None
        if "joint" in result:
            value, lower, upper = (float(result.variables[part].values[-1]) for part in JOINT_VARIABLES)
            self.joint = Joint(value, lower, upper, result["joint"].attrs["scale"])
        if "true_positives" in (comparison := run.children["comparison"].to_dataset()):
            counts = comparison[["true_positives", "false_positives", "false_negatives"]].sel(model=name)
            found, false, missed = map(int, counts.values())
            self.hits = f"{found} of {found + missed} found, {false} false"

    @cached_property
    def method(self) -> Method | None:
        """The plugin with its stored options, which words and draws its own results. None if it is not installed."""
        entry = {"use": self.group.attrs["method"], **json.loads(self.group.attrs["options"])}
        return next((own for own in self._at_hand if own.entry() == entry), None) or recreate(Method, entry)

    @cached_property
    def labelled(self) -> xr.DataTree:
        """Its group, with the user's labels in place of the columns' names."""
        return self._labels.applied_to(self.group)

    @cached_property
    def findings(self) -> list[str]:
        """The method's own sentences on its result."""
        try:
            return list(self.method.findings(self.labelled)) if self.method else []
        except Exception as error:  # a fault in a plugin's wording must not cost the fitted results
            return [f"Its findings could not be worded ({type(error).__name__}: {error})."]

    @property
    def flagged(self) -> str:
        """Its name with its caveats, such as `bkmr (not converged)`."""
        return self.with_caveats(self.name)

    def with_caveats(self, name: str) -> str:
        """Any name, with this result's caveats in brackets."""
        return f"{name} ({listing(self.caveats)})" if self.caveats else name


class OutcomeSummary:
    """One outcome's results. `run` holds them as that outcome alone would have given them."""

    def __init__(
        self, analysis: Analysis, groups: Mapping[str, xr.DataTree], names: list[str], at_hand: Sequence[Method]
    ) -> None:
        self.analysis, self.labels = analysis, analysis.shown
        self.run = run = xr.DataTree(children={name: with_declarations(group) for name, group in groups.items()})
        self.comparison, simulation = (
            run.children[name].to_dataset() if name in run.children else xr.Dataset()
            for name in ("comparison", "simulation")
        )
        self.truth = simulation if "truth" in simulation else None
        self.n_true = int(self.truth["n_true"]) if self.truth else None
        fitted = (name for name in names if "error" not in run.children[name].attrs)
        self.models = [ModelSummary(name, run, self.labels, at_hand) for name in fitted]

    @cached_property
    def rows(self) -> list[FeatureRow]:
        """The table of features by methods, with the strongest features first."""
        results = [model.result for model in self.models]
        return feature_rows(self.comparison, results, self.truth, self.labels) if results else []

    @property
    def true_joint(self) -> TrueJoint | None:
        """None unless a simulation knows a single one."""
        joint = self.truth.get("joint") if self.truth else None
        is_known = joint is not None and joint.ndim == 1 and joint.notnull().any()
        return TrueJoint(joint.values, joint.attrs["scale"]) if joint is not None and is_known else None

    @property
    def rule_notes(self) -> list[str]:
        """What the notes in the cells of `rows` mean."""
        notes = dict.fromkeys(note for model in self.models for note in rule_notes(model.result))
        return [*([SETS] if any(model.sets for model in self.models) else []), *notes]

    def model(self, name: str) -> ModelSummary | None:
        """None for one that failed, or is not among this analysis's."""
        return next((model for model in self.models if model.name == name), None)


class RunSummary:
    """A run, or one of its variants.

    `at_hand` gives the methods that have just been fitted. Those with a function among their options could not be
    made again from what is stored. Of many outcomes, `outcomes` holds only those that are `chosen`.
    """

    def __init__(self, tree: xr.DataTree, at_hand: Sequence[Method] = (), chosen: Collection[str] = ()) -> None:
        self.tree, self.record, self._at_hand = tree, record_of(tree), at_hand
        self.is_abridged = bool(chosen) or (self.record.has_many_outcomes and self.across is not None)
        self._shown = [own for own in self.record.analyses if own.label in chosen or not self.is_abridged]
        self.variants = {path: RunSummary(group, at_hand, chosen) for path, group in variants_of(tree).items()}
        warnings, failures = self._messages()
        of_variants = {path: own.warnings for path, own in self.variants.items()}
        self.warnings: list[str] = _all_warnings(self.record, warnings, of_variants)
        self.failures: list[str] = _merged(failures, {path: own.failures for path, own in self.variants.items()})

    @cached_property
    def outcomes(self) -> list[OutcomeSummary]:
        """Those that are shown in full."""
        return list(map(self._summary, self._shown))

    @cached_property
    def first(self) -> OutcomeSummary:
        """The first outcome, whose rows the figures of the features describe."""
        analysis = self.record.analyses[0]
        return next((own for own in self.outcomes if own.analysis is analysis), None) or self._summary(analysis)

    @cached_property
    def across(self) -> AcrossOutcomes | None:
        """None for one outcome, and for results that were stored before 0.3."""
        comparison = self.tree.children.get("comparison")
        if comparison is None or "feature_q" not in comparison.variables or not self.record.analyses[1:]:
            return None
        return AcrossOutcomes(comparison.to_dataset(), self.record)

    @property
    def overviews(self) -> dict[str, AcrossOutcomes]:
        """`across`, under the empty path, and those of the variants."""
        return {path: own.across for path, own in {"": self, **self.variants}.items() if own.across}

    def _summary(self, analysis: Analysis) -> OutcomeSummary:
        own = {name: group for name, group in self.tree.children.items() if name != "variants"}
        if self.record.listed:
            own = {name: one_outcome(group, analysis.label) for name, group in own.items()}
        groups = {name: group for name, group in own.items() if not group.is_empty or group.children}
        return OutcomeSummary(analysis, groups, self.record.model_names, self._at_hand)

    def _messages(self) -> tuple[list[str], list[str]]:
        """The fits' warnings and failures. Of many outcomes, those with the same message are named together."""
        found: dict[tuple[bool, str, str, str], list[str]] = {}
        labels = [analysis.label for analysis in self.record.analyses]
        groups = {name: self.tree.children[name] for name in self.record.model_names}
        attrs = {
            name: attrs_by_outcome(own) if self.record.listed else {labels[0]: own.attrs}
            for name, own in groups.items()
        }
        for label, name in product(labels, groups):
            own, apart = attrs[name][label], "" if self.record.has_many_outcomes else label
            for message in json.loads(own.get("warnings", "[]")):
                found.setdefault((False, name, apart, f": {message}"), []).append(label)
            if "error" in own:
                found.setdefault((True, name, apart, f" failed: {own['error']}"), []).append(label)
        messages: tuple[list[str], list[str]] = [], []
        for (failed, name, _, message), outcomes in found.items():
            messages[failed].append(self.record.naming(name, listing(outcomes, MOST_OUTCOMES_NAMED)) + message)
        return messages

    @property
    def n_features(self) -> int:
        """The number of features in the analysis."""
        return len(self.record.analyses[0].features)


def recreate(kind: type[Kind], entry: Mapping[str, Any]) -> Kind | None:
    """The plugin that a stored entry states. None if none is installed that takes those options."""
    try:
        return installed().create(kind, entry)
    except InputError:
        return None


def data_warnings(record: RunRecord) -> list[str]:
    """The warnings that are known before any fit, with those of the variants."""
    return _all_warnings(record, [], {path: own.warnings for path, own in record.variants.items()})


def _all_warnings(record: RunRecord, of_fits: list[str], of_variants: Mapping[str, list[str]]) -> list[str]:
    of_data = record.warnings
    new = {path: [line for line in lines if line not in of_data] for path, lines in of_variants.items()}
    return of_data + _merged(of_fits, new)


def _merged(main: list[str], by_variant: Mapping[str, list[str]]) -> list[str]:
    """Each message once, with the variants that gave it."""
    raised: dict[str, list[str]] = {message: [] for message in main}
    for path, messages in by_variant.items():
        for message in messages:
            raised.setdefault(message, []).append(path)

    def placed(message: str, paths: list[str]) -> str:
        where = f"the variant{'s' if len(paths) > 1 else ''} {listing(paths)}"
        return f"{message} (Also in {where}.)" if message in main else f"In {where}: {message}"

    return [placed(message, paths) if paths else message for message, paths in raised.items()]
