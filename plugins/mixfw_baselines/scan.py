"""One regression for each feature, a few features at a time."""

from typing import NamedTuple

import numpy as np

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.linear import ALIASED, left_by
from mixfw.numerics.wald import all_zero_p, z_with_p
from mixfw.plugin import Block, Context
from mixfw_baselines.rows import Rows
from mixfw_baselines.slopes import Adjuster, Slopes, slopes_for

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


class Scanner:
    def __init__(self, rows: Rows) -> None:
        self.shares, self.adjusted = rows.weights / len(rows.weights), Adjuster(rows)
        self.slopes = slopes_for(rows, self.adjusted)
        self.df = rows.sampling.df if rows.sampling.robust else self.slopes.df

    def scan(self, features: Block, ctx: Context) -> Effects:
        means = features.means
        chunks = [
            Block(features.names[chunk], features.values[chunk], means=None if means is None else means[chunk])
            for chunk in features.chunks()
        ]
        return _joined(ctx.map("regressions", self.of_block, chunks))

    def of_block(self, features: Block, ctx: Context) -> Effects:
        step = max(1, BATCH // len(self.shares))
        batches = (features.numbers(slice(first, first + step)) for first in range(0, len(features), step))
        return _joined([self._of_batch(batch) for batch in batches])

    def _of_batch(self, values: Floats) -> Effects:
        centred = values - values[:, :1]  # exactly 0 for a constant, whose mean may be rounded
        centred -= (centred @ self.shares)[:, None]
        adjusted = self.adjusted(centred)
        spread, rest = np.sqrt(centred**2 @ self.shares), np.sqrt(adjusted**2 @ self.shares)
        found = Slopes.missing(len(values), self.slopes.predictors)
        if (free := rest > ALIASED * spread).any():
            found.value[free], found.covariance[free] = self.slopes(adjusted[free] / rest[free, None])
        se = np.sqrt(np.diagonal(found.covariance, axis1=1, axis2=2))
        status = np.where(free, np.where(np.isnan(se[:, 0]), NO_MAXIMUM, FITTED), np.where(spread, COLLINEAR, CONSTANT))
        return Effects(found.value / rest[:, None], se / rest[:, None], self._score(found, se), spread, status)

    def _score(self, slopes: Slopes, se: Floats) -> Floats:
        if self.slopes.predictors == 1:
            return np.abs(slopes.value / se)[:, 0]
        return z_with_p(np.array([all_zero_p(*each, self.df) for each in zip(*slopes, strict=True)]))


def own_parts(features: Floats, design: Floats) -> Floats:
    """(row, feature): up to a factor, what the design and the other features leave of each."""
    rest = left_by(np.linalg.qr(design)[0], features - features[0])
    lengths = np.linalg.norm(rest, axis=0)
    rest /= np.where(lengths > 0, lengths, 1)
    return rest @ np.linalg.pinv(rest.T @ rest, hermitian=True) * (lengths > 0)


def _joined(parts: list[Effects]) -> Effects:
    return Effects(*map(np.concatenate, zip(*parts, strict=True)))
