"""The elastic net along falling penalties.

With b the coefficients of the standardised features, a fit minimises (Zou and Hastie, 2005; Friedman and others, 2010)

    -log likelihood / n + penalty * sum(mixing * |b| + (1 - mixing) * b² / 2)

`terms` is always (row, term): the covariates without the intercept, and then the features. `regression` is the
regression on the covariates alone.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.cox import Hazards
from mixfw.numerics.lasso import TERMS_AT_A_TIME, ElasticNet, Path, Scaled, descend, penalty_grid
from mixfw.numerics.newton import MOST_HALVINGS, MOST_STEPS, ROUNDING
from mixfw.numerics.regression import GlmRegression, Regression
from mixfw_baselines.model.losses import GlmPoint, loss_for

# The curvature-weighted square of the last step. Newton's method then leaves an error of about this size.
CONVERGED = 1e-7
# So that a covariate that separates a fold's rows has run its course before the path begins.
CONVERGED_WITHOUT_FEATURES = 1e-14
# With more terms than these, the information serves until some row's linear predictor has moved this far.
FEW_TERMS, MOST_DRIFT = 30, 0.7
# A fit that has not arrived after so many steps takes the information anew at each further one.
MOST_REUSES = 5
# The bound on the error that old information leaves.
SLACK = 1e-6
# A working set has this share of terms to spare, so that it lasts for several penalties.
SPARE_SHARE = 0.35
# Damps the steps of unpenalised terms that the rows do not determine. It does not move a maximum.
DAMPING = 1e-10
# A path ends where the features explain this share of the deviance left to them, or a step adds this little to it.
SATURATED, LEVELLED = 0.999, 1e-5
SHORTEST_PATH = 5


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
    eta: Floats
    point: GlmPoint | Hazards
    converged: bool


class WorkingSet:
    """The terms that Newton's steps may move, with their information as it was at the linear predictor `eta`.

    The first `free` of them are unpenalised. They are solved for exactly, so that their correlations do not slow the
    descent: `gram` is the information left to the others.
    """

    def __init__(self, columns: Floats, terms: Ints, free: int) -> None:
        self.terms, self.x, self.free = terms, columns[terms].T, free
        self.eta: Floats | None = None
        empty: Floats = np.empty((0, 0))
        self.information = self.inverse = self.carried = self.gram = empty

    def take_information(self, eta: Floats, point: GlmPoint | Hazards) -> None:
        """Compute the information at `point`, the likelihood at `eta`. This is the costly part of a step."""
        free, self.eta, self.information = self.free, eta, point.information(self.x)
        across = self.information[:free, free:]
        damped = self.information[:free, :free] + DAMPING * np.eye(free)
        solved = np.linalg.solve(damped, np.column_stack([np.eye(free), across]))
        self.inverse, self.carried = solved[:, :free], solved[:, free:]
        self.gram = self.information[free:, free:] - across.T @ self.carried

    def step(self, coef: Floats, score: Floats, penalty: float, mixing: float) -> tuple[Floats, bool]:
        """The step from `coef` to the penalised quadratic's minimum, and whether that was found. `score` is by row."""
        free, own, gradient = self.free, coef[self.free :], score @ self.x
        moments = gradient[free:] - gradient[:free] @ self.carried + self.gram @ own
        absolute = np.full(len(own), mixing)
        (best,), (converged,) = descend(self.gram, moments, np.array([penalty]), absolute, 1 - absolute, own)
        unpenalised = self.inverse @ gradient[:free] - self.carried @ (best - own)
        return np.concatenate([unpenalised, best - own]), converged


class NewtonNet:
    """Any family, by Newton steps that each minimise a penalised quadratic over the terms that are in or may enter.

    The coefficients belong to standardised columns: any intercept, the covariates, and then the features.
    `slack` bounds the error that a fit may keep from steps made with old information.
    """

    def __init__(self, regression: Regression, terms: Floats, mixing: float, slack: float) -> None:
        self.unit, self.quadratic = 1.0, _is_least_squares(regression)
        if self.quadratic:  # penalties are in the outcome's units, as in LinearNet
            outcome = regression.outcome - regression.offset
            self.unit = float(Scaled.of(outcome[:, None], regression.sampling.weights).divisor[0])
            regression = replace(regression, outcome=outcome / self.unit, offset=0 * regression.offset)
        self.loss, self.mixing, self.slack = loss_for(regression), mixing, slack
        self.intercepts, self.free = int(isinstance(regression, GlmRegression)), len(regression.terms)
        scaled = Scaled.of(terms, regression.sampling.weights)
        self.centre, self.scale, self.divisor = scaled.centre, scaled.scale, scaled.divisor
        self.columns = np.ones((self.intercepts + terms.shape[1], len(terms)))
        np.divide(scaled.values.T, np.sqrt(self.loss.shares), out=self.columns[self.intercepts :])
        start = np.zeros(len(self.columns))
        if isinstance(regression, GlmRegression):
            start[0] = np.mean(regression.distribution.start(regression.outcome)[0] - regression.offset)
        self.working = WorkingSet(self.columns, np.arange(self.free), self.free)
        eta = start @ self.columns
        self.null = self._fit(_Solution(start, eta, self.loss(eta), True), 0)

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
        solution = earlier = self.null
        pull = self._pull(solution)
        for place, penalty in enumerate(penalties):
            before = penalties[max(place - 1, 0)]
            if place > 1:
                stride = (penalty - before) / (before - penalties[place - 2])
                solution, earlier = self._continued(earlier, solution, stride), solution
            else:
                earlier = solution
            used = solution.coef != 0
            used[: self.free] = True
            bar, fitted = 2 * penalty - before, False  # the strong rule's guess at who will enter
            while True:
                waiting = np.flatnonzero((pull > self.mixing * bar) & ~used[self.free :])
                if fitted and not waiting.size:
                    break
                used[self.free + waiting[np.argsort(-pull[waiting])[:TERMS_AT_A_TIME]]] = True
                self._work_on(used, pull)
                solution = self._fit(solution, penalty)
                used[self.working.terms] = True
                if used.all():
                    break
                pull, bar, fitted = self._pull(solution), penalty, True
            yield solution

    def _continued(self, earlier: _Solution, last: _Solution, stride: float) -> _Solution:
        """The path's straight continuation, from which one Newton step is often enough. A term at 0 stays there."""
        change = last.coef - earlier.coef
        left = np.flatnonzero((last.coef == 0) & (change != 0))
        eta = last.eta + stride * (last.eta - earlier.eta - change[left] @ self.columns[left])
        change[left] = 0
        return _Solution(last.coef + stride * change, eta, self.loss(eta), False)

    def _pull(self, solution: _Solution) -> Floats:
        """The size of the log likelihood's slope in each feature."""
        return np.abs(self.columns[self.free :] @ solution.point.score)

    def _work_on(self, used: Bools, pull: Floats) -> None:
        """Let the working set hold the terms `used`. A new one also takes the features that are next to enter."""
        if used[self.working.terms].sum() < used.sum():
            terms, others = np.flatnonzero(used), np.flatnonzero(~used[self.free :])
            spare = self.free + others[np.argsort(-pull[others])[: int(SPARE_SHARE * len(terms))]]
            self.working = WorkingSet(self.columns, np.union1d(terms, spare), self.free)

    def _fit(self, start: _Solution, penalty: float) -> _Solution:
        working = self.working
        coef, eta, point, converged = start.coef[working.terms], start.eta, start.point, False
        height = point.value - penalty * self._size(coef)
        tolerance = CONVERGED if penalty else CONVERGED_WITHOUT_FEATURES
        with np.errstate(all="ignore"):  # a trial step may overflow, and is then halved
            for taken in range(MOST_STEPS):
                drift = self._refresh(eta, point, may_reuse=penalty > 0 and taken < MOST_REUSES)
                step, solved = working.step(coef, point.score, penalty, self.mixing)
                square = step @ working.information @ step
                arrived = square < tolerance and drift**2 * square < self.slack**2
                floor = height - ROUNDING * (1 + abs(height))
                for _ in range(MOST_HALVINGS):
                    eta = working.x @ (coef + step)
                    point = self.loss(eta)
                    if (height := point.value - penalty * self._size(coef + step)) >= floor:
                        break
                    step /= 2
                coef = coef + step
                if arrived or self.quadratic or not solved:
                    converged = solved
                    break
        whole = np.zeros(len(self.columns))
        whole[working.terms] = coef
        return _Solution(whole, eta, point, converged)

    def _refresh(self, eta: Floats, point: GlmPoint | Hazards, may_reuse: bool) -> float:
        """Take the information anew, unless it is costly and near enough. Give the drift of `eta` since it was taken.

        A row's curvature changes by at most a factor of exp(drift), so a step made with old information errs by at
        most about the drift times its length.
        """
        working = self.working
        if working.eta is not None:
            if self.quadratic:
                return 0.0
            drift = float(np.abs(eta - working.eta).max())
            if may_reuse and len(working.terms) > FEW_TERMS and drift < MOST_DRIFT:
                return drift
        working.take_information(eta, point)
        return 0.0

    def _size(self, coef: Floats) -> float:
        """The penalty term, for a penalty of 1."""
        own = coef[self.free :]
        return float(self.mixing * np.abs(own).sum() + (1 - self.mixing) * (own @ own) / 2)


def net_for(regression: Regression, terms: Floats, mixing: float, slack: float = SLACK) -> LinearNet | NewtonNet:
    """The quicker of the two solvers for this regression."""
    if terms.shape[1] <= TERMS_AT_A_TIME and _is_least_squares(regression):
        return LinearNet(regression, terms, mixing)
    return NewtonNet(regression, terms, mixing, slack)


def _is_least_squares(regression: Regression) -> bool:
    return isinstance(regression, GlmRegression) and regression.distribution.quadratic
