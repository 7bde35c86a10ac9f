"""Refits with one feature redrawn, and how each stands to the fit to the data themselves."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.linear import residualize
from mixfw.plugin import Context, Method, Problem
from mixfw_rules.clusters import Clusters
from mixfw_rules.conditional import Conditional
from mixfw_rules.predictors import Predictors, basis_of, scored, standardised
from mixfw_rules.refits import FAILURES, quiet
from mixfw_rules.sequential import Verdict


class Batch(NamedTuple):
    feature: int
    observed: float
    latent: Sequence[Floats]
    refits: range
    most_matches: int
    """Those that the feature's test still lacks."""


@dataclass(frozen=True)
class Trials:
    """A refit's random numbers depend on its feature's name and its own number, and not on the batch it falls in."""

    method: Method
    problem: Problem
    predictors: Predictors
    clusters: Clusters
    streams: Context

    def scores(self, problem: Problem) -> Floats:
        """A method that draws random numbers gets the same ones each time, so only the data differ."""
        return np.asarray(self.method.rough_scores(problem, quiet(self.streams, "fit")), dtype=float)

    def latent(self, feature: int, _: Context) -> list[Floats] | None:
        """None for a feature that the predictors determine."""
        law, name = self._law(feature), self.problem.features.names[feature]
        return None if law.is_determined() else law.draw_latent(self.streams.rng(f"{name}: latent"))

    def run(self, batch: Batch, _: Context) -> list[Verdict]:
        verdicts, matches = [], 0
        for verdict in self._verdicts(batch):
            verdicts.append(verdict)
            if (matches := matches + (verdict != Verdict.BELOW)) == batch.most_matches:
                break
        return verdicts

    def _verdicts(self, batch: Batch) -> Iterator[Verdict]:
        shuffle, name = self._law(batch.feature).shuffle(batch.latent), self.problem.features.names[batch.feature]
        tie_break = _TieBreak(self.problem, self.predictors, batch.feature)
        for refit in batch.refits:
            rows = shuffle(self.streams.rng(f"{name}: {refit}"))
            try:
                score = self.scores(_with_feature_from(self.problem, batch.feature, rows))[batch.feature]
            except FAILURES:
                score = np.nan
            if np.isnan(score):
                yield Verdict.FAILED
            elif score == batch.observed != 0:  # at 0 the method sees no evidence, and none is lent to it
                yield Verdict.MATCHES if tie_break(rows) >= tie_break.observed else Verdict.BELOW
            else:
                yield Verdict.MATCHES if score >= batch.observed else Verdict.BELOW

    def _law(self, feature: int) -> Conditional:
        tiers = self.predictors.of_feature(feature)
        return Conditional(self.problem.features[feature], tiers, self.clusters)


@dataclass(frozen=True)
class _TieBreak:
    """A score may be at its ceiling in the data and in the refits alike, as a probability of 1 often is.

    The feature's covariance with what the predictors leave of the outcome then decides.
    """

    problem: Problem
    predictors: Predictors
    feature: int

    def __call__(self, rows: Ints) -> float:
        return float(np.square(self._unexplained.T @ self._feature[rows]).sum())

    @cached_property
    def observed(self) -> float:
        return self(np.arange(self.problem.n_rows))

    @cached_property
    def _feature(self) -> Floats:
        return standardised(scored(self.problem.features[self.feature]))

    @cached_property
    def _unexplained(self) -> Floats:
        outcome = np.hstack([scored(column) for column in (self.problem.outcome, self.problem.event) if column])
        return residualize(basis_of(self.predictors.of_feature(self.feature), len(outcome)), standardised(outcome))


def _with_feature_from(problem: Problem, feature: int, rows: Ints) -> Problem:
    values = problem.features.values.copy()
    values[feature] = values[feature, rows]
    return replace(problem, features=replace(problem.features, values=values))
