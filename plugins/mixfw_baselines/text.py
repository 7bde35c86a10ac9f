"""The baselines' words: methods paragraphs, findings and warnings."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import xarray as xr

from mixfw.numerics.likelihood import NoMaximum
from mixfw.numerics.regression import Regression
from mixfw.numerics.slopes import Slopes
from mixfw.plugin import OUTCOME_SCALE, FitError, Problem, interval_text, listing
from mixfw.plugin.family import ratio_name
from mixfw.plugin.figures import strongest
from mixfw.plugin.helpers import folds_text
from mixfw_baselines.options import ElasticNetOptions

MOST_WORDED = 3
CHOICES = {
    "min": "that with the least deviance",
    "one_se": "the largest within one standard error of the least deviance",
}


def single_methods(problem: Problem) -> str:
    """The sentences on `single` for a paper's methods paragraph."""
    adjusted = ", with the covariates but without the other features" if problem.covariates else ""
    model = f"Each feature was entered on its own in a {problem.model_name}{adjusted}."
    has_ratio_test = problem.firth and problem.family.has_levels and not (problem.sampling.robust or problem.matched)
    ratio = " Any penalised fit was tested by its likelihood ratio." * has_ratio_test
    return f"{model} Standard errors {problem.sampling.variance_text()}.{ratio}"


def single_findings(result: xr.Dataset) -> Iterator[str]:
    """The strongest features, with their effects unless the outcome has several categories."""
    top, scale = strongest(result, MOST_WORDED).dropna("feature", subset=["score"]), result["effect"].attrs["scale"]
    if "category" in top.dims:
        yield f"Over all categories, the evidence is strongest for {listing(top['feature'].values)}."
        return
    name, what = ("effect", "change") if scale == OUTCOME_SCALE else ("effect_ratio", ratio_name(scale) or "ratio")
    each = (f"{feature} {interval_text(top.sel(feature=feature), name)}" for feature in top["feature"].values)
    yield f"The {what} per unit, for the strongest features, each without the others: {'; '.join(each)}."


def about_failures(slopes: Slopes, problem: Problem) -> Iterator[str]:
    """A warning that counts and names the features with no estimate. Raises `FitError` if no feature has one."""
    names, sets = problem.feature_names, " and the matched sets" if problem.matched else ""
    constant, failed = slopes.spread == 0, np.isnan(slopes.covariance[:, 0, 0])
    faults = {
        "constant in the rows used": constant,
        f"given exactly by the covariates{sets}": slopes.aliased & ~constant,
        "separating or giving the outcome, so that the likelihood has no maximum": failed & ~slopes.aliased,
    }
    named = {fault: [names[place] for place in np.flatnonzero(has)] for fault, has in faults.items()}
    causes = "; ".join(f"{len(which)} {fault} ({listing(which)})" for fault, which in named.items() if which)
    if failed.all():
        raise FitError(f"no feature has an estimate: {causes}. Choose other features or covariates.")
    if failed.any():
        yield f"There is no estimate for {failed.sum()} of the {len(names)} features: {causes}."


def about_separation(covariates: Regression) -> Iterator[str]:
    """A warning if covariates separate the outcome, which does the features' coefficients no harm. May fail instead."""
    if covariates.terms and covariates.fit().penalized:
        try:
            replace(covariates, firth=False).fit()
        except NoMaximum:
            yield (
                "Some covariates separate the outcome, as a level with no events does. The features' coefficients "
                "hold, but the largest in `coef` have no finite value. To get one, merge rare levels."
            )


def net_methods(options: ElasticNetOptions, problem: Problem) -> str:
    """The sentences on `elastic_net` for a paper's methods paragraph."""
    penalty = "lasso" if options.mixing == 1 else f"elastic net (mixing {options.mixing:g})"
    free = ", with the covariates unpenalised" if problem.covariates else ""
    model = f"The standardised features entered together in a {problem.model_name} under the {penalty}{free}."
    if not isinstance(options.penalty, str):
        return f"{model} The penalty was fixed at {options.penalty:g}."
    folds = folds_text(problem.labels(options.folds) if isinstance(options.folds, str) else options.folds)
    whole = "" if problem.sampling.unit_name == "rows" else f" that kept {problem.sampling.unit_name} whole"
    return f"{model} The penalty was {CHOICES[options.penalty]} in cross-validation over {folds}{whole}."


def net_findings(result: xr.Dataset) -> Iterator[str]:
    """The penalty used, and how many features it keeps."""
    kept, total = int((result["score"] > 0).sum()), result.sizes["feature"]
    if "imputation" in result.dims:
        yield f"Each imputation had its own penalty. Of the {total} features, {kept} were kept in at least one."
    else:
        yield f"At the penalty {float(result['penalty']):.3g}, {kept} of the {total} features are kept."
    if kept:
        yield "Their coefficients are shrunk toward 0, and have no intervals."
