"""The two methods as the core sees them."""

import json
from collections.abc import Iterator
from typing import ClassVar

import pandas as pd
import xarray as xr

from mixfw.numerics.arrays import Floats
from mixfw.plugin import Capabilities, Context, Plot, Problem, under
from mixfw_backwash import analysis, sample
from mixfw_backwash.dimension import PERMUTATIONS
from mixfw_backwash.extensions import factor_analysis
from mixfw_backwash.labels import labelled, over_all_features
from mixfw_backwash.options import WashOptions
from mixfw_backwash.plots import all_plots


class Wash(WashOptions):
    random_confounding: ClassVar[bool]
    citations = (
        "Gerard D, Stephens M (2020). Empirical Bayes shrinkage and false discovery rate estimation, allowing for "
        "unwanted variation. Biostatistics 21(1), 15-32. doi:10.1093/biostatistics/kxy029",
        "Buja A, Eyuboglu N (1992). Remarks on parallel analysis. Multivariate Behavioral Research 27(4), 509-540. "
        "doi:10.1207/s15327906mbr2704_2",
        "Smyth GK (2004). Linear models and empirical Bayes methods for assessing differential expression in "
        "microarray experiments. Statistical Applications in Genetics and Molecular Biology 3(1), Article 3. "
        "doi:10.2202/1544-6115.1027",
    )

    def capabilities(self) -> Capabilities:
        return Capabilities("probability", families=("gaussian", "binomial"), constant_features=True)

    def default_rule(self) -> str:
        return "fdr"

    def check(self, problem: Problem) -> None:
        with under("factor_analysis"):
            factor_analysis(self.factor_analysis.use, self.factor_analysis.options)
        sample.rotated_sample(self, problem)

    def fit(self, problem: Problem, ctx: Context) -> xr.Dataset:
        rotated = sample.rotated_sample(self, problem)
        for message in sample.cautions(rotated, problem):
            ctx.warn(message)
        dimension = analysis.choose_dimension(self, rotated, ctx)
        fit = self._fit(rotated, dimension.n_factors, ctx)
        for message in analysis.cautions(self, fit):
            ctx.warn(message)
        without_factors = self._fit(rotated, 0, ctx) if dimension.n_factors else fit
        if fit.converged and not without_factors.converged:
            ctx.warn("The fit without factors, which only gives `lfdr_no_factors`, did not converge.")
        return labelled(problem, rotated, dimension, fit, without_factors)

    def rough_scores(self, problem: Problem, ctx: Context) -> Floats:
        """The adjusted estimates' |z|, which does not round to 1 as a probability does."""
        rotated = sample.rotated_sample(self, problem)
        fit = self._fit(rotated, analysis.choose_dimension(self, rotated, ctx).n_factors, ctx)
        return over_all_features(abs(fit.adjusted) / fit.model.errors / fit.point.inflation**0.5, rotated.tested, 0)

    def _fit(self, rotated: sample.Sample, n_factors: int, ctx: Context) -> analysis.Fit:
        return analysis.fit_factors(self, rotated, n_factors, self.random_confounding, ctx)

    def methods_text(self, problem: Problem) -> str:
        name = self.factor_analysis.name
        found = "principal components" if name == "pca" else f"the factor analysis {name}"
        counted = (
            f"Hidden factors, counted by parallel analysis with {PERMUTATIONS} permutations, were"
            if self.n_factors is None
            else f"{self.n_factors} hidden {'factor was' if self.n_factors == 1 else 'factors were'}"
        )
        confounding = (
            "given a normal prior and integrated out by variational Bayes"
            if self.random_confounding
            else "estimated by maximum likelihood"
        )
        factors = f"{counted} estimated from the residuals by {found}, and the confounding was {confounding}."
        scaled = f", divided by their standard errors to the power {self.se_power:g}," if self.se_power else ""
        penalty = f"a penalty weight of {self.null_weight:g} on zero" if self.null_weight else "stated penalty weights"
        sentences = [
            f"With {self.use.upper()}, each feature was regressed on {problem.outcome.name}"
            f"{' and the covariates' if problem.covariates else ''}{'' if self.intercept else ', with no intercept'}.",
            "No hidden factors were fitted." if self.n_factors == 0 else factors,
            "The residual variances were moderated by empirical Bayes." if self.shrink_variances else "",
            "A common inflation of the sampling variances was estimated." if self.estimate_inflation else "",
            f"The effects{scaled} had as their prior a mixture of a point mass at zero and centred normal "
            f"distributions, whose weights were estimated with {penalty}.",
        ]
        return " ".join(filter(None, sentences))

    def findings(self, result: xr.DataTree) -> Iterator[str]:
        coding = result["outcome_value"].attrs
        outcome, levels = coding["column"], json.loads(coding["levels"])
        contrast = f"at {outcome} = {levels[1]} against {levels[0]}" if levels else f"per unit of {outcome}"
        yield (
            f"Effects are changes in each feature {contrast}. An estimated {float(result['pi0']):.1%} of the "
            f"{int(result['tested'].sum()):,} tested features have none. "
            f"The variance inflation is {float(result['inflation']):.3g}."
        )
        if count := int(result["n_factors"]):
            yield (
                f"{count} hidden {'factor explains' if count == 1 else 'factors explain'} "
                f"{float(result['confounded_share']):.0%} of the variance of {outcome}, beyond any covariates."
            )
        else:
            yield "No hidden factor was adjusted for."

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
