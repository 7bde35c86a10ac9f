"""The rule `permutation`: its refits, their sequential p-values, and the selection by them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from itertools import count
from math import ceil, log
from typing import Literal, NamedTuple, Self

import numpy as np
import xarray as xr
from pydantic import Field

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.linear import residualize
from mixfw.plugin import Context, FitError, InputError, Method, Problem, RefitRule, Selection, listing, variable
from mixfw.plugin.rule import selectable
from mixfw_rules.conditioning import Clusters, Predictors, basis_of, inputs_left_out, scored, standardised
from mixfw_rules.redrawing import Conditional
from mixfw_rules.refits import FAILURES, NO_SINGLE_CUT, ROUNDING, quiet, refuse_survey

Control = Literal["fdr", "fwer", "each"]

MOST_FEATURES = 100
FEWEST_UNITS = 20
UNITS_PER_TERM = 2
REFITS_PER_TASK = 50

RATES = {
    "fdr": "the false discovery rate",
    "fwer": "the chance of any false selection",
    "each": "each feature's chance of a false selection",
}
WITHOUT_REFITS = (
    "Use the rule `fdr`, which needs no refits, if the method gives probabilities or z; or else `stability`."
)


class Verdict(IntEnum):
    """How a refit's statistic stands to the observed one. A failed refit counts as a match."""

    BELOW = 0
    MATCHES = 1
    FAILED = 2


@dataclass(frozen=True)
class Tally:
    """One feature's refits so far."""

    enough: int
    refits: int = 0
    matches: int = 0
    failures: int = 0

    @property
    def finished(self) -> bool:
        return self.matches == self.enough

    @property
    def p(self) -> float:
        """What the p-value would be if every further refit matched."""
        return self.enough / (self.refits + self.enough - self.matches)

    def after(self, verdicts: Iterable[Verdict]) -> Self:
        """Takes no verdict beyond that which finishes the test."""
        refits, matches, failures = self.refits, self.matches, self.failures
        for verdict in () if self.finished else verdicts:
            refits += 1
            matches += verdict != Verdict.BELOW
            failures += verdict == Verdict.FAILED
            if matches == self.enough:
                break
        return replace(self, refits=refits, matches=matches, failures=failures)

    def next_round(self, cuts: Floats) -> int:
        """The refits that are likely to finish the test, or fewer if they could take `p` to the next of `cuts`."""
        lacking = self.enough - self.matches
        to_finish = ceil(lacking * (self.refits + 1) / (self.matches + 1))
        next_cut = cuts[cuts * ROUNDING < self.p].max()
        return min(to_finish, refits_to_reach(next_cut, self.enough) - self.refits + self.matches)


def refits_to_reach(p: float, enough: int) -> int:
    """If none of them matches."""
    return ceil(enough / (p * ROUNDING)) - enough


def critical_values(control: Control, level: float, count: int) -> Floats:
    """What each p-value is held to, from the smallest up: by Benjamini and Hochberg, by Holm, or each on its own."""
    rank = np.arange(1, count + 1)
    return level * {"fdr": rank / count, "fwer": 1 / rank[::-1], "each": np.ones(count)}[control]


def rejected(p: Floats, control: Control, level: float) -> Bools:
    ordered = np.sort(p)
    passes = ordered <= critical_values(control, level, len(p)) * ROUNDING
    if control == "fwer":
        passes = np.logical_and.accumulate(passes)
    return p <= ordered[passes].max(initial=0)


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


class Permutation(RefitRule):
    """Tests each feature given all the others, by refits in which that feature alone is redrawn."""

    use = "permutation"
    citations = (
        "Candès E, Fan Y, Janson L, Lv J (2018). Panning for gold: 'model-X' knockoffs for high dimensional controlled "
        "variable selection. Journal of the Royal Statistical Society, Series B 80(3), 551-577.",
        "Besag J, Clifford P (1991). Sequential Monte Carlo p-values. Biometrika 78(2), 301-304.",
        "Fischer L, Barry T, Ramdas A (2024). Multiple testing with anytime-valid Monte Carlo p-values. "
        "arXiv:2404.15586.",
    )

    level: float = Field(default=0.05, ge=1e-4, lt=1)
    """The error rate."""
    control: Control = "fdr"
    """Which rate: the false discovery rate, that of any false selection (fwer), or each feature's own."""
    matches: int = Field(default=10, ge=1, le=1000)
    """A test ends once so many refits match the data's score. More give steadier p-values, at a cost in proportion."""
    resolution: float = Field(default=0.01, ge=1e-5, le=1)
    """A selected feature is refitted until its p-value is known to be this small. That changes no selection."""

    def describe(self) -> str:
        return f"a conditional permutation test that holds {RATES[self.control]} to {100 * self.level:g}%"

    def guarantee(self) -> str:
        return f"{RATES[self.control]}, if a normal model of each feature's ranks given the others holds"

    def methods_text(self, method: Method) -> str:
        return f"Its statistic was {method.rough_text()}."

    def check(self, method: Method, problem: Problem) -> None:
        refuse_survey(self.use, problem)
        if (n_features := len(problem.features)) > MOST_FEATURES:
            raise InputError(
                f"the rule permutation refits for each feature in turn, and takes {MOST_FEATURES} features at most, "
                f"not {n_features:,}. {WITHOUT_REFITS}"
            )
        n_terms, clusters = Predictors.of(problem).of_feature(0)[0].shape[1], Clusters.or_copies(problem)
        needed = max(FEWEST_UNITS, UNITS_PER_TERM * n_terms)
        why = f"the rule permutation regresses each feature on {n_terms} terms, for which it needs {needed}"
        if problem.n_rows < needed:
            raise InputError(f"{why} rows, and there are {problem.n_rows}. {WITHOUT_REFITS}")
        if problem.cluster is None and len(clusters) < needed:
            raise InputError(f"{why} rows that differ in the features, and there are {len(clusters)}. {WITHOUT_REFITS}")
        shared = [one.name for one in problem.features if np.ptp(one.values) and clusters.share_values(one.values)]
        if shared and len(clusters) < needed:
            raise InputError(
                f"{why} clusters where a feature is constant within them, as is {listing(shared)}, and there are "
                f"{len(clusters)}. Move such features to `covariates`. {WITHOUT_REFITS}"
            )

    def cost(self, problem: Problem) -> str:
        n_features = len(problem.features)
        most = refits_to_reach(self._cuts(n_features).min(), self.matches) + self.matches - 1
        idle = min(round(self.matches * (1 + log((most + 1) / self.matches))), most)
        return (
            f"Selection by permutation takes about {idle:,} refits for a feature that does nothing and up to {most:,} "
            f"for one that acts: from about {idle * n_features:,} to {most * n_features:,} in all."
        )

    def select_by_refits(self, result: xr.Dataset, method: Method, problem: Problem, ctx: Context) -> Selection:
        trials = Trials(
            method, problem, Predictors.of(problem), Clusters.or_copies(problem), quiet(ctx, "selection by permutation")
        )
        try:
            observed = trials.scores(problem)
        except FAILURES as failure:
            raise FitError(f"the rule permutation has no score to test, so choose another: {failure}") from None
        latent = ctx.map("modelling the features", trials.latent, range(len(observed)))
        scored = selectable(result) & ~np.isnan(observed)
        testable = {feature: own for feature, own in enumerate(latent) if own and scored[feature]}
        tallies = self._tallies(trials, observed, testable, ctx)
        tested = np.isin(np.arange(len(observed)), list(testable))
        for message in _warnings(problem, tallies, tested):
            ctx.warn(message)
        p = np.array([tally.p for tally in tallies])
        variables = {
            "selection_p": variable(
                "feature",
                np.where(tested, p, np.nan),
                "p-value given the other features, before adjustment; for a selected feature, an upper bound",
                label="p",
                note="p",
                note_if_selected="p ≤",
                note_format=".2g",
            ),
            "selection_refits": variable("feature", [tally.refits for tally in tallies], "refits in the test"),
            "selection_failures": variable("feature", [tally.failures for tally in tallies], "refits that failed"),
        }
        return Selection(rejected(p, self.control, self.level), NO_SINGLE_CUT, variables)

    def _cuts(self, n_features: int) -> Floats:
        """The p-values at which a test may stop."""
        return np.append(critical_values(self.control, self.level, n_features), self.resolution)

    def _tallies(
        self, trials: Trials, observed: Floats, latent: Mapping[int, Sequence[Floats]], ctx: Context
    ) -> list[Tally]:
        """Refit in rounds, whose sizes depend on the earlier verdicts alone."""
        tallies, cuts = [Tally(self.matches)] * len(observed), self._cuts(len(observed))
        for number in count(1):
            p = np.array([tally.p for tally in tallies])
            settled = rejected(p, self.control, self.level) & (p <= self.resolution * ROUNDING)
            batches = [
                Batch(feature, observed[feature], own, refits, tally.enough - tally.matches)
                for feature, own in latent.items()
                if not ((tally := tallies[feature]).finished or settled[feature])
                for refits in _in_tasks(range(tally.refits, tally.refits + tally.next_round(cuts)))
            ]
            if not batches:
                break
            for batch, verdicts in zip(batches, ctx.map(f"refits, round {number}", trials.run, batches), strict=True):
                tallies[batch.feature] = tallies[batch.feature].after(verdicts)
        return tallies


def _in_tasks(refits: range) -> list[range]:
    return [refits[first : first + REFITS_PER_TASK] for first in range(0, len(refits), REFITS_PER_TASK)]


def _warnings(problem: Problem, tallies: Sequence[Tally], tested: Bools) -> Iterator[str]:
    names = np.array(problem.feature_names)
    if not tested.all():
        yield (
            f"The rule permutation cannot test {listing(names[~tested])}, and so does not select them: they have no "
            "score, are constant, or follow from the other features and the covariates."
        )
    if failures := sum(tally.failures for tally in tallies):
        yield (
            f"{failures:,} of the {sum(tally.refits for tally in tallies):,} refits of the rule permutation failed. "
            f"They count against selecting {listing(names[[tally.failures > 0 for tally in tallies]])}."
        )
    if options := inputs_left_out(problem):
        yield (
            f"The rule permutation does not condition on the many columns of {listing(f'`{o}`' for o in options)}. "
            "A feature may be selected for what they explain."
        )
