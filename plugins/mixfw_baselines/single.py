"""The single-feature method as the core sees it."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
import xarray as xr

from mixfw.numerics.arrays import Floats
from mixfw.numerics.regressions import MODEL_NAMES, event_cautions
from mixfw.numerics.wald import Estimate
from mixfw.plugin import (
    LINK_SCALES,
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
    categories_of,
    estimate,
    evidence,
    interval_text,
    listing,
    ratio_of,
    refuse_multinomial_offset,
    strongest,
    variable,
)
from mixfw_baselines.plots import forests
from mixfw_baselines.rows import Rows
from mixfw_baselines.scan import COLLINEAR, CONSTANT, FITTED, NO_MAXIMUM, Effects, Scanner, own_parts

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
            families=("gaussian", "binomial", "poisson", "negative_binomial", "multinomial", "survival"),
            honours=("weights", "offset", "cluster", "strata"),
            constant_features=True,
        )

    def default_rule(self) -> str:
        return "fdr"

    def check(self, problem: Problem) -> None:
        refuse_multinomial_offset(problem)
        if (parameters := (len(problem.terms) + 1) * max(1, len(categories_of(problem)))) >= problem.n_rows:
            raise InputError(
                f"each regression has {parameters} coefficients to fit and only {problem.n_rows} rows. "
                "Use fewer covariates."
            )
        Rows.of(problem).sampling.check()

    def fit(self, problem: Problem, ctx: Context) -> xr.Dataset:
        rows = Rows.of(problem)
        events = (problem.event or problem.outcome).values
        for caution in (*rows.sampling.cautions(), *event_cautions(problem.family, events, len(rows.terms))):
            ctx.warn(caution)
        scanner = Scanner(rows)
        effects = scanner.scan(problem.features, ctx)
        _report_failures(effects, problem.feature_names, ctx)
        variables = _labelled(effects, scanner.df, problem)
        variables["effect"].attrs["variance"] = rows.sampling.variance
        return xr.Dataset(variables, {"feature": problem.feature_names})

    def rough_scores(self, problem: Problem, ctx: Context) -> Floats:
        """Of each feature's own part: its correlates' effects could cancel its own in the plain score."""
        own = own_parts(problem.feature_matrix, problem.design)
        return Scanner(Rows.of(problem)).of_block(Block(problem.features.names, own.T), ctx).score

    def rough_text(self) -> str:
        return "the |z| of the part of the feature that the other features do not explain"

    def methods_text(self, problem: Problem) -> str:
        adjusted = ", with the covariates but without the other features" if problem.covariates else ""
        return (
            f"Each feature was entered on its own in a {MODEL_NAMES[problem.family]}{adjusted}. "
            f"Standard errors {Rows.of(problem).sampling.wording()}."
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
    scale, meaning = LINK_SCALES[problem.family], "change on the link scale for one unit of this feature, fitted alone"
    if categories := categories_of(problem):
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
