"""Survival curves with the scores set, and the marginal Cox model that they imply. Nothing is simulated."""

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from mixfw.numerics.arrays import Floats
from mixfw.numerics.likelihood import Likelihood
from mixfw.numerics.newton import Surface
from mixfw_qgcomp.layouts import Layout
from mixfw_qgcomp.model import OutcomeModel

BLOCK = 2**20
FEWEST_INTERVALS = 50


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
        blocks = np.array_split(hazard, 1 + len(points) * len(eta) // BLOCK)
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
        stride = -(len(log_baseline) // -max(BLOCK // len(layout.design), FEWEST_INTERVALS))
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
