"""The features' scores, the outcome model's columns that are made of them, and their collinearity."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Self

import numpy as np
from scipy.sparse.csgraph import connected_components

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.quantiles import quantile_cuts, quantile_scores
from mixfw.plugin import Column, listing

MOST_DISTINCT_LEVELS = 9

# f(x + ih) = f(x) + ih f'(x) to the last bit, with no difference to lose digits in.
COMPLEX_STEP = 1e-30

UNSTABLE_VIF = 5
BLOCK_CORRELATION = 0.8


@dataclass(frozen=True)
class Scoring:
    cuts: Floats | None
    """(feature, cut), padded with NaN; None leaves the features as they are."""
    levels: Floats

    @classmethod
    def by_quantiles(cls, features: Floats, groups: int) -> Self:
        cuts = quantile_cuts(features, groups)
        useful = (cuts > features.min(axis=0)[:, None]) & (cuts < features.max(axis=0)[:, None])
        useful[:, 1:] &= np.diff(cuts) > 0
        return cls.by_cuts(np.sort(np.where(useful, cuts, np.nan)))

    @classmethod
    def by_cuts(cls, cuts: Floats) -> Self:
        return cls(cuts, np.arange(cuts.shape[1] + 1))

    @classmethod
    def unscored(cls, features: Floats) -> Self:
        distinct = np.unique(features)
        few = len(distinct) <= MOST_DISTINCT_LEVELS
        return cls(None, distinct if few else np.unique(np.percentile(features, [25, 50, 75])))

    def __call__(self, features: Floats) -> Floats:
        return features if self.cuts is None else quantile_scores(features, self.cuts)

    def together(self, features: int) -> Floats:
        """(level, feature): every score at each level."""
        return np.outer(self.levels, np.ones(features))


@dataclass(frozen=True)
class ScoreDesign:
    """Each column is a product of scores times a product of covariate columns, its carrier."""

    terms: list[str]
    scores: Floats
    covariates: Floats
    """(row, column), with factors as indicators and the modifier's columns last."""
    score_factors: Ints
    """(factor, term): which scores each term multiplies, padded with -1."""
    covariate_factors: Ints

    @cached_property
    def matrix(self) -> Floats:
        return self.score_products(self.scores) * self.carriers

    @cached_property
    def carriers(self) -> Floats:
        return _products(self.covariates, self.covariate_factors)

    @property
    def free_of_scores(self) -> Bools:
        return self.score_factors[0] < 0

    def score_products(self, scores: Floats) -> Floats:
        """(..., feature) to (..., term). Times the carriers, it is the design had every row those scores."""
        return _products(scores, self.score_factors)

    def slopes(self, level: float) -> Floats:
        """(feature, term): the derivatives of `score_products` with every score at `level`."""
        steps = level + 1j * COMPLEX_STEP * np.eye(self.scores.shape[1])
        return self.score_products(steps).imag / COMPLEX_STEP

    def with_modifier_at(self, columns: Floats) -> Self:
        covariates = self.covariates.copy()
        covariates[:, -len(columns) :] = columns
        return replace(self, covariates=covariates)

    def take(self, rows: Ints) -> Self:
        return replace(self, scores=self.scores[rows], covariates=self.covariates[rows])


def _products(values: Floats, factors: Ints) -> Floats:
    padded = np.concatenate([values, np.ones((*values.shape[:-1], 1))], axis=-1)
    return prod((padded[..., factor] for factor in factors[1:]), start=padded[..., factors[0]])


@dataclass(frozen=True)
class Strata:
    """Values of the modifier are held as its columns in a regression."""

    labels: list[str]
    values: Floats
    terms: list[str]
    changes: Floats
    """(2, term, column): each interaction is psi at the second value less psi at the first."""


def strata_of(modifier: Column, whole: Column) -> Strata:
    """`whole` is the modifier in all the subgroups, which share its quartiles."""
    distinct = np.unique(modifier.values)
    if modifier.levels is None and len(distinct) > 2:
        quartiles = np.percentile(whole.values, [25, 50, 75])[:, None]
        one_unit = quartiles[1] + np.reshape([-0.5, 0.5], (2, 1, 1))
        return Strata(["p25", "p50", "p75"], quartiles, modifier.terms, one_unit)
    labels = list(modifier.levels or (f"{value:.15g}" for value in distinct))
    values = Column(modifier.name, distinct, modifier.levels).design
    terms = [f"{modifier.name}[{label}]" for label in labels[1:]]
    return Strata(labels, values, terms, np.stack(np.broadcast_arrays(values[0], values[1:])))


@dataclass(frozen=True)
class Collinearity:
    correlation: Floats
    vif: Floats
    unstable: Bools
    block: Ints
    """Features linked by a chain of strong correlations share a number, counted from 1."""

    def warning(self, names: list[str]) -> str:
        """Names each unstable feature with its closest partner."""

        def with_partner(feature: int) -> str:
            partner = int(np.argmax(np.abs(self.correlation[feature]) - 2 * (np.arange(len(names)) == feature)))
            if partner == feature:
                return names[feature]
            return f"{names[feature]} (r = {self.correlation[feature, partner]:.2f} with {names[partner]})"

        unstable = listing(map(with_partner, np.flatnonzero(self.unstable).tolist()), most=len(names))
        return f"Collinearity makes these weights and signs unstable: {unstable}. Their sum, psi, is not harmed."


def diagnose(scores: Floats, covariates: Floats, covers_zero: Bools) -> Collinearity:
    count = scores.shape[1]
    everything = np.atleast_2d(np.corrcoef(np.column_stack([scores, covariates]), rowvar=False))
    vif = np.diag(np.linalg.inv(everything))[:count]
    correlation = everything[:count, :count]
    unstable = (vif > UNSTABLE_VIF) & covers_zero
    _, block = connected_components(np.abs(correlation) >= BLOCK_CORRELATION, directed=False)
    return Collinearity(correlation, vif, unstable, block + 1)
