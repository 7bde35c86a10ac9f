"""Runs the chains until they converge, and summarises their draws. All parallel work starts here."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import eq
from typing import NamedTuple, TypeVar

import numpy as np

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.mcmc import Convergence, ess_mean, mcse_mean
from mixfw.plugin import Context
from mixfw_bkmr.model.posterior import BkmrModel, ChainPosition
from mixfw_bkmr.model.priors import KernelState
from mixfw_bkmr.model.sampler import SEARCH_ROWS, ChainDraws, Exploration, approach, explore, sample, search
from mixfw_bkmr.model.summaries import Readout, SummaryDraw, SurfaceSummaries, combine, read_draws, summed_predictions
from mixfw_bkmr.model.tuning import MANY_ROWS, Tuning, provisional_tuning, tune

USUAL_PRECISION = 0.01
USUAL_ESS, LOWEST_ESS = 400, 50
USUAL_RHAT_EXCESS, HIGHEST_RHAT_EXCESS = 0.01, 0.1
GROWTH_IF_STUCK = 3

Item = TypeVar("Item")
Value = TypeVar("Value")

WARMUP, WARMUP_WITH_MANY_ROWS = 100, 40
WARMUP_STAGES = (0.25, 0.25, 0.5)
SHORTEST_SEARCH, STAGES_ON_ALL_ROWS = 25, 3
# Unless its length is stated, warm-up repeats its last stage while some chain accepts no more than this.
ENOUGH_ACCEPTANCE, MOST_EXTRA_STAGES = 0.45, 3
SUMMARY_DRAWS_PER_EFFECTIVE = 1.5
FEWEST_SUMMARY_DRAWS = 20
MOST_DRAWS = 40_000
LOWEST_LIMIT_PER_CHAIN = 1000
# A round lengthens the chains by a little more than they seem to need, within these factors.
GROWTH_MARGIN, GROWTH_RANGE = 1.05, (1.15, 3)
SUMMARY_TASKS = 12


class StoppingGoal:
    """The criteria at which sampling stops.

    `precision` is the PIPs' Monte Carlo error. Above its usual value, the effective draws `ess` and the allowance
    for R-hat above 1 loosen with it, as they would with shorter chains.
    """

    def __init__(self, precision: float) -> None:
        self.precision, looseness = precision, max(precision / USUAL_PRECISION, 1) ** 2
        self.ess = max(USUAL_ESS / looseness, LOWEST_ESS)
        self.rhat_excess = min(USUAL_RHAT_EXCESS * looseness, HIGHEST_RHAT_EXCESS)


class ChainDiagnostics(NamedTuple):
    """How well the chains have mixed. `convergence` runs over the `parameters`."""

    parameters: list[str]
    convergence: Convergence
    pip_mcse: Floats
    """For each feature, and then for each group."""
    failures: dict[str, float]
    """Each criterion that is not met, in words, with the factor by which the chains should grow to meet it."""


def diagnose(
    parameters: Mapping[str, Floats], included: Floats, summarised: Sequence[Floats], goal: StoppingGoal
) -> ChainDiagnostics:
    """Compare the chains with the goal. Parameters that never vary are left out.

    All draws are (chain, draw), and `included` adds the axis `feature`. `summarised` holds contrasts at only the draws
    that the summaries use.
    """
    varying = {name: draws for name, draws in parameters.items() if np.ptp(draws) > 0}
    names, found = list(varying), Convergence.of(varying.values())
    mcse = np.array([mcse_mean(draws) for draws in np.moveaxis(included, -1, 0)])
    rhats, ess, thinned = found.rhat, found.ess, float(np.median([ess_mean(draws) for draws in summarised]))
    shortages = {
        f"a PIP has the Monte Carlo error {mcse.max():.3f}": (mcse.max() / goal.precision) ** 2,
        f"R-hat of {names[rhats.argmax()]} is {rhats.max():.3f}": (rhats.max() - 1) / goal.rhat_excess,
        f"{names[ess.argmin()]} has {ess.min():.0f} effective draws": goal.ess / ess.min(),
        f"the summaries rest on {thinned:.0f} effective draws": goal.ess / thinned,
    }
    # A chain that stands still has no error in its PIPs, and draws all else afresh, so it would pass the rest.
    if np.ptp(parameters["lambda_h"], axis=1).min() == 0:
        shortages["a chain never moved"] = GROWTH_IF_STUCK
    return ChainDiagnostics(names, found, mcse, {text: factor for text, factor in shortages.items() if not factor <= 1})


class ChainRun(NamedTuple):
    """The chains' draws and their diagnostics."""

    draws: ChainDraws
    diagnostics: ChainDiagnostics
    summarised: Ints
    """The draws, the same in each chain, that the summaries use."""
    latent: Sequence[dict[int, Floats]]
    """By chain and draw, for a binary outcome."""


def warm_up(
    model: BkmrModel, n_chains: int, iterations: int | None, ctx: Context
) -> tuple[Tuning, list[ChainPosition]]:
    """One tuning for all the chains, and where each stands after warm-up.

    With `iterations` None, warm-up goes on while most corrections fail.
    """
    large = model.data.n_rows > MANY_ROWS  # a sweep is then long, so fewer of them show as much
    total = iterations or (WARMUP_WITH_MANY_ROWS if large else WARMUP)
    first, *lengths = (max(round(share * total), 2) for share in WARMUP_STAGES)
    ends = ctx.map("searching", _task(lambda _, rng: search(model, max(first, SHORTEST_SEARCH), rng)), range(n_chains))
    for stage in range(1, 1 + STAGES_ON_ALL_ROWS if model.data.n_rows > SEARCH_ROWS else 1):
        chains, visited, _ = _pooled(ends)
        task = _task(partial(approach, model, provisional_tuning(model, visited), first))
        ends = ctx.map(f"searching on all rows, stage {stage}", task, chains)
    chains, visited, tried = _pooled(ends)
    tuning = tune(model, visited, tried, chains[0].response, 0)
    for stage, length in enumerate(lengths + ([] if iterations else lengths[-1:] * MOST_EXTRA_STAGES), start=1):
        ends = ctx.map(f"warming up, stage {stage}", _task(partial(explore, model, tuning, length)), chains)
        chains, visited, tried = _pooled(ends)
        tuning = tune(model, visited, tried, chains[0].response, tuning.landmark_count if stage > 1 or large else 0)
        acceptance = min(np.mean(list(map(eq, end.visited, end.tried))) for end in ends)
        if stage >= len(lengths) and acceptance > ENOUGH_ACCEPTANCE:
            break
    return tuning, chains


def run_chains(
    model: BkmrModel,
    readout: Readout,
    n_chains: int,
    warmup: int | None,
    length: int | None,
    goal: StoppingGoal,
    ctx: Context,
) -> ChainRun:
    """Warm the chains up, and then draw `length` times from each.

    With `length` None, sample in rounds until the goal is met or the chains hold `MOST_DRAWS` between them.
    """
    tuning, chains = warm_up(model, n_chains, warmup, ctx)
    summary_draws = max(round(SUMMARY_DRAWS_PER_EFFECTIVE * goal.ess / len(chains)), FEWEST_SUMMARY_DRAWS)
    most = max(MOST_DRAWS // len(chains), LOWEST_LIMIT_PER_CHAIN)
    rounds: list[list[Floats]] = []
    latent: list[dict[int, Floats]] = [{} for _ in chains]
    done, target = 0, length or summary_draws
    while True:
        # Strides double, so the latent values that one round kept include all that a later one wants.
        stride = 2 ** int(np.log2(max(target / summary_draws, 1)))
        task = _task(partial(sample, model, tuning, readout.watched(), range(done, target), stride))
        ends = ctx.map(f"draws {done + 1} to {target}", task, chains)
        chains, done = [chain for chain, _, _ in ends], target
        rounds.append([np.stack(field) for field in zip(*(new for _, new, _ in ends), strict=True)])
        latent = [
            {draw: values for draw, values in (old | new).items() if draw % stride == 0}
            for old, (_, _, new) in zip(latent, ends, strict=True)
        ]
        draws = ChainDraws(*(np.concatenate(field, axis=1) for field in zip(*rounds, strict=True)))
        summarised = stride * np.unique(np.linspace(0, (done - 1) // stride, summary_draws).round().astype(int))
        diagnostics = _diagnose(draws, summarised, readout, goal)
        if length or not diagnostics.failures or done >= most:
            return ChainRun(draws, diagnostics, summarised, latent)
        target = min(round(done * np.clip(GROWTH_MARGIN * max(diagnostics.failures.values()), *GROWTH_RANGE)), most)


def summarise(model: BkmrModel, run: ChainRun, readout: Readout, ctx: Context) -> SurfaceSummaries:
    """The posterior summaries of the surface, from evenly spaced draws."""
    return combine(ctx.map("summaries", _task(partial(read_draws, model, readout)), _batches(run)))


def predict(model: BkmrModel, run: ChainRun, features: Floats, terms: Floats, ctx: Context) -> Floats:
    """The expected outcome of new rows (row, ...), in new clusters."""
    batches = _batches(run)
    sums = ctx.map("predictions", lambda draws, _: summed_predictions(model, features, terms, draws), batches)
    return np.sum(sums, axis=0) / sum(map(len, batches))


def _batches(run: ChainRun) -> list[list[SummaryDraw]]:
    parameters = run.draws.r, run.draws.lambda_h, run.draws.lambda_cluster, run.draws.sigma2
    chosen = [
        SummaryDraw._make([*(values[chain, draw] for values in parameters), latent.get(draw)])
        for chain, latent in enumerate(run.latent)
        for draw in run.summarised.tolist()
    ]
    return [chosen[first::SUMMARY_TASKS] for first in range(min(SUMMARY_TASKS, len(chosen)))]


def _pooled(ends: Sequence[Exploration]) -> tuple[list[ChainPosition], list[KernelState], list[KernelState]]:
    visited, tried = [state for end in ends for state in end.visited], [state for end in ends for state in end.tried]
    return [end.chain for end in ends], visited, tried


def _diagnose(draws: ChainDraws, summarised: Ints, readout: Readout, goal: StoppingGoal) -> ChainDiagnostics:
    overall = {f"overall[{level:g}]": draws.watched[..., index] for index, level in enumerate(readout.levels)}
    parameters = {"lambda_h": draws.lambda_h, "lambda_cluster": draws.lambda_cluster, "sigma2": draws.sigma2, **overall}
    groups = [draws.r[..., members].sum(axis=-1, keepdims=True) for members in readout.groups.values()]
    included = np.concatenate([draws.r, *groups], axis=-1) > 0
    return diagnose(parameters, included.astype(float), [each[:, summarised] for each in overall.values()], goal)


def _task(function: Callable[[Item, np.random.Generator], Value]) -> Callable[[Item, Context], Value]:
    return lambda item, ctx: function(item, ctx.rng())
