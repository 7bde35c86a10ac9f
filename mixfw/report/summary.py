"""What the terminal and the page both say about a run."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from mixfw.errors import listing
from mixfw.plan import Fit, Plan
from mixfw.plugin import Transform
from mixfw.results import interval_text
from mixfw.store import warnings_of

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


@dataclass(frozen=True)
class Summary:
    outcome: str
    """As analysed, such as log(IQ)."""
    facts: dict[str, str]
    models: list[Model]
    rows: list[FeatureRow]
    """The features with the most votes first, then by mean rank; `MOST_FEATURES` at most."""
    n_features: int
    warnings: list[str]
    failures: list[str]


def summarise(tree: xr.DataTree, plan: Plan) -> Summary:
    groups = {fit.entry.name: tree.children[fit.entry.name] for fit in plan.fits}
    errors = {name: group.attrs["error"] for name, group in groups.items() if "error" in group.attrs}
    return Summary(
        outcome=_outcome_as_analysed(plan),
        facts=facts(plan),
        models=[_model(fit, groups[fit.entry.name]) for fit in plan.fits if fit.entry.name not in errors],
        rows=_feature_rows(tree.children["comparison"].to_dataset()) if "comparison" in tree else [],
        n_features=len(plan.analysis.features),
        warnings=plan.analysis.warnings
        + [f"{name}: {message}" for name, group in groups.items() for message in warnings_of(group)],
        failures=[f"{name} failed: {error}" for name, error in errors.items()],
    )


def facts(plan: Plan) -> dict[str, str]:
    """The columns as resolved, and the rows kept."""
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

    data = plan.resolved_spec["data"]
    dropped = analysis.rows_read - analysis.rows_used
    stated = {
        "Data": f"{analysis.source}: {analysis.rows_used:,} of {analysis.rows_read:,} rows used"
        + (f", {dropped:,} dropped for missing values" if dropped else ""),
        "Missing": listing((f"{name} {count:,}" for name, count in analysis.missing.items()), 30),
        "Outcome": f"{described([analysis.outcome])}, {analysis.family}",
        "Features": f"{len(analysis.features):,}: {described(analysis.features)}",
        "Covariates": described(analysis.covariates) or "none",
        **{key.capitalize(): data.get(key, "") for key in ("weights", "offset", "cluster")},
        "Transforms": "; ".join(map(applied, plan.transforms)),
        "Methods": listing(fit.entry.name for fit in plan.fits) or "none",
    }
    return {label: text for label, text in stated.items() if text}


def _outcome_as_analysed(plan: Plan) -> str:
    label = plan.analysis.outcome
    for transform in plan.transforms:
        if plan.analysis.outcome in (transform.columns or ()):
            label = f"{transform.use}({label})"
    return label


def _model(fit: Fit, group: xr.DataTree) -> Model:
    result, method = group.to_dataset(), fit.entry.method
    caveats = [f"ignores {key}" for key in fit.ignored]
    if not result.get("converged", True):
        caveats.append("not converged")
    if not result.get("supported", True):
        caveats.append("no effect found")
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
        caveats=caveats,
        selected=result["feature"].values[result["selected"].values].tolist(),
        findings=findings,
        joint=interval_text(result.isel(percentile=-1), "joint") if has_joint else None,
        scale=result["joint"].attrs["scale"] if has_joint else None,
    )


def _feature_rows(comparison: xr.Dataset) -> list[FeatureRow]:
    mean_rank = comparison["rank"].fillna(comparison.sizes["feature"]).mean("model")
    shown = comparison.isel(feature=np.lexsort((mean_rank, -comparison["votes"]))[:MOST_FEATURES])
    score, sign, selected = (shown[name].values.T.tolist() for name in ("score", "sign", "selected"))
    return [
        FeatureRow(feature, list(map(_cell, score[index], sign[index], selected[index])), int(shown["votes"][index]))
        for index, feature in enumerate(shown["feature"].values.tolist())
    ]


def _cell(score: float, sign: int, selected: bool) -> Cell:
    return Cell("" if np.isnan(score) else f"{score:.2f}", sign, selected)
