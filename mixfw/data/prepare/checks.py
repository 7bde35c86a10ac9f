"""What no method could fit."""

from collections.abc import Callable

import numpy as np

from mixfw.base.errors import InputError, at_key
from mixfw.base.wording import and_more_rows, listing
from mixfw.numerics.arrays import Ints
from mixfw.numerics.designs import LARGE_SET, codes
from mixfw.numerics.linear import collinear_columns
from mixfw.numerics.matched import within_sets
from mixfw.plugin.blocks import Column
from mixfw.plugin.family import FAMILIES, Family, family_for
from mixfw.plugin.problem import Problem

FEWEST_SETS, SMALL_SET, MOSTLY = 10, 5, 0.8
LARGEST_SET_BY_CASES = 100_000
MOST_LEVELS, MOST_LEVELS_IN_FEW_ROWS = 1000, 20


def coded_outcome(
    stated: str | None, outcome: Column, event: Column | None = None
) -> tuple[Family, Column, Column | None]:
    """The family, the outcome coded as that family needs it, and the event of a survival outcome."""
    if (n_values := len(np.unique(outcome.values))) < 2:
        raise InputError(f"{outcome.name} has one value in all the rows used, so there is nothing to explain.")
    family = family_for(stated, event is not None, n_values)
    return family, *family.code(outcome, event)


def check_covariates(problem: Problem) -> None:
    """Refuse covariates that are constant, collinear or too many, or that give the outcome exactly."""
    if constant := [column.name for column in problem.covariates if np.ptp(column.values) == 0]:
        raise InputError(f"{listing(constant)} has one value in all the rows used. Remove it.")
    factors = {column.name: column.levels or () for column in problem.covariates} | {**problem.features.levels}
    for name, levels in factors.items():
        if len(levels) > min(MOST_LEVELS, max(MOST_LEVELS_IN_FEW_ROWS, 2 * problem.n_rows // 3)):
            raise InputError(
                f"{name} has {len(levels):,} levels in {problem.n_rows:,} rows, as an id has. A factor may have "
                f"{MOST_LEVELS:,} levels, and two for every three rows. Remove it, or state it as `cluster`."
            )
    if len(problem.terms) >= problem.n_rows:
        widest = max(problem.covariates, key=lambda column: len(column.terms))
        raise InputError(
            f"the covariates take {len(problem.terms)} coefficients ({len(widest.terms)} for {widest.name}), "
            f"too many for {problem.n_rows} complete rows. Remove some."
        )
    terms = np.array(problem.terms[1:])
    if (collinear := terms[collinear_columns(problem.design[:, 1:])]).size:
        raise InputError(f"{listing(collinear)} are collinear: one follows exactly from the rest. Remove one.")
    if (aliased := collinear_columns(np.column_stack([problem.design[:, 1:], problem.outcome.values]))).size:
        raise InputError(
            f"the covariates give {problem.outcome.name} exactly: it follows from {listing(terms[aliased[:-1]])}. "
            "Remove those that restate it."
        )


def check_design(problem: Problem, place: Callable[[int], str]) -> None:
    """Refuse weights, offsets, entries, strata and matched sets that no fit could honour. `place` names a row."""
    for key, column in (("weights", problem.weights), ("offset", problem.offset), ("outcome", problem.entry)):
        if column and column.levels:
            raise InputError(
                f"the column {column.name} must hold numbers, not the levels {listing(column.levels)}.", key
            )
    if problem.weights and (lowest := problem.weights.values.min()) <= 0:
        raise InputError(
            f"sampling weights cannot be negative, but {problem.weights.name} holds {lowest:g}. "
            f"Leave out the rows that were not sampled: `where: {{sampled: {problem.weights.name} > 0}}`.",
            "weights",
        )
    if problem.entry:
        _check_entry(problem, problem.entry, place)
    if problem.strata and not (problem.weights or problem.cluster):
        _refuse_sets_as_strata(problem, problem.strata.stratum_of_cluster[problem.strata.cluster_of_row])
    if problem.matched:
        with at_key("matched"):
            _check_matched(problem, problem.matched)


def _check_entry(problem: Problem, entry: Column, place: Callable[[int], str]) -> None:
    time = problem.outcome
    if problem.transformed.get(entry.name) != problem.transformed.get(time.name):
        raise InputError(f"{entry.name} and {time.name} must share one scale. Transform both or neither.", "transform")
    if (late := np.flatnonzero(entry.values >= time.values)).size:
        raise InputError(
            f"{entry.name} is not before {time.name} on {place(late[0])}{and_more_rows(late.size)}. Both are times on "
            f"one scale, such as ages. To leave such rows out, state `where: {entry.name} < {time.name}`.",
            "outcome",
        )


def _refuse_sets_as_strata(problem: Problem, strata: Ints) -> None:
    strata = codes(strata)
    cases = np.bincount(strata, (problem.event or problem.outcome).values)
    has_one_case = problem.family.has_event and np.mean(cases == 1) > MOSTLY
    if len(cases) >= FEWEST_SETS and (has_one_case or problem.n_rows <= SMALL_SET * len(cases)):
        raise InputError(
            f"these {len(cases):,} strata have no weights and {'one case' if has_one_case else 'a few rows'} each, as "
            "matched sets do. `strata` is for a survey, and would not compare the rows within each. Write `matched` "
            "in its place.",
            "strata",
        )


def _check_matched(problem: Problem, matched: Column) -> None:
    family, sets, outcome = problem.family, codes(matched.values), problem.outcome.values
    if family.matched_model is None:
        suited = listing(name for name, own in FAMILIES.items() if own.matched_model)
        raise InputError(f"the family {family} has no regression within matched sets. Choose from: {suited}.")
    if not family.has_time and not within_sets(outcome[:, None], sets).any():
        raise InputError(
            f"{problem.outcome.name} never differs within a set of {matched.name}, so no set tells anything."
        )
    sizes = np.bincount(sets)
    if problem.cluster and sizes.mean() < LARGE_SET and within_sets(problem.cluster.values[:, None], sets).any():
        raise InputError(
            f"some sets of {matched.name} span several clusters. Put each wholly in one, or remove `cluster`."
        )
    if not family.has_levels:
        return
    if problem.weights and within_sets(problem.weights.values[:, None], sets).any():
        raise InputError(
            f"a {family.matched_model} needs one weight for each set, and {problem.weights.name} varies within some."
        )
    if np.max(sizes * np.bincount(sets, outcome)) > LARGEST_SET_BY_CASES:
        raise InputError(
            f"a set of {matched.name} has {sizes.max():,} rows, too many for the exact conditional likelihood. "
            "Sets so large need none: list the column under `covariates` and `categorical`."
        )
