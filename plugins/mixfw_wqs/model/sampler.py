"""The Markov chain of `bwqs`.

The covariates are orthogonal with unit mean square, and the scores have them regressed out, so that every update
moves along a line on which the others matter little.
"""

from typing import NamedTuple

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw.numerics.jit import compiled

PRIOR_SD = 100.0
SLICE_WIDTH = 8.0
"""In standard deviations. A slice is found by shrinking a window alone, which is valid for any fixed width."""


class GaussianGram(NamedTuple):
    """A Gaussian model, as the Gram matrix of what the covariates leave of the scores and the outcome."""

    gram: Floats
    cross: Floats
    squares: float
    df: float


class GlmRows(NamedTuple):
    """A binomial or Poisson model."""

    columns: Floats
    """(column, row): the covariates, then the scores."""
    outcome: Floats
    weights: Floats
    """What multiplies each row's log likelihood."""
    offset: Floats
    variance: Floats
    """Each row's variance in a rough fit, from which the slices take their widths."""
    binomial: bool


@compiled
def gaussian_chain(
    model: GaussianGram, concentration: Floats, signs: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """The slopes, weights and residual sds of one sweep for each of `signs`, which hold the slope's side or 0."""
    size, nothing = len(concentration), np.empty(0)
    log_weight = _dispersed_start(concentration, rng)
    betas, weights, sigmas = np.empty(len(signs)), np.empty((len(signs), size)), np.empty(len(signs))
    variance, pull = model.squares / model.df, np.empty(size)
    for sweep, sign in enumerate(signs):
        weight = np.exp(log_weight)
        for j in range(size):
            pull[j] = _dot(model.gram[j], weight)
        spread, cross = _dot(pull, weight), _dot(model.cross, weight)
        beta = _signed_normal(cross / spread, np.sqrt(variance / spread), sign, rng)
        variance = (model.squares - 2 * beta * cross + beta * beta * spread) / rng.chisquare(model.df)
        for j in range(size):
            k = _partner(j, size, rng)
            slope = beta * (model.cross[j] - model.cross[k] - beta * (pull[j] - pull[k])) / variance
            curvature = beta * beta * (model.gram[j, j] + model.gram[k, k] - 2 * model.gram[j, k]) / variance
            line = LogLine(slope, curvature, nothing, nothing, nothing, nothing, False)
            moved = _trade(line, log_weight, concentration, j, k, rng)
            for i in range(size):
                pull[i] += moved * (model.gram[j, i] - model.gram[k, i])
        betas[sweep], sigmas[sweep] = beta, np.sqrt(variance)
        for j in range(size):
            weights[sweep, j] = np.exp(log_weight[j])
    return betas, weights, sigmas


@compiled
def glm_chain(
    model: GlmRows, start: Floats, concentration: Floats, signs: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The coefficients (the covariates' from `start`, then the slope) and weights of one sweep for each of `signs`."""
    size, n_terms, n_rows = len(concentration), len(start), len(model.outcome)
    log_weight = _dispersed_start(concentration, rng)
    coef, eta, direction = np.zeros(n_terms + 1), model.offset.copy(), np.empty(n_rows)
    for term in range(n_terms):
        coef[term] = start[term]
        _add(eta, start[term], model.columns[term])
    coefs, weights = np.empty((len(signs), n_terms + 1)), np.empty((len(signs), size))
    for sweep, sign in enumerate(signs):
        for term in range(n_terms + 1):
            for row in range(n_rows):
                direction[row] = model.columns[term, row] if term < n_terms else 0.0
            for j in range(size if term == n_terms else 0):
                _add(direction, np.exp(log_weight[j]), model.columns[n_terms + j])
            pull, precision = -coef[term] / PRIOR_SD**2, 1 / PRIOR_SD**2
            line = LogLine(pull, precision, eta, direction, model.outcome, model.weights, model.binomial)
            moved = _shift(line, model.variance, coef[term], sign if term == n_terms else 0.0, rng)
            coef[term] += moved
            _add(eta, moved, direction)
        for j in range(size):
            k = _partner(j, size, rng)
            for row in range(n_rows):
                direction[row] = coef[-1] * (model.columns[n_terms + j, row] - model.columns[n_terms + k, row])
            line = LogLine(0.0, 0.0, eta, direction, model.outcome, model.weights, model.binomial)
            _add(eta, _trade(line, log_weight, concentration, j, k, rng), direction)
        for term in range(n_terms + 1):
            coefs[sweep, term] = coef[term]
        for j in range(size):
            weights[sweep, j] = np.exp(log_weight[j])
    return coefs, weights


class LogLine(NamedTuple):
    """The log posterior after a step t: slope t - curvature t² / 2, plus the likelihood at eta + t direction."""

    slope: float
    curvature: float
    eta: Floats
    direction: Floats
    outcome: Floats
    weights: Floats
    binomial: bool


@compiled
def _log_density(line: LogLine, step: float) -> float:
    total, product = step * (line.slope - line.curvature * step / 2), 1.0
    for row in range(len(line.eta)):
        eta, weight = line.eta[row] + step * line.direction[row], line.weights[row]
        if not line.binomial:
            total += weight * (line.outcome[row] * eta - np.exp(eta))
            continue
        total += weight * (line.outcome[row] * eta - max(eta, 0.0))
        factor = 1 + np.exp(-abs(eta))
        if weight != 1:
            total -= weight * np.log(factor)
            continue
        # Factors between 1 and 2 are multiplied, so that hundreds of rows share one logarithm.
        product *= factor
        if product > 1e300:
            total, product = total - np.log(product), 1.0
    return total - np.log(product)


@compiled
def _shift(line: LogLine, variance: Floats, current: float, sign: float, rng: np.random.Generator) -> float:
    """Slice-sample the step of one coefficient, which keeps to the side `sign`."""
    information = line.curvature
    for row in range(len(variance)):
        information += variance[row] * line.direction[row] ** 2
    width = SLICE_WIDTH / np.sqrt(information)
    level, left = _log_density(line, 0.0) - rng.standard_exponential(), -width * rng.random()
    right = left + width
    while right - left > 1e-12 * width:
        step = left + (right - left) * rng.random()
        if sign * (current + step) >= 0 and _log_density(line, step) >= level:
            return step
        left, right = (step, right) if step < 0 else (left, step)
    return 0.0


@compiled
def _trade(line: LogLine, log_weight: Floats, concentration: Floats, j: int, k: int, rng: np.random.Generator) -> float:
    """Slice-sample how two features divide their weight, and return what j gains.

    On the scale of log odds the Dirichlet density is bounded, however small its concentration.
    """
    current = log_weight[j] - log_weight[k]
    log_total, before = log_weight[j] + np.logaddexp(0.0, -current), np.exp(log_weight[j])
    width = SLICE_WIDTH / min(concentration[j], concentration[k], 1.0)
    level = _log_density(line, 0.0) - rng.standard_exponential()
    level -= concentration[j] * np.logaddexp(0.0, -current) + concentration[k] * np.logaddexp(0.0, current)
    left = current - width * rng.random()
    right = left + width
    while right - left > 1e-12 * width:
        odds = left + (right - left) * rng.random()
        log_share, log_rest = -np.logaddexp(0.0, -odds), -np.logaddexp(0.0, odds)
        gain = np.exp(log_total + log_share) - before
        if _log_density(line, gain) + concentration[j] * log_share + concentration[k] * log_rest >= level:
            log_weight[j], log_weight[k] = log_total + log_share, log_total + log_rest
            return gain
        left, right = (odds, right) if odds < current else (left, odds)
    return 0.0


@compiled
def _signed_normal(mean: float, sd: float, sign: float, rng: np.random.Generator) -> float:
    """A normal draw on the side `sign` of 0. Where that side is a tail, by Robert's exponential envelope."""
    edge = -sign * mean / sd
    while edge <= 0:
        draw = mean + sd * rng.standard_normal()
        if sign * draw >= 0:
            return draw
    rate = (edge + np.sqrt(edge * edge + 4)) / 2
    while True:
        excess = rng.standard_exponential() / rate
        if not rng.standard_exponential() < (edge + excess - rate) ** 2 / 2:
            return sign * sd * excess


@compiled
def _dispersed_start(concentration: Floats, rng: np.random.Generator) -> Floats:
    """The logarithms of dispersed weights to start from."""
    draws, total = np.empty(len(concentration)), 0.0
    for j in range(len(draws)):
        draws[j] = concentration[j] * rng.standard_exponential()
        total += draws[j]
    for j in range(len(draws)):
        draws[j] = np.log(draws[j] / total)
    return draws


@compiled
def _partner(j: int, size: int, rng: np.random.Generator) -> int:
    return (j + 1 + int((size - 1) * rng.random())) % size


@compiled
def _dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for j in range(len(left)):
        total += left[j] * right[j]
    return total


@compiled
def _add(target: Floats, factor: float, source: Floats) -> None:
    for j in range(len(target)):
        target[j] += factor * source[j]
