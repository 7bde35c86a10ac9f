"""What no method could fit."""

import numpy as np

from mixfw.base.errors import InputError
from mixfw.base.wording import listing
from mixfw.numerics.linear import collinear_columns
from mixfw.plugin.blocks import Column
from mixfw.plugin.family import Family, family_for
from mixfw.plugin.problem import Problem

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


def check_design(problem: Problem) -> None:
    """Refuse weights that are not positive numbers, and an offset that is no number."""
    for key, column in (("weights", problem.weights), ("offset", problem.offset)):
        if column and column.levels:
            raise InputError(
                f"the column {column.name} must hold numbers, not the levels {listing(column.levels)}.", key
            )
    if problem.weights and (lowest := problem.weights.values.min()) <= 0:
        raise InputError(
            f"sampling weights must be positive, but {problem.weights.name} holds {lowest:g}. "
            f"Leave out the rows that were not sampled: `where: {{sampled: {problem.weights.name} > 0}}`.",
            "weights",
        )
