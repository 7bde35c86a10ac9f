"""The exact normal posterior of a learner's effects under their fitted prior variances.

The sweep treats the effects as independent, which understates their spread. Tests and sums need the correlations.
With A the features times their prior sds, the posterior precision is I + tau A'A, and the outcome's covariance is
H = A A' + I / tau. Whichever is smaller is factorised.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from mixfw.numerics.arrays import Floats
from mixfw_vigor.components import Components
from mixfw_vigor.features import FAST_PRODUCTS, ProjectedFeatures


@dataclass(frozen=True)
class Ridge:
    design: ProjectedFeatures
    prior_sd: Floats
    tau: float

    def tests(self, outcome: Floats) -> tuple[Floats, Floats]:
        """Each feature's z as a fixed effect beside the others' priors, and its effect's posterior variance.

        The fixed effects must have been projected out of `outcome`.
        """
        if self._is_narrow:
            covariance = self._covariance
            mean = covariance @ (self.tau * self.prior_sd * self.design.features.products(outcome))
            learnt, left = np.vecdot(covariance, self._information), covariance.diagonal()
        else:
            whitened_outcome = self._whitened(outcome)
            mean, learnt = np.empty((2, len(self.prior_sd)))
            for part, chunk in self.design.chunks(FAST_PRODUCTS):
                whitened = self._whitened(chunk.T).T
                mean[part] = self.prior_sd[part] * (whitened @ whitened_outcome)
                learnt[part] = self.prior_sd[part] ** 2 * np.vecdot(whitened, whitened)
            left = 1 - learnt
        null_sd = np.sqrt(np.maximum(learnt * left, 0))
        return np.divide(mean, null_sd, out=np.zeros(len(mean)), where=null_sd > 0), self.prior_sd**2 * left

    def variance_of_sums(self, weights: Floats) -> Floats:
        """For each row of weights (sum, feature) on the effects."""
        scaled = weights * self.prior_sd
        if self._is_narrow:
            return np.vecdot(scaled @ self._covariance, scaled)
        images = np.column_stack([self.design.times(row) for row in scaled * self.prior_sd])
        whitened = self._whitened(images).T
        return np.vecdot(scaled, scaled) - np.vecdot(whitened, whitened)

    @property
    def _is_narrow(self) -> bool:
        return len(self.prior_sd) < len(self.design.basis)

    @cached_property
    def _information(self) -> Floats:
        return self.tau * self.prior_sd[:, None] * self.design.gram() * self.prior_sd

    @cached_property
    def _covariance(self) -> Floats:
        return np.linalg.inv(np.eye(len(self.prior_sd)) + self._information)

    @cached_property
    def _outcome_root(self) -> Floats:
        """H's lower Cholesky factor, built in one array, which for many rows is most of the memory."""
        covariance = np.zeros((len(self.design.basis),) * 2, order="F")
        np.fill_diagonal(covariance, 1 / self.tau)
        for part, chunk in self.design.chunks(FAST_PRODUCTS):
            chunk *= self.prior_sd[part, None]
            linalg.blas.dsyrk(1, chunk.T, 1, covariance, lower=True, overwrite_c=True)
        return linalg.cholesky(covariance, lower=True, overwrite_a=True, check_finite=False)

    def _whitened(self, columns: Floats) -> Floats:
        return linalg.solve_triangular(self._outcome_root, columns, lower=True, check_finite=False)


@dataclass(frozen=True)
class KernelRidge(Ridge):
    """With one prior sd for all features, H has the eigenvectors of their kernel, and needs no factor of its own."""

    components: Components

    def _whitened(self, columns: Floats) -> Floats:
        """What lies outside the components is left out, as no feature reaches it."""
        variances = self.prior_sd @ self.prior_sd * self.components.squares + 1 / self.tau
        return (columns.T @ self.components.vectors / np.sqrt(variances)).T
