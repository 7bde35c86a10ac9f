"""The two methods as the core sees them."""

from collections.abc import Iterator
from typing import ClassVar

import pandas as pd
import xarray as xr

from mixfw.numerics.arrays import Floats
from mixfw.plugin import Capabilities, Context, Plot, Problem, at_key
from mixfw_backwash import analysis, cautions, sample, wording
from mixfw_backwash.extensions import factor_analysis
from mixfw_backwash.labels import labelled, over_all_features
from mixfw_backwash.options import WashOptions
from mixfw_backwash.plots import all_plots
from mixfw_backwash.posterior import tail_means


class Wash(WashOptions):
    random_confounding: ClassVar[bool]
    citations = wording.CITATIONS

    def capabilities(self) -> Capabilities:
        return Capabilities("probability", families=("gaussian", "binomial"), constant_features=True)

    def default_rule(self) -> str:
        return "fdr"

    def check(self, problem: Problem) -> None:
        with at_key("factor_analysis"):
            factor_analysis(self.factor_analysis.use, self.factor_analysis.options)
        sample.rotated_sample(self, problem)

    def fit(self, problem: Problem, ctx: Context) -> xr.Dataset:
        rotated = sample.rotated_sample(self, problem)
        for message in cautions.about_data(rotated, problem):
            ctx.warn(message)
        dimension = analysis.choose_dimension(self, rotated, ctx)
        fit = self._fit(rotated, dimension.n_factors, ctx)
        for message in cautions.about_fit(self, fit):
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
        rotated = sample.rotated_sample(self, problem)
        fit = self._fit(rotated, analysis.choose_dimension(self, rotated, ctx).n_factors, ctx)
        return over_all_features(abs(fit.adjusted) / fit.model.errors / fit.point.inflation**0.5, rotated.tested, 0)

    def rough_text(self) -> str:
        return "the |z| of the feature's estimate after adjusting for the factors"

    def _fit(self, rotated: sample.Sample, n_factors: int, ctx: Context) -> analysis.Fit:
        return analysis.fit_factors(self, rotated, n_factors, self.random_confounding, ctx)

    def methods_text(self, problem: Problem) -> str:
        return wording.methods_text(self, self.random_confounding, problem)

    def findings(self, result: xr.DataTree) -> Iterator[str]:
        return wording.findings(result)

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
