"""A split's weights: the mean over many fits to its training rows, each weighted by its signal."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.plugin import FitError
from mixfw_wqs.model.resamples import (
    Absent,
    Columns,
    Constraint,
    IteratedResamples,
    LinearResamples,
    Modified,
    Optimum,
    Resamples,
    Signed,
    Spanned,
    index_basis,
    shares,
)
from mixfw_wqs.model.sample import Sample
from mixfw_wqs.model.solver import signed_least_squares, sweep_out

Signal = Literal["t2", "t", "t3", "exp", "equal"]

CELLS_PER_BATCH = 4_000_000
SAME_LOSS = 1e-9
"""Two losses that differ by less than this share are a tie."""


@dataclass(frozen=True)
class Ensemble:
    signs: tuple[int, ...]
    """For each category of the outcome: +1 or -1 for one index, 0 for both."""
    bootstrap: int = 0
    signal: Signal = "t2"
    subset: int | None = None
    penalty: float = 0.0
    constrain: bool = True

    @cached_property
    def directions(self) -> Ints:
        return np.array([side for side in (1, -1) if side in self.signs or 0 in self.signs])

    @cached_property
    def present(self) -> Bools:
        """(direction, category): which indices exist."""
        return self.directions[:, None] * self.signs >= 0


class Learned(NamedTuple):
    weights: Floats
    """(direction, category, stratum, feature); 0 for an index that does not exist."""
    empty_share: Floats
    """(direction, category, stratum): the share of fits without signal."""
    unconverged_share: float


class Fits(NamedTuple):
    weights: Floats
    """(fit, direction, category and stratum, feature)"""
    t: Floats
    """(fit, direction, category and stratum): the size of each index's Wald statistic."""
    loss: Floats
    """NaN for a fit that did not converge."""


def learn(ensemble: Ensemble, sample: Sample, training: Bools, rng: np.random.Generator) -> Learned:
    batches = Training(ensemble, sample, training).fits(rng)
    fits = Fits(*map(np.concatenate, zip(*batches, strict=True)))
    totals = np.einsum("fdb,fdbp->dbp", _signal(ensemble.signal, fits.t), fits.weights)
    weights = sample.by_feature(shares(totals, totals.sum(axis=-1)))
    weights[~weights.any(axis=-1)] = 1 / sample.n_features
    shape = (*ensemble.present.shape, sample.n_strata)
    return Learned(
        weights.reshape(*shape, -1) * ensemble.present[..., None, None],
        np.mean(fits.t == 0, axis=0).reshape(shape),
        float(np.isnan(fits.loss).mean()),
    )


def _signal(signal: Signal, t: Floats) -> Floats:
    if signal == "exp":
        return -np.exp(t - t.max(axis=0)) * np.expm1(-t)  # exp(t) - 1, scaled so that it cannot overflow
    return (t > 0) * t ** {"equal": 0, "t": 1, "t2": 2, "t3": 3}[signal]


class Training:
    """The fits to one split's training rows."""

    def __init__(self, ensemble: Ensemble, sample: Sample, rows: Bools) -> None:
        self._ensemble, self._sample, self._rows = ensemble, sample, rows
        self._table = np.ascontiguousarray(sample.table[rows])
        self._n_rows = len(self._table)
        self._size = ensemble.subset or len(sample.distinct)
        self._signs = np.repeat(np.array(ensemble.signs, dtype=float), sample.n_slopes * self._size)

    def fits(self, rng: np.random.Generator) -> Iterator[Fits]:
        ensemble, sample = self._ensemble, self._sample
        width = sample.n_terms + sample.n_slopes * self._size
        cells = max(self._n_rows, width**2, self._table.shape[1]) * sample.n_categories**2
        n_fits, batch = max(ensemble.bootstrap, 1), max(CELLS_PER_BATCH // cells, 1)
        start = self.start()
        for done in range(0, n_fits, batch):
            count = min(batch, n_fits - done)
            yield self._subset_fits(count, start, rng) if ensemble.subset else self.fit(self._counts(count, rng), start)

    def start(self) -> tuple[Floats, Floats]:
        """Where IRLS starts: the fit to the rows as they are or, where that is of no use, that of the covariates."""
        sample, ensemble = self._sample, self._ensemble
        free, slopes = self.rough_start()
        if sample.linear or not ensemble.bootstrap:
            return free, slopes
        from_zero = ensemble.subset or ensemble.penalty or sample.modified
        constraint = Absent() if from_zero else Signed(self._signs, np.zeros(1))
        own = self._resamples(np.ones((1, self._n_rows))).minimise(constraint, free, slopes)
        return (free, slopes) if np.isnan(own.loss[0]) else (own.free, own.slopes)

    def covariates_alone(self) -> Optimum:
        """One fit to the rows as they are, whose `grams` give the loss near it as a quadratic in the slopes."""
        return self._resamples(np.ones((1, self._n_rows))).minimise(Absent(), *self.rough_start())

    def rough_start(self) -> tuple[Floats, Floats]:
        sample = self._sample
        rough = [np.mean(eta) for eta in sample.family.start(sample.family.coded(sample.outcome[self._rows]))]
        coef = np.zeros((sample.n_categories, sample.n_terms))
        coef[:, 0] = np.array(rough[: len(coef)]) - sample.offset[self._rows].mean()
        return np.append(coef, rough[len(coef) :])[None], np.zeros((1, len(self._signs)))

    def fit(self, counts: Floats, start: tuple[Floats, Floats], subsets: Ints | None = None) -> Fits:
        """Fit i takes each training row counts[i] times, and the features subsets[i]."""
        resamples = self._resamples(counts, subsets)
        free, slopes = (np.repeat(part, len(counts), axis=0) for part in start)
        fits = self._fit_signs(resamples, self._signs, free, slopes)
        if not self._ensemble.constrain:
            rival = self._fit_signs(resamples, -self._signs, free, np.zeros_like(slopes))
            fits.t[rival.loss < fits.loss - SAME_LOSS * np.abs(fits.loss)] = 0
        return fits

    def _fit_signs(self, resamples: Resamples, signs: Floats, free: Floats, slopes: Floats) -> Fits:
        sample, penalty = self._sample, np.zeros(len(free))
        if self._ensemble.penalty:
            null = resamples.minimise(Absent(), free, np.zeros_like(slopes))
            gradient = null.grams[:, :-1, -1]
            rise = np.where(signs, signs * gradient, np.abs(gradient))[:, : self._size if sample.modified else None]
            free, slopes, penalty = null.free, null.slopes, self._ensemble.penalty * rise.max(axis=1, initial=0)
        optimum = resamples.minimise(self._constraint(signs, penalty), free, slopes)
        weights = self._weights(optimum, signs)
        indices = Spanned(index_basis(np.repeat(weights, sample.n_slopes // sample.n_strata, axis=2)))
        if self._ensemble.penalty:  # without one, the refit of the indices is the optimum itself
            optimum = resamples.minimise(indices, optimum.free, optimum.slopes)
        beta, variance, rank = indices.refit(optimum.grams, np.arange(len(free)))
        if sample.modified:  # a fit that its sign holds at 0 is no evidence for that sign
            beta = np.maximum(signs[0] * beta, 0)
        t = np.divide(np.abs(beta), np.sqrt(variance), out=np.zeros_like(beta), where=variance > 0)
        t = np.nan_to_num(t / np.sqrt(resamples.dispersion(optimum, rank))[:, None])
        return Fits(weights, t.reshape(*weights.shape[:2], -1)[..., : weights.shape[2]], optimum.loss)

    def _weights(self, optimum: Optimum, signs: Floats) -> Floats:
        slopes = np.nan_to_num(optimum.slopes).reshape(len(optimum.slopes), 1, -1, self._size)
        if self._sample.modified:
            amounts = np.linalg.norm(slopes, axis=2, keepdims=True)
        else:
            flip = 1 if (signs == self._signs).all() else -1
            amounts = np.maximum(flip * self._ensemble.directions[:, None, None] * slopes, 0)
        return shares(amounts, amounts.sum(axis=-1))

    def _constraint(self, signs: Floats, penalty: Floats) -> Constraint:
        return Modified(signs[0], self._sample.n_slopes, penalty) if self._sample.modified else Signed(signs, penalty)

    def _resamples(self, counts: Floats, subsets: Ints | None = None) -> Resamples:
        sample, rows = self._sample, self._rows
        columns = self._columns(np.tile(np.arange(self._size), (len(counts), 1)) if subsets is None else subsets)
        weights = counts * sample.weights[rows]
        if sample.linear:
            return LinearResamples(columns, sample.n_terms, weights, counts.sum(axis=1))
        outcome, offset = sample.outcome[rows], sample.offset[rows]
        return IteratedResamples(columns, sample.n_terms, weights, sample.family, outcome, offset)

    def _counts(self, n_fits: int, rng: np.random.Generator) -> Floats:
        """(fit, row): how often each row is drawn, alone or with its cluster."""
        if not self._ensemble.bootstrap:
            return np.ones((1, self._n_rows))
        return self._sample.regression.sampling.take(np.flatnonzero(self._rows)).resample(n_fits, rng).astype(float)

    def _subset_fits(self, n_fits: int, start: tuple[Floats, Floats], rng: np.random.Generator) -> Fits:
        n_distinct = len(self._sample.distinct)
        subsets = np.sort(np.argpartition(rng.random((n_fits, n_distinct)), self._size - 1)[:, : self._size])
        fits = self.fit(np.ones((n_fits, self._n_rows)), start, subsets)
        weights = np.zeros((*fits.weights.shape[:-1], n_distinct))
        np.put_along_axis(weights, subsets[:, None, None], fits.weights, axis=-1)
        return fits._replace(weights=weights)

    def _columns(self, subsets: Ints) -> Columns:
        sample, table = self._sample, self._table
        starts = sample.n_terms + len(sample.distinct) * np.arange(sample.n_slopes + 1)
        terms, outcome = (
            np.tile(np.arange(*span), (len(subsets), 1)) for span in ((0, starts[0]), (starts[-1], table.shape[1]))
        )
        return Columns(table, np.hstack([terms, *(start + subsets for start in starts[:-1]), outcome]))


def feature_z(sample: Sample, choices: Sequence[tuple[int, ...]]) -> Floats:
    """(slope, feature): z in the index's direction, under whichever of the `choices` of signs fits best.

    Unlike a weight it is no share of a total, and does not stop at 0. Outside the Gaussian family it is a score
    statistic, from the fit of the covariates alone.
    """
    null = Training(Ensemble(choices[0]), sample, np.ones(sample.n_rows, dtype=bool)).covariates_alone()
    if np.isnan(null.loss[0]):
        raise FitError("the fit of the covariates alone did not converge.")
    z, left = min((_directed_z(null.grams, _by_column(sample, signs)) for signs in choices), key=lambda fit: fit[1])
    if sample.linear:
        z /= np.sqrt(max(left, np.finfo(float).eps * null.loss[0]) / sample.n_rows)
    return z.reshape(-1, len(sample.distinct))[:, sample.owner]


def combined(z: Floats) -> Floats:
    """Over strata, categories or times: the length of the z that are above 0 or, if none is, the highest."""
    return np.where((z > 0).any(axis=0), np.linalg.norm(np.maximum(z, 0), axis=0), z.max(axis=0))


def _by_column(sample: Sample, signs: tuple[int, ...]) -> Floats:
    """A modifier's products have no direction."""
    directed = np.arange(sample.n_slopes) < sample.n_strata
    return np.repeat(np.outer(signs, directed), len(sample.distinct)).astype(float)


def _directed_z(grams: Floats, signs: Floats) -> tuple[Floats, float]:
    """Each column's z given those that the constrained optimum holds, and the loss that those leave."""
    held = signed_least_squares(grams.copy(), signs, np.zeros(1))[0] != 0
    order = np.append(np.argsort(~held, kind="stable"), len(held))
    swept = np.ascontiguousarray(grams[:, order[:, None], order])
    sweep_out(swept, int(held.sum()))
    # A swept column has its slope and that slope's variance here. Any other has its gradient and that one's.
    value, variance, z = swept[0, :-1, -1], swept[0].diagonal()[:-1], np.zeros(len(held))
    z[order[:-1]] = value / np.sqrt(np.where(variance > 0, variance, np.inf))
    return np.where(signs, signs * z, np.abs(z)), float(swept[0, -1, -1])
