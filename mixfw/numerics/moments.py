"""The estimates that describe a table, whether it is real or drawn."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from mixfw.numerics.arrays import Floats


@dataclass(frozen=True)
class Moments:
    """Of each column, over the values present. NaN where they are too few or, for the skewness, all equal."""

    mean: Floats
    sd: Floats
    skewness: Floats

    @classmethod
    def of(cls, columns: list[Floats]) -> Self:
        """From columns that may hold NaN."""
        return cls(*np.array([_moments(values) for values in columns]).reshape(-1, 3).T)


def _moments(values: Floats) -> tuple[float, float, float]:
    present = values[np.isfinite(values)].astype(float)
    if present.size < 2 or np.ptp(present) == 0:
        return (present[0] if present.size else np.nan), (0 if present.size > 1 else np.nan), np.nan
    with np.errstate(all="ignore"):
        mean, sd = present.mean(), present.std(ddof=1)
        scores = (present - mean) / sd
        return mean, sd, np.mean(scores * scores * scores)


def spearman(columns: list[Floats]) -> Floats:
    """For each pair, the correlation of mid-ranks among the rows that have both."""
    return pd.DataFrame(dict(enumerate(columns)), dtype=float).corr("spearman").to_numpy(copy=True)
