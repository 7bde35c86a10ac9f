"""From a problem to the learners' arrays. What is learnt here comes from the rows with an outcome alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mixfw.numerics.arrays import Floats
from mixfw.plugin import Block, InputError, Problem, at_key, listing
from mixfw_vigor.features import Features, as_calls, heterozygous
from mixfw_vigor.hyperparameters import completed, total_variance
from mixfw_vigor.kernelfile import KernelFile
from mixfw_vigor.kernels import FactoredKernel, ImpliedKernel, StoredKernel
from mixfw_vigor.models import MODELS, Model
from mixfw_vigor.options import Stated, VigorOptions
from mixfw_vigor.priors import Hyperparameters
from mixfw_vigor.training import Effort, Sample, Setting, Source

CELLS_FOR_MANY_STARTS = 10**6
MANY_STARTS, FEW_STARTS = 10, 2
MOST_STORED_ROWS = 5000
"""A stored kernel spares each training set from computing its own. Past this size, memory matters more."""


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
