"""One regression for each feature, a few features at a time."""

from functools import partial
from typing import NamedTuple

import numpy as np

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.linear import residualize
from mixfw.numerics.slopes import OneAtATime, Slopes
from mixfw.numerics.wald import all_zero_p, z_with_p
from mixfw.plugin import Block, Context

# Numbers in each array of a batch: few enough to stay in the processor's cache.
BATCH = 2**15
FITTED, CONSTANT, COLLINEAR, NO_MAXIMUM = range(4)


class Effects(NamedTuple):
    value: Floats
    """(feature, predictor), for one unit of the feature."""
    se: Floats
    score: Floats
    spread: Floats
    status: Ints


def scan(add: OneAtATime, features: Block, ctx: Context) -> Effects:
    """Each feature's effect, with the chunks of features as parallel tasks."""
    means = features.means
    chunks = [
        Block(features.names[chunk], features.values[chunk], means=None if means is None else means[chunk])
        for chunk in features.chunks()
    ]
    return _joined(ctx.map("regressions", partial(scan_block, add), chunks))


def scan_block(add: OneAtATime, features: Block, ctx: Context) -> Effects:
    """The same in one task."""
    step = max(1, BATCH // features.values.shape[1])
    batches = (features.numbers(slice(first, first + step)) for first in range(0, len(features), step))
    return _joined([_effects(add(batch), add.df) for batch in batches])


def _effects(slopes: Slopes, df: float) -> Effects:
    se = np.sqrt(np.diagonal(slopes.covariance, axis1=1, axis2=2))
    status = np.select([slopes.spread == 0, slopes.aliased, np.isnan(se[:, 0])], [CONSTANT, COLLINEAR, NO_MAXIMUM])
    if se.shape[1] == 1:
        score = np.abs(slopes.value / se)[:, 0]
    else:
        score = z_with_p(
            np.array([all_zero_p(*each, df) for each in zip(slopes.value, slopes.covariance, strict=True)])
        )
    return Effects(slopes.value, se, score, slopes.spread, status)


def own_parts(features: Floats, design: Floats) -> Floats:
    """(row, feature): up to a factor, what the design and the other features leave of each."""
    rest = residualize(np.linalg.qr(design)[0], features - features[0])
    lengths = np.linalg.norm(rest, axis=0)
    rest /= np.where(lengths > 0, lengths, 1)
    return rest @ np.linalg.pinv(rest.T @ rest, hermitian=True) * (lengths > 0)


def _joined(parts: list[Effects]) -> Effects:
    return Effects(*map(np.concatenate, zip(*parts, strict=True)))
