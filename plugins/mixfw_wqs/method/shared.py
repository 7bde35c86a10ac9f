"""What the three methods have in common: their base classes, and the refusals that depend on the data."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import product
from typing import TypeVar

import numpy as np
import xarray as xr

from mixfw.numerics.arrays import Bools
from mixfw.plugin import Column, Context, File, InputError, Method, Problem, SameRows, listing
from mixfw.plugin.context import Item, Value
from mixfw.plugin.helpers import SCORE_TEST
from mixfw.plugin.method import Wanted
from mixfw_wqs.model.holdout import LagSplitFit, RandomSplit, SplitFit, Splitter
from mixfw_wqs.model.sample import ScoredProblem
from mixfw_wqs.model.validation import LEVEL
from mixfw_wqs.options import HoldoutOptions, IndexOptions

FEWEST_ROWS = 5
FEWEST_CLUSTERS = 2
FEWEST_RESIDUAL_DF = 3
SPLITS_WITH_OWN_DF = 5
"""Satterthwaite's degrees of freedom need a split's rows, so they are averaged over the first few splits only."""

Split = TypeVar("Split", SplitFit, LagSplitFit)


class IndexMethod(IndexOptions, Method):
    """A method that estimates an index of the features' scores."""

    @abstractmethod
    def sought_direction(self) -> str:
        """`positive` or `negative` if only effects of that sign can enter an index, and otherwise `both`."""

    def scope(self) -> str:
        """For `Capabilities`: the effects that its discoveries are limited to."""
        return "" if (direction := self.sought_direction()) == "both" else f"in the {direction} direction"

    def default_rule(self) -> Mapping[str, str]:
        return {"use": "conditional", "direction": self.sought_direction()}

    def published_rule(self) -> str:
        return "equal_weight"

    def rough_text(self) -> str:
        return f"not the weight, but {SCORE_TEST}, in any direction that the index was given"


class HoldoutMethod(HoldoutOptions, IndexMethod):
    """A method that learns its index on some rows and estimates the slope on the others, over many splits."""

    def inputs(self) -> Mapping[str, Wanted]:
        if isinstance(self.split, float):
            return {}
        if isinstance(self.split, File):
            return {"split": SameRows(self.split)}
        return {"split": [self.split] if isinstance(self.split, str) else self.split}

    def after_pooling(self, result: xr.Dataset) -> xr.Dataset:
        """`supported` by the pooled slopes, and not by each imputation's."""
        if "statistic" in result:
            supported = (result["beta_p"] < LEVEL).any()
        else:
            side = result["beta_lower"].where(result["direction"] == "positive", -result["beta_upper"])
            has_both = result["beta"].notnull().sum("direction") == 2
            supported = (side > 0).any() | (has_both & (result["beta_total_p"] < LEVEL)).any()
            if "interaction" in result and "stratum" not in result.dims:
                supported |= result["supported"]  # the slope at the modifier's mean is not stored
        return result.assign(supported=result["supported"].copy(data=supported.values))

    def _splitters(self, problem: Problem, by: Column | None = None) -> Sequence[Splitter]:
        """One for each split. Random splits are balanced on the outcome's levels or events, and on a factor `by`."""
        if isinstance(self.split, float):
            factors = [column.values for column in (_outcome_levels(problem), by) if column and column.levels]
            cells = np.column_stack([np.zeros(problem.n_rows), *factors])
            return [RandomSplit(self.split, cells, problem.sampling.units)] * (self.repeats or 1)
        columns = problem.inputs["split"]
        if self.repeats not in (None, len(columns)):
            raise InputError(f"`split` gives {len(columns)} split(s) of its own. Remove `repeats`.", "repeats")
        for given in columns:
            if (given.levels or np.unique(given.values).tolist()) not in (("0", "1"), [0, 1]):
                raise InputError(
                    f"the column {given.name} must hold 1 for training rows and 0 for the others.", "split"
                )
        return [given.values == 1 for given in columns]


def fit_splits(
    fit: Callable[[Splitter, np.random.Generator], Split], splitters: Sequence[Splitter], ctx: Context
) -> list[Split]:
    """Fit each split as a task of its own."""
    return ctx.map("splits", partial(_fit_split, fit), list(enumerate(splitters)))


def _fit_split(
    fit: Callable[[Splitter, np.random.Generator], Split], numbered: tuple[int, Splitter], ctx: Context
) -> Split:
    number, splitter = numbered
    split = fit(splitter, ctx.rng())
    return split if number < SPLITS_WITH_OWN_DF else split.lightened()


def _outcome_levels(problem: Problem) -> Column:
    """The outcome or, for survival, a factor that says how follow-up ended."""
    if problem.event:
        return Column(problem.event.name, problem.event.values, ("censored", "event"))
    return problem.outcome


def with_generator(function: Callable[[Item, np.random.Generator], Value], item: Item, ctx: Context) -> Value:
    """For `ctx.map`: call a function that takes the task's random generator in place of its context."""
    return function(item, ctx.rng())


def check_features(scored: ScoredProblem) -> None:
    """Refuse an index of fewer than two features."""
    if len(scored.sample.distinct) < 2:
        names = listing(scored.problem.feature_names)
        raise InputError(f"an index needs two or more features with different scores, not only {names}.")


def check_named_column(problem: Problem, column: Column, option: str) -> None:
    """Refuse a `modifier`, `stratify` or `time` that is constant, or that is the outcome or a feature."""
    if column.name in (problem.outcome.name, *problem.feature_names):
        raise InputError(f"{column.name} is the outcome or a feature. Name another column.", option)
    if np.ptp(column.values) == 0:
        raise InputError(f"{column.name} has one value in all the rows used. Name another column.", option)


def check_split(scored: ScoredProblem, training: Bools, validation: Bools, features_in_fit: int, remedy: str) -> None:
    """Refuse a split that leaves either side too few clusters, rows, or rows of an outcome's level or a stratum."""
    problem, sample, sides = scored.problem, scored.sample, (("training", training), ("validation", validation))
    for side, rows in sides:
        if problem.cluster and (count := len(np.unique(problem.sampling.units[rows]))) < FEWEST_CLUSTERS:
            raise InputError(
                f"the {side} rows lie in {count} cluster(s) of {problem.cluster.name}, too few to resample or to give "
                "a standard error. Use a finer `cluster`, or make it a covariate.",
                "split",
            )
    outcome = _outcome_levels(problem)
    factors = [outcome, scored.by] if scored.by and scored.stratified else [outcome]
    for (side, rows), factor in product(sides, factors):
        for code, level in enumerate(factor.levels or ()):
            is_censoring = problem.event and factor is outcome and code == 0
            if (count := np.sum(factor.values[rows] == code)) < FEWEST_ROWS and not is_censoring:
                raise InputError(
                    f"the level {level!r} of {factor.name} has {count} {side} rows, and needs {FEWEST_ROWS} "
                    "on each side of a split. Merge rare levels, or change `split`."
                )
    slopes = sample.n_strata * features_in_fit + sample.n_slopes - sample.n_strata
    if (coefficients := sample.n_categories * (sample.n_terms + slopes)) > training.sum() / 2:
        raise InputError(
            f"each fit has {coefficients} coefficients, more than half of its {training.sum()} training rows. {remedy}"
        )
    if validation.sum() < sample.n_categories * (sample.n_terms + 2 * sample.n_slopes) + FEWEST_RESIDUAL_DF:
        raise InputError(f"only {validation.sum()} rows are left to estimate the slope. Train on fewer rows.", "split")
