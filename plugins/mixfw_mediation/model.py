"""Natural direct and indirect effects, by g-computation from two regressions (Pearl, 2001; Imai et al., 2010).

Write Y(a, b) for a row's outcome if its scores moved by a, while its mediator took the value that a move by b would
give it. With L the link of the mean of Y over the rows, and a step s,

    direct = L(s / 2, -s / 2) - L(-s / 2, -s / 2)        indirect = L(s / 2, s / 2) - L(s / 2, -s / 2).

The means are taken before the link, so no outcome need be rare. Variances come from the delta method.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Floats
from mixfw.numerics.regression import CoxRegression, GlmRegression, RegressionFit
from mixfw.numerics.wald import Estimate

STEP = 1e-5


class Link(NamedTuple):
    """A link function with its inverse."""

    of_mean: Callable[[Floats], Floats]
    mean: Callable[[Floats], Floats]


IDENTITY = Link(np.asarray, np.asarray)
LOG = Link(np.log, np.exp)
LOGIT = Link(special.logit, special.expit)
LOG_HAZARD = Link(lambda risk: np.log(-np.log1p(-risk)), lambda eta: -np.expm1(-np.exp(eta)))
"""From the risk by some time to the log of the cumulative hazard by then."""


class Effects(NamedTuple):
    """The total effect and its two parts, with one value for each step."""

    total: Estimate
    direct: Estimate
    indirect: Estimate


@dataclass(frozen=True)
class MediationModel:
    """The two fitted regressions.

    The mediator's has the scores as its last columns. The outcome's ends in the scores, then the mediator, and then,
    with `interaction`, the product of each score and the mediator.
    """

    mediator_fit: RegressionFit
    outcome_fit: RegressionFit
    scores: Floats
    """(row, feature)"""
    link: Link
    interaction: bool
    horizon: float = np.inf
    """For a survival outcome, the time by which risks are compared."""
    further_influence: Floats | None = None
    """(row, parameter): what the rows add to the error of the outcome's coefficients, beyond that fit's own."""

    def effects(self, steps: Floats) -> Effects:
        """For each step (step, feature) of the scores."""
        each = []
        for step in steps / 2:
            (low, of_low), (cross, of_cross), (high, of_high) = (
                self._linked_mean(*moves) for moves in ((-step, -step), (step, -step), (step, step))
            )
            parts = (high - low, of_high - of_low), (cross - low, of_cross - of_low), (high - cross, of_high - of_cross)
            each.append([(value, *self._error(gradient)) for value, gradient in parts])
        return Effects(*(Estimate(*part) for part in np.transpose(each, (1, 2, 0))))

    def mediator_slope(self) -> Estimate:
        """The outcome's slope in the mediator, at the mean scores."""
        return self.outcome_fit.coefficients.combine(mediator_weights(self.outcome_fit, self.scores, self.interaction))

    @cached_property
    def _eta(self) -> Floats:
        regression, coef = self.outcome_fit.regression, self.outcome_fit.coef
        eta = regression.columns @ coef[: len(regression.terms)] + regression.offset
        if isinstance(regression, CoxRegression):
            reached = np.searchsorted(regression.risk_sets.times, self.horizon, side="right")
            return eta + regression.likelihood.log_baseline(coef, regression.sampling.weights)[reached - 1]
        return eta

    @cached_property
    def _shares(self) -> Floats:
        return self.outcome_fit.regression.sampling.weights / len(self.scores)

    def _linked_mean(self, move: Floats, mediators_move: Floats) -> tuple[float, Floats]:
        """L, and its gradient: in the mediator's coefficients, in the outcome's, and in each row's weight."""
        regression, count = self.mediator_fit.regression, self.scores.shape[1]
        observed, change = regression.outcome, self.mediator_fit.coef[-count:] @ mediators_move
        of_move = np.r_[np.zeros(len(regression.terms) - count), mediators_move]
        assert isinstance(regression, GlmRegression)
        if regression.distribution.quadratic:  # each row keeps its own residual
            means, of_outcome, of_value = self._outcome(move, observed + change, self._shares)
            of_mediator = of_value * of_move
        else:
            chance = special.expit(regression.columns @ self.mediator_fit.coef + change)
            without, of_without, _ = self._outcome(move, np.zeros(len(chance)), self._shares * (1 - chance))
            having, of_having, _ = self._outcome(move, np.ones(len(chance)), self._shares * chance)
            means, of_outcome = without + chance * (having - without), of_without + of_having
            pull = self._shares * chance * (1 - chance) * (having - without)
            of_mediator = pull @ regression.columns + pull.sum() * of_move
        mean = self._shares @ means
        gradient = np.r_[of_mediator, of_outcome, self._shares * (means - mean)]
        return float(self.link.of_mean(mean)), gradient / _slope(self.link.mean, self.link.of_mean(mean))

    def _outcome(self, move: Floats, mediator: Floats, shares: Floats) -> tuple[Floats, Floats, float]:
        """Each row's mean, and the gradient of their weighted sum in the coefficients and in a rise of the mediator."""
        columns, coef = self.outcome_fit.regression.columns, self.outcome_fit.coef
        scores, observed = self.scores + move, self.mediator_fit.regression.outcome
        ends = [np.broadcast_to(move, scores.shape), (mediator - observed)[:, None]]
        ends += [scores * mediator[:, None] - self.scores * observed[:, None]] if self.interaction else []
        changes = np.hstack(ends)
        own = coef[columns.shape[1] - changes.shape[1] : columns.shape[1]]
        eta = self._eta + changes @ own
        pull = shares * _slope(self.link.mean, eta)
        gradient = np.zeros(len(coef))
        gradient[: columns.shape[1]] = pull @ columns - pull.sum() * self._centre
        gradient[columns.shape[1] - len(own) : columns.shape[1]] += pull @ changes
        slope = own[len(move)] + (scores @ own[len(move) + 1 :] if self.interaction else 0)
        return self.link.mean(eta), gradient, float(np.sum(pull * slope))

    @cached_property
    def _centre(self) -> Floats:
        """A baseline hazard moves against the coefficients, so as to keep the observed risk."""
        regression = self.outcome_fit.regression
        pull = self._shares * _slope(self.link.mean, self._eta)
        return pull @ regression.columns / pull.sum() * (not regression.has_intercept)

    def _error(self, gradient: Floats) -> tuple[float, float]:
        """The standard error, and the fits' degrees of freedom averaged by their shares of the variance."""
        fits, sampling = (self.mediator_fit, self.outcome_fit), self.outcome_fit.regression.sampling
        *parts, of_rows = np.split(gradient, np.cumsum([len(fit.coef) for fit in fits]))
        influence = of_rows + sum(fit.influence @ part for fit, part in zip(fits, parts, strict=True))
        if self.further_influence is not None:
            influence += self.further_influence @ parts[1]
        variances = np.array([part @ fit.covariance @ part for fit, part in zip(fits, parts, strict=True)])
        dfs = np.array([fit.coefficients.df_of(part) for fit, part in zip(fits, parts, strict=True)])
        with np.errstate(divide="ignore", invalid="ignore"):
            df = np.nan_to_num(variances.sum() / np.sum(variances / dfs), nan=np.inf, posinf=np.inf)
        return float(np.sqrt(sampling.sandwich(influence[:, None])[0, 0])), float(df)


def mediator_weights(outcome_fit: RegressionFit, scores: Floats, interaction: bool) -> Floats:
    """The combination of the outcome's coefficients that is its slope in the mediator, at the mean scores."""
    regression, weights = outcome_fit.regression, np.zeros(len(outcome_fit.coef))
    own = np.r_[1, np.average(scores, axis=0, weights=regression.sampling.weights) if interaction else []]
    weights[len(regression.terms) - len(own) : len(regression.terms)] = own
    return weights


def share_of_total(total: Estimate, direct: Estimate, indirect: Estimate) -> tuple[float, float, float]:
    """indirect / total with Fieller's (1954) 95% limits, which are NaN where the total may be 0."""
    t, i = float(total.value), float(indirect.value)
    quantile = float(total.upper - total.value) / float(total.se)
    covariance = float(total.se**2 + indirect.se**2 - direct.se**2) / 2
    a, b = t * t - (quantile * float(total.se)) ** 2, t * i - quantile**2 * covariance
    if a <= 0:
        return i / t, np.nan, np.nan
    width = np.sqrt(max(b * b - a * (i * i - (quantile * float(indirect.se)) ** 2), 0))
    return i / t, (b - width) / a, (b + width) / a


def _slope(function: Callable[[Floats], Floats], at: Floats) -> Floats:
    step = STEP * (1 + np.abs(at))
    return (function(at + step) - function(at - step)) / (2 * step)
