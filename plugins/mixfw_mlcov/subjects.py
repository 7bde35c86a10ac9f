"""One row for each subject, and the refusals of rows that are not subjects."""

import re
from dataclasses import replace

import numpy as np

from mixfw.numerics.arrays import Ints
from mixfw.plugin import Block, Column, InputError, Problem, listing
from mixfw.plugin.columns import SourceTable
from mixfw_mlcov.options import MlcovOptions
from mixfw_mlcov.results import written_values

ROUNDED_ID = r"[0-9]{5}0+"
OCCASION_ID = re.compile(r"([^#]+)(#[0-9]+)+")
REPEATED_SHARE = 1 / 3
"""From this share of repeated rows on, a table is taken to have several rows for each subject."""
MANY_VALUES = 15
"""Two features with so many values each are equal in neighbouring rows only if the rows are of one subject."""


def first_rows(problem: Problem) -> Ints:
    """Each subject's first row, in order of appearance."""
    return np.sort(np.unique(problem.sampling.units, return_index=True)[1])


def by_subject(options: MlcovOptions, problem: Problem) -> Problem:
    """The `first_rows`. Under `varying: mean` they hold each subject's means, of a logged outcome the geometric."""
    if options.varying == "mean":
        problem = _averaged(problem, options.is_logged(problem))
    return problem.take(first_rows(problem))


def _averaged(problem: Problem, is_logged: bool) -> Problem:
    _, first, subject = np.unique(problem.sampling.units, return_index=True, return_inverse=True)

    def mean(column: Column, geometric: bool = False) -> Column:
        if column.levels or np.array_equal(column.values, column.values[first][subject]):
            return column
        values = np.log(column.values) if geometric else column.values
        means = (np.bincount(subject, values) / np.bincount(subject))[subject]
        return replace(column, values=np.exp(means) if geometric else means)

    features, covariates = Block.of(map(mean, problem.features)), tuple(map(mean, problem.covariates))
    return replace(problem, outcome=mean(problem.outcome, is_logged), features=features, covariates=covariates)


def varying_columns(problem: Problem) -> dict[str, str]:
    """Each column that changes within a subject, with the first subject in whom it does."""
    if (cluster := problem.cluster) is None:
        return {}
    _, first, subject = np.unique(cluster.values, return_index=True, return_inverse=True)
    stated = [column for block in problem.inputs.values() for column in block]
    changes = {
        column.name: np.flatnonzero(column.values != column.values[first][subject])
        for column in (problem.outcome, *problem.features, *problem.covariates, *stated)
    }
    return {name: str(written_values(cluster)[rows[0]]) for name, rows in changes.items() if rows.size}


def check_rows(options: MlcovOptions, problem: Problem) -> None:
    """Refuse rows that would count a subject several times, and columns that have no one value for a subject."""
    _check_occasions(problem)
    if problem.cluster is None and (repeats := _repeated_rows(problem)) >= REPEATED_SHARE * problem.n_rows:
        raise InputError(
            f"{repeats} of the {problem.n_rows} rows repeat the previous row's {problem.outcome.name} or covariates, "
            "or an earlier row whole, so subjects seem to have several records or occasions. Name the subject's "
            "column in `data.cluster`."
        )
    varying = varying_columns(problem)
    factors = [column.name for column in (*problem.features, *problem.covariates) if column.levels]
    if options.varying == "mean" and (changing := [name for name in factors if name in varying]):
        raise InputError(
            f"{changing[0]} changes within the subject {varying[changing[0]]}, and a factor has no mean. Leave out "
            f"{listing(changing)}, or state `varying: first` to use each subject's first complete row."
        )
    if options.varying != "refuse" or not varying:
        return
    name, *others = varying
    if name == problem.outcome.name and re.fullmatch(ROUNDED_ID, varying[name]):
        raise InputError(
            f"{name} changes within the subject {varying[name]}. NONMEM writes five digits by default, which "
            "merges subjects with longer ids: write the table with IDFORMAT=I. If the ids are whole, state "
            "`varying: first` to use each subject's first complete row."
        )
    raise InputError(
        f"{name} changes within the subject {varying[name]}"
        + (f", and {listing(others)} also within subjects" if others else "")
        + ". mlcov takes one row for each subject: leave such columns out, or state `varying: first` to use "
        "each subject's first complete row, or `varying: mean` to average its rows."
    )


def has_occasions(table: SourceTable) -> bool:
    """Whether the table's first column holds Monolix's ids of occasions, such as 12#1."""
    return bool(OCCASION_ID.fullmatch(str(table.values(table.names[0])[0])))


def _check_occasions(problem: Problem) -> None:
    key, ids = problem.id, problem.rows
    if problem.cluster:
        key, ids = problem.cluster.name, written_values(problem.cluster)
    found = [match for one in dict.fromkeys(ids.tolist()) if (match := OCCASION_ID.fullmatch(str(one)))]
    if len(subjects := {match[1] for match in found}) < len(found):
        raise InputError(
            f"{key} holds ids such as {found[0][0]}, which Monolix writes for a subject's occasions, so "
            f"{len(subjects)} subjects would count as {len(found)}. Under `data`, state "
            f"""`derive: {{subject: 'before({key}, "#")'}}` and `cluster: subject`. """
            "Then `varying: mean` averages each subject's occasions."
        )


def _repeated_rows(problem: Problem) -> int:
    y, x = problem.outcome.values, problem.feature_matrix
    is_new = np.zeros(len(y), dtype=bool)
    is_new[np.unique(np.column_stack([y, x]), axis=0, return_index=True)[1]] = True
    is_new[1:] &= y[1:] != y[:-1]
    measured = x[:, [len(np.unique(values)) >= MANY_VALUES for values in x.T]]
    is_new[1:] &= np.count_nonzero(measured[1:] == measured[:-1], axis=1) < max(2, measured.shape[1] / 2)
    return int(np.count_nonzero(~is_new))
