"""The search: in each fold the lasso and then Boruta, and the vote of the folds."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.designs import assign_folds
from mixfw.plugin import Context
from mixfw_mlcov.boruta import Decision, boruta
from mixfw_mlcov.options import MlcovOptions
from mixfw_mlcov.sample import Sample, labels_of

ROUGH_RIDGE = 0.01
"""Added to the terms' correlation matrix, so that collinear terms leave it invertible."""


@dataclass(frozen=True)
class Screen:
    """What one fold found, by term."""

    penalty: float
    coef: Floats
    converged: bool
    decision: Ints
    hit_rate: Floats


@dataclass(frozen=True)
class Search:
    folds: NDArray[Any]
    """The folds' labels."""
    held_out: Bools
    """(fold, subject)"""
    screens: list[Screen]
    confirmed: Bools
    """(fold, feature)"""
    in_model: Bools


def search(options: MlcovOptions, sample: Sample, ctx: Context) -> Search:
    if isinstance(options.folds, int):
        fold_of = assign_folds(len(sample.y), options.folds, ctx.shared_rng("folds")) + 1
    else:
        fold_of = labels_of(sample.subjects.inputs["folds"][0])
    folds = np.unique(fold_of)
    held_out = folds[:, None] == fold_of
    screens = ctx.map("folds", partial(_screen, options, sample), list(~held_out))
    confirmed = sample.by_feature(np.array([screen.decision == Decision.CONFIRMED for screen in screens])) > 0
    return Search(folds, held_out, screens, confirmed, confirmed.sum(axis=0) >= options.min_votes)


def _screen(options: MlcovOptions, sample: Sample, training: Bools, ctx: Context) -> Screen:
    from mixfw.numerics.lasso import ElasticNet  # imports numba

    y, offered = sample.y[training], sample.candidate[sample.owner]
    if isinstance(options.lasso_folds, int):
        inner = assign_folds(len(y), options.lasso_folds, ctx.rng("lasso"))
    else:
        inner = labels_of(sample.subjects.inputs["lasso_folds"][0])[training]
    lasso = ElasticNet().cross_validate(sample.lasso_terms[training][:, offered], y, inner)
    chosen = lasso.error.one_se
    coef = np.zeros(len(offered))
    coef[offered] = lasso.path.coef[chosen]

    kept = coef != 0
    decision, hit_rate = np.full(len(kept), Decision.DROPPED), np.full(len(kept), np.nan)
    decision[kept], hit_rate[kept] = boruta(
        sample.terms[training][:, kept], y, options.alpha, options.max_rounds, ctx.rng("shadows")
    )
    return Screen(lasso.path.penalties[chosen], coef, bool(lasso.converged.all()), decision, hit_rate)


def linear_evidence(sample: Sample) -> Floats:
    """By feature: the sum of squares that it explains beyond the other candidates, over the residual one."""
    offered = sample.candidate[sample.owner] & (np.ptp(sample.lasso_terms, axis=0) > 0)
    x, y, owner = sample.lasso_terms[:, offered], sample.y - sample.y.mean(), sample.owner[offered]
    x = x - x.mean(axis=0)
    x /= np.linalg.norm(x, axis=0)
    inverse = np.linalg.inv(x.T @ x + ROUGH_RIDGE * np.eye(len(owner)))
    coef = inverse @ (y @ x)
    explained = coef * np.linalg.solve(inverse * (owner[:, None] == owner), coef)
    return np.bincount(owner, explained, len(sample.candidate)) / (y @ y - y @ x @ coef)
