"""A problem as the steps see it: one row for each subject, and the features as terms."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.linear import ALIASED
from mixfw.plugin import Column, Problem, select_names, spelling
from mixfw_mlcov.options import MlcovOptions

INT64_DIGITS = 18


def first_rows(problem: Problem) -> Ints:
    """Each subject's first row, in order of appearance."""
    if problem.cluster is None:
        return np.arange(problem.n_rows)
    return np.sort(np.unique(problem.cluster.values, return_index=True)[1])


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
    return {name: str(labels_of(cluster)[rows[0]]) for name, rows in changes.items() if rows.size}


def labels_of(column: Column) -> NDArray[Any]:
    """Each row's level or number, as integers where all are written as such."""
    if column.levels is None:
        return column.values if (column.values % 1).any() else column.values.astype(np.int64)
    levels = np.array(column.levels)
    whole = all(
        level.isdecimal() and len(level) <= INT64_DIGITS and str(int(level)) == level for level in column.levels
    )
    return (levels.astype(np.int64) if whole else levels)[column.values.astype(int)]


def terms_of(problem: Problem) -> Floats:
    """(row, term)"""
    return np.hstack([feature.design for feature in problem.features])


def is_logged(options: MlcovOptions, problem: Problem) -> bool:
    if isinstance(options.log_outcome, bool):
        return options.log_outcome
    return any(_names_outcome(name, problem) for name in options.log_outcome)


def named_features(stated: list[str], problem: Problem) -> Bools:
    return np.isin(problem.feature_names, select_names(stated, problem.feature_names, "`data.features`"))


def stated_candidates(options: MlcovOptions, problem: Problem) -> str | None:
    """The key of `candidates` that belongs to this outcome."""
    return next((name for name in options.candidates if _names_outcome(name, problem)), None)


def outcomes_of(problem: Problem) -> tuple[str, ...]:
    return problem.all_outcomes or (problem.outcome.name,)


def _names_outcome(name: str, problem: Problem) -> bool:
    return spelling(name, outcomes_of(problem)) == problem.outcome.name


@dataclass(frozen=True)
class Sample:
    subjects: Problem
    logged: bool
    forced_coef: Floats
    """Of `subjects.design`, or all 0 where no covariate is forced."""
    y: Floats
    """The outcome, logged if asked, less the forced covariates' part."""
    candidate: Bools
    """By feature."""

    @classmethod
    def of(cls, options: MlcovOptions, subjects: Problem) -> Self:
        logged, key = is_logged(options, subjects), stated_candidates(options, subjects)
        y = np.log(subjects.outcome.values) if logged else subjects.outcome.values
        coef = _regress(subjects.design, y) if subjects.covariates else np.zeros(1)
        offered = subjects.feature_names if key is None else options.candidates[key]
        return cls(subjects, logged, coef, y - subjects.design @ coef, named_features(offered, subjects))

    @cached_property
    def terms(self) -> Floats:
        """(subject, term), as the trees see them."""
        return terms_of(self.subjects)

    @cached_property
    def owner(self) -> Ints:
        """Each term's feature."""
        return np.repeat(np.arange(len(self.candidate)), [len(feature.terms) for feature in self.subjects.features])

    @cached_property
    def lasso_terms(self) -> Floats:
        """Less the forced covariates' part. Where that is all, exactly 0: the lasso would scale up the rounding."""
        if not self.subjects.covariates:
            return self.terms
        centred = self.terms - self.terms[0]
        rest = centred - self.subjects.design @ _regress(self.subjects.design, centred)
        return rest * (np.linalg.norm(rest, axis=0) > ALIASED * np.linalg.norm(centred, axis=0))

    def by_feature(self, values: NDArray[Any]) -> Floats:
        """Sum the last axis over each feature's terms."""
        sums = np.zeros((len(self.candidate), *values.shape[:-1]))
        np.add.at(sums, self.owner, values.T)
        return sums.T


def _regress(design: Floats, values: Floats) -> Floats:
    """With the columns scaled, so that none is taken for 0 because of its unit."""
    lengths = np.linalg.norm(design, axis=0)
    lengths[lengths == 0] = 1
    return (np.linalg.lstsq(design / lengths, values)[0].T / lengths).T
