"""What cannot be screened."""

import math
import re
from collections.abc import Iterable

import numpy as np

from mixfw.numerics.arrays import Bools
from mixfw.numerics.linear import ALIASED
from mixfw.plugin import InputError, Problem, at_key, listing, spelling, suggestion
from mixfw_mlcov.options import FEWEST_FOLDS, FEWEST_LASSO_FOLDS, MlcovOptions, too_few_voters
from mixfw_mlcov.sample import (
    Sample,
    first_rows,
    is_logged,
    named_features,
    outcomes_of,
    stated_candidates,
    varying_columns,
)

FEWEST_SUBJECTS = 30
ROUNDED_ID = r"[0-9]{5}0+"
REPEATED_SHARE = 1 / 3
"""From this share of repeated rows on, a table is taken to have several rows for each subject."""


def refuse_unfit(options: MlcovOptions, problem: Problem) -> None:
    subjects = problem.subset(first_rows(problem))
    if np.ptp(subjects.outcome.values) == 0:
        raise InputError(
            f"{problem.outcome.name} is constant over the subjects, as a parameter with no random effect is. "
            "Remove it from `data.outcome`."
        )
    _check_names(options, problem)
    _check_subjects(options, problem, subjects.n_rows)
    if is_logged(options, problem):
        _check_logarithm(options, subjects)
    _check_folds(options, subjects)
    _check_covariates(Sample.of(options, subjects))


def _check_names(options: MlcovOptions, problem: Problem) -> None:
    _require_outcomes("candidates", options.candidates, problem)
    if isinstance(options.log_outcome, list):
        _require_outcomes("log_outcome", options.log_outcome, problem)
    if (key := stated_candidates(options, problem)) is not None:
        with at_key("candidates", key):
            named_features(options.candidates[key], problem)
    with at_key("plot_trends"):
        named_features(options.plot_trends, problem)


def _require_outcomes(option: str, names: Iterable[str], problem: Problem) -> None:
    outcomes = outcomes_of(problem)
    for name in names:
        if spelling(name, outcomes) not in outcomes:
            raise InputError(f"`{option}` names {name!r}, which is no outcome. {suggestion(name, outcomes)}", option)


def _check_subjects(options: MlcovOptions, problem: Problem, subjects: int) -> None:
    if problem.cluster is None and (repeats := _repeated_rows(problem)) >= REPEATED_SHARE * problem.n_rows:
        raise InputError(
            f"{repeats} of the {problem.n_rows} rows repeat the previous row's {problem.outcome.name}, or an earlier "
            "row whole, so subjects seem to have several rows. Name the subject's column in `data.cluster`."
        )
    if options.varying == "refuse" and (varying := varying_columns(problem)):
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
            "each subject's first complete row."
        )
    if subjects < FEWEST_SUBJECTS:
        raise InputError(
            f"mlcov needs at least {FEWEST_SUBJECTS} subjects, and only {subjects} have complete rows. "
            "Leave out the columns with the most gaps, or remove the method."
        )


def _repeated_rows(problem: Problem) -> int:
    y = problem.outcome.values
    is_new = np.zeros(len(y), dtype=bool)
    is_new[np.unique(np.column_stack([y, problem.feature_matrix]), axis=0, return_index=True)[1]] = True
    is_new[1:] &= y[1:] != y[:-1]
    return int(np.count_nonzero(~is_new))


def _check_logarithm(options: MlcovOptions, subjects: Problem) -> None:
    name = subjects.outcome.name
    if "log" in subjects.transformed.get(name, ()) and "log_outcome" not in options.model_fields_set:
        raise InputError(
            f"`data.transform` already logs {name}, and `log_outcome`, true by default, would log it again. "
            "State `log_outcome: false`, or take it out of the transform."
        )
    if (lowest := subjects.outcome.values.min()) <= 0:
        raise InputError(
            f"{name} holds {lowest:g}, which has no logarithm. If it is on the log scale already, as an ETA is, state "
            "`log_outcome: false`, or list the outcomes to log under `log_outcome`.",
            "log_outcome",
        )


def _check_folds(options: MlcovOptions, subjects: Problem) -> None:
    count = subjects.n_rows
    if isinstance(options.folds, int):
        if options.folds > count:
            raise InputError(f"{options.folds} folds are more than the {count} subjects. Ask for fewer.", "folds")
        _check_lasso_folds(options, subjects, np.ones(count, dtype=bool), yet_to_lose=math.ceil(count / options.folds))
        return
    fold_of = subjects.inputs["folds"][0].values
    folds = np.unique(fold_of)
    if len(folds) < FEWEST_FOLDS:
        raise InputError(f"{options.folds} has one label. Give a column with {FEWEST_FOLDS} or more.", "folds")
    if options.min_votes > len(folds):
        raise InputError(too_few_voters(options.min_votes, len(folds)), "min_votes")
    for fold in folds:
        _check_lasso_folds(options, subjects, fold_of != fold)


def _check_lasso_folds(options: MlcovOptions, subjects: Problem, training: Bools, yet_to_lose: int = 0) -> None:
    """Random folds are not dealt yet, so any `yet_to_lose` of the training subjects may still be held out."""
    size = np.count_nonzero(training) - yet_to_lose
    if isinstance(options.lasso_folds, int):
        if options.lasso_folds > size:
            raise InputError(
                f"{options.lasso_folds} lasso folds are more than the {size} subjects of a training set. "
                "Ask for fewer.",
                "lasso_folds",
            )
        return
    sizes = np.unique(subjects.inputs["lasso_folds"][0].values[training], return_counts=True)[1]
    if len(sizes) < FEWEST_LASSO_FOLDS or sizes.max() >= size:
        raise InputError(
            f"{options.lasso_folds} must split every training set into at least {FEWEST_LASSO_FOLDS} groups. "
            "Give a column with more labels, spread over the folds.",
            "lasso_folds",
        )


def _check_covariates(sample: Sample) -> None:
    outcome = sample.subjects.outcome
    y = np.log(outcome.values) if sample.logged else outcome.values
    if sample.y.std() <= ALIASED * y.std():
        raise InputError(f"`data.covariates` leave nothing of {outcome.name} to explain. Remove some.")
