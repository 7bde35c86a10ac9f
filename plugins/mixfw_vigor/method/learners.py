"""A kernel that the user gives as a table."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from mixfw.numerics.arrays import Floats, Ints
from mixfw.plugin import Block, InputError, Problem, at_key, listing
from mixfw.plugin.columns import SourceTable, Values, as_text, first_word, gaps, is_text, parse_number
from mixfw_vigor.model.catalogue import MODELS, Model
from mixfw_vigor.model.features import Features, as_calls, heterozygous
from mixfw_vigor.model.kernels import FactoredKernel, ImpliedKernel, StoredKernel
from mixfw_vigor.model.priors import Hyperparameters, completed, total_variance
from mixfw_vigor.model.training import Effort, Sample, Setting, Source
from mixfw_vigor.options import Stated, VigorOptions

ROUNDING = 1e-6
"""How far a kernel may be from symmetric, and its eigenvalues below 0, as a share of the largest."""
SHOWN_IDS = 5

CELLS_FOR_MANY_STARTS = 10**6
MANY_STARTS, FEW_STARTS = 10, 2
MOST_STORED_ROWS = 5000
"""A stored kernel spares each training set from computing its own. Past this size, memory matters more."""


@dataclass(frozen=True)
class KernelFile:
    source: str
    place_of: dict[str, int]
    matrix: Floats

    @classmethod
    def of(cls, table: SourceTable) -> Self:
        ids, rows = table.names[1:], _in_header_order(table)
        labels = [_as_read(label) if "e+" in label else label for label in ids]  # R writes 100000 as 1e+05
        matrix = np.array([_numbers(table, label)[rows] for label in ids])
        return cls(table.source, {label: place for place, label in enumerate(labels)}, matrix)

    def between(self, rows: Problem, others: Problem) -> Floats:
        return self.matrix[np.ix_(self.places(rows), self.places(others))]

    def diagonal(self, rows: Problem) -> Floats:
        return self.matrix.diagonal()[self.places(rows)]

    def unused(self, parts: Iterable[Problem]) -> list[str]:
        used = {label for part in parts for label in _ids(part)}
        return [label for label in self.place_of if label not in used]

    def refuse_unless_covariance(self, parts: Iterable[Problem]) -> None:
        asymmetry = np.abs(self.matrix - self.matrix.T)
        if asymmetry.max() > ROUNDING * np.abs(self.matrix).max():
            one, other = (list(self.place_of)[place] for place in divmod(asymmetry.argmax(), len(asymmetry)))
            raise InputError(
                f"the kernel {self.source} is not symmetric: its two entries for {one} and {other} differ by "
                f"{asymmetry.max():.3g}. Write both triangles, with the same values."
            )
        used = np.unique(np.concatenate([self.places(part) for part in parts]))
        eigenvalues = linalg.eigvalsh(self.matrix[np.ix_(used, used)], overwrite_a=True)
        if eigenvalues[0] < -ROUNDING * eigenvalues[-1] or eigenvalues[-1] <= 0:
            raise InputError(
                f"the kernel {self.source} is no covariance matrix: its eigenvalues run from {eigenvalues[0]:.3g} to "
                f"{eigenvalues[-1]:.3g}. Write it with more digits, or add a little to its diagonal."
            )

    def places(self, rows: Problem) -> Ints:
        ids = _ids(rows)
        if absent := [label for label in ids if label not in self.place_of]:
            raise InputError(
                f"the kernel {self.source} lacks {len(absent)} of the ids to fit or predict: "
                f"{listing(absent, SHOWN_IDS)}. Add them to it, or remove those rows."
            )
        return np.array([self.place_of[label] for label in ids], dtype=np.intp)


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


def _ids(rows: Problem) -> list[str]:
    if rows.id is None:
        raise InputError("a kernel is joined on ids, never by position. Give the rows the column that `data.id` names.")
    return list(map(str, rows.rows.tolist()))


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


@dataclass(frozen=True)
class FeatureLearner:
    stated: Stated
    training: Problem
    features: Features
    genotypes: bool

    @classmethod
    def of(cls, stated: Stated, problem: Problem) -> Self:
        options, block = stated.options, _block(stated, problem)
        if block.levels:
            raise InputError(
                f"a learner needs numeric features, but {listing(block.levels)} has levels. Move it to `covariates`.",
                "features",
            )
        calls = as_calls(block.values)
        if calls is None and (options.coding == "dominance" or options.inbreeding is not None):
            option = "coding" if options.coding == "dominance" else "inbreeding"
            raise InputError(
                f"`{option}: {getattr(options, option)}` needs genotypes, but the features hold values other than "
                "0, 1 and 2. Remove it, or give the calls untransformed.",
                option,
            )
        standardize = calls is None if options.standardize is None else options.standardize
        values = _coded(stated, block.values if calls is None else calls)
        features = Features.of(values, standardize or options.model == "blup")
        if not len(features):
            coded = ", once coded for dominance" if options.coding == "dominance" else ""
            raise InputError(f"no feature of the learner {stated.name} varies{coded}. Remove the learner.", "features")
        return cls(stated, problem, features, calls is not None)

    @property
    def block(self) -> Block:
        return _block(self.stated, self.training)

    def on(self, rows: Problem) -> Features:
        if rows is self.training:
            return self.features
        values = _block(self.stated, rows).values
        if self.stated.options.coding == "dominance" and as_calls(np.nan_to_num(values)) is None:
            raise InputError("`coding: dominance` needs calls of 0, 1 and 2 in the rows to predict too. Correct them.")
        return replace(self.features, values=_coded(self.stated, values))

    def between(self, rows: Problem, others: Problem) -> Floats:
        """The linear kernel."""
        own = self.on(rows)
        return own.kernel(own if others is rows else self.on(others))

    def source(self, rows: Problem) -> Source:
        features = self.on(rows)
        if self.stated.options.model != "blup":
            return features
        diagonal = features.row_squares() / len(features)
        if len(features) < self.training.n_rows:
            return FactoredKernel(features.centred().T / np.sqrt(len(features)), diagonal)
        if rows is self.training and rows.n_rows > MOST_STORED_ROWS:
            return ImpliedKernel(features, diagonal, np.arange(rows.n_rows))
        return _stored_kernel(self, rows, diagonal)

    @cached_property
    def sets(self) -> list[Hyperparameters]:
        options, count, rows = self.stated.options, len(self.features), self.training.n_rows
        total = (rows - 1) / rows if options.model == "blup" else total_variance(self.features, options.inbreeding)
        return [completed(options.model, given, count, total) for given in options.given_sets()]


@dataclass(frozen=True)
class KernelLearner:
    stated: Stated
    training: Problem
    file: KernelFile

    def between(self, rows: Problem, others: Problem) -> Floats:
        return self.file.between(rows, others)

    def source(self, rows: Problem) -> Source:
        return _stored_kernel(self, rows, self.file.diagonal(rows))

    @cached_property
    def sets(self) -> list[Hyperparameters]:
        total = float(self.file.diagonal(self.training).mean())
        return [completed("blup", given, self.training.n_rows, total) for given in self.stated.options.given_sets()]


Learner = FeatureLearner | KernelLearner


def _stored_kernel(learner: Learner, rows: Problem, diagonal: Floats) -> StoredKernel:
    # Only rows with an outcome are ever trained on, so only their places matter.
    return StoredKernel(learner.between(rows, learner.training), diagonal, np.arange(rows.n_rows))


def _block(stated: Stated, rows: Problem) -> Block:
    return rows.inputs[stated.key("features")] if stated.options.features else rows.features


def _coded(stated: Stated, values: NDArray[Any]) -> NDArray[Any]:
    return heterozygous(values) if stated.options.coding == "dominance" else values


@dataclass(frozen=True)
class Ensemble:
    """The learners of one model."""

    options: VigorOptions
    training: Problem
    learners: Sequence[Learner]

    @classmethod
    def of(cls, options: VigorOptions, problem: Problem) -> Self:
        learners: list[Learner] = []
        for stated in options.stated():
            if stated.options.kernel:
                with at_key(*stated.place, "kernel"):
                    learners.append(KernelLearner(stated, problem, KernelFile.of(problem.files[stated.key("kernel")])))
            else:
                with at_key(*stated.place):
                    learners.append(FeatureLearner.of(stated, problem))
        return cls(options, problem, learners)

    @property
    def table_rows(self) -> list[Problem]:
        """Those with an outcome, and any without."""
        return [self.training, *filter(None, [self.training.unobserved])]

    @property
    def new_rows(self) -> list[Problem]:
        return list(self.training.new_rows.values())

    @cached_property
    def flat(self) -> list[FeatureLearner]:
        """Those whose features join the covariates."""
        return [one for one in self.learners if isinstance(one, FeatureLearner) and _model(one) == "fixed"]

    @cached_property
    def shrunk(self) -> list[Learner]:
        """Those with a prior, in the order of a sample's sources."""
        return [one for one in self.learners if _model(one) != "fixed"]

    @cached_property
    def terms(self) -> list[str]:
        flat = (learner.block.names[column] for learner in self.flat for column in learner.features.columns)
        return [*self.training.terms, *flat]

    def fixed(self, rows: Problem) -> Floats:
        flat = [learner.on(rows) for learner in self.flat]
        return np.hstack([rows.design, *(one.centred().T + one.mean / one.scale for one in flat)])

    def sample(self, rows: Problem) -> Sample:
        return Sample(rows.outcome.values, self.fixed(rows), self.terms, [one.source(rows) for one in self.shrunk])

    @cached_property
    def settings(self) -> list[Setting]:
        """Every combination of the learners' sets. The last learner's vary fastest."""
        return list(product(*([(_model(one), values) for values in one.sets] for one in self.shrunk)))

    @property
    def effort(self) -> Effort:
        features = sum(len(one.features) for one in self.shrunk if isinstance(one, FeatureLearner))
        has_spike = any(MODELS[_model(one)].spike for one in self.learners)
        starts = MANY_STARTS if has_spike and features * self.training.n_rows <= CELLS_FOR_MANY_STARTS else FEW_STARTS
        return Effort(self.options.starts or starts, self.options.tol, self.options.max_iter)


def _model(learner: Learner) -> Model:
    return learner.stated.options.model
