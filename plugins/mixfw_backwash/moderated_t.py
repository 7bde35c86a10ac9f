"""The moderated t test of Smyth (2004), as a method."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
import xarray as xr

from mixfw.numerics.wald import Estimate, q_values, z_with_p
from mixfw.plugin import Context, Plot, Problem, Variables, estimate, evidence, variable
from mixfw.plugin.results import z_evidence
from mixfw.plugin.tables import EstimateTable
from mixfw_backwash import overview
from mixfw_backwash.feature_wise import FeatureWise
from mixfw_backwash.model.moderation import ModeratedVariances, any_contrast_p, moderate_variances
from mixfw_backwash.model.rotation import RotatedFeatures, standard_errors
from mixfw_backwash.shared_results import (
    SMYTH,
    across_features,
    by_category,
    contrast_text,
    regression_text,
    sample_variables,
    strongest_sign,
    with_untested,
)
from mixfw_backwash.tables import effects_table


class ModeratedT(FeatureWise):
    """Tests each of many features against the outcome, with variances that are shrunk toward one another."""

    use = "moderated_t"
    citations = (SMYTH,)
    drafted_for: ClassVar = {"omics": {}}
    score_kind = "abs_z"
    fewest_features = 10

    trend: bool = False
    """Whether the prior variance follows the feature's mean, as that of log counts does."""

    def fit(self, problem: Problem, ctx: Context) -> xr.Dataset:
        rotated = self.rotate(problem)
        self.warn_of_features(rotated, problem, ctx)
        means = rotated.levels.mean(axis=0) if self.trend else None
        moderated = moderate_variances(rotated.variances, rotated.df, means)
        found = _tests(problem, rotated, moderated) | self._variances(moderated)
        found = with_untested(found | sample_variables(problem, rotated, rotated.ols), rotated.tested)
        return self.after_pooling(xr.Dataset(found, {"feature": problem.feature_names, "row": problem.rows}))

    def after_pooling(self, result: xr.Dataset) -> xr.Dataset:
        for name in ("effect", "overall"):
            if (p := result.get(f"{name}_p")) is not None:
                meaning = f"Benjamini and Hochberg's adjusted {name}_p, over the features"
                label = "q-value" if name == "effect" else "q-value, any level"
                dims = tuple(map(str, p.dims))
                result[f"{name}_q"] = variable(dims, across_features(q_values, p), meaning, label=label)
        return result

    def methods_text(self, problem: Problem) -> str:
        toward = "a spline in the features' means" if self.trend else "a common value"
        test = "moderated t statistics"
        if problem.categories:
            test += " for each level against the reference, and a moderated F statistic for all levels"
        return (
            f"Each feature was regressed on {regression_text(problem)}. The residual variances were shrunk toward "
            f"{toward} by empirical Bayes, which gave {test}."
        )

    def findings(self, result: xr.DataTree) -> Iterator[str]:
        prior_df = float(result["prior_df"])
        shrinkage = f"The variances' prior adds {prior_df:.1f} degrees of freedom to each test."
        if np.isinf(prior_df):
            shrinkage = "The variances differ no more than by chance, so each test uses the prior's."
        yield f"{contrast_text(result)} {int(result['tested'].sum()):,} features were tested. {shrinkage}"

    def plots(self, result: xr.DataTree) -> Iterator[Plot]:
        tested = result.to_dataset().isel(feature=result["tested"].values)
        yield overview.strongest_effects(tested, "estimated")
        yield from overview.standard_plots(tested, "effect")

    def paper_tables(self, result: xr.Dataset) -> Iterator[EstimateTable]:
        yield effects_table(result, "effect", "effect_q")

    def _variances(self, moderated: ModeratedVariances) -> Variables:
        dims, prior = ("feature", moderated.prior_variances) if self.trend else ((), moderated.prior_variances[0])
        meaning = "degrees of freedom of the variances' prior"
        return {
            "residual_variance": variable(
                "feature", moderated.variances, "variance of the feature's noise, as used", label="Residual variance"
            ),
            "prior_variance": variable(dims, prior, "what the variances are shrunk toward", label="Prior variance"),
            "prior_df": variable((), moderated.prior_df, meaning, label="Prior degrees of freedom"),
        }


def _tests(problem: Problem, rotated: RotatedFeatures, moderated: ModeratedVariances) -> Variables:
    """The t test of each contrast. The score is its |t| or, with categories, the |z| of their F test."""
    covariance = rotated.covariance * moderated.variances[:, None, None]
    errors, df = standard_errors(covariance), moderated.df if np.ptp(moderated.df) else float(moderated.df[0])
    effects = [Estimate(value, se, df) for value, se in zip(rotated.ols, errors, strict=True)]
    meaning = "change in the feature per unit of the outcome"
    found = by_category([estimate("effect", "feature", own, meaning, label="Effect") for own in effects], problem)
    if not problem.categories:
        return z_evidence(effects[0], "effect") | found
    p, count = any_contrast_p(rotated.ols, covariance, moderated.df), len(effects)
    meaning = "p-value of the moderated F test that no level differs"
    found["overall_p"] = variable("feature", p, meaning, label="p, any level", pool="median", constraints=count)
    return evidence(z_with_p(p), strongest_sign(rotated.ols / errors), constraints=count) | found
