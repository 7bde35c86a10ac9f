"""What the terminal and the page both say about a run."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import xarray as xr

from mixfw.errors import listing
from mixfw.numerics.arrays import Floats
from mixfw.outcomes import one_outcome
from mixfw.plan import Fit, OutcomePlan, Plan
from mixfw.plugin import Transform
from mixfw.results import caveats_of, interval_text
from mixfw.store import Analysis, warnings_of

KIND_NAMES = {"probability": "probability", "weight": "weight", "vote_share": "vote share", "abs_z": "|z|"}
MOST_FEATURES = 200


@dataclass(frozen=True)
class Model:
    name: str
    about: str
    kind: str
    rule: str
    guarantee: str
    caveats: list[str]
    """A few words each, shown wherever the model's numbers are."""
    selected: list[str]
    findings: list[str]
    joint: str | None
    scale: str | None
    hits: str | None
    """With a known truth, such as `2 of 3 found, 1 false`."""


@dataclass(frozen=True)
class Cell:
    score: str
    sign: int
    selected: bool


@dataclass(frozen=True)
class FeatureRow:
    feature: str
    cells: list[Cell]
    votes: int
    truth: Cell | None
    """The true effect, `selected` where the feature acts."""


@dataclass(frozen=True)
class TrueJoint:
    values: Floats
    scale: str

    @property
    def text(self) -> str:
        return _three_digits(self.values[-1])


@dataclass(frozen=True)
class OutcomeSummary:
    plan: OutcomePlan
    tree: xr.DataTree
    """The run as this outcome alone would have given it."""
    title: str
    """The outcome as analysed, such as log(IQ)."""
    quantity: str
    """What a positive effect raises."""
    rows_used: str
    models: list[Model]
    rows: list[FeatureRow]
    """The features with the most votes first, then those known to act, then by mean rank; `MOST_FEATURES` at most."""
    n_true: int | None
    true_joint: TrueJoint | None


@dataclass(frozen=True)
class Summary:
    outcomes: list[OutcomeSummary]
    listed: bool
    facts: dict[str, list[str]]
    n_features: int
    simulator: str | None
    """What it draws, in a sentence."""
    variants: dict[str, "Summary"]
    """By their path under the group `variants`."""
    warnings: list[str]
    """With those of the variants, as are the failures."""
    failures: list[str]


def summarise(tree: xr.DataTree, plan: Plan) -> Summary:
    outcomes = [_outcome(one_outcome(tree, part.label) if plan.listed else tree, part) for part in plan.outcomes]
    groups = {
        plan.naming(fit.entry.name, outcome.plan): outcome.tree.children[fit.entry.name]
        for outcome in outcomes
        for fit in outcome.plan.fits
    }
    warnings = [f"{name}: {message}" for name, group in groups.items() for message in warnings_of(group)]
    failures = [f"{name} failed: {group.attrs['error']}" for name, group in groups.items() if "error" in group.attrs]
    variants = {path: summarise(_subtree(tree, f"variants/{path}"), own) for path, own in plan.variants.items()}
    said_of_data = set(plan.warnings)
    of_variants = {path: [line for line in own.warnings if line not in said_of_data] for path, own in variants.items()}
    return Summary(
        outcomes=outcomes,
        listed=plan.listed,
        facts=facts(plan),
        n_features=len(plan.outcomes[0].analysis.features),
        simulator=plan.simulated.simulator.summary() if plan.simulated else None,
        variants=variants,
        warnings=plan.warnings + _merged(warnings, of_variants),
        failures=_merged(failures, {path: own.failures for path, own in variants.items()}),
    )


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
    truth = plan.truth
    return OutcomeSummary(
        plan=plan,
        tree=tree,
        title=_outcome_as_analysed(plan),
        quantity=_quantity(plan),
        rows_used=_rows_used(plan.analysis),
        models=[_model(fit, group, comparison) for fit, group in groups if "error" not in group.attrs],
        rows=_feature_rows(comparison, truth) if comparison else [],
        n_true=int(truth["n_true"]) if truth else None,
        true_joint=_true_joint(truth),
    )


def facts(plan: Plan) -> dict[str, list[str]]:
    """The columns as resolved, and the rows kept: one line where the outcomes agree, else one for each."""
    stated = {outcome.label: _facts(outcome, plan.resolved_spec["data"]) for outcome in plan.outcomes}
    lines = {}
    for heading in next(iter(stated.values())):
        texts = {label: own[heading] for label, own in stated.items()}
        if heading == "Outcome" or len({*texts.values()}) == 1:
            lines[heading] = [text for text in dict.fromkeys(texts.values()) if text]
        else:
            lines[heading] = [f"for {label}: {text or 'none'}" for label, text in texts.items()]
    return {heading: texts for heading, texts in lines.items() if texts}


def _rows_used(analysis: Analysis) -> str:
    dropped = [analysis.rows_read, *(step.rows for step in analysis.flow)][-2] - analysis.rows_used
    used = f"{analysis.source}: {analysis.rows_used:,} of {analysis.rows_read:,} rows used"
    return used + (f", {dropped:,} dropped for missing values" if dropped else "")


def _facts(plan: OutcomePlan, data: Mapping[str, Any]) -> dict[str, str]:
    analysis = plan.analysis

    def described(names: list[str]) -> str:
        return listing(
            (f"{name} ({listing(analysis.levels[name], 6)})" if name in analysis.levels else name for name in names),
            30,
        )

    def applied(transform: Transform) -> str:
        stated = transform.model_dump(exclude_defaults=True, exclude={"columns"})
        options = listing(
            f"{key} {f'{value:g}' if isinstance(value, float) else value}" for key, value in stated.items()
        )
        targets = "the features" if transform.columns == analysis.features else listing(transform.columns or ())
        return f"{transform.use} of {targets}" + (f" ({options})" if options else "")

    return {
        "Data": _rows_used(analysis),
        "Missing": listing((f"{name} {count:,}" for name, count in analysis.missing.items()), 30),
        "Outcome": f"{described([plan.label])}, {analysis.family}"
        + (f", with the event {analysis.event} = {analysis.levels[analysis.event][-1]}" if analysis.event else ""),
        "Features": f"{len(analysis.features):,}: {described(analysis.features)}",
        "Truth": _acting(plan.truth) if plan.truth else "",
        "Covariates": described(analysis.covariates) or "none",
        **{key.capitalize(): data.get(key, "") for key in ("weights", "offset", "cluster")},
        "Transforms": "; ".join(applied(transform) for transform in plan.transforms if transform.columns),
        "Methods": listing(fit.entry.name for fit in plan.fits) or "none",
    }


def _acting(truth: xr.Dataset) -> str:
    names = truth["feature"].values[truth["truth"].values]
    return f"{listing(names, 30) or 'no feature'} {'act' if len(names) > 1 else 'acts'}"


def _outcome_as_analysed(plan: OutcomePlan) -> str:
    label = plan.label
    for transform in plan.transforms:
        if plan.analysis.outcome in (transform.columns or ()):
            label = f"{transform.use}({label})"
    return label


def _quantity(plan: OutcomePlan) -> str:
    analysis = plan.analysis
    if analysis.event:
        return f"the hazard of {analysis.event} = {analysis.levels[analysis.event][-1]}"
    if analysis.family == "binomial":
        return f"the chance of {plan.label} = {analysis.levels[analysis.outcome][-1]}"
    if analysis.family == "multinomial":
        return f"the odds against {plan.label} = {analysis.levels[analysis.outcome][0]}"
    return _outcome_as_analysed(plan)


def _model(fit: Fit, group: xr.DataTree, comparison: xr.Dataset) -> Model:
    result, method = group.to_dataset(), fit.entry.method
    try:
        findings = list(method.findings(group))
    except Exception as error:  # a fault in a plugin's wording must not cost the fitted results
        findings = [f"Its findings could not be worded ({type(error).__name__}: {error})."]
    has_joint = "joint" in result
    return Model(
        name=fit.entry.name,
        about=method.summary(),
        kind=KIND_NAMES[result["score"].attrs["kind"]],
        rule=result["selected"].attrs["description"],
        guarantee=result["selected"].attrs["guarantee"],
        caveats=caveats_of(result),
        selected=result["feature"].values[result["selected"].values].tolist(),
        findings=findings,
        joint=interval_text(result.isel(percentile=-1), "joint") if has_joint else None,
        scale=result["joint"].attrs["scale"] if has_joint else None,
        hits=_hits(comparison.sel(model=fit.entry.name)) if "true_positives" in comparison else None,
    )


def _hits(counts: xr.Dataset) -> str:
    found, false, missed = (int(counts[name]) for name in ("true_positives", "false_positives", "false_negatives"))
    return f"{found} of {found + missed} found, {false} false"


def _true_joint(truth: xr.Dataset | None) -> TrueJoint | None:
    if truth is None or "joint" not in truth or truth["joint"].ndim > 1 or truth["joint"].isnull().all():
        return None
    return TrueJoint(truth["joint"].values, truth["joint"].attrs["scale"])


def _feature_rows(comparison: xr.Dataset, truth: xr.Dataset | None) -> list[FeatureRow]:
    mean_rank = comparison["rank"].fillna(comparison.sizes["feature"]).mean("model")
    acts = truth["truth"].values if truth else np.zeros(comparison.sizes["feature"], dtype=bool)
    votes = comparison["votes"].values
    score, sign, selected = (comparison[name].values.T for name in ("score", "sign", "selected"))
    return [
        FeatureRow(
            str(comparison["feature"].values[index]),
            list(map(_cell, score[index].tolist(), sign[index].tolist(), selected[index].tolist())),
            int(votes[index]),
            _true_cell(truth["effect"].values[index], acts[index]) if truth else None,
        )
        for index in np.lexsort((mean_rank, ~acts, -votes))[:MOST_FEATURES]
    ]


def _true_cell(effect: Floats, acts: bool) -> Cell:
    """A text feature has no effect to show, and a multinomial outcome has several."""
    if not acts or effect.ndim or np.isnan(effect):
        return Cell("acts" if acts else "", 0, bool(acts))
    return Cell(_three_digits(abs(float(effect))), int(np.sign(effect)), True)


def _three_digits(number: float) -> str:
    return f"{number:z#.3g}".removesuffix(".")


def _cell(score: float, sign: int, selected: bool) -> Cell:
    return Cell("" if np.isnan(score) else f"{score:.2f}", sign, selected)
