"""The single-feature method as the core sees it."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
import xarray as xr

from mixfw.numerics.arrays import Floats
from mixfw.numerics.slopes import OneAtATime
from mixfw.numerics.wald import Estimate
from mixfw.plugin import (
    FAMILIES,
    OUTCOME_SCALE,
    Block,
    Capabilities,
    Context,
    FitError,
    InputError,
    Method,
    Plot,
    Problem,
    Variables,
    estimate,
    evidence,
    interval_text,
    listing,
    ratio_of,
    variable,
)
from mixfw.plugin.figures import strongest
from mixfw_baselines.plots import forests
from mixfw_baselines.scan import COLLINEAR, CONSTANT, FITTED, NO_MAXIMUM, Effects, own_parts, scan, scan_block

MOST_WORDED = 3
FAULTS = {
    CONSTANT: "constant in the rows used",
    COLLINEAR: "given exactly by the covariates",
    NO_MAXIMUM: "separating or giving the outcome, so that the likelihood has no maximum",
}


class Single(Method):
    """One regression for each feature, adjusted for the covariates but not for the other features."""

    use = "single"
    drafted_for: ClassVar = {"exposures": {}, "many features": {}}

    def capabilities(self) -> Capabilities:
        return Capabilities(
            "abs_z",
            families=tuple(FAMILIES),
            honours=("weights", "offset", "cluster", "strata"),
            constant_features=True,
        )

    def default_rule(self) -> str:
        return "fdr"

    def check(self, problem: Problem) -> None:
        if (parameters := (len(problem.terms) + 1) * max(1, len(problem.categories))) >= problem.n_rows:
            raise InputError(
                f"each regression has {parameters} coefficients to fit and only {problem.n_rows} rows. "
                "Use fewer covariates."
            )
        problem.sampling.check()

    def fit(self, problem: Problem, ctx: Context) -> xr.Dataset:
        for caution in problem.cautions(len(problem.terms)):
            ctx.warn(caution)
        add = OneAtATime(problem.regression())
        effects = scan(add, problem.features, ctx)
        _report_failures(effects, problem.feature_names, ctx)
        variables = _labelled(effects, add.df, problem)
        variables["effect"].attrs["variance"] = problem.sampling.variance
        return xr.Dataset(variables, {"feature": problem.feature_names})

    def rough_scores(self, problem: Problem, ctx: Context) -> Floats:
        """Of each feature's own part: its correlates' effects could cancel its own in the plain score."""
        own = own_parts(problem.feature_matrix, problem.design)
        return scan_block(OneAtATime(problem.regression()), Block(problem.features.names, own.T), ctx).score

    def rough_text(self) -> str:
        return "the |z| of the part of the feature that the other features do not explain"

    def methods_text(self, problem: Problem) -> str:
        adjusted = ", with the covariates but without the other features" if problem.covariates else ""
        return (
            f"Each feature was entered on its own in a {problem.family.model_name}{adjusted}. "
            f"Standard errors {problem.sampling.variance_text()}."
        )

    def findings(self, result: xr.DataTree) -> Iterator[str]:
        top = strongest(result.to_dataset(), MOST_WORDED).dropna("feature", subset=["score"])
        if "category" in top.dims:
            yield f"Over all categories, the evidence is strongest for {listing(top['feature'].values)}."
            return
        scale = top["effect"].attrs["scale"]
        name, what = ("effect", "change") if scale == OUTCOME_SCALE else ("effect_ratio", scale.removeprefix("log "))
        each = (f"{feature} {interval_text(top.sel(feature=feature), name)}" for feature in top["feature"].values)
        yield f"The {what} per unit, for the strongest features, each without the others: {'; '.join(each)}."

    def plots(self, result: xr.DataTree) -> Iterator[Plot]:
        return forests(result.to_dataset())


def _report_failures(effects: Effects, names: list[str], ctx: Context) -> None:
    failed = {fault: np.flatnonzero(effects.status == status) for status, fault in FAULTS.items()}
    causes = "; ".join(
        f"{len(which)} {fault} ({listing(names[index] for index in which)})"
        for fault, which in failed.items()
        if which.size
    )
    if (count := np.count_nonzero(effects.status != FITTED)) == len(names):
        raise FitError(f"no feature has an estimate: {causes}. Choose other features or covariates.")
    if count:
        ctx.warn(f"There is no estimate for {count} of the {len(names)} features: {causes}.")


def _labelled(effects: Effects, df: float, problem: Problem) -> Variables:
    scale, meaning = problem.family.scale, "change on the link scale for one unit of this feature, fitted alone"
    if categories := problem.categories:
        unsigned = np.zeros(len(effects.score))
        found = {
            "category": variable("category", categories, "category of the outcome, against the first"),
            **evidence(effects.score, unsigned, df=np.inf if len(categories) > 1 else df, constraints=len(categories)),
            **estimate(
                "effect", ("category", "feature"), Estimate(effects.value.T, effects.se.T, df), meaning, scale=scale
            ),
        }
    else:
        effect = Estimate(effects.value[:, 0], effects.se[:, 0], df)
        found = {
            **evidence(effects.score, np.sign(np.nan_to_num(effect.value)), df=df, estimate="effect"),
            **estimate("effect", "feature", effect, meaning, scale=scale),
        }
    if scale != OUTCOME_SCALE:
        found |= ratio_of("effect", found)
    return found | {"spread": variable("feature", effects.spread, "the feature's weighted standard deviation")}
