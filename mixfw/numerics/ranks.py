"""Scales on which a skewed column is about normal."""

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Floats

ABOUT_NORMAL = 0.985
"""Values that correlate so with their normal scores need none."""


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


def standardised(terms: Floats) -> Floats:
    """Each column with mean 0 and standard deviation 1. A constant becomes 0."""
    return (terms - terms.mean(axis=0)) / np.where(np.ptp(terms, axis=0) > 0, terms.std(axis=0), np.inf)
