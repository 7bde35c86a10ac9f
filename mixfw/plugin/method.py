"""Methods, and what they may ask of the core."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

import pandas as pd
import xarray as xr

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.plugin.columns import SourceTable
from mixfw.plugin.context import Context
from mixfw.plugin.discoveries import Claim
from mixfw.plugin.figures import Plot
from mixfw.plugin.options import FeatureFile, File, Plugin
from mixfw.plugin.problem import DesignKey, Problem
from mixfw.plugin.results import ScoreKind
from mixfw.plugin.tables import EstimateTable, feature_table, joint_table


@dataclass(frozen=True)
class Capabilities:
    """What a method can take and what it gives. The core refuses the rest on its behalf."""

    score_kind: ScoreKind
    families: tuple[str, ...] = ("gaussian",)
    honours: tuple[DesignKey, ...] = ()
    factor_features: bool = False
    constant_features: bool = False
    needs_features: bool = True
    """False if, with these options, it has something to fit where `data` names no features."""
    unobserved_rows: bool = False
    """Whether it is to get `problem.unobserved`."""
    features_respond: bool = False
    """Whether each feature is the response of a regression of its own. Where that holds for all of a spec's methods,
    a gap in a feature is NaN and costs no row, and an outcome with three or more levels needs no `family`."""
    scores_quantiles: bool = False
    """Whether its `joint` compares bins, and not points."""
    most_features: int | None = None
    """A limit well above any real use, past which a fit would take days or all the memory."""
    one_at_a_time: bool = False
    """Whether it fits each feature without the others, which must then have no part in filling its non-detects."""
    claim: Claim = "selected"
    """How reports word its selection: `associated` if it tests each feature on its own, `kept` if it only predicts."""
    scope: str = ""
    """If it looks only for some effects, the words that follow "found to act", such as `through the mediator`."""
    imputable: tuple[str, ...] = ()
    """The options whose columns `data.impute` is to fill. A gap in any other option's column costs its row."""


@dataclass(frozen=True)
class SameRows:
    """All the columns of a file that has one row for each row of the data file."""

    file: File


@dataclass(frozen=True)
class OtherFeatures:
    """Columns chosen as `data.features` are: by names, globs and ranges, or as a file joined on `id`."""

    stated: Sequence[str] | FeatureFile


@dataclass(frozen=True)
class WholeFile:
    """A table as it was read. It arrives in `problem.files`."""

    file: File
    row_labels: bool = False
    """Whether its first column labels the rows, and so counts even where it has no name."""


@dataclass(frozen=True)
class NewRows:
    """Other rows, in raw units. They arrive in `problem.new_rows`, transformed as the data were.

    They hold the features, any `OtherFeatures`, and the covariates. Each is found by name in `features` or `file`.
    A `file` that is named as one of genotypes, or is `features` itself, gives all its rows, without any covariates.
    """

    file: File
    features: FeatureFile | None = None
    with_covariates: bool = True
    """False for points that are part of the model, and not to be predicted. Folds and half-samples get them too."""


Wanted = Sequence[str] | SameRows | OtherFeatures | WholeFile | NewRows


DataKind = Literal["exposures", "many features", "omics", "genotypes", "parameters", "random effects"]


class Method(Plugin):
    """A way to score features against an outcome. Its fields are its options, and their docstrings its help.

    A method must name itself in `use`, and define `capabilities`, `default_rule` and `fit`. All else is optional.
    The first line of its docstring is its summary in `mixfw plugins`.
    """

    drafted_for: ClassVar[Mapping[DataKind, Mapping[str, Any]]] = {}
    """The kinds of table whose first spec `mixfw init` lists it in, each with the options to state."""

    @classmethod
    def drafted_options(cls, table: SourceTable, outcomes: Sequence[str], beside: Sequence[str]) -> Mapping[str, Any]:
        """Further options for `mixfw init` to state, which follow from this table.

        `beside` has the paths, as the spec would state them, of files that the same program wrote with the table.
        """
        return {}

    def with_files_beside(self, table: SourceTable, outcomes: Sequence[str], beside: Sequence[str]) -> Self:
        """In a run, with the options that the spec left out and that such files supply. The resolved spec has them."""
        return self

    @abstractmethod
    def capabilities(self) -> Capabilities:
        """The families and the designs that it can fit with these options, and its kind of score."""

    @abstractmethod
    def default_rule(self) -> str | Mapping[str, Any]:
        """The selection rule for an entry without `select`, as a spec would state it."""

    def published_rule(self) -> str | Mapping[str, Any]:
        """Its default rule under `defaults: published`, where the convention of its paper differs."""
        return self.default_rule()

    def inputs(self) -> Mapping[str, Wanted]:
        """The columns or the file that each option names; `learners.0.kernel` is a nested one.

        Columns arrive in `problem.inputs`, and their gaps drop rows for all methods alike.
        """
        return {}

    def check(self, problem: Problem) -> None:
        """Raise `InputError(message, option)` for what cannot be fitted. Runs before any method starts."""

    @abstractmethod
    def fit(self, problem: Problem, ctx: Context) -> xr.Dataset | xr.DataTree:
        """Return at least `evidence(...)`. A tree's children, such as `posterior`, are stored with it."""

    def after_pooling(self, result: xr.Dataset) -> xr.Dataset:
        """With imputations: the pooled result, with what follows from its other variables worked out anew."""
        return result

    def after_selection(self, result: xr.Dataset, problem: Problem, ctx: Context) -> xr.Dataset:
        """Further variables that depend on the result's `selected` and `signal`, such as a final model's.

        With imputations it is called for each, with the one selection, and what it returns is pooled.
        """
        return xr.Dataset()

    def as_tested(self, problem: Problem) -> Problem:
        """The rows and the covariates on which a rule may test the features in the family's usual regression."""
        return problem

    def tested_parts(self, problem: Problem) -> Sequence[Problem]:
        """Further tables like `as_tested`, for effects that it would dilute: in one stratum, or at one time.

        A feature may be found in any of them. They share half of a test's level, and `as_tested` keeps the other half.
        """
        return ()

    def tested_text(self) -> str:
        """What a paper must say of `as_tested` and `tested_parts`, in the past tense, if anything."""
        return ""

    def inclusion_draws(self, result: xr.DataTree, problems: Sequence[Problem], ctx: Context) -> Bools | None:
        """(draw, feature): the features that act in each draw from the posterior, as an array or a SciPy sparse one.

        With them the rule `credible_sets` can find sets. `problems` has one for each imputation, or else just one.
        """
        return None

    def rough_scores(self, problem: Problem, ctx: Context) -> Floats:
        """Scores for rules that refit many times. Each need only rise with the evidence for its feature."""
        return self.fit(problem, Context(ctx.seed, ctx.path)).variables["score"].values

    def redrawn_score(self, problem: Problem, feature: int, ctx: Context) -> Callable[[Ints], float]:
        """For the rule `permutation`: a function that scores one feature when it takes its values from other rows.

        By default each call runs `rough_scores`, with the same random numbers. `score_test` needs no refit.
        """

        def score(rows: Ints) -> float:
            redrawn = replace(problem, features=problem.features.reordered(feature, rows))
            return float(self.rough_scores(redrawn, Context(ctx.seed, ctx.path))[feature])

        return score

    def rough_text(self) -> str:
        """What `redrawn_score` gives, as it follows "Its statistic was"."""
        is_full_fit = type(self).rough_scores is Method.rough_scores
        return "the feature's score" if is_full_fit else "a quick stand-in for the feature's score"

    def without_extras(self) -> Self:
        """For refits of which only the selection counts: without the options that change no score."""
        return self

    def predict_held_out(self, training: Problem, held_out: Problem, ctx: Context) -> Floats | None:
        """Fit the training rows, and give the held-out rows' expected outcome, which is NaN in `held_out`.

        For a binomial outcome that is a probability. None says that the method, as stated, predicts nothing.
        """
        return None

    def predict_selected(self, signal: Ints, training: Problem, held_out: Problem, ctx: Context) -> Floats | None:
        """In place of `predict_held_out`, for a method that predicts from its discoveries.

        `signal` is what the entry's rule made of a fit to the training rows.
        """
        return None

    def methods_text(self, problem: Problem) -> str:
        """How it is fitted with these options, in the past tense, for a paper's methods paragraph."""
        return self.summary()

    def findings(self, result: xr.DataTree) -> Iterable[str]:
        """The main results in a few sentences, for the terminal and the report."""
        return ()

    def plots(self, result: xr.DataTree) -> Iterable[Plot]:
        """Its own figures for the report, the main one first: a subgroup gets only that.

        The result's axes of columns and terms carry the user's labels.
        """
        return ()

    def plots_across_outcomes(self, results: Mapping[str, xr.DataTree]) -> Iterable[Plot]:
        """Where `data.outcome` is a list: figures of all its results, which are given by outcome."""
        return ()

    def paper_tables(self, result: xr.Dataset) -> Iterable[EstimateTable]:
        """Which estimates go into a paper's tables. `result` has the user's labels, and at most 30 of the features.

        By default they are `joint`, and the estimate that the score names.
        """
        return [*joint_table(result), *feature_table(result)]

    def extra_tables(self, result: xr.DataTree) -> Mapping[str, pd.DataFrame]:
        """Files for `tables/` in a layout of its own, by name, beside those that the core makes of every variable."""
        return {}


def may_predict(method: Method) -> bool:
    """Whether its class defines a prediction. With some options it may still predict nothing."""
    return type(method).predict_held_out is not Method.predict_held_out or predicts_selected(method)


def predicts_selected(method: Method) -> bool:
    """Whether its class defines `predict_selected`."""
    return type(method).predict_selected is not Method.predict_selected


def follows_selection(method: Method) -> bool:
    """Whether its class defines `after_selection`."""
    return type(method).after_selection is not Method.after_selection
