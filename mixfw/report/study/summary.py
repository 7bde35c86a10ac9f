"""A study in words and rounded numbers, for the terminal and the report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from mixfw.base.wording import as_stated, counted, listing
from mixfw.engine.outcomes import one_outcome
from mixfw.engine.store import warnings_of
from mixfw.report.facts import facts
from mixfw.study.performance import TRUE_JOINTS
from mixfw.study.planning import Study

SELECTION_MEASURES = ("sensitivity", "specificity", "fdr", "fwer", "auc")
EFFECT_MEASURES = ("bias", "empirical_se", "rmse", "coverage", "power")
SHARES = {*SELECTION_MEASURES, "coverage", "power", "failure_rate"}
HEADINGS = {
    **{name: name.capitalize() for name in (*SHARES, "bias", "truth", "seconds")},
    **{name: name.upper() for name in ("fdr", "fwer", "auc", "rmse")},
    "empirical_se": "Empirical SE",
    "failure_rate": "Failed",
}
UNDEFINED = "-"


@dataclass(frozen=True)
class Row:
    model: str
    cells: Mapping[str, str]
    """By measure: its value, and its Monte Carlo error in brackets."""

    def has(self, measures: Sequence[str]) -> bool:
        return any(self.cells[name] != UNDEFINED for name in measures)


@dataclass(frozen=True)
class OutcomePerformance:
    label: str
    performance: xr.Dataset
    rows: Mapping[str, Sequence[Row]]
    """By scenario."""

    def table(self, measures: Sequence[str]) -> dict[str, list[Row]]:
        """The rows in which any of these is defined."""
        rows = {scenario: [row for row in own if row.has(measures)] for scenario, own in self.rows.items()}
        return {scenario: own for scenario, own in rows.items() if own}


@dataclass(frozen=True)
class StudySummary:
    study: Study
    tree: xr.DataTree
    outcomes: Sequence[OutcomePerformance]
    warnings: list[str]
    failures: list[str]
    """Of the models that failed on every replicate of a scenario."""


def summarise_study(study: Study, tree: xr.DataTree) -> StudySummary:
    outcomes, warnings, failures = [], [], []
    for label in study.outcomes:
        run = one_outcome(tree, label) if study.example.listed else tree
        own = {name: group.to_dataset() for name, group in run.children.items()}
        performance, prefix = own["performance"], f"{label}: " if study.example.listed else ""
        outcomes.append(OutcomePerformance(label, performance, _rows(performance)))
        warnings += [prefix + message for group in own.values() for message in warnings_of(group)]
        for entry, fitted in zip(study.entries, performance["n_fitted"].values.T, strict=True):
            if lost := [f"[{one.label}]" for one, count in zip(study.scenarios, fitted, strict=True) if not count]:
                where = f" of {listing(lost, 4)}" if study.grid else ""
                failures.append(f"{prefix}{entry.name} failed on every replicate{where}. The warnings say why.")
    return StudySummary(study, tree, outcomes, warnings, failures)


def study_facts(study: Study) -> dict[str, list[str]]:
    """The size of the work, then the columns as they are resolved in the first scenario."""
    sizes = {"scenario": len(study.scenarios), "replicate": study.replicates, "method": len(study.entries)}
    sizes |= {"outcome": len(study.outcomes)} if study.example.listed else {}
    size = " x ".join(counted(count, noun) for noun, count in sizes.items())
    of_one_data_set = ("Missing", "Flow", "Non-detects", "Truth")
    own = {heading: lines for heading, lines in facts(study.example).items() if heading not in of_one_data_set}
    own["Data"] = [f"{line}, in a first replicate" for line in own["Data"]]
    grid = [f"{key}: {' | '.join(map(as_stated, values))}" for key, values in study.grid.items()]
    return {"Study": [f"{size} = {study.n_results:,} results"], **({"Grid": grid} if grid else {}), **own}


def _rows(performance: xr.Dataset) -> dict[str, list[Row]]:
    arrays = {str(name): own.values for name, own in performance.variables.items()}

    def row(scenario: int, model: int) -> Row:
        cells = {
            name: _with_error(arrays[name][scenario, model], arrays[f"{name}_mcse"][scenario, model], name in SHARES)
            for name in (*SELECTION_MEASURES, *EFFECT_MEASURES, "failure_rate")
        }
        truth = arrays[TRUE_JOINTS[bool(arrays["binned"][model])]][scenario]
        cells["truth"] = UNDEFINED if cells["bias"] == UNDEFINED else f"{truth:z.3g}"
        caveat = arrays["caveats"][model]
        cells["seconds"] = _with_error(arrays["seconds"][scenario, model], np.nan, False)
        return Row(str(arrays["model"][model]) + (f" ({caveat})" if caveat else ""), cells)

    models = range(performance.sizes["model"])
    return {str(label): [row(place, model) for model in models] for place, label in enumerate(arrays["scenario"])}


def _with_error(value: float, error: float, is_share: bool) -> str:
    if np.isnan(value):
        return UNDEFINED
    if is_share:
        style = "z.3f" if 0 < error < 0.005 else "z.2f"
    else:
        style = f"z.{max(0, -int(np.floor(np.log10(error / 2))))}f" if 1e-6 < error < 1e6 else "z.3g"
    return f"{value:{style}}" + ("" if np.isnan(error) else f" ({error:{style}})")
