"""The elastic net along falling penalties, and the choice of a penalty. Importing this module imports numba.

With b the coefficients of the standardised features, a fit minimises (Zou and Hastie, 2005; Friedman and others, 2010)

    -log likelihood / n + penalty * sum(mixing * |b| + (1 - mixing) * b² / 2)

`terms` is always (row, term): the covariates without the intercept, and then the features. `regression` is the
regression on the covariates alone.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.cox import Hazards
from mixfw.numerics.distributions import Binomial, Poisson
from mixfw.numerics.lasso import TERMS_AT_A_TIME, ElasticNet, ErrorCurve, Path, Scaled, descend, penalty_grid
from mixfw.numerics.newton import MOST_HALVINGS, MOST_STEPS, ROUNDING
from mixfw.numerics.regression import CoxRegression, GlmRegression, Regression
from mixfw.plugin import Context

# Training rows can hold a rare level with no events. Its held-out rows must not then decide the penalty.
LEAST_CHANCE = 1e-5

# The curvature-weighted square of the last step. Newton's method then leaves an error of about this size.
CONVERGED = 1e-7
# So that a covariate that separates a fold's rows has run its course before the path begins.
CONVERGED_WITHOUT_FEATURES = 1e-14
# Damps the steps of unpenalised terms that the rows do not determine. It does not move a maximum.
DAMPING = 1e-10
# A path ends where the features explain this share of the deviance left to them, or a step adds this little to it.
SATURATED, LEVELLED = 0.999, 1e-5
SHORTEST_PATH = 5

# Of the largest penalty: near where cross-validation tends to land.
ROUGH_SHARE = 0.05


class GlmPoint(NamedTuple):
    """A weighted log likelihood at one linear predictor, with each row's first and negated second derivative."""

    value: float
    score: Floats
    curvature: Floats

    def information(self, x: Floats) -> Floats:
        """The information matrix of the columns `x` (row, term)."""
        rooted = x * np.sqrt(self.curvature)[:, None]
        return rooted.T @ rooted


class GlmLoss:
    """The mean log likelihood. Call it with a linear predictor, which comes without the offset."""

    def __init__(self, regression: GlmRegression) -> None:
        self.outcome, self.offset, self.distribution = regression.outcome, regression.offset, regression.distribution
        self.shares = regression.sampling.weights / len(self.outcome)

    def __call__(self, eta: Floats) -> GlmPoint:
        rows = self.distribution.terms(self.outcome, [eta + self.offset])
        score, curvature = self.shares * rows.score[0], self.shares * rows.information[0][0]
        return GlmPoint(float(self.shares @ rows.value), score, curvature)

    @property
    def saturated(self) -> float:
        """The log likelihood of a model that fits every row exactly."""
        return float(self.shares @ self._saturated(self.outcome))

    def held_out_deviance(self, eta: Floats, held: Ints) -> Floats:
        """The mean deviance of the rows `held`, for each linear predictor (penalty, row)."""
        outcome, eta = self.outcome[held], eta[:, held] + self.offset[held]
        if isinstance(self.distribution, Binomial):
            eta = np.clip(eta, special.logit(LEAST_CHANCE), -special.logit(LEAST_CHANCE))
        if isinstance(self.distribution, Poisson):
            eta = np.maximum(eta, np.log(LEAST_CHANCE * self.outcome.mean()))
        with np.errstate(over="ignore"):
            deviance = 2 * (self._saturated(outcome) - self.distribution.terms(outcome, [eta]).value)
        return np.average(deviance, axis=1, weights=self.shares[held])

    def _saturated(self, outcome: Floats) -> Floats:
        if isinstance(self.distribution, Poisson):
            return special.xlogy(outcome, outcome) - outcome - special.gammaln(outcome + 1)
        return np.zeros(len(outcome))


class CoxLoss:
    """The log partial likelihood over the number of rows. Call it with a linear predictor, without the offset."""

    def __init__(self, regression: CoxRegression) -> None:
        self.regression, self.sets = regression, regression.risk_sets
        self.shares = regression.sampling.weights / len(regression.outcome)

    def __call__(self, eta: Floats) -> Hazards:
        return Hazards(self.sets, eta + self.regression.offset, self.shares)

    @property
    def saturated(self) -> float:
        """The value at which each risk set holds, in effect, only the rows whose event comes then."""
        sets = self.sets
        weight = sets.tied_mean(self.shares[sets.events, None])[:, 0]
        return float(-weight @ np.log(weight * sets.ties[sets.time_index] * (1 - sets.gone)))

    def held_out_deviance(self, eta: Floats, held: Ints) -> Floats:
        """What the rows `held` add to the others' deviance (Verweij and van Houwelingen): alone, they are too few."""
        eta = np.clip(eta - np.median(eta, axis=1, keepdims=True), np.log(LEAST_CHANCE), -np.log(LEAST_CHANCE))
        rest = np.delete(np.arange(eta.shape[1]), held)
        others, share = CoxLoss(self.regression.take(rest)), self.shares[held].sum()
        return 2 * (self._shortfall(eta) - (1 - share) * others._shortfall(eta[:, rest])) / share

    def _shortfall(self, eta: Floats) -> Floats:
        return self.saturated - np.array([self(each).value for each in eta])


def _loss_for(regression: Regression) -> GlmLoss | CoxLoss:
    if isinstance(regression, GlmRegression):
        return GlmLoss(regression)
    assert isinstance(regression, CoxRegression)
    return CoxLoss(regression)


class LinearNet:
    """Least squares with few terms, whose whole path one Gram matrix gives."""

    def __init__(self, regression: Regression, terms: Floats, mixing: float) -> None:
        self.net = ElasticNet(mixing, 1.0 * (np.arange(terms.shape[1]) >= len(regression.terms) - 1))
        self.terms, self.weights = terms, regression.sampling.weights
        self.outcome = regression.outcome - regression.offset

    def grid(self) -> Floats:
        """Penalties equally spaced in logs, falling from the least that keeps no feature."""
        return self.net.grid(self.terms, self.outcome, self.weights)

    def path(self, penalties: Floats, may_end: bool = False) -> Path:
        """The fit at each of the falling penalties. The path is cheap, so it never ends early."""
        return self.net.path(self.terms, self.outcome, penalties, self.weights)


class _Solution(NamedTuple):
    coef: Floats
    point: GlmPoint | Hazards
    converged: bool


class NewtonNet:
    """Any family, by Newton steps that each minimise a penalised quadratic over the terms that are in or may enter.

    The coefficients belong to standardised columns: any intercept, the covariates, and then the features.
    """

    def __init__(self, regression: Regression, terms: Floats, mixing: float) -> None:
        self.unit, self.quadratic = 1.0, _is_least_squares(regression)
        if self.quadratic:  # penalties are in the outcome's units, as in LinearNet
            outcome = regression.outcome - regression.offset
            self.unit = float(Scaled.of(outcome[:, None], regression.sampling.weights).divisor[0])
            regression = replace(regression, outcome=outcome / self.unit, offset=0 * regression.offset)
        self.loss, self.mixing = _loss_for(regression), mixing
        self.intercepts, self.free = int(isinstance(regression, GlmRegression)), len(regression.terms)
        scaled = Scaled.of(terms, regression.sampling.weights)
        self.centre, self.scale, self.divisor = scaled.centre, scaled.scale, scaled.divisor
        self.columns = np.ones((self.intercepts + terms.shape[1], len(terms)))
        np.divide(scaled.values.T, np.sqrt(self.loss.shares), out=self.columns[self.intercepts :])
        start = np.zeros(len(self.columns))
        if isinstance(regression, GlmRegression):
            start[0] = np.mean(regression.distribution.start(regression.outcome)[0] - regression.offset)
        self.null = self._fit(_Solution(start, self.loss(start @ self.columns), True), np.arange(self.free), 0)

    def grid(self) -> Floats:
        """Penalties equally spaced in logs, falling from the least that keeps no feature."""
        return self.unit * penalty_grid(self._pull(self.null), self.mixing, len(self.scale) > self.columns.shape[1])

    def path(self, penalties: Floats, may_end: bool = False) -> Path:
        """The fit at each penalty. With `may_end`, it stops where more would add nothing or fit every row exactly."""
        found: list[_Solution] = []
        null, saturated = self.null.point.value, self.loss.saturated
        for solution in self._solutions(penalties / self.unit):
            found.append(solution)
            if may_end and len(found) >= SHORTEST_PATH:
                gained, added = solution.point.value - null, solution.point.value - found[-2].point.value
                if gained > SATURATED * (saturated - null) or added < LEVELLED * gained:
                    break
        standardised = self.unit * np.array([solution.coef for solution in found])
        coef = standardised[:, self.intercepts :] / self.divisor
        intercept = standardised[:, : self.intercepts].sum(axis=1) - coef @ self.centre
        return Path(penalties[: len(found)], intercept, coef, self.scale, np.array([each.converged for each in found]))

    def _solutions(self, penalties: Floats) -> Iterator[_Solution]:
        solution, earlier, pull = self.null, self.null.coef, self._pull(self.null)
        for penalty, before in zip(penalties, [penalties[0], *penalties], strict=False):
            used = solution.coef != 0
            used[: self.free] = True
            if not self.quadratic:  # the path is smooth, so from its continuation one Newton step is often enough
                coef, earlier = np.where(used, 2 * solution.coef - earlier, 0), solution.coef
                solution = _Solution(coef, self.loss(coef[used] @ self.columns[used]), False)
            bar, fitted = 2 * penalty - before, False  # the strong rule's guess at who will enter
            while True:
                waiting = np.flatnonzero((pull > self.mixing * bar) & ~used[self.free :])
                if fitted and not waiting.size:
                    break
                used[self.free + waiting[np.argsort(-pull[waiting])[:TERMS_AT_A_TIME]]] = True
                solution = self._fit(solution, np.flatnonzero(used), penalty)
                pull, bar, fitted = self._pull(solution), penalty, True
            yield solution

    def _pull(self, solution: _Solution) -> Floats:
        """The size of the log likelihood's slope in each feature."""
        return np.abs(self.columns[self.free :] @ solution.point.score)

    def _fit(self, start: _Solution, used: Ints, penalty: float) -> _Solution:
        x, coef, point, converged = self.columns[used].T, start.coef[used], start.point, False
        height = point.value - penalty * self._size(coef)
        tolerance = CONVERGED if penalty else CONVERGED_WITHOUT_FEATURES
        with np.errstate(all="ignore"):  # a trial step may overflow, and is then halved
            for _ in range(MOST_STEPS):
                information = point.information(x)
                step, solved = self._step(coef, point.score @ x, information, penalty)
                arrived, floor = step @ information @ step < tolerance, height - ROUNDING * (1 + abs(height))
                for _ in range(MOST_HALVINGS):
                    point = self.loss(x @ (coef + step))
                    if (height := point.value - penalty * self._size(coef + step)) >= floor:
                        break
                    step /= 2
                coef = coef + step
                if arrived or self.quadratic or not solved:
                    converged = solved
                    break
        whole = np.zeros(len(self.columns))
        whole[used] = coef
        return _Solution(whole, point, converged)

    def _step(self, coef: Floats, gradient: Floats, information: Floats, penalty: float) -> tuple[Floats, bool]:
        """The unpenalised terms are solved for exactly, so that their correlations do not slow the descent."""
        free, own = self.free, coef[self.free :]
        across = information[:free, free:]
        damped = information[:free, :free] + DAMPING * np.eye(free)
        solved = np.linalg.solve(damped, np.column_stack([gradient[:free], across]))
        gram = information[free:, free:] - across.T @ solved[:, 1:]
        moments = gradient[free:] - solved[:, 0] @ across + gram @ own
        absolute = np.full(len(own), self.mixing)
        (best,), (converged,) = descend(gram, moments, np.array([penalty]), absolute, 1 - absolute, own)
        return np.concatenate([solved[:, 0] - solved[:, 1:] @ (best - own), best - own]), converged

    def _size(self, coef: Floats) -> float:
        """The penalty term, for a penalty of 1."""
        own = coef[self.free :]
        return float(self.mixing * np.abs(own).sum() + (1 - self.mixing) * (own @ own) / 2)


def _net_for(regression: Regression, terms: Floats, mixing: float) -> LinearNet | NewtonNet:
    narrow = terms.shape[1] <= TERMS_AT_A_TIME
    net = LinearNet if narrow and _is_least_squares(regression) else NewtonNet
    return net(regression, terms, mixing)


def _is_least_squares(regression: Regression) -> bool:
    return isinstance(regression, GlmRegression) and regression.distribution.quadratic


class TunedPath(NamedTuple):
    """A path of fits, the one chosen from it, and any cross-validated deviance that chose it."""

    path: Path
    step: int
    """The place on the path of the penalty used."""
    curve: ErrorCurve | None
    converged: bool


def cross_validated(
    regression: Regression, terms: Floats, mixing: float, folds: Ints, one_se: bool, ctx: Context
) -> TunedPath:
    """Choose the penalty of least held-out deviance or, with `one_se`, the largest within a standard error of it.

    `folds` gives each row's fold, from 0. Each fold is standardised afresh.
    """
    net = _net_for(regression, terms, mixing)
    path = net.path(net.grid(), may_end=True)
    held = [np.flatnonzero(folds == fold) for fold in range(folds.max() + 1)]
    fits = ctx.map("folds", partial(_fold, regression, terms, mixing, path.penalties), held)
    deviances, converged = zip(*fits, strict=True)
    curve = ErrorCurve.of(np.array(deviances), np.bincount(folds, regression.sampling.weights))
    sound = np.all([path.converged, *converged], axis=0)[: curve.minimum + 1].all()
    return TunedPath(path, curve.one_se if one_se else curve.minimum, curve, bool(sound))


def _fold(
    regression: Regression, terms: Floats, mixing: float, penalties: Floats, held: Ints, ctx: Context
) -> tuple[Floats, Bools]:
    training = np.delete(np.arange(len(terms)), held)
    path = _net_for(regression.take(training), terms[training], mixing).path(penalties)
    return _loss_for(regression).held_out_deviance(path.predict(terms).T, held), path.converged


def at_penalty(regression: Regression, terms: Floats, mixing: float, penalty: float) -> TunedPath:
    """Follow the path down to a stated penalty."""
    net = _net_for(regression, terms, mixing)
    grid = net.grid()[:-1]
    path = net.path(np.append(grid[grid > penalty], penalty))
    return TunedPath(path, len(path.penalties) - 1, None, bool(path.converged[-1]))


def rough_evidence(regression: Regression, terms: Floats, mixing: float) -> Floats:
    """At one fixed share of the largest penalty, the size of each term's standardised coefficient plus its gradient's.

    The gradient ranks the terms at 0 by how near they are to entering, so there are no ties.
    """
    net, loss = _net_for(regression, terms, mixing), _loss_for(regression)
    path = net.path(ROUGH_SHARE * net.grid()[:1])
    pull = loss(path.predict(terms)[:, 0]).score @ terms / np.where(path.scale > 0, path.scale, np.inf)
    return np.abs(pull) + np.abs(path.coef[0]) * path.scale
