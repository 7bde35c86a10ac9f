"""The main analysis and its variants side by side."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import Any

import pandas as pd

from mixfw.base.wording import as_stated, listing, series
from mixfw.plan import Plan
from mixfw.plugin.results import JOINT_VARIABLES
from mixfw.report.facts import transforms_text
from mixfw.report.labels import Labels
from mixfw.report.scores import FeatureRow, cells
from mixfw.report.summary import Model, OutcomeSummary, Summary

MAIN = "main analysis"
MOST_FEATURES = 25
MOST_SELECTED_NAMED = 8
LONGEST_VALUE = 160


@dataclass(frozen=True)
class Arm:
    """One outcome of the main analysis, of a variant, or of one of its subgroups."""

    path: str
    name: str
    change: str
    outcome: OutcomeSummary

    @property
    def is_subgroup(self) -> bool:
        return "/" in self.path


@dataclass(frozen=True)
class SideBySide:
    label: str
    """The outcome's, where the outcome is a list."""
    arms: list[Arm]

    @property
    def model_names(self) -> list[str]:
        return list(dict.fromkeys(model.name for arm in self.arms for model in arm.outcome.models))

    def having(self, name: str) -> list[tuple[Arm, Model]]:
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
                listing(model.selected, MOST_SELECTED_NAMED) or "none",
            )
            for arm, model in self.having(name)
        ]
        columns = [name, "Rows", "Joint effect (95% interval)", "Selected"]
        return pd.DataFrame(rows, columns=columns, dtype=object).dropna(axis="columns", how="all")


def side_by_side(summary: Summary) -> list[SideBySide]:
    """One for each outcome of a list. Else a variant with another outcome stands beside the main analysis too."""
    if not summary.variants:
        return []
    arms = [Arm("", MAIN, "", outcome) for outcome in summary.outcomes]
    for path, variant in summary.variants.items():
        arms += [_arm(path, outcome, summary) for outcome in variant.outcomes]
    if not summary.plan.listed:
        return [SideBySide("", arms)]
    labels = dict.fromkeys(arm.outcome.plan.label for arm in arms)
    return [SideBySide(label, [arm for arm in arms if arm.outcome.plan.label == label]) for label in labels]


def _arm(path: str, outcome: OutcomeSummary, main: Summary) -> Arm:
    name, _, level = path.partition("/")
    details = [outcome.labels.in_text(outcome.plan.analysis.subgroup)] if level else []
    if outcome.title not in (own.title for own in main.outcomes):
        details.append(outcome.title)
    return Arm(path, name + (f" ({listing(details)})" if details else ""), changes(main.plan, name), outcome)


def subgroups(summary: Summary) -> dict[str, list[Summary]]:
    """The variants that have `by`, each with its subgroups."""
    names = dict.fromkeys(path.partition("/")[0] for path in summary.variants if "/" in path)
    return {name: [own for path, own in summary.variants.items() if path.startswith(f"{name}/")] for name in names}


def changes(main: Plan, name: str) -> str:
    """How a variant departs from the main analysis."""
    entry, labels = main.resolved_spec["variants"][name], Labels(main.outcomes[0].analysis.labels)
    data = {**main.resolved_spec["data"], "features": main.outcomes[0].analysis.features}
    parts = [part for key, value in entry.items() if key != "transform" for part in _change(key, value, data, labels)]
    follows_columns = ("features" in entry or "outcome" in entry) and _steps(entry) == _steps(data)
    if "transform" in entry and not follows_columns:
        own = next(plan for path, plan in main.variants.items() if path.partition("/")[0] == name)
        applied, replaced = (labels.in_text(transforms_text(plan.outcomes[0], ", then ")) for plan in (own, main))
        instead = f", in place of {replaced}" if replaced else ""
        parts.append(f"with {applied}{instead}" if applied else "without transforms")
    return "; ".join(parts) or "the same data"


def _steps(data: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [{**step, "columns": None} for step in data.get("transform", ())]


def _change(key: str, value: Any, main: Mapping[str, Any], labels: Labels) -> Iterator[str]:
    if key in ("covariates", "features") and isinstance(value, list) and value:
        yield from _column_changes(key, value, main.get(key, []), labels)
    elif key == "by":
        yield f"separately for each level of {labels(value)}"
    elif key == "methods":
        yield f"fitted by {series(entry['name'] for entry in value) or 'no method'}"
    elif key in ("where", "derive"):
        new = {name: text for name, text in value.items() if main.get(key, {}).get(name) != text}
        for name, text in new.items():
            yield f"only where {labels.in_text(text)}" if key == "where" else f"{labels(name)} = {text}"
    elif key == "outcome" and isinstance(value, Mapping):
        yield f"outcome {labels(value['time'])}, with the event in {labels(value['event'])}"
    elif key == "categorical" and value and isinstance(value, list):
        yield f"with {series(map(labels, value), MOST_SELECTED_NAMED)} as categorical"
    elif not value and main.get(key):
        yield f"without {key}"
    elif value and key != "labels":
        text = labels(value) if isinstance(value, str) else as_stated(value)
        yield f"{key} {text[:LONGEST_VALUE]}{'…' * (len(text) > LONGEST_VALUE)}"


def _column_changes(role: str, own: Sequence[str], main: Sequence[str], labels: Labels) -> Iterator[str]:
    for wording, listed, others in (("without", main, {*own}), ("also with", own, {*main})):
        if names := [labels(name) for name in listed if name not in others]:
            yield f"{wording} the {role if len(names) > 1 else role[:-1]} {series(names, MOST_SELECTED_NAMED)}"


def joint_record(arm: Arm, model: Model) -> dict[str, Any]:
    """Unrounded, for a file."""
    record = {"variant": arm.path, "analysis": arm.name, "outcome": arm.outcome.plan.label, "model": model.name}
    counts = {"n_obs": round(model.result["n_obs"].item()), "n_selected": len(model.selected)}
    joint = dict(zip((*JOINT_VARIABLES, "scale"), astuple(model.joint), strict=True)) if model.joint else {}
    return {**record, **counts, **joint, "caveats": listing(model.caveats)}
