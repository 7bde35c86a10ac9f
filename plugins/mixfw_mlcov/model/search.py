"""A problem as the steps see it: one row for each subject, and the features as terms."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.designs import assign_folds
from mixfw.numerics.linear import ALIASED
from mixfw.plugin import Column, Context, Problem, select_names, spelling
from mixfw_mlcov.model.boruta import Decision, Forest, boruta
from mixfw_mlcov.options import FinalModel, MlcovOptions

INT64_DIGITS = 18

ROUGH_RIDGE = 0.01
"""Added to the terms' correlation matrix, so that collinear terms leave it invertible."""


def first_rows(problem: Problem) -> Ints:
    """Each subject's first row, in order of appearance."""
    if problem.cluster is None:
        return np.arange(problem.n_rows)
    return np.sort(np.unique(problem.cluster.values, return_index=True)[1])


def varying_columns(problem: Problem) -> dict[str, str]:
    """Each column that changes within a subject, with the first subject in whom it does."""
    if (cluster := problem.cluster) is None:
        return {}
    _, first, subject = np.unique(cluster.values, return_index=True, return_inverse=True)
    stated = [column for block in problem.inputs.values() for column in block]
    changes = {
        column.name: np.flatnonzero(column.values != column.values[first][subject])
        for column in (problem.outcome, *problem.features, *problem.covariates, *stated)
    }
    return {name: str(labels_of(cluster)[rows[0]]) for name, rows in changes.items() if rows.size}


def labels_of(column: Column) -> NDArray[Any]:
    """Each row's level or number, as integers where all are written as such."""
    if column.levels is None:
        return column.values if (column.values % 1).any() else column.values.astype(np.int64)
    levels = np.array(column.levels)
    whole = all(
        level.isdecimal() and len(level) <= INT64_DIGITS and str(int(level)) == level for level in column.levels
    )
    return (levels.astype(np.int64) if whole else levels)[column.values.astype(int)]


def terms_of(problem: Problem) -> Floats:
    """(row, term)"""
    return np.hstack([feature.design for feature in problem.features])


def is_logged(options: MlcovOptions, problem: Problem) -> bool:
    if isinstance(options.log_outcome, bool):
        return options.log_outcome
    return any(_names_outcome(name, problem) for name in options.log_outcome)


def named_features(stated: list[str], problem: Problem) -> Bools:
    return np.isin(problem.feature_names, select_names(stated, problem.feature_names, "`data.features`"))


def stated_candidates(options: MlcovOptions, problem: Problem) -> str | None:
    """The key of `candidates` that belongs to this outcome."""
    return next((name for name in options.candidates if _names_outcome(name, problem)), None)


def outcomes_of(problem: Problem) -> tuple[str, ...]:
    return problem.all_outcomes or (problem.outcome.name,)


def _names_outcome(name: str, problem: Problem) -> bool:
    return spelling(name, outcomes_of(problem)) == problem.outcome.name


@dataclass(frozen=True)
class Sample:
    subjects: Problem
    logged: bool
    forced_coef: Floats
    """Of `subjects.design`, or all 0 where no covariate is forced."""
    y: Floats
    """The outcome, logged if asked, less the forced covariates' part."""
    candidate: Bools
    """By feature."""

    @classmethod
    def of(cls, options: MlcovOptions, subjects: Problem) -> Self:
        logged, key = is_logged(options, subjects), stated_candidates(options, subjects)
        y = np.log(subjects.outcome.values) if logged else subjects.outcome.values
        coef = _regress(subjects.design, y) if subjects.covariates else np.zeros(1)
        offered = subjects.feature_names if key is None else options.candidates[key]
        return cls(subjects, logged, coef, y - subjects.design @ coef, named_features(offered, subjects))

    @cached_property
    def terms(self) -> Floats:
        """(subject, term), as the trees see them."""
        return terms_of(self.subjects)

    @cached_property
    def owner(self) -> Ints:
        """Each term's feature."""
        return np.repeat(np.arange(len(self.candidate)), [len(feature.terms) for feature in self.subjects.features])

    @cached_property
    def lasso_terms(self) -> Floats:
        """Less the forced covariates' part. Where that is all, exactly 0: the lasso would scale up the rounding."""
        if not self.subjects.covariates:
            return self.terms
        centred = self.terms - self.terms[0]
        rest = centred - self.subjects.design @ _regress(self.subjects.design, centred)
        return rest * (np.linalg.norm(rest, axis=0) > ALIASED * np.linalg.norm(centred, axis=0))

    def by_feature(self, values: NDArray[Any]) -> Floats:
        """Sum the last axis over each feature's terms."""
        sums = np.zeros((len(self.candidate), *values.shape[:-1]))
        np.add.at(sums, self.owner, values.T)
        return sums.T


def _regress(design: Floats, values: Floats) -> Floats:
    """With the columns scaled, so that none is taken for 0 because of its unit."""
    lengths = np.linalg.norm(design, axis=0)
    lengths[lengths == 0] = 1
    return (np.linalg.lstsq(design / lengths, values)[0].T / lengths).T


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


@dataclass(frozen=True)
class Assessment:
    residual: Floats
    """Observed less predicted, each subject's from the other folds."""
    rmse: float
    rmse_baseline: float


def assess(settings: FinalModel, terms: Floats, y: Floats, held_out: Bools, ctx: Context) -> Assessment:
    """`held_out` is (fold, subject)."""
    by_fold = ctx.map("final model", partial(_residuals, settings, terms, y), list(held_out))
    residual = np.empty(len(y))
    for held, values in zip(held_out, by_fold, strict=True):
        residual[held] = values
    return Assessment(residual, _mean_rmse(by_fold), _mean_rmse([y[held] - y[~held].mean() for held in held_out]))


def predict(settings: FinalModel, terms: Floats, y: Floats, new: Floats) -> Floats:
    """With no terms, the model is the mean."""
    return _grown(settings, terms, y).predict(new) if terms.size else np.full(len(new), y.mean())


def shap_values(settings: FinalModel, terms: Floats, y: Floats) -> Floats:
    """(subject, term), from the fit to everyone."""
    return _grown(settings, terms, y).shap() if terms.size else terms


def _residuals(settings: FinalModel, terms: Floats, y: Floats, held: Bools, ctx: Context) -> Floats:
    return y[held] - predict(settings, terms[~held], y[~held], terms[held])


def _grown(settings: FinalModel, terms: Floats, y: Floats) -> Forest:
    return Forest.planted(terms, y, settings.model_dump(exclude={"trees"})).grow(settings.trees)


def _mean_rmse(residuals: list[Floats]) -> float:
    return float(np.mean([np.sqrt(np.mean(values**2)) for values in residuals]))


def trend_p(residual: Floats, values: Floats, is_factor: bool) -> float:
    """By Kruskal and Wallis for a factor, and by Pearson's correlation for numbers."""
    from scipy import stats  # slow to import

    if is_factor:
        return stats.kruskal(*(residual[values == level] for level in np.unique(values))).pvalue
    return stats.pearsonr(values, residual).pvalue


def holm(p: Floats) -> Floats:
    """NaN stays, and does not count as a test."""
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted = p.copy()
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted
