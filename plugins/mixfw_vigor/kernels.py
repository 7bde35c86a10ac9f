"""BLUP, as ridge regression on a kernel's principal components."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import linalg

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.projection import left_by
from mixfw_vigor.features import Step

SMALLEST_COMPONENT = 1e-10
"""As a share of the largest eigenvalue."""


@dataclass(frozen=True)
class KernelRows:
    """Some rows of a kernel K.

    With `places`, `factor` is K between these rows and all that have an outcome, and `places` finds these among
    those. Without, K is `factor` times its transpose: the cheaper form for fewer features than rows.
    """

    factor: Floats
    diagonal: Floats
    places: Ints | None

    def take(self, rows: Ints) -> Self:
        places = None if self.places is None else self.places[rows]
        return replace(self, factor=self.factor[rows], diagonal=self.diagonal[rows], places=places)

    def times(self, weights: Floats) -> Floats:
        return self.factor @ weights

    def projected(self, basis: Floats) -> "Components":
        factor_overlap = self.factor.T @ basis
        if self.places is None:
            vectors, roots, rotation = linalg.svd(left_by(basis, self.factor), full_matrices=False, overwrite_a=True)
            kept = np.count_nonzero(roots**2 > SMALLEST_COMPONENT * roots[0] ** 2)
            vectors, values, loadings = vectors[:, :kept], roots[:kept] ** 2, rotation[:kept].T
            fixed_part = factor_overlap.T @ factor_overlap
        else:
            values, vectors = linalg.eigh(
                _both_sides(basis, self.factor[:, self.places]), driver="evd", overwrite_a=True
            )
            dropped = np.count_nonzero(values <= SMALLEST_COMPONENT * abs(values[-1]))
            values, vectors = values[dropped:], vectors[:, dropped:]
            loadings = np.zeros((self.factor.shape[1], len(values)))
            loadings[self.places] = vectors
            loadings /= np.sqrt(values)
            fixed_part = basis.T @ factor_overlap[self.places]
        return Components(vectors, values, loadings, loadings.T @ factor_overlap, fixed_part)


def _both_sides(basis: Floats, kernel: Floats) -> Floats:
    """Project the basis out of a symmetric matrix, in place."""
    kernel -= basis @ (basis.T @ kernel)
    kernel -= kernel @ basis @ basis.T
    return kernel


@dataclass(frozen=True)
class Components:
    """The features `vectors` times the roots of `squares`, which are a projected kernel's eigenvalues."""

    vectors: Floats
    squares: Floats
    loadings: Floats
    """Any rows' components, unprojected, are their `KernelRows.factor` times this."""
    confounding: Floats
    """(component, term): the training rows' unprojected components times the basis."""
    fixed_part: Floats
    """(term, term): the kernel between the columns of the basis."""

    def sweep(self, step: Step, effect: Floats, residual: Floats) -> tuple[Floats, Floats, Floats]:
        """Orthogonal features all update at once."""
        products = np.sqrt(self.squares) * (residual @ self.vectors)
        updated = step.variance * step.tau * (products + self.squares * effect)
        return updated, np.ones(len(effect)), residual - self.times(updated - effect)

    def times(self, effect: Floats) -> Floats:
        return self.vectors @ (np.sqrt(self.squares) * effect)

    def weights(self, effect: Floats) -> Floats:
        return self.loadings @ effect

    def dual(self, effect: Floats) -> Floats:
        """g, for which the rows' values are K g."""
        return self.vectors @ (effect / np.sqrt(self.squares))

    def row_variance(self, rows: KernelRows, prior_variance: float, variance: Floats) -> Floats:
        """Of those rows' values: the prior's, less what the data tell of each component."""
        learnt = np.square(rows.times(self.loadings)) @ (prior_variance - variance)
        return np.maximum(prior_variance * rows.diagonal - learnt, 0)

    def basis_covariance(self, prior_variance: float, variance: Floats) -> Floats:
        """The same for the training rows' values times the basis."""
        return prior_variance * self.fixed_part - self.confounding.T * (prior_variance - variance) @ self.confounding
