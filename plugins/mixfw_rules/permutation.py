"""The rule `permutation`: its refits, their sequential p-values, and the selection by them.

Besag and Clifford's (1991) test refits until `enough` refits have matched the observed statistic, and gives the
p-value enough / refits. Before then, the p-value has a bound which can only fall. A feature that its bound selects is
therefore selected in the end too, so stopping early changes no selection (Fischer, Barry and Ramdas, 2024).
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import count
from math import ceil, log
from typing import Any, Literal, NamedTuple

import numpy as np
import xarray as xr
from pydantic import Field

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.discoveries import ROUNDING
from mixfw.numerics.linear import residualize
from mixfw.numerics.ranks import standardised
from mixfw.plugin import Column, Context, FitError, InputError, Method, Problem, RefitRule, Selection, listing, variable
from mixfw.plugin.rule import selectable
from mixfw_rules.conditioning import (
    MOST_INPUT_COLUMNS,
    Predictors,
    RowClusters,
    Tiers,
    basis_of,
    rank_terms,
)
from mixfw_rules.redrawing import FeatureRedrawer, Shuffle
from mixfw_rules.refits import FAILURES, quiet_context, refuse_survey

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
WITHOUT_REFITS = "Use the rule `conditional`, which needs no refits."


class Verdict(IntEnum):
    """How a refit's statistic stands to the observed one. A failed refit counts as a match."""

    BELOW = 0
    MATCHES = 1
    FAILED = 2


class Tally(NamedTuple):
    """One feature's refits so far. Its test finishes once `enough` of them have matched the observed score."""

    enough: int
    refits: int = 0
    matches: int = 0
    failures: int = 0

    @property
    def finished(self) -> bool:
        """Whether enough refits have matched."""
        return self.matches == self.enough

    @property
    def p(self) -> float:
        """The p-value if every further refit matched: an upper bound, which is exact once the test has finished."""
        return self.enough / (self.refits + self.enough - self.matches)

    def after(self, verdicts: Iterable[Verdict]) -> "Tally":
        """The tally with these refits added. None is read beyond the one that finishes the test."""
        enough, refits, matches, failures = self
        for verdict in () if self.finished else verdicts:
            refits += 1
            matches += verdict != Verdict.BELOW
            failures += verdict == Verdict.FAILED
            if matches == enough:
                break
        return Tally(enough, refits, matches, failures)

    def next_round(self, cuts: Floats) -> int:
        """The refits that are likely to finish the test, or fewer if they could take `p` to the next of `cuts`."""
        lacking = self.enough - self.matches
        to_finish = ceil(lacking * (self.refits + 1) / (self.matches + 1))
        next_cut = cuts[cuts * ROUNDING < self.p].max()
        return min(to_finish, refits_to_reach(next_cut, self.enough) - self.refits + self.matches)

    def next_tasks(self, cuts: Floats) -> list[range]:
        """The numbers of the next round's refits, in portions for the workers."""
        refits = range(self.refits, self.refits + self.next_round(cuts))
        return [refits[first : first + REFITS_PER_TASK] for first in range(0, len(refits), REFITS_PER_TASK)]


def refits_to_reach(p: float, enough: int) -> int:
    """The refits that it takes to bring the bound down to `p`, if none of them matches."""
    return ceil(enough / (p * ROUNDING)) - enough


def critical_values(control: Control, level: float, count: int) -> Floats:
    """The limit for each of `count` p-values, from the smallest up: Benjamini and Hochberg's, Holm's, or `level`."""
    rank = np.arange(1, count + 1)
    return level * {"fdr": rank / count, "fwer": 1 / rank[::-1], "each": np.ones(count)}[control]


def rejected(p: Floats, control: Control, level: float) -> Bools:
    """Which p-values are significant at this level: stepping down for `fwer`, and otherwise stepping up."""
    ordered = np.sort(p)
    passes = ordered <= critical_values(control, level, len(p)) * ROUNDING
    if control == "fwer":
        passes = np.logical_and.accumulate(passes)
    return p <= ordered[passes].max(initial=0)


class FeatureTest(NamedTuple):
    """One feature, given by its position, with its observed score and its latent scores."""

    feature: int
    observed: float
    latent: Floats


class RefitBatch(NamedTuple):
    """Consecutive refits for one feature."""

    test: FeatureTest
    refits: range
    most_matches: int
    """The matches that the feature's test still lacks."""


class PermutationRefits:
    """Refits a method with one feature redrawn, and says how each refit's score stands to the observed one.

    A refit's random numbers come from `streams`. They depend on the feature's name and the refit's number, and not on
    the batch that it falls in.
    """

    def __init__(self, method: Method, problem: Problem, streams: Context) -> None:
        self.method, self.problem, self.streams = method, problem, streams
        self.predictors, self.clusters = Predictors(problem), RowClusters.of(problem)
        self._latest: dict[int, tuple[Shuffle, Callable[[Ints], float]]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_latest": {}}

    def prepared(self, feature: int, _: Context) -> FeatureTest | None:
        """None if the predictors determine the feature, or the method gives it no score."""
        redrawer, name = self._redrawer(feature), self.problem.feature_names[feature]
        if redrawer.is_determined() or np.isnan(observed := self._score(feature)(np.arange(self.problem.n_rows))):
            return None
        return FeatureTest(feature, observed, redrawer.draw_latent(self.streams.rng(f"{name}: latent")))

    def run(self, batch: RefitBatch, _: Context) -> list[Verdict]:
        """The verdicts of a batch's refits, up to the one that would finish the feature's test."""
        feature, observed, latent = batch.test
        if feature not in self._latest:
            self._latest = {feature: (self._redrawer(feature).shuffle(latent), self._score(feature))}
        column, (shuffle, score_with) = self.problem.features[feature], self._latest[feature]
        verdicts, tie_break = [], None
        for refit in batch.refits:
            rows = shuffle(self.streams.rng(f"{column.name}: {refit}"))
            try:
                score = score_with(rows)
            except FAILURES:
                score = np.nan
            if score == observed != 0:  # at 0 the method sees no evidence, and none is lent to it
                tie_break = tie_break or _tie_break(self.problem, column, self.predictors.of_feature(feature))
                matches = tie_break(rows)
            else:
                matches = score >= observed
            verdicts.append(Verdict.FAILED if np.isnan(score) else Verdict.MATCHES if matches else Verdict.BELOW)
            if len(verdicts) - verdicts.count(Verdict.BELOW) == batch.most_matches:
                break
        return verdicts

    def _redrawer(self, feature: int) -> FeatureRedrawer:
        return FeatureRedrawer(self.problem.features[feature], self.predictors.of_feature(feature), self.clusters)

    def _score(self, feature: int) -> Callable[[Ints], float]:
        return self.method.redrawn_score(self.problem, feature, quiet_context(self.streams, "fit"))


def _tie_break(problem: Problem, feature: Column, tiers: Tiers) -> Callable[[Ints], bool]:
    """A function that says whether the feature, taken from other rows, matches the data where their scores tie.

    A score may be at its ceiling in the data and in the refits alike, as a probability of 1 often is. The feature's
    covariance with what the predictors leave of the outcome then decides.
    """
    outcome = np.hstack([rank_terms(column) for column in (problem.outcome, problem.event) if column])
    unexplained = residualize(basis_of(tiers, len(outcome)), standardised(outcome))
    terms = standardised(rank_terms(feature))
    observed = np.square(unexplained.T @ terms).sum()
    return lambda rows: np.square(unexplained.T @ terms[rows]).sum() >= observed


class Permutation(RefitRule):
    """Tests each feature given all the others, by refits in which that feature alone is redrawn."""

    use = "permutation"
    claim = "acts"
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
        n_terms, clusters = Predictors(problem).of_feature(0)[0].shape[1], RowClusters.of(problem)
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
        refitter = PermutationRefits(method, problem, quiet_context(ctx, "selection by permutation"))
        try:
            each = ctx.map("modelling the features", refitter.prepared, np.flatnonzero(selectable(result)).tolist())
        except FAILURES as failure:
            raise FitError(f"the rule permutation has no score to test, so choose another: {failure}") from None
        tests = [test for test in each if test]
        tallies = self._tallies(refitter, tests, ctx)
        tested = np.isin(np.arange(len(tallies)), [test.feature for test in tests])
        for message in _warnings(problem, tallies, tested):
            ctx.warn(message)
        p = np.array([tally.p for tally in tallies])
        meaning = "p-value given the other features, before adjustment; for a selected feature, an upper bound"
        notes: dict[str, Any] = {"note": "p", "note_if_selected": "p ≤", "note_format": ".2g"}
        refits, failures = [tally.refits for tally in tallies], [tally.failures for tally in tallies]
        variables = {
            "selection_p": variable("feature", np.where(tested, p, np.nan), meaning, label="p", **notes),
            "selection_refits": variable("feature", refits, "refits in the test", label="Refits"),
            "selection_failures": variable("feature", failures, "refits that failed", label="Failed"),
        }
        return Selection(rejected(p, self.control, self.level), np.nan, variables)

    def _cuts(self, n_features: int) -> Floats:
        """The p-values at which a test may stop."""
        return np.append(critical_values(self.control, self.level, n_features), self.resolution)

    def _tallies(self, refitter: PermutationRefits, tests: Sequence[FeatureTest], ctx: Context) -> list[Tally]:
        """Refit in rounds, whose sizes depend on the earlier verdicts alone."""
        tallies = [Tally(self.matches)] * len(refitter.problem.features)
        cuts = self._cuts(len(tallies))
        for number in count(1):
            p = np.array([tally.p for tally in tallies])
            settled = rejected(p, self.control, self.level) & (p <= self.resolution * ROUNDING)
            batches = [
                RefitBatch(test, refits, self.matches - tallies[test.feature].matches)
                for test in tests
                if not (tallies[test.feature].finished or settled[test.feature])
                for refits in tallies[test.feature].next_tasks(cuts)
            ]
            if not batches:
                break
            for batch, verdicts in zip(batches, ctx.map(f"refits, round {number}", refitter.run, batches), strict=True):
                tallies[batch.test.feature] = tallies[batch.test.feature].after(verdicts)
        return tallies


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
    if options := [option for option, block in problem.inputs.items() if len(block) > MOST_INPUT_COLUMNS]:
        yield (
            f"The rule permutation does not condition on the many columns of {listing(f'`{o}`' for o in options)}. "
            "A feature may be selected for what they explain."
        )
