"""The rows of each level of a variant's `by`."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

import numpy as np

from mixfw.base.errors import InputError
from mixfw.base.wording import counted
from mixfw.data.assembly.suspects import refuse_suspects
from mixfw.data.prepare.constant_covariates import within_matched_sets, without_constant_covariates
from mixfw.data.prepare.prepared import FEWEST_ROWS, Prepared
from mixfw.data.provenance import FlowStep
from mixfw.numerics.arrays import Ints
from mixfw.plugin.blocks import Column
from mixfw.plugin.columns import level_order

MOST_SUBGROUPS = 30


def subgroup_levels(samples: Iterable[Prepared], by: str) -> list[str]:
    """The levels of a column in any of these samples, each of which gives a `subgroup`.

    One outcome of a list may lack a level, as a disease of one sex does.
    """
    fullest_first = sorted((_levels_in(prepared, by) for prepared in samples), key=len, reverse=True)
    levels = list(dict.fromkeys(chain(*fullest_first)))
    if not 2 <= len(levels) <= MOST_SUBGROUPS:
        raise InputError(
            f"{by} has {counted(len(levels), 'value')} in the rows used, and `by` "
            f"takes 2 to {MOST_SUBGROUPS}. For a measurement, `derive` its groups with cut() or case()."
        )
    return levels


def _levels_in(prepared: Prepared, by: str) -> list[str]:
    cells = prepared.table.usable_cells(by)
    if (role := prepared.roles.role_of(cells.name)) in ("outcome", "features"):
        raise InputError(f"{cells.name} is under `{role}`, so it cannot also split the rows. Choose another column.")
    refuse_suspects([cells], prepared.rows)
    present = sorted(set(cells.level_labels[prepared.rows]) - {""}, key=level_order)
    return list(dict.fromkeys([*(level for level in cells.order if level in present), *present]))


def subgroup(prepared: Prepared, by: str, level: str) -> Prepared:
    """The rows of one level of a column. They keep the transforms and the quantile cuts of all the rows."""
    cells = prepared.table.cells(by)
    everyone, by = cells.level_labels, cells.name
    if len(rows := np.flatnonzero(everyone[prepared.rows] == level)) < FEWEST_ROWS:
        raise InputError(f"a fit needs {FEWEST_ROWS} rows.")
    unplaced = int(np.sum(everyone[prepared.rows] == ""))
    warnings = [f"{by} is missing in {unplaced:,} of the rows used, which are in no subgroup."] if unplaced else []
    whole = prepared
    if prepared.non_detect_model and by not in prepared.roles.names["covariates"]:
        groups = Column(f"({by})", np.unique(everyone[prepared.rows], return_inverse=True)[1] * 1.0).as_factor()
        whole = prepared.with_groups(groups)
    unobserved = prepared.unobserved[everyone[prepared.unobserved] == level]
    own = replace(_rows_of(whole, rows, by, level), unobserved=unobserved, warnings=prepared.warnings + warnings)
    return within_matched_sets(without_constant_covariates(own))


def _rows_of(prepared: Prepared, rows: Ints, by: str, level: str) -> Prepared:
    step, problem = FlowStep("subgroup", f"{by} is {level}", len(rows)), prepared.problem
    if problem.event and not problem.event.values[rows].any():
        raise InputError("it has no event.")
    if problem.categories and (outcome := problem.outcome).levels and outcome.values[rows].all():
        raise InputError(
            f"{outcome.name} is never {outcome.levels[0]} where {step.condition}, and that is the category which "
            "the others are compared with. Under `categorical`, name one that every subgroup has."
        )
    part = prepared.without_covariates([by]).take(rows)
    raw = {name: column.without_absent_levels() for name, column in part.raw.items()}
    cluster = part.cluster and part.cluster.without_absent_levels()
    data, flow = prepared.data.model_copy(update={"family": str(problem.family)}), [*prepared.flow, step]
    return replace(part, data=data, raw=raw, cluster=cluster, flow=flow, whole=prepared, level=(by, level))
