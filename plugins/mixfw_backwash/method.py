"""The two methods as the core sees them."""

from collections.abc import Iterator
from functools import partial
from typing import ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from mixfw.numerics.arrays import Floats
from mixfw.numerics.linear import ALIASED, independent_columns
from mixfw.plugin import Capabilities, Context, FitError, InputError, Plot, Problem, at_key, listing
from mixfw_backwash.model.factors import Factors, pca, run_factor_analysis, shrink_variances
from mixfw_backwash.model.prior import default_grid, tail_means
from mixfw_backwash.model.rotation import (
    PERMUTATIONS,
    Dimension,
    Rotation,
    Sample,
    count_factors,
    permuted_shares,
    share_to_beat,
    variance_shares,
)
from mixfw_backwash.model.search import Fit, Model, Search, Start, Summit, highest, starting_points
from mixfw_backwash.options import WashOptions, factor_analysis
from mixfw_backwash.plots import all_plots
from mixfw_backwash.results import labelled, over_all_features
from mixfw_backwash.text import CITATIONS, about_data, about_fit, findings, methods_text

FEWEST_FEATURES = 20
FEWEST_FREE_ROWS = 2
ROUNDING = 1e-13


class Wash(WashOptions):
    random_confounding: ClassVar[bool]
    citations = CITATIONS

    def capabilities(self) -> Capabilities:
        return Capabilities("probability", families=("gaussian", "binomial"), constant_features=True)

    def default_rule(self) -> str:
        return "fdr"

    def check(self, problem: Problem) -> None:
        with at_key("factor_analysis"):
            factor_analysis(self.factor_analysis.use, self.factor_analysis.options)
        rotated_sample(self, problem)

    def fit(self, problem: Problem, ctx: Context) -> xr.Dataset:
        rotated = rotated_sample(self, problem)
        for message in about_data(rotated, problem):
            ctx.warn(message)
        dimension = choose_dimension(self, rotated, ctx)
        fit = self._fit(rotated, dimension.n_factors, ctx)
        for message in about_fit(self, fit):
            ctx.warn(message)
        without_factors = self._fit(rotated, 0, ctx) if dimension.n_factors else fit
        if fit.converged and not without_factors.converged:
            ctx.warn("The fit without factors, which only gives `lfdr_no_factors`, did not converge.")
        return labelled(problem, rotated, dimension, fit, without_factors)

    def after_pooling(self, result: xr.Dataset) -> xr.Dataset:
        tested = result["lfdr"].notnull().values
        for tail, local in (("qvalue", "lfdr"), ("svalue", "lfsr")):
            result[tail] = result[tail].copy(data=over_all_features(tail_means(result[local].values[tested]), tested))
        return result

    def rough_scores(self, problem: Problem, ctx: Context) -> Floats:
        """The adjusted estimates' |z|, which does not round to 1 as a probability does."""
        rotated = rotated_sample(self, problem)
        fit = self._fit(rotated, choose_dimension(self, rotated, ctx).n_factors, ctx)
        return over_all_features(abs(fit.adjusted) / fit.model.errors / fit.point.inflation**0.5, rotated.tested, 0)

    def rough_text(self) -> str:
        return "the |z| of the feature's estimate after adjusting for the factors"

    def _fit(self, rotated: Sample, n_factors: int, ctx: Context) -> Fit:
        return fit_factors(self, rotated, n_factors, self.random_confounding, ctx)

    def methods_text(self, problem: Problem) -> str:
        return methods_text(self, self.random_confounding, problem)

    def findings(self, result: xr.DataTree) -> Iterator[str]:
        return findings(result)

    def plots(self, result: xr.DataTree) -> Iterator[Plot]:
        return all_plots(result.to_dataset(), self.se_power)

    def extra_tables(self, result: xr.DataTree) -> dict[str, pd.DataFrame]:
        confounders = result.to_dataset()["confounders"]
        columns = {f"confounder{factor}": values for factor, values in enumerate(confounders.values.T, 1)}
        key = {confounders.attrs.get("id", "row"): confounders["row"].values}
        return {"confounders": pd.DataFrame(key | columns)} if columns else {}


class Backwash(Wash):
    """Finds which of many features depend on the outcome, averaging over the confounding by hidden factors."""

    use = "backwash"
    drafted_for: ClassVar = {"omics": {}}
    random_confounding = True


class Mouthwash(Wash):
    """Finds which of many features depend on the outcome, at the likeliest confounding by hidden factors."""

    use = "mouthwash"
    random_confounding = False


def rotated_sample(options: WashOptions, problem: Problem) -> Sample:
    rotation = Rotation.of(_design(options, problem))
    levels = problem.features.numbers().T
    along, free = rotation.split(levels)
    spread, size = np.ptp(levels, axis=0), np.abs(levels).max(axis=0)
    tested = (spread > 0) & (np.abs(free).max(axis=0) > np.maximum(ALIASED * spread, ROUNDING * size))
    sample = Sample(rotation, tested, along[tested] / rotation.length, free[:, tested])
    _refuse_too_small(options, sample)
    return sample


def _design(options: WashOptions, problem: Problem) -> Floats:
    # As in R, a factor without an intercept gives each level a mean, which spans the intercept again.
    has_mean = options.intercept or any(covariate.levels for covariate in problem.covariates)
    design = np.column_stack([problem.design[:, 0 if has_mean else 1 :], problem.outcome.values])
    rows, terms = design.shape
    if rows < terms + FEWEST_FREE_ROWS:
        raise InputError(
            f"{options.use} needs {FEWEST_FREE_ROWS} more rows than its {terms} coefficients, but has {rows}, which "
            "leaves room for no `n_factors`. Remove covariates, or add rows."
        )
    if len(independent_columns(design)) < terms:
        names = listing([problem.outcome.name, *(covariate.name for covariate in problem.covariates)])
        raise InputError(f"{options.use} cannot tell the effects of {names} apart. Centre them, or remove a covariate.")
    return design


def _refuse_too_small(options: WashOptions, sample: Sample) -> None:
    rows, features = sample.free.shape
    if features < FEWEST_FEATURES:
        usable = "" if sample.tested.all() else f", of which {features} can be tested"
        raise InputError(
            f"{options.use} is meant for omics matrices: it learns its prior and the confounding across at least "
            f"{FEWEST_FEATURES} features, but `features` names {len(sample.tested)}{usable}. Use another method."
        )
    if (options.n_factors or 0) >= min(rows, features):
        raise InputError(
            f"{features} features and {rows} residual degrees of freedom allow `n_factors` of at most "
            f"{min(rows, features) - 1}, not {options.n_factors}.",
            "n_factors",
        )


def choose_dimension(options: WashOptions, sample: Sample, ctx: Context) -> Dimension:
    shares = variance_shares(sample.free)
    if options.n_factors is not None:
        return Dimension(options.n_factors, shares, None)
    residuals = sample.rotation.join(np.zeros_like(sample.ols), sample.free)
    permuted = ctx.map("permutations", partial(_permute, residuals, sample.rotation), range(PERMUTATIONS))
    to_beat = share_to_beat(np.array(permuted))
    return Dimension(count_factors(shares, to_beat), shares, to_beat)


def _permute(residuals: Floats, rotation: Rotation, _: int, ctx: Context) -> Floats:
    return permuted_shares(residuals, rotation, ctx.rng())


def fit_factors(options: WashOptions, sample: Sample, n_factors: int, random_confounding: bool, ctx: Context) -> Fit:
    factors, prior_df = _factors(options, sample, n_factors)
    errors = np.sqrt(factors.variances) / sample.rotation.length
    scale = errors**options.se_power
    estimates, variances = sample.ols / scale, (errors / scale) ** 2
    loadings = factors.loadings / (sample.rotation.length * scale[:, None])
    grid = np.array(options.grid) if options.grid else default_grid(estimates, variances)
    pseudocounts = options.penalty_weights(grid) - 1
    model = Model(estimates, variances, loadings, grid, pseudocounts, options.inflation_penalty, random_confounding)
    search = Search(model, options.estimate_inflation, options.tol, options.max_iter)
    starts = starting_points(model, options.starts, ctx.rng("starts"))
    summit = highest(ctx.map(f"starts with {n_factors} factors", partial(_climb, search), starts))
    return Fit(factors, prior_df, errors, scale, model, *summit)


def _climb(search: Search, start: Start, _: Context) -> Summit:
    return search.climb(start)


def _factors(options: WashOptions, sample: Sample, n_factors: int) -> tuple[Factors, float]:
    """With the variances to use, and the degrees of freedom of their prior."""
    entry, prior_df = options.factor_analysis, 0.0
    factors = without = pca(sample.free, 0)
    if n_factors:
        factors = run_factor_analysis(factor_analysis(entry.use, entry.options), sample.free, n_factors, entry.options)
    if options.shrink_variances:
        variances, prior_df = shrink_variances(factors.variances, len(sample.free) - n_factors)
        factors = factors._replace(variances=variances)
    if noiseless := np.count_nonzero(factors.variances < ALIASED**2 * without.variances):
        raise FitError(f"{n_factors} factors leave {noiseless} of the features without noise. Lower `n_factors`.")
    return factors, prior_df
