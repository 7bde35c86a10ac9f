"""The elastic net along falling penalties, for every family. Importing this module imports numba.

Terms are (row, term): the covariates without the intercept, and then the features.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.lasso import TERMS_AT_A_TIME, ElasticNet, ErrorCurve, Path, Scaled, descend, penalty_grid
from mixfw.numerics.newton import MOST_HALVINGS, MOST_STEPS, ROUNDING
from mixfw.numerics.regression import GlmRegression, Regression
from mixfw.plugin import Context
from mixfw_baselines.model.losses import Point, loss_for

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


class LinearNet:
    """Least squares with few terms, whose whole path one Gram matrix gives."""

    def __init__(self, regression: Regression, terms: Floats, mixing: float) -> None:
        self.net = ElasticNet(mixing, 1.0 * (np.arange(terms.shape[1]) >= len(regression.terms) - 1))
        self.terms, self.outcome, self.weights = (
            terms,
            regression.outcome - regression.offset,
            regression.sampling.weights,
        )

    def grid(self) -> Floats:
        return self.net.grid(self.terms, self.outcome, self.weights)

    def path(self, penalties: Floats, may_end: bool = False) -> Path:
        return self.net.path(self.terms, self.outcome, penalties, self.weights)


class _Solution(NamedTuple):
    coef: Floats
    point: Point
    converged: bool


class NewtonNet:
    """Each step minimises the penalised quadratic approximation, over the terms that are in or are pulled in.

    Its coefficients are those of standardised columns: any intercept, the covariates, and then the features.
    """

    def __init__(self, regression: Regression, terms: Floats, mixing: float) -> None:
        self.unit, self.quadratic = 1.0, _is_least_squares(regression)
        if self.quadratic:  # penalties are in the outcome's units, as in LinearNet
            outcome = regression.outcome - regression.offset
            self.unit = float(Scaled.of(outcome[:, None], regression.sampling.weights).divisor[0])
            regression = replace(regression, outcome=outcome / self.unit, offset=0 * regression.offset)
        self.loss, self.mixing, self.intercepts = (
            loss_for(regression),
            mixing,
            int(isinstance(regression, GlmRegression)),
        )
        self.free = len(regression.terms)
        scaled = Scaled.of(terms, regression.sampling.weights)
        self.centre, self.scale, self.divisor = scaled.centre, scaled.scale, scaled.divisor
        self.columns = np.ones((self.intercepts + terms.shape[1], len(terms)))
        np.divide(scaled.values.T, np.sqrt(self.loss.shares), out=self.columns[self.intercepts :])
        start = np.zeros(len(self.columns))
        if isinstance(regression, GlmRegression):
            start[0] = np.mean(regression.distribution.start(regression.outcome)[0] - regression.offset)
        self.null = self._fit(_Solution(start, self.loss(start @ self.columns), True), np.arange(self.free), 0)

    def grid(self) -> Floats:
        return self.unit * penalty_grid(self._pull(self.null), self.mixing, len(self.scale) > self.columns.shape[1])

    def path(self, penalties: Floats, may_end: bool = False) -> Path:
        """With `may_end`, it stops where smaller penalties would add nothing, or give the outcome exactly."""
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
            solution, earlier = solution if self.quadratic else self._carried_on(solution, earlier, used), solution.coef
            bar, fitted = 2 * penalty - before, False  # the strong rule's guess at who will enter
            while True:
                waiting = np.flatnonzero((pull > self.mixing * bar) & ~used[self.free :])
                if fitted and not waiting.size:
                    break
                used[self.free + waiting[np.argsort(-pull[waiting])[:TERMS_AT_A_TIME]]] = True
                solution = self._fit(solution, np.flatnonzero(used), penalty)
                pull, bar, fitted = self._pull(solution), penalty, True
            yield solution

    def _carried_on(self, solution: _Solution, earlier: Floats, used: Bools) -> _Solution:
        """The path is smooth, so from here one Newton step is often enough."""
        coef = np.where(used, 2 * solution.coef - earlier, 0)
        return _Solution(coef, self.loss(coef[used] @ self.columns[used]), False)

    def _pull(self, solution: _Solution) -> Floats:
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
        solved = np.linalg.solve(
            information[:free, :free] + DAMPING * np.eye(free), np.column_stack([gradient[:free], across])
        )
        gram = information[free:, free:] - across.T @ solved[:, 1:]
        moments = gradient[free:] - solved[:, 0] @ across + gram @ own
        absolute = np.full(len(own), self.mixing)
        (best,), (converged,) = descend(gram, moments, np.array([penalty]), absolute, 1 - absolute, own)
        return np.concatenate([solved[:, 0] - solved[:, 1:] @ (best - own), best - own]), converged

    def _size(self, coef: Floats) -> float:
        own = coef[self.free :]
        return float(self.mixing * np.abs(own).sum() + (1 - self.mixing) * (own @ own) / 2)


def net_for(regression: Regression, terms: Floats, mixing: float) -> LinearNet | NewtonNet:
    narrow = terms.shape[1] <= TERMS_AT_A_TIME
    return (LinearNet if narrow and _is_least_squares(regression) else NewtonNet)(regression, terms, mixing)


def _is_least_squares(regression: Regression) -> bool:
    return isinstance(regression, GlmRegression) and regression.distribution.quadratic


@dataclass(frozen=True)
class Tuned:
    path: Path
    step: int
    """The place on the path of the penalty used."""
    curve: ErrorCurve | None
    converged: bool


def cross_validated(
    regression: Regression, terms: Floats, mixing: float, folds: Ints, one_se: bool, ctx: Context
) -> Tuned:
    """`folds` gives each row's fold, from 0. Each fold is standardised afresh."""
    net = net_for(regression, terms, mixing)
    path = net.path(net.grid(), may_end=True)
    held = [np.flatnonzero(folds == fold) for fold in range(folds.max() + 1)]
    deviances, converged = zip(
        *ctx.map("folds", partial(_fold, regression, terms, mixing, path.penalties), held), strict=True
    )
    curve = ErrorCurve.of(np.array(deviances), np.bincount(folds, regression.sampling.weights))
    sound = np.all([path.converged, *converged], axis=0)[: curve.minimum + 1].all()
    return Tuned(path, curve.one_se if one_se else curve.minimum, curve, bool(sound))


def _fold(
    regression: Regression, terms: Floats, mixing: float, penalties: Floats, held: Ints, ctx: Context
) -> tuple[Floats, Bools]:
    training = np.delete(np.arange(len(terms)), held)
    path = net_for(regression.take(training), terms[training], mixing).path(penalties)
    return loss_for(regression).held_out_deviance(path.predict(terms).T, held), path.converged


def at_penalty(regression: Regression, terms: Floats, mixing: float, penalty: float) -> Tuned:
    net = net_for(regression, terms, mixing)
    above = (grid := net.grid())[:-1][grid[:-1] > penalty]
    path = net.path(np.append(above, penalty))
    return Tuned(path, len(above), None, bool(path.converged[-1]))


def rough_evidence(regression: Regression, terms: Floats, mixing: float) -> Floats:
    """At one fixed share of the largest penalty, each term's standardised coefficient plus the pull on it.

    The pull ranks the terms at 0 by how near they are to entering, so there are no ties.
    """
    net, loss = net_for(regression, terms, mixing), loss_for(regression)
    path = net.path(ROUGH_SHARE * net.grid()[:1])
    pull = loss(path.predict(terms)[:, 0]).score @ terms / np.where(path.scale > 0, path.scale, np.inf)
    return np.abs(pull) + np.abs(path.coef[0]) * path.scale
