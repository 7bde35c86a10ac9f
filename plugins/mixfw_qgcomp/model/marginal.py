"""Marginal structural models: regressions of the outcome model's predictions on the scores that were set."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from mixfw.numerics.arrays import Floats, Ints, group_sums
from mixfw.numerics.glm import Glm
from mixfw.numerics.likelihood import Likelihood
from mixfw.numerics.newton import Surface
from mixfw.numerics.regression import GlmRegression
from mixfw.plugin import Column
from mixfw.plugin.results import JOINT_PERCENTILES
from mixfw_qgcomp.model.outcome import OutcomeModel
from mixfw_qgcomp.model.scores import COMPLEX_STEP

Predict = Callable[[tuple[float, ...]], Floats]

MOST_CURVE_POINTS = 2**20
FEWEST_INTERVALS = 50


@dataclass(frozen=True)
class Layout:
    """Rows that share their regressors are pooled, so a model has one cell for each setting and group."""

    settings: Floats
    """(setting, feature): the scores given to every row."""
    regressors: Floats
    """(setting, group, term); the first term is the intercept."""
    terms: list[str]
    group: Ints | None = None
    """Each row's group; None where all rows form one."""

    @property
    def design(self) -> Floats:
        """(cell, term)"""
        return self.regressors.reshape(-1, len(self.terms))

    def sums(self, values: Floats, weights: Floats) -> Floats:
        """Weighted sums, from (..., row) to (..., group)."""
        if self.group is None:
            return np.vecdot(values, weights)[..., None]
        weighted = values * weights
        return group_sums(weighted.reshape(-1, len(self.group)).T, self.group).T.reshape(*weighted.shape[:-1], -1)

    def cell_weights(self, weights: Floats) -> Floats:
        """(..., cell). A group that a resample has lost keeps a trace of weight, so that its mean is defined."""
        return np.tile(self.sums(np.ones(weights.shape[-1]), weights) + 1e-300, len(self.settings))


def powers(levels: Floats, degree: int) -> Floats:
    return np.vander(levels.astype(float), degree + 1, increasing=True)


def polynomial(settings: Floats, degree: int) -> Layout:
    """For settings that have every score at one level."""
    terms = [f"level^{power} (marginal model)" for power in range(degree + 1)]
    return Layout(settings, powers(settings[:, 0], degree)[:, None], terms)


def modified(plain: Layout, modifier: Column) -> Layout:
    """The terms of `plain`, and then their products with each column of the modifier."""
    _, first, group = np.unique(modifier.values, return_index=True, return_inverse=True)
    columns = np.column_stack([np.ones(len(first)), modifier.design[first]])
    terms = [prefix + term for prefix in ("", *(f"{name}:" for name in modifier.terms)) for term in plain.terms]
    return Layout(plain.settings, np.kron(columns, plain.regressors), terms, group)


def saturated(settings: Floats) -> Layout:
    """An intercept, and an indicator for each of the joint effect's percentiles but the first."""
    regressors = np.eye(len(settings))
    regressors[:, 0] = 1
    return Layout(settings, regressors[:, None], [f"percentile {at} (marginal model)" for at in JOINT_PERCENTILES])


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


def survival_curves(model: OutcomeModel, layout: Layout, coef: Floats, log_baseline: Floats, weights: Floats) -> Floats:
    """(cell, time): the weighted mean of the rows' survival."""
    sums = [_summed(model.predictors(coef, scores)[0], log_baseline, layout, weights) for scores in layout.settings]
    curves = np.vstack(sums) / layout.cell_weights(weights)[:, None]
    return np.minimum.accumulate(np.clip(curves, 1e-300, 1), axis=1)


def _summed(eta: Floats, log_baseline: Floats, layout: Layout, weights: Floats) -> Floats:
    """(group, time). Rows times event times can run to billions, but the sum is smooth in the log baseline hazard.

    exp(-exp(u)) is bounded for |Im u| < pi/2, so 10 Chebyshev nodes to a unit of u leave an error near 1e-13.
    """

    def exactly(points: Floats) -> Floats:
        risk, hazard = np.exp(eta - eta.max()), np.exp(np.minimum(points + eta.max(), 700))
        blocks = np.array_split(hazard, 1 + len(points) * len(eta) // MOST_CURVE_POINTS)
        return np.vstack([layout.sums(np.exp(np.outer(-block, risk)), weights) for block in blocks if block.size])

    middle, half = (log_baseline[-1] + log_baseline[0]) / 2, (log_baseline[-1] - log_baseline[0]) / 2
    if (degree := 16 + int(20 * half)) >= len(log_baseline):
        return exactly(log_baseline).T
    nodes = chebyshev.chebpts1(degree + 1)
    series = np.linalg.solve(chebyshev.chebvander(nodes, degree), exactly(middle + half * nodes))
    return (chebyshev.chebvander((log_baseline - middle) / half, degree) @ series).T


def marginal_hazard(model: OutcomeModel, layout: Layout, coef: Floats, log_baseline: Floats, weights: Floats) -> Floats:
    """The marginal model's coefficients, with 0 in the intercept's place."""
    if layout.group is not None:  # a continuous modifier has a curve for every row, so times may have to be pooled
        stride = -(len(log_baseline) // -max(MOST_CURVE_POINTS // len(layout.design), FEWEST_INTERVALS))
        log_baseline = log_baseline[::-stride][::-1]
    curves = survival_curves(model, layout, coef, log_baseline, weights)
    return np.append(0, ExpectedCox(curves, layout).fit(layout.cell_weights(weights)).coef)


class ExpectedCox(Likelihood):
    """The partial likelihood of each cell's expected events and time at risk."""

    def __init__(self, curves: Floats, layout: Layout) -> None:
        design = layout.design[:, 1:]
        super().__init__([design - design.mean(axis=0)], layout.terms[1:])
        before = np.column_stack([np.ones(len(curves)), curves[:, :-1]])
        self.events = before - curves
        self.exposure = before * special.exprel(np.log(curves / before))

    def start(self) -> Floats:
        return np.zeros(len(self.basis))

    def surface(self, position: Floats, weights: Floats) -> Surface:
        x, by_time = self.columns[0], weights @ self.events
        risk, total, expected = self._expected(position, weights)
        by_cell = weights * self.events.sum(axis=1)
        means = (risk[:, None] * x.T) @ self.exposure / total[:, None]
        return Surface(
            np.vecdot(by_cell @ x, position) - np.vecdot(by_time, np.log(total)),
            (by_cell - expected) @ x,
            (expected[:, None] * x.T) @ x - (by_time[:, None] * means) @ means.mT,
        )

    def row_scores(self, position: Floats, weights: Floats) -> Floats:
        """These are no basis for a sandwich, since they leave out the error of the outcome model."""
        return (weights * self.events.sum(axis=1) - self._expected(position, weights)[2])[:, None] * self.columns[0]

    def _expected(self, position: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """Each cell's weighted hazard ratio, its sum over those at risk at each time, and each cell's fitted events."""
        risk = weights * np.exp(position @ self.columns[0].T)
        total = risk @ self.exposure
        return risk, total, risk * (weights @ self.events / total @ self.exposure.T)
