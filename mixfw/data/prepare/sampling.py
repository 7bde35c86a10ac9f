"""How the rows are grouped: a survey's strata and clusters, and the folds of `validate`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from mixfw.base.errors import InputError
from mixfw.base.wording import counted
from mixfw.data.prepare.prepared import Prepared
from mixfw.data.prepare.values import key_column
from mixfw.data.provenance import FlowStep
from mixfw.data.table import Table
from mixfw.numerics.arrays import Ints
from mixfw.numerics.designs import Strata, codes
from mixfw.plugin.blocks import Column
from mixfw.spec.models import MOST_FOLDS


def without_zero_weights(table: Table, weights: Sequence[str]) -> Table:
    """A row of weight 0 is outside the analysis, as one that `where` leaves out is. `weights` is the column, if any."""
    for name in weights:
        if (is_zero := table.eligible & (table.cells(name).numbers == 0)).any():
            step = FlowStep("sampled", f"{name} > 0", int(np.sum(table.eligible & ~is_zero)))
            return replace(table, excluded=~table.eligible | is_zero, flow=(*table.flow, step))
    return table


def survey_design(table: Table, strata: str, cluster: str | None, kept: Ints) -> tuple[Strata, Column | None]:
    """Also returns the kept rows' clusters, told apart where strata reuse their codes. Without any, each row is one."""
    named = [table.cells(name) for name in (strata, cluster) if name]
    placed = np.flatnonzero(~np.any([cells.missing for cells in named], axis=0))
    stratum, *within = (key_column(cells, placed) for cells in named)
    of_row = stratum.values.astype(int)
    unit = within[0].values.astype(int) if within else np.arange(len(placed))
    width = int(unit.max()) + 1
    cluster_of_row, clusters = pd.factorize(of_row * width + unit, sort=True)
    stratum_of_cluster, own = clusters // width, cluster_of_row[np.searchsorted(placed, kept)]
    names = np.array(stratum.levels, dtype=object)
    survey = Strata(own, stratum_of_cluster)
    if not within:
        return survey, None
    labels = names[stratum_of_cluster] + ":" + np.array(within[0].levels, dtype=object)[clusters % width]
    return survey, Column(within[0].name, own.astype(float), tuple(labels)).without_absent_levels()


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
