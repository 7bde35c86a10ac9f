"""The contrasts that describe the exposure-response surface."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw_bkmr.contrasts import Mixture, contrast_moments
from mixfw_bkmr.likelihood import Conditional, Data, exact

SIGN_PROBABILITY = 0.9


@dataclass(frozen=True)
class Contrasts:
    """h(ends) - h(starts), each (..., feature). `starts` is one point, or as many as `ends`."""

    ends: Floats
    starts: Floats

    def moments(self, fit: Conditional, r: Floats, lambda_h: float) -> tuple[Floats, Floats]:
        ends, starts = (points.reshape(-1, len(r)).T for points in (self.ends, self.starts))
        mean, variance = contrast_moments(fit, r, lambda_h, ends, starts)
        return mean.reshape(self.ends.shape[:-1]), variance.reshape(self.ends.shape[:-1])


def one_at_a_time(values: Floats, others: Floats) -> Floats:
    """Points (feature, ..., feature): each feature in turn takes its `values`, and the rest stay at `others`."""
    values, others = np.broadcast_arrays(values, others)
    own = np.eye(values.shape[-1], dtype=bool).reshape(-1, *[1] * (values.ndim - 1), values.shape[-1])
    return np.where(own, values, others)


def conditional_laws(
    data: Data, wanted: Mapping[str, Contrasts], r: Floats, lambda_h: Floats, sigma2: Floats
) -> dict[str, Mixture]:
    """The law of each contrast given each of some draws."""
    laws = {name: Mixture(*np.zeros((2, len(r), *each.ends.shape[:-1]))) for name, each in wanted.items()}
    for draw in range(len(r)):
        fit = exact(data, r[draw], lambda_h[draw])
        for name, contrasts in wanted.items():
            laws[name].means[draw], variance = contrasts.moments(fit, r[draw], lambda_h[draw])
            laws[name].sds[draw] = np.sqrt(sigma2[draw] * variance)
    return laws


def signs(single: Mixture) -> Floats:
    """The sign that each feature's effect (draw, feature) very probably has, given that the feature is in."""
    counted = (single.sds > 0) | (single.means != 0)
    with np.errstate(invalid="ignore"):
        negative = np.sum(single.below(0), axis=0, where=counted) / counted.sum(axis=0)
    return (negative <= 1 - SIGN_PROBABILITY) * 1.0 - (negative >= SIGN_PROBABILITY)
