"""From a problem to the learners' arrays. Means, scales and hyperparameters come from the rows with an outcome."""

from collections import Counter
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import linalg

from mixfw.numerics.arrays import Floats, Ints
from mixfw.plugin import InputError, Problem, at_key, listing
from mixfw.plugin.columns import SourceTable, Values, as_text, first_word, gaps, is_text, parse_number
from mixfw_vigor.model.features import FeatureMatrix, as_calls, heterozygous
from mixfw_vigor.model.kernels import (
    FactoredKernel,
    ImpliedKernel,
    KernelRows,
    StoredKernel,
    evenly_spaced,
    leading_axes,
)
from mixfw_vigor.model.priors import PriorSetting, prior_setting
from mixfw_vigor.options import LearnerOptions, StatedLearner
from mixfw_vigor.results import RELATEDNESS

ROUNDING = 1e-6
"""How far a kernel may be from symmetric, and its eigenvalues below 0, as a share of the largest."""
SHOWN_IDS = 5
MOST_STORED_ROWS = 5000
"""A stored kernel spares each training set from computing one. Past this size, memory matters more."""
MOST_EXACT_ROWS, KINSHIP_AXES, KINSHIP_MARKERS = 4000, 1000, 10_000
"""With more rows, kinship is reduced to about so many leading axes of so many evenly spaced markers."""


class FeatureLearner:
    """A learner on columns of the data, coded and scaled as its options say."""

    def __init__(self, stated: StatedLearner, problem: Problem) -> None:
        options, block = stated.options, stated.block(problem)
        if block.levels:
            raise InputError(
                f"a learner needs numeric features, but {listing(block.levels)} has levels. Move it to `covariates`.",
                "features",
            )
        self.stated, self.training, self._is_dominance = stated, problem, options.coding == "dominance"
        calls = as_calls(block.values)
        if calls is None and (self._is_dominance or options.inbreeding is not None):
            option = "coding" if self._is_dominance else "inbreeding"
            raise InputError(
                f"`{option}: {getattr(options, option)}` needs genotypes, but the features hold values other than "
                "0, 1 and 2. Remove it, or give the calls untransformed.",
                option,
            )
        standardize = calls is None if options.standardize is None else options.standardize
        values = block.values if calls is None else heterozygous(calls) if self._is_dominance else calls
        self.features = FeatureMatrix.of(values, standardize or options.model == "blup")
        if not self.features:
            coded = ", once coded for dominance" if self._is_dominance else ""
            raise InputError(f"no feature of the learner {stated.name} varies{coded}. Remove the learner.", "features")

    def features_of(self, rows: Problem) -> FeatureMatrix:
        """The features of any rows, coded, centred and scaled as in training."""
        if rows is self.training:
            return self.features
        values = self.stated.block(rows).values
        if self._is_dominance and as_calls(np.nan_to_num(values)) is None:
            raise InputError("`coding: dominance` needs calls of 0, 1 and 2 in the rows to predict too. Correct them.")
        return replace(self.features, values=heterozygous(values) if self._is_dominance else values)

    def check_rows(self, table_rows: list[Problem], new_rows: list[Problem]) -> None:
        """Refuse rows that cannot be coded for dominance."""
        for rows in table_rows + new_rows if self._is_dominance else ():
            with at_key(*self.stated.place, "coding"):
                self.features_of(rows)

    def is_alike(self, others: Ints) -> bool:
        """Whether each training row has the features of the row that `others` pairs it with."""
        return all(np.array_equal(chunk, chunk[:, others]) for _, chunk in self.features.chunks())

    def kernel(self, rows: Problem, others: Problem) -> Floats:
        """The linear kernel X X' / p between two sets of rows."""
        own = self.features_of(rows)
        return own.kernel(own if others is rows else self.features_of(others))

    def source(self, rows: Problem) -> FeatureMatrix | KernelRows:
        """What the model regresses on in these rows: the features or, for blup, the smallest form of their kernel."""
        features = self.features_of(rows)
        if self.stated.options.model != "blup":
            return features
        diagonal = features.row_squares() / len(features)
        if len(features) < self.training.n_rows:
            return FactoredKernel(features.centred().T / np.sqrt(len(features)), diagonal)
        if rows is self.training and rows.n_rows > MOST_STORED_ROWS:
            return ImpliedKernel(features, diagonal, np.arange(rows.n_rows))
        return StoredKernel(self.kernel(rows, self.training), diagonal, np.arange(rows.n_rows))

    def settings(self, learn: bool) -> list[PriorSetting]:
        """The sets of hyperparameters to try."""
        options, rows = self.stated.options, self.training.n_rows
        total = (rows - 1) / rows if options.model == "blup" else self.features.total_variance(options.inbreeding)
        return _settings(self.stated, len(self.features), total, learn)


class KinshipLearner(FeatureLearner):
    """The polygenic background: a blup on the features of `data`, which no spec states."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(StatedLearner(RELATEDNESS, LearnerOptions(model="blup"), ()), problem)
        self.is_reduced = problem.n_rows > MOST_EXACT_ROWS and len(self.features) > KINSHIP_AXES
        if self.is_reduced:
            self.features = self.features.pick(evenly_spaced(len(self.features), KINSHIP_MARKERS))

    def source(self, rows: Problem) -> FeatureMatrix | KernelRows:
        """The kernel of these rows or, where the rows are many, its leading part."""
        if not self.is_reduced:
            return super().source(rows)
        factor = self.features_of(rows).combinations(self._axes) / np.sqrt(len(self.features))
        return FactoredKernel(factor, np.vecdot(factor, factor))

    @cached_property
    def _axes(self) -> Floats:
        return leading_axes(self.features, KINSHIP_AXES)


class KernelLearner:
    """A blup learner whose kernel is a square table, joined to the rows on their ids."""

    features = None

    def __init__(self, stated: StatedLearner, problem: Problem) -> None:
        self.stated, self.training, self._table = stated, problem, problem.files[stated.key("kernel")]
        with at_key("kernel"):
            ids, order = self._table.names[1:], _in_header_order(self._table)
            self._matrix = np.array([_numbers(self._table, label)[order] for label in ids])
        labels = [_as_read(label) if "e+" in label else label for label in ids]  # R writes 100000 as 1e+05
        self._place_of = {label: place for place, label in enumerate(labels)}

    def check_rows(self, table_rows: list[Problem], new_rows: list[Problem]) -> None:
        """Refuse a kernel that lacks some of the rows, or is no covariance matrix among them."""
        with at_key("predict"):
            new = [self._places(rows) for rows in new_rows]
        with at_key(*self.stated.place, "kernel"):
            asymmetry = np.abs(self._matrix - self._matrix.T)
            if asymmetry.max() > ROUNDING * np.abs(self._matrix).max():
                one, other = (list(self._place_of)[place] for place in divmod(asymmetry.argmax(), len(asymmetry)))
                raise InputError(
                    f"the kernel {self._table.source} is not symmetric: its two entries for {one} and {other} differ "
                    f"by {asymmetry.max():.3g}. Write both triangles, with the same values."
                )
            used = np.unique(np.concatenate([*map(self._places, table_rows), *new]))
            lowest, highest = linalg.eigvalsh(self._matrix[np.ix_(used, used)], overwrite_a=True)[[0, -1]]
            if lowest < -ROUNDING * highest or highest <= 0:
                raise InputError(
                    f"the kernel {self._table.source} is no covariance matrix: its eigenvalues run from {lowest:.3g} "
                    f"to {highest:.3g}. Write it with more digits, or add a little to its diagonal."
                )

    def is_alike(self, others: Ints) -> bool:
        """Whether each training row has the id of the row that `others` pairs it with."""
        places = self._places(self.training)
        return np.array_equal(places, places[others])

    def unused_ids(self) -> list[str]:
        """The kernel's ids that match no row to fit or predict."""
        parts = self.training, self.training.unobserved, *self.training.new_rows.values()
        used = {place for part in parts if part for place in self._places(part).tolist()}
        return [label for label, place in self._place_of.items() if place not in used]

    def kernel(self, rows: Problem, others: Problem) -> Floats:
        """The kernel between two sets of rows."""
        return self._matrix[np.ix_(self._places(rows), self._places(others))]

    def source(self, rows: Problem) -> KernelRows:
        """What the model regresses on in these rows: their kernel with the training rows."""
        diagonal = self._matrix.diagonal()[self._places(rows)]
        return StoredKernel(self.kernel(rows, self.training), diagonal, np.arange(rows.n_rows))

    def settings(self, learn: bool) -> list[PriorSetting]:
        """The sets of hyperparameters to try."""
        diagonal = self._matrix.diagonal()[self._places(self.training)]
        return _settings(self.stated, len(diagonal), float(diagonal.mean()), learn)

    def _places(self, rows: Problem) -> Ints:
        if rows.id is None and rows.repeated_ids is None:
            raise InputError(
                "a kernel is joined on ids, never by position. Give the rows the column that `data.id` names."
            )
        ids = list(map(str, (rows.rows if rows.repeated_ids is None else rows.repeated_ids).tolist()))
        if absent := [label for label in ids if label not in self._place_of]:
            raise InputError(
                f"the kernel {self._table.source} lacks {len(absent)} of the ids to fit or predict: "
                f"{listing(absent, SHOWN_IDS)}. Add them to it, or remove those rows."
            )
        return np.array([self._place_of[label] for label in ids], dtype=np.intp)


def _in_header_order(table: SourceTable) -> Ints:
    first, *ids = table.names
    down = as_text(table.values(first)).tolist()
    across = ids if set(ids) == set(down) else [_as_read(label) for label in ids]
    if across == down and len(set(ids)) == len(ids):  # even if 1.1 and 1.10 are one number
        return np.arange(len(ids))
    if unpaired := (Counter(down) - Counter(set(across))) + (Counter(across) - Counter(set(down))):
        raise InputError(
            f"a kernel needs each id once in its header and once in its first column, but in {table.source} "
            f"that fails for {listing(unpaired, SHOWN_IDS)}. Write it as a square table with both."
        )
    row_of = {label: row for row, label in enumerate(down)}
    return np.array([row_of[label] for label in across])


def _as_read(label: str) -> str:
    """A name in the header, as the same cell in a column of numbers is read: 1.50 is 1.5."""
    number = parse_number(label)
    return label if np.isnan(number) else str(as_text(np.array([number]))[0])


def _numbers(table: SourceTable, column: str) -> Values:
    values = table.values(column)
    if is_text(values) or not np.isfinite(values).all():
        found = "a gap" if gaps(values).any() else repr(first_word(as_text(values)))
        raise InputError(f"the kernel {table.source} has {found} in its column {column}. Give every cell a number.")
    return values


def _settings(stated: StatedLearner, count: int, total: float, learn: bool) -> list[PriorSetting]:
    return [prior_setting(stated.options.model, given, count, total, learn) for given in stated.options.given_sets()]
