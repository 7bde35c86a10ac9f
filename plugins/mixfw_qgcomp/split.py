"""Partial effects whose signs come from other rows than their sizes."""

import numpy as np

from mixfw.numerics.arrays import Bools, Floats
from mixfw.numerics.likelihood import NoMaximum
from mixfw.numerics.regression import CoxRegression, Regression
from mixfw.numerics.wald import Estimate
from mixfw.plugin import Column, Context, FitError, InputError
from mixfw_qgcomp.inference import infer
from mixfw_qgcomp.model import OutcomeModel


def given_training_rows(column: Column) -> Bools:
    labels = np.array(column.levels)[column.values.astype(int)] if column.levels else column.values
    training, other = (labels == "1", labels == "0") if column.levels else (labels == 1, labels == 0)
    if not (training | other).all():
        raise InputError(
            f"{column.name} holds {labels[~(training | other)][0]}. Code the training rows 1, and the others 0.",
            "split",
        )
    return training


def random_training_rows(model: OutcomeModel, share: float, rng: np.random.Generator) -> Bools:
    """Whole clusters, where there are any."""
    total = model.regression.sampling.n_units
    return (rng.permutation(total) < round(share * total))[model.regression.sampling.units]


def partial_effects(
    model: OutcomeModel, slopes: Floats, training: Bools, replicates: int, ctx: Context
) -> tuple[Floats, Estimate]:
    """Each feature's sign in the training rows, and the positive and negative sums in the others."""
    columns = np.arange(len(model.design.terms))  # in a two-part model, the count part
    first, second = model.take(np.flatnonzero(training)), model.take(np.flatnonzero(~training))
    if lacks_events(first.regression) or lacks_events(second.regression):
        raise FitError("one side of `split` has no events. Change the share or the seed.")
    try:
        sign = np.where(slopes @ first.regression.fit().coef[columns] > 0, 1.0, -1.0)
        coef = infer(second, {}, replicates, ctx, "split bootstrap").parameters[columns]
    except NoMaximum as failure:
        raise FitError(f"on one side of `split`, {failure}") from None
    sides = sign == np.array([[1], [-1]])
    sums = coef.combine(sides @ slopes)
    missing = np.where(sides.any(axis=1), 0, np.nan)
    return sign, Estimate(sums.value + missing, sums.se + missing, sums.df)


def lacks_events(regression: Regression) -> bool:
    return isinstance(regression, CoxRegression) and not regression.event.any()
