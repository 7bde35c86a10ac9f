"""The methods paragraph, the findings and the warnings of BACKWASH and MOUTHWASH."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from mixfw.plugin import Problem, listing
from mixfw_backwash.model.adjustment import WashFit
from mixfw_backwash.model.counting import NOISE_TABLES
from mixfw_backwash.model.search import LEAST_INFLATION
from mixfw_backwash.options import WashOptions
from mixfw_backwash.shared_results import SMYTH, contrast_text, outcome_coding, regression_text

CITATIONS = (
    "Gerard D, Stephens M (2020). Empirical Bayes shrinkage and false discovery rate estimation, allowing for "
    "unwanted variation. Biostatistics 21(1), 15-32. doi:10.1093/biostatistics/kxy029",
    "Buja A, Eyuboglu N (1992). Remarks on parallel analysis. Multivariate Behavioral Research 27(4), 509-540. "
    "doi:10.1207/s15327906mbr2704_2",
    SMYTH,
)

ENOUGH_FEATURES = 100


def methods_sentences(options: WashOptions, problem: Problem) -> Iterator[str]:
    """The sentences of a paper's methods paragraph."""
    intercept = "" if options.intercept else ", with no intercept"
    yield f"With {options.use.upper()}, each feature was regressed on {regression_text(problem)}{intercept}."
    yield "No hidden factors were fitted." if options.n_factors == 0 else _factors_sentence(options)
    if options.shrink_variances:
        yield "The residual variances were moderated by empirical Bayes."
    weight = f"a penalty weight of {options.null_weight:g} on zero" if options.null_weight else "stated penalty weights"
    if options.calibrate:
        yield (
            "Departing from the published method, the adjusted estimates were then taken as t statistics, with the "
            "standard errors of a regression that holds the factors. Their prior was a mixture of a point mass at zero "
            f"and normal distributions centred two or more standard errors from it, estimated with {weight}."
        )
    else:
        if options.estimate_inflation:
            yield "A common inflation of the sampling variances was estimated."
        power = options.se_power
        scaled = f", divided by their standard errors to the power {power:g}," if power else ""
        yield (
            f"The effects{scaled} had as their prior a mixture of a point mass at zero and centred normal "
            f"distributions, whose weights were estimated with {weight}."
        )
    if problem.categories:
        yield "Each level was compared with the reference, and a feature's score came from the F test of all levels."


def _factors_sentence(options: WashOptions) -> str:
    name = options.factor_analysis.name
    found = "principal components" if name == "pca" else f"the factor analysis {name}"
    noise = "permutations" if options.count_against == "permutations" else "tables of normal noise"
    counted = f"Hidden factors, counted by parallel analysis with {NOISE_TABLES} {noise}, were"
    if options.n_factors:
        counted = f"{options.n_factors} hidden {'factor was' if options.n_factors == 1 else 'factors were'}"
    confounding = "estimated by maximum likelihood"
    if options.random_confounding:
        confounding = "given a normal prior and integrated out by variational Bayes"
    residuals = "standardised residuals" if options.standardize else "residuals"
    return f"{counted} estimated from the {residuals} by {found}, and the confounding was {confounding}."


def findings(result: xr.DataTree) -> Iterator[str]:
    """The share of features that show no effect, the inflation, and how much of the outcome the factors explain."""
    outcome, levels = outcome_coding(result)

    def by_level(name: str, style: str) -> str:
        values = [f"{value:{style}}" for value in np.atleast_1d(result[name])]
        return listing(map("{} ({})".format, values, levels[1:]), len(values)) if values[1:] else values[0]

    yield (
        f"{contrast_text(result)} An estimated {by_level('pi0', '.1%')} of the {int(result['tested'].sum()):,} tested "
        f"features have no effect that these data can show. The variance inflation is {by_level('inflation', '.3g')}."
    )
    if count := int(result["n_factors"]):
        yield (
            f"{count} hidden {'factor explains' if count == 1 else 'factors explain'} "
            f"{by_level('confounded_share', '.0%')} of the variance of {outcome}, beyond any covariates."
        )
    else:
        yield "No hidden factor was adjusted for."


def fit_warnings(options: WashOptions, fit: WashFit, without_factors: WashFit) -> Iterator[str]:
    """Warn of a search that did not converge, and of data, estimates or options that make the results doubtful."""
    features, n_factors = fit.adjustment.noise.factors.loadings.shape
    if features < ENOUGH_FEATURES:
        yield (
            f"With only {features} features, the prior and the confounding are poorly determined. "
            f"The method is meant for {ENOUGH_FEATURES} or more."
        )
    if not fit.converged:
        yield f"The search did not reach a maximum within `max_iter: {options.max_iter}`. Raise it, or `tol`."
    if options.n_factors is None and not n_factors:
        yield "No hidden factor was found, so the estimates were shrunk without any adjustment for confounding."
    if options.weight_on_zero == 1:
        yield (
            "With a weight of 1 on zero (`null_weight` or `grid_weights`), pi0 can fall to 0, and then every "
            f"feature is selected. Here it is {fit.overall.prior.null_share:.2f}."
        )
    if not options.calibrate and any(maximum.point.has_least_inflation for maximum in fit.adjustment.maxima):
        yield (
            f"The inflation is on its lower bound of {LEAST_INFLATION:g}, so the estimates count as free of noise. "
            "Give an `inflation_penalty`, or set `estimate_inflation: false`."
        )
    shaping = [f"`{name}`" for name in ("grid", "se_power", "inflation_penalty") if getattr(options, name)]
    if options.calibrate and shaping:
        yield f"Only the confounding depends on {listing(shaping)}. For the effects too, state `calibrate: false`."
    if options.inflation_penalty and not options.estimate_inflation:
        yield "`inflation_penalty` changes no estimate, since `estimate_inflation` is false."
    if fit.converged and not without_factors.converged:
        yield "The fit without factors, which only gives `lfdr_no_factors`, did not converge."
