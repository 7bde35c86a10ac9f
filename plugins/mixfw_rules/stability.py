"""The rule `stability`."""

from functools import partial
from typing import NamedTuple

import numpy as np
import xarray as xr
from pydantic import Field

from mixfw.numerics.arrays import Bools, Ints
from mixfw.plugin import (
    Context,
    FitError,
    Fitted,
    InputError,
    Method,
    Problem,
    RefitRule,
    Rule,
    Selection,
    listing,
    variable,
)
from mixfw.plugin.rule import NestedRule, fit_for_rule
from mixfw_rules.refits import FAILURES, quiet_context, refuse_survey

FEWEST_UNITS = 10
MOST_FAILED_SHARE = 0.5
HALVINGS_CHECKED = 2


class _Choice(NamedTuple):
    selected: Bools
    converged: bool


class Stability(RefitRule):
    """Selects the features that another rule chooses in most refits to half of the rows."""

    use = "stability"
    citations = (
        "Meinshausen N, Bühlmann P (2010). Stability selection. Journal of the Royal Statistical Society, Series B "
        "72(4), 417-473.",
        "Shah RD, Samworth RJ (2013). Variable selection with error control: another look at stability selection. "
        "Journal of the Royal Statistical Society, Series B 75(1), 55-80.",
    )

    base: NestedRule = None
    """The rule that chooses in each refit. Default: the method's own."""
    share: float = Field(default=0.6, gt=0, le=1)
    """The least share of the refits that must choose a feature."""
    refits: int = Field(default=100, ge=2, le=100_000, multiple_of=2)
    """The number of half-samples. They come in pairs that share no row."""

    def describe(self) -> str:
        return f"{self.base.describe()} in at least {100 * self.share:g}% of {self.refits} half-samples"

    def caution(self) -> str | None:
        return self.base.caution() if isinstance(self.base, Rule) else None

    def check(self, method: Method, problem: Problem) -> None:
        refuse_survey(self.use, problem)
        if (units := problem.sampling.n_units) < FEWEST_UNITS:
            raise InputError(
                f"the rule stability halves the {problem.sampling.unit_name}, and needs "
                f"{FEWEST_UNITS} of them, not {units}. Choose a rule without refits."
            )
        self.base.check(method, problem)
        halves = [rows for seed in range(HALVINGS_CHECKED) for rows in _halves(problem, np.random.default_rng(seed))]
        if all(faults := [_fault(method.without_extras(), problem.subset(rows)) for rows in halves]):
            raise InputError(f"the rule stability refits to half of the rows, which {method.use} refuses: {faults[0]}")

    def cost(self, problem: Problem) -> str:
        return f"Selection by stability takes {self.refits:,} more fits, each to about {problem.n_rows // 2:,} rows."

    def select_by_refits(self, result: xr.Dataset, method: Method, problem: Problem, ctx: Context) -> Selection:
        refit_pair = partial(self._refit_pair, method.without_extras(), problem)
        refits = [refit for pair in ctx.map("half-samples", refit_pair, range(self.refits // 2)) for refit in pair]
        choices = [refit for refit in refits if isinstance(refit, _Choice)]
        failures = [refit for refit in refits if isinstance(refit, str)]
        failed = f"{len(failures)} of the {self.refits} refits of the rule stability failed"
        if len(failures) > MOST_FAILED_SHARE * self.refits:
            raise FitError(f"{failed}, so choose another rule. The first said: {failures[0]}")
        if failures:
            ctx.warn(f"{failed}, and count as choosing nothing. The first said: {failures[0]}")
        if unconverged := sum(not choice.converged for choice in choices):
            ctx.warn(f"{unconverged} of the {self.refits} refits of the rule stability did not converge, yet count.")
        share = np.sum([choice.selected for choice in choices], axis=0) / self.refits
        failed_refits = np.full(len(share), len(failures))
        meaning = "share of the half-samples in which the feature was chosen"
        variables = {
            "selection_share": variable("feature", share, meaning, label="%", note="in", note_format=".0%"),
            "selection_failures": variable("feature", failed_refits, "refits that failed", label="Failed"),
        }
        return Selection(share >= self.share, np.nan, variables)

    def _refit_pair(self, method: Method, problem: Problem, _: int, ctx: Context) -> list[_Choice | str]:
        halves = enumerate(_halves(problem, ctx.rng()))
        return [self._refit(method, problem.subset(rows), quiet_context(ctx, side)) for side, rows in halves]

    def _refit(self, method: Method, half: Problem, ctx: Context) -> _Choice | str:
        """What the base rule chooses in one half-sample, or else the reason why the refit failed."""
        if fault := _fault(method, half):
            return fault
        try:
            fitted = Fitted(method, [half], fit_for_rule(method, half, ctx))
            selected = self.base.select_from(fitted, ctx).selected
        except FAILURES as failure:
            return str(failure)
        return _Choice(selected, bool(np.all(fitted.result.variables.get("converged", True))))


def _halves(problem: Problem, rng: np.random.Generator) -> list[Ints]:
    """Two sets of whole units, which share the events or the outcome's levels evenly."""
    sampling, balanced = problem.sampling, problem.event or (problem.outcome if problem.outcome.levels else None)
    side = sampling.assign_folds(2, rng, sampling.unit_means(balanced.values) if balanced else None)
    return [np.flatnonzero(side == half) for half in (0, 1)]


def _fault(method: Method, half: Problem) -> str | None:
    """Why the method cannot be fitted to a half-sample, if it cannot."""
    if np.ptp(half.outcome.values) == 0:
        return f"{half.outcome.name} has one value in a half-sample."
    if not method.capabilities().constant_features and (constant := half.features.constant()).any():
        return f"{listing(np.array(half.feature_names)[constant])} has one value in a half-sample."
    try:
        method.check(half)
    except InputError as refusal:
        return str(refusal)
    return None
