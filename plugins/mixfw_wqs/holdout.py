"""Repeated holdout: training rows give the weights, the other rows the slopes, and the splits are pooled."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.linear import independent_columns, least_squares
from mixfw.numerics.wald import Estimate
from mixfw_wqs.ensemble import Ensemble


@dataclass(frozen=True)
class Split:
    weights: Floats
    """(index, feature)"""
    empty_share: Floats
    coef: Floats
    """The covariates' terms, then the indices. NaN for one that the validation rows cannot estimate."""
    covariance: Floats
    df: int
    validation_share: float
    aic: float


@dataclass(frozen=True)
class Sample:
    outcome: Floats
    design: Floats
    scores: Floats

    @cached_property
    def twin(self) -> Ints:
        """For each feature, the first with the same scores. Such features share one weight equally."""
        first: dict[bytes, int] = {}
        return np.array([first.setdefault(column.tobytes(), j) for j, column in enumerate(self.scores.T)])

    @cached_property
    def table(self) -> Floats:
        """The solver's columns, centred so that their Gram matrix loses no digits."""
        columns = np.column_stack([self.design, self.scores[:, np.unique(self.twin)], self.outcome])
        columns[:, 1:] -= columns[:, 1:].mean(axis=0)
        return columns


def fit_split(sample: Sample, ensemble: Ensemble, training: Bools, rng: np.random.Generator) -> Split:
    shared, empty_share = ensemble.weights(sample.table[training], sample.design.shape[1], rng)
    _, owner, sharers = np.unique(sample.twin, return_inverse=True, return_counts=True)
    weights = np.nan_to_num(shared[:, owner] / sharers[owner], nan=1 / len(owner))

    design = np.column_stack([sample.design[~training], sample.scores[~training] @ weights.T])
    kept = independent_columns(design)
    fit = least_squares(design[:, kept], sample.outcome[~training])
    coef, covariance = np.zeros(design.shape[1]), np.zeros((design.shape[1], design.shape[1]))
    coef[kept], covariance[np.ix_(kept, kept)] = fit.coef, fit.covariance
    if len(kept) < len(coef):
        coef[_not_estimable(design, len(kept))] = np.nan
    n = len(design)
    with np.errstate(divide="ignore"):
        aic = n * (np.log(2 * np.pi * (fit.residuals @ fit.residuals) / n) + 1) + 2 * (len(kept) + 1)
    return Split(weights, empty_share, coef, covariance, fit.df, n / len(training), aic)


def _not_estimable(design: Floats, rank: int) -> Bools:
    """As where a rare level has no validation row."""
    lengths = np.linalg.norm(design, axis=0)
    directions = np.linalg.svd(design / np.where(lengths > 0, lengths, 1), full_matrices=False)[2]
    return np.linalg.norm(directions[rank:], axis=0) > 1e-5


def pool(splits: Sequence[Split], combinations: Floats) -> Estimate:
    """Pool linear combinations (split, ..., coefficient) over the splits that can estimate them.

    The spread between splits is no sampling error. With fixed weights, the mean of R estimates from
    random shares f of the rows has the variance of one of them times f + (1 - f) / R.
    """
    values, variances, usable = [], [], []
    for split, weights in zip(splits, combinations, strict=True):
        values.append(weights @ np.nan_to_num(split.coef))
        variances.append(np.sum(weights @ split.covariance * weights, axis=-1))
        usable.append(np.abs(weights) @ np.isnan(split.coef) == 0)
    count = np.where(np.any(usable, axis=0), np.sum(usable, axis=0), np.nan)
    share = np.mean([split.validation_share for split in splits])
    variance = np.sum(variances, axis=0, where=usable) / count * (share + (1 - share) / count)
    df = float(np.mean([split.df for split in splits]))
    return Estimate(np.sum(values, axis=0, where=usable) / count, np.sqrt(variance), df)


def opposed_features(sample: Sample, sign: int) -> Bools | None:
    """The features that clearly act against a single index. None where the rows are too few to tell."""
    if sample.design.shape[1] + sample.scores.shape[1] > len(sample.outcome) / 2:
        return None
    design = sample.table[:, :-1]
    kept = independent_columns(design)
    slopes = least_squares(design[:, kept], sample.outcome).combine(np.eye(len(kept)))
    against = np.zeros(design.shape[1], dtype=bool)
    against[kept] = (sign * slopes.value < 0) & (slopes.p / 2 < 0.025 / sample.scores.shape[1])
    return against[sample.design.shape[1] :][np.unique(sample.twin, return_inverse=True)[1]]
