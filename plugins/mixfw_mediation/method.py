"""The method `mediation`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar, Literal

import numpy as np
import xarray as xr
from pydantic import Field

from mixfw.numerics.arrays import Floats
from mixfw.numerics.linear import collinear_columns
from mixfw.numerics.quantiles import kept_cuts, quantile_scores
from mixfw.numerics.ranks import ROWS_PER_TERM
from mixfw.numerics.regression import Regression, RegressionFit
from mixfw.plugin import (
    FAMILIES,
    OUTCOME_SCALE,
    Capabilities,
    Column,
    Context,
    InputError,
    Method,
    Plot,
    Problem,
    listing,
    named_columns,
)
from mixfw.plugin.helpers import quantile_text
from mixfw.plugin.tables import EstimateTable
from mixfw_mediation import results, text
from mixfw_mediation.model import IDENTITY, LOG, LOG_HAZARD, LOGIT, MediationModel, mediator_weights
from mixfw_mediation.plots import all_plots
from mixfw_mediation.remainders import remainders
from mixfw_mediation.tables import all_tables

LINKS = {OUTCOME_SCALE: IDENTITY, "log odds ratio": LOGIT, "log rate ratio": LOG, "log hazard ratio": LOG_HAZARD}


class Mediation(Method):
    """Splits the effect of raising every feature by one quantile into what runs through a mediator, and the rest."""

    use = "mediation"
    citations = (
        "Imai K, Keele L, Tingley D (2010). A general approach to causal mediation analysis. Psychological Methods "
        "15(4), 309-334.",
    )

    mediator: str
    """Its column: numbers, or two values."""
    q: int = Field(default=4, ge=2, le=100)
    """The number of quantile groups."""
    interaction: bool = False
    """Whether the mediator's effect may change with each feature's score."""
    horizon: float | None = Field(default=None, gt=0)
    """For a survival outcome, the time by which risks are compared. Default: that of the median event."""
    within_groups: Literal["adjust", "ignore"] = "adjust"
    """`adjust` keeps what the features vary within their quantile groups from passing for the mediator's effect."""

    published: ClassVar = {"within_groups": "ignore"}

    def capabilities(self) -> Capabilities:
        families = ("gaussian", "binomial", "poisson", "negative_binomial", "survival")
        return Capabilities(
            "abs_z",
            families,
            honours=("weights", "offset", "cluster", "strata", "entry"),
            scope="through the mediator",
            imputable=("mediator",),
        )

    def default_rule(self) -> str:
        return "conditional"

    def published_rule(self) -> str:
        return "fdr"

    def inputs(self) -> Mapping[str, Sequence[str]]:
        return named_columns(mediator=self.mediator)

    def check(self, problem: Problem) -> None:
        self._check_mediator(problem)
        if self.horizon is not None:
            if problem.event is None:
                raise InputError("`horizon` is for a survival outcome. Remove it.", "horizon")
            times = problem.outcome.values
            if not (first := times[problem.event.values == 1].min()) <= self.horizon <= times.max():
                within = f"between the first event, at {first:g}, and the end of follow-up, at {times.max():g}"
                raise InputError(f"choose a time {within}.", "horizon")
        regression = self._outcome_regression(problem, self._scores(problem), np.empty((problem.n_rows, 0)))
        if len(regression.terms) >= problem.n_rows:
            raise InputError(f"it has {len(regression.terms)} coefficients to fit and only {problem.n_rows} rows.")
        terms = np.array(regression.terms[regression.has_intercept :])
        if (collinear := terms[collinear_columns(regression.columns[:, regression.has_intercept :])]).size:
            raise InputError(f"once scored, {listing(collinear)} are constant or follow from the rest. Remove one.")
        problem.sampling.check()

    def fit(self, problem: Problem, ctx: Context) -> xr.Dataset:
        scores = self._scores(problem)
        left = self._remainders(problem, scores)
        outcome = self._outcome_regression(problem, scores, left)
        for caution in problem.cautions(len(outcome.terms) - outcome.has_intercept):
            ctx.warn(caution)
        mediator = _of_mediator(problem).regression(scores, problem.feature_names)
        link, horizon = LINKS[problem.family.scale], self._horizon(problem)
        fit = outcome.fit()
        further = _error_of_remainders(problem, scores, left, fit)
        model = MediationModel(mediator.fit(), fit, scores, link, self.interaction, horizon, further)
        return self.after_pooling(results.mediation_result(model, problem, self._cuts(problem)))

    def after_pooling(self, result: xr.Dataset) -> xr.Dataset:
        return results.with_conclusions(result)

    def as_tested(self, problem: Problem) -> Problem:
        """With the mediator as the outcome, turned so that a rise in it raises the real one."""
        scores, tested = self._scores(problem), _of_mediator(problem)
        fit = self._outcome_regression(problem, scores, self._remainders(problem, scores)).fit()
        if fit.coef @ mediator_weights(fit, scores, self.interaction) >= 0:
            return tested
        return replace(tested, outcome=replace(tested.outcome, values=1 - tested.outcome.values))

    def tested_text(self) -> str:
        return "The outcome of these tests was the mediator, and they counted only if its own slope had p < 0.05."

    def methods_text(self, problem: Problem) -> str:
        adjusted = bool(self._remainders(problem, self._scores(problem)).size)
        return text.methods(problem, _of_mediator(problem), self.q, self.interaction, self._horizon(problem), adjusted)

    def findings(self, result: xr.DataTree) -> Iterator[str]:
        return text.findings(result.to_dataset(), self.mediator, quantile_text(self.q))

    def plots(self, result: xr.DataTree) -> Iterator[Plot]:
        return all_plots(result.to_dataset(), quantile_text(self.q))

    def paper_tables(self, result: xr.Dataset) -> Iterator[EstimateTable]:
        return all_tables(result, self.mediator, quantile_text(self.q))

    def _check_mediator(self, problem: Problem) -> None:
        mediator = problem.inputs["mediator"][0].without_absent_levels()
        others = [*problem.feature_names, *(own.name for own in (*problem.covariates, problem.outcome))]
        if mediator.name in others:
            raise InputError(
                f"{mediator.name} is the outcome, a feature or a covariate too. Give it one part.", "mediator"
            )
        if not np.ptp(mediator.values) or len(mediator.levels or ()) > 2:
            found = f"the levels {listing(mediator.levels)}" if mediator.levels else "one value"
            raise InputError(f"a mediator holds numbers or two values, and {mediator.name} has {found}.", "mediator")

    def _cuts(self, problem: Problem) -> Floats:
        return kept_cuts(problem.reference_matrix, self.q)

    def _scores(self, problem: Problem) -> Floats:
        return problem.features.expectation(partial(quantile_scores, cuts=self._cuts(problem)))

    def _horizon(self, problem: Problem) -> float:
        if problem.event is None:
            return np.inf
        return self.horizon or float(np.median(problem.outcome.values[problem.event.values == 1]))

    def _remainders(self, problem: Problem, scores: Floats) -> Floats:
        if self.within_groups == "ignore":
            return np.empty((problem.n_rows, 0))
        size, design = min(problem.n_rows, problem.regression().count_events()), np.hstack([problem.design, scores])
        most = int(size / ROWS_PER_TERM) - design.shape[1] - 1 - self.interaction * scores.shape[1]
        return remainders(problem.feature_matrix, design, problem.sampling.weights, most)

    def _outcome_regression(self, problem: Problem, scores: Floats, left: Floats) -> Regression:
        mediator, names = _of_mediator(problem).outcome, problem.feature_names
        regression = problem.regression().adding(left, ["a feature within its groups"] * left.shape[1])
        regression = regression.adding(scores, names).adding(mediator.values, [mediator.name])
        if self.interaction:
            return regression.adding(scores * mediator.values[:, None], [f"{name}:{mediator.name}" for name in names])
        return regression


def _of_mediator(problem: Problem) -> Problem:
    """The same rows, with the mediator as their outcome."""
    mediator: Column = problem.inputs["mediator"][0]
    is_binary = len(np.unique(mediator.values)) == 2
    family, outcome = ("binomial", mediator.as_factor()) if is_binary else ("gaussian", mediator)
    return replace(problem, family=FAMILIES[family], outcome=outcome, event=None, entry=None, offset=None)


def _error_of_remainders(problem: Problem, scores: Floats, left: Floats, fit: RegressionFit) -> Floats | None:
    """(row, parameter): what the outcome's coefficients owe to the remainders `left` being defined in this sample."""
    if not left.size:
        return None
    covariates, count = len(problem.regression().terms), scores.shape[1]
    first_score = covariates + left.shape[1]
    their_effect = Column("remainders", left @ fit.coef[covariates:first_score])
    linear = replace(_of_mediator(problem), family=FAMILIES["gaussian"], outcome=their_effect).regression(scores)
    influence, error = linear.fit().influence, np.zeros((problem.n_rows, len(fit.coef)))
    error[:, :covariates] = influence[:, len(problem.terms) - covariates : -count]  # a Cox fit has no intercept
    error[:, first_score : first_score + count] = influence[:, -count:]
    return error
