"""The posterior of `bwqs`: the sampler's coordinates, its draws in the data's own, and their summaries."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.distributions import Binomial
from mixfw_wqs.model.ensemble import Ensemble, Training
from mixfw_wqs.model.sample import Sample, orthonormal
from mixfw_wqs.model.sampler import Quadratic, Rows, gaussian_chain, glm_chain

THINNED_DRAWS = 2000
ROWS_AT_A_TIME = 1000


class Draws(NamedTuple):
    """Each array starts with the axis `draw`, or with `chain` and `draw`."""

    beta: Floats
    weight: Floats
    coef: Floats
    sigma: Floats
    """1 in a family that has none."""


class Posterior:
    def __init__(self, sample: Sample, concentration: Floats) -> None:
        """Raises `NoMaximum` where the covariates alone separate the outcome."""
        self._concentration = concentration
        null = sample.regression.fit()
        eta = sample.design @ null.coef + sample.offset
        variance = np.broadcast_to(sample.family.terms(sample.outcome, [eta]).information[0][0], len(eta)).copy()
        covariates = orthonormal(sample.design, variance)
        projection = covariates.T * variance / variance.sum()
        self._triangle = projection @ sample.design
        self._explained = projection @ sample.scores
        self._start = self._triangle @ null.coef
        scores = sample.scores - covariates @ self._explained
        # The slope's prior is per this unit, so that the features' own cannot matter.
        self._unit = float(np.sqrt(sample.scores.var(axis=0).mean()))
        self._n_rows, self._model = sample.n_rows, self._reduced(sample, covariates, scores / self._unit, eta, variance)

    @staticmethod
    def _reduced(sample: Sample, covariates: Floats, scores: Floats, eta: Floats, variance: Floats) -> Quadratic | Rows:
        if sample.linear:
            rest = sample.outcome - eta
            return Quadratic(
                scores.T @ scores, scores.T @ rest, float(rest @ rest), sample.n_rows - sample.n_terms + 0.0
            )
        columns = np.ascontiguousarray(np.column_stack([covariates, scores]).T)
        return Rows(columns, sample.outcome.copy(), sample.offset.copy(), variance, isinstance(sample.family, Binomial))

    def chain(self, signs: Floats, rng: np.random.Generator) -> Draws:
        """One sweep for each of `signs`: the side of 0 that the slope keeps to, or 0."""
        if isinstance(self._model, Quadratic):
            beta, weight, sigma = gaussian_chain(self._model, self._concentration, signs, rng)
            noise = rng.standard_normal((len(signs), len(self._start))) * sigma[:, None] / np.sqrt(self._n_rows)
            position = self._start + noise
        else:
            coef, weight = glm_chain(self._model, self._start, self._concentration, signs, rng)
            position, beta, sigma = coef[:, :-1], coef[:, -1], np.ones(len(signs))
        beta = beta / self._unit
        coef = np.linalg.solve(self._triangle, position.T - self._explained @ (beta * weight.T)).T
        return Draws(beta, weight, coef, sigma)


def plausible_signs(sample: Sample) -> list[int]:
    """The sides of 0 on which the slope may have posterior mass. Each can hold a mode that no chain leaves.

    A side is ruled out where its best fit falls short of the other's by more than the weights' prior could make up.
    """
    rows, losses = np.ones(sample.n_rows, dtype=bool), []
    for sign in (1, -1):
        training = Training(Ensemble((sign,)), sample, rows)
        losses.append(training.fit(np.ones((1, sample.n_rows)), training.start()).loss[0])
    deviance = sample.n_rows * np.log(losses) if sample.linear else 2 * np.array(losses)
    margin = sample.n_features * np.log(sample.n_rows)
    return [
        sign for sign, own, other in zip((1, -1), deviance, deviance[::-1], strict=True) if not own > other + margin
    ]


def waic(sample: Sample, draws: Draws) -> float:
    """On the scale of deviance."""
    draws, total = _thinned(draws), 0.0
    for rows, eta in _predictors(sample, draws):
        pointwise = sample.family.terms(sample.outcome[rows], [eta]).value
        if sample.linear:
            variance = draws.sigma[:, None] ** 2
            pointwise = pointwise / variance - np.log(2 * np.pi * variance) / 2
        total += np.sum(special.logsumexp(pointwise, axis=0) - np.log(len(eta)) - pointwise.var(axis=0, ddof=1))
    return -2 * total


def expected_outcome(sample: Sample, draws: Draws) -> Floats:
    return np.concatenate([sample.family.mean([eta]).mean(axis=0) for _, eta in _predictors(sample, _thinned(draws))])


def _thinned(draws: Draws) -> Draws:
    """Evenly spaced draws of all the chains, on one axis."""
    return Draws(*(np.concatenate(part)[:: -(-draws.beta.size // THINNED_DRAWS)] for part in draws))


def _predictors(sample: Sample, draws: Draws) -> Iterator[tuple[Ints, Floats]]:
    """Some rows at a time, with their linear predictors (draw, row)."""
    slopes = draws.beta[:, None] * draws.weight
    for rows in np.array_split(np.arange(sample.n_rows), -(-sample.n_rows // ROWS_AT_A_TIME)):
        yield rows, draws.coef @ sample.design[rows].T + slopes @ sample.scores[rows].T + sample.offset[rows]
