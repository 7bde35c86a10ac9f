"""Features to scores, and the levels at which all are set together."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw.numerics.quantiles import quantile_cuts, quantile_scores
from mixfw.plugin import InputError, Problem, listing
from mixfw_qgcomp.options import QgcompOptions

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

    def together(self, features: int) -> Floats:
        """(level, feature): every score at each level."""
        return np.outer(self.levels, np.ones(features))


def scoring_for(options: QgcompOptions, problem: Problem) -> Scoring:
    if isinstance(options.breaks, dict):
        return Scoring.by_cuts(_cuts_by_feature(options.breaks, problem.feature_names))
    if options.breaks is not None:
        return Scoring.by_cuts(np.tile(options.breaks, (len(problem.features), 1)))
    if options.q is None:
        return Scoring.unscored(problem.reference_matrix)
    return Scoring.by_quantiles(problem.reference_matrix, options.q)


def _cuts_by_feature(breaks: Mapping[str, list[float]], features: list[str]) -> Floats:
    if unknown := [name for name in breaks if name not in features]:
        raise InputError(f"{listing(unknown)} is not a feature. The features are {listing(features)}.", "breaks")
    if absent := [name for name in features if name not in breaks]:
        raise InputError(f"there are no cuts for {listing(absent)}. Give every feature a list.", "breaks")
    if len({len(cuts) for cuts in breaks.values()}) > 1:
        raise InputError("the lists differ in length. Give every feature the same number of cuts.", "breaks")
    return np.array([breaks[name] for name in features])
