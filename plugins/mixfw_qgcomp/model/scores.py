"""The features' scores, the outcome model's columns that are made of them, and their collinearity."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, product, zip_longest
from math import prod
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse.csgraph import connected_components

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.quantiles import quantile_scores
from mixfw.plugin import Column, InputError, listing

MOST_DISTINCT_LEVELS = 9

# f(x + ih) = f(x) + ih f'(x) to the last bit, with no difference to lose digits in.
COMPLEX_STEP = 1e-30

UNSTABLE_VIF = 5
BLOCK_CORRELATION = 0.8


@dataclass(frozen=True)
class FeatureScoring:
    """Turns features into scores. Call it on values (row, feature) to get their scores."""

    cuts: Floats | None
    """(feature, cut), padded with NaN; None leaves the features as they are."""
    levels: Floats
    """The scores to which all the features are set together."""

    def __call__(self, features: Floats) -> Floats:
        return features if self.cuts is None else quantile_scores(features, self.cuts)


def unscored_levels(features: Floats) -> Floats:
    """The levels for features that are left as they are: their distinct values if few, else their pooled quartiles."""
    distinct = np.unique(features)
    return distinct if len(distinct) <= MOST_DISTINCT_LEVELS else np.unique(np.percentile(features, [25, 50, 75]))


@dataclass(frozen=True)
class ScoreDesign:
    """The outcome model's columns, in a form that can be rebuilt with the scores set to any values.

    Each column is a product of scores times a product of covariate columns. The second product is the term's
    *carrier*.
    """

    terms: list[str]
    scores: Floats
    covariates: Floats
    """(row, column), with factors as indicators and the modifier's columns last."""
    score_factors: Ints
    """(factor, term): which scores each term multiplies, padded with -1."""
    covariate_factors: Ints
    """(factor, term): which columns of `covariates` each term multiplies, padded with -1."""

    @cached_property
    def matrix(self) -> Floats:
        """The columns (row, term) at the rows' observed scores."""
        return self.score_products(self.scores) * self.carriers

    @cached_property
    def carriers(self) -> Floats:
        """(row, term): each term's product of covariate columns, which is 1 if it has none."""
        return _products(self.covariates, self.covariate_factors)

    @property
    def free_of_scores(self) -> Bools:
        """For each term, whether it holds no score."""
        return self.score_factors[0] < 0

    def score_products(self, scores: Floats) -> Floats:
        """Each term's product of scores, from (..., feature) to (..., term)."""
        return _products(scores, self.score_factors)

    def slopes(self, level: float) -> Floats:
        """(feature, term): the derivatives of `score_products` with every score at `level`."""
        steps = level + 1j * COMPLEX_STEP * np.eye(self.scores.shape[1])
        return self.score_products(steps).imag / COMPLEX_STEP

    def with_modifier_at(self, columns: Floats) -> Self:
        """The design if every row had these values in the modifier's columns."""
        covariates = self.covariates.copy()
        covariates[:, -len(columns) :] = columns
        return replace(self, covariates=covariates)

    def take(self, rows: Ints) -> Self:
        """The design in these rows alone."""
        return replace(self, scores=self.scores[rows], covariates=self.covariates[rows])


def _products(values: Floats, factors: Ints) -> Floats:
    """(..., column) to (..., term). The padding -1 picks an added column of ones."""
    padded = np.concatenate([values, np.ones((*values.shape[:-1], 1))], axis=-1)
    return prod((padded[..., factor] for factor in factors[1:]), start=padded[..., factors[0]])


def build_design(
    features: list[str], scores: Floats, covariates: Sequence[Column], products: Sequence[Sequence[str]]
) -> ScoreDesign:
    """The design with a term for each product of named columns, or one for each level where a column is a factor.

    The empty product is the intercept. A product that is given twice counts once.
    """
    count, labels = len(features), list(features)
    places = {name: range(place, place + 1) for place, name in enumerate(features)}
    for column in covariates:
        places[column.name] = range(len(labels), len(labels) + len(column.terms))
        labels += column.terms
    if unknown := dict.fromkeys(name for names in products for name in names if name not in places):
        raise InputError(
            f"{listing(unknown)} is neither a feature nor a covariate. Add it to one, or use {listing(places)}.",
            "terms",
        )
    by_level = (product(*(places[name] for name in names)) for names in products)
    terms = dict.fromkeys(tuple(sorted(term)) for term in chain.from_iterable(by_level))
    return ScoreDesign(
        [":".join(labels[place] for place in term) or "Intercept" for term in terms],
        scores,
        np.column_stack([np.empty((len(scores), 0)), *(column.design for column in covariates)]),
        _padded([place for place in term if place < count] for term in terms),
        _padded([place - count for place in term if place >= count] for term in terms),
    )


def _padded(factors: Iterable[list[int]]) -> Ints:
    return np.array(list(zip_longest(*(places or [-1] for places in factors), fillvalue=-1)))


class Collinearity(NamedTuple):
    """How far near copies among the features blur their separate effects."""

    correlation: Floats
    vif: Floats
    unstable: Bools
    block: Ints
    """Features linked by a chain of strong correlations share a number, counted from 1."""


def collinearity_of(scores: Floats, covariates: Floats, covers_zero: Bools) -> Collinearity:
    """The diagnostics, given whether the interval of each feature's effect covers 0.

    A score's variance inflation factor is 1 / (1 - R²), with R² from its regression on the other scores and the
    covariates.
    """
    count = scores.shape[1]
    everything = np.atleast_2d(np.corrcoef(np.column_stack([scores, covariates]), rowvar=False))
    vif = np.diag(np.linalg.inv(everything))[:count]
    correlation = everything[:count, :count]
    _, block = connected_components(np.abs(correlation) >= BLOCK_CORRELATION, directed=False)
    return Collinearity(correlation, vif, (vif > UNSTABLE_VIF) & covers_zero, block + 1)
