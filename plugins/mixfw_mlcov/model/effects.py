"""Effect sizes in the pharmacometrician's usual forms, and the shrinkage of individual estimates.

A parameter P goes with a positive amount x as P = typical (x / median)^effect, and with any other amount as
P = typical exp(effect (x - median)). A factor's level multiplies P by exp(effect). All are linear in log P.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.regression import Regression
from mixfw.numerics.wald import Estimate


class Effects(NamedTuple):
    """For each term; NaN for one that has no estimate."""

    estimate: Estimate
    curvature_p: Floats
    """The p-value of the term's square, when that is added to the fit."""
    stands_in: Bools
    """For each feature, whether the other discoveries' effects are adjusted for it."""


def centred(values: Floats, is_power: bool, median: float) -> Floats:
    """An amount as it enters the model of log P: 0 at the median."""
    return np.log(values / median) if is_power else values - median


def joint_effects(regression: Regression, terms: Floats, owner: Ints, signal: Ints) -> Effects:
    """The effects of the discoveries, each given all the others.

    The members of a set cannot be told apart, so each has the effect that it would have as the set's only member.
    Beside the other discoveries, a set stands as the one member that fits best. Together its members could give
    another discovery almost exactly, as weight and BMI give height.

    Args:
        regression: That of log P on the forced covariates.
        terms: (subject, term), with the amounts `centred`.
        owner: The index of each term's feature.
        signal: For each feature, the number of its discovery, or 0.
    """
    value, se, df, curvature_p = np.full((4, len(owner)), np.nan)
    stands_in = _representatives(regression, terms, owner, signal)
    for feature in np.flatnonzero(signal):
        own, others = owner == feature, (stands_in & (signal != signal[feature]))[owner]
        value[own], se[own], df[own] = _last_slopes(regression, terms[:, others], terms[:, own])
        if len(np.unique(terms[:, own])) > 2:
            square = _last_slopes(regression, terms[:, others | own], terms[:, own] ** 2)
            curvature_p[own] = Estimate(*square).p
    return Effects(Estimate(value, se, df), curvature_p, stands_in)


def _representatives(regression: Regression, terms: Floats, owner: Ints, signal: Ints) -> Bools:
    """The selected features, and of each set the member with the smallest p-value beside those already chosen."""
    sizes = np.bincount(signal)
    chosen = (signal > 0) & (sizes[signal] == 1)

    def p_value(feature: int) -> float:
        p = Estimate(*_last_slopes(regression, terms[:, chosen[owner]], terms[:, owner == feature])).p
        return float(np.nanmin(p, initial=1))

    for number in np.unique(signal[(signal > 0) & ~chosen]):
        chosen[min(np.flatnonzero(signal == number).tolist(), key=p_value)] = True
    return chosen


def _last_slopes(regression: Regression, given: Floats, wanted: Floats) -> Sequence[Floats]:
    """The slopes of `wanted`, their errors and degrees of freedom. NaN for a term that follows from those before it."""
    columns = np.hstack([given, wanted])
    whole = regression.adding(columns, ["a covariate"] * columns.shape[1]).without_aliased_terms()
    held: Bools = whole.held[0]
    if held.sum() >= len(columns):
        return list(np.full((3, wanted.shape[1]), np.nan))
    last = slice(len(held) - wanted.shape[1], None)
    slopes = whole.fit().coefficients.combine(np.eye(len(held))[last, held])
    return [np.where(held[last], part, np.nan) for part in (slopes.value, slopes.se, slopes.df)]


def shrinkage(eta: Floats, omega: float) -> float:
    """1 - sd(eta) / sqrt(omega): how far the individual estimates were drawn toward the typical value.

    `omega` is the variance of the random effect in the population (Savic and Karlsson, 2009).
    """
    return float(1 - eta.std(ddof=1) / np.sqrt(omega))
