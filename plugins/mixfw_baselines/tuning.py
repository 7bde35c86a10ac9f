"""The choice of the elastic net's penalty. Importing this module imports numba."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.lasso import ErrorCurve, Path
from mixfw.numerics.regression import Regression
from mixfw.plugin import Context
from mixfw_baselines.losses import loss_for
from mixfw_baselines.paths import net_for

# Of the largest penalty: near where cross-validation tends to land.
ROUGH_SHARE = 0.05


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
