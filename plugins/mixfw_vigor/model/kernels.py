"""BLUP, as ridge regression on a kernel's principal components."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from scipy import linalg

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.linear import residualize
from mixfw_vigor.model.features import FAST_PRODUCTS, Features, Step

SMALLEST_COMPONENT = 1e-10
"""As a share of the largest eigenvalue."""


@dataclass(frozen=True)
class Components:
    """The features `vectors` times the roots of `squares`: the eigenpairs of a kernel K less the basis."""

    vectors: Floats
    squares: Floats
    basis: Floats
    overlap: Floats
    """(row, term): K times the basis."""
    lifted: Callable[[Floats], Floats]
    """From weights on the training rows to those that the kernel of any rows multiplies."""

    @cached_property
    def confounding(self) -> Floats:
        """(component, term): the training rows' unprojected components times the basis."""
        return self.vectors.T @ self.overlap / np.sqrt(self.squares)[:, None]

    def sweep(self, step: Step, effect: Floats, residual: Floats) -> tuple[Floats, Floats, Floats]:
        """Orthogonal features all update at once."""
        products = np.sqrt(self.squares) * (residual @ self.vectors)
        updated = step.variance * step.tau * (products + self.squares * effect)
        return updated, np.ones(len(effect)), residual - self.times(updated - effect)

    def times(self, effect: Floats) -> Floats:
        return self.vectors @ (np.sqrt(self.squares) * effect)

    def weights(self, effect: Floats) -> Floats:
        return self.lifted(self.dual(effect))

    def dual(self, effect: Floats) -> Floats:
        """g, for which the rows' values are K g."""
        return self.vectors @ (effect / np.sqrt(self.squares))

    def training_squares(self, weights: Floats) -> Floats:
        """Each training row's weighted sum of its squared, unprojected components."""
        total = np.zeros(len(self.basis))
        for part, vectors, roots in self._blocks():
            total += np.square(vectors * roots + self.basis @ self.confounding[part].T) @ weights[part]
        return total

    def other_squares(self, kernel_times: Callable[[Floats], Floats], weights: Floats) -> Floats:
        """The same for other rows, from their kernel."""
        squares = (
            np.square(kernel_times(self.lifted(vectors / roots))) @ weights[part]
            for part, vectors, roots in self._blocks()
        )
        return np.sum(list(squares), axis=0)

    def basis_covariance(self, prior_variance: float, variance: Floats) -> Floats:
        """Of the training rows' values times the basis: the prior's, less what the data tell of each component."""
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
        return replace(self, factor=self.factor[rows], diagonal=self.diagonal[rows])

    def times(self, weights: Floats) -> Floats:
        return self.factor @ weights

    def projected(self, basis: Floats) -> Components:
        vectors, roots, _ = linalg.svd(residualize(basis, self.factor), full_matrices=False, overwrite_a=True)
        kept = np.count_nonzero(roots**2 > SMALLEST_COMPONENT * roots[0] ** 2)
        lifted = partial(np.matmul, self.factor.T)
        return Components(vectors[:, :kept], roots[:kept] ** 2, basis, self.times(lifted(basis)), lifted)


@dataclass(frozen=True)
class StoredKernel:
    """`matrix` is K between these rows and all that have an outcome, and `places` finds these among those."""

    matrix: Floats
    diagonal: Floats
    places: Ints

    def take(self, rows: Ints) -> Self:
        return replace(self, matrix=self.matrix[rows], diagonal=self.diagonal[rows], places=self.places[rows])

    def times(self, weights: Floats) -> Floats:
        return self.matrix @ weights

    def projected(self, basis: Floats) -> Components:
        return _decomposed(self.matrix[:, self.places], basis, self.places, self.matrix.shape[1], "evd")


@dataclass(frozen=True)
class ImpliedKernel:
    """The linear kernel of the rows `places` of `features`, which exists as a matrix only while it is decomposed."""

    features: Features
    diagonal: Floats
    places: Ints

    def take(self, rows: Ints) -> Self:
        return replace(self, diagonal=self.diagonal[rows], places=self.places[rows])

    def times(self, weights: Floats) -> Floats:
        """For one vector. Only training rows have this form, and their components need no product with K."""
        total = sum((chunk @ weights @ chunk for _, chunk in self.features.chunks()), np.zeros(len(weights)))
        return total[self.places] / len(self.features)

    def projected(self, basis: Floats) -> Components:
        return _decomposed(self.features.lower_kernel(self.places), basis, self.places, self.features.n_rows, "evr")


Kernel = FactoredKernel | StoredKernel | ImpliedKernel


def _decomposed(lower: Floats, basis: Floats, places: Ints, all_rows: int, driver: str) -> Components:
    """From K's lower triangle, which is written over.

    LAPACK's evr needs no third matrix, but is several times slower than evd where eigenvalues repeat, as in families.
    """
    overlap = linalg.blas.dsymm(1, lower, basis, lower=True)
    half = overlap - basis @ (basis.T @ overlap) / 2
    projected = linalg.blas.dsyr2k(-1, basis, half, 1, lower, lower=True, overwrite_c=True)
    values, vectors = linalg.eigh(projected, driver=driver, overwrite_a=True, check_finite=False)
    dropped = np.count_nonzero(values <= SMALLEST_COMPONENT * abs(values[-1]))
    return Components(vectors[:, dropped:], values[dropped:], basis, overlap, partial(_placed, places, all_rows))


def _placed(places: Ints, all_rows: int, weights: Floats) -> Floats:
    everywhere = np.zeros((all_rows, *weights.shape[1:]))
    everywhere[places] = weights
    return everywhere
