"""The choice of the elastic net's penalty. `regression` and `terms` are as in `paths`."""

from functools import partial
from typing import NamedTuple

import numpy as np

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.lasso import ErrorCurve, Path
from mixfw.numerics.regression import Regression
from mixfw.plugin import Context
from mixfw_baselines.model.losses import loss_for
from mixfw_baselines.model.paths import FEW_TERMS, SLACK, NewtonNet, net_for

# A fold gives only a deviance, in which the errors that `SLACK` bounds mostly cancel.
SLACK_IN_FOLDS = 1e-4
# Where the choice of penalty turns on this share of the deviance, the folds are fitted again with the smaller slack.
CLOSE_CALL = 1e-4
# The overfitted end of a path is its costliest part. Folds skip it from where the AIC stays this far above its least,
HOPELESS_AIC = 40
# provided that the held-out deviance of all the rows has risen this far above its own least by then.
CLEAR_RISE = 20
# Of the largest penalty: near where cross-validation tends to land.
ROUGH_SHARE = 0.05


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
    net = net_for(regression, terms, mixing)
    path = net.path(net.grid(), may_end=True)
    held = [np.flatnonzero(folds == fold) for fold in range(folds.max() + 1)]
    sizes = np.bincount(folds, regression.sampling.weights)

    def fit_folds(steps: int, slack: float) -> tuple[Floats, Bools]:
        fits = ctx.map("folds", partial(_fold, regression, terms, mixing, path.penalties[:steps], slack), held)
        return np.array([deviance for deviance, _ in fits]), np.array([converged for _, converged in fits])

    is_costly = isinstance(net, NewtonNet) and not net.quadratic and len(net.columns) > FEW_TERMS
    steps = _steps_in_contention(regression, terms, path) if is_costly else len(path.penalties)
    deviances, converged = fit_folds(steps, SLACK_IN_FOLDS)
    curve = ErrorCurve.of(deviances, sizes)
    if steps < len(path.penalties) and len(terms) * (curve.mean[-1] - curve.mean.min()) < CLEAR_RISE:
        deviances, converged = fit_folds(len(path.penalties), SLACK_IN_FOLDS)
        curve = ErrorCurve.of(deviances, sizes)
    if is_costly and (steps := _steps_in_doubt(curve, one_se)):
        deviances[:, :steps], converged[:, :steps] = fit_folds(steps, SLACK)
        curve = ErrorCurve.of(deviances, sizes)
    sound = all(own[: curve.minimum + 1].all() for own in (path.converged, *converged))
    return TunedPath(path, curve.one_se if one_se else curve.minimum, curve, bool(sound))


def _steps_in_contention(regression: Regression, terms: Floats, path: Path) -> int:
    """How many steps the folds fit: up to the last whose AIC is within `HOPELESS_AIC` of the least, and one more."""
    loss = loss_for(regression)
    deviance = -2 * len(terms) * np.array([loss(eta).value for eta in path.predict(terms).T])
    aic = deviance + 2 * np.count_nonzero(path.coef, axis=1)
    return min(int(np.flatnonzero(aic <= aic.min() + HOPELESS_AIC)[-1]) + 2, len(aic))


def _steps_in_doubt(curve: ErrorCurve, one_se: bool) -> int:
    """If the choice of penalty is a close call, how many steps of the path hold all the rivals. Otherwise 0."""
    margin = CLOSE_CALL * abs(curve.mean[curve.minimum])
    rivals = np.flatnonzero(curve.mean <= curve.mean[curve.minimum] + margin)
    near_bar = np.abs(curve.mean[: curve.minimum] - (curve.mean + curve.se)[curve.minimum]) <= margin
    if len(rivals) > 1 or (one_se and near_bar.any()):
        return int(rivals[-1]) + 1
    return 0


def _fold(
    regression: Regression, terms: Floats, mixing: float, penalties: Floats, slack: float, held: Ints, ctx: Context
) -> tuple[Floats, Bools]:
    training = np.delete(np.arange(len(terms)), held)
    path = net_for(regression.take(training), terms[training], mixing, slack).path(penalties)
    return loss_for(regression).held_out_deviance(path.predict(terms).T, held), path.converged


def at_penalty(regression: Regression, terms: Floats, mixing: float, penalty: float) -> TunedPath:
    """Follow the path down to a stated penalty."""
    net = net_for(regression, terms, mixing)
    grid = net.grid()[:-1]
    path = net.path(np.append(grid[grid > penalty], penalty))
    return TunedPath(path, len(path.penalties) - 1, None, bool(path.converged[-1]))


def rough_evidence(regression: Regression, terms: Floats, mixing: float) -> Floats:
    """At one fixed share of the largest penalty, the size of each term's standardised coefficient plus its gradient's.

    The gradient ranks the terms at 0 by how near they are to entering, so there are no ties.
    """
    net, loss = net_for(regression, terms, mixing), loss_for(regression)
    path = net.path(ROUGH_SHARE * net.grid()[:1])
    pull = loss(path.predict(terms)[:, 0]).score @ terms / np.where(path.scale > 0, path.scale, np.inf)
    return np.abs(pull) + np.abs(path.coef[0]) * path.scale
