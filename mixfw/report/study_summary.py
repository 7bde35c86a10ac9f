"""A study in words and rounded numbers, for the terminal and the report."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
import xarray as xr

from mixfw.base.errors import InputError
from mixfw.base.wording import as_stated, counted, listing, suggestion
from mixfw.data.provenance import RunRecord
from mixfw.engine.outcomes import one_outcome
from mixfw.engine.store import record_of, warnings_of
from mixfw.plugin import Method
from mixfw.report.facts import facts
from mixfw.report.summary import RunSummary
from mixfw.study.grid import Grid, scenarios_of
from mixfw.study.performance import TRUE_JOINTS

SELECTION_MEASURES = ("sensitivity", "specificity", "fdr", "fwer", "auc")
DISCOVERY_MEASURES = ("signal_power", "signal_fdr", "signal_size")
EFFECT_MEASURES = ("bias", "empirical_se", "rmse", "coverage", "power")
MEASURES = (*SELECTION_MEASURES, *DISCOVERY_MEASURES, *EFFECT_MEASURES, "failure_rate", "seconds")
SHARES = {*SELECTION_MEASURES, "signal_power", "signal_fdr", "coverage", "power", "failure_rate"}
HEADINGS = {
    **{name: name.capitalize() for name in (*SHARES, "bias", "truth", "seconds")},
    **{name: name.upper() for name in ("fdr", "fwer", "auc", "rmse")},
    "empirical_se": "Empirical SE",
    "failure_rate": "Failed",
    "signal_power": "Share found",
    "signal_fdr": "FDR",
    "signal_size": "Mean size",
}
UNDEFINED = "-"


@dataclass(frozen=True)
class PerformanceRow:
    """One model in one scenario."""

    model: str
    cells: Mapping[str, str]
    """By measure: its value, and its Monte Carlo error in brackets."""

    def has(self, measures: Sequence[str]) -> bool:
        """Whether any of these is defined."""
        return any(self.cells[name] != UNDEFINED for name in measures)


@dataclass(frozen=True)
class OutcomePerformance:
    """One outcome's measures, unrounded and as they are printed."""

    label: str
    performance: xr.Dataset
    rows: Mapping[str, Sequence[PerformanceRow]]
    """By scenario."""

    def table(self, measures: Sequence[str]) -> dict[str, list[PerformanceRow]]:
        """The rows in which any of these is defined."""
        rows = {scenario: [row for row in own if row.has(measures)] for scenario, own in self.rows.items()}
        return {scenario: own for scenario, own in rows.items() if own}


class StudySummary:
    """What the terminal, the page and the notebook all say about a study. It is read from the stored tree alone."""

    def __init__(self, tree: xr.DataTree) -> None:
        self.tree, self.record = tree, record_of(tree)
        self.grid: Grid = self.record.spec["study"]["grid"]
        listed, labels = self.record.listed, [analysis.label for analysis in self.record.analyses]
        self.runs = {label: one_outcome(tree, label) if listed else tree for label in labels}
        self.outcomes: list[OutcomePerformance] = []
        self.warnings: list[str] = []
        self.failures: list[str] = []
        for label, run in self.runs.items():
            performance, prefix = run["performance"].to_dataset(), f"{label}: " if listed else ""
            self.outcomes.append(OutcomePerformance(label, performance, _rows(performance)))
            self.warnings += [prefix + message for group in run.children.values() for message in warnings_of(group)]
            for name, fitted in zip(self.record.model_names, performance["n_fitted"].values.T, strict=True):
                if lost := [f"[{scenario}]" for scenario in performance["scenario"].values[fitted == 0]]:
                    where = f" of {listing(lost, 4)}" if self.grid else ""
                    self.failures.append(f"{prefix}{name} failed on every replicate{where}. The warnings say why.")
        self.caveats = dict(zip(self.record.model_names, performance["caveats"].values.tolist(), strict=True))

    @property
    def rules(self) -> dict[str, list[str]]:
        """For each model, what its rule selects and the error rate that the rule controls."""
        by_name = {own["name"]: [own["select"]["use"], "not recorded"] for own in self.record.spec["methods"]}
        return by_name | json.loads(self.tree.attrs.get("rules", "{}"))


def summarise(
    tree: xr.DataTree, at_hand: Sequence[Method] = (), chosen: Sequence[str] = ()
) -> RunSummary | StudySummary:
    """The summary of a stored run or study. `at_hand` and `chosen` are as for `RunSummary`."""
    labels = [analysis.label for analysis in record_of(tree).analyses] if chosen else []
    for label in (label for label in chosen if label not in labels):
        raise InputError(f"these results have no outcome {label!r}. {suggestion(label, labels)}")
    if "performance" not in tree.children:
        return RunSummary(tree, at_hand, chosen)
    if chosen:
        raise InputError("a study's report shows all its outcomes. Leave out `--outcome`.")
    return StudySummary(tree)


def study_facts(record: RunRecord) -> dict[str, list[str]]:
    """The size of the work, then the columns as they are resolved in the first scenario."""
    stated = record.spec["study"]
    sizes = {"scenario": len(scenarios_of(stated["grid"])), "replicate": stated["replicates"]}
    sizes |= {"method": len(record.model_names)} | ({"outcome": len(record.analyses)} if record.listed else {})
    size = " x ".join(counted(count, noun) for noun, count in sizes.items())
    of_one_data_set = ("Missing", "Flow", "Non-detects", "Imputed gaps", "Truth")
    own = {heading: lines for heading, lines in facts(record).items() if heading not in of_one_data_set}
    own["Data"] = [f"{line}, in a first replicate" for line in own["Data"]]
    grid = [f"{key}: {' | '.join(map(as_stated, values))}" for key, values in stated["grid"].items()]
    return {"Study": [f"{size} = {prod(sizes.values()):,} results"], **({"Grid": grid} if grid else {}), **own}


def _rows(performance: xr.Dataset) -> dict[str, list[PerformanceRow]]:
    arrays = {str(name): own.values for name, own in performance.variables.items()}

    def row(scenario: int, model: int) -> PerformanceRow:
        cells = dict.fromkeys(DISCOVERY_MEASURES, UNDEFINED) | {  # which releases before 0.3 did not store
            name: _with_error(arrays[name][scenario, model], arrays[f"{name}_mcse"][scenario, model], name in SHARES)
            for name in MEASURES
            if name in arrays
        }
        truth = arrays[TRUE_JOINTS[bool(arrays["binned"][model])]][scenario]
        cells["truth"] = UNDEFINED if cells["bias"] == UNDEFINED else f"{truth:z.3g}"
        caveat = arrays["caveats"][model]
        cells["seconds"] = _with_error(arrays["seconds"][scenario, model], np.nan, False)
        return PerformanceRow(str(arrays["model"][model]) + (f" ({caveat})" if caveat else ""), cells)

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
