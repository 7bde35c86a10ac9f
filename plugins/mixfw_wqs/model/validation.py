"""The ordinary regression on fixed indices, which gives their slopes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from mixfw.numerics.arrays import Bools, Floats
from mixfw.numerics.distributions import Binomial, Gaussian, Poisson, ZeroInflated
from mixfw.numerics.likelihood import NoMaximum
from mixfw.numerics.regression import GlmRegression
from mixfw.numerics.wald import combine
from mixfw_wqs.model.sample import Sample

ZeroModel = Literal["full", "covariates", "constant"]

LEVEL = 0.05
"""Of the two-sided tests that `supported` and `opposed` rest on."""
IN_NO_RELATION = 1e-5
"""A column with less than this part in the design's exact linear relations can be estimated."""


@dataclass(frozen=True)
class ValidationFit:
    coef: Floats
    """(predictor, column): each category's columns, then the zero part's. 0 for a column that was left out."""
    covariance: Floats
    """Of the flattened coefficients."""
    estimable: Bools
    """False for a coefficient that these rows cannot determine, as where a rare level has none of them."""
    df: float
    aic: float
    log_theta: float
    parameters: Floats
    used: Bools
    """(predictor, column): the columns that `parameters` belong to."""
    rows: Bools
    """The rows that were fitted."""


@dataclass(frozen=True)
class Validation:
    names: Sequence[str]
    """For messages: those of the terms, then of each direction's slopes."""
    zero_model: ZeroModel | None = None
    robust: bool = False
    """Whether to use a sandwich even where the sampling design does not ask for one."""

    def fit(self, sample: Sample, designs: Floats) -> ValidationFit:
        """Regress on designs (category, row, column), whose first columns are the terms. Raises `NoMaximum`."""
        rows = informative_rows(sample)
        if not rows.all():
            sample, designs = sample.take(rows), designs[:, rows]
        if not sample.n_rows:
            raise NoMaximum("the covariates' levels separate the outcome. Merge rare levels, or remove those terms.")
        whole = self._regression(sample, designs)
        regression = whole.without_aliased_terms()
        if (count := (used := regression.held).sum()) >= sample.n_rows:
            raise NoMaximum(f"{sample.n_rows} rows are too few for {count} coefficients. Train on fewer rows.")
        fit = regression.fit()
        if fit.df < 1:
            raise NoMaximum("all the rows fitted lie in one cluster. Use a finer `cluster`.")
        sizes = [part.stop - part.start for part in regression.likelihood.parts]
        is_theta = np.repeat(regression.roles, sizes) == "dispersion"
        coef, covariance = np.zeros(used.shape), np.zeros((used.size, used.size))
        coef[used] = fit.coef[~is_theta]
        covariance[np.ix_(used.ravel(), used.ravel())] = fit.covariance[~is_theta][:, ~is_theta]
        estimable = np.array(list(map(_estimable, whole.columns * whole.held[:, None], used)))
        log_theta = fit.coef[is_theta].sum()
        return ValidationFit(coef, covariance, estimable, fit.df, fit.maximum.aic, log_theta, fit.coef, used, rows)

    def predictors(self, sample: Sample, designs: Floats, fit: ValidationFit) -> list[Floats]:
        return replace(self._regression(sample, designs), used=fit.used).predictors(fit.parameters)

    def expected(self, sample: Sample, designs: Floats, fit: ValidationFit) -> Floats:
        """The mean outcome of any rows."""
        return replace(self._regression(sample, designs), used=fit.used).mean(fit.parameters)

    def means(self, sample: Sample, designs: Floats, regression: ValidationFit) -> Floats:
        """(category, row). A row of a level that separates the outcome is fitted exactly."""
        fitted = self.expected(sample, designs, regression)
        return np.atleast_2d(np.where(regression.rows, fitted, sample.family.coded(sample.outcome)))

    def _regression(self, sample: Sample, designs: Floats) -> GlmRegression:
        regression = sample.regression.on(designs, self.names)
        if self.robust or regression.sampling.robust:
            regression = replace(regression, sampling=regression.sampling.with_sandwich(hc1=True))
        if not self.zero_model:
            return regression
        columns = np.arange(designs.shape[2])
        width = {"full": len(columns), "covariates": sample.n_terms, "constant": 1}[self.zero_model]
        two_parts = regression.on(np.concatenate([designs, designs]), self.names, columns < [[len(columns)], [width]])
        return replace(two_parts, distribution=ZeroInflated(regression.distribution))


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


def _estimable(design: Floats, kept: Bools) -> Bools:
    if not design[:, ~kept].any():
        return kept
    lengths = np.linalg.norm(design, axis=0)
    triangle = np.linalg.qr(design / np.where(lengths > 0, lengths, 1), mode="r")
    return np.linalg.norm(np.linalg.svd(triangle)[2][kept.sum() :], axis=0) < IN_NO_RELATION


def opposed_features(sample: Sample, signs: tuple[int, ...], robust: bool, comparisons: int = 1) -> Bools | None:
    """The features that clearly act against a single index, in some stratum or category.

    None where the rows are too few to tell. The level is shared among `comparisons` such calls.
    """
    design = sample.table[:, : -1 if sample.linear else None]
    if sample.n_categories * design.shape[1] > sample.n_rows / 2:
        return None
    try:
        fit = Validation([""] * design.shape[1], robust=robust).fit(sample, np.array([design] * sample.n_categories))
    except NoMaximum:
        return None
    slopes = slice(sample.n_terms, sample.n_terms + sample.n_strata * len(sample.distinct))
    unit = np.eye(fit.coef.size).reshape(*fit.coef.shape, -1)
    found = combine(unit[:, slopes], fit.coef.ravel(), fit.covariance, fit.df)
    level = LEVEL / 2 / (sample.n_features * sample.n_strata * sample.n_categories * comparisons)
    against = (np.array(signs)[:, None] * found.value < 0) & (found.p / 2 < level) & fit.estimable[:, slopes]
    return against.reshape(-1, len(sample.distinct)).any(axis=0)[sample.owner]


@dataclass(frozen=True)
class Description:
    """The validation model, fitted to all rows with the averaged weights."""

    fitted: Floats
    """(category, row)"""
    residual: Floats
    adjusted: Floats
    """(direction, category, row): the outcome less what all but that index explain, about its own mean."""
    dispersion: float | None
    """For Poisson counts, Pearson's statistic over its degrees of freedom."""

    @classmethod
    def of(cls, validation: Validation, sample: Sample, weights: Floats) -> Self | None:
        indices = index_values(sample, weights)
        designs = index_designs(sample, indices)
        try:
            fit = validation.fit(sample, designs)
        except NoMaximum:
            return None
        observed, fitted = np.atleast_2d(sample.family.coded(sample.outcome)), validation.means(sample, designs, fit)
        without = []
        for direction in range(len(indices)):
            held = indices.copy()
            held[direction] = indices[direction].mean(axis=-1, keepdims=True)
            without.append(validation.means(sample, index_designs(sample, held), fit))
        dispersion = None
        if type(sample.family) is Poisson:
            mean, count_mean = fitted[0, fit.rows], np.exp(validation.predictors(sample, designs, fit)[0][fit.rows])
            squares = (sample.outcome[fit.rows] - mean) ** 2 / (mean * (1 + count_mean - mean))
            dispersion = float(squares.sum() / (len(squares) - fit.estimable.sum()))
        return cls(fitted, observed - fitted, observed - without + observed.mean(axis=1, keepdims=True), dispersion)


@dataclass(frozen=True)
class LagModel:
    """index = a(time) + g(time) standardised outcome + covariates, by least squares with errors by subject."""

    sample: Sample
    """Its outcome is a placeholder for the index. Its last columns are those of g."""
    spline: Floats
    """(time, coefficient): the basis of g."""

    @classmethod
    def of(cls, whole: Sample, time: Floats, knots: int) -> Self:
        times, when = np.unique(time, return_inverse=True)
        spline = natural_spline(times, np.quantile(times, np.linspace(0, 1, knots)))
        by_subject = whole.outcome[np.unique(whole.regression.sampling.units, return_index=True)[1]]
        standardised = (whole.outcome - by_subject.mean()) / by_subject.std(ddof=1)
        design = np.column_stack([np.eye(len(times))[when], whole.design[:, 1:], spline[when] * standardised[:, None]])
        return cls(
            replace(
                whole, regression=replace(whole.regression.on(design, [""] * design.shape[1]), distribution=Gaussian())
            ),
            spline,
        )

    def fit(self, index: Floats, rows: Bools) -> ValidationFit | str:
        sample = replace(self.sample, regression=replace(self.sample.regression, outcome=index)).take(rows)
        try:
            return Validation([""] * sample.n_terms).fit(sample, sample.design[None])
        except NoMaximum as failure:
            return str(failure)

    @property
    def lag_effects(self) -> Floats:
        """(time, coefficient): the combinations that give g."""
        return np.pad(self.spline, ((0, 0), (self.sample.n_terms - self.spline.shape[1], 0)))


def natural_spline(points: Floats, knots: Floats) -> Floats:
    """(point, knot): the natural cubic splines that are 1 at one knot and 0 at the others."""
    from scipy.interpolate import CubicSpline  # slow to import

    return CubicSpline(knots, np.eye(len(knots)), bc_type="natural")(points)
