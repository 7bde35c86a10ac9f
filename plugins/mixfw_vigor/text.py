"""The analysis and its main results in words."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from mixfw.plugin.helpers import folds_text
from mixfw_vigor.model.catalogue import HYPERPARAMETERS, MODELS
from mixfw_vigor.options import LEAVE_ONE_OUT, Partition, Stated, VigorOptions

METRICS = {"rmse": "root mean squared error", "cor": "correlation"}
DISTINCT_BOUNDS = 1.0
"""Starts whose lower bounds differ by more than this found different answers."""


def findings(options: VigorOptions, tree: xr.DataTree) -> Iterator[str]:
    result = tree.to_dataset()
    yield (
        f"The residual variance is {float(result['residual_variance']):.3g}, "
        f"of the outcome's {float(result['observed'].var(ddof=1)):.3g}."
    )
    for name, group in tree.children.items():
        if "heritability" in group:
            yield f"The heritability by {name} is {float(group['heritability'].item()):.2f}."
    if "tune_best" in result and "imputation" in result.dims:
        yield "Each imputation chose a set of hyperparameters for itself."
    elif "tune_best" in result:
        best = int(result["tune_best"])
        yield f"Tuning chose set {best} of {result.sizes['set']} ({listed_set(tree, best)})."
    if "cv_rmse" in result:
        yield (
            f"Over {result.sizes['fold']} folds, held-out predictions have a correlation of "
            f"{float(result['cv_cor']):.2f} and a root mean squared error of {float(result['cv_rmse']):.3g}."
        )
    if unobserved := int(result["observed"].isnull().sum()):
        yield f"`prediction` includes the rows without an outcome ({unobserved:,})."
    if "new_row" in result.dims:
        yield f"`new_prediction` holds the new rows ({result.sizes['new_row']:,})."
    if (spread := np.ptp(result["start_elbo"].values)) > DISTINCT_BOUNDS:
        yield f"The starts' lower bounds differ by up to {spread:.3g}, so more `starts` may find a better fit."
    if "pip" in result:
        yield "Among near-duplicate features, one takes all the probability: a low pip does not clear the others."


def listed_set(tree: xr.DataTree, number: int) -> str:
    """The hyperparameters in which a set differs from the others."""
    stated = []
    for learner, group in tree.children.items():
        varying = {name: group[key] for name in HYPERPARAMETERS if (key := f"set_{name}") in group}
        values = {name: by_set.sel(set=number).item() for name, by_set in varying.items() if len(np.unique(by_set)) > 1}
        if text := ", ".join(f"{name} {value:.3g}" for name, value in values.items() if not np.isnan(value)):
            stated.append(f"{learner}: {text}" if len(tree.children) > 1 else text)
    return "; ".join(stated) or "like the others"


def sentences(options: VigorOptions, starts: int) -> Iterator[str]:
    learners = " and ".join(map(_learner, options.stated()))
    yield f"The outcome was regressed on the covariates and, by variational Bayes, with {learners}."
    yield "The covariates had flat priors, and were projected out of the outcome and the features."
    given = [(one.options.model, values) for one in options.stated() for values in one.options.given_sets()]
    if any(MODELS[model].derived not in (None, *values) for model, values in given):
        yield "Prior scales that were not given followed from the share of variance assumed to be explained."
    if (sets := options.count_settings()) > 1:
        yield (
            f"Among {sets} sets of hyperparameters, that with the best {METRICS[options.metric]} "
            f"over {_folds(options.tune_folds)} was fitted to all rows."
        )
    best = f"Of {starts} starts, that with the highest lower bound was kept; each" if starts > 1 else "One start"
    yield f"{best} ran until a sweep changed the estimates by less than a share of {options.tol:g}."
    if options.cv:
        afresh = ", tuning afresh in each training set" if sets > 1 else ""
        yield f"Prediction was cross-validated over {_folds(options.cv)}{afresh}."


def _learner(stated: Stated) -> str:
    options, kind = stated.options, MODELS[stated.options.model]
    if options.kernel:
        inputs = f"the kernel {options.kernel.path.name}"
    else:
        inputs = f"the features of {stated.name}" if options.features else "the features"
    coding = " coded for dominance" if options.coding == "dominance" else ""
    sets = options.given_sets()
    values = ", ".join(f"{name} = {value:g}" for name, value in sets[0].items()) if len(sets) == 1 else ""
    return f"{kind.title} on {inputs}{coding}" + (f" ({values})" if values else "")


def _folds(folds: int | str | Partition) -> str:
    if isinstance(folds, Partition):
        return f"the folds in {folds.partition.path.name}"
    return "folds of one row" if folds == LEAVE_ONE_OUT else folds_text(folds)
