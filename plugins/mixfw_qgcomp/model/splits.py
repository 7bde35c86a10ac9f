"""Partial effects: some rows choose each feature's sign, and the others estimate the summed effect of each sign.

One split is unbiased for the effects of the features that it happened to choose, but chance decides much of it. So the
estimate is the mean over many splits. Its variance is at most the mean of their variances, whatever their correlation,
and that bound is the variance reported.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mixfw.numerics.arrays import Bools, Floats
from mixfw.numerics.likelihood import NoMaximum
from mixfw.numerics.wald import Estimate
from mixfw.plugin import Context, FitError
from mixfw_qgcomp.model.inference import fit_models
from mixfw_qgcomp.model.outcome import OutcomeModel

MOST_FAILED = 0.5


class PartialEffects(NamedTuple):
    """Of one split, or of several together."""

    positive_share: Floats
    """For each feature, the share of the splits in which its sign was positive."""
    sums: Estimate
    """For the positive and the negative features. NaN for a sign that no feature had in any split."""
    splits: int


def partial_effects(model: OutcomeModel, trainings: Sequence[Bools], replicates: int, ctx: Context) -> PartialEffects:
    """Over the splits, each given by its training rows. One in which a side has no estimate is dropped with a warning.

    In a split where no feature has some sign, the sum for that sign is exactly 0.
    """
    attempt = partial(_attempt, model, replicates)
    attempts = [attempt(trainings[0], ctx)] if len(trainings) == 1 else ctx.map("splits", attempt, trainings)
    each = [own for own in attempts if isinstance(own, PartialEffects)]
    if faults := [own for own in attempts if isinstance(own, str)]:
        count = f"{len(faults)} of the {len(attempts)} splits"
        if len(faults) > MOST_FAILED * len(attempts):
            raise FitError(faults[0] if len(attempts) == 1 else f"in {count}, {faults[0]}")
        ctx.warn(f"In {count} a side had no estimate, as when it lacks a rare level. Partial effects use the others.")
    parts = [np.broadcast_arrays(own.sums.value, own.sums.se, own.sums.df) for own in each]
    values, errors, df = np.swapaxes(parts, 0, 1)
    has_features = np.where((errors > 0).any(axis=0), 1, np.nan)
    # As the variances are averaged, so are the inverses of their degrees of freedom.
    with np.errstate(divide="ignore", invalid="ignore"):
        mean_df = np.sum(errors**2, axis=0) / np.sum(errors**2 / df, axis=0)
    sums = Estimate(values.mean(axis=0) * has_features, np.sqrt(np.mean(errors**2, axis=0)) * has_features, mean_df)
    return PartialEffects(np.mean([own.positive_share for own in each], axis=0), sums, len(each))


def _attempt(model: OutcomeModel, replicates: int, training: Bools, ctx: Context) -> PartialEffects | str:
    """One split, or why it has no estimate."""
    columns, effects = np.arange(len(model.design.terms)), model.effects()  # in a two-part model, the count part
    first, second = model.take(np.flatnonzero(training)), model.take(np.flatnonzero(~training))
    if first.lacks_events() or second.lacks_events():
        return "one side of `split` has no events. Change the share or the seed."
    try:
        is_positive = effects @ first.regression.fit().coef[columns] > 0
        coef = fit_models(second, {}, replicates, ctx, "split bootstrap").parameters[columns]
    except NoMaximum as failure:
        return f"on one side of `split`, {failure}"
    return PartialEffects(1.0 * is_positive, coef.combine(np.array([is_positive, ~is_positive]) @ effects), 1)
