"""BACKWASH and MOUTHWASH as the core sees them: their checks on the data, and the steps of a fit."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from mixfw.numerics.arrays import Floats
from mixfw.numerics.linear import ALIASED
from mixfw.plugin import Context, FitError, InputError, Plot, Problem, at_key
from mixfw.plugin.tables import EstimateTable
from mixfw_backwash import text
from mixfw_backwash.model.adjustment import Adjustment, Maximum, Noise, WashFit
from mixfw_backwash.model.calibration import most_chance_inflation
from mixfw_backwash.model.counting import (
    NOISE_TABLES,
    FactorCount,
    normal_noise_shares,
    parallel_analysis,
    variance_shares,
)
from mixfw_backwash.model.factors import Factors, pca, run_factor_analysis
from mixfw_backwash.model.moderation import moderate_variances
from mixfw_backwash.model.prior import default_grid, tail_means
from mixfw_backwash.model.rotation import RotatedFeatures, standard_errors
from mixfw_backwash.model.search import WashObjective, WashSearch, starting_points
from mixfw_backwash.options import WashOptions
from mixfw_backwash.plots import all_plots
from mixfw_backwash.results import result_dataset
from mixfw_backwash.shared_results import across_features, over_all_features
from mixfw_backwash.tables import effects_table

TAIL_MEANS = {"qvalue": "lfdr", "svalue": "lfsr", "overall_qvalue": "overall_lfdr"}


class Wash(WashOptions):
    """What BACKWASH and MOUTHWASH share, which is all but their treatment of the confounding."""

    citations = text.CITATIONS
    score_kind = "probability"
    fewest_features = 20

    def check(self, problem: Problem) -> None:
        with at_key("factor_analysis"):
            self.factor_analysis.function()
        super().check(problem)

    def fit(self, problem: Problem, ctx: Context) -> xr.Dataset:
        rotated, count = self._rotate_and_count(problem, ctx)
        self.warn_of_features(rotated, problem, ctx)
        fit = self._fit_with(count, rotated, ctx)
        without_factors = self._fit_with(count._replace(n_factors=0), rotated, ctx) if count.n_factors else fit
        for message in text.fit_warnings(self, fit, without_factors):
            ctx.warn(message)
        return result_dataset(problem, count, fit, without_factors)

    def after_pooling(self, result: xr.Dataset) -> xr.Dataset:
        for tail, local in TAIL_MEANS.items():
            if tail in result:
                result[tail] = result[tail].copy(data=across_features(tail_means, result[local]))
        return result

    def rough_scores(self, problem: Problem, ctx: Context) -> Floats:
        """The adjusted estimates' |z|, which does not round to 1 as a probability does."""
        rotated, count = self._rotate_and_count(problem, ctx)
        return over_all_features(self._fit_with(count, rotated, ctx).overall_z, rotated.tested, 0)

    def rough_text(self) -> str:
        return "the |z| of the feature's estimate after adjusting for the factors"

    def methods_text(self, problem: Problem) -> str:
        return " ".join(text.methods_sentences(self, problem))

    def findings(self, result: xr.DataTree) -> Iterator[str]:
        return text.findings(result)

    def plots(self, result: xr.DataTree) -> Iterator[Plot]:
        return all_plots(result.to_dataset(), 1 if self.calibrate and "grid_mean" in result else self.se_power)

    def paper_tables(self, result: xr.Dataset) -> Iterator[EstimateTable]:
        yield effects_table(result, "adjusted", "qvalue", "They are adjusted for the hidden factors, and not shrunk.")

    def extra_tables(self, result: xr.DataTree) -> dict[str, pd.DataFrame]:
        confounders = result.to_dataset()["confounders"]
        columns = {f"confounder{factor}": values for factor, values in enumerate(confounders.values.T, 1)}
        key = {confounders.attrs.get("id", "row"): confounders["row"].values}
        return {"confounders": pd.DataFrame(key | columns)} if columns else {}

    def nuisance(self, problem: Problem) -> Floats:
        # As in R, a factor without an intercept gives each level a mean, which spans the intercept again.
        has_factor = problem.matched or problem.categories or any(covariate.levels for covariate in problem.covariates)
        return super().nuisance(problem)[:, 0 if self.intercept or has_factor else 1 :]

    def rotate(self, problem: Problem, predictors: Floats | None = None) -> RotatedFeatures:
        rotated = super().rotate(problem, predictors)
        df, features = rotated.free.shape
        if (self.n_factors or 0) >= min(df, features):
            raise InputError(
                f"{features} features and {df} residual degrees of freedom allow `n_factors` of at most "
                f"{min(df, features) - 1}, not {self.n_factors}.",
                "n_factors",
            )
        return rotated

    def _rotate_and_count(self, problem: Problem, ctx: Context) -> tuple[RotatedFeatures, FactorCount]:
        """Gaps are filled again once there are factors, or a feature would seem to follow them less than it does."""
        rotated = self.rotate(problem)
        count = self._count_factors(rotated, ctx)
        if count.n_factors and rotated.df.min() < len(rotated.free):
            scores = self._factors(count.n_factors, rotated).scores
            rotated = self.rotate(problem, rotated.rotation.residuals(scores))
        return rotated, count

    def _units(self, rotated: RotatedFeatures) -> Floats:
        """What each feature's residuals are divided by, before factors are sought in them."""
        return np.sqrt(rotated.variances) if self.standardize else np.ones(len(rotated.df))

    def _count_factors(self, rotated: RotatedFeatures, ctx: Context) -> FactorCount:
        free = rotated.free / self._units(rotated)
        shares = variance_shares(free)
        if self.n_factors is not None:
            return FactorCount(self.n_factors, shares)
        if self.count_against == "normal":
            rng = ctx.rng("noise")
            in_noise = np.array([normal_noise_shares(free.shape, rng) for _ in range(NOISE_TABLES)])
            return parallel_analysis(shares, in_noise, deflate=True)
        residuals = rotated.rotation.residuals(free)

        def permuted_shares(_: int, task: Context) -> Floats:
            return variance_shares(rotated.rotation.split(task.rng().permuted(residuals, axis=0))[1])

        return parallel_analysis(shares, np.array(ctx.map("permutations", permuted_shares, range(NOISE_TABLES))))

    def _fit_with(self, count: FactorCount, rotated: RotatedFeatures, ctx: Context) -> WashFit:
        n_factors = count.n_factors
        noise, contrasts = self._noise(n_factors, rotated), range(len(rotated.ols))
        needs_search = n_factors or not self.calibrate
        maxima = [self._search(contrast, rotated, noise.factors, ctx) for contrast in contrasts if needs_search]
        adjustment, weight = Adjustment(rotated, noise, maxima), self.weight_on_zero
        if not self.calibrate:
            return WashFit(adjustment, [adjustment.at_maximum(contrast) for contrast in contrasts], weight)
        most = most_chance_inflation(count, *rotated.free.shape) if self.estimate_inflation else 1
        return WashFit(adjustment, [adjustment.calibrated(contrast, weight, most) for contrast in contrasts], weight)

    def _factors(self, n_factors: int, rotated: RotatedFeatures) -> Factors:
        """In the features' own units."""
        if not n_factors:
            return pca(rotated.free, 0)
        units = self._units(rotated)
        loadings, scores, variances = run_factor_analysis(
            self.factor_analysis.function(), rotated.free / units, n_factors
        )
        return Factors(loadings * units[:, None], scores, variances * units**2).with_largest_loadings_positive()

    def _noise(self, n_factors: int, rotated: RotatedFeatures) -> Noise:
        factors, df, prior_df = self._factors(n_factors, rotated), rotated.df - float(n_factors), 0.0
        variances = factors.variances * (len(rotated.free) - n_factors) / df  # a filled gap holds no noise
        if self.shrink_variances:
            variances, df, prior_df, _ = moderate_variances(variances, df)
        if noiseless := np.count_nonzero(variances < ALIASED**2 * rotated.variances):
            raise FitError(f"{n_factors} factors leave {noiseless} of the features without noise. Lower `n_factors`.")
        return Noise(factors._replace(variances=variances), df, prior_df)

    def _search(self, contrast: int, rotated: RotatedFeatures, factors: Factors, ctx: Context) -> Maximum:
        errors = standard_errors(rotated.covariance)[contrast] * np.sqrt(factors.variances)
        scale = errors**self.se_power
        estimates, variances = rotated.ols[contrast] / scale, (errors / scale) ** 2
        loadings = factors.loadings / (rotated.rotation.lengths[contrast] * scale[:, None])
        grid = np.array(self.grid) if self.grid else default_grid(estimates, variances)
        weights = np.array(self.grid_weights) if self.null_weight is None else np.where(grid == 0, self.null_weight, 1)
        objective = WashObjective(
            estimates, variances, loadings, grid, weights - 1, self.inflation_penalty, self.random_confounding
        )
        search = WashSearch(objective, self.estimate_inflation, self.tol, self.max_iter)
        starts = starting_points(objective, self.starts, ctx.rng("starts"))
        label = f"starts with {loadings.shape[1]} factors" + (f", level {contrast + 1}" if contrast else "")
        best = search.highest(ctx.map(label, lambda start, _: search.climb(start), starts))
        return Maximum(objective, best, search.has_converged(best), scale)


class Backwash(Wash):
    """Finds which of many features depend on the outcome, averaging over the confounding by hidden factors."""

    use = "backwash"
    drafted_for: ClassVar = {"omics": {}}
    random_confounding = True


class Mouthwash(Wash):
    """Finds which of many features depend on the outcome, at the likeliest confounding by hidden factors."""

    use = "mouthwash"
    random_confounding = False
