"""Performance measures over the replicates in the first axis, with Monte Carlo errors as in Morris et al. (2019).

A replicate in which a quantity is undefined holds NaN, and does not count for that measure.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from mixfw.numerics.arrays import Bools, Floats


class Measured(NamedTuple):
    value: Floats
    mcse: Floats


def selection_measures(score: Floats, selected: Bools, acts: Bools, null: Bools) -> dict[str, Measured]:
    """All are over (replicate, feature). A feature that is absent, or whose truth is unknown, is neither."""
    found, false = (selected & acts).sum(axis=1), (selected & null).sum(axis=1)
    known = np.where((acts | null).any(axis=1), 1, np.nan)
    return {
        "sensitivity": mean(_ratio(found, acts.sum(axis=1))),
        "specificity": mean(1 - _ratio(false, null.sum(axis=1))),
        "fdr": mean(known * false / np.maximum(found + false, 1)),
        "fwer": proportion(known * (false > 0)),
        "auc": mean(_auc(score, acts, null)),
    }


def effect_measures(estimate: Floats, lower: Floats, upper: Floats, truth: Floats) -> dict[str, Measured]:
    error, (_, spread, count) = estimate - truth, _moments(estimate)
    squares, has_interval = mean(error**2), ~np.isnan(lower) & ~np.isnan(upper)
    rmse = np.sqrt(squares.value)
    return {
        "bias": mean(error),
        "empirical_se": Measured(spread, _ratio(spread, np.sqrt(2 * np.maximum(count - 1, 0)))),
        "rmse": Measured(rmse, _ratio(squares.mcse, 2 * rmse)),
        "coverage": proportion(np.where(has_interval & ~np.isnan(truth), (lower <= truth) & (truth <= upper), np.nan)),
        "power": proportion(np.where(has_interval, (lower > 0) | (upper < 0), np.nan)),
    }


def mean(values: Floats) -> Measured:
    centre, spread, count = _moments(values)
    return Measured(centre, _ratio(spread, np.sqrt(count)))


def proportion(happened: Floats) -> Measured:
    share, _, count = _moments(happened)
    return Measured(share, np.sqrt(_ratio(share * (1 - share), count)))


def _moments(values: Floats) -> tuple[Floats, Floats, Floats]:
    count = np.sum(~np.isnan(values), axis=0)
    with np.errstate(invalid="ignore"):  # an infinite estimate leaves no spread
        centre = _ratio(np.nansum(values, axis=0), count)
        squares = np.sum((values - centre) ** 2, axis=0, where=~np.isnan(values))
    return centre, np.sqrt(_ratio(squares, count - 1)), count


def _ratio(above: Floats, below: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        return above / np.where(below > 0, below, np.nan)


def _auc(score: Floats, acts: Bools, null: Bools) -> Floats:
    """The chance that a feature that acts outscores one that does not. Ties count half, and NaN is the lowest."""
    ranks = pd.DataFrame(np.where(acts | null, np.where(np.isnan(score), -np.inf, score), np.nan)).rank(axis=1)
    n_acting = acts.sum(axis=1)
    wins = np.sum(ranks.to_numpy(), axis=1, where=acts) - n_acting * (n_acting + 1) / 2
    return _ratio(wins, n_acting * null.sum(axis=1))
