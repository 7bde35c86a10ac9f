"""The elastic net's words: methods paragraphs, findings and warnings."""

from collections.abc import Iterator
from dataclasses import replace

import xarray as xr

from mixfw.numerics.likelihood import NoMaximum
from mixfw.numerics.regression import Regression
from mixfw.plugin import Problem
from mixfw.plugin.helpers import folds_text
from mixfw_baselines.options import ElasticNetOptions

CHOICES = {
    "min": "that with the least deviance",
    "one_se": "the largest within one standard error of the least deviance",
}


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
