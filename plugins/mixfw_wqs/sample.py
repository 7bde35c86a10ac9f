"""The arrays that an index is learned and tested on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.distributions import Distribution
from mixfw.numerics.regression import GlmRegression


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
