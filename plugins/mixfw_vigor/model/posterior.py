"""What a fit says of each learner, in the user's units and for all its features, the constant ones included."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg

from mixfw.numerics.arrays import Floats
from mixfw.numerics.mcmc import Summary
from mixfw.numerics.wald import Estimate, combine
from mixfw_vigor.model.features import FAST_PRODUCTS, FeatureMatrix, ProjectedFeatures
from mixfw_vigor.model.kernels import KernelComponents, KernelRows
from mixfw_vigor.model.priors import StudentPrior
from mixfw_vigor.model.training import LearnerRows, VariationalFit


class FeatureTests(NamedTuple):
    """Each feature's z as a fixed effect beside the others' priors, and its effect's exact posterior variance."""

    z: Floats
    variance: Floats


@dataclass(frozen=True)
class RidgePosterior:
    """The exact normal posterior of a learner's effects under their fitted prior variances.

    A sweep treats the effects as independent, which understates their spread. Tests and sums need the correlations.
    With A the features times `prior_sd`, the posterior precision is I + tau A'A, and the outcome's covariance is
    H = A A' + I / tau. The smaller of the two is factorised.
    """

    design: ProjectedFeatures
    prior_sd: Floats
    tau: float

    def tests(self, outcome: Floats) -> FeatureTests:
        """Test every feature against an `outcome` from which the fixed effects have been projected out."""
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
        z = np.divide(mean, null_sd, out=np.zeros(len(mean)), where=null_sd > 0)
        return FeatureTests(z, self.prior_sd**2 * left)

    def variance_of_sums(self, weights: Floats) -> Floats:
        """The posterior variance of each weighted sum of the effects, for `weights` (sum, feature)."""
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
class KernelRidgePosterior(RidgePosterior):
    """With one prior sd for all the features, H has the eigenvectors of their kernel, and needs no factorising."""

    components: KernelComponents

    def _whitened(self, columns: Floats) -> Floats:
        """What lies outside the components is left out, as no feature reaches it."""
        variances = self.prior_sd @ self.prior_sd * self.components.squares + 1 / self.tau
        return (columns.T @ self.components.vectors / np.sqrt(variances)).T


@dataclass(frozen=True)
class FlatPosterior:
    """A `fixed` learner, whose coefficients are `terms` among the fixed effects."""

    features: FeatureMatrix
    fit: VariationalFit
    terms: slice

    @property
    def df(self) -> float:
        """The residual degrees of freedom, which are infinite for a binary outcome."""
        rows, terms = self.fit.projection.basis.shape
        return np.inf if self.fit.projection.sample.is_binary else rows - terms

    def by_feature(self, with_z: bool = True) -> dict[str, Floats]:
        """`effect` per unit of each feature, `effect_sd`, and the t statistic as `z`."""
        features, coef = self.features, self.fit.coef[self.terms]
        sd = np.sqrt(self.fit.coef_covariance.diagonal()[self.terms])
        found = {"effect": coef / features.scale, "effect_sd": sd / features.scale, "z": coef / sd}
        return {name: features.among_all(values) for name, values in found.items()}

    def statistic(self) -> Floats:
        """Each feature's |t|."""
        return np.abs(self.by_feature()["z"])

    def sums(self, steps: Floats) -> Estimate:
        """The change in the outcome for each row of `steps` (step, feature), in the features' units."""
        weights = steps[:, self.features.columns] / self.features.scale
        return combine(weights, self.fit.coef[self.terms], self.fit.coef_covariance[self.terms, self.terms], self.df)

    def contribution(self, rows: LearnerRows) -> Floats:
        """The learner's part of the prediction for any rows."""
        return rows.fixed[:, self.terms] @ self.fit.coef[self.terms]


class ShrunkPosterior:
    """A learner with a prior, which is the source `index` of the fit's rows. A kernel file has no `features`."""

    def __init__(self, features: FeatureMatrix | None, fit: VariationalFit, index: int) -> None:
        self.features, self.fit, self.index = features, fit, index
        self.belief, self.design = fit.state.beliefs[index], fit.projection.regression.designs[index]
        self._prior_variance = 1 / self.belief.prior.precision(fit.state.tau)

    def by_feature(self, with_z: bool = True) -> dict[str, Floats]:
        """`effect` per unit of each feature, `effect_sd`, and `pip` if the prior has a spike or else `z`."""
        features, belief = self.features, self.belief
        if not features:
            return {}
        evidence = {"pip": belief.inclusion} if belief.prior.kappa else {"z": self._tests.z} if with_z else {}
        variance = self._tests.variance if isinstance(self.design, KernelComponents) else belief.variance
        per_unit = self.fit.projection.unit / features.scale
        found = {"effect": per_unit * self._effect, "effect_sd": per_unit * np.sqrt(variance), **evidence}
        return {name: features.among_all(values) for name, values in found.items()}

    def statistic(self) -> Floats:
        """Each feature's log Bayes factor, or without a spike its |z|. Unlike a probability, neither rounds to 1."""
        belief = self.belief
        if not isinstance(belief.prior, StudentPrior) or belief.prior.kappa is None:
            return np.abs(self._features.among_all(self._tests.z))
        signal = belief.slab_mean**2 / (2 * belief.slab_variance)
        return self._features.among_all(belief.prior.log_bayes_factor(belief.slab_variance) + signal, -np.inf)

    def sums(self, steps: Floats) -> Summary:
        """The change in the outcome for each row of `steps` (step, feature), in the features' units."""
        weights = self.fit.projection.unit * (steps[:, self._features.columns] / self._features.scale)
        normal = Estimate(weights @ self._effect, np.sqrt(np.maximum(self._ridge.variance_of_sums(weights), 0)))
        return Summary(normal.value, normal.se, normal.lower, normal.upper)

    def contribution(self, rows: LearnerRows) -> Floats:
        """The learner's part of the prediction for any rows."""
        return self.fit.contribution(rows, self.index)

    def contribution_sd(self, rows: LearnerRows) -> Floats:
        """For a kernel, the sd of `contribution`: from the prior's variance, less what the data tell."""
        source, gain = rows.sources[self.index], self._prior_variance - self.belief.variance
        assert isinstance(self.design, KernelComponents)
        assert isinstance(source, KernelRows)
        if rows is (projection := self.fit.projection).records:
            learnt: Floats = self.design.training_squares(gain) / projection.roots**2
            learnt = learnt[projection.means.line] if projection.means else learnt
        else:
            learnt = self.design.other_squares(source.times, gain)
        return self.fit.projection.unit * np.sqrt(np.maximum(self._prior_variance * source.diagonal - learnt, 0))

    @property
    def effect_variance(self) -> Floats | None:
        """The posterior mean of the effects' prior variance, shared or for each feature. None for a lasso."""
        if not isinstance(prior := self.belief.prior, StudentPrior):
            return None
        variance = self.fit.projection.unit**2 * prior.mean_variance
        return variance if prior.shared else self._features.among_all(variance)

    @property
    def kernel_variance(self) -> float:
        """The variance of an average row's value. 0 for a learner without a kernel."""
        source, variance = self.fit.projection.sample.sources[self.index], self.effect_variance
        return float(variance * source.diagonal.mean()) if isinstance(source, KernelRows) and variance else 0.0

    @property
    def _features(self) -> FeatureMatrix:
        assert self.features
        return self.features

    @cached_property
    def _effect(self) -> Floats:
        if isinstance(self.design, ProjectedFeatures):
            return self.belief.effect
        return self._fitted_features.products(self.design.dual(self.belief.effect)) / len(self._features)

    @cached_property
    def _fitted_features(self) -> FeatureMatrix:
        return self.fit.projection.fitted_rows(self._features)

    @cached_property
    def _ridge(self) -> RidgePosterior:
        tau, count = self.fit.state.tau, len(self._features)
        if isinstance(self.design, ProjectedFeatures):
            return RidgePosterior(self.design, np.sqrt(self.belief.inclusion * self._prior_variance), tau)
        markers = self._fitted_features.projected(self.fit.projection.basis)
        return KernelRidgePosterior(markers, np.full(count, np.sqrt(self._prior_variance / count)), tau, self.design)

    @cached_property
    def _tests(self) -> FeatureTests:
        """On what the other learners leave of the outcome."""
        return self._ridge.tests(self.fit.state.residual + self.design.times(self.belief.effect))


LearnerPosterior = FlatPosterior | ShrunkPosterior
