"""The step in each feature that its effect is given for."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw.plugin import Problem
from mixfw.plugin.transform import Unit

STEP_NAMES = {"sd": "SD", "iqr": "IQR"}


class Steps(NamedTuple):
    """One entry for each feature."""

    sizes: Floats
    """After the feature's transforms. 1 for a factor."""
    names: list[str]
    """Such as `SD of the natural logarithm`. Empty for a factor."""
    without_spread: list[str]
    """The features that vary, but whose interquartile range is 0. Their step is one unit."""
    quartiles: Floats
    """(2, feature): the first and the third, after the transforms. NaN where the step is no interquartile range."""


def steps_of(problem: Problem, per: str) -> Steps:
    """From the unweighted values of the whole sample, so that subgroups share their steps."""
    names, factors = problem.feature_names, problem.features.levels
    spread, quartiles = np.zeros(len(names)), np.full((2, len(names)), np.nan)
    if per == "sd":
        spread = np.concatenate([np.std(values - values[:, :1], axis=1, ddof=1) for values in _chunks(problem)])
    elif per == "iqr":
        quartiles = np.hstack([np.percentile(values, [25, 75], axis=1) for values in _chunks(problem)])
        spread = quartiles[1] - quartiles[0]
    spread[[place for place, name in enumerate(names) if name in factors]] = 0
    worded, plain = [], Unit()
    for name, own in zip(names, spread > 0, strict=True):
        unit = problem.units.get(name, plain)
        worded.append("" if name in factors else str(unit._replace(step=STEP_NAMES[per]) if own else unit))
    flat = np.flatnonzero((spread == 0) & ~problem.features.constant()) if per != "unit" else ()
    without_spread = [names[at] for at in flat if names[at] not in factors]
    return Steps(np.where(spread > 0, spread, 1), worded, without_spread, np.where(spread > 0, quartiles, np.nan))


def _chunks(problem: Problem) -> Iterable[Floats]:
    whole = problem.whole_sample or problem.features
    return [whole.uncensored.T] if whole.non_detects else map(whole.numbers, whole.chunks())
