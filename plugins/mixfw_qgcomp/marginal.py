"""A marginal structural model of the predicted means, and its variance by stacked estimating equations."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw.numerics.glm import Glm
from mixfw.numerics.regression import GlmRegression
from mixfw_qgcomp.design import COMPLEX_STEP
from mixfw_qgcomp.layouts import Layout
from mixfw_qgcomp.model import OutcomeModel

Predict = Callable[[tuple[float, ...]], Floats]


def predictions(model: OutcomeModel, coef: Floats) -> Predict:
    """Mean predictions (fit, [category,] row) at given scores. psi and the joint effect often ask for the same four."""

    @lru_cache(maxsize=4)
    def predict(scores: tuple[float, ...]) -> Floats:
        assert isinstance(model.regression, GlmRegression)
        return model.regression.distribution.mean(model.predictors(coef, np.array(scores)))

    return predict


class MarginalMeans:
    """Its equations are linear in the predictions, so it is a GLM of each cell's mean."""

    def __init__(self, model: OutcomeModel, layout: Layout, outcome_coef: Floats) -> None:
        assert isinstance(model.regression, GlmRegression)
        assert model.marginal_distribution
        self.family, self.link = model.regression.distribution, model.marginal_distribution
        self.model, self.layout, self.outcome_coef = model, layout, outcome_coef
        (self.cell_weights,), (means,) = self._cells(predictions(model, outcome_coef[None]), model.weights[None])
        self.glm = Glm(self.link, means, layout.design, terms=layout.terms * len(self.link.roles))
        self.fit = self.glm.fit(self.cell_weights)
        self.coef = self.fit.coef

    def refit(self, predict: Predict, weights: Floats) -> Floats:
        """Coefficients for each fit's predictions and weights."""
        cell_weights, means = self._cells(predict, weights)
        if self.layout.group is None and means.shape[1:] == self.coef.shape:  # saturated, so it fits every mean
            return np.linalg.solve(self.layout.design, self.link.link(means).T).T
        return self.glm.refit(self.coef, cell_weights, means)

    def influence(self, on_outcome_coef: Floats) -> Floats:
        """(row, parameter): a row moves the coefficients through its own predictions and through the outcome model."""
        weights, layout = self.model.weights, self.layout
        equations = np.zeros((len(weights), len(self.coef)))
        derivative = np.zeros((len(self.coef), len(self.outcome_coef)))
        for scores, by_group in zip(layout.settings, layout.regressors, strict=True):
            regressors = by_group if layout.group is None else by_group[layout.group]
            fitted = list(self.coef.reshape(-1, len(layout.terms)) @ regressors.T)
            weighted = weights[:, None] * regressors
            eta = self.model.predictors(self.outcome_coef, scores)
            equations += self._equations(eta, fitted, weighted)
            for index, (carriers, products) in enumerate(self.model.factors(scores)):
                stepped = list(map(np.add, eta, 1j * COMPLEX_STEP * np.eye(len(eta))[index]))
                slopes = self._equations(stepped, fitted, weighted).imag / COMPLEX_STEP
                design = np.broadcast_to(carriers, (len(weights), len(products)))
                derivative[:, self.model.regression.likelihood.parts[index]] += slopes.T @ design * products
        return (equations + on_outcome_coef @ derivative.T) @ self.fit.inverse_information / self.cell_weights.mean()

    def _equations(self, eta: list[Floats], fitted: list[Floats], weighted: Floats) -> Floats:
        scores = self.link.terms(self.family.mean(eta), fitted).score
        return np.hstack([score[:, None] * weighted for score in scores])

    def _cells(self, predict: Predict, weights: Floats) -> tuple[Floats, Floats]:
        """Each cell's weight (fit, cell) and mean prediction (fit, [category,] cell)."""
        aligned = weights[:, None] if self.model.categories else weights
        sums = [self.layout.sums(predict(tuple(scores)), aligned) for scores in self.layout.settings]
        totals = self.layout.cell_weights(aligned)
        return totals.reshape(len(weights), -1), np.concatenate(sums, axis=-1) / totals
