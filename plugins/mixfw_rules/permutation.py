"""The rule `permutation`."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from math import log

import numpy as np
import xarray as xr
from pydantic import Field

from mixfw.numerics.arrays import Bools, Floats
from mixfw.plugin import Context, FitError, InputError, Method, Problem, RefitRule, Selection, listing, variable
from mixfw.plugin.rule import selectable
from mixfw_rules.clusters import Clusters
from mixfw_rules.predictors import Predictors, inputs_left_out
from mixfw_rules.refits import FAILURES, NO_SINGLE_CUT, quiet, refuse_survey
from mixfw_rules.sequential import ROUNDING, Control, Tally, critical_values, refits_to_reach, rejected
from mixfw_rules.trials import Batch, Trials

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
