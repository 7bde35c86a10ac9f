"""What no method could fit."""

import numpy as np

from mixfw.base.errors import InputError
from mixfw.base.wording import listing
from mixfw.numerics.linear import collinear_columns
from mixfw.plugin.blocks import Column
from mixfw.plugin.columns import number_label
from mixfw.plugin.problem import Family, Problem


def coded_outcome(family: Family | None, columns: list[Column]) -> tuple[Family, Column, Column | None]:
    """The family, the outcome coded as that family needs it, and the event of a survival outcome."""
    outcome, *event = columns
    distinct = np.unique(outcome.values)
    if len(distinct) < 2:
        raise InputError(f"{outcome.name} has one value in all the rows used, so there is nothing to explain.")
    family = family or ("survival" if event else "binomial" if len(distinct) == 2 else "gaussian")
    if family == "binomial" and len(distinct) > 2:
        raise InputError(f"the family binomial needs two values, but {outcome.name} has {len(distinct)}.")
    if family in ("binomial", "multinomial"):
        codes = np.searchsorted(distinct, outcome.values).astype(float)
        return family, Column(outcome.name, codes, levels_present(outcome)), None
    if outcome.levels is not None:
        raise InputError(
            f"the family {family} needs numbers, but {outcome.name} has the levels {listing(outcome.levels)}. "
            "For categories, state `family: multinomial`, or give a list of 0/1 outcomes."
        )
    if family != "gaussian" and distinct[0] < 0:
        raise InputError(f"the family {family} has no negative values, but {outcome.name} holds {distinct[0]:g}.")
    if family in ("poisson", "negative_binomial") and (fractions := distinct[distinct % 1 != 0]).size:
        raise InputError(
            f"the family {family} needs counts, but {outcome.name} holds {fractions[0]:g}. "
            "For a rate, give the count as the outcome and the log of its denominator as `offset`."
        )
    return family, outcome, _coded_event(event[0]) if event else None


def levels_present(column: Column) -> tuple[str, ...]:
    return column.levels or tuple(number_label(value) for value in np.unique(column.values).tolist())


def _coded_event(event: Column) -> Column:
    distinct = np.unique(event.values)
    if len(distinct) != 2 and (event.levels or distinct.tolist() != [1]):
        raise InputError(f"{event.name} must be 1 where the event happened and 0 elsewhere, with some events.")
    return Column(event.name, (event.values == distinct[-1]).astype(float))


def check_covariates(problem: Problem) -> None:
    if constant := [column.name for column in problem.covariates if np.ptp(column.values) == 0]:
        raise InputError(f"{listing(constant)} has one value in all the rows used. Remove it.")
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
