"""The test of an index that was learned and fitted on the same rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw.numerics.linear import independent_columns, least_squares
from mixfw_wqs.holdout import Holdout, Split
from mixfw_wqs.sample import Sample


@dataclass(frozen=True)
class PermutationTest:
    """Permutes what the covariates leave of a Gaussian outcome or, in other families, of the scores."""

    holdout: Holdout
    sample: Sample
    residuals: Floats

    @classmethod
    def of(cls, holdout: Holdout, sample: Sample) -> Self:
        design = sample.design[:, independent_columns(sample.design)]
        if sample.linear:
            return cls(holdout, sample, least_squares(design, sample.outcome - sample.offset).residuals)
        return cls(holdout, sample, sample.scores - design @ np.linalg.lstsq(design, sample.scores)[0])

    def permuted_statistic(self, rng: np.random.Generator) -> Floats:
        sample, order = self.sample, np.arange(self.sample.n_rows)
        for stratum in sample.factors.T[: sample.n_strata] > 0:
            order[stratum] = rng.permutation(order[stratum])
        change = self.residuals[order] - self.residuals
        if sample.linear:
            sample = replace(sample, regression=replace(sample.regression, outcome=sample.outcome + change))
        else:
            sample = replace(sample, scores=sample.scores + change)
        return self.statistic(self.holdout.fit(sample, np.ones(sample.n_rows, dtype=bool), rng))

    def statistic(self, split: Split) -> Floats:
        """For each stratum: the slope (Gaussian) or its t, in the index's direction. NaN where the fit failed."""
        sample, regression = self.sample, split.regression
        if isinstance(regression, str):
            return np.full(sample.n_strata, np.nan)
        slopes = sample.n_terms + np.arange(sample.n_strata)
        value = np.where(regression.estimable[0, slopes], regression.coef[0, slopes], np.nan)
        if not sample.linear:
            value /= np.sqrt(np.diagonal(regression.covariance)[slopes])
        return np.where(split.learned.empty_share[0, 0] == 1, 0, self.holdout.ensemble.signs[0] * value)


def one_sided_p(observed: Floats, permuted: Floats) -> Floats:
    """A permutation whose fit failed counts as reaching the observed statistic."""
    return (1 + np.sum(~(permuted < observed), axis=0)) / (1 + len(permuted))
