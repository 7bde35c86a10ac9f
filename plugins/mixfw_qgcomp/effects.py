"""The outcome model, and the effects that follow from it."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Floats
from mixfw.numerics.linear import LinearFit, least_squares
from mixfw.numerics.wald import Estimate

# Scheffe's multiplier for a straight line, which has two coefficients.
SIMULTANEOUS = float(np.sqrt(special.chdtri(2, 0.05)))


@dataclass(frozen=True)
class OutcomeModel:
    fit: LinearFit
    mean_covariates: Floats

    def change(self, steps: Floats) -> Estimate:
        """The change in the mean outcome as the scores rise by `steps` (..., feature)."""
        return self._combine(np.zeros_like(self.mean_covariates), steps)

    def mean_at(self, scores: Floats) -> Estimate:
        """The mean outcome over the rows, had they all these scores (..., feature)."""
        return self._combine(self.mean_covariates, scores)

    def covariate_coef(self) -> Estimate:
        return self.fit.combine(np.eye(len(self.mean_covariates), len(self.fit.coef)))

    def _combine(self, covariates: Floats, scores: Floats) -> Estimate:
        repeated = np.broadcast_to(covariates, (*scores.shape[:-1], len(covariates)))
        return self.fit.combine(np.concatenate([repeated, scores], axis=-1))


def fit_outcome_model(outcome: Floats, design: Floats, scores: Floats) -> OutcomeModel:
    return OutcomeModel(least_squares(np.column_stack([design, scores]), outcome), design.mean(axis=0))


def signed_weights(effects: Floats) -> tuple[Floats, float, float]:
    """Each effect as a share of its side's sum, and the positive and negative sums."""
    positive, negative = effects[effects > 0].sum(), effects[effects <= 0].sum()
    return effects / np.where(effects > 0, positive, -negative or 1), positive, negative
