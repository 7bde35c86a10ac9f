"""Scales on which a skewed column is about normal, and the terms that adjust for it on them."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Floats

ABOUT_NORMAL = 0.985
"""Values that correlate so with their normal scores need none."""
LINE, SQUARE, RAW = range(3)
LIGHT_TAILS = 2.5
"""A column with a kurtosis under this serves as it is, since normal scores would only give its ends more weight."""
MOST_CODES = 7
ROWS_PER_TERM = 4
"""Terms that only adjust enter a regression while there are so many rows, or events, for each term."""
FEWEST_AT_FLOOR, LEAST_SHARE_AT_FLOOR, FLOOR_OVER_OTHERS = 10, 0.05, 3


def normal_scores(values: Floats) -> Floats:
    """Φ⁻¹((rank - 1/2) / n) for each value. Tied values share the score of their mean rank."""
    _, position, counts = np.unique(values, return_inverse=True, return_counts=True)
    return special.ndtri((counts.cumsum() - counts / 2) / len(values))[position]


def near_normal(values: Floats) -> Floats:
    """The values themselves or their logarithms, whichever are more normal; or their normal scores, if neither is.

    Scores carry the sampling error of the ranks, and so adjust for a column less exactly than its true scale does.
    """
    if not np.ptp(values):
        return values
    scores, scales = normal_scores(values), [values, *([np.log(values)] if values.min() > 0 else [])]
    closeness = np.corrcoef([scores, *scales])[0, 1:]
    return scales[closeness.argmax()] if closeness.max() > ABOUT_NORMAL else scores


def has_floor(values: Floats) -> bool:
    """Whether a column of many values has a pile at its lowest, several times as tall as that of any other value."""
    if np.count_nonzero(values == values.min()) < max(FEWEST_AT_FLOOR, LEAST_SHARE_AT_FLOOR * len(values)):
        return False
    at_floor, *others = np.unique(values, return_counts=True)[1].tolist()
    return len(others) > MOST_CODES and at_floor >= FLOOR_OVER_OTHERS * max(others)


def standardised(terms: Floats) -> Floats:
    """Each column with mean 0 and standard deviation 1. A constant becomes 0."""
    return (terms - terms.mean(axis=0)) / np.where(np.ptp(terms, axis=0) > 0, terms.std(axis=0), np.inf)


def curve_terms(values: Floats) -> Iterator[tuple[int, Floats]]:
    """Standardised terms that together follow most smooth effects of a column, each with its kind.

    They are its `LINE` on a scale where it is about normal, that line's `SQUARE`, and what is left of its `RAW` values.
    """
    distinct = len(np.unique(values))
    serves_as_it_is = distinct <= MOST_CODES or np.mean(np.square(standardised(values)) ** 2) < LIGHT_TAILS
    normal = values if serves_as_it_is else near_normal(values)
    if distinct > 1:
        yield LINE, (line := standardised(normal))
    if distinct > 2:
        yield SQUARE, (square := _without(line**2, line))
    if normal is not values:
        yield RAW, _without(values, line, square)


def _without(values: Floats, *terms: Floats) -> Floats:
    """What uncorrelated, standardised terms leave of the values."""
    return standardised(values - sum(values @ term / len(term) * term for term in terms))
