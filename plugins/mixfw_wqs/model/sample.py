"""The features' quantile scores, and the arrays that an index is learned and tested on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.designs import Design
from mixfw.numerics.quantiles import kept_cuts, quantile_scores
from mixfw.numerics.regression import GlmRegression, Regression
from mixfw.plugin import Column, Problem
from mixfw.plugin.helpers import at_joint_percentiles

FEWEST_UNITS, UNITS_PER_COEFFICIENT, EVENTS_PER_COEFFICIENT = 2000, 100, 25


@dataclass(frozen=True)
class IndexSample:
    """The regression on the covariates alone, with the scores that an index is built from.

    An index is the sum of weight * score over the features, with weights that are at least 0 and sum to 1 (Carrico
    and others, 2015).
    """

    regression: Regression
    """Its columns start with any intercept, and include the main effect of a modifier or of strata."""
    scores: Floats
    """(row, feature)"""
    factors: Floats
    """(row, slope): what multiplies an index for each of its slopes.

    The factors are a constant and then any modifier's terms or, if `stratified`, each stratum's indicator.
    """
    stratified: bool
    levels: Bools
    """(row, level): the levels of the categorical covariates, reference levels included."""
    twin_group: Ints
    """For each feature, the place of its scores among the distinct ones. A group shares one weight equally."""

    @property
    def glm(self) -> GlmRegression | None:
        """The regression, if each row has a mean of its own. A Cox model and matched sets only compare rows."""
        return self.regression if isinstance(self.regression, GlmRegression) else None

    @property
    def sampling(self) -> Design:
        """How the rows were sampled."""
        return self.regression.sampling

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return len(self.scores)

    @property
    def n_terms(self) -> int:
        """The number of the covariates' columns, with any intercept."""
        return len(self.regression.terms)

    @property
    def n_slopes(self) -> int:
        """The slopes of one index: one for each stratum, or one and then one for each of a modifier's terms."""
        return self.factors.shape[1]

    @property
    def n_strata(self) -> int:
        """The number of strata, which is 1 without `stratified`."""
        return self.n_slopes if self.stratified else 1

    @property
    def n_categories(self) -> int:
        """The outcome's levels that have an index each: all but the first of a multinomial outcome, and otherwise 1."""
        return self.regression.roles.count("mean")

    @property
    def modified(self) -> bool:
        """Whether a modifier changes the slope."""
        return self.n_slopes > self.n_strata

    @property
    def linear(self) -> bool:
        """Whether the fit is by ordinary least squares."""
        return self.glm is not None and self.glm.distribution.quadratic

    @property
    def is_large(self) -> bool:
        """Whether the independent units and the events are so many that a resample's likelihood is about normal."""
        coefficients = self.n_terms + self.n_slopes * len(self.distinct)
        has_events = self.regression.count_events() >= EVENTS_PER_COEFFICIENT * coefficients
        return has_events and self.sampling.n_units >= max(UNITS_PER_COEFFICIENT * coefficients, FEWEST_UNITS)

    @cached_property
    def distinct(self) -> Ints:
        """The first feature of each group whose scores are identical."""
        return np.unique(self.twin_group, return_index=True)[1]

    @cached_property
    def table(self) -> Floats:
        """The solver's columns: the terms, the distinct scores once for each slope, and a Gaussian outcome.

        The columns are centred, so that their Gram matrix loses no digits. A modifier's first slope is at its mean.
        """
        factors = orthonormal(self.factors, self.sampling.weights) if self.modified else self.factors
        scores = _centred(self.scores[:, self.distinct])
        terms = _centred(self.regression.columns)
        if self.regression.has_intercept:
            terms[:, 0] = 1
        outcome = [_centred(self.regression.outcome - self.regression.offset)] if self.linear else []
        return np.column_stack([terms, *(scores * factor[:, None] for factor in factors.T), *outcome])

    def take(self, rows: Ints) -> Self:
        """The sample in these rows alone."""
        by_row = {name: getattr(self, name)[rows] for name in ("scores", "factors", "levels")}
        return replace(self, regression=self.regression.take(rows), **by_row)


@dataclass(frozen=True)
class ScoredProblem:
    """A problem whose features are scored in `q` quantile groups or, if `q` is None, left as they are."""

    problem: Problem
    q: int | None
    by: Column | None = None
    """The modifier or, if `stratified`, the strata."""
    stratified: bool = False

    @cached_property
    def cuts(self) -> Floats | None:
        """(feature, cut). Repeated cuts are kept, since weights compare only where every score runs from 0 to q - 1."""
        return kept_cuts(self.problem.reference_matrix, self.q) if self.q else None

    @cached_property
    def sample(self) -> IndexSample:
        """The problem's rows as arrays."""
        return self.sample_of(self.problem, self.by)

    def sample_of(self, rows: Problem, by: Column | None = None) -> IndexSample:
        """Any rows as arrays, scored by this problem's cuts. `by` is the modifier or the strata in the given rows."""
        covariates, factors = rows.covariates, np.ones((rows.n_rows, 1))
        if by:
            factors = np.column_stack([1 - by.design.sum(axis=1) if self.stratified else factors, by.design])
            if by.name not in [covariate.name for covariate in covariates]:
                covariates += (by,)
        scores = rows.features.expectation(self._scores)
        groups: dict[bytes, int] = {}
        indicators = [own.values == code for own in map(as_factor, covariates) for code in range(len(own.levels or ()))]
        return IndexSample(
            regression=replace(rows, covariates=covariates).regression(),
            scores=scores,
            factors=factors,
            stratified=self.stratified,
            levels=np.array(indicators, dtype=bool).reshape(-1, rows.n_rows).T,
            twin_group=np.array([groups.setdefault(column.tobytes(), len(groups)) for column in scores.T]),
        )

    def joint_steps(self) -> Floats:
        """(percentile, feature): the rise in each score from the first of `JOINT_PERCENTILES`."""
        scores = self._scores(at_joint_percentiles(self.problem))
        return scores - scores[0]

    def column_names(self, directions: list[str]) -> list[str]:
        """For messages, the names of the validation model's columns: the terms, then each direction's slopes."""
        if self.by is None:
            slopes = [""]
        elif self.stratified:
            slopes = [f" in {self.by.name}[{level}]" for level in self.by.levels or ()]
        else:
            slopes = ["", *(f" times {term}" for term in self.by.terms)]
        indices = [f"the {side} index{slope}" for side in directions for slope in slopes]
        return [*self.sample.regression.terms, *indices]

    def _scores(self, features: Floats) -> Floats:
        return features if self.cuts is None else quantile_scores(features, self.cuts)


def as_factor(column: Column, like: Column | None = None) -> Column:
    """A column of numbers as a factor, if it (or `like`) has two values. Any other column is returned as it is."""
    distinct = np.unique((like or column).values)
    if column.levels or len(distinct) != 2:
        return column
    return Column(column.name, (column.values == distinct[1]) * 1.0, tuple(f"{value:.15g}" for value in distinct))


def orthonormal(columns: Floats, weights: Floats) -> Floats:
    """Each column less its regression on the earlier columns, with a weighted mean square of 1."""
    root = np.sqrt(weights / weights.sum())[:, None]
    basis, triangle = np.linalg.qr(root * columns)
    return basis / root * np.sign(np.diagonal(triangle))


def _centred(columns: Floats) -> Floats:
    return columns - columns.mean(axis=0)
