"""The outcome model and its marginal models as one estimator, which can be applied again to resamples."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.likelihood import NoMaximum
from mixfw.numerics.regression import CoxRegression, Regression
from mixfw.plugin import Design
from mixfw_qgcomp.layouts import Layout
from mixfw_qgcomp.marginal import MarginalMeans, predictions
from mixfw_qgcomp.model import OutcomeModel
from mixfw_qgcomp.survival import marginal_hazard

# In standard errors: far below the Monte Carlo error of any bootstrap.
REPLICATE_TOLERANCE = 1e-3


class GlmEstimator:
    replicates_per_task = 200

    def __init__(self, model: OutcomeModel, layouts: Sequence[Layout]) -> None:
        self.model = model
        self.fit = model.regression.fit()
        self.marginals = [MarginalMeans(model, layout, self.fit.coef) for layout in layouts]
        self.marginal_coefs = [marginal.coef for marginal in self.marginals]

    def marginal_influences(self) -> list[Floats]:
        return [marginal.influence(self.fit.maximum.influence) for marginal in self.marginals]

    def refit(self, counts: Ints) -> list[Floats]:
        """Each model's coefficients (resample, parameter), for counts (resample, row). A failure leaves NaN."""
        weights = counts * self.model.regression.sampling.resample_weights
        coef = self.model.regression.likelihood.refit(self.fit.coef, weights, tolerance=REPLICATE_TOLERANCE)
        predict = predictions(self.model, np.where(np.isnan(coef), self.fit.coef, coef))
        return [coef, *(marginal.refit(predict, weights) for marginal in self.marginals)]


class CoxEstimator:
    replicates_per_task = 25

    def __init__(self, model: OutcomeModel, layouts: Sequence[Layout]) -> None:
        self.model, self.layouts = model, layouts
        self.fit = model.regression.fit()
        self.times, self.log_baseline = _baseline(model.regression, self.fit.coef)
        self.marginal_coefs = self._marginal(self.fit.coef, self.log_baseline, model.weights)

    def marginal_influences(self) -> list[Floats]:
        """None: a marginal survival fit is always bootstrapped."""
        return []

    def refit(self, counts: Ints) -> list[Floats]:
        """Rows are repeated and not weighted, since Efron's rule counts the tied events."""
        draws = [np.full((len(counts), len(coef)), np.nan) for coef in (self.fit.coef, *self.marginal_coefs)]
        whole, weights = self.model.regression, self.model.regression.sampling.resample_weights
        assert isinstance(whole, CoxRegression)
        whole = replace(whole, sampling=Design(weights))
        for index, count in enumerate(counts):
            if not whole.event @ count:
                continue
            resample = whole.take(np.repeat(np.arange(len(count)), count))
            with suppress(NoMaximum):
                coef = resample.fit(self.fit.coef).coef
                marginal = self._marginal(coef, _baseline(resample, coef)[1], count * weights)
                for draw, found in zip(draws, (coef, *marginal), strict=True):
                    draw[index] = found
        return draws

    def _marginal(self, coef: Floats, log_baseline: Floats, weights: Floats) -> list[Floats]:
        return [marginal_hazard(self.model, layout, coef, log_baseline, weights) for layout in self.layouts]


def _baseline(regression: Regression, coef: Floats) -> tuple[Floats, Floats]:
    """The event times, and the log cumulative hazard at each."""
    assert isinstance(regression, CoxRegression)
    return regression.likelihood.sets.times, regression.likelihood.log_baseline(coef, regression.sampling.weights)
