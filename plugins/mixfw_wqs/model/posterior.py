"""The posterior of `bwqs`: the sampler's coordinates, its draws in the data's own, and their summaries."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.distributions import Binomial
from mixfw.numerics.mcmc import Convergence, Summary
from mixfw_wqs.model.ensemble import TrainingFits, WeightEnsemble
from mixfw_wqs.model.sample import IndexSample, orthonormal
from mixfw_wqs.model.sampler import GaussianGram, GlmRows, gaussian_chain, glm_chain

THINNED_DRAWS = 2000
ROWS_AT_A_TIME = 1000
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
        coefs = {f"coef[{name}]": self.coef[..., place] for place, name in enumerate(sample.terms)}
        return {"beta": self.beta} | weights | coefs | ({"sigma": self.sigma} if sample.linear else {})


class IndexPosterior:
    """link(mean outcome) = covariates + offset + beta * index, with Dirichlet weights (Colicino and others, 2020).

    A Gaussian model has flat priors on its coefficients and on log sigma. The other families' coefficients are
    N(0, 100²) on standardised, orthogonal columns. Raises `NoMaximum` where the covariates separate the outcome.
    """

    def __init__(self, sample: IndexSample, concentration: float | list[float]) -> None:
        self._concentration = np.full(sample.scores.shape[1], concentration, dtype=float)
        null = sample.fit()
        eta = sample.columns @ null.coef + sample.offset
        variance = np.full(len(eta), sample.distribution.terms(sample.outcome, [eta]).information[0][0])
        covariates = orthonormal(sample.columns, variance)
        projection = covariates.T * variance / variance.sum()
        self._triangle = projection @ sample.columns
        self._explained = projection @ sample.scores
        self._start = self._triangle @ null.coef
        # The slope's prior is per this unit, so that the features' units cannot matter.
        self._unit = float(np.sqrt(sample.scores.var(axis=0).mean()))
        self._n_rows, scores = sample.n_rows, (sample.scores - covariates @ self._explained) / self._unit
        self._model: GaussianGram | GlmRows
        if sample.linear:
            rest, df = sample.outcome - eta, float(sample.n_rows - sample.n_terms)
            self._model = GaussianGram(scores.T @ scores, scores.T @ rest, float(rest @ rest), df)
        else:
            columns = np.ascontiguousarray(np.column_stack([covariates, scores]).T)
            is_binomial = isinstance(sample.distribution, Binomial)
            self._model = GlmRows(columns, sample.outcome.copy(), sample.offset.copy(), variance, is_binomial)

    def chain(self, signs: Floats, rng: np.random.Generator) -> IndexDraws:
        """One sweep for each of `signs`: the side of 0 that the slope keeps to, or 0."""
        if isinstance(self._model, GaussianGram):
            beta, weight, sigma = gaussian_chain(self._model, self._concentration, signs, rng)
            noise = rng.standard_normal((len(signs), len(self._start))) * sigma[:, None] / np.sqrt(self._n_rows)
            position = self._start + noise
        else:
            coef, weight = glm_chain(self._model, self._start, self._concentration, signs, rng)
            position, beta, sigma = coef[:, :-1], coef[:, -1], np.ones(len(signs))
        beta = beta / self._unit
        coef = np.linalg.solve(self._triangle, position.T - self._explained @ (beta * weight.T)).T
        return IndexDraws(beta, weight, coef, sigma)


def plausible_signs(sample: IndexSample) -> list[int]:
    """The sides of 0 on which the slope may have posterior mass. Each can hold a mode that no chain leaves.

    A side is ruled out where its best fit falls short of the other's by more than the weights' prior could make up.
    """
    rows, losses = np.ones(sample.n_rows, dtype=bool), []
    for sign in (1, -1):
        training = TrainingFits(WeightEnsemble((sign,)), sample, rows)
        losses.append(training.fit(np.ones((1, sample.n_rows)), training.start()).loss[0])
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
    draws, total = _thinned(draws), 0.0
    for rows, eta in _predictors(sample, draws):
        pointwise = sample.distribution.terms(sample.outcome[rows], [eta]).value
        if sample.linear:
            variance = draws.sigma[:, None] ** 2
            pointwise = pointwise / variance - np.log(2 * np.pi * variance) / 2
        total += np.sum(special.logsumexp(pointwise, axis=0) - np.log(len(eta)) - pointwise.var(axis=0, ddof=1))
    return -2 * total


def expected_outcome(sample: IndexSample, draws: IndexDraws) -> Floats:
    """The posterior mean of each row's expected outcome."""
    chunks = _predictors(sample, _thinned(draws))
    return np.concatenate([sample.distribution.mean([eta]).mean(axis=0) for _, eta in chunks])


def _thinned(draws: IndexDraws) -> IndexDraws:
    """Evenly spaced draws of all the chains, on one axis."""
    return IndexDraws(*(np.concatenate(part)[:: -(-draws.beta.size // THINNED_DRAWS)] for part in draws))


def _predictors(sample: IndexSample, draws: IndexDraws) -> Iterator[tuple[Ints, Floats]]:
    """Some rows at a time, with their linear predictors (draw, row)."""
    slopes = draws.beta[:, None] * draws.weight
    for rows in np.array_split(np.arange(sample.n_rows), -(-sample.n_rows // ROWS_AT_A_TIME)):
        yield rows, draws.coef @ sample.columns[rows].T + slopes @ sample.scores[rows].T + sample.offset[rows]
