"""The estimates less their confounding, with the uncertainty that this leaves and the posterior of the effects."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw.numerics.wald import Estimate, z_with_p
from mixfw_backwash.model.calibration import Shrinkage, observed_inflation, shrink_t_statistics
from mixfw_backwash.model.factors import Factors
from mixfw_backwash.model.moderation import any_contrast_p
from mixfw_backwash.model.prior import EffectPrior, effect_posterior
from mixfw_backwash.model.rotation import RotatedFeatures, standard_errors
from mixfw_backwash.model.search import ObjectivePoint, WashObjective

NORMAL_DF = 1e8
"""Degrees of freedom on which t is normal to all the digits that matter."""
MOST_LEVERAGE = 0.9


class Noise(NamedTuple):
    """The factors with the noise variances to use, and the degrees of freedom of those and of their prior."""

    factors: Factors
    df: Floats
    prior_df: float


class Maximum(NamedTuple):
    """Where the search for one contrast's confounding ended. The objective's units are each feature's `scale`."""

    objective: WashObjective
    point: ObjectivePoint
    converged: bool
    scale: Floats


class ContrastFit(NamedTuple):
    """One contrast's adjusted estimates and their shrinkage, whose units are each feature's `scale`."""

    adjusted: Estimate
    inflation: float
    shrinkage: Shrinkage
    scale: Floats


@dataclass(frozen=True)
class Adjustment:
    """The tested features, adjusted for their factors. Without factors, `maxima` may be empty."""

    rotated: RotatedFeatures
    noise: Noise
    maxima: Sequence[Maximum]

    @cached_property
    def confounding(self) -> Floats:
        """(contrast, factor): the factors' coordinates along each contrast."""
        found = np.zeros((len(self.rotated.ols), self.noise.factors.scores.shape[1]))
        for contrast, (objective, point, _, _) in enumerate(self.maxima):
            found[contrast] = np.linalg.lstsq(objective.loadings, objective.confounded(point.shift))[0]
        return found

    @property
    def factor_coefficients(self) -> Floats:
        """(contrast, factor): the outcome's coefficients in a regression of each factor."""
        return self.confounding / self.rotated.rotation.lengths[:, None]

    @cached_property
    def estimates(self) -> Floats:
        """(contrast, feature): the least-squares estimates less the confounding."""
        return self.rotated.ols - self.factor_coefficients @ self.noise.factors.loadings.T

    @cached_property
    def inflations(self) -> Floats:
        """Each contrast's variance inflation factor, 1 / (1 - R²), in a regression that holds the factors."""
        return 1 + np.sum((self.confounding @ np.linalg.pinv(self.noise.factors.scores)) ** 2, axis=1)

    @cached_property
    def covariance(self) -> Floats:
        """(feature, contrast, contrast): that of `estimates`, as in a regression that holds the factors.

        The factors were fitted to the features themselves, which takes the share h, its leverage, from each feature's
        noise variance. That share is given back.
        """
        factors, rotated = self.noise.factors, self.rotated
        through_loadings = self.factor_coefficients @ np.linalg.pinv(factors.scores)
        added = (len(rotated.free) / rotated.df)[:, None, None] * (through_loadings @ through_loadings.T)
        leverages = np.sum(np.linalg.qr(factors.loadings / np.sqrt(factors.variances)[:, None]).Q ** 2, axis=1)
        variances = factors.variances / (1 - np.minimum(leverages, MOST_LEVERAGE))
        return variances[:, None, None] * (rotated.covariance + added)

    def calibrated(self, contrast: int, null_weight: float, most_inflation: float) -> ContrastFit:
        """With the adjusted estimates taken as t statistics, whose excess spread is noise up to `most_inflation`."""
        estimates, errors = self.estimates[contrast], standard_errors(self.covariance)[contrast]
        inflation = float(np.clip(observed_inflation(estimates / errors, self.noise.df), 1, most_inflation))
        adjusted = Estimate(estimates, errors * np.sqrt(inflation), self.noise.df)
        shrinkage = shrink_t_statistics(adjusted.statistic, self.noise.df, null_weight)
        return ContrastFit(adjusted, inflation * self.inflations[contrast], shrinkage, adjusted.se)

    def at_maximum(self, contrast: int) -> ContrastFit:
        """With the prior and the inflation that the search found, as in Gerard and Stephens (2020)."""
        objective, point, _, scale = self.maxima[contrast]
        estimates, variances = self.estimates[contrast], point.inflation * objective.variances
        prior = EffectPrior(np.zeros_like(objective.grid), objective.grid, point.weights)
        posterior = effect_posterior(estimates / scale, variances, objective.grid, point.weights)
        shrinkage = Shrinkage(prior, posterior, point.weights_converged)
        return ContrastFit(Estimate(estimates, scale * np.sqrt(variances)), float(point.inflation), shrinkage, scale)


@dataclass(frozen=True)
class WashFit:
    """A fit with a given number of factors, over the tested features."""

    adjustment: Adjustment
    contrasts: Sequence[ContrastFit]
    null_weight: float

    @cached_property
    def overall_z(self) -> Floats:
        """The |z| that has the p-value of the F test that none of a feature's contrasts differs from zero."""
        covariance = self.adjustment.covariance
        statistics = np.array([own.adjusted.statistic for own in self.contrasts])
        df = np.minimum(self.contrasts[0].adjusted.df, NORMAL_DF)
        return z_with_p(any_contrast_p(statistics * standard_errors(covariance), covariance, df))

    @cached_property
    def overall(self) -> Shrinkage:
        """That whose lfdr is the probability of no effect in any contrast."""
        if len(self.contrasts) == 1:
            return self.contrasts[0].shrinkage
        return shrink_t_statistics(self.overall_z, np.full_like(self.overall_z, NORMAL_DF), self.null_weight)

    @property
    def converged(self) -> bool:
        """Whether every search and every fit of a prior met its stopping rule."""
        parts: list[Maximum | Shrinkage] = [*self.adjustment.maxima, *(own.shrinkage for own in self.contrasts)]
        return self.overall.converged and all(part.converged for part in parts)
