"""A learner's features. Calls stay 8-bit, and are never centred, scaled or projected as a whole."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.linear import residualize
from mixfw.plugin.blocks import MISSING_CALL

CALLS = np.arange(3)
DOSAGE_SLACK = 0.05
CELLS_IN_CACHE = 2**15
FAST_PRODUCTS = 1024
"""Terms to sum in one matrix product, for it to run at full speed."""
SETTLED = 0.1
"""A pass that moves the effects by less than this share of the residual's length has found its optimum's basin."""
RESTLESS_ONE_IN = 32
REVISITS = 8
IN_THE_SPAN = 1e-12
"""A feature that keeps less than this share of its sum of squares repeats the fixed effects."""


@dataclass(frozen=True)
class FeatureMatrix:
    """The matrix X: the `columns` of `values` (feature, row) that vary, each with a `mean`, `sd` and `scale`."""

    values: NDArray[Any]
    columns: Ints
    mean: Floats
    sd: Floats
    scale: Floats
    """What each is divided by: its sd, or 1."""
    root_weights: Floats | None = None
    """For weighted least squares, what each row is multiplied by once it is centred and scaled."""

    def __post_init__(self) -> None:
        values = np.ascontiguousarray(self.values).view()
        values.setflags(write=False)  # numba would compile once more for a writable array
        object.__setattr__(self, "values", values)

    @classmethod
    def of(cls, values: NDArray[Any], standardize: bool) -> Self:
        """Find the features that vary, with their means and standard deviations. A missing call counts as the mean."""
        from mixfw_vigor.model import loops  # imports numba, which is slow

        if values.dtype == np.int8:
            counts = loops.count_calls(values)
            columns = np.flatnonzero(np.count_nonzero(counts, axis=0) > 1)
            counts = counts[:, columns]
            mean = CALLS @ counts / counts.sum(axis=0)
            variance = (counts * (CALLS[:, None] - mean) ** 2).sum(axis=0) / (values.shape[1] - 1)
        else:
            columns = np.flatnonzero(np.ptp(values, axis=1))
            mean, variance = values.mean(axis=1)[columns], values.var(axis=1, ddof=1)[columns]
        sd = np.sqrt(variance)
        return cls(values, columns, mean, sd, sd if standardize else np.ones(len(sd)))

    def __len__(self) -> int:
        return len(self.columns)

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return self.values.shape[1]

    @property
    def holds_calls(self) -> bool:
        """Whether the features are genotypes."""
        return self.values.dtype == np.int8

    @property
    def gap(self) -> float:
        """The value of a missing cell."""
        return float(MISSING_CALL) if self.holds_calls else np.nan

    def total_variance(self, inbreeding: float | None) -> float:
        """The scaled features' summed variance: as observed, or 2 (1 + inbreeding) a (1 - a) at allele frequency a."""
        frequency = self.mean / 2
        variance = self.sd**2 if inbreeding is None else 2 * (1 + inbreeding) * frequency * (1 - frequency)
        return float((variance / self.scale**2).sum())

    def take(self, rows: Ints) -> Self:
        """These rows, centred and scaled as before."""
        root_weights = None if self.root_weights is None else self.root_weights[rows]
        return replace(self, values=self.values.take(rows, axis=1), root_weights=root_weights)

    def weighted(self, root_weights: Floats | None) -> Self:
        """With each row multiplied by the square root of its weight. None leaves the rows as they are."""
        return self if root_weights is None else replace(self, root_weights=root_weights)

    @property
    def intercept(self) -> Floats:
        """A column of ones, weighted as the features are."""
        return np.ones(self.n_rows) if self.root_weights is None else self.root_weights

    def pick(self, features: Ints) -> Self:
        """Some of the features that vary."""
        mean, sd, scale = self.mean[features], self.sd[features], self.scale[features]
        return replace(self, columns=self.columns[features], mean=mean, sd=sd, scale=scale)

    def among_all(self, values: Floats, set_aside: float = 0.0) -> Floats:
        """Extend `values` from the features that vary to all the features, with `set_aside` for a constant one."""
        everywhere = np.full(len(self.values), set_aside)
        everywhere[self.columns] = values
        return everywhere

    def chunks(self, size: int | None = None) -> Iterator[tuple[slice, Floats]]:
        """A few features at a time, centred and scaled. Each chunk is written over the last."""
        from mixfw_vigor.model import loops  # imports numba, which is slow

        size = size or max(1, CELLS_IN_CACHE // max(1, self.n_rows))
        space = np.empty((min(size, len(self)), self.n_rows))
        for first in range(0, len(self), size):
            part, chunk = slice(first, first + size), space[: len(self) - first]
            loops.expand(self.values, self.gap, self.columns[part], self.mean[part], self.scale[part], chunk)
            if self.root_weights is not None:
                chunk *= self.root_weights
            yield part, chunk

    def centred(self) -> Floats:
        """The whole centred and scaled matrix (feature, row)."""
        return next(self.chunks(len(self)))[1] if len(self) else np.empty((0, self.n_rows))

    def times(self, effect: Floats) -> Floats:
        """X b, with X scaled but not centred."""
        total = self.intercept * (self.mean / self.scale @ effect)
        for part, chunk in self.chunks():
            total += effect[part] @ chunk
        return total

    def products(self, vectors: Floats) -> Floats:
        """X'v for one vector, or for several (row, vector), with X centred and scaled."""
        size = None if vectors.ndim == 1 else min(8 * vectors.shape[1], FAST_PRODUCTS)
        return np.concatenate([chunk @ vectors for _, chunk in self.chunks(size)])

    def combinations(self, weights: Floats) -> Floats:
        """X W for weights (feature, combination), with X centred and scaled."""
        total = np.zeros((self.n_rows, weights.shape[1]))
        for part, chunk in self.chunks(FAST_PRODUCTS):
            total += chunk.T @ weights[part]
        return total

    def row_squares(self) -> Floats:
        """Each row's sum of squares over the centred and scaled features."""
        return sum((np.einsum("fr,fr->r", chunk, chunk) for _, chunk in self.chunks()), np.zeros(self.n_rows))

    def kernel(self, other: Self) -> Floats:
        """X X' / p between these rows and the other's, with X centred and scaled."""
        if other is self:
            lower = self.lower_kernel(np.arange(self.n_rows))
            lower += np.tril(lower, -1).T
            return lower
        total = np.zeros((self.n_rows, other.n_rows))
        for (_, own), (_, others) in zip(self.chunks(FAST_PRODUCTS), other.chunks(FAST_PRODUCTS), strict=True):
            total += own.T @ others
        return total / len(self)

    def lower_kernel(self, rows: Ints) -> Floats:
        """The lower triangle of X X' / p among the given rows."""
        total = np.zeros((len(rows), len(rows)), order="F")
        for _, chunk in self.chunks(FAST_PRODUCTS):
            blas.dsyrk(1 / len(self), chunk.take(rows, axis=1).T, 1, total, lower=True, overwrite_c=True)
        return total

    def projected(self, basis: Floats) -> "ProjectedFeatures":
        """The features with an orthonormal basis (row, term) of the fixed effects projected out."""
        overlap, whole = np.empty((len(self), basis.shape[1])), np.empty(len(self))
        for part, chunk in self.chunks():
            overlap[part], whole[part] = chunk @ basis, np.vecdot(chunk, chunk)
        squares = whole - np.vecdot(overlap, overlap)
        free = squares > IN_THE_SPAN * whole
        confounding = overlap + np.outer(self.mean / self.scale, self.intercept @ basis)
        return ProjectedFeatures(self, basis, free / self.scale, overlap * free[:, None], squares * free, confounding)


class SweepStep(NamedTuple):
    """What stays the same through one learner's part of a sweep."""

    variance: Floats
    """Of each effect, if it is not 0."""
    log_odds: Floats | None
    """With a spike, that each effect is not 0, before its size is seen."""
    tau: float
    rng: np.random.Generator


@dataclass(frozen=True)
class ProjectedFeatures:
    """Features with an orthonormal basis (row, term) projected out. One that lies in its span is exactly 0."""

    features: FeatureMatrix
    basis: Floats
    factor: Floats
    overlap: Floats
    """(feature, term): the centred features' products with the basis."""
    squares: Floats
    confounding: Floats
    """`overlap` without centring: what each unit of an effect takes from the fixed effects."""

    def sweep(self, step: SweepStep, effect: Floats, residual: Floats) -> tuple[Floats, Floats, Floats]:
        """The slab means, the inclusion probabilities and the residual after a visit to each feature.

        With a spike, what converges slowly is a few linked features that trade an effect. The features that moved
        most are visited several times more, which costs a fraction of a pass and saves most of the passes.
        """
        from mixfw_vigor.model import loops  # imports numba, which is slow

        features, slab_mean, inclusion = self.features, effect.copy(), np.ones(len(effect))
        matrix = features.values, features.gap, features.columns, features.mean, self.factor, self.overlap, self.squares
        log_odds = np.full(len(effect), np.inf) if step.log_odds is None else step.log_odds
        prior = step.variance, log_odds, step.tau

        def visit(order: Ints, residual: Floats) -> Floats:
            drifted = loops.sweep(*matrix, *prior, order, slab_mean, inclusion, residual, features.root_weights)
            return residualize(self.basis, drifted)

        residual = visit(step.rng.permutation(len(effect)), residual)
        if step.log_odds is not None and (count := len(effect) // RESTLESS_ONE_IN):
            moves = self.squares * (inclusion * slab_mean - effect) ** 2
            if moves.sum() < SETTLED**2 * (residual @ residual):
                restless = np.flatnonzero(moves >= np.partition(moves, -count)[-count])[:count]
                residual = visit(step.rng.permuted(np.tile(restless, (REVISITS, 1)), axis=1).ravel(), residual)
        return slab_mean, inclusion, residual

    def times(self, effect: Floats) -> Floats:
        """X b, with the fixed effects projected out."""
        return residualize(self.basis, self.features.times(effect))

    def weights(self, effect: Floats) -> Floats:
        """What `FeatureMatrix.times` multiplies to predict any rows: the effects themselves."""
        return effect

    def gram(self) -> Floats:
        """X'X, from a few rows at a time."""
        features, total = self.features, -(self.overlap @ self.overlap.T)
        for first in range(0, features.n_rows, FAST_PRODUCTS):
            centred = features.take(np.arange(first, min(first + FAST_PRODUCTS, features.n_rows))).centred()
            total += centred @ centred.T
        return total * np.outer(self.squares > 0, self.squares > 0)

    def some(self, features: Ints) -> Floats:
        """These projected features (feature, row)."""
        return self.features.pick(features).centred() - self.overlap[features] @ self.basis.T

    def chunks(self, size: int) -> Iterator[tuple[slice, Floats]]:
        """The projected features (feature, row), `size` at a time. Each chunk is written over the last."""
        for part, chunk in self.features.chunks(size):
            chunk -= self.overlap[part] @ self.basis.T
            chunk[self.squares[part] == 0] = 0
            yield part, chunk


def as_calls(values: NDArray[Any]) -> NDArray[np.int8] | None:
    """The values in 8 bits, if they are genotypes."""
    if values.dtype == np.int8:
        return values
    if not CALLS[0] <= values.min() <= values.max() <= CALLS[-1]:
        return None
    calls = values.astype(np.int8)
    return calls if np.array_equal(calls, values) else None


def look_like_genotypes(values: NDArray[Any]) -> bool:
    """Whether they are calls, or span the range of dosages: 0 to 2, or -1 to 1."""
    return values.dtype == np.int8 or any(
        np.allclose((values.min(), values.max()), ends, rtol=0, atol=DOSAGE_SLACK) for ends in ((0, 2), (-1, 1))
    )


def heterozygous(values: NDArray[Any]) -> NDArray[Any]:
    """1 for a call of 1, and 0 for the others. A gap stays one."""
    return np.fmod(values, 2)  # this remainder keeps the sign of MISSING_CALL
