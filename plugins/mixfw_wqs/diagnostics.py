"""Fits to all rows that describe the result, or check what it assumes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mixfw.numerics.arrays import Bools, Floats
from mixfw.numerics.distributions import Poisson
from mixfw.numerics.likelihood import NoMaximum
from mixfw.numerics.wald import combine
from mixfw_wqs.sample import Sample
from mixfw_wqs.validation import LEVEL, Validation, index_designs, index_values


def opposed_features(sample: Sample, signs: tuple[int, ...], robust: bool, comparisons: int = 1) -> Bools | None:
    """The features that clearly act against a single index, in some stratum or category.

    None where the rows are too few to tell. The level is shared among `comparisons` such calls.
    """
    design = sample.table[:, : -1 if sample.linear else None]
    if sample.n_categories * design.shape[1] > sample.n_rows / 2:
        return None
    try:
        fit = Validation([""] * design.shape[1], robust=robust).fit(sample, np.array([design] * sample.n_categories))
    except NoMaximum:
        return None
    slopes = slice(sample.n_terms, sample.n_terms + sample.n_strata * len(sample.distinct))
    unit = np.eye(fit.coef.size).reshape(*fit.coef.shape, -1)
    found = combine(unit[:, slopes], fit.coef.ravel(), fit.covariance, fit.df)
    level = LEVEL / 2 / (sample.n_features * sample.n_strata * sample.n_categories * comparisons)
    against = (np.array(signs)[:, None] * found.value < 0) & (found.p / 2 < level) & fit.estimable[:, slopes]
    return against.reshape(-1, len(sample.distinct)).any(axis=0)[sample.owner]


@dataclass(frozen=True)
class Description:
    """The validation model, fitted to all rows with the averaged weights."""

    fitted: Floats
    """(category, row)"""
    residual: Floats
    adjusted: Floats
    """(direction, category, row): the outcome less what all but that index explain, about its own mean."""
    dispersion: float | None
    """For Poisson counts, Pearson's statistic over its degrees of freedom."""

    @classmethod
    def of(cls, validation: Validation, sample: Sample, weights: Floats) -> Self | None:
        indices = index_values(sample, weights)
        designs = index_designs(sample, indices)
        try:
            fit = validation.fit(sample, designs)
        except NoMaximum:
            return None
        observed, fitted = np.atleast_2d(sample.family.coded(sample.outcome)), validation.means(sample, designs, fit)
        without = []
        for direction in range(len(indices)):
            held = indices.copy()
            held[direction] = indices[direction].mean(axis=-1, keepdims=True)
            without.append(validation.means(sample, index_designs(sample, held), fit))
        dispersion = None
        if type(sample.family) is Poisson:
            mean, count_mean = fitted[0, fit.rows], np.exp(validation.predictors(sample, designs, fit)[0][fit.rows])
            squares = (sample.outcome[fit.rows] - mean) ** 2 / (mean * (1 + count_mean - mean))
            dispersion = float(squares.sum() / (len(squares) - fit.estimable.sum()))
        return cls(fitted, observed - fitted, observed - without + observed.mean(axis=1, keepdims=True), dispersion)
