"""One regression for each feature, a few features at a time."""

from functools import partial

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw.numerics.slopes import OneAtATime, Slopes
from mixfw.numerics.wald import Estimate, all_zero_p, z_with_p
from mixfw.plugin import Block, Context


def scan(add: OneAtATime, features: Block, ctx: Context) -> Slopes:
    """Each feature's slope when it alone is added to the covariates. Chunks of features are parallel tasks."""
    names, values, means = features.names, features.values, features.means
    chunks = [Block(names[at], values[at], means=None if means is None else means[at]) for at in features.chunks()]
    return _joined(ctx.map("regressions", partial(scan_block, add), chunks))


def scan_block(add: OneAtATime, features: Block, ctx: Context) -> Slopes:
    """As `scan`, in one task."""
    step = max(1, add.batch // features.values.shape[1])
    return _joined([add(features.numbers(slice(first, first + step))) for first in range(0, len(features), step)])


def effects_of(slopes: Slopes) -> Estimate:
    """The slopes as estimates over (predictor, feature). Degrees of freedom that all share are one number."""
    se, known = np.sqrt(np.diagonal(slopes.covariance, axis1=1, axis2=2)), slopes.df[~np.isnan(slopes.df)]
    df = float(known.max(initial=1)) if (known == known[:1]).all() else slopes.df.T
    has_ratio_test = slopes.value.shape[1] == 1 and not np.isnan(slopes.ratio_p).all()
    return Estimate(slopes.value.T, se.T, df, slopes.ratio_p[None] if has_ratio_test else None)


def absolute_z(slopes: Slopes) -> Floats:
    """Each feature's |slope / se| or, over several categories, the z that has the p-value of their joint test."""
    effects = effects_of(slopes)
    if len(effects.value) == 1:
        return np.abs(effects.statistic[0])
    dfs = slopes.df if np.ndim(effects.df) else np.full(len(slopes.df), effects.df)
    wald = np.array([all_zero_p(*each) for each in zip(slopes.value, slopes.covariance, dfs, strict=True)])
    return z_with_p(np.where(np.isnan(slopes.ratio_p), wald, slopes.ratio_p))


def _joined(parts: list[Slopes]) -> Slopes:
    return Slopes(*map(np.concatenate, zip(*parts, strict=True)))
