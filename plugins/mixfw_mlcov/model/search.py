"""The search: in each fold the lasso and then Boruta, and the vote of the folds (Rebai and others, 2024)."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.designs import assign_folds
from mixfw.numerics.lasso import ElasticNet
from mixfw.numerics.linear import ALIASED
from mixfw.plugin import Context
from mixfw_mlcov.model.boruta import Decision, boruta

ROUGH_RIDGE = 0.01
"""Added to the terms' correlation matrix, so that collinear terms leave it invertible."""


class ScreeningData:
    """The arrays that the search reads, with one row for each subject.

    A *term* is a numeric feature, or the indicator of one level of a factor.

    Args:
        outcome: The individual parameter, after any logarithm.
        terms: (subject, term).
        owner: The index of each term's feature.
        candidate: For each feature, whether the search may choose it.
        forced: (subject, column): an intercept, then the covariates that are forced in.

    Attributes:
        y: The outcome's residuals on `forced`, or the outcome itself where no covariate is forced.
        forced_coef: The coefficients of `forced` that were taken out of the outcome.
        lasso_terms: The terms' residuals on `forced`. The trees see `terms` as they are.
    """

    def __init__(self, outcome: Floats, terms: Floats, owner: Ints, candidate: Bools, forced: Floats) -> None:
        self.outcome, self.terms, self.owner, self.candidate = outcome, terms, owner, candidate
        self.forced_coef: Floats = np.zeros(1)
        self.lasso_terms = terms
        if forced.shape[1] > 1:
            self.forced_coef, centred = _regress(forced, outcome), terms - terms[0]
            rest = centred - forced @ _regress(forced, centred)
            # A term that the covariates explain must be exactly 0, or the lasso would scale up its rounding.
            self.lasso_terms = rest * (np.linalg.norm(rest, axis=0) > ALIASED * np.linalg.norm(centred, axis=0))
        self.y = outcome - forced @ self.forced_coef

    def by_feature(self, values: NDArray[Any]) -> Floats:
        """Sum the last axis over each feature's terms."""
        sums = np.zeros((len(self.candidate), *values.shape[:-1]))
        np.add.at(sums, self.owner, values.T)
        return sums.T


class CovariateSearch(NamedTuple):
    """What the search found. Every array has the leading axis `fold`."""

    confirmed: Bools
    """(fold, feature): the votes."""
    penalty: Floats
    """The lasso's penalty, by the one-standard-error rule."""
    converged: Bools
    coef: Floats
    """(fold, term): the lasso's coefficients."""
    decision: Ints
    """(fold, term): each a `Decision`."""
    hit_rate: Floats
    """(fold, term): the share of Boruta's rounds that the term won. NaN if the lasso dropped the term."""


def search_covariates(
    data: ScreeningData,
    held_out: Bools,
    lasso_folds: int | NDArray[Any],
    alpha: float,
    max_rounds: int,
    ctx: Context,
) -> CovariateSearch:
    """Screen the candidates without each fold's subjects in turn, and count the folds that confirm each feature.

    `held_out` is (fold, subject). `lasso_folds` is a number of random folds, or a fold label for each subject.
    `alpha` and `max_rounds` are those of `boruta`.
    """

    def screen(training: Bools, ctx: Context) -> tuple[float, bool, Floats, Ints, Floats]:
        y, offered = data.y[training], data.candidate[data.owner]
        if isinstance(lasso_folds, int):
            inner = assign_folds(len(y), lasso_folds, ctx.rng("lasso"))
        else:
            inner = lasso_folds[training]
        lasso = ElasticNet().cross_validate(data.lasso_terms[training][:, offered], y, inner)
        coef = np.zeros(len(offered))
        coef[offered] = lasso.path.coef[lasso.error.one_se]
        kept = coef != 0
        decision, hit_rate = np.full(len(kept), Decision.DROPPED, np.int8), np.full(len(kept), np.nan)
        decision[kept], hit_rate[kept] = boruta(data.terms[training][:, kept], y, alpha, max_rounds, ctx.rng("shadows"))
        return lasso.path.penalties[lasso.error.one_se], bool(lasso.converged.all()), coef, decision, hit_rate

    by_fold = ctx.map("folds", screen, list(~held_out))
    penalty, converged, coef, decision, hit_rate = map(np.array, zip(*by_fold, strict=True))
    confirmed = data.by_feature(decision == Decision.CONFIRMED) > 0
    return CovariateSearch(confirmed, penalty, converged, coef, decision, hit_rate)


def linear_evidence(data: ScreeningData) -> Floats:
    """For each feature, the sum of squares that it explains beyond the other candidates, over the residual one."""
    offered = data.candidate[data.owner] & (np.ptp(data.lasso_terms, axis=0) > 0)
    x, y, owner = data.lasso_terms[:, offered], data.y - data.y.mean(), data.owner[offered]
    x = x - x.mean(axis=0)
    x /= np.linalg.norm(x, axis=0)
    inverse = np.linalg.inv(x.T @ x + ROUGH_RIDGE * np.eye(len(owner)))
    coef = inverse @ (y @ x)
    explained = coef * np.linalg.solve(inverse * (owner[:, None] == owner), coef)
    return np.bincount(owner, explained, len(data.candidate)) / (y @ y - y @ x @ coef)


def _regress(design: Floats, values: Floats) -> Floats:
    """Least-squares coefficients. The columns are scaled, so that none is taken for 0 because of its unit."""
    lengths = np.linalg.norm(design, axis=0)
    lengths[lengths == 0] = 1
    return (np.linalg.lstsq(design / lengths, values)[0].T / lengths).T
