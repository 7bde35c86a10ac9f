"""The folds of `validate`, which all methods share."""

import numpy as np

from mixfw.base.errors import InputError
from mixfw.base.wording import counted
from mixfw.data.prepare.prepared import Prepared
from mixfw.numerics.arrays import Ints
from mixfw.numerics.designs import codes
from mixfw.spec.models import MOST_FOLDS


def common_folds(prepared: Prepared, stated: int | str, rng: np.random.Generator) -> Ints:
    """Each row's fold, from 0. A cluster stays whole, and a binary outcome's events are spread evenly."""
    folds, outcome = _folds(prepared, stated, rng), prepared.problem.outcome
    if any(np.ptp(outcome.values[folds != fold]) == 0 for fold in range(folds.max() + 1)):
        raise InputError(f"without one of the folds, {outcome.name} has a single value. Remove `validate`.")
    return folds


def _folds(prepared: Prepared, stated: int | str, rng: np.random.Generator) -> Ints:
    problem, sampling = prepared.problem, prepared.problem.sampling
    if isinstance(stated, str):
        folds = codes(prepared.raw[stated].values)
        if not 2 <= (count := folds.max() + 1) <= MOST_FOLDS:
            raise InputError(f"{stated} labels {counted(count, 'fold')}. It must label 2 to {MOST_FOLDS}.", "folds")
        if sampling.count_divided(folds):
            raise InputError(f"{stated} splits some of the clusters. Put each wholly in one fold.", "folds")
        return folds
    if stated > sampling.n_units:
        units = f"{sampling.n_units} {sampling.unit_name}"
        raise InputError(f"there are only {units} to deal into {stated} folds. Use fewer.", "folds")
    has_event = sampling.unit_means(problem.outcome.values * problem.family.has_event) > 0
    return sampling.assign_folds(stated, rng, has_event.astype(float))
