"""The methods paragraph, the findings and the warnings."""

import json
from collections.abc import Iterator

import numpy as np
import xarray as xr

from mixfw.plugin import Problem, labels_of, listing
from mixfw_backwash.model.rotation import PERMUTATIONS, RotatedFeatures
from mixfw_backwash.model.search import LEAST_INFLATION, WashFit
from mixfw_backwash.options import WashOptions

CITATIONS = (
    "Gerard D, Stephens M (2020). Empirical Bayes shrinkage and false discovery rate estimation, allowing for "
    "unwanted variation. Biostatistics 21(1), 15-32. doi:10.1093/biostatistics/kxy029",
    "Buja A, Eyuboglu N (1992). Remarks on parallel analysis. Multivariate Behavioral Research 27(4), 509-540. "
    "doi:10.1207/s15327906mbr2704_2",
    "Smyth GK (2004). Linear models and empirical Bayes methods for assessing differential expression in "
    "microarray experiments. Statistical Applications in Genetics and Molecular Biology 3(1), Article 3. "
    "doi:10.2202/1544-6115.1027",
)

ENOUGH_FEATURES = 100
HIGHEST_CALL = 2
"""Whole numbers up to this are genotypes or flags, and no counts."""
BEYOND_LOGARITHMS = 1000
"""Expected counts and intensities need not be whole."""


def methods_sentences(options: WashOptions, problem: Problem) -> Iterator[str]:
    """The sentences of a paper's methods paragraph."""
    yield (
        f"With {options.use.upper()}, each feature was regressed on {problem.labels(problem.outcome.name)}"
        f"{' and the covariates' if problem.covariates else ''}{'' if options.intercept else ', with no intercept'}."
    )
    yield "No hidden factors were fitted." if options.n_factors == 0 else _factors_sentence(options)
    if options.shrink_variances:
        yield "The residual variances were moderated by empirical Bayes."
    if options.estimate_inflation:
        yield "A common inflation of the sampling variances was estimated."
    scaled = f", divided by their standard errors to the power {options.se_power:g}," if options.se_power else ""
    weight = f"a penalty weight of {options.null_weight:g} on zero" if options.null_weight else "stated penalty weights"
    yield (
        f"The effects{scaled} had as their prior a mixture of a point mass at zero and centred normal "
        f"distributions, whose weights were estimated with {weight}."
    )


def _factors_sentence(options: WashOptions) -> str:
    name = options.factor_analysis.name
    found = "principal components" if name == "pca" else f"the factor analysis {name}"
    counted = f"Hidden factors, counted by parallel analysis with {PERMUTATIONS} permutations, were"
    if options.n_factors:
        counted = f"{options.n_factors} hidden {'factor was' if options.n_factors == 1 else 'factors were'}"
    confounding = "estimated by maximum likelihood"
    if options.random_confounding:
        confounding = "given a normal prior and integrated out by variational Bayes"
    return f"{counted} estimated from the residuals by {found}, and the confounding was {confounding}."


def findings(result: xr.DataTree) -> Iterator[str]:
    """The share of null effects, the inflation, and how much of the outcome the hidden factors explain."""
    coding = result["outcome_value"].attrs
    outcome, levels = labels_of(result)(coding["column"]), json.loads(coding["levels"])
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


def data_warnings(rotated: RotatedFeatures, problem: Problem) -> Iterator[str]:
    """Warn of features that were set aside, of too few features, and of raw counts."""
    if aside := [problem.features.names[index] for index in np.flatnonzero(~rotated.tested).tolist()]:
        yield (
            f"Set aside {len(aside)} of {len(rotated.tested)} features, as constant or fitted exactly by the outcome "
            f"and the covariates: {listing(aside)}."
        )
    if len(rotated.ols) < ENOUGH_FEATURES:
        yield (
            f"With only {len(rotated.ols)} features, the prior and the confounding are poorly determined. "
            f"The method is meant for {ENOUGH_FEATURES} or more."
        )
    levels = problem.features.numbers()
    are_counts = levels.max() > HIGHEST_CALL and (levels == levels.round()).all()
    if levels.min() >= 0 and (are_counts or levels.max() > BEYOND_LOGARITHMS):
        yield (
            "The features look like raw counts, but the model needs a log-like scale. "
            "Add `transform: [{use: log, base: 2, shift: 1}]` under `data`."
        )


def fit_warnings(options: WashOptions, fit: WashFit, without_factors: WashFit) -> Iterator[str]:
    """Warn of a search that did not converge, and of estimates or options that make the results doubtful."""
    if not fit.converged:
        yield f"The search did not reach a maximum within `max_iter: {options.max_iter}`. Raise it, or `tol`."
    if options.n_factors is None and not fit.factors.loadings.size:
        yield "No hidden factor was found, so the estimates were shrunk without any adjustment for confounding."
    if not fit.objective.pseudocounts[fit.objective.grid == 0].item():
        yield (
            "With a weight of 1 on zero (`null_weight` or `grid_weights`), pi0 can fall to 0, and then every "
            f"feature is selected. Here it is {fit.null_share:.2f}."
        )
    if fit.point.has_least_inflation:
        yield (
            f"The inflation is on its lower bound of {LEAST_INFLATION:g}, so the estimates count as free of noise. "
            "Give an `inflation_penalty`, or set `estimate_inflation: false`."
        )
    if options.inflation_penalty and not options.estimate_inflation:
        yield "`inflation_penalty` changes no estimate, since `estimate_inflation` is false."
    if fit.converged and not without_factors.converged:
        yield "The fit without factors, which only gives `lfdr_no_factors`, did not converge."
