"""BLUP, as ridge regression on a kernel's principal components."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw_vigor.features import FAST_PRODUCTS, Step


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
