"""Features to scores, and the levels at which all are set together."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw.numerics.quantiles import quantile_cuts, quantile_scores

MOST_DISTINCT_LEVELS = 9


@dataclass(frozen=True)
class Scoring:
    cuts: Floats | None
    """(feature, cut), padded with NaN; None leaves the features as they are."""
    levels: Floats

    @classmethod
    def by_quantiles(cls, features: Floats, groups: int) -> Self:
        cuts = quantile_cuts(features, groups)
        useful = (cuts > features.min(axis=0)[:, None]) & (cuts < features.max(axis=0)[:, None])
        useful[:, 1:] &= np.diff(cuts) > 0
        return cls.by_cuts(np.sort(np.where(useful, cuts, np.nan)))

    @classmethod
    def by_cuts(cls, cuts: Floats) -> Self:
        return cls(cuts, np.arange(cuts.shape[1] + 1))

    @classmethod
    def unscored(cls, features: Floats) -> Self:
        distinct = np.unique(features)
        few = len(distinct) <= MOST_DISTINCT_LEVELS
        return cls(None, distinct if few else np.unique(np.percentile(features, [25, 50, 75])))

    def __call__(self, features: Floats) -> Floats:
        return features if self.cuts is None else quantile_scores(features, self.cuts)
