"""The two methods as the core sees them: their checks on the data, and the steps of a fit."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from mixfw.numerics.arrays import Floats
from mixfw.numerics.linear import ALIASED, independent_columns
from mixfw.plugin import Capabilities, Context, FitError, InputError, Plot, Problem, at_key, listing
from mixfw_backwash import text
from mixfw_backwash.model.factors import Factors, pca, run_factor_analysis, shrink_variances
from mixfw_backwash.model.prior import default_grid, tail_means
from mixfw_backwash.model.rotation import PERMUTATIONS, FactorCount, RotatedFeatures, parallel_analysis, variance_shares
from mixfw_backwash.model.search import WashFit, WashObjective, WashSearch, starting_points
from mixfw_backwash.options import WashOptions
from mixfw_backwash.plots import all_plots
from mixfw_backwash.results import over_all_features, result_dataset

FEWEST_FEATURES = 20
FEWEST_FREE_ROWS = 2


class Wash(WashOptions):
    """What BACKWASH and MOUTHWASH share, which is all but their treatment of the confounding."""

    citations = text.CITATIONS

    def capabilities(self) -> Capabilities:
        return Capabilities("probability", families=("gaussian", "binomial"), constant_features=True)

    def default_rule(self) -> str:
        return "fdr"

    def check(self, problem: Problem) -> None:
        with at_key("factor_analysis"):
            self.factor_analysis.function()
        self._rotate(problem)

    def fit(self, problem: Problem, ctx: Context) -> xr.Dataset:
        rotated = self._rotate(problem)
        for message in text.data_warnings(rotated, problem):
            ctx.warn(message)
        count = self._count_factors(rotated, ctx)
        fit = self._fit_with(count.n_factors, rotated, ctx)
        without_factors = self._fit_with(0, rotated, ctx) if count.n_factors else fit
        for message in text.fit_warnings(self, fit, without_factors):
            ctx.warn(message)
        return result_dataset(problem, rotated, count, fit, without_factors)

    def after_pooling(self, result: xr.Dataset) -> xr.Dataset:
        tested = result["lfdr"].notnull().values
        for tail, local in (("qvalue", "lfdr"), ("svalue", "lfsr")):
            result[tail] = result[tail].copy(data=over_all_features(tail_means(result[local].values[tested]), tested))
        return result

    def rough_scores(self, problem: Problem, ctx: Context) -> Floats:
        """The adjusted estimates' |z|, which does not round to 1 as a probability does."""
        rotated = self._rotate(problem)
        fit = self._fit_with(self._count_factors(rotated, ctx).n_factors, rotated, ctx)
        return over_all_features(abs(fit.adjusted) / fit.objective.errors / fit.point.inflation**0.5, rotated.tested, 0)

    def rough_text(self) -> str:
        return "the |z| of the feature's estimate after adjusting for the factors"

    def methods_text(self, problem: Problem) -> str:
        return " ".join(text.methods_sentences(self, problem))

    def findings(self, result: xr.DataTree) -> Iterator[str]:
        return text.findings(result)

    def plots(self, result: xr.DataTree) -> Iterator[Plot]:
        return all_plots(result.to_dataset(), self.se_power)

    def extra_tables(self, result: xr.DataTree) -> dict[str, pd.DataFrame]:
        confounders = result.to_dataset()["confounders"]
        columns = {f"confounder{factor}": values for factor, values in enumerate(confounders.values.T, 1)}
        key = {confounders.attrs.get("id", "row"): confounders["row"].values}
        return {"confounders": pd.DataFrame(key | columns)} if columns else {}

    def _rotate(self, problem: Problem) -> RotatedFeatures:
        """Regress the features on the covariates and the outcome. Refuses data that are too small or collinear."""
        # As in R, a factor without an intercept gives each level a mean, which spans the intercept again.
        has_mean = self.intercept or any(covariate.levels for covariate in problem.covariates)
        design = np.column_stack([problem.design[:, 0 if has_mean else 1 :], problem.outcome.values])
        rows, terms = design.shape
        if rows < terms + FEWEST_FREE_ROWS:
            raise InputError(
                f"{self.use} needs {FEWEST_FREE_ROWS} more rows than its {terms} coefficients, but has {rows}, which "
                "leaves room for no `n_factors`. Remove covariates, or add rows."
            )
        if len(independent_columns(design)) < terms:
            names = listing([problem.outcome.name, *(covariate.name for covariate in problem.covariates)])
            raise InputError(
                f"{self.use} cannot tell the effects of {names} apart. Centre them, or remove a covariate."
            )
        rotated = RotatedFeatures(design, problem.features.numbers().T)
        df, features = rotated.free.shape
        if features < FEWEST_FEATURES:
            usable = "" if rotated.tested.all() else f", of which {features} can be tested"
            raise InputError(
                f"{self.use} is meant for omics matrices: it learns its prior and the confounding across at least "
                f"{FEWEST_FEATURES} features, but `features` names {len(rotated.tested)}{usable}. Use another method."
            )
        if (self.n_factors or 0) >= min(df, features):
            raise InputError(
                f"{features} features and {df} residual degrees of freedom allow `n_factors` of at most "
                f"{min(df, features) - 1}, not {self.n_factors}.",
                "n_factors",
            )
        return rotated

    def _count_factors(self, rotated: RotatedFeatures, ctx: Context) -> FactorCount:
        shares = variance_shares(rotated.free)
        if self.n_factors is not None:
            return FactorCount(self.n_factors, shares)
        rotation = rotated.rotation
        residuals = rotation.join(np.zeros_like(rotated.ols), rotated.free)

        def permuted_shares(_: int, task: Context) -> Floats:
            return variance_shares(rotation.split(task.rng().permuted(residuals, axis=0))[1])

        return parallel_analysis(shares, np.array(ctx.map("permutations", permuted_shares, range(PERMUTATIONS))))

    def _fit_with(self, n_factors: int, rotated: RotatedFeatures, ctx: Context) -> WashFit:
        factors, prior_df = self._estimate_factors(n_factors, rotated.free)
        errors = np.sqrt(factors.variances) / rotated.rotation.length
        scale = errors**self.se_power
        estimates, variances = rotated.ols / scale, (errors / scale) ** 2
        loadings = factors.loadings / (rotated.rotation.length * scale[:, None])
        grid = np.array(self.grid) if self.grid else default_grid(estimates, variances)
        weights = np.array(self.grid_weights) if self.null_weight is None else np.where(grid == 0, self.null_weight, 1)
        objective = WashObjective(
            estimates, variances, loadings, grid, weights - 1, self.inflation_penalty, self.random_confounding
        )
        search = WashSearch(objective, self.estimate_inflation, self.tol, self.max_iter)
        starts = starting_points(objective, self.starts, ctx.rng("starts"))
        best = search.highest(ctx.map(f"starts with {n_factors} factors", lambda start, _: search.climb(start), starts))
        return WashFit(factors, prior_df, errors, scale, objective, best, search.has_converged(best))

    def _estimate_factors(self, n_factors: int, residuals: Floats) -> tuple[Factors, float]:
        """The factors with the noise variances to use, and the degrees of freedom of the variances' prior."""
        without, prior_df = pca(residuals, 0), 0.0
        factors = run_factor_analysis(self.factor_analysis.function(), residuals, n_factors) if n_factors else without
        if self.shrink_variances:
            variances, prior_df = shrink_variances(factors.variances, len(residuals) - n_factors)
            factors = factors._replace(variances=variances)
        if noiseless := np.count_nonzero(factors.variances < ALIASED**2 * without.variances):
            raise FitError(f"{n_factors} factors leave {noiseless} of the features without noise. Lower `n_factors`.")
        return factors, prior_df


class Backwash(Wash):
    """Finds which of many features depend on the outcome, averaging over the confounding by hidden factors."""

    use = "backwash"
    drafted_for: ClassVar = {"omics": {}}
    random_confounding = True


class Mouthwash(Wash):
    """Finds which of many features depend on the outcome, at the likeliest confounding by hidden factors."""

    use = "mouthwash"
    random_confounding = False
