"""The folds of `validate`, which all methods share."""

import numpy as np

from mixfw.base.errors import InputError
from mixfw.base.wording import counted
from mixfw.data.prepare.prepared import Prepared
from mixfw.numerics.arrays import Ints
from mixfw.numerics.folds import dealt
from mixfw.spec.models import MOST_FOLDS

PREDICTABLE_FAMILIES = ("gaussian", "binomial", "poisson", "negative_binomial")


def deal_folds(prepared: Prepared, stated: int | str, rng: np.random.Generator) -> Ints:
    """Each row's fold, from 0. A cluster stays whole, and a binary outcome's events are spread evenly."""
    folds, outcome = _folds(prepared, stated, rng), prepared.problem.outcome
    if any(np.ptp(outcome.values[folds != fold]) == 0 for fold in range(folds.max() + 1)):
        raise InputError(f"without one of the folds, {outcome.name} has a single value. Remove `validate`.")
    return folds


def _folds(prepared: Prepared, stated: int | str, rng: np.random.Generator) -> Ints:
    problem = prepared.problem
    unit = problem.cluster.values.astype(int) if problem.cluster else np.arange(problem.n_rows)
    if isinstance(stated, str):
        folds = np.unique(prepared.raw.column(stated).values, return_inverse=True)[1]
        if not 2 <= (count := folds.max() + 1) <= MOST_FOLDS:
            raise InputError(f"{stated} labels {counted(count, 'fold')}. It must label 2 to {MOST_FOLDS}.", "folds")
        if problem.cluster and len(np.unique(np.column_stack([unit, folds]), axis=0)) > unit.max() + 1:
            raise InputError(f"{stated} splits some of the clusters. Put each wholly in one fold.", "folds")
        return folds
    if stated > unit.max() + 1:
        units = "clusters" if problem.cluster else "rows"
        raise InputError(f"there are only {unit.max() + 1} {units} to deal into {stated} folds. Use fewer.", "folds")
    has_event = np.bincount(unit, problem.outcome.values * (problem.family == "binomial")) > 0
    return dealt(len(has_event), stated, rng, has_event.astype(float))[unit]
