"""The method and its rule `votes` as the core sees them, with the checks on the data."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from pydantic import Field

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.designs import assign_folds
from mixfw.numerics.linear import ALIASED
from mixfw.plugin import (
    Capabilities,
    Context,
    InputError,
    Plot,
    Problem,
    Rule,
    Selection,
    at_key,
    listing,
    named_columns,
    select_names,
    suggestion,
)
from mixfw.plugin.results import ScoreKind
from mixfw_mlcov import results, text
from mixfw_mlcov.model.final import FinalTrees
from mixfw_mlcov.model.search import CovariateSearch, ScreeningData, linear_evidence, search_covariates
from mixfw_mlcov.options import FEWEST_FOLDS, FEWEST_LASSO_FOLDS, MlcovOptions, outcome_named, too_few_voters
from mixfw_mlcov.plots import outcome_plots, vote_table

FEWEST_SUBJECTS = 30
ROUNDED_ID = r"[0-9]{5}0+"
REPEATED_SHARE = 1 / 3
"""From this share of repeated rows on, a table is taken to have several rows for each subject."""


class Mlcov(MlcovOptions):
    """Covariate screening for individual PK parameters: the lasso, Boruta, a vote of folds and a residual check."""

    use = "mlcov"
    drafted_for: ClassVar = {"parameters": {}, "random effects": {"log_outcome": False}}
    citations = (
        "Rebai I, Duval V, Akil A, Craig J, Talley M, Largajolli A, Fauchet F (2024). mlcov: new machine learning "
        "based R package for covariate selection. PAGE 2024, abstract 10996.",
        "Kursa MB, Rudnicki WR (2010). Feature selection with the Boruta package. Journal of Statistical Software "
        "36(11), 1-13.",
        "Chen T, Guestrin C (2016). XGBoost: a scalable tree boosting system. Proceedings of the 22nd ACM SIGKDD "
        "International Conference on Knowledge Discovery and Data Mining, 785-794.",
    )

    def capabilities(self) -> Capabilities:
        return Capabilities("vote_share", honours=("cluster",), factor_features=True, constant_features=True)

    def default_rule(self) -> Mapping[str, Any]:
        if isinstance(self.folds, int):
            return {"use": "fixed", "threshold": self.min_votes / self.folds}
        return {"use": "votes", "min_votes": self.min_votes}

    def inputs(self) -> Mapping[str, Sequence[str]]:
        return named_columns(folds=self.folds, lasso_folds=self.lasso_folds)

    def check(self, problem: Problem) -> None:
        subjects = problem.subset(_first_rows(problem))
        if np.ptp(subjects.outcome.values) == 0:
            raise InputError(
                f"{problem.outcome.name} is constant over the subjects, as a parameter with no random effect is. "
                "Remove it from `data.outcome`."
            )
        _check_names(self, problem)
        _check_subjects(self, problem, subjects.n_rows)
        if self.is_logged(problem):
            _check_logarithm(self, subjects)
        _check_folds(self, subjects)
        data = self._data(subjects)
        if data.y.std() <= ALIASED * data.outcome.std():
            raise InputError(f"`data.covariates` leave nothing of {problem.outcome.name} to explain. Remove some.")

    def fit(self, problem: Problem, ctx: Context) -> xr.Dataset:
        subjects = problem.subset(_first_rows(problem))
        data = self._data(subjects)
        folds, found = self._search(subjects, data, ctx)
        for message in (*text.data_warnings(subjects, data, _varying(problem)), *text.search_warnings(self, found)):
            ctx.warn(message)
        final = FinalTrees(data, found.in_model, **self.final_model.model_dump())
        residual, shap, logged = final.residuals(found.held_out, ctx), final.shap_values(), self.is_logged(problem)
        variables = results.vote_variables(data, found)
        variables |= results.final_model_variables(subjects, logged, data.y, found.held_out, residual, shap)
        variables |= results.trend_variables(subjects, residual, data.candidate & ~found.in_model, self.trend_level)
        return results.result_dataset(subjects, folds, variables)

    def rough_scores(self, problem: Problem, ctx: Context) -> Floats:
        return linear_evidence(self._data(problem.take(_first_rows(problem))))

    def rough_text(self) -> str:
        return "not the vote, but the sum of squares that the feature adds to a linear model of the other candidates"

    def predict_held_out(self, training: Problem, held_out: Problem, ctx: Context) -> Floats:
        """In the outcome's units. A logged outcome comes back through the mean of its exponentiated residuals."""
        subjects = training.take(_first_rows(training))
        data = self._data(subjects)
        _, found = self._search(subjects, data, ctx)
        final = FinalTrees(data, found.in_model, **self.final_model.model_dump())
        new_terms = np.hstack([feature.design for feature in held_out.features])
        predicted = held_out.design @ data.forced_coef + final.predict(new_terms)
        if not self.is_logged(training):
            return predicted
        return np.exp(predicted) * np.exp(final.residuals(found.held_out, ctx)).mean()

    def methods_text(self, problem: Problem) -> str:
        return text.methods_text(self, problem)

    def findings(self, result: xr.DataTree) -> Iterator[str]:
        return text.findings(result.to_dataset())

    def plots(self, result: xr.DataTree) -> Iterator[Plot]:
        return outcome_plots(result.to_dataset(), self.plot_trends)

    def plots_across_outcomes(self, results: Mapping[str, xr.DataTree]) -> Iterator[Plot]:
        yield vote_table({outcome: result.to_dataset() for outcome, result in results.items()})

    def _data(self, subjects: Problem) -> ScreeningData:
        outcome = np.log(subjects.outcome.values) if self.is_logged(subjects) else subjects.outcome.values
        designs, stated = [feature.design for feature in subjects.features], self.stated_candidates(subjects)
        owner = np.repeat(np.arange(len(designs)), [design.shape[1] for design in designs])
        candidate = np.isin(subjects.feature_names, subjects.feature_names if stated is None else stated)
        return ScreeningData(outcome, np.hstack(designs), owner, candidate, subjects.design)

    def _search(self, subjects: Problem, data: ScreeningData, ctx: Context) -> tuple[NDArray[Any], CovariateSearch]:
        """The folds' labels, and what the search found."""
        stated = {option: results.written_values(block[0]) for option, block in subjects.inputs.items()}
        if isinstance(self.folds, int):
            stated["folds"] = assign_folds(subjects.n_rows, self.folds, ctx.shared_rng("folds")) + 1
        folds = np.unique(stated["folds"])
        held_out = folds[:, None] == stated["folds"]
        lasso_folds = self.lasso_folds if isinstance(self.lasso_folds, int) else stated["lasso_folds"]
        return folds, search_covariates(data, held_out, lasso_folds, self.alpha, self.max_rounds, self.min_votes, ctx)


def _first_rows(problem: Problem) -> Ints:
    """Each subject's first row, in order of appearance."""
    return np.sort(np.unique(problem.sampling.units, return_index=True)[1])


def _varying(problem: Problem) -> dict[str, str]:
    """Each column that changes within a subject, with the first subject in whom it does."""
    if (cluster := problem.cluster) is None:
        return {}
    _, first, subject = np.unique(cluster.values, return_index=True, return_inverse=True)
    stated = [column for block in problem.inputs.values() for column in block]
    changes = {
        column.name: np.flatnonzero(column.values != column.values[first][subject])
        for column in (problem.outcome, *problem.features, *problem.covariates, *stated)
    }
    return {name: str(results.written_values(cluster)[rows[0]]) for name, rows in changes.items() if rows.size}


def _check_names(options: MlcovOptions, problem: Problem) -> None:
    outcomes = problem.all_outcomes or (problem.outcome.name,)
    for option in ("candidates", "log_outcome"):
        for name in () if isinstance(stated := getattr(options, option), bool) else stated:
            if outcome_named(name, problem) not in outcomes:
                message = f"`{option}` names {name!r}, which is no outcome. {suggestion(name, outcomes)}"
                raise InputError(message, option)
    options.stated_candidates(problem)
    with at_key("plot_trends"):
        select_names(options.plot_trends, problem.feature_names, "`data.features`")


def _repeated_rows(problem: Problem) -> int:
    y = problem.outcome.values
    is_new = np.zeros(len(y), dtype=bool)
    is_new[np.unique(np.column_stack([y, problem.feature_matrix]), axis=0, return_index=True)[1]] = True
    is_new[1:] &= y[1:] != y[:-1]
    return int(np.count_nonzero(~is_new))


def _check_subjects(options: MlcovOptions, problem: Problem, subjects: int) -> None:
    if problem.cluster is None and (repeats := _repeated_rows(problem)) >= REPEATED_SHARE * problem.n_rows:
        raise InputError(
            f"{repeats} of the {problem.n_rows} rows repeat the previous row's {problem.outcome.name}, or an earlier "
            "row whole, so subjects seem to have several rows. Name the subject's column in `data.cluster`."
        )
    if options.varying == "refuse" and (varying := _varying(problem)):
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
    """Random folds are not assigned yet, so any `yet_to_lose` of the training subjects may still be held out."""
    size = np.count_nonzero(training) - yet_to_lose
    if isinstance(options.lasso_folds, int):
        if options.lasso_folds > size:
            message = f"{options.lasso_folds} lasso folds are more than the {size} subjects of a training set."
            raise InputError(f"{message} Ask for fewer.", "lasso_folds")
        return
    sizes = np.unique(subjects.inputs["lasso_folds"][0].values[training], return_counts=True)[1]
    if len(sizes) < FEWEST_LASSO_FOLDS or sizes.max() >= size:
        raise InputError(
            f"{options.lasso_folds} must split every training set into at least {FEWEST_LASSO_FOLDS} groups. "
            "Give a column with more labels, spread over the folds.",
            "lasso_folds",
        )


class Votes(Rule):
    """Selects the features that enough of mlcov's folds vote for."""

    use = "votes"
    kinds: ClassVar[tuple[ScoreKind, ...]] = ("vote_share",)
    methods = ("mlcov",)

    min_votes: int = Field(default=2, ge=1)
    """The votes that a feature needs."""

    def select(self, result: xr.Dataset) -> Selection:
        threshold = self.min_votes / result.sizes["fold"]
        return Selection(result["score"].values >= threshold, threshold)

    def describe(self) -> str:
        return f"the votes of at least {self.min_votes} of the folds"
