"""What the three methods have in common: their base classes, and the refusals that depend on the data."""

from collections.abc import Mapping, Sequence

import numpy as np

from mixfw.numerics.arrays import Bools
from mixfw.plugin import Column, File, InputError, Method, Problem, SameRows, listing
from mixfw.plugin.method import Wanted
from mixfw_wqs.model.holdout import GivenSplit, RandomSplit, Splitter
from mixfw_wqs.model.sample import Model
from mixfw_wqs.options import HoldoutOptions, IndexOptions

FEWEST_ROWS = 5
FEWEST_CLUSTERS = 2
FEWEST_RESIDUAL_DF = 3


class IndexMethod(IndexOptions, Method):
    def default_rule(self) -> str:
        return "equal_weight"

    def rough_text(self) -> str:
        return "not the weight, but the feature's z in the index's direction, from one constrained fit to all rows"

    @property
    def _step(self) -> str:
        return "quantile" if self.q else "unit"


class HoldoutMethod(HoldoutOptions, IndexMethod):
    def inputs(self) -> Mapping[str, Wanted]:
        if isinstance(self.split, float):
            return {}
        if isinstance(self.split, File):
            return {"split": SameRows(self.split)}
        return {"split": [self.split] if isinstance(self.split, str) else self.split}

    def _splitters(self, problem: Problem, by: Column | None = None) -> Sequence[Splitter]:
        """Random splits are balanced on a categorical outcome, and on `by` if it is a factor."""
        if isinstance(self.split, float):
            factors = [column.values for column in (problem.outcome, by) if column and column.levels]
            cells = np.column_stack([np.zeros(problem.n_rows), *factors])
            return [RandomSplit.of(self.split, cells, problem.sampling.units)] * (self.repeats or 1)
        columns = problem.inputs["split"]
        if self.repeats not in (None, len(columns)):
            raise InputError(f"`split` gives {len(columns)} split(s) of its own. Remove `repeats`.", "repeats")
        for column in columns:
            if (column.levels or np.unique(column.values).tolist()) not in (("0", "1"), [0, 1]):
                raise InputError(
                    f"the column {column.name} must hold 1 for training rows and 0 for the others.", "split"
                )
        return [GivenSplit(column.values == 1) for column in columns]


def example_splits(splitters: Sequence[Splitter]) -> list[Bools]:
    """Each given split, or one of the random ones: without clusters, all of those have the same sizes."""
    distinct = {id(splitter): splitter for splitter in splitters}
    return [splitter.draw(np.random.default_rng(0)) for splitter in distinct.values()]


def check_features(model: Model) -> None:
    if len(model.sample.distinct) < 2:
        names = listing(model.problem.feature_names)
        raise InputError(f"an index needs two or more features with different scores, not only {names}.")


def check_by(problem: Problem, column: Column, option: str) -> None:
    """The column that `modifier`, `stratify` or `time` names."""
    if column.name in (problem.outcome.name, *problem.feature_names):
        raise InputError(f"{column.name} is the outcome or a feature. Name another column.", option)
    if np.ptp(column.values) == 0:
        raise InputError(f"{column.name} has one value in all the rows used. Name another column.", option)


def check_split(model: Model, training: Bools, validation: Bools, features_in_fit: int, remedy: str) -> None:
    sample = model.sample
    factors = [model.problem.outcome, *([model.by] if model.by and sample.stratified else [])]
    for side, rows in (("training", training), ("validation", validation)):
        for factor in factors:
            _check_levels(factor, rows, side)
    slopes = sample.n_strata * features_in_fit + sample.n_slopes - sample.n_strata
    if (coefficients := sample.n_categories * (sample.n_terms + slopes)) > training.sum() / 2:
        raise InputError(
            f"each fit has {coefficients} coefficients, more than half of its {training.sum()} training rows. {remedy}"
        )
    if validation.sum() < sample.n_categories * (sample.n_terms + 2 * sample.n_slopes) + FEWEST_RESIDUAL_DF:
        raise InputError(f"only {validation.sum()} rows are left to estimate the slope. Train on fewer rows.", "split")


def check_clusters(cluster: Column, training: Bools) -> None:
    for side, rows in (("training", training), ("validation", ~training)):
        if (count := len(np.unique(cluster.values[rows]))) < FEWEST_CLUSTERS:
            raise InputError(
                f"the {side} rows lie in {count} cluster(s) of {cluster.name}, too few to resample or to give a "
                "standard error. Use a finer `cluster`, or make it a covariate.",
                "split",
            )


def _check_levels(column: Column, rows: Bools, side: str) -> None:
    for code, level in enumerate(column.levels or ()):
        if (count := np.sum(column.values[rows] == code)) < FEWEST_ROWS:
            raise InputError(
                f"the level {level!r} of {column.name} has {count} {side} rows, and needs {FEWEST_ROWS} on each side "
                "of a split. Merge rare levels, or change `split`."
            )
