"""Coordinate ascent on the lower bound, for an outcome and features from which the fixed effects are projected out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Floats
from mixfw_vigor.model.features import ProjectedFeatures, Step
from mixfw_vigor.model.kernels import Components
from mixfw_vigor.model.priors import Lasso, Prior, Student

Design = ProjectedFeatures | Components

FEWEST_ROUNDS, MOST_ROUNDS = 5, 20
ROWS_PER_ROUND = 150


@dataclass(frozen=True)
class Regression:
    outcome: Floats
    designs: Sequence[Design]
    n_fixed: int
    log_volume: float
    """log det(Z'Z) / 2, for the fixed effects' design Z."""


@dataclass(frozen=True)
class Belief:
    """One learner's effects: each is normal with probability `inclusion`, and else 0."""

    prior: Prior
    slab_mean: Floats
    slab_variance: Floats
    inclusion: Floats

    @property
    def effect(self) -> Floats:
        return self.inclusion * self.slab_mean

    @property
    def variance(self) -> Floats:
        return self.inclusion * (self.slab_variance + (1 - self.inclusion) * self.slab_mean**2)

    @property
    def second_moment(self) -> Floats:
        return self.inclusion * (self.slab_variance + self.slab_mean**2)


@dataclass(frozen=True)
class State:
    beliefs: Sequence[Belief]
    residual: Floats
    tau: float
    """The precision of the noise."""
    moved: float
    """The last sweep's change in the effects against the outcome's length, or in tau against itself if larger."""


@dataclass(frozen=True)
class Solution:
    state: State
    residual_trace: Floats
    converged: bool


def solve(
    regression: Regression, priors: Sequence[Prior], tol: float, max_iter: int, rng: np.random.Generator
) -> Solution:
    trace = []
    for state in islice(sweeps(regression, priors, rng), max_iter):
        trace.append(1 / state.tau)
        if state.moved <= tol:
            break
    return Solution(state, np.array(trace), state.moved <= tol)


def sweeps(regression: Regression, priors: Sequence[Prior], rng: np.random.Generator) -> Iterator[State]:
    """The state after each sweep, without end."""
    designs, residual = regression.designs, regression.outcome
    df, total = len(residual) - regression.n_fixed, float(residual @ residual)
    tau = df / total
    beliefs = [
        Belief(prior, *np.zeros((3, len(design.squares)))) for prior, design in zip(priors, designs, strict=True)
    ]
    rounds = _variance_rounds(priors, len(residual))
    turns = list(range(len(designs)))
    while True:
        shift, last_tau = 0.0, tau
        rng.shuffle(turns)
        for learner in turns:
            design, before = designs[learner], beliefs[learner].effect
            beliefs[learner], residual = _swept(design, beliefs[learner].prior, before, residual, tau, rng)
            shift += float(design.squares @ (beliefs[learner].effect - before) ** 2)
        unexplained = float(residual @ residual)
        for _ in range(rounds):
            beliefs = [_with_new_variances(*pair, tau) for pair in zip(designs, beliefs, strict=True)]
            tau = _noise_precision(designs, beliefs, df, unexplained)
        yield State(tuple(beliefs), residual, tau, max((shift / total) ** 0.5, abs(tau - last_tau) / tau))


def _variance_rounds(priors: Sequence[Prior], rows: int) -> int:
    """Without a spike, the variances settle more slowly than the effects, so a sweep updates them several times.

    That touches no data, so the more rows there are, the more rounds it pays to spend on saving a sweep.
    """
    if all(prior.kappa is not None for prior in priors):
        return 1
    return min(max(rows // ROWS_PER_ROUND, FEWEST_ROUNDS), MOST_ROUNDS)


def _swept(
    design: Design, prior: Prior, effect: Floats, residual: Floats, tau: float, rng: np.random.Generator
) -> tuple[Belief, Floats]:
    variance = _slab_variance(design, prior, tau)
    log_odds = None
    if isinstance(prior, Student) and prior.kappa is not None:
        log_odds = special.logit(prior.kappa) + prior.log_bayes_factor(variance)
    slab_mean, inclusion, residual = design.sweep(Step(variance, log_odds, tau, rng), effect, residual)
    return Belief(prior, slab_mean, variance, inclusion), residual


def _slab_variance(design: Design, prior: Prior, tau: float) -> Floats:
    return 1 / (tau * design.squares + prior.precision(tau))


def _with_new_variances(design: Design, belief: Belief, tau: float) -> Belief:
    prior, slab_mean, inclusion = belief.prior, belief.slab_mean, belief.inclusion
    variance = _slab_variance(design, prior, tau) if prior.kappa is None else belief.slab_variance
    second_moment = inclusion * (variance + slab_mean**2)
    return Belief(prior.updated(inclusion, second_moment, tau), slab_mean, variance, inclusion)


def _noise_precision(designs: Sequence[Design], beliefs: Sequence[Belief], df: int, unexplained: float) -> float:
    """Best jointly with the fixed effects' variance, which is why `df` stands for the rows."""
    for design, belief in zip(designs, beliefs, strict=True):
        unexplained += float(design.squares @ belief.variance)
        if isinstance(belief.prior, Lasso):
            df += len(belief.prior.t)
            unexplained += float(belief.prior.t @ belief.second_moment)
    return df / unexplained


def lower_bound(regression: Regression, state: State) -> float:
    """Of the log marginal likelihood. It is exact after any sweep, and not only at convergence."""
    rows, log_2pi = len(regression.outcome), np.log(2 * np.pi)
    shape = (rows + sum(len(belief.prior.t) for belief in state.beliefs if isinstance(belief.prior, Lasso))) / 2
    noise = special.gammaln(shape) - shape * np.log(shape / state.tau) - rows / 2 * log_2pi
    fixed = regression.n_fixed / 2 * (1 + log_2pi - np.log(state.tau)) - regression.log_volume
    learners = sum(
        belief.inclusion @ (1 + np.log(belief.slab_variance)) / 2 + belief.prior.bound(belief.inclusion)
        for belief in state.beliefs
    )
    return float(noise + fixed + learners)
