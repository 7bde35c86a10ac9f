"""Runs the chains until they converge, and summarises their draws."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import repeat
from math import ceil
from typing import NamedTuple

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Floats
from mixfw.numerics.mcmc import Convergence, mcse_mean
from mixfw.plugin import Context
from mixfw_bkmr.model.outcomes import IndependentRows
from mixfw_bkmr.model.posterior import BkmrModel
from mixfw_bkmr.model.sampler import ChainDraws, Comparison, Tuning, sample
from mixfw_bkmr.model.summaries import NewPoints, Readout, SurfaceSummaries, combine, predictors_at, read_surfaces
from mixfw_bkmr.model.surfaces import ChainPosition, draw_surfaces
from mixfw_bkmr.model.warmup import FEWEST_DIRECT_MOVES, Stage, spaced, task, tilted, warm_up

USUAL_PRECISION = 0.01
USUAL_ESS, LOWEST_ESS = 400, 50
USUAL_SUMMARY_STATES, FEWEST_SUMMARY_STATES = 256, 100
USUAL_RHAT_EXCESS, HIGHEST_RHAT_EXCESS = 0.01, 0.1
STEPPED, GROWTH_IF_STUCK = ("lambda_h", "theta", "lambda_cluster"), 3

# Unless their number is stated, the draws of all chains end at this count or at this cost.
MOST_DRAWS, MOST_COST, LOWEST_LIMIT_PER_CHAIN, FEWEST_DRAWS = 40_000, 1800, 1000, 10
FIRST_DRAWS_PER_EFFECTIVE = 1.7
COST_TO_ANNOUNCE, GROWTH_TO_ANNOUNCE, SUMMARY_STATES_IF_CUT = 15, 2.5, 8
# Importance weights give way to Metropolis steps if their effective number is under this share of the draws.
LEAST_EFFECTIVE_SHARE = 0.25
# The first weighted round has so many draws. If its weights are uneven, it is drawn again with what it has taught.
DRAWS_FOR_TILT, GOOD_EFFECTIVE_SHARE, MOST_LESSONS = 160, 0.4, 1000
# The worst of many noisy criteria overstates the need, so a round meets only this power of it, within these factors.
GROWTH_POWER, GROWTH_RANGE = 0.65, (1.08, 2.2)
# The summaries take so many draws, at most so many pairs from a state, and fewer if they would fill so many cells.
SUMMARY_DRAWS, MOST_PAIRS, SUMMARY_CELLS = 3072, 8, 60_000_000
SUMMARY_TASKS = 12
HELD_OUT_AT_A_TIME = 10_000


class StoppingGoal:
    """The criteria at which sampling stops.

    `precision` is the PIPs' Monte Carlo error. Above its usual value, the effective draws `ess` and the allowance
    for R-hat above 1 loosen with it, as they would with shorter chains.
    """

    def __init__(self, precision: float) -> None:
        self.precision, looseness = precision, max(precision / USUAL_PRECISION, 1) ** 2
        self.ess = max(USUAL_ESS / looseness, LOWEST_ESS)
        self.summary_states = max(round(USUAL_SUMMARY_STATES * (USUAL_PRECISION / precision)), FEWEST_SUMMARY_STATES)
        self.rhat_excess = min(USUAL_RHAT_EXCESS * looseness, HIGHEST_RHAT_EXCESS)


class Budget:
    """What the chains may cost. It tells the user how long they will take, if that is long or has grown.

    Attributes:
        is_cut: Whether the chains could not converge in time, and so are to stop almost at once.
    """

    def __init__(self, stated_draws: int | None, goal: StoppingGoal, ctx: Context) -> None:
        self._stated_draws, self._goal, self._ctx = stated_draws, goal, ctx
        self.is_cut, self._worth_telling = False, float(COST_TO_ANNOUNCE)

    def allows(self, stage: Stage, tuning: Tuning) -> bool:
        """Whether to go on from a stage of warm-up.

        Only chains that the surrogate cannot help at all are cut. Others are of use even if they end unconverged.
        """
        shares, per_effective = np.isnan(stage.states).mean(axis=0), 1 + tuning.waste
        # Under weights, a PIP needs draws only for what the weights add to the error of the sweeps.
        for_pips = float(np.max(shares * (1 - shares))) / self._goal.precision**2 * (per_effective - tuning.weighs)
        draws = self._stated_draws or max(for_pips, self._goal.ess * per_effective)
        seconds = draws * tuning.likelihoods * stage.cost
        self.is_cut = not (self._stated_draws or tuning.acceptance) and seconds > MOST_COST
        if seconds > self._worth_telling and not self.is_cut:
            self._worth_telling = GROWTH_TO_ANNOUNCE * seconds
            seconds = seconds if self._stated_draws else min(seconds, MOST_COST)
            time = f"{round(seconds, -1):.0f} seconds" if seconds < 100 else f"{seconds / 60:.0f} minutes"
            self._ctx.tell(
                f"The chains will take roughly {time} of processor time. A larger `precision`, or `knots`, takes less."
            )
        return not self.is_cut


class ChainDiagnostics(NamedTuple):
    """How well the chains have mixed. `convergence` runs over the `parameters`."""

    parameters: list[str]
    convergence: Convergence
    pip_mcse: Floats
    """For each feature, and then for each group."""
    failures: dict[str, float]
    """Each criterion that is not met, in words, with the factor by which the chains should grow to meet it."""


def diagnose(parameters: Mapping[str, Floats], included: Floats, goal: StoppingGoal) -> ChainDiagnostics:
    """Compare the chains with the goal. Parameters that never vary are left out.

    All draws are (chain, draw), and `included` adds the axis `feature`.
    """
    varying = {name: draws for name, draws in parameters.items() if np.ptp(draws) > 0}
    names, found = list(varying), Convergence.of(varying.values())
    mcse = np.array([mcse_mean(draws) for draws in np.moveaxis(included, -1, 0)])
    shortages = {f"a PIP has the Monte Carlo error {mcse.max():.3f}": (mcse.max() / goal.precision) ** 2}
    if names:
        rhats, ess = found.rhat, found.ess
        shortages[f"R-hat of {names[rhats.argmax()]} is {rhats.max():.3f}"] = (rhats.max() - 1) / goal.rhat_excess
        shortages[f"{names[ess.argmin()]} has {ess.min():.0f} effective draws"] = goal.ess / ess.min()
    # A chain that stands still has no error in its PIPs, and draws all else afresh, so it would pass the rest.
    if any(np.ptp(parameters[name], axis=1).min() == 0 for name in STEPPED if name in parameters):
        shortages["a chain never moved"] = GROWTH_IF_STUCK
    return ChainDiagnostics(names, found, mcse, {text: factor for text, factor in shortages.items() if not factor <= 1})


class ChainRun(NamedTuple):
    """The model as warm-up left it, the chains' draws and their diagnostics."""

    model: BkmrModel
    draws: ChainDraws
    """Of equal weight."""
    inclusion: Floats
    """(chain, draw, feature): a series whose mean is each feature's PIP."""
    diagnostics: ChainDiagnostics
    summarised: list[ChainPosition]
    """The evenly spaced draws that the summaries use."""
    is_cut: bool
    """Whether the chains were stopped almost at once, because they could not have converged in time."""

    @property
    def pip(self) -> Floats:
        """Each feature's posterior inclusion probability."""
        return self.inclusion.mean(axis=(0, 1)).clip(0, 1)

    @property
    def ran_out_of_time(self) -> bool:
        """Whether the chains cost about as much as they may."""
        return bool(self.draws.cost.sum() > MOST_COST / 2)


def run_chains(
    model: BkmrModel,
    nuisance: float,
    readout: Readout,
    n_chains: int,
    warmup: int | None,
    length: int | None,
    goal: StoppingGoal,
    ctx: Context,
) -> ChainRun:
    """Warm the chains up from a first `nuisance`, and then draw `length` times from each.

    With `length` None, sample in rounds until the goal is met or the chains reach `MOST_DRAWS` or `MOST_COST`.
    """
    budget = Budget(length and length * n_chains, goal, ctx)
    model, tuning, stage = warm_up(model, nuisance, n_chains, warmup, budget.allows, ctx)
    length, n_summarised = (FEWEST_DRAWS, SUMMARY_STATES_IF_CUT) if budget.is_cut else (length, goal.summary_states)
    chains, cost, rounds, weights, done = stage.ends, tuning.likelihoods * stage.cost, [], [], 0
    lessons, restarts = list(stage.comparisons), 0
    first_draws = FIRST_DRAWS_PER_EFFECTIVE * goal.ess
    first_draws = min(first_draws, DRAWS_FOR_TILT) if tuning.weighs else first_draws
    target = max(ceil(first_draws / len(chains)), FEWEST_DRAWS)
    while True:
        allowed = max(MOST_DRAWS // len(chains), LOWEST_LIMIT_PER_CHAIN)
        most = length or int(max(min(allowed, MOST_COST / (cost * len(chains))), FEWEST_DRAWS))
        target = max(most if length and (done or not tuning.weighs) else min(target, most), done + 1)
        extend = task(partial(sample, model, tuning, readout.watched(), target - done))
        label = f"{'weighted ' * tuning.weighs}draws {done + 1} to {target}{f', try {restarts + 1}' * bool(restarts)}"
        ends = ctx.map(label, extend, chains)
        chains, done = [ChainPosition(own.state[-1], own.nuisance[-1]) for own in ends], target
        rounds.append(new := ChainDraws._make(map(np.stack, zip(*ends, strict=True))))
        draws = ChainDraws._make(np.concatenate(field, axis=1) for field in zip(*rounds, strict=True))
        cost, inclusion = float(draws.cost.mean()), 1.0 * (draws.r > 0)
        if tuning.weighs:
            # Each round has weights of its own, since it teaches the surrogate a better tilt for the next.
            weights.append(special.softmax(new.log_likelihood - new.log_surrogate) * new.cost.size)
            if len(lessons) < MOST_LESSONS:
                lessons += _comparisons(new)
                tuning = tuning._replace(surrogate=tilted(tuning.surrogate, lessons[-MOST_LESSONS:])[0])
            effective_share, is_first = 1 / np.mean(np.hstack(weights) ** 2), len(rounds) == 1 and not restarts
            if effective_share < (GOOD_EFFECTIVE_SHARE if is_first else LEAST_EFFECTIVE_SHARE):
                if not is_first:
                    tuning = tuning._replace(weighs=False, direct_moves=FEWEST_DIRECT_MOVES)
                rounds, weights, done, restarts = [], [], 0, restarts + 1
                continue
            inclusion = weighed_inclusion(inclusion, draws.shares[..., model.prior.slot_of_feature], np.hstack(weights))
            draws = resampled(draws, np.hstack(weights))
        inclusion = inclusion[..., : len(readout.origin)]  # without a modifier's columns
        diagnostics = _diagnose(model, draws, inclusion, readout, goal)
        if budget.is_cut:
            diagnostics.failures["the chains were cut short"] = GROWTH_IF_STUCK
        if done >= most or not (length or diagnostics.failures):
            positions = list(map(ChainPosition, np.concatenate(draws.state), draws.nuisance.ravel().tolist()))
            return ChainRun(model, draws, inclusion, diagnostics, spaced(positions, n_summarised), budget.is_cut)
        target = round(done * np.clip(max(diagnostics.failures.values(), default=1) ** GROWTH_POWER, *GROWTH_RANGE))


def _comparisons(draws: ChainDraws) -> Iterator[Comparison]:
    """Between each draw and the next, in chains that rejected none."""
    for states, gains in zip(draws.state, np.diff(draws.log_likelihood), strict=True):
        yield from map(Comparison, states[:-1], states[1:], gains, repeat(True))


def weighed_inclusion(included: Floats, shares: Floats, weights: Floats) -> Floats:
    """The series (chain, draw, feature) whose mean is the PIP under importance weights, and whose error is the PIP's.

    The PIP is the surrogate's, from all the sweeps, plus what the weights change at the draws: mean(shares) +
    mean((weights - 1) included). The weights have a mean of 1, and centring `included` allows for that.
    """
    weights = weights[..., None]
    return shares + (weights - 1) * (included - np.mean(weights * included, axis=(0, 1)))


def resampled(draws: ChainDraws, weights: Floats) -> ChainDraws:
    """Each chain's draws in their order, each about as often as its weight asks. A repeat counts as a rejection."""
    reached, length = weights.cumsum(axis=1), weights.shape[1]
    kept = np.array([np.searchsorted(own, (np.arange(length) + 0.5) * own[-1] / length) for own in reached])
    chosen = ChainDraws._make(field[np.arange(len(kept))[:, None], kept] for field in draws)
    return chosen._replace(accepted=np.diff(kept, prepend=-1) > 0, cost=draws.cost)


def summarise(run: ChainRun, readout: Readout, ctx: Context) -> SurfaceSummaries:
    """The posterior summaries of the surface."""
    n_values = sum(map(len, readout.contrasts().values())) + (len(readout.new_rows.base) if readout.new_rows else 0)
    pairs = int(np.clip(min(SUMMARY_DRAWS, SUMMARY_CELLS / n_values) / (2 * len(run.summarised)), 1, MOST_PAIRS))
    batches = ctx.map("summaries", task(partial(read_surfaces, run.model, readout, pairs)), _batches(run))
    return combine(run.model, readout, batches)


def predict(run: ChainRun, rows: NewPoints, ctx: Context) -> Floats:
    """The expected outcome of new rows, in new clusters."""
    sums = ctx.map("predictions", task(partial(_summed_means, run.model, rows)), _batches(run))
    return np.sum(sums, axis=0) / (2 * MOST_PAIRS * len(run.summarised))


def _summed_means(
    model: BkmrModel, rows: NewPoints, positions: list[ChainPosition], rng: np.random.Generator
) -> Floats:
    assert isinstance(model.outcome, IndependentRows)
    total = np.zeros(len(rows.base))
    for surfaces in draw_surfaces(model, positions, MOST_PAIRS, rng):
        for first in range(0, len(total), HELD_OUT_AT_A_TIME):
            part = slice(first, first + HELD_OUT_AT_A_TIME)
            eta = predictors_at(surfaces, NewPoints._make(field[part] for field in rows), rng)
            if model.clusters is not None and not model.outcome.is_gaussian:
                eta += np.exp(surfaces.nuisance / 2) * rng.standard_normal(eta.shape)
            total[part] += model.outcome.distribution.mean([eta]).sum(axis=1)
    return total


def _batches(run: ChainRun) -> list[list[ChainPosition]]:
    count = 1 if run.model.is_series else min(SUMMARY_TASKS, len(run.summarised))  # a series reads the rows once
    return [run.summarised[first::count] for first in range(count)]


def _diagnose(
    model: BkmrModel, draws: ChainDraws, inclusion: Floats, readout: Readout, goal: StoppingGoal
) -> ChainDiagnostics:
    overall = {f"overall[{level:g}]": draws.watched[..., index] for index, level in enumerate(readout.levels)}
    nuisance = {"theta" if model.clusters is None else "lambda_cluster": np.exp(draws.nuisance)}
    nuisance = nuisance if model.has_nuisance else {}
    groups = [inclusion[..., members].sum(axis=-1, keepdims=True) for members in readout.groups.values()]
    parameters = {"lambda_h": draws.lambda_h, **nuisance, "sigma2": draws.sigma2, **overall}
    return diagnose(parameters, np.concatenate([inclusion, *groups], axis=-1), goal)
