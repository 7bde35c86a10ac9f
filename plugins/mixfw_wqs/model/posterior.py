"""The posterior of `bwqs`: the sampler's coordinates, its draws in the data's own, and their summaries."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.distributions import Binomial
from mixfw.numerics.mcmc import Convergence, Summary
from mixfw.numerics.regression import GlmRegression, RegressionFit
from mixfw.numerics.wald import combine
from mixfw_wqs.model.ensemble import TrainingFits, WeightEnsemble
from mixfw_wqs.model.resamples import SignedSlopes
from mixfw_wqs.model.sample import IndexSample, orthonormal
from mixfw_wqs.model.sampler import PRIOR_SD, GaussianGram, GlmRows, gaussian_chain, glm_chain

PILOT_SWEEPS = 200
KNOWN_VARIANCE_DF = 1e10
"""So many degrees of freedom hold a Gaussian model's variance at its estimate."""
LEAST_EFFICIENCY = 0.5
"""Draws of the normal approximation are reweighted only if that keeps this share of their effective number."""
CELLS_AT_A_TIME, DRAWS_AT_A_TIME = 30_000, 60
"""Linear predictors are worked out in blocks that stay in the processor's cache."""
THINNED_DRAWS = 2000
MOST_RHAT = 1.01
FEWEST_EFFECTIVE_DRAWS = 400
CLEAR_TRUNCATED_SLOPE = 2.15
"""The mean over the sd of a normal distribution cut at 0, where the uncut one's 95% interval would end at 0."""


class IndexDraws(NamedTuple):
    """Draws of the slope, the weights, the covariates' coefficients and the residual standard deviation.

    Each array starts with the axis `draw`, or with `chain` and `draw`.
    """

    beta: Floats
    weight: Floats
    coef: Floats
    sigma: Floats
    """1 in a family that has none."""

    def by_parameter(self, features: Sequence[str], sample: IndexSample) -> dict[str, Floats]:
        """The draws (chain, draw) of each single parameter, under a name such as `weight[lead]`."""
        weights = {f"weight[{name}]": self.weight[..., place] for place, name in enumerate(features)}
        coefs = {f"coef[{name}]": self.coef[..., place] for place, name in enumerate(sample.regression.terms)}
        return {"beta": self.beta} | weights | coefs | ({"sigma": self.sigma} if sample.linear else {})


class IndexPosterior:
    """link(mean outcome) = covariates + offset + beta * index, with Dirichlet weights (Colicino and others, 2020).

    A Gaussian model has flat priors on its coefficients and on log sigma. The other families' coefficients are
    N(0, 100²) on standardised, orthogonal columns. Two corrections come from the ordinary regression on the index
    that has the `pilot` weights. It raises `NoMaximum` if it has no estimates.

    - Where the design asks for robust variances, the log likelihood is divided by `variance_ratio`, the slope's robust
      variance over the model's. This is the magnitude adjustment of Ribatet, Cooley and Davison (2012).
    - Where the regression needs Firth's penalty, a row of leverage h gains h events and, if binary, h non-events.
      That is twice Firth's penalty, because a posterior mean has twice the bias of the likelihood's maximum.
    """

    def __init__(self, sample: IndexSample, concentration: float | list[float], pilot: Floats) -> None:
        rows = _glm(sample)
        self._concentration = np.full(sample.scores.shape[1], concentration, dtype=float)
        self._distribution = rows.distribution
        indexed = rows.adding((sample.scores @ pilot)[:, None], ["the index"]).without_aliased_terms()
        fit = indexed.fit(penalized=rows.firth and rows.has_few_events(added=len(sample.distinct)))
        (eta,) = indexed.predictors(fit.coef)
        self.penalized = fit.penalized
        outcome, weights = _with_prior_events(indexed, eta) if fit.penalized else (rows.outcome, np.ones(len(eta)))

        terms = rows.distribution.terms(outcome, [eta])
        variance = weights * terms.information[0][0]
        covariates = orthonormal(rows.columns, variance)
        projection = covariates.T * variance / variance.sum()
        self._triangle, self._explained = projection @ rows.columns, projection @ sample.scores
        # The slope's prior is per this unit, so that the features' units cannot matter.
        self._unit = float(np.sqrt(sample.scores.var(axis=0).mean()))
        scores = (sample.scores - covariates @ self._explained) / self._unit
        working = variance * (eta - rows.offset) + weights * terms.score[0]  # IRLS's outcome, times its weight
        self._start = covariates.T @ working / variance.sum()

        ratios = _variance_ratios(fit, np.column_stack([self._triangle, self._explained @ pilot]))
        self.variance_ratio = ratio = float(ratios[-1])
        self._widening = np.sqrt(ratios[:-1] / ratio)
        gram, cross = (scores.T * variance) @ scores, scores.T @ working
        if sample.linear:
            rest = working - covariates @ self._start
            self._normal = GaussianGram(gram, cross, float(rest @ rest), (sample.n_rows - sample.n_terms) / ratio)
            self._information = float(variance.sum())
            return
        self._normal = GaussianGram(gram / ratio, cross / ratio, KNOWN_VARIANCE_DF, KNOWN_VARIANCE_DF)
        self._information = float(variance.sum() / ratio)
        columns, is_binomial = np.vstack([covariates.T, scores.T]), isinstance(rows.distribution, Binomial)
        by_row = outcome.copy(), weights / ratio, rows.offset.copy(), variance / ratio
        self._rows = GlmRows(np.ascontiguousarray(columns), *by_row, is_binomial)

    @classmethod
    def after_pilot(
        cls, sample: IndexSample, concentration: float | list[float], side: int, rng: np.random.Generator
    ) -> "IndexPosterior":
        """With the pilot weights from a short chain, which itself has equal pilot weights."""
        size = sample.scores.shape[1]
        first = cls(sample, concentration, np.full(size, 1 / size))
        _, weights, _ = gaussian_chain(first._normal, first._concentration, np.full(PILOT_SWEEPS, float(side)), rng)
        return cls(sample, concentration, weights[PILOT_SWEEPS // 4 :].mean(axis=0))

    def chain(self, signs: Floats, warmup: int, rng: np.random.Generator) -> IndexDraws:
        """One sweep for each of `signs`, the side of 0 that the slope keeps to or 0. The first `warmup` are dropped.

        The chain runs on the likelihood's normal approximation, which is exact for a Gaussian outcome. In the other
        families its draws are then resampled by their importance. If that would waste most, the rows themselves serve.
        """
        beta, weight, sigma = (part[warmup:] for part in gaussian_chain(self._normal, self._concentration, signs, rng))
        noise = rng.standard_normal((len(beta), len(self._start)))
        position = self._start + noise * sigma[:, None] / np.sqrt(self._information)
        if self._distribution.quadratic:
            sigma = sigma / np.sqrt(self.variance_ratio)
        else:
            sigma, importance = np.ones(len(beta)), self._importance(position, beta, weight)
            if 1 / (importance @ importance) >= LEAST_EFFICIENCY * len(beta):
                kept = _resampled_in_order(importance, rng)
                position, beta, weight = position[kept], beta[kept], weight[kept]
            else:
                coef, weight = glm_chain(self._rows, self._start, self._concentration, signs, rng)
                position, beta, weight = coef[warmup:, :-1], coef[warmup:, -1], weight[warmup:]
        # Each covariate takes its own ratio of variances in place of the slope's.
        position, beta = self._start + self._widening * (position - self._start), beta / self._unit
        coef = np.linalg.solve(self._triangle, position.T - self._explained @ (beta * weight.T)).T
        return IndexDraws(beta, weight, coef, sigma)

    def _importance(self, position: Floats, beta: Floats, weight: Floats) -> Floats:
        """Each draw's posterior density over that of the normal approximation, scaled to sum to 1."""
        rows, slopes = self._rows, beta[:, None] * weight
        coef, exact = np.hstack([position, slopes]), np.zeros(len(beta))
        for some in _blocks(len(rows.outcome), CELLS_AT_A_TIME // DRAWS_AT_A_TIME):
            for draws in _blocks(len(coef), DRAWS_AT_A_TIME):
                eta = coef[draws] @ rows.columns[:, some] + rows.offset[some]
                exact[draws] += self._distribution.terms(rows.outcome[some], [eta]).value @ rows.weights[some]
        prior = -(np.vecdot(position, position) + beta**2) / (2 * PRIOR_SD**2)
        squares = self._information * np.sum((position - self._start) ** 2, axis=1)
        normal = slopes @ self._normal.cross - (np.vecdot(slopes @ self._normal.gram, slopes) + squares) / 2
        return special.softmax(exact + prior - normal)


def _blocks(count: int, size: int) -> list[slice]:
    return [slice(first, first + size) for first in range(0, count, size)]


def _glm(sample: IndexSample) -> GlmRegression:
    assert sample.glm
    return sample.glm


def _with_prior_events(regression: GlmRegression, eta: Floats) -> tuple[Floats, Floats]:
    """Each row's outcome and weight, once it has gained as many events, and non-events, as its leverage at `eta`."""
    variance = regression.distribution.terms(regression.outcome, [eta]).information[0][0]
    basis = orthonormal(regression.predictor_columns()[0], variance)
    leverage = np.vecdot(basis, basis) * variance / variance.sum()
    weights = 1 + 2 * leverage * isinstance(regression.distribution, Binomial)
    return (regression.outcome + leverage) / weights, weights


def _variance_ratios(fit: RegressionFit, covariates: Floats) -> Floats:
    """The robust variance over the model's: of some combinations `covariates` (..., column), and then of the slope.

    Each is widened until a normal 95% interval is as wide as that of t on its degrees of freedom.
    """
    if not fit.regression.sampling.robust:
        return np.ones(len(covariates) + 1)
    combinations = np.vstack([covariates, np.eye(covariates.shape[1])[-1]])[:, fit.regression.held[0]]
    robust = fit.coefficients.combine(combinations)
    model = combine(combinations, fit.coef, fit.maximum.covariance, fit.maximum.df)
    with np.errstate(invalid="ignore", divide="ignore"):
        ratios = ((robust.upper - robust.value) / (model.upper - model.value)) ** 2
    return np.where(ratios > 0, ratios, 1)


def _resampled_in_order(importance: Floats, rng: np.random.Generator) -> Ints:
    """Systematic resampling. A draw's copies stay neighbours, so the effective number of draws allows for them."""
    points = (rng.random() + np.arange(len(importance))) / len(importance)
    return np.searchsorted(np.cumsum(importance)[:-1], points)


def plausible_signs(sample: IndexSample) -> list[int]:
    """The sides of 0 on which the slope may have posterior mass. Each can hold a mode that no chain leaves.

    A side is ruled out where its best fit falls short of the other's by more than the weights' prior could make up.
    """
    rows, losses = np.ones(sample.n_rows, dtype=bool), []
    for sign in (1, -1):
        training = TrainingFits(WeightEnsemble((sign,)), sample, rows)
        losses.append(training.plain_fit(SignedSlopes(np.full(len(sample.distinct), float(sign)), np.zeros(1))).loss[0])
    deviance = sample.n_rows * np.log(losses) if sample.linear else 2 * np.array(losses)
    margin = len(sample.twin_group) * np.log(sample.n_rows)
    ruled_out = deviance > deviance[::-1] + margin
    return np.array([1, -1])[~ruled_out].tolist()


def has_converged(found: Convergence) -> bool:
    """Whether every parameter has an R-hat of at most 1.01 and 400 effective draws (Vehtari and others, 2021)."""
    return bool(found.rhat.max() <= MOST_RHAT and found.ess.min() >= FEWEST_EFFECTIVE_DRAWS)


def is_clear(beta: Summary, side: int) -> bool:
    """Whether the slope's interval excludes 0 or, if the prior keeps it to one `side`, the evidence is as strong."""
    return bool(abs(beta.value) > CLEAR_TRUNCATED_SLOPE * beta.sd if side else beta.lower > 0 or beta.upper < 0)


def waic(sample: IndexSample, draws: IndexDraws) -> float:
    """The widely applicable information criterion: -2 sum over the rows of (log mean p - variance of log p).

    Here p is a row's likelihood, and the mean and the variance are over at most `THINNED_DRAWS` draws.
    """
    draws, glm, total = _thinned(draws), _glm(sample), 0.0
    for rows, eta in _predictors(sample, draws):
        pointwise = glm.distribution.terms(glm.outcome[rows], [eta]).value
        if sample.linear:
            variance = draws.sigma[:, None] ** 2
            pointwise = pointwise / variance - np.log(2 * np.pi * variance) / 2
        highest = pointwise.max(axis=0)
        total += np.sum(highest + np.log(np.exp(pointwise - highest).mean(axis=0)) - pointwise.var(axis=0, ddof=1))
    return -2 * total


def expected_outcome(sample: IndexSample, draws: IndexDraws) -> Floats:
    """The posterior mean of each row's expected outcome."""
    chunks = _predictors(sample, _thinned(draws))
    return np.concatenate([_glm(sample).distribution.mean([eta]).mean(axis=0) for _, eta in chunks])


def _thinned(draws: IndexDraws) -> IndexDraws:
    """Evenly spaced draws of all the chains, on one axis."""
    return IndexDraws(*(np.concatenate(part)[:: -(-draws.beta.size // THINNED_DRAWS)] for part in draws))


def _predictors(sample: IndexSample, draws: IndexDraws) -> Iterator[tuple[slice, Floats]]:
    """Some rows at a time, with their linear predictors (draw, row)."""
    glm, slopes = _glm(sample), draws.beta[:, None] * draws.weight
    for rows in _blocks(sample.n_rows, CELLS_AT_A_TIME // len(slopes)):
        yield rows, draws.coef @ glm.columns[rows].T + slopes @ sample.scores[rows].T + glm.offset[rows]
