"""What the terminal and the page both say about a run."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce

import numpy as np
import xarray as xr

from mixfw.base.wording import listing
from mixfw.engine.outcomes import one_outcome
from mixfw.engine.store import warnings_of
from mixfw.numerics.arrays import Floats
from mixfw.plan import Fit, OutcomePlan, Plan
from mixfw.plugin.family import FAMILIES, OUTCOME_SCALE, RATIO_NAMES
from mixfw.plugin.results import JOINT_VARIABLES, caveats_of, limits_text
from mixfw.report.digits import cell_text, three_digits
from mixfw.report.facts import transforms_text
from mixfw.report.flow import rows_used
from mixfw.report.labels import Labels
from mixfw.report.scores import FeatureRow, feature_rows, rule_notes

KIND_NAMES = {"probability": "probability", "weight": "weight", "vote_share": "vote share", "abs_z": "|z|"}
NO_SCORES = "It scores no feature, and so selects none."
FEW_FEATURES = 20
LARGEST_LOG_RATIO = 20


@dataclass(frozen=True)
class Joint:
    """From the 12.5th to the 87.5th percentile."""

    value: float
    lower: float
    upper: float
    scale: str

    @property
    def text(self) -> str:
        limits = np.array([self.value, self.lower, self.upper])
        text = limits_text(*limits) + _on_scale(self.scale)
        if self.scale in RATIO_NAMES and all(abs(limits) < LARGEST_LOG_RATIO):
            ratio = "{} ({} to {})".format(*map(cell_text, np.exp(limits)))
            return f"{text}; {RATIO_NAMES[self.scale]} {ratio}"
        return text


@dataclass(frozen=True)
class Model:
    fit: Fit
    group: xr.DataTree
    result: xr.Dataset
    name: str
    kind: str
    rule: str
    guarantee: str
    caveats: list[str]
    """A few words each, shown wherever the model's numbers are."""
    selected: list[str]
    """By their labels."""
    findings: list[str]
    warnings: list[str]
    joint: Joint | None
    hits: str | None
    """With a known truth, such as `2 of 3 found, 1 false`."""

    @property
    def has_scores(self) -> bool:
        return bool(self.result["score"].notnull().any())

    @property
    def flagged(self) -> str:
        return self.with_caveats(self.name)

    def with_caveats(self, name: str) -> str:
        return f"{name} ({listing(self.caveats)})" if self.caveats else name


@dataclass(frozen=True)
class TrueJoint:
    values: Floats
    scale: str

    @property
    def text(self) -> str:
        return three_digits(self.values[-1]) + _on_scale(self.scale)


@dataclass(frozen=True)
class OutcomeSummary:
    plan: OutcomePlan
    comparison: xr.Dataset
    """As this outcome alone would have given it. It is empty if no method has a result."""
    labels: Labels
    title: str
    """The outcome as analysed, such as log(IQ)."""
    quantity: str
    """What rises with a positive effect."""
    rows_used: str
    transforms: str
    models: list[Model]
    rows: list[FeatureRow]
    n_true: int | None
    true_joint: TrueJoint | None

    @property
    def rule_notes(self) -> list[str]:
        return list(dict.fromkeys(note for model in self.models for note in rule_notes(model.result)))

    def model(self, name: str) -> Model | None:
        """None for one that failed, or is not among this analysis's."""
        return next((model for model in self.models if model.name == name), None)

    def featured(self, most: int) -> list[str]:
        """All the features if they are at most so many, and else the strongest few."""
        features = self.plan.analysis.features
        return features if len(features) <= most else ([row.feature for row in self.rows] or features)[:FEW_FEATURES]


@dataclass(frozen=True)
class Summary:
    plan: Plan
    tree: xr.DataTree
    outcomes: list[OutcomeSummary]
    variants: dict[str, "Summary"]
    """By their path under the group `variants`."""
    warnings: list[str]
    """With those of the variants, as are the failures."""
    failures: list[str]

    @property
    def n_features(self) -> int:
        return len(self.plan.outcomes[0].analysis.features)


def _on_scale(scale: str) -> str:
    return "" if scale == OUTCOME_SCALE else f", {scale} scale"


def summarise(tree: xr.DataTree, plan: Plan) -> Summary:
    parts = [(one_outcome(_without_variants(tree), own.label) if plan.listed else tree, own) for own in plan.outcomes]
    groups = {plan.naming(fit.entry.name, own): run.children[fit.entry.name] for run, own in parts for fit in own.fits}
    warnings = [f"{name}: {message}" for name, group in groups.items() for message in warnings_of(group)]
    failures = [f"{name} failed: {group.attrs['error']}" for name, group in groups.items() if "error" in group.attrs]
    variants = {path: summarise(_subtree(tree, f"variants/{path}"), own) for path, own in plan.variants.items()}
    return Summary(
        plan=plan,
        tree=tree,
        outcomes=[_outcome(run, own) for run, own in parts],
        variants=variants,
        warnings=_all_warnings(plan, warnings, {path: own.warnings for path, own in variants.items()}),
        failures=_merged(failures, {path: own.failures for path, own in variants.items()}),
    )


def data_warnings(plan: Plan) -> list[str]:
    """Those known before any fit, with the variants'."""
    return _all_warnings(plan, [], {path: own.warnings for path, own in plan.variants.items()})


def _all_warnings(plan: Plan, of_fits: list[str], of_variants: Mapping[str, list[str]]) -> list[str]:
    of_data = plan.warnings
    new = {path: [line for line in lines if line not in of_data] for path, lines in of_variants.items()}
    return of_data + _merged(of_fits, new)


def _without_variants(tree: xr.DataTree) -> xr.DataTree:
    """They may have other outcomes."""
    return tree.drop_nodes("variants", errors="ignore")


def _subtree(tree: xr.DataTree, path: str) -> xr.DataTree:
    return reduce(lambda group, name: group.children[name], path.split("/"), tree)


def _merged(main: list[str], by_variant: Mapping[str, list[str]]) -> list[str]:
    """Each message once, with the variants that gave it."""
    raised: dict[str, list[str]] = {message: [] for message in main}
    for path, messages in by_variant.items():
        for message in messages:
            raised.setdefault(message, []).append(path)

    def placed(message: str, paths: list[str]) -> str:
        where = f"the variant{'s' * (len(paths) > 1)} {listing(paths)}"
        return f"{message} (Also in {where}.)" if message in main else f"In {where}: {message}"

    return [placed(message, paths) if paths else message for message, paths in raised.items()]


def _outcome(tree: xr.DataTree, plan: OutcomePlan) -> OutcomeSummary:
    groups = [(fit, tree.children[fit.entry.name]) for fit in plan.fits]
    comparison = tree.children["comparison"].to_dataset() if "comparison" in tree.children else xr.Dataset()
    labels, truth = Labels(plan.analysis.labels), plan.truth
    models = [_model(fit, group, comparison, labels) for fit, group in groups if "error" not in group.attrs]
    return OutcomeSummary(
        plan=plan,
        comparison=comparison,
        labels=labels,
        title=_outcome_as_analysed(plan, labels),
        quantity=_quantity(plan, labels),
        rows_used=rows_used(plan.analysis),
        transforms=labels.in_text(transforms_text(plan)),
        models=models,
        rows=feature_rows(comparison, [model.result for model in models], truth, labels) if models else [],
        n_true=int(truth["n_true"]) if truth else None,
        true_joint=_true_joint(truth),
    )


def _outcome_as_analysed(plan: OutcomePlan, labels: Labels) -> str:
    label = labels.in_text(plan.label)
    for transform in plan.transforms:
        if plan.analysis.outcome in (transform.columns or ()):
            label = f"{transform.use}({label})"
    return label


def _quantity(plan: OutcomePlan, labels: Labels) -> str:
    analysis = plan.analysis
    reference = f"{labels(plan.label)} = {analysis.levels.get(analysis.outcome, [''])[0]}"
    words = {"outcome": _outcome_as_analysed(plan, labels), "event": analysis.event_text(labels)}
    return FAMILIES[analysis.family].quantity.format(reference=reference, **words)


def _model(fit: Fit, group: xr.DataTree, comparison: xr.Dataset, labels: Labels) -> Model:
    result = group.to_dataset()
    try:
        findings = list(map(labels.in_text, fit.entry.method.findings(group)))
    except Exception as error:  # a fault in a plugin's wording must not cost the fitted results
        findings = [f"Its findings could not be worded ({type(error).__name__}: {error})."]
    return Model(
        fit=fit,
        group=group,
        result=result,
        name=fit.entry.name,
        kind=KIND_NAMES[result["score"].attrs["kind"]],
        rule=result["selected"].attrs["description"],
        guarantee=result["selected"].attrs["guarantee"],
        caveats=caveats_of(result),
        selected=list(map(labels, result["feature"].values[result["selected"].values].tolist())),
        findings=findings,
        warnings=warnings_of(group),
        joint=_joint(result) if "joint" in result else None,
        hits=_hits(comparison.sel(model=fit.entry.name)) if "true_positives" in comparison else None,
    )


def _joint(result: xr.Dataset) -> Joint:
    value, lower, upper = (float(result.variables[name].values[-1]) for name in JOINT_VARIABLES)
    return Joint(value, lower, upper, result["joint"].attrs["scale"])


def _hits(counts: xr.Dataset) -> str:
    found, false, missed = (int(counts[name]) for name in ("true_positives", "false_positives", "false_negatives"))
    return f"{found} of {found + missed} found, {false} false"


def _true_joint(truth: xr.Dataset | None) -> TrueJoint | None:
    if truth is None or "joint" not in truth or truth["joint"].ndim > 1 or truth["joint"].isnull().all():
        return None
    return TrueJoint(truth["joint"].values, truth["joint"].attrs["scale"])
