"""The main analysis and its variants side by side."""

from dataclasses import astuple, dataclass
from typing import Any

import pandas as pd

from mixfw.base.wording import listing
from mixfw.data.changes import changes
from mixfw.plugin.discoveries import discoveries_text
from mixfw.plugin.results import JOINT_VARIABLES
from mixfw.report.scores import FeatureRow, cells
from mixfw.report.summary import ModelSummary, OutcomeSummary, RunSummary

MAIN = "main analysis"
MOST_FEATURES = 25
MOST_SELECTED_NAMED = 8


@dataclass(frozen=True)
class Arm:
    """One outcome of the main analysis, of a variant, or of one of its subgroups."""

    path: str
    name: str
    change: str
    outcome: OutcomeSummary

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
        rows = [
            (
                model.with_caveats(arm.name),
                round(model.result["n_obs"].item()),
                model.joint.text if model.joint else None,
                discoveries_text(model.result, arm.outcome.labels, MOST_SELECTED_NAMED) or "none",
            )
            for arm, model in self.having(name)
        ]
        columns = [name, "Rows", "Joint effect (95% interval)", "Selected"]
        return pd.DataFrame(rows, columns=columns, dtype=object).dropna(axis="columns", how="all")


def side_by_side(summary: RunSummary) -> list[SideBySide]:
    """One for each outcome of a list. Else a variant with another outcome stands beside the main analysis too."""
    if not summary.variants:
        return []
    arms = [Arm("", MAIN, "", outcome) for outcome in summary.outcomes]
    for path, variant in summary.variants.items():
        arms += [_arm(path, outcome, summary) for outcome in variant.outcomes]
    if not summary.record.listed:
        return [SideBySide("", arms)]
    labels = dict.fromkeys(arm.outcome.analysis.label for arm in arms)
    return [SideBySide(label, [arm for arm in arms if arm.outcome.analysis.label == label]) for label in labels]


def _arm(path: str, outcome: OutcomeSummary, main: RunSummary) -> Arm:
    name, _, level = path.partition("/")
    details = [outcome.analysis.subgroup_text] if level else []
    if outcome.analysis.title not in (own.analysis.title for own in main.outcomes):
        details.append(outcome.analysis.title)
    return Arm(path, name + (f" ({listing(details)})" if details else ""), changes(main.record, name), outcome)


def joint_record(arm: Arm, model: ModelSummary) -> dict[str, Any]:
    """Unrounded, for a file."""
    record = {"variant": arm.path, "analysis": arm.name, "outcome": arm.outcome.analysis.label, "model": model.name}
    counts = {"n_obs": round(model.result["n_obs"].item()), "n_selected": len(model.selected)}
    joint = dict(zip((*JOINT_VARIABLES, "scale"), astuple(model.joint), strict=True)) if model.joint else {}
    return {**record, **counts, **joint, "caveats": listing(model.caveats)}
