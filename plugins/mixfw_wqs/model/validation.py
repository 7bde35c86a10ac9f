"""The ordinary regression on fixed indices, which gives their slopes, and the fits to all rows that check a result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.designs import Survey
from mixfw.numerics.distributions import Binomial, Poisson, ZeroInflated
from mixfw.numerics.likelihood import NoMaximum
from mixfw.numerics.matched import within_sets
from mixfw.numerics.regression import CoxRegression, GlmRegression, Regression
from mixfw.numerics.wald import Coefficients
from mixfw_wqs.model.sample import IndexSample

ZeroModel = Literal["full", "covariates", "constant"]

LEVEL = 0.05
"""Of the two-sided tests that `supported` and `opposed` rest on."""
IN_NO_RELATION = 1e-5
"""A column with less than this part in the design's exact linear relations can be estimated."""


class ValidationFit(NamedTuple):
    """The estimates of one `ValidationModel`, in a shape that is the same whichever columns had to be left out."""

    coef: Floats
    """(predictor, column): each category's columns, then the zero part's. 0 for a column that was left out."""
    covariance: Floats
    """Of the flattened coefficients."""
    estimable: Bools
    """False for a coefficient that the rows cannot determine, as where a rare level is absent."""
    df: float
    """The design's degrees of freedom."""
    own_df: Callable[[Floats], Floats] | None
    """Under the jackknife, gives Satterthwaite's for combinations (combination, coefficient). It holds the rows."""
    penalized: bool
    """Whether the likelihood had Firth's penalty."""
    aic: float
    log_theta: float
    rows: Bools
    """The rows that were fitted."""


@dataclass(frozen=True)
class ValidationModel:
    """link(mean outcome) = covariates + offset + the sum of slope * index, with the slopes' signs free.

    Its methods take designs (category, row, column), as `index_designs` makes them. A sandwich is the sampling
    design's or, where that is the plain one, of the kind HC1.
    """

    names: Sequence[str]
    """The columns' names, for messages."""
    zero_model: ZeroModel | None = None
    robust: bool = False
    """Whether to use a sandwich even where the sampling design does not ask for one."""

    def fit(self, sample: IndexSample, designs: Floats) -> ValidationFit | str:
        """Fit without aliased columns, or say why there is no fit.

        A covariate's level that separates the outcome calls for Firth's penalty. Without that, its rows are left out.
        """
        rows = _informative_rows(sample)
        penalized = sample.regression.firth and not rows.all()
        rows |= penalized
        if not rows.any():
            return "the covariates' levels separate the outcome. Merge rare levels, or remove those terms."
        if not rows.all():
            sample, designs = sample.take(np.flatnonzero(rows)), designs[:, rows]
        whole = self._regression(sample, designs)
        regression = whole.without_aliased_terms()
        used = regression.held
        if not used.any():
            return "no column varies among the rows that are compared."
        if used.sum() >= sample.n_rows:
            return f"{sample.n_rows} rows are too few for {used.sum()} coefficients. Train on fewer rows."
        try:
            fit = regression.fit(penalized=penalized)
        except NoMaximum as failure:
            return str(failure)
        if fit.df < 1:
            return "all the rows fitted lie in one cluster. Use a finer `cluster`."
        sizes = [part.stop - part.start for part in regression.likelihood.parts]
        is_theta = np.repeat(regression.roles, sizes) == "dispersion"
        coef, covariance = np.zeros(used.shape), np.zeros((used.size, used.size))
        coef[used] = fit.coef[~is_theta]
        covariance[np.ix_(used.ravel(), used.ravel())] = fit.covariance[~is_theta][:, ~is_theta]
        own_df = None
        if fit.coefficients.own_df:
            own_df = partial(_own_df, fit.coefficients, np.flatnonzero(used), np.flatnonzero(~is_theta))
        summaries = fit.df, own_df, fit.penalized, fit.maximum.aic, fit.coef[is_theta].sum()
        return ValidationFit(coef, covariance, _estimable(whole, used), *summaries, rows)

    def predict(self, rows: GlmRegression, designs: Floats, fit: ValidationFit) -> Floats:
        """The mean outcome of any rows."""
        first, *others = (designs @ fit.coef[..., None])[..., 0]
        distribution = ZeroInflated(rows.distribution) if self.zero_model else rows.distribution
        return distribution.mean([first + rows.offset, *others])

    def fitted(self, rows: GlmRegression, designs: Floats, fit: ValidationFit) -> Floats:
        """(category, row): the means in the rows of `fit`. The rows that it left out are fitted exactly."""
        observed = rows.distribution.coded(rows.outcome)
        return np.atleast_2d(np.where(fit.rows, self.predict(rows, designs, fit), observed))

    def _regression(self, sample: IndexSample, designs: Floats) -> Regression:
        regression, sampling = sample.regression.on(designs, self.names), sample.sampling
        if (self.robust or sampling.robust) and not isinstance(sampling, Survey):
            regression = replace(regression, sampling=sampling.with_sandwich(hc1=True))
        if not self.zero_model:
            return regression
        assert isinstance(regression, GlmRegression)
        columns = np.arange(designs.shape[2])
        width = {"full": len(columns), "covariates": sample.n_terms, "constant": 1}[self.zero_model]
        two_parts = regression.on(np.concatenate([designs, designs]), self.names, columns < [[len(columns)], [width]])
        return replace(two_parts, distribution=ZeroInflated(regression.distribution))


def _own_df(parameters: Coefficients, used: Ints, places: Ints, combinations: Floats) -> Floats:
    """The degrees of freedom of combinations of a fit's `coef`, whose `used` entries stand at `places`."""
    of_parameters = np.zeros((len(combinations), parameters.value.size))
    of_parameters[:, places] = combinations[:, used]
    return np.asarray(parameters.df_of(of_parameters))


def index_designs(sample: IndexSample, indices: Floats) -> Floats:
    """(category, row, column): the terms, then each direction's index once for each of its slopes.

    `indices` (direction, category, stratum, row) holds each index in every row, whatever the row's stratum.
    """
    columns = (indices * sample.factors.T).transpose(1, 3, 0, 2).reshape(sample.n_categories, sample.n_rows, -1)
    terms = sample.regression.columns
    return np.concatenate([np.broadcast_to(terms, (len(columns), *terms.shape)), columns], axis=2)


def _informative_rows(sample: IndexSample) -> Bools:
    """All but the rows of a covariate's level that has no events or, for a binary outcome, nothing else.

    Such a level's coefficient is infinite, and in the limit its rows say nothing about the other coefficients.
    """
    rows, regression = np.ones(sample.n_rows, dtype=bool), sample.regression
    if isinstance(regression, CoxRegression):
        needed = np.array([regression.event > 0])
    elif sample.glm and isinstance(sample.glm.distribution, Binomial):
        needed = np.array([regression.outcome > 0, regression.outcome == 0])
    elif sample.glm and isinstance(sample.glm.distribution, Poisson):
        needed = np.array([regression.outcome > 0])
    else:
        return rows
    while True:
        has_all_needed = ((needed & rows) @ sample.levels).all(axis=0)
        separated = rows & (sample.levels @ ~has_all_needed)
        if not separated.any():
            return rows
        rows &= ~separated


def _estimable(whole: Regression, used: Bools) -> Bools:
    """(predictor, column): which coefficients are the same whichever of the aliased columns are left out."""
    designs = whole.columns * whole.held[:, None]
    if not whole.has_intercept:
        designs = within_sets(designs[0], np.zeros(designs.shape[1], int) if whole.sets is None else whole.sets)[None]
    return np.array(list(map(_in_no_relation, designs, used)))


def _in_no_relation(design: Floats, kept: Bools) -> Bools:
    if not design[:, ~kept].any():
        return kept
    lengths = np.linalg.norm(design, axis=0)
    triangle = np.linalg.qr(design / np.where(lengths > 0, lengths, 1), mode="r")
    return np.linalg.norm(np.linalg.svd(triangle)[2][kept.sum() :], axis=0) < IN_NO_RELATION


def opposed_features(sample: IndexSample, signs: tuple[int, ...], robust: bool, comparisons: int = 1) -> Bools | None:
    """Whether each feature clearly acts against a single index, in an unconstrained regression on all the scores.

    The tests are one-sided, with Bonferroni's correction over the features, strata, categories and `comparisons`
    such calls. None where the rows are too few to tell.
    """
    design = sample.table[:, : -1 if sample.linear else None]
    if sample.n_categories * design.shape[1] > sample.n_rows / 2:
        return None
    fit = ValidationModel([""] * design.shape[1], robust=robust).fit(sample, np.array([design] * sample.n_categories))
    if isinstance(fit, str):
        return None
    each = Coefficients(fit.coef.ravel(), fit.covariance, fit.df, fit.own_df).combine(np.eye(fit.coef.size))
    level = LEVEL / (len(sample.twin_group) * sample.n_strata * sample.n_categories * comparisons)
    is_clear = (each.p.reshape(fit.coef.shape) < level) & fit.estimable
    against = is_clear & (np.array(signs)[:, None] * fit.coef < 0)
    slopes = against[:, sample.n_terms :][:, : sample.n_strata * len(sample.distinct)]
    return slopes.reshape(-1, len(sample.distinct)).any(axis=0)[sample.twin_group]


class DescriptiveFit(NamedTuple):
    """The validation model, fitted to all rows with the averaged weights."""

    fitted: Floats
    """(category, row)"""
    residual: Floats
    adjusted: Floats
    """(direction, category, row): the outcome less what all but one index explain, about the outcome's mean."""
    dispersion: float | None
    """For Poisson counts, Pearson's statistic over its degrees of freedom."""


def describe(validation: ValidationModel, sample: IndexSample, weights: Floats) -> DescriptiveFit | None:
    """Fit all rows under weights (direction, category, stratum, feature).

    None if the rows have no means of their own, or the likelihood has no maximum.
    """
    if (rows := sample.glm) is None:
        return None
    indices = weights @ sample.scores.T
    designs = index_designs(sample, indices)
    fit = validation.fit(sample, designs)
    if isinstance(fit, str):
        return None
    observed, fitted = np.atleast_2d(rows.distribution.coded(rows.outcome)), validation.fitted(rows, designs, fit)
    without = []
    for direction in range(len(indices)):
        held = indices.copy()
        held[direction] = indices[direction].mean(axis=-1, keepdims=True)
        without.append(validation.fitted(rows, index_designs(sample, held), fit))
    dispersion = None
    if type(rows.distribution) is Poisson:
        mean, count_mean = fitted[0, fit.rows], np.exp((designs[0] @ fit.coef[0] + rows.offset)[fit.rows])
        squares = (rows.outcome[fit.rows] - mean) ** 2 / (mean * (1 + count_mean - mean))
        dispersion = float(squares.sum() / (len(squares) - fit.estimable.sum()))
    adjusted = observed - without + observed.mean(axis=1, keepdims=True)
    return DescriptiveFit(fitted, observed - fitted, adjusted, dispersion)
