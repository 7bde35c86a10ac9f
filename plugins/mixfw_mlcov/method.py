"""The method as the core sees it."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import xarray as xr
from pydantic import Field

from mixfw.numerics.arrays import Bools, Floats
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
    spelling,
    suggestion,
)
from mixfw.plugin.results import ScoreKind
from mixfw_mlcov.model.search import (
    Sample,
    assess,
    first_rows,
    is_logged,
    linear_evidence,
    named_features,
    outcomes_of,
    predict,
    search,
    shap_values,
    stated_candidates,
    terms_of,
    varying_columns,
)
from mixfw_mlcov.options import FEWEST_FOLDS, FEWEST_LASSO_FOLDS, MlcovOptions, too_few_voters
from mixfw_mlcov.plots import outcome_plots, vote_table
from mixfw_mlcov.results import labelled
from mixfw_mlcov.text import about_data, about_search, findings, methods_text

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
        refuse_unfit(self, problem)

    def fit(self, problem: Problem, ctx: Context) -> xr.Dataset:
        return analyse(self, problem, ctx)

    def rough_scores(self, problem: Problem, ctx: Context) -> Floats:
        return linear_evidence(Sample.of(self, problem.take(first_rows(problem))))

    def rough_text(self) -> str:
        return "not the vote, but the sum of squares that the feature adds to a linear model of the other candidates"

    def predict_held_out(self, training: Problem, held_out: Problem, ctx: Context) -> Floats:
        return expected_outcome(self, training, held_out, ctx)

    def methods_text(self, problem: Problem) -> str:
        return methods_text(self, problem)

    def findings(self, result: xr.DataTree) -> Iterator[str]:
        return findings(result.to_dataset())

    def plots(self, result: xr.DataTree) -> Iterator[Plot]:
        return outcome_plots(result.to_dataset(), self.plot_trends)

    def plots_across_outcomes(self, results: Mapping[str, xr.DataTree]) -> Iterator[Plot]:
        yield vote_table({outcome: result.to_dataset() for outcome, result in results.items()})


def analyse(options: MlcovOptions, problem: Problem, ctx: Context) -> xr.Dataset:
    sample = Sample.of(options, problem.subset(first_rows(problem)))
    found = search(options, sample, ctx)
    for message in (*about_data(problem, sample), *about_search(options, found)):
        ctx.warn(message)
    used = found.in_model[sample.owner]
    assessment = assess(options.final_model, sample.terms[:, used], sample.y, found.held_out, ctx)
    shap = np.zeros(sample.terms.shape)
    shap[:, used] = shap_values(options.final_model, sample.terms[:, used], sample.y)
    return labelled(sample, found, assessment, sample.by_feature(shap), options.trend_level)


def expected_outcome(options: MlcovOptions, training: Problem, new: Problem, ctx: Context) -> Floats:
    """In the outcome's own units. A logged one comes back through the mean of its exponentiated residuals."""
    sample = Sample.of(options, training.take(first_rows(training)))
    found = search(options, sample, ctx)
    used = found.in_model[sample.owner]
    model = (options.final_model, sample.terms[:, used], sample.y)
    predicted = new.design @ sample.forced_coef + predict(*model, terms_of(new)[:, used])
    if not sample.logged:
        return predicted
    return np.exp(predicted) * np.exp(assess(*model, found.held_out, ctx).residual).mean()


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
