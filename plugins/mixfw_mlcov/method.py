"""The method and its rule `votes` as the core sees them, with the checks on the data."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from pydantic import Field

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.designs import assign_folds
from mixfw.numerics.linear import ALIASED
from mixfw.plugin import (
    Block,
    Capabilities,
    Column,
    Context,
    File,
    InputError,
    Plot,
    Problem,
    Rule,
    Selection,
    WholeFile,
    at_key,
    named_columns,
    select_names,
    suggestion,
)
from mixfw.plugin.columns import SourceTable
from mixfw.plugin.method import Wanted
from mixfw.plugin.results import ScoreKind
from mixfw.plugin.tables import EstimateTable
from mixfw_mlcov import results, text
from mixfw_mlcov.model.effects import shrinkage
from mixfw_mlcov.model.final import FinalTrees, final_trees
from mixfw_mlcov.model.search import CovariateSearch, ScreeningData, linear_evidence, search_covariates
from mixfw_mlcov.omega import eta_number, ext_file, omega_of, options_from_run
from mixfw_mlcov.options import FEWEST_FOLDS, FEWEST_LASSO_FOLDS, MlcovOptions, outcome_named, too_few_voters
from mixfw_mlcov.plots import outcome_plots, vote_table
from mixfw_mlcov.subjects import by_subject, check_rows, first_rows, has_occasions, varying_columns
from mixfw_mlcov.tables import effects_table

FEWEST_SUBJECTS = 30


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

    @classmethod
    def drafted_options(cls, table: SourceTable, outcomes: Sequence[str], beside: Sequence[str]) -> Mapping[str, Any]:
        """The run's .ext file as `omega`, where the outcomes' random effects are known, and the mean of occasions."""
        options: dict[str, Any] = {"varying": "mean"} if has_occasions(table) else {}
        return options | options_from_run(table, outcomes, beside)

    def with_files_beside(self, table: SourceTable, outcomes: Sequence[str], beside: Sequence[str]) -> Self:
        """Without `omega`, the run's .ext file gives it for the outcomes that are on the scale of an ETA."""
        if "omega" in self.model_fields_set or not (ext := ext_file(beside)):
            return self
        logged = outcomes if self.log_outcome is True else self.log_outcome or ()
        found = options_from_run(table, [name for name in outcomes if name in logged or eta_number(name)], beside)
        if not (found or self.etas):
            return self
        return self.model_copy(update={"omega": File(path=Path(ext)), "etas": self.etas or found.get("etas", {})})

    def capabilities(self) -> Capabilities:
        return Capabilities("vote_share", honours=("cluster",), factor_features=True, constant_features=True)

    def default_rule(self) -> Mapping[str, Any]:
        return {"use": "conditional", "shape": "any", "variance": "larger"}

    def published_rule(self) -> Mapping[str, Any]:
        if isinstance(self.folds, int):
            return {"use": "fixed", "threshold": self.min_votes / self.folds}
        return {"use": "votes", "min_votes": self.min_votes}

    def inputs(self) -> Mapping[str, Wanted]:
        file = {"omega": WholeFile(self.omega)} if isinstance(self.omega, File) else {}
        return {**named_columns(folds=self.folds, lasso_folds=self.lasso_folds), **file}

    def check(self, problem: Problem) -> None:
        if np.ptp(problem.outcome.values[first_rows(problem)]) == 0:
            raise InputError(
                f"{problem.outcome.name} is constant over the subjects, as a parameter with no random effect is. "
                "Remove it from `data.outcome`."
            )
        _check_names(self, problem)
        check_rows(self, problem)
        if self.is_logged(problem):
            _check_logarithm(self, problem)
        subjects = self._subjects(problem)
        if subjects.n_rows < FEWEST_SUBJECTS:
            raise InputError(
                f"mlcov needs at least {FEWEST_SUBJECTS} subjects, and only {subjects.n_rows} have complete rows. "
                "Leave out the columns with the most gaps, or remove the method."
            )
        _check_folds(self, subjects)
        omega_of(self, problem)
        data = self._data(subjects)
        if data.y.std() <= ALIASED * data.outcome.std():
            raise InputError(f"`data.covariates` leave nothing of {problem.outcome.name} to explain. Remove some.")

    def fit(self, problem: Problem, ctx: Context) -> xr.Dataset:
        subjects = self._subjects(problem)
        data, (folds, held_out) = self._data(subjects), self._folds(subjects, ctx)
        found = self._search(subjects, data, held_out, ctx)
        variables = results.vote_variables(data, found) | results.subject_variables(subjects, data.y)
        warnings = [*text.data_warnings(self, subjects, data, varying_columns(problem))]
        if omega := omega_of(self, problem):
            shrunk = shrinkage(data.outcome, omega)
            variables |= results.shrinkage_variables(shrunk, omega)
            warnings += text.shrinkage_warnings(problem.outcome.name, shrunk)
        for message in (*warnings, *text.search_warnings(self, found)):
            ctx.warn(message)
        return results.result_dataset(subjects, variables).assign_coords(fold=folds)

    def as_tested(self, problem: Problem) -> Problem:
        """The subjects, with the logged outcome. A feature that is no candidate is constant, so it adjusts nothing."""
        subjects = self._subjects(problem)
        data = self._data(subjects)
        features = Block.of(
            feature if offered else Column(feature.name, np.zeros(subjects.n_rows))
            for feature, offered in zip(subjects.features, data.candidate, strict=True)
        )
        return replace(
            subjects, outcome=replace(subjects.outcome, values=data.outcome), features=features, cluster=None
        )

    def after_selection(self, result: xr.Dataset, problem: Problem, ctx: Context) -> xr.Dataset:
        """The final model, the effect sizes and the residual trends, all for the features that were discovered."""
        subjects, signal = self._subjects(problem), result["signal"].values
        data, (_, held_out) = self._data(subjects), self._folds(subjects, ctx)
        final = self._final(data, signal > 0, held_out, ctx)
        variables = results.final_model_variables(subjects, self.is_logged(problem), final, held_out)
        variables |= results.effect_variables(self.as_tested(problem).regression(), subjects, data.owner, signal)
        variables |= results.trend_variables(subjects, final.residual, data.candidate & (signal == 0), self.trend_level)
        return results.result_dataset(subjects, variables)

    def rough_scores(self, problem: Problem, ctx: Context) -> Floats:
        return linear_evidence(self._data(by_subject(self, problem)))

    def rough_text(self) -> str:
        return "not the vote, but the sum of squares that the feature adds to a linear model of the other candidates"

    def without_extras(self) -> Self:
        return self.model_copy(update={"omega": None, "etas": {}})

    def predict_selected(self, signal: Ints, training: Problem, held_out: Problem, ctx: Context) -> Floats:
        """By the final model. A logged outcome comes back through its exponentiated residuals' mean."""
        subjects = by_subject(self, training)
        data, (_, folds) = self._data(subjects), self._folds(subjects, ctx)
        final = self._final(data, signal > 0, folds, ctx)
        new_terms = np.hstack([feature.design for feature in held_out.features])
        predicted = held_out.design @ data.forced_coef + final.predict(new_terms)
        return np.exp(predicted) * np.exp(final.residual).mean() if self.is_logged(training) else predicted

    def methods_text(self, problem: Problem) -> str:
        return text.methods_text(self, problem)

    def findings(self, result: xr.DataTree) -> Iterator[str]:
        return text.findings(result.to_dataset())

    def plots(self, result: xr.DataTree) -> Iterator[Plot]:
        return outcome_plots(result.to_dataset(), self.plot_trends)

    def plots_across_outcomes(self, results: Mapping[str, xr.DataTree]) -> Iterator[Plot]:
        yield vote_table({outcome: result.to_dataset() for outcome, result in results.items()})

    def paper_tables(self, result: xr.Dataset) -> Iterator[EstimateTable]:
        if "effect" in result:  # older runs lack it, and so does a result that was selected anew
            yield effects_table(result)

    def _subjects(self, problem: Problem) -> Problem:
        """Without the levels and the covariates that vary only within subjects."""
        subjects = by_subject(self, problem)
        return subjects.subset(np.arange(subjects.n_rows))

    def _data(self, subjects: Problem) -> ScreeningData:
        outcome = np.log(subjects.outcome.values) if self.is_logged(subjects) else subjects.outcome.values
        designs, stated = [feature.design for feature in subjects.features], self.stated_candidates(subjects)
        owner = np.repeat(np.arange(len(designs)), [design.shape[1] for design in designs])
        candidate = np.isin(subjects.feature_names, subjects.feature_names if stated is None else stated)
        return ScreeningData(outcome, np.hstack(designs), owner, candidate, subjects.design)

    def _folds(self, subjects: Problem, ctx: Context) -> tuple[NDArray[Any], Bools]:
        """The folds' labels, and the subjects that each holds out (fold, subject)."""
        if isinstance(self.folds, int):
            fold_of = assign_folds(subjects.n_rows, self.folds, ctx.shared_rng("folds")) + 1
        else:
            fold_of = results.written_values(subjects.inputs["folds"][0])
        folds = np.unique(fold_of)
        return folds, folds[:, None] == fold_of

    def _search(self, subjects: Problem, data: ScreeningData, held_out: Bools, ctx: Context) -> CovariateSearch:
        stated = self.lasso_folds
        lasso_folds = stated if isinstance(stated, int) else subjects.inputs["lasso_folds"][0].values
        return search_covariates(data, held_out, lasso_folds, self.alpha, self.max_rounds, ctx)

    def _final(self, data: ScreeningData, features: Bools, held_out: Bools, ctx: Context) -> FinalTrees:
        return final_trees(data, features, held_out, self.prune, ctx, **self.final_model.model_dump())


def _check_names(options: MlcovOptions, problem: Problem) -> None:
    outcomes = problem.all_outcomes or (problem.outcome.name,)
    for option in ("candidates", "log_outcome", "omega", "etas"):
        for name in stated if isinstance(stated := getattr(options, option), list | dict) else ():
            if outcome_named(name, problem) not in outcomes:
                message = f"`{option}` names {name!r}, which is no outcome. {suggestion(name, outcomes)}"
                raise InputError(message, option)
    options.stated_candidates(problem)
    with at_key("plot_trends"):
        select_names(options.plot_trends, problem.feature_names, "`data.features`")


def _check_logarithm(options: MlcovOptions, problem: Problem) -> None:
    name = problem.outcome.name
    if "log" in problem.transformed.get(name, ()) and "log_outcome" not in options.model_fields_set:
        raise InputError(
            f"`data.transform` already logs {name}, and `log_outcome`, true by default, would log it again. "
            "State `log_outcome: false`, or take it out of the transform."
        )
    if (lowest := problem.outcome.values.min()) <= 0:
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
