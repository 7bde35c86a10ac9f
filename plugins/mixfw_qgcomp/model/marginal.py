"""Marginal structural models: regressions of the outcome model's predictions on the scores that were set."""

from collections.abc import Callable
from functools import lru_cache
from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from mixfw.numerics.arrays import Floats, Ints, group_sums
from mixfw.numerics.glm import Glm
from mixfw.numerics.likelihood import Likelihood
from mixfw.numerics.newton import Surface
from mixfw.numerics.regression import GlmRegression, RegressionFit
from mixfw.numerics.wald import Coefficients
from mixfw.plugin import Column
from mixfw.plugin.results import JOINT_PERCENTILES
from mixfw_qgcomp.model.outcome import OutcomeModel
from mixfw_qgcomp.model.scores import COMPLEX_STEP

MOST_CURVE_POINTS = 2**20
FEWEST_INTERVALS = 50

Predict = Callable[[tuple[float, ...]], Floats]


class MarginalDesign(NamedTuple):
    """Where a marginal model sets the scores, and what it regresses the predictions on.

    Rows that share their regressors form a group. The model is fitted to one *cell* for each setting and group.
    """

    settings: Floats
    """(setting, feature): the scores given to every row."""
    regressors: Floats
    """(setting, group, term); the first term is the intercept."""
    terms: list[str]
    group: Ints | None = None
    """Each row's group; None where all rows form one."""

    @property
    def design(self) -> Floats:
        """The regressors as (cell, term)."""
        return self.regressors.reshape(-1, len(self.terms))

    def sums(self, values: Floats, weights: Floats) -> Floats:
        """Each group's weighted sum of the values, from (..., row) to (..., group)."""
        if self.group is None:
            return np.vecdot(values, weights)[..., None]
        weighted = values * weights
        return group_sums(weighted.reshape(-1, len(self.group)).T, self.group).T.reshape(*weighted.shape[:-1], -1)

    def cell_weights(self, weights: Floats) -> Floats:
        """Each cell's total weight. A group that a resample has lost keeps a trace, so that its mean is defined."""
        return np.tile(self.sums(np.ones(weights.shape[-1]), weights) + 1e-300, len(self.settings))


def polynomial_design(settings: Floats, degree: int) -> MarginalDesign:
    """A polynomial in the level, for settings that each have every score at one level."""
    terms = [f"level^{power} (marginal model)" for power in range(degree + 1)]
    return MarginalDesign(settings, np.vander(settings[:, 0], degree + 1, increasing=True)[:, None], terms)


def modified_design(plain: MarginalDesign, modifier: Column) -> MarginalDesign:
    """The terms of `plain`, and then their products with each column of the modifier."""
    _, first, group = np.unique(modifier.values, return_index=True, return_inverse=True)
    columns = np.column_stack([np.ones(len(first)), modifier.design[first]])
    terms = [prefix + term for prefix in ("", *(f"{name}:" for name in modifier.terms)) for term in plain.terms]
    return MarginalDesign(plain.settings, np.kron(columns, plain.regressors), terms, group)


def saturated_design(settings: Floats) -> MarginalDesign:
    """An intercept, and an indicator for each of the joint effect's percentiles but the first."""
    regressors = np.eye(len(settings))
    regressors[:, 0] = 1
    terms = [f"percentile {at} (marginal model)" for at in JOINT_PERCENTILES]
    return MarginalDesign(settings, regressors[:, None], terms)


def predictions(model: OutcomeModel, coef: Floats) -> Predict:
    """A function from scores to the mean predictions (fit, [category,] row) for coefficients (fit, parameter).

    It remembers the last four, since psi and the joint effect often ask for the same ones.
    """
    assert isinstance(model.regression, GlmRegression)
    mean = model.regression.distribution.mean
    return lru_cache(maxsize=4)(lambda scores: mean(model.predictors(coef, np.array(scores))))


class MarginalMeans:
    """A marginal structural model of the predicted means (Keil and others, 2020).

    It solves a GLM's score equations, with the outcome model's predictions in place of the outcome. The equations
    are linear in the predictions, so each cell's mean prediction is enough.
    """

    def __init__(self, model: OutcomeModel, cells: MarginalDesign, outcome_coef: Floats) -> None:
        assert isinstance(model.regression, GlmRegression)
        self.model, self.cells, self.outcome_coef = model, cells, outcome_coef
        self.outcome_distribution, self.distribution = model.regression.distribution, model.marginal_distribution
        (self.totals,), (self.means,) = self._averaged(predictions(model, outcome_coef[None]), model.weights[None])
        glm = Glm(self.distribution, self.means, cells.design, terms=cells.terms * len(self.distribution.roles))
        self.fit = glm.fit(self.totals)
        self.coef = self.fit.coef

    def refit(self, predict: Predict, weights: Floats) -> Floats:
        """Coefficients (fit, parameter), for each fit's predictions and its weights (fit, row)."""
        cell_weights, means = self._averaged(predict, weights)
        if self.cells.group is None and means.shape[1:] == self.coef.shape:  # saturated, so it fits every mean
            return np.linalg.solve(self.cells.design, self.distribution.link(means).T).T
        return self.fit.model.refit(self.coef, cell_weights, means)

    def coefficients(self, fit: RegressionFit) -> Coefficients:
        """Its coefficients, with the covariance of stacked estimating equations. `fit` is the outcome model's.

        Row i adds H⁻¹ (u_i + D b_i) to their error. Here u_i is its term in the marginal equations, b_i what it adds to
        the outcome model's error, D the equations' derivative in that model's coefficients, and H the marginal model's
        information.
        """
        weights, cells = self.model.weights, self.cells
        equations = np.zeros((len(weights), len(self.coef)))
        derivative = np.zeros((len(self.coef), len(self.outcome_coef)))
        for scores, by_group in zip(cells.settings, cells.regressors, strict=True):
            regressors = by_group if cells.group is None else by_group[cells.group]
            fitted = list(self.coef.reshape(-1, len(cells.terms)) @ regressors.T)
            weighted = weights[:, None] * regressors
            eta = self.model.predictors(self.outcome_coef, scores)
            equations += self._equations(eta, fitted, weighted)
            for index, (carriers, products) in enumerate(self.model.factors(scores)):
                stepped = list(map(np.add, eta, 1j * COMPLEX_STEP * np.eye(len(eta))[index]))
                slopes = self._equations(stepped, fitted, weighted).imag / COMPLEX_STEP
                design = np.broadcast_to(carriers, (len(weights), len(products)))
                derivative[:, self.model.regression.likelihood.parts[index]] += slopes.T @ design * products
        response, own_df = self.fit.inverse_information / self.totals.mean(), fit.coefficients.own_df
        slopes = response @ derivative
        covariance = self.model.regression.sampling.sandwich(equations @ response + fit.influence @ slopes.T)
        covariance += slopes @ fit.covariance_beyond_influence @ slopes.T
        return Coefficients(self.coef, covariance, fit.df, own_df and (lambda rows: own_df(rows @ slopes)))

    def _equations(self, eta: list[Floats], fitted: list[Floats], weighted: Floats) -> Floats:
        scores = self.distribution.terms(self.outcome_distribution.mean(eta), fitted).score
        return np.hstack([score[:, None] * weighted for score in scores])

    def _averaged(self, predict: Predict, weights: Floats) -> tuple[Floats, Floats]:
        """Each cell's weight (fit, cell) and mean prediction (fit, [category,] cell)."""
        aligned = weights[:, None] if self.model.categories else weights
        sums = [self.cells.sums(predict(tuple(scores)), aligned) for scores in self.cells.settings]
        totals = self.cells.cell_weights(aligned)
        return totals.reshape(len(weights), -1), np.concatenate(sums, axis=-1) / totals


def survival_curves(
    model: OutcomeModel, cells: MarginalDesign, coef: Floats, log_baseline: Floats, weights: Floats
) -> Floats:
    """(cell, time): the weighted mean over the rows of S(t) = exp(-exp(log_baseline(t) + eta))."""
    sums = [_summed(model.predictors(coef, scores)[0], log_baseline, cells, weights) for scores in cells.settings]
    curves = np.vstack(sums) / cells.cell_weights(weights)[:, None]
    return np.minimum.accumulate(np.clip(curves, 1e-300, 1), axis=1)


def _summed(eta: Floats, log_baseline: Floats, cells: MarginalDesign, weights: Floats) -> Floats:
    """(group, time). Rows times event times can run to billions, but the sum is smooth in the log baseline hazard.

    exp(-exp(u)) is bounded for |Im u| < pi/2, so 10 Chebyshev nodes to a unit of u leave an error near 1e-13.
    """

    def exactly(points: Floats) -> Floats:
        risk, hazard = np.exp(eta - eta.max()), np.exp(np.minimum(points + eta.max(), 700))
        blocks = np.array_split(hazard, 1 + len(points) * len(eta) // MOST_CURVE_POINTS)
        return np.vstack([cells.sums(np.exp(np.outer(-block, risk)), weights) for block in blocks if block.size])

    middle, half = (log_baseline[-1] + log_baseline[0]) / 2, (log_baseline[-1] - log_baseline[0]) / 2
    if (degree := 16 + int(20 * half)) >= len(log_baseline):
        return exactly(log_baseline).T
    nodes = chebyshev.chebpts1(degree + 1)
    series = np.linalg.solve(chebyshev.chebvander(nodes, degree), exactly(middle + half * nodes))
    return (chebyshev.chebvander((log_baseline - middle) / half, degree) @ series).T


def marginal_hazard(
    model: OutcomeModel, cells: MarginalDesign, coef: Floats, log_baseline: Floats, weights: Floats
) -> Floats:
    """The coefficients of the marginal Cox model that the survival curves imply, after a 0 for the intercept."""
    if cells.group is not None:  # a continuous modifier has a curve for every row, so times may have to be pooled
        stride = ceil(len(log_baseline) / max(MOST_CURVE_POINTS // len(cells.design), FEWEST_INTERVALS))
        log_baseline = log_baseline[::-stride][::-1]
    curves = survival_curves(model, cells, coef, log_baseline, weights)
    return np.append(0, ExpectedCox(curves, cells).fit(cells.cell_weights(weights)).coef)


class ExpectedCox(Likelihood):
    """Cox's partial likelihood of each cell's expected events and time at risk, so that nothing is simulated."""

    def __init__(self, curves: Floats, cells: MarginalDesign) -> None:
        design = cells.design[:, 1:]
        super().__init__([design - design.mean(axis=0)], cells.terms[1:])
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
