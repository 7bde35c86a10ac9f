"""Coordinate ascent on the lower bound, for an outcome and features from which the fixed effects are projected out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Floats
from mixfw.numerics.linear import residualize
from mixfw_vigor.model.features import ProjectedFeatures, SweepStep
from mixfw_vigor.model.kernels import KernelComponents
from mixfw_vigor.model.priors import EffectPrior, LassoPrior, PriorSetting, StudentPrior

LearnerDesign = ProjectedFeatures | KernelComponents

FEWEST_ROUNDS, MOST_ROUNDS = 5, 20
ROWS_PER_ROUND = 150
LOGIT_UNIT = 2.0
"""For a binary outcome, the log odds that count as 1 on the scale of the priors. It is about the logistic law's sd."""
STABLE_SHARE = 0.55
"""Steps converge if they assume more than half of the largest row's curvature."""


@dataclass(frozen=True)
class BinaryOutcome:
    """A logistic likelihood, which each sweep replaces by a normal one about the present log odds.

    All rows get one curvature c, so the sweeps need no weights (after Böhning and Lindsay, 1988). The working outcome
    is log odds + (y - probability) / c, and the fixed point has the logistic model's score equations.
    """

    events: Floats
    basis: Floats

    def linearised(self, predictor: Floats) -> tuple[Floats, Floats, float]:
        """The working outcome, its projected residual and its precision, from the log odds over `LOGIT_UNIT`."""
        probability = special.expit(LOGIT_UNIT * predictor)
        weights = probability * (1 - probability)
        curvature = max(weights.mean(), STABLE_SHARE * weights.max())
        step = (self.events - probability) / (curvature * LOGIT_UNIT)
        return predictor + step, residualize(self.basis, step), float(curvature * LOGIT_UNIT**2)

    def log_likelihood(self, predictor: Floats) -> float:
        """That of the events."""
        return float(special.log_expit((2 * self.events - 1) * LOGIT_UNIT * predictor).sum())


@dataclass(frozen=True)
class ProjectedRegression:
    """The standardised outcome and each learner's features, with `n_fixed` fixed effects projected out."""

    outcome: Floats
    designs: Sequence[LearnerDesign]
    n_fixed: int
    log_volume: float
    """log det(Z'Z) / 2, for the fixed effects' design Z."""
    binary: BinaryOutcome | None = None


@dataclass(frozen=True)
class EffectBelief:
    """The variational posterior of one learner's effects: each is normal with probability `inclusion`, and else 0."""

    prior: EffectPrior
    slab_mean: Floats
    slab_variance: Floats
    inclusion: Floats

    @property
    def effect(self) -> Floats:
        """Each effect's mean."""
        return self.inclusion * self.slab_mean

    @property
    def variance(self) -> Floats:
        """Each effect's variance."""
        return self.inclusion * (self.slab_variance + (1 - self.inclusion) * self.slab_mean**2)

    @property
    def second_moment(self) -> Floats:
        """Each effect's mean square."""
        return self.inclusion * (self.slab_variance + self.slab_mean**2)


class SweepState(NamedTuple):
    """The variational posterior after a sweep."""

    beliefs: Sequence[EffectBelief]
    residual: Floats
    tau: float
    """The precision of the noise."""
    moved: float
    """The last sweep's change in the effects against the outcome's length, or in tau against itself if larger."""
    working: Floats
    """For a binary outcome, the working outcome of which `residual` is left."""
    converged: bool = False
    residual_trace: Sequence[float] = ()
    """The variance of the noise after each sweep. `solve` fills in this and `converged`."""


def solve(states: Iterator[SweepState], tol: float, max_iter: int) -> SweepState:
    """The first of the `sweeps` that moved by at most `tol`, or else the last of `max_iter`."""
    trace = []
    for state in islice(states, max_iter):
        trace.append(1 / state.tau)
        if state.moved <= tol:
            break
    return state._replace(converged=state.moved <= tol, residual_trace=trace)


def sweeps(
    regression: ProjectedRegression, setting: Sequence[PriorSetting], wide: bool, rng: np.random.Generator
) -> Iterator[SweepState]:
    """The state after each sweep, without end. A sweep updates each learner's effects, and then all the variances."""
    designs, residual = regression.designs, regression.outcome
    df, total = len(residual) - regression.n_fixed, float(residual @ residual)
    tau, working = df / total, residual
    if binary := regression.binary:
        working, residual, tau = binary.linearised(
            np.full(len(residual), special.logit(binary.events.mean()) / LOGIT_UNIT)
        )
        total = df / tau
    counts = [len(design.squares) for design in designs]
    priors = [one.starting_prior(count, wide) for one, count in zip(setting, counts, strict=True)]
    beliefs = [EffectBelief(prior, *np.zeros((3, count))) for prior, count in zip(priors, counts, strict=True)]
    rounds = _variance_rounds(priors, len(residual))
    turns = list(range(len(designs)))
    rng.shuffle(turns)
    if any(one.learns_kappa for one in setting):  # a kernel that went first would take the large effects for its own
        turns.sort(key=lambda learner: priors[learner].kappa is None)
    while True:
        shift, last_tau = 0.0, tau
        for learner in turns:
            design, prior, before = designs[learner], beliefs[learner].prior, beliefs[learner].effect
            variance, log_odds = _slab_variance(design, prior, tau), None
            if isinstance(prior, StudentPrior) and prior.kappa is not None:
                log_odds = special.logit(prior.kappa) + prior.log_bayes_factor(variance)
            slab_mean, inclusion, residual = design.sweep(SweepStep(variance, log_odds, tau, rng), before, residual)
            beliefs[learner] = EffectBelief(prior, slab_mean, variance, inclusion)
            shift += float(design.squares @ (beliefs[learner].effect - before) ** 2)
        unexplained = float(residual @ residual)
        for _ in range(rounds):
            beliefs = [_with_new_variances(*pair, tau) for pair in zip(designs, beliefs, strict=True)]
            if not binary:
                tau = _noise_precision(designs, beliefs, df, unexplained)
        if binary:
            predictor = working - residual
            working, residual, tau = binary.linearised(predictor)
            shift += float(np.sum((working - residual - predictor) ** 2))
        moved = max((shift / total) ** 0.5, abs(tau - last_tau) / tau)
        yield SweepState(tuple(beliefs), residual, tau, moved, working)
        rng.shuffle(turns)


def _variance_rounds(priors: Sequence[EffectPrior], rows: int) -> int:
    """Without a spike, the variances settle more slowly than the effects, so a sweep updates them several times.

    The updates touch no data, so the more rows there are, the more rounds it pays to spend on saving a sweep.
    """
    if all(prior.kappa is not None for prior in priors):
        return 1
    return min(max(rows // ROWS_PER_ROUND, FEWEST_ROUNDS), MOST_ROUNDS)


def _slab_variance(design: LearnerDesign, prior: EffectPrior, tau: float) -> Floats:
    return 1 / (tau * design.squares + prior.precision(tau))


def _with_new_variances(design: LearnerDesign, belief: EffectBelief, tau: float) -> EffectBelief:
    prior, slab_mean, inclusion = belief.prior, belief.slab_mean, belief.inclusion
    variance = _slab_variance(design, prior, tau) if prior.kappa is None else belief.slab_variance
    second_moment = inclusion * (variance + slab_mean**2)
    return EffectBelief(prior.updated(inclusion, second_moment, tau), slab_mean, variance, inclusion)


def _noise_precision(
    designs: Sequence[LearnerDesign], beliefs: Sequence[EffectBelief], df: int, unexplained: float
) -> float:
    """Best jointly with the fixed effects' variance, which is why `df` stands for the rows."""
    for design, belief in zip(designs, beliefs, strict=True):
        unexplained += float(design.squares @ belief.variance)
        if isinstance(belief.prior, LassoPrior):
            df += len(belief.prior.t)
            unexplained += float(belief.prior.t @ belief.second_moment)
    return df / unexplained


def lower_bound(regression: ProjectedRegression, state: SweepState) -> float:
    """The lower bound of the log marginal likelihood. It is exact after any sweep, and not only at convergence.

    For a binary outcome it is an approximation, which serves to compare starts.
    """
    rows, log_2pi = len(regression.outcome), np.log(2 * np.pi)
    shape = (rows + sum(len(belief.prior.t) for belief in state.beliefs if isinstance(belief.prior, LassoPrior))) / 2
    noise = special.gammaln(shape) - shape * np.log(shape / state.tau) - rows / 2 * log_2pi
    if regression.binary:
        pairs = zip(regression.designs, state.beliefs, strict=True)
        noise = regression.binary.log_likelihood(state.working - state.residual)
        noise -= state.tau / 2 * sum(design.squares @ belief.variance for design, belief in pairs)
        noise -= sum(
            (state.tau * belief.prior.t @ belief.second_moment - len(belief.prior.t) * np.log(state.tau)) / 2
            for belief in state.beliefs
            if isinstance(belief.prior, LassoPrior)
        )
    fixed = regression.n_fixed / 2 * (1 + log_2pi - np.log(state.tau)) - regression.log_volume
    learners = sum(
        belief.inclusion @ (1 + np.log(belief.slab_variance)) / 2 + belief.prior.bound(belief.inclusion)
        for belief in state.beliefs
    )
    return float(noise + fixed + learners)
