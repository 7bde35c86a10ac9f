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
from mixfw.numerics.mcmc import Summary
from mixfw.numerics.wald import Estimate, combine
from mixfw_vigor.method.learners import Ensemble, FeatureLearner, Learner
from mixfw_vigor.model.features import FAST_PRODUCTS, Features, ProjectedFeatures
from mixfw_vigor.model.kernels import Components, Kernel
from mixfw_vigor.model.priors import Numbers, Student
from mixfw_vigor.model.solver import Belief, Design
from mixfw_vigor.model.training import Fit, Sample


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


@dataclass(frozen=True)
class Flat:
    """A `fixed` learner, whose coefficients are `terms` among the fixed effects."""

    learner: FeatureLearner
    fit: Fit
    terms: slice

    @property
    def df(self) -> int:
        return len(self.fit.projection.basis) - len(self.fit.coef)

    def by_feature(self) -> dict[str, Floats]:
        features, coef = self.learner.features, self.fit.coef[self.terms]
        sd = np.sqrt(self.fit.coef_covariance.diagonal()[self.terms])
        found = {"effect": coef / features.scale, "effect_sd": sd / features.scale, "z": coef / sd}
        return {name: features.among_all(values) for name, values in found.items()}

    def statistic(self) -> Floats:
        return np.abs(self.by_feature()["z"])

    def sums(self, steps: Floats) -> Estimate:
        weights = _on_prepared_scale(self.learner.features, steps)
        return combine(weights, self.fit.coef[self.terms], self.fit.coef_covariance[self.terms, self.terms], self.df)

    def contribution(self, rows: Sample) -> Floats:
        return rows.fixed[:, self.terms] @ self.fit.coef[self.terms]


@dataclass(frozen=True)
class Shrunk:
    """A learner with a prior: the source `index` of the fit's samples."""

    learner: Learner
    fit: Fit
    index: int

    @property
    def belief(self) -> Belief:
        return self.fit.solution.state.beliefs[self.index]

    @property
    def design(self) -> Design:
        return self.fit.projection.regression.designs[self.index]

    @property
    def has_spike(self) -> bool:
        return self.belief.prior.kappa is not None

    def by_feature(self) -> dict[str, Floats]:
        if not isinstance(self.learner, FeatureLearner):
            return {}
        features, belief = self.learner.features, self.belief
        if self.has_spike:
            evidence, variance = {"pip": belief.inclusion}, belief.variance
        else:
            z, exact_variance = self._tests
            evidence, variance = {"z": z}, exact_variance if isinstance(self.design, Components) else belief.variance
        per_unit = self.fit.projection.unit / features.scale
        found = {"effect": per_unit * self._effect, "effect_sd": per_unit * np.sqrt(variance), **evidence}
        return {name: features.among_all(values) for name, values in found.items()}

    def statistic(self) -> Floats:
        """Ranks as the score does, but does not round to 1: the log Bayes factor, or |z|."""
        belief = self.belief
        if not (isinstance(belief.prior, Student) and self.has_spike):
            return np.abs(self._features.among_all(self._tests[0]))
        signal = belief.slab_mean**2 / (2 * belief.slab_variance)
        return self._features.among_all(belief.prior.log_bayes_factor(belief.slab_variance) + signal, -np.inf)

    def sums(self, steps: Floats) -> Summary:
        weights = self.fit.projection.unit * _on_prepared_scale(self._features, steps)
        normal = Estimate(weights @ self._effect, np.sqrt(np.maximum(self._ridge.variance_of_sums(weights), 0)))
        return Summary(normal.value, normal.se, normal.lower, normal.upper)

    def contribution(self, rows: Sample) -> Floats:
        return self.fit.contribution(rows, self.index)

    def contribution_sd(self, rows: Sample) -> Floats:
        """For a kernel: the prior's variance, less what the data tell of each component."""
        source, gain = rows.sources[self.index], self._prior_variance - self.belief.variance
        assert isinstance(self.design, Components)
        assert isinstance(source, Kernel)
        in_training = rows is self.fit.projection.sample
        learnt = self.design.training_squares(gain) if in_training else self.design.other_squares(source.times, gain)
        return self.fit.projection.unit * np.sqrt(np.maximum(self._prior_variance * source.diagonal - learnt, 0))

    @property
    def effect_variance(self) -> Floats | None:
        if not isinstance(prior := self.belief.prior, Student):
            return None
        variance = self.fit.projection.unit**2 * prior.mean_variance
        return variance if prior.shared else self._features.among_all(variance)

    @property
    def kernel_variance(self) -> float:
        """Of an average row's value. 0 for a learner without a kernel."""
        source, variance = self.fit.projection.sample.sources[self.index], self.effect_variance
        return float(variance * source.diagonal.mean()) if isinstance(source, Kernel) and variance else 0.0

    @property
    def _features(self) -> Features:
        assert isinstance(self.learner, FeatureLearner)
        return self.learner.features

    @property
    def _prior_variance(self) -> Numbers:
        return 1 / self.belief.prior.precision(self.fit.solution.state.tau)

    @cached_property
    def _effect(self) -> Floats:
        if isinstance(self.design, ProjectedFeatures):
            return self.belief.effect
        return self._features.products(self.design.dual(self.belief.effect)) / len(self._features)

    @cached_property
    def _ridge(self) -> Ridge:
        tau, count = self.fit.solution.state.tau, len(self._features)
        if isinstance(self.design, ProjectedFeatures):
            return Ridge(self.design, np.sqrt(self.belief.inclusion * self._prior_variance), tau)
        markers = self._features.projected(self.fit.projection.basis)
        return KernelRidge(markers, np.full(count, np.sqrt(self._prior_variance / count)), tau, self.design)

    @cached_property
    def _tests(self) -> tuple[Floats, Floats]:
        """On what the other learners leave of the outcome."""
        return self._ridge.tests(self.fit.solution.state.residual + self.design.times(self.belief.effect))


Posterior = Flat | Shrunk


def posteriors(ensemble: Ensemble, fit: Fit) -> dict[str, Posterior]:
    """By the learners' names, in their order."""
    found: dict[str, Posterior] = {
        one.stated.name: Shrunk(one, fit, index) for index, one in enumerate(ensemble.shrunk)
    }
    first = len(ensemble.training.terms)
    for learner in ensemble.flat:
        found[learner.stated.name] = Flat(learner, fit, slice(first, first + len(learner.features)))
        first += len(learner.features)
    return {learner.stated.name: found[learner.stated.name] for learner in ensemble.learners}


def _on_prepared_scale(features: Features, steps: Floats) -> Floats:
    return steps[:, features.columns] / features.scale
