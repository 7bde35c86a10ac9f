"""Warm-up: find the posterior, fit the quadratic and the series to it, and measure how good the surrogate is."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from math import sqrt
from typing import NamedTuple, TypeVar

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw.plugin import Context
from mixfw_bkmr.model.kernel import cholesky, solve
from mixfw_bkmr.model.posterior import FINEST_TERM, BkmrModel, NormalFit, highest_rank
from mixfw_bkmr.model.sampler import Comparison, Tuning, iterate, run_sweeps
from mixfw_bkmr.model.schedule import FEWEST_VALUES, Schedule
from mixfw_bkmr.model.series import Axes, Dictionary, Series
from mixfw_bkmr.model.surfaces import ChainPosition, draw_surfaces
from mixfw_bkmr.model.survey import design_effect
from mixfw_bkmr.model.sweeps import N_TRAITS, Surrogate, surrogate_log_likelihood, traits

Item = TypeVar("Item")
Value = TypeVar("Value")

# The first fit has every feature in: r times the variance for each, and for all together at most; and lambda_h.
FIRST_ROUGHNESS, FIRST_TOTAL_ROUGHNESS, FIRST_LAMBDA = 0.05, 0.5, 2.0
FIRST_RANK, NEWTON_STEPS, LONGEST_STEP, SETTLED_STEP = 150, 25, 2.0, 0.1
# An untempered fit follows the noise, so the design effect is measured again in a tempered one.
TEMPERINGS = 2

ITERATIONS_PER_STAGE, MOST_SEARCHES, MOST_TRIALS = 25, 5, 5
# A chain's trial ends at half its length if it has cost the first by then, and at once if it has cost the second.
AMPLE_COST, MOST_COST = 0.4, 10
# A surrogate's terms end where the data could notice so little of one: `least_variance` times the information.
COARSENESS, SEARCH_COARSENESS, MOST_SURROGATE_TERMS = (0.5, 0.2, 0.08, 0.03), 0.4, 300
# The search goes on while a new dictionary gives the states this much more variance, times the information.
WORTHWHILE_GAIN = 10
MOST_DOUBLINGS, CLEAR_GAIN = 6, 3
STATES_FOR_DICTIONARY, STATES_FOR_QUADRATIC, QUADRATIC_CELLS = 60, 24, 8_000_000
TILT_RIDGE, LARGEST_ERROR = 0.3, 4
# Warm-up ends at the first acceptance. Below the second, direct moves do more and more of the work.
GOOD_ACCEPTANCE, POOR_ACCEPTANCE, FEWEST_DIRECT_MOVES = 0.55, 0.35, 0.1
FIRST_DIRECT_MOVES, FIRST_NUISANCE_SD, FEWEST_ROWS_TO_WEIGH = 0.5, 0.5, 400


class Stage(NamedTuple):
    """What a stretch of warm-up saw in one chain, or in all. The positions are those after settling."""

    ends: list[ChainPosition]
    positions: list[ChainPosition]
    comparisons: list[Comparison]
    costs: list[float]
    """Of one likelihood at each position."""

    @property
    def states(self) -> Floats:
        """(position, entry)"""
        return np.array([position.state for position in self.positions])

    @property
    def cost(self) -> float:
        """The mean cost of one likelihood."""
        return float(np.mean(self.costs))

    @property
    def nuisance(self) -> float:
        """Its mean."""
        return float(np.mean([position.nuisance for position in self.positions]))

    def nuisance_guess(self, n_rows: int) -> tuple[float, float]:
        """Its mean and its sd. The log of a variance is never known to better than sqrt(2 / n)."""
        values = [position.nuisance for position in self.positions]
        sd = float(np.std(values)) if len(set(values)) >= FEWEST_VALUES else FIRST_NUISANCE_SD
        return self.nuisance, max(sd, sqrt(2 / n_rows))


def first_fit(model: BkmrModel, nuisance: float) -> NormalFit:
    """The fit at a gentle kernel with every feature in, by Newton's method. Its model has the quadratic at the mode."""
    roughness = min(FIRST_ROUGHNESS, FIRST_TOTAL_ROUGHNESS / len(model.points))
    r = roughness / np.maximum(model.points.var(axis=1), 1e-100)
    basis = model.factor(r, FIRST_LAMBDA, 1, min(FIRST_RANK, highest_rank(model.n_rows) // 2 + 1))
    eta = np.zeros(model.n_rows)
    for _ in range(0 if model.outcome.is_gaussian else NEWTON_STEPS):
        mode = NormalFit(model, basis, nuisance).mean @ basis.functions
        if model.clusters is not None:
            mode += model.quadratic.intercepts(model.clusters, np.exp(-nuisance), mode[None])[0][0, model.clusters]
        longest = np.abs(mode - eta).max()
        eta += (mode - eta) * LONGEST_STEP / max(longest, LONGEST_STEP)
        model = replace(model, quadratic=model.outcome.quadratic([eta], nuisance))
        if longest < SETTLED_STEP:
            break
    return NormalFit(model, basis, nuisance)


def tempered(model: BkmrModel, nuisance: float) -> BkmrModel:
    """The model with a first quadratic, and with its likelihood tempered by any design effect."""
    if model.outcome.is_gaussian and not model.sampling:
        return model
    fit = first_fit(model, nuisance)
    for _ in range(TEMPERINGS if model.sampling else 0):
        effect = max(model.design_effect * design_effect(fit), 1.0)
        if effect == model.design_effect:
            break
        outcome = model.outcome.tempered(effect / model.design_effect)
        quadratic = outcome.quadratic([np.zeros(model.n_rows)], nuisance)
        model = replace(model, outcome=outcome, design_effect=effect, quadratic=quadratic)
        fit = first_fit(model, nuisance)
    return fit.model


def warm_up(
    model: BkmrModel,
    nuisance: float,
    n_chains: int,
    iterations: int | None,
    allows: Callable[[Stage, Tuning], bool],
    ctx: Context,
) -> tuple[BkmrModel, Tuning, Stage]:
    """The model and one tuning for all the chains, and the last stage of warm-up. `nuisance` is a first value.

    There are two searches on the surrogate alone, and two trials with corrections. With `iterations` None, each kind
    is repeated while it still has much to gain. `allows` is that of a `Budget`, and may end warm-up early.
    """
    length = max(iterations // 4, 2) if iterations else ITERATIONS_PER_STAGE
    rng, axes = ctx.rng("warm-up"), Axes(model.points, model.prior)
    model = with_series(tempered(model, nuisance), Dictionary(axes, axes.first_terms()), nuisance)
    starts = [ChainPosition(model.prior.dispersed_start(model.gentle_logits, rng), nuisance) for _ in range(n_chains)]
    stage = Stage(starts, starts, [], [])
    for number in range(1, 1 + MOST_SEARCHES):
        surrogate = surrogate_of(model, nuisance, SEARCH_COARSENESS)
        tuning = Tuning(surrogate, Schedule(model, stage.states), 1, 0, stage.nuisance_guess(model.n_rows))
        stage = _pooled(
            ctx.map(f"searching, stage {number}", task(partial(_search, model, tuning, length)), stage.ends)
        )
        model, gain = _refitted(model, stage, tuning, rng)
        if number > 1 and (iterations or gain < WORTHWHILE_GAIN):
            break
    surrogate = surrogate_of(model, nuisance, SEARCH_COARSENESS)
    tuning = Tuning(
        surrogate, Schedule(model, stage.states), 0.5, FIRST_DIRECT_MOVES, stage.nuisance_guess(model.n_rows)
    )
    if rough := _rougher(model, stage.ends[0]):
        basis = model.basis(rough.state)
        stage = Stage([rough] * n_chains, [rough], [], [basis.cost])
        follows_rows = len(basis.precision) > highest_rank(model.n_rows) / 2
        if follows_rows and not allows(stage, tuning._replace(direct_moves=tuning.schedule.length)):
            return model, tuning, stage
    for number in range(1, 1 + MOST_TRIALS):
        trials = ctx.map(f"warming up, stage {number}", task(partial(_trial, model, tuning, length)), stage.ends)
        earlier, stage = stage.comparisons[-len(stage.positions) :], _pooled(trials)
        stage = stage._replace(comparisons=earlier + stage.comparisons)
        model, gain = _refitted(model, stage, tuning, rng)
        tuning = _tuned(model, stage)
        is_good = tuning.acceptance > GOOD_ACCEPTANCE
        weighs = is_good and model.n_rows >= FEWEST_ROWS_TO_WEIGH and not model.has_nuisance
        final = tuning._replace(weighs=True, direct_moves=0) if weighs else tuning
        allows(stage, final)
        if number > 1 and (iterations or (is_good and gain < WORTHWHILE_GAIN)):
            break
    return model, final, stage


def task(function: Callable[[Item, np.random.Generator], Value]) -> Callable[[Item, Context], Value]:
    """The function as `Context.map` calls it."""
    return lambda item, ctx: function(item, ctx.rng())


def spaced(items: Sequence[Item], count: int) -> list[Item]:
    """At most `count` of the items, evenly spaced."""
    return [items[index] for index in np.unique(np.linspace(0, len(items) - 1, count).round().astype(int))]


def _search(model: BkmrModel, tuning: Tuning, length: int, chain: ChainPosition, rng: np.random.Generator) -> Stage:
    """Sweeps with no correction. Far from the posterior, corrections would be costly and would hold the chain."""
    positions = [chain]
    for _ in range(length):
        positions.append(chain._replace(state=run_sweeps(model, tuning, 1, positions[-1].state, rng).state))
    return Stage(positions[-1:], positions[length // 2 :], [], [])


def _rougher(model: BkmrModel, chain: ChainPosition) -> ChainPosition | None:
    """Any far likelier state that doubling every r leads to. The series cannot follow a kernel that is very rough."""
    step = np.append(np.full(len(chain.state) - 1, np.log(2)), 0)
    least_gain = CLEAR_GAIN + np.count_nonzero(~np.isnan(chain.state))  # more than the prior loses
    found, best = None, NormalFit(model, model.basis(chain.state), chain.nuisance).log_likelihood
    for _ in range(MOST_DOUBLINGS):
        chain = chain._replace(state=chain.state + step)
        fit = NormalFit(model, model.basis(chain.state), chain.nuisance)
        if fit.log_likelihood < best + least_gain:
            break
        found, best = chain, fit.log_likelihood
    return found


def _trial(model: BkmrModel, tuning: Tuning, length: int, chain: ChainPosition, rng: np.random.Generator) -> Stage:
    positions, comparisons, costs, spent = [], [], [], 0.0
    for step in iterate(model, tuning, chain, rng):
        positions.append(step.chain)
        comparisons.append(step.comparison)
        costs.append(step.posterior.fit.basis.cost)
        spent += step.cost
        if len(positions) == length or spent > (AMPLE_COST if 2 * len(positions) > length else MOST_COST):
            break
    settled = slice(len(positions) // 5, None)
    return Stage(positions[-1:], positions[settled], comparisons[settled], costs[settled])


def _pooled(stages: Sequence[Stage]) -> Stage:
    return Stage._make([item for own in field for item in own] for field in zip(*stages, strict=True))


def with_series(model: BkmrModel, dictionary: Dictionary, nuisance: float) -> BkmrModel:
    """The model with the series of this dictionary, under its present quadratic."""
    return replace(model, series=Series(dictionary, model.points, model.covariates, model.quadratic_at(nuisance)))


def _refitted(model: BkmrModel, stage: Stage, tuning: Tuning, rng: np.random.Generator) -> tuple[BkmrModel, float]:
    """The model with the quadratic and the dictionary that suit a stage's states, and what that dictionary gains."""
    assert model.series
    least = FINEST_TERM / model.information if model.is_series else tuning.surrogate.least_variance / 5
    states = [position.state for position in spaced(stage.positions, STATES_FOR_DICTIONARY)]
    dictionary, gain = model.series.dictionary.suited_to(states, least)
    gain *= model.information
    if not model.outcome.is_gaussian:
        positions = spaced(stage.positions, min(STATES_FOR_QUADRATIC, QUADRATIC_CELLS // model.n_rows + 1))
        surfaces = draw_surfaces(replace(model, sampling=None), positions, 1, rng)
        predictors = (eta for draws in surfaces for eta in draws.predictors())
        model = replace(model, quadratic=model.outcome.quadratic(predictors, stage.nuisance))
    elif gain < 1 and not model.has_nuisance:
        return model, gain
    return with_series(model, dictionary, stage.nuisance), gain


def surrogate_of(model: BkmrModel, nuisance: float, coarseness: float) -> Surrogate:
    """The untilted likelihood of the model's series. `nuisance` is the value at which that was made."""
    assert model.series
    n_terms, gram, linear = len(model.covariates), model.series.gram, model.series.linear
    root = cholesky(gram[:n_terms, :n_terms].copy()) if n_terms else np.zeros((0, 0))
    across, fitted = solve(root, gram[:n_terms, n_terms:]), solve(root, linear[:n_terms])
    return Surrogate(
        covariances=model.series.dictionary.axes.covariances,
        tree=model.series.dictionary.tree,
        gram=gram[n_terms:, n_terms:] - across.T @ across,
        linear=linear[n_terms:] - fitted @ across,
        squares=model.quadratic_at(nuisance).squares - float(fitted @ fitted),
        shape=model.noise_shape,
        rate=float(model.precision_prior[1]),
        least_variance=coarseness / model.information,
        most_terms=MOST_SURROGATE_TERMS,
        tilt=np.zeros(N_TRAITS),
        tilt_range=(0.0, 0.0),
    )


def _tuned(model: BkmrModel, stage: Stage) -> Tuning:
    """The tuning that promises the most effective draws for its cost."""
    schedule, cost = Schedule(model, stage.states), stage.cost
    untilted, best = surrogate_of(model, stage.nuisance, 1), None
    for coarseness in COARSENESS:
        finer = untilted._replace(least_variance=coarseness / model.information)
        surrogate, acceptance, step_cost = tilted(finer, stage.comparisons)
        # Rejections come in runs, so the draws needed grow far faster than their share.
        rate = acceptance**3 / (cost + 2 * schedule.length * step_cost)
        if best is None or rate > best[0]:
            best = rate, surrogate, acceptance, step_cost
    assert best
    _, surrogate, acceptance, step_cost = best
    direct_moves = max(FEWEST_DIRECT_MOVES, schedule.length * (1 - acceptance / POOR_ACCEPTANCE))
    sweep_cost, guess = schedule.length * step_cost / cost, stage.nuisance_guess(model.n_rows)
    return Tuning(surrogate, schedule, sweep_cost, direct_moves, guess, acceptance)


def tilted(surrogate: Surrogate, comparisons: Sequence[Comparison]) -> tuple[Surrogate, float, float]:
    """The surrogate plus a regression of its errors on the states' traits; its acceptance; and the cost of a step.

    A chain passes between two states whose errors differ by d with the mean chance 2 / (1 + e^|d|).
    """
    surrogate = surrogate._replace(tilt_range=(0.0, 0.0))
    pairs = [(each.before, each.after) for each in comparisons]
    found = np.array([[surrogate_log_likelihood(surrogate, state) for state in pair] for pair in pairs])
    known = np.array([[traits(surrogate.covariances, state) for state in pair] for pair in pairs])
    with np.errstate(invalid="ignore"):
        errors = np.array([each.gain for each in comparisons]) - (found[:, 1, 0] - found[:, 0, 0])
    errors = np.nan_to_num(errors, nan=np.inf).clip(-50, 50)
    changes = known[:, 1] - known[:, 0]
    penalty = np.diag(TILT_RIDGE * np.square(changes).mean(axis=0) + 1e-9)
    tilt = np.linalg.solve(changes.T @ changes + penalty, changes.T @ errors.clip(-LARGEST_ERROR, LARGEST_ERROR))
    acceptance = float(np.mean(2 / (1 + np.exp(np.abs(errors - changes @ tilt)))))
    tilts, sizes = known @ tilt, found[..., 1]
    step_cost = 1e-9 * float(np.mean(3000 + sizes**2 * (5 + sizes / 80)))
    return (
        surrogate._replace(tilt=tilt, tilt_range=(float(tilts.min()) - 1, float(tilts.max()) + 1)),
        acceptance,
        step_cost,
    )
