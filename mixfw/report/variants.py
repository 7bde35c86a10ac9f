"""The main analysis and its variants side by side."""

from collections.abc import Iterator, Mapping
from dataclasses import astuple, dataclass, field, replace
from typing import Any

import pandas as pd
import xarray as xr

from mixfw.base.wording import listing
from mixfw.data.changes import changes
from mixfw.data.provenance import Analysis, AppliedTransform, RunRecord
from mixfw.engine.outcomes import one_outcome
from mixfw.plugin.discoveries import discoveries_text
from mixfw.plugin.results import JOINT_VARIABLES
from mixfw.plugin.tables import MIXTURE
from mixfw.report.estimates import Reading, ReadTable, read_tables
from mixfw.report.scores import FeatureRow, cells
from mixfw.report.summary import ModelSummary, OutcomeSummary, RunSummary

MAIN = "main analysis"
MOST_FEATURES = 30
ADJUSTING = {"covariates", "categorical", "numeric", "labels", "methods", "missing", "derive", "transform"}
"""The keys that a variant may state and still be the same model with other covariates."""
MOST_SELECTED_NAMED = 8


@dataclass(frozen=True)
class Arm:
    """One outcome of the main analysis, of a variant, or of one of its subgroups."""

    path: str
    name: str
    change: str
    outcome: OutcomeSummary
    only_adjusts: bool = False
    """Whether it is the main analysis with other covariates, as a crude model is."""

    @property
    def short_name(self) -> str:
        """For a subgroup its level, which needs no more in a table of that variant alone."""
        subgroup = self.outcome.analysis.subgroup
        return subgroup[1] if subgroup and self.is_subgroup else self.name

    @property
    def variant(self) -> str:
        """The variant's name, without a subgroup's level."""
        return self.path.partition("/")[0]

    @property
    def is_subgroup(self) -> bool:
        """Whether it is one level of a variant that has `by`."""
        return "/" in self.path


@dataclass(frozen=True)
class SideBySide:
    """One outcome in the main analysis and in each variant."""

    label: str
    """The outcome's, where the outcome is a list."""
    arms: list[Arm]
    heterogeneity: Mapping[tuple[str, str], xr.Dataset] = field(default_factory=dict)
    """The tests of each variant with `by`, by the variant's and the method's name."""
    faults: list[str] = field(default_factory=list)
    """Of the methods whose tables have failed."""
    _tables: dict[tuple[str, str, str], dict[str, ReadTable]] = field(default_factory=dict)

    @property
    def adjustments(self) -> list[Arm]:
        """The first analysis and those that differ from it only in their covariates, from the fewest to the most."""
        arms = [self.arms[0], *(arm for arm in self.arms[1:] if arm.only_adjusts)]
        return sorted(arms, key=lambda arm: len(arm.outcome.analysis.covariates))

    @property
    def subgroups(self) -> list[Arm]:
        """Those of all the variants that have `by`."""
        return [arm for arm in self.arms if arm.is_subgroup]

    @property
    def sensitivities(self) -> list[Arm]:
        """The variants that are neither `adjustments` nor `subgroups`."""
        return [arm for arm in self.arms[1:] if not arm.only_adjusts and not arm.is_subgroup]

    def tables(self, arm: Arm, name: str) -> dict[str, ReadTable]:
        """One method's tables for a paper in one arm. Of many features, all arms hold the same ones."""
        key, model = (arm.path, arm.outcome.analysis.label, name), arm.outcome.model(name)
        if model and key not in self._tables:
            features = list(dict.fromkeys(row.label for own in (self.arms[0], arm) for row in own.outcome.rows))
            try:
                self._tables[key] = read_tables(model.method, model.labelled.to_dataset(), features)
            except Exception as error:  # a fault in a plugin's table must not cost the fitted results
                self._tables[key] = {}
                self.faults.append(f"{name}: a table failed ({type(error).__name__}: {error}).")
        return self._tables.get(key, {})

    def mixture(self, arm: Arm, name: str) -> list[Reading]:
        """One method's effects of all the features together, each in the unit that papers report."""
        table = self.tables(arm, name).get(MIXTURE)
        return list(table.readings.values()) if table else []

    @property
    def model_names(self) -> list[str]:
        """The methods that have a result in any arm."""
        return list(dict.fromkeys(model.name for arm in self.arms for model in arm.outcome.models))

    def having(self, name: str) -> list[tuple[Arm, ModelSummary]]:
        """The arms in which a method has a result, each with that result."""
        return [(arm, model) for arm in self.arms if (model := arm.outcome.model(name))]

    def feature_rows(self, name: str) -> list[FeatureRow]:
        """One method's cells in the arms that have it, for the features that it selects most often."""
        having = self.having(name)
        labels = {row.feature: row.label for arm, _ in having for row in arm.outcome.rows}
        features = pd.Index(list(labels))
        columns = [cells(model.result, model.result.indexes["feature"].get_indexer(features)) for _, model in having]
        rows = [
            FeatureRow(feature, label, own, sum(cell.selected for cell in own))
            for (feature, label), *own in zip(labels.items(), *columns, strict=True)
        ]
        return sorted(rows, key=lambda row: -row.votes)[:MOST_FEATURES]

    def overview(self, name: str) -> pd.DataFrame:
        """To print: one method in each arm that has it. The failures are listed elsewhere."""
        measures = {own.measure for arm, _ in self.having(name) for own in self.mixture(arm, name)}
        rows = []
        for arm, model in self.having(name):
            row = {name: model.with_caveats(arm.name), "Rows": round(model.result["n_obs"].item())}
            for own in self.mixture(arm, name):
                if len(measures) == 1:
                    row[f"{own.row.label}: {own.measure.lower()} (95% CI)"] = own.text
                else:
                    row[f"{own.row.label} (95% CI)"] = f"{own.measure.lower()} {own.text}"
            row["Selected"] = discoveries_text(model.result, arm.outcome.labels, MOST_SELECTED_NAMED) or "none"
            rows.append(row)
        table = pd.DataFrame(rows, dtype=object)
        return table[[*table.columns.drop("Selected"), "Selected"]]


def side_by_side(summary: RunSummary, alone_too: bool = False) -> list[SideBySide]:
    """One for each outcome of a list. Else a variant with another outcome stands beside the main analysis too.

    A run without variants has none, unless `alone_too`.
    """
    arms = [Arm("", MAIN, "", outcome) for outcome in summary.outcomes]
    for path, variant in summary.variants.items():
        arms += [_arm(path, outcome, summary) for outcome in variant.outcomes]
    if not arms or not (summary.variants or alone_too):
        return []
    if not summary.record.listed:
        return [SideBySide("", arms, _heterogeneity(summary, arms))]
    labels = dict.fromkeys(arm.outcome.analysis.label for arm in arms)
    each = {label: [arm for arm in arms if arm.outcome.analysis.label == label] for label in labels}
    return [SideBySide(label, own, _heterogeneity(summary, own)) for label, own in each.items()]


def _heterogeneity(summary: RunSummary, arms: list[Arm]) -> dict[tuple[str, str], xr.Dataset]:
    found, tested = {}, summary.tree.children.get("heterogeneity", xr.DataTree()).children
    for variant, arm in {arm.variant: arm for arm in arms if arm.variant in tested}.items():
        for name, group in tested[variant].children.items():
            own = one_outcome(group, arm.outcome.analysis.label) if "layout" in group.attrs else group
            found[variant, name] = arm.outcome.labels.applied_to(own).to_dataset()
    return found


def _arm(path: str, outcome: OutcomeSummary, main: RunSummary) -> Arm:
    name, _, level = path.partition("/")
    details = [outcome.analysis.subgroup_text] if level else []
    if outcome.analysis.title not in (own.analysis.title for own in main.outcomes):
        details.append(outcome.analysis.title)
    only_adjusts = not details and _only_adjusts(main.record, name, outcome.analysis)
    shown = name + (f" ({listing(details)})" if details else "")
    return Arm(path, shown, changes(main.record, name), outcome, only_adjusts)


def _only_adjusts(main: RunRecord, name: str, own: Analysis) -> bool:
    """Whether a variant is the main model with other covariates. A key that it empties, such as `weights`, counts."""
    stated = main.spec["variants"][name].keys()
    if "covariates" not in stated or stated - ADJUSTING:
        return False
    original = next(analysis for analysis in main.analyses if analysis.title == own.title)
    in_both = {own.outcome, *own.features, *({*own.covariates} & {*original.covariates})}
    return _transforms_of(in_both, own) == _transforms_of(in_both, original)


def _transforms_of(columns: set[str], analysis: Analysis) -> list[AppliedTransform]:
    """Those that change any of these columns, without their other columns."""
    kept = (replace(step, columns=sorted(columns.intersection(step.columns))) for step in analysis.transforms)
    return [step for step in kept if step.columns]


def variant_records(analyses: SideBySide) -> Iterator[dict[str, Any]]:
    """Unrounded, for a file: each method's mixture effects in each arm, beside its joint effect."""
    for arm in analyses.arms:
        for model in arm.outcome.models:
            record = {"variant": arm.path, "analysis": arm.name, "outcome": arm.outcome.analysis.label}
            record |= {"model": model.name}
            counts = {"n_obs": round(model.result["n_obs"].item()), "n_selected": len(model.selected)}
            joint = dict(zip((*JOINT_VARIABLES, "scale"), astuple(model.joint), strict=True)) if model.joint else {}
            effects = [
                {"contrast": own.row.label, "measure": own.measure}
                | dict(zip(("estimate", "lower", "upper"), own.limits, strict=True))
                for own in analyses.mixture(arm, model.name)
                if own.limits
            ]
            for effect in effects or [{}]:
                yield {**record, **counts, **effect, **joint, "caveats": listing(model.caveats)}
