"""The ordinary regression on fixed indices, which gives their slopes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mixfw.numerics.arrays import Bools, Floats
from mixfw.numerics.families import Binomial, Family, Poisson, ZeroInflated
from mixfw.numerics.glm import Glm
from mixfw.numerics.likelihood import Fit, NoMaximum
from mixfw.numerics.linear import independent_columns, is_full_rank
from mixfw.numerics.sandwich import sandwich
from mixfw_wqs.sample import Sample

ZeroModel = Literal["full", "covariates", "constant"]

LEVEL = 0.05
"""Of the two-sided tests that `supported` and `opposed` rest on."""
IN_NO_RELATION = 1e-5
"""A column with less than this part in the design's exact linear relations can be estimated."""


@dataclass(frozen=True)
class Regression:
    coef: Floats
    """(predictor, column): each category's columns, then the zero part's. 0 for a column that was left out."""
    covariance: Floats
    """Of the flattened coefficients."""
    estimable: Bools
    """False for a coefficient that these rows cannot determine, as where a rare level has none of them."""
    df: float
    aic: float
    log_theta: float
    rows: Bools
    """The rows that were fitted."""


@dataclass(frozen=True)
class Validation:
    names: Sequence[str]
    """For messages: those of the terms, then of each direction's slopes."""
    zero_model: ZeroModel | None = None
    robust: bool = False

    def fit(self, sample: Sample, designs: Floats) -> Regression:
        """Regress on designs (category, row, column), whose first columns are the terms. Raises `NoMaximum`."""
        rows = informative_rows(sample)
        if not rows.all():
            sample, designs = sample.take(rows), designs[:, rows]
        if not sample.n_rows:
            raise NoMaximum("the covariates' levels separate the outcome. Merge rare levels, or remove those terms.")
        designs = self._with_zero_part(sample, designs)
        kept = np.array(list(map(_independent, designs)))
        if kept.sum() >= sample.n_rows:
            raise NoMaximum(f"{sample.n_rows} rows are too few for {kept.sum()} coefficients. Train on fewer rows.")
        fit, is_theta = self._maximum(sample, designs, kept)
        variance, df = self._variance(sample, fit)
        coef, covariance = np.zeros(kept.shape), np.zeros((kept.size, kept.size))
        coef[kept] = fit.coef[~is_theta]
        covariance[np.ix_(kept.ravel(), kept.ravel())] = variance[~is_theta][:, ~is_theta]
        estimable = np.array(list(map(_estimable, designs, kept)))
        return Regression(coef, covariance, estimable, df, fit.aic, fit.coef[is_theta].sum(), rows)

    def predictors(self, sample: Sample, designs: Floats, regression: Regression) -> list[Floats]:
        eta = list(np.vecdot(self._with_zero_part(sample, designs), regression.coef[:, None]))
        eta[0] = eta[0] + sample.offset
        if "dispersion" in sample.family.roles:
            eta.insert(1, np.array([regression.log_theta]))
        return eta

    def expected(self, sample: Sample, designs: Floats, regression: Regression) -> Floats:
        """The mean outcome of any rows."""
        return self._family(sample).mean(self.predictors(sample, designs, regression))

    def means(self, sample: Sample, designs: Floats, regression: Regression) -> Floats:
        """(category, row). A row of a level that separates the outcome is fitted exactly."""
        fitted = self.expected(sample, designs, regression)
        return np.atleast_2d(np.where(regression.rows, fitted, sample.family.coded(sample.outcome)))

    def _maximum(self, sample: Sample, designs: Floats, kept: Bools) -> tuple[Fit, Bools]:
        family = self._family(sample)
        parts = [design[:, own] for design, own in zip(designs, kept, strict=True)]
        names = [[name for name, used in zip(self.names, own, strict=True) if used] for own in kept]
        if self.zero_model:
            names[-1] = [f"{name} (zero part)" for name in names[-1]]
        is_theta = np.zeros(kept.sum(), dtype=bool)
        if "dispersion" in family.roles:
            is_theta = np.insert(is_theta, len(names[0]), True)
            names[0].append("theta")
        model = Glm(
            family,
            sample.outcome,
            parts[: sample.n_categories],
            zero_design=parts[-1],
            offset=sample.offset,
            terms=[name for part in names for name in part],
        )
        return model.fit(sample.weights), is_theta

    def _variance(self, sample: Sample, fit: Fit) -> tuple[Floats, float]:
        if not self.robust:
            return fit.covariance, fit.df
        df = fit.df if sample.cluster is None else len(np.unique(sample.cluster)) - 1
        if df < 1:
            raise NoMaximum("all the rows fitted lie in one cluster. Use a finer `cluster`.")
        return sandwich(fit.influence, sample.cluster, hc1=True), df

    def _family(self, sample: Sample) -> Family:
        return ZeroInflated(sample.family) if self.zero_model and isinstance(sample.family, Poisson) else sample.family

    def _with_zero_part(self, sample: Sample, designs: Floats) -> Floats:
        if not self.zero_model:
            return designs
        width = {"full": designs.shape[2], "covariates": sample.n_terms, "constant": 1}[self.zero_model]
        return np.concatenate([designs, designs * (np.arange(designs.shape[2]) < width)])


def index_values(sample: Sample, weights: Floats) -> Floats:
    """(direction, category, stratum, row): each index in every row, whatever the row's own stratum."""
    return weights @ sample.scores.T


def index_designs(sample: Sample, indices: Floats) -> Floats:
    """(category, row, column): the terms, then each direction's index once for each of its slopes."""
    columns = (indices * sample.factors.T).transpose(1, 3, 0, 2).reshape(sample.n_categories, sample.n_rows, -1)
    return np.concatenate([np.broadcast_to(sample.design, (len(columns), *sample.design.shape)), columns], axis=2)


def informative_rows(sample: Sample) -> Bools:
    """All but the rows of a covariate's level that has no events or, for a binary outcome, nothing else.

    Such a level's coefficient is infinite, and in that limit its rows say nothing about the other coefficients.
    """
    rows = np.ones(sample.n_rows, dtype=bool)
    if not isinstance(sample.family, Binomial | Poisson):
        return rows
    needed = np.array([sample.outcome > 0, *([sample.outcome == 0] if isinstance(sample.family, Binomial) else [])])
    while (separated := rows & (sample.levels @ ~((needed & rows) @ sample.levels).all(axis=0))).any():
        rows &= ~separated
    return rows


def _independent(design: Floats) -> Bools:
    """The columns that add to the span of those before them. Mostly all do, which one factorisation shows."""
    triangle = np.asarray(np.linalg.qr(design, mode="r"))
    if is_full_rank(triangle):
        return np.ones(len(triangle), dtype=bool)
    return np.isin(np.arange(design.shape[1]), independent_columns(triangle))


def _estimable(design: Floats, kept: Bools) -> Bools:
    if not design[:, ~kept].any():
        return kept
    lengths = np.linalg.norm(design, axis=0)
    triangle = np.linalg.qr(design / np.where(lengths > 0, lengths, 1), mode="r")
    return np.linalg.norm(np.linalg.svd(triangle)[2][kept.sum() :], axis=0) < IN_NO_RELATION
