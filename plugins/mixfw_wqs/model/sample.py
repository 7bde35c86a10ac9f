"""The arrays that an index is learned and tested on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.distributions import Distribution
from mixfw.numerics.quantiles import quantile_cuts, quantile_scores
from mixfw.numerics.regression import GlmRegression
from mixfw.plugin import Column, Problem
from mixfw.plugin.helpers import at_joint_percentiles


@dataclass(frozen=True)
class Sample:
    regression: GlmRegression
    """On the covariates alone: the intercept first, and with the main effect of a modifier or of strata."""
    scores: Floats
    factors: Floats
    """(row, slope): what multiplies an index for each of its slopes.

    That is a constant and then any modifier's terms or, if `stratified`, each stratum's indicator.
    """
    stratified: bool
    levels: Bools
    """(row, level): the levels of the categorical covariates, reference levels included."""
    twin: Ints
    """For each feature, the first with the same scores. Such features share one weight equally."""

    @property
    def family(self) -> Distribution:
        return self.regression.distribution

    @property
    def outcome(self) -> Floats:
        return self.regression.outcome

    @property
    def design(self) -> Floats:
        return self.regression.columns

    @property
    def offset(self) -> Floats:
        return self.regression.offset

    @property
    def weights(self) -> Floats:
        return self.regression.sampling.weights

    @property
    def n_rows(self) -> int:
        return len(self.outcome)

    @property
    def n_terms(self) -> int:
        return self.design.shape[1]

    @property
    def n_features(self) -> int:
        return self.scores.shape[1]

    @property
    def n_slopes(self) -> int:
        return self.factors.shape[1]

    @property
    def n_strata(self) -> int:
        return self.n_slopes if self.stratified else 1

    @property
    def n_categories(self) -> int:
        """The outcome's levels that have an index of their own: all but the first of a multinomial, else 1."""
        return self.family.roles.count("mean")

    @property
    def modified(self) -> bool:
        return self.n_slopes > self.n_strata

    @property
    def linear(self) -> bool:
        return self.family.quadratic

    @cached_property
    def distinct(self) -> Ints:
        return np.unique(self.twin)

    @cached_property
    def owner(self) -> Ints:
        """For each feature, the place of its scores among the distinct ones."""
        return np.searchsorted(self.distinct, self.twin)

    @cached_property
    def table(self) -> Floats:
        """The solver's columns: the terms, the distinct scores once for each slope, and a Gaussian outcome.

        They are centred, so that their Gram matrix loses no digits. The first slope of a modifier is that at its mean.
        """
        factors = orthonormal(self.factors, self.weights) if self.modified else self.factors
        scores = _centred(self.scores[:, self.distinct])
        outcome = [_centred(self.outcome - self.offset)] if self.linear else []
        blocks = [scores * factor[:, None] for factor in factors.T]
        return np.column_stack([self.design[:, 0], _centred(self.design[:, 1:]), *blocks, *outcome])

    def take(self, rows: Bools) -> Self:
        by_row = {name: getattr(self, name)[rows] for name in ("scores", "factors", "levels")}
        return replace(self, regression=self.regression.take(np.flatnonzero(rows)), **by_row)

    def by_feature(self, by_distinct: Floats) -> Floats:
        """Share the weights of the distinct scores, on the last axis, among the features that have them."""
        return by_distinct[..., self.owner] / np.bincount(self.owner)[self.owner]


def first_twins(scores: Floats) -> Ints:
    first: dict[bytes, int] = {}
    return np.array([first.setdefault(column.tobytes(), j) for j, column in enumerate(scores.T)])


def orthonormal(columns: Floats, weights: Floats) -> Floats:
    """Each column less its regression on those before it, with a weighted mean square of 1."""
    root = np.sqrt(weights / weights.sum())[:, None]
    basis, triangle = np.linalg.qr(root * columns)
    return basis / root * np.sign(np.diagonal(triangle))


def _centred(columns: Floats) -> Floats:
    return columns - columns.mean(axis=0)


@dataclass(frozen=True)
class Scoring:
    """Repeated cuts are kept, because weights compare only where every score runs from 0 to q - 1."""

    cuts: Floats | None
    maximum: Floats

    @classmethod
    def of(cls, features: Floats, groups: int | None) -> Self:
        return cls(quantile_cuts(features, groups) if groups else None, features.max(axis=0))

    def __call__(self, features: Floats) -> Floats:
        if self.cuts is None:
            return features
        # A cut at the maximum counts for the values that equal it.
        at_maximum = self.cuts == self.maximum[:, None]
        return quantile_scores(features, np.where(at_maximum, np.nextafter(self.cuts, -np.inf), self.cuts))


@dataclass(frozen=True)
class Model:
    problem: Problem
    scoring: Scoring
    sample: Sample
    terms: list[str]
    by: Column | None
    """The modifier, or the strata."""

    @classmethod
    def of(cls, problem: Problem, q: int | None, by: Column | None = None, stratified: bool = False) -> Self:
        return cls._scored(problem, Scoring.of(problem.reference_matrix, q), by, stratified)

    def new_sample(self, rows: Problem, by: Column | None = None) -> Sample:
        """Other rows, with this model's cuts."""
        return self._scored(rows, self.scoring, by, self.sample.stratified).sample

    @classmethod
    def _scored(cls, problem: Problem, scoring: Scoring, by: Column | None, stratified: bool) -> Self:
        scores, ones = scoring(problem.feature_matrix), np.ones(problem.n_rows)
        covariates, factors = list(problem.covariates), ones[:, None]
        if by:
            covariates += [] if by.name in [covariate.name for covariate in covariates] else [by]
            factors = np.column_stack([1 - by.design.sum(axis=1) if stratified else ones, by.design])
        regression = replace(problem, covariates=tuple(covariates)).regression()
        assert isinstance(regression, GlmRegression)
        sample = Sample(
            regression=regression,
            scores=scores,
            factors=factors,
            stratified=stratified,
            levels=np.hstack([np.empty((problem.n_rows, 0)), *map(_level_indicators, covariates)]) > 0,
            twin=first_twins(scores),
        )
        return cls(problem, scoring, sample, list(regression.terms), by)

    @property
    def joint_steps(self) -> Floats:
        """(percentile, feature): the rise in each score from the first of `JOINT_PERCENTILES`."""
        scores = self.scoring(at_joint_percentiles(self.problem))
        return scores - scores[0]

    def column_names(self, directions: list[str]) -> list[str]:
        """Of the validation model."""
        if self.by is None:
            slopes = [""]
        elif self.sample.stratified:
            slopes = [f" in {self.by.name}[{level}]" for level in self.by.levels or ()]
        else:
            slopes = ["", *(f" times {term}" for term in self.by.terms)]
        return [*self.terms, *(f"the {direction} index{slope}" for direction in directions for slope in slopes)]


def as_factor(column: Column, like: Column | None = None) -> Column:
    """Numbers with two values, here or in `like`, serve as levels without being declared so.

    Any other column is returned as it is.
    """
    distinct = np.unique((like or column).values)
    if column.levels or len(distinct) != 2:
        return column
    return Column(column.name, (column.values == distinct[1]) * 1.0, tuple(f"{value:.15g}" for value in distinct))


def _level_indicators(covariate: Column) -> Floats:
    factor = as_factor(covariate)
    return (factor.values[:, None] == np.arange(len(factor.levels or ()))) * 1.0
