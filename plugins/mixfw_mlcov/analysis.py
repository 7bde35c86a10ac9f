"""All the steps in order."""

import numpy as np
import xarray as xr

from mixfw.numerics.arrays import Floats
from mixfw.plugin import Context, Problem
from mixfw_mlcov import final
from mixfw_mlcov.cautions import about_data, about_search
from mixfw_mlcov.labels import labelled
from mixfw_mlcov.options import MlcovOptions
from mixfw_mlcov.sample import Sample, first_rows, terms_of
from mixfw_mlcov.search import search


def analyse(options: MlcovOptions, problem: Problem, ctx: Context) -> xr.Dataset:
    sample = Sample.of(options, problem.subset(first_rows(problem)))
    found = search(options, sample, ctx)
    for message in (*about_data(problem, sample), *about_search(options, found)):
        ctx.warn(message)
    used = found.in_model[sample.owner]
    assessment = final.assess(options.final_model, sample.terms[:, used], sample.y, found.held_out, ctx)
    shap = np.zeros(sample.terms.shape)
    shap[:, used] = final.shap_values(options.final_model, sample.terms[:, used], sample.y)
    return labelled(sample, found, assessment, sample.by_feature(shap), options.trend_level)


def expected_outcome(options: MlcovOptions, training: Problem, new: Problem, ctx: Context) -> Floats:
    """In the outcome's own units. A logged one comes back through the mean of its exponentiated residuals."""
    sample = Sample.of(options, training.take(first_rows(training)))
    found = search(options, sample, ctx)
    used = found.in_model[sample.owner]
    model = (options.final_model, sample.terms[:, used], sample.y)
    predicted = new.design @ sample.forced_coef + final.predict(*model, terms_of(new)[:, used])
    if not sample.logged:
        return predicted
    return np.exp(predicted) * np.exp(final.assess(*model, found.held_out, ctx).residual).mean()
