"""A split's weights: the mean over many fits to its training rows, each weighted by its signal."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.regression import GlmRegression
from mixfw_wqs.model import resamples
from mixfw_wqs.model.resamples import (
    BatchOptimum,
    IteratedResamples,
    LinearResamples,
    NormalResamples,
    SlopeConstraint,
    shares,
)
from mixfw_wqs.model.sample import IndexSample

Signal = Literal["t2", "t", "t3", "exp", "equal"]
Resamples = LinearResamples | IteratedResamples | NormalResamples

CELLS_PER_BATCH = 4_000_000
SAME_LOSS = 1e-9
"""Two losses that differ by less than this share are a tie."""


@dataclass(frozen=True)
class WeightEnsemble:
    """The settings of the fits that give one split's weights. All but `signs` are the options of the same names."""

    signs: tuple[int, ...]
    """For each category of the outcome: +1 or -1 for one index, 0 for both."""
    bootstrap: int = 0
    signal: Signal = "t2"
    subset: int | None = None
    penalty: float = 0.0
    constrain: bool = True
    approximate: bool = False

    @cached_property
    def directions(self) -> Ints:
        """The signs of the indices that some category has, the positive first."""
        return np.array([side for side in (1, -1) if side in self.signs or 0 in self.signs])

    @cached_property
    def present(self) -> Bools:
        """(direction, category): which indices exist."""
        return self.directions[:, None] * self.signs >= 0


class LearnedWeights(NamedTuple):
    """One split's weights, and how its fits fared."""

    weights: Floats
    """(direction, category, stratum, feature); 0 for an index that does not exist."""
    empty_share: Floats
    """(direction, category, stratum): the share of fits without signal."""
    unconverged_share: float


class EnsembleFits(NamedTuple):
    """The single fits to one split's training rows."""

    weights: Floats
    """(fit, direction, category and stratum, feature)"""
    t: Floats
    """(fit, direction, category and stratum): the size of each index's Wald statistic."""
    loss: Floats
    """NaN for a fit that did not converge."""


class StartingValues(NamedTuple):
    """Where IRLS starts. Each array has one row."""

    free: Floats
    """The covariates' coefficients, then any log theta."""
    slopes: Floats


def learn_weights(
    ensemble: WeightEnsemble, sample: IndexSample, training: Bools, rng: np.random.Generator
) -> LearnedWeights:
    """Average the ensemble's fits: weight = sum(signal * weight in a fit) / sum(signal) (Carrico and others, 2015).

    The signal is a function of the index's t in the fit. If no fit has any signal, the weights are equal.
    """
    fits = TrainingFits(ensemble, sample, training).fits(rng)
    if ensemble.approximate and np.isnan(fits.loss).all():  # exact fits need no maximum in a rare level's coefficient
        fits = TrainingFits(replace(ensemble, approximate=False), sample, training).fits(rng)
    totals = np.einsum("fdb,fdbp->dbp", _signal(ensemble.signal, fits.t), fits.weights)
    group = sample.twin_group
    weights = shares(totals, totals.sum(axis=-1))[..., group] / np.bincount(group)[group]
    weights[~weights.any(axis=-1)] = 1 / len(group)
    shape = (*ensemble.present.shape, sample.n_strata)
    weights = weights.reshape(*shape, -1) * ensemble.present[..., None, None]
    return LearnedWeights(weights, np.mean(fits.t == 0, axis=0).reshape(shape), float(np.isnan(fits.loss).mean()))


def _signal(signal: Signal, t: Floats) -> Floats:
    if signal == "exp":
        return -np.exp(t - t.max(axis=0)) * np.expm1(-t)  # exp(t) - 1, scaled so that it cannot overflow
    return (t > 0) * t ** {"equal": 0, "t": 1, "t2": 2, "t3": 3}[signal]


class TrainingFits:
    """Fits the ensemble to one split's training rows.

    Each fit minimises the deviance over slopes that have the index's sign. The weights are the slopes' shares.
    A Cox model, matched sets and an ensemble with `approximate` take the normal approximation to the deviance. Where
    Firth's penalty is allowed, so does a resample whose likelihood has no maximum.
    """

    def __init__(self, ensemble: WeightEnsemble, sample: IndexSample, rows: Bools) -> None:
        self._ensemble, self._sample = ensemble, sample
        self._regression = sample.regression.take(np.flatnonzero(rows))
        lacks_outcome = sample.linear and ensemble.approximate  # the regression holds it then
        self._table = np.ascontiguousarray(sample.table[rows, : -1 if lacks_outcome else None])
        self._n_rows = len(self._table)
        self._size = ensemble.subset or len(sample.distinct)
        self._signs = np.repeat(np.array(ensemble.signs, dtype=float), sample.n_slopes * self._size)

    def fits(self, rng: np.random.Generator) -> EnsembleFits:
        """All the ensemble's fits, made in batches that bound the memory used."""
        sample, n_fits = self._sample, max(self._ensemble.bootstrap, 1)
        width = sample.n_terms + sample.n_slopes * self._size
        cells = max(self._n_rows, width**2, self._table.shape[1]) * sample.n_categories**2
        # Once it has freed a block this large, glibc reuses smaller ones, and does not map fresh pages at every step.
        np.empty(CELLS_PER_BATCH)
        step, start = max(CELLS_PER_BATCH // cells, 1), self.start()
        batches = [self._random_fits(min(step, n_fits - done), start, rng) for done in range(0, n_fits, step)]
        return EnsembleFits(*map(np.concatenate, zip(*batches, strict=True)))

    def start(self) -> StartingValues:
        """The fit to the rows as they are or, where it would be of no use as a start, the covariates' fit."""
        sample, ensemble = self._sample, self._ensemble
        if sample.linear or not sample.glm or not ensemble.bootstrap or ensemble.approximate:
            return self.rough_start()
        from_zero = ensemble.subset or ensemble.penalty or sample.modified
        own = self.plain_fit(SlopeConstraint() if from_zero else resamples.SignedSlopes(self._signs, np.zeros(1)))
        return self.rough_start() if np.isnan(own.loss[0]) else StartingValues(own.free, own.slopes)

    def plain_fit(self, constraint: SlopeConstraint) -> BatchOptimum:
        """One fit to the training rows as they are."""
        return self._resamples(np.ones((1, self._n_rows))).minimise(constraint, *self.rough_start())

    def rough_start(self) -> StartingValues:
        """The values of a model that has only an intercept."""
        rows, slopes = self._regression, np.zeros((1, len(self._signs)))
        if not isinstance(rows, GlmRegression):
            return StartingValues(np.empty((1, 0)), slopes)
        rough = [np.mean(eta) for eta in rows.distribution.start(rows.distribution.coded(rows.outcome))]
        coef = np.zeros(rows.held.shape)
        coef[:, 0] = np.array(rough[: len(coef)]) - rows.offset.mean()
        return StartingValues(np.append(coef, rough[len(coef) :])[None], slopes)

    def fit(self, counts: Floats, start: StartingValues, subsets: Ints | None = None) -> EnsembleFits:
        """Fit i takes each training row counts[i] times, and the features subsets[i]."""
        fits = self._fit_batch(self._resamples(counts, subsets), len(counts), start)
        if self._sample.glm and self._regression.firth and (failed := np.isnan(fits.loss)).any():
            columns = self._columns(failed.sum(), None if subsets is None else subsets[failed])
            batch = NormalResamples(columns, self._regression, counts[failed])
            for whole, part in zip(fits, self._fit_batch(batch, failed.sum(), start), strict=True):
                whole[failed] = part
        return fits

    def _fit_batch(self, batch: Resamples, n_fits: int, start: StartingValues) -> EnsembleFits:
        free, slopes = (np.repeat(part, n_fits, axis=0) for part in start)
        fits = self._fit_signs(batch, self._signs, free, slopes)
        if not self._ensemble.constrain:
            rival = self._fit_signs(batch, -self._signs, free, np.zeros_like(slopes))
            fits.t[rival.loss < fits.loss - SAME_LOSS * np.abs(fits.loss)] = 0
        return fits

    def _fit_signs(self, batch: Resamples, signs: Floats, free: Floats, slopes: Floats) -> EnsembleFits:
        sample, penalty = self._sample, np.zeros(len(free))
        if self._ensemble.penalty:
            null = batch.minimise(SlopeConstraint(), free, np.zeros_like(slopes))
            gradient = null.grams[:, :-1, -1]
            rise = np.where(signs, signs * gradient, np.abs(gradient))[:, : self._size if sample.modified else None]
            free, slopes, penalty = null.free, null.slopes, self._ensemble.penalty * rise.max(axis=1, initial=0)
        if sample.modified:
            optimum = batch.minimise(resamples.ModifiedSlopes(signs[0], sample.n_slopes, penalty), free, slopes)
        else:
            optimum = batch.minimise(resamples.SignedSlopes(signs, penalty), free, slopes)
        weights = self._weights(optimum, signs)
        indices = resamples.IndexSlopes(np.repeat(weights, sample.n_slopes // sample.n_strata, axis=2))
        if self._ensemble.penalty:  # without one, the refit of the indices is the optimum itself
            optimum = batch.minimise(indices, optimum.free, optimum.slopes)
        beta, variance, rank = indices.refit(optimum.grams, np.arange(len(free)))
        if sample.modified:  # a fit that its sign holds at 0 is no evidence for that sign
            beta = np.maximum(signs[0] * beta, 0)
        t = np.divide(np.abs(beta), np.sqrt(variance), out=np.zeros_like(beta), where=variance > 0)
        if isinstance(batch, LinearResamples):
            t /= np.sqrt(batch.dispersion(optimum, rank))[:, None]
        t = np.nan_to_num(t).reshape(*weights.shape[:2], -1)
        return EnsembleFits(weights, t[..., : weights.shape[2]], optimum.loss)

    def _weights(self, optimum: BatchOptimum, signs: Floats) -> Floats:
        slopes = np.nan_to_num(optimum.slopes).reshape(len(optimum.slopes), 1, -1, self._size)
        if self._sample.modified:
            amounts = np.linalg.norm(slopes, axis=2, keepdims=True)
        else:
            flip = 1 if (signs == self._signs).all() else -1
            amounts = np.maximum(flip * self._ensemble.directions[:, None, None] * slopes, 0)
        return shares(amounts, amounts.sum(axis=-1))

    def _resamples(self, counts: Floats, subsets: Ints | None = None) -> Resamples:
        columns, rows = self._columns(len(counts), subsets), self._regression
        if not isinstance(rows, GlmRegression) or self._ensemble.approximate:
            return NormalResamples(columns, rows, counts)
        if self._sample.linear:
            return LinearResamples(columns, len(rows.terms), counts * rows.sampling.weights, counts.sum(axis=1))
        return IteratedResamples(columns, rows, counts * rows.sampling.weights)

    def _columns(self, n_fits: int, subsets: Ints | None) -> resamples.ChosenColumns:
        sample = self._sample
        subsets = np.tile(np.arange(self._size), (n_fits, 1)) if subsets is None else subsets
        *block_starts, end = sample.n_terms + len(sample.distinct) * np.arange(sample.n_slopes + 1)
        terms = np.tile(np.arange(sample.n_terms), (n_fits, 1))
        outcome = np.tile(np.arange(end, self._table.shape[1]), (n_fits, 1))
        chosen = np.hstack([terms, *(start + subsets for start in block_starts), outcome])
        return resamples.ChosenColumns(self._table, chosen)

    def _random_fits(self, n_fits: int, start: StartingValues, rng: np.random.Generator) -> EnsembleFits:
        """Fits to resamples of the rows (whole clusters, if there are any), or to random subsets of the features."""
        if not self._ensemble.bootstrap:
            return self.fit(np.ones((1, self._n_rows)), start)
        if not self._ensemble.subset:
            sampling = self._regression.sampling
            return self.fit(sampling.resample(n_fits, rng) * (sampling.resample_weights / sampling.weights), start)
        n_distinct = len(self._sample.distinct)
        subsets = np.sort(np.argpartition(rng.random((n_fits, n_distinct)), self._size - 1)[:, : self._size])
        fits = self.fit(np.ones((n_fits, self._n_rows)), start, subsets)
        weights = np.zeros((*fits.weights.shape[:-1], n_distinct))
        np.put_along_axis(weights, subsets[:, None, None], fits.weights, axis=-1)
        return fits._replace(weights=weights)
