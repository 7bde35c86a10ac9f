"""The methods and their main results in words."""

import json
from collections.abc import Iterator

import xarray as xr

from mixfw.plugin import Problem
from mixfw_backwash.dimension import PERMUTATIONS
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


def methods_text(options: WashOptions, random_confounding: bool, problem: Problem) -> str:
    name = options.factor_analysis.name
    found = "principal components" if name == "pca" else f"the factor analysis {name}"
    counted = (
        f"Hidden factors, counted by parallel analysis with {PERMUTATIONS} permutations, were"
        if options.n_factors is None
        else f"{options.n_factors} hidden {'factor was' if options.n_factors == 1 else 'factors were'}"
    )
    confounding = (
        "given a normal prior and integrated out by variational Bayes"
        if random_confounding
        else "estimated by maximum likelihood"
    )
    factors = f"{counted} estimated from the residuals by {found}, and the confounding was {confounding}."
    scaled = f", divided by their standard errors to the power {options.se_power:g}," if options.se_power else ""
    penalty = (
        f"a penalty weight of {options.null_weight:g} on zero" if options.null_weight else "stated penalty weights"
    )
    sentences = [
        f"With {options.use.upper()}, each feature was regressed on {problem.outcome.name}"
        f"{' and the covariates' if problem.covariates else ''}{'' if options.intercept else ', with no intercept'}.",
        "No hidden factors were fitted." if options.n_factors == 0 else factors,
        "The residual variances were moderated by empirical Bayes." if options.shrink_variances else "",
        "A common inflation of the sampling variances was estimated." if options.estimate_inflation else "",
        f"The effects{scaled} had as their prior a mixture of a point mass at zero and centred normal "
        f"distributions, whose weights were estimated with {penalty}.",
    ]
    return " ".join(filter(None, sentences))


def findings(result: xr.DataTree) -> Iterator[str]:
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
