"""Each feature's evidence without an ensemble: its z in one fit to all rows."""

from collections.abc import Sequence

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw.plugin import FitError
from mixfw_wqs.ensemble import Ensemble, Training
from mixfw_wqs.sample import Sample
from mixfw_wqs.solver import signed_least_squares, sweep_out


def feature_z(sample: Sample, choices: Sequence[tuple[int, ...]]) -> Floats:
    """(slope, feature): z in the index's direction, under whichever of the `choices` of signs fits best.

    Unlike a weight it is no share of a total, and does not stop at 0. Outside the Gaussian family it is a score
    statistic, from the fit of the covariates alone.
    """
    null = Training(Ensemble(choices[0]), sample, np.ones(sample.n_rows, dtype=bool)).covariates_alone()
    if np.isnan(null.loss[0]):
        raise FitError("the fit of the covariates alone did not converge.")
    z, left = min((_directed_z(null.grams, _by_column(sample, signs)) for signs in choices), key=lambda fit: fit[1])
    if sample.linear:
        z /= np.sqrt(max(left, np.finfo(float).eps * null.loss[0]) / sample.n_rows)
    return z.reshape(-1, len(sample.distinct))[:, sample.owner]


def combined(z: Floats) -> Floats:
    """Over strata, categories or times: the length of the z that are above 0 or, if none is, the highest."""
    return np.where((z > 0).any(axis=0), np.linalg.norm(np.maximum(z, 0), axis=0), z.max(axis=0))


def _by_column(sample: Sample, signs: tuple[int, ...]) -> Floats:
    """A modifier's products have no direction."""
    directed = np.arange(sample.n_slopes) < sample.n_strata
    return np.repeat(np.outer(signs, directed), len(sample.distinct)).astype(float)


def _directed_z(grams: Floats, signs: Floats) -> tuple[Floats, float]:
    """Each column's z given those that the constrained optimum holds, and the loss that those leave."""
    held = signed_least_squares(grams.copy(), signs, np.zeros(1))[0] != 0
    order = np.append(np.argsort(~held, kind="stable"), len(held))
    swept = np.ascontiguousarray(grams[:, order[:, None], order])
    sweep_out(swept, int(held.sum()))
    # A swept column has its slope and that slope's variance here. Any other has its gradient and that one's.
    value, variance, z = swept[0, :-1, -1], swept[0].diagonal()[:-1], np.zeros(len(held))
    z[order[:-1]] = value / np.sqrt(np.where(variance > 0, variance, np.inf))
    return np.where(signs, signs * z, np.abs(z)), float(swept[0, -1, -1])
