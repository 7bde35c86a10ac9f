"""BLUP, as ridge regression on the principal components of a kernel K.

Some rows of K are held in whichever of three forms takes least room.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from scipy import linalg

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.linear import residualize
from mixfw_vigor.model.features import FAST_PRODUCTS, FeatureMatrix, SweepStep

SMALLEST_COMPONENT = 1e-10
"""As a share of the largest eigenvalue."""
FEWEST_MARKERS = 50
"""Fewer markers say too little of kinship."""


@dataclass(frozen=True)
class KernelComponents:
    """The eigenvectors and eigenvalues (`squares`) of the projected K, as the features `vectors` * sqrt(`squares`)."""

    vectors: Floats
    squares: Floats
    basis: Floats
    overlap: Floats
    """(row, term): K times the basis."""
    lift: Callable[[Floats], Floats]
    """From weights on the training rows to the weights that any rows' `KernelRows.times` multiplies."""

    @cached_property
    def confounding(self) -> Floats:
        """(component, term): the training rows' unprojected components times the basis."""
        return self.vectors.T @ self.overlap / np.sqrt(self.squares)[:, None]

    def sweep(self, step: SweepStep, effect: Floats, residual: Floats) -> tuple[Floats, Floats, Floats]:
        """As `ProjectedFeatures.sweep`. The components are orthogonal, so all are updated at once."""
        products = np.sqrt(self.squares) * (residual @ self.vectors)
        updated = step.variance * step.tau * (products + self.squares * effect)
        return updated, np.ones(len(effect)), residual - self.times(updated - effect)

    def times(self, effect: Floats) -> Floats:
        """The training rows' projected values, given the components' effects."""
        return self.vectors @ (np.sqrt(self.squares) * effect)

    def weights(self, effect: Floats) -> Floats:
        """What `KernelRows.times` multiplies to predict any rows."""
        return self.lift(self.dual(effect))

    def dual(self, effect: Floats) -> Floats:
        """The vector g for which the rows' values are K g."""
        return self.vectors @ (effect / np.sqrt(self.squares))

    def training_squares(self, weights: Floats) -> Floats:
        """Each training row's weighted sum of its squared, unprojected components."""
        total = np.zeros(len(self.basis))
        for part, vectors, roots in self._blocks():
            total += np.square(vectors * roots + self.basis @ self.confounding[part].T) @ weights[part]
        return total

    def other_squares(self, kernel_times: Callable[[Floats], Floats], weights: Floats) -> Floats:
        """As `training_squares`, for other rows, whose kernel `kernel_times` multiplies by."""
        squares = (
            np.square(kernel_times(self.lift(vectors / roots))) @ weights[part]
            for part, vectors, roots in self._blocks()
        )
        return np.sum(list(squares), axis=0)

    def basis_covariance(self, prior_variance: float, variance: Floats) -> Floats:
        """The posterior covariance of the training rows' values times the basis."""
        learnt = self.confounding.T * (prior_variance - variance) @ self.confounding
        return prior_variance * self.basis.T @ self.overlap - learnt

    def _blocks(self) -> Iterator[tuple[slice, Floats, Floats]]:
        for first in range(0, len(self.squares), FAST_PRODUCTS):
            part = slice(first, first + FAST_PRODUCTS)
            yield part, self.vectors[:, part], np.sqrt(self.squares[part])


@dataclass(frozen=True)
class FactoredKernel:
    """K is `factor` times its transpose. For fewer features than rows."""

    factor: Floats
    diagonal: Floats

    def take(self, rows: Ints) -> Self:
        """The kernel of some of these rows."""
        return replace(self, factor=self.factor[rows], diagonal=self.diagonal[rows])

    def weighted(self, root_weights: Floats | None) -> Self:
        """With each row and column multiplied by the square root of its weight, ready to be `projected`."""
        return self if root_weights is None else replace(self, factor=self.factor * root_weights[:, None])

    def times(self, weights: Floats) -> Floats:
        """These rows' values, from weights on the features."""
        return self.factor @ weights

    def projected(self, basis: Floats) -> KernelComponents:
        """The principal components, once the fixed effects' orthonormal basis is projected out."""
        vectors, roots, _ = linalg.svd(residualize(basis, self.factor), full_matrices=False, overwrite_a=True)
        kept = np.count_nonzero(roots**2 > SMALLEST_COMPONENT * roots[0] ** 2)
        lift = partial(np.matmul, self.factor.T)
        return KernelComponents(vectors[:, :kept], roots[:kept] ** 2, basis, self.times(lift(basis)), lift)


@dataclass(frozen=True)
class StoredKernel:
    """`matrix` is K between these rows and all the rows with an outcome. `places` are these rows' columns in it."""

    matrix: Floats
    diagonal: Floats
    places: Ints
    root_weights: Floats | None = None

    def weighted(self, root_weights: Floats | None) -> Self:
        """As `FactoredKernel.weighted`."""
        return replace(self, root_weights=root_weights)

    def take(self, rows: Ints) -> Self:
        """The kernel of some of these rows."""
        return replace(self, matrix=self.matrix[rows], diagonal=self.diagonal[rows], places=self.places[rows])

    def times(self, weights: Floats) -> Floats:
        """These rows' values, from weights on all the rows with an outcome."""
        return self.matrix @ weights

    def projected(self, basis: Floats) -> KernelComponents:
        """The principal components, once the fixed effects' orthonormal basis is projected out."""
        return _decomposed(self.matrix[:, self.places], basis, self, self.matrix.shape[1], "evd")


@dataclass(frozen=True)
class ImpliedKernel:
    """The linear kernel of the rows `places` of `features`, which exists as a matrix only while it is decomposed."""

    features: FeatureMatrix
    diagonal: Floats
    places: Ints
    root_weights: Floats | None = None

    def weighted(self, root_weights: Floats | None) -> Self:
        """As `FactoredKernel.weighted`."""
        return replace(self, root_weights=root_weights)

    def take(self, rows: Ints) -> Self:
        """The kernel of some of these rows."""
        return replace(self, diagonal=self.diagonal[rows], places=self.places[rows])

    def times(self, weights: Floats) -> Floats:
        """These rows' values, from one vector of weights. Only training rows have this form, and they need no more."""
        total = sum((chunk @ weights @ chunk for _, chunk in self.features.chunks()), np.zeros(len(weights)))
        return total[self.places] / len(self.features)

    def projected(self, basis: Floats) -> KernelComponents:
        """The principal components, once the fixed effects' orthonormal basis is projected out."""
        return _decomposed(self.features.lower_kernel(self.places), basis, self, self.features.n_rows, "evr")


KernelRows = FactoredKernel | StoredKernel | ImpliedKernel


def _decomposed(
    lower: Floats, basis: Floats, kernel: StoredKernel | ImpliedKernel, all_rows: int, driver: str
) -> KernelComponents:
    """From K's lower triangle, which is written over.

    LAPACK's evr needs no third matrix, but is several times slower than evd where eigenvalues repeat, as in families.
    """
    places, roots = kernel.places, kernel.root_weights
    if roots is not None:
        lower *= roots
        lower *= roots[:, None]
    overlap = linalg.blas.dsymm(1, lower, basis, lower=True)
    half = overlap - basis @ (basis.T @ overlap) / 2
    projected = linalg.blas.dsyr2k(-1, basis, half, 1, lower, lower=True, overwrite_c=True)
    values, vectors = linalg.eigh(projected, driver=driver, overwrite_a=True, check_finite=False)
    dropped = np.count_nonzero(values <= SMALLEST_COMPONENT * abs(values[-1]))

    def lift(weights: Floats) -> Floats:
        everywhere = np.zeros((all_rows, *weights.shape[1:]))
        everywhere[places] = weights if roots is None else (weights.T * roots).T
        return everywhere

    return KernelComponents(vectors[:, dropped:], values[dropped:], basis, overlap, lift)


def leading_axes(features: FeatureMatrix, count: int) -> Floats:
    """(feature, axis): orthonormal weights that nearly span the leading principal axes of the features.

    They are one step of subspace iteration from evenly spaced features (Halko, Martinsson and Tropp, 2011).
    """
    start = features.pick(evenly_spaced(len(features), count)).centred()
    return linalg.qr(features.products(start.T), mode="economic", overwrite_a=True)[0]


def evenly_spaced(total: int, count: int) -> Ints:
    """At most `count` positions among `total`."""
    return np.linspace(0, total - 1, min(count, total)).round().astype(np.intp)


def pseudo_inverse(kernel: Floats) -> Floats:
    """The kernel's pseudo-inverse, written over it. A row whose features have gaps stays NaN."""
    known = np.ix_(*[np.isfinite(kernel.diagonal())] * 2)
    kernel[known] = linalg.pinvh(kernel[known], rtol=SMALLEST_COMPONENT)
    return kernel
