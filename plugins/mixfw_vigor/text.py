"""The methods paragraph, the findings and the warnings."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

import numpy as np
import xarray as xr

from mixfw.plugin import Problem, listing
from mixfw.plugin.helpers import folds_text
from mixfw.plugin.labels import Labels
from mixfw_vigor.model.features import ProjectedFeatures
from mixfw_vigor.model.kernels import FEWEST_MARKERS
from mixfw_vigor.model.mapping import CHAINS, DRAWS
from mixfw_vigor.model.posterior import ShrunkPosterior
from mixfw_vigor.model.priors import HYPERPARAMETERS, MODELS
from mixfw_vigor.model.training import VariationalFit
from mixfw_vigor.options import LEAVE_ONE_OUT, Partition, StatedLearner, VigorOptions
from mixfw_vigor.results import RELATEDNESS, FittedLearner

METRICS = {"rmse": "root mean squared error", "cor": "correlation"}
SHOWN_NAMES = 5
DISTINCT_BOUNDS = 1.0
"""Starts whose lower bounds differ by more than this found different answers."""


def findings(tree: xr.DataTree) -> Iterator[str]:
    """The variance left and explained, the outcome of tuning and cross-validation, and how to read the results."""
    result = tree.to_dataset()
    if "residual_variance" in result:
        within = " within lines" if "line_variance" in result else ""
        yield (
            f"The residual variance{within} is {float(result['residual_variance']):.3g}, "
            f"of the outcome's {float(result['observed'].var(ddof=1)):.3g}."
        )
    if "line_variance" in result:
        yield f"Lines differ by a variance of {float(result['line_variance']):.3g} that the model does not explain."
    scale = "" if "residual_variance" in result else ", on the scale of the log odds"
    for name, group in tree.children.items():
        if "heritability" in group:
            what = "Beside the large effects, the heritability by" if name == RELATEDNESS else "The heritability by"
            yield f"{what} {name} is {float(group['heritability'].item()):.2f}{scale}."
    if is_scan(result):
        yield f"The genomic inflation factor is {float(result['inflation']):.2f}, where 1 is that of no structure."
    if "tune_best" in result and "imputation" in result.dims:
        yield "Each imputation chose a set of hyperparameters for itself."
    elif "tune_best" in result:
        best = int(result["tune_best"])
        yield f"Tuning chose set {best} of {result.sizes['set']} ({describe_set(tree, best)})."
    if "cv_rmse" in result:
        yield (
            f"Over {result.sizes['fold']} folds, held-out predictions have a correlation of "
            f"{float(result['cv_cor']):.2f} and a root mean squared error of {float(result['cv_rmse']):.3g}."
        )
    if unobserved := int(result["observed"].isnull().sum()):
        yield f"`prediction` includes the rows without an outcome ({unobserved:,})."
    if "new_row" in result.dims:
        yield f"`new_prediction` holds the new rows ({result.sizes['new_row']:,})."
    if "posterior" in tree.children:  # the discoveries then depend on no start
        return
    if (spread := np.ptp(result["start_elbo"].values)) > DISTINCT_BOUNDS:
        yield f"The starts' lower bounds differ by up to {spread:.3g}, so more `starts` may find a better fit."
    if "pip" in result:
        yield "Among near-duplicate features, one takes all the probability: a low PIP does not clear the others."


def is_scan(result: xr.Dataset) -> bool:
    """Whether it tests enough features for their p-values' distribution to mean something."""
    return "z_p" in result and result.sizes["feature"] >= FEWEST_MARKERS


def describe_set(tree: xr.DataTree, number: int) -> str:
    """The hyperparameters in which the set of this number differs from the other sets."""
    stated = []
    learners = {name: group for name, group in tree.children.items() if name not in (RELATEDNESS, "posterior")}
    for learner, group in learners.items():
        varying = {name: group[key] for name in HYPERPARAMETERS if (key := f"set_{name}") in group}
        values = {name: by_set.sel(set=number).item() for name, by_set in varying.items() if len(np.unique(by_set)) > 1}
        if text := ", ".join(f"{name} {value:.3g}" for name, value in values.items() if not np.isnan(value)):
            stated.append(f"{learner}: {text}" if len(learners) > 1 else text)
    return "; ".join(stated) or "like the others"


class Procedure(NamedTuple):
    """What the data decide of how the options are carried out."""

    starts: int
    kinship: Literal["in the model", "in the tests"] | None
    kinship_axes: int | None
    """The number to which the kinship is reduced, if it is."""
    learns_kappa: bool
    holds_variances: bool
    """Whether `cv: loo` uses the closed form."""


def methods_sentences(options: VigorOptions, problem: Problem, procedure: Procedure) -> Iterator[str]:
    """The sentences of a paper's methods paragraph."""
    labels, starts = problem.labels, procedure.starts
    if problem.cluster and problem.sampling.n_units < problem.n_rows:
        yield (
            f"The records of each {labels(problem.cluster.name)} were first reduced to a mean, adjusted for the "
            "covariates that vary among them in a model with random intercepts. Each mean was weighted by its "
            "precision in that model, and no fold divided its records."
        )
    learners = " and ".join(map(_learner, options.stated()))
    outcome = "The log odds of the outcome were" if problem.family.has_levels else "The outcome was"
    yield f"{outcome} regressed on the covariates and, by variational Bayes, with {learners}."
    yield "The covariates had flat priors, and were projected out of the outcome and the features."
    if procedure.kinship:
        reduced = f", reduced to {procedure.kinship_axes:,} leading axes" if procedure.kinship_axes else ""
        yield f"Relatedness was allowed for {procedure.kinship} by a random effect with the features' kinship{reduced}."
    if procedure.learns_kappa:
        yield "The share of features with an effect was estimated from the data."
    given = [(one.options.model, values) for one in options.stated() for values in one.options.given_sets()]
    if any(MODELS[model].derived not in (None, *values) for model, values in given):
        yield "Prior scales that were not given followed from the share of variance assumed to be explained."
    if (sets := options.count_settings()) > 1:
        yield (
            f"Among {sets} sets of hyperparameters, that with the best {METRICS[options.metric]} "
            f"over {_folds(options.tune_folds, labels)} was fitted to all rows."
        )
    best = f"Of {starts} starts, that with the highest lower bound was kept; each" if starts > 1 else "One start"
    yield f"{best} ran until a sweep changed the estimates by less than a share of {options.tol:g}."
    if options.cv:
        afresh = ", tuning afresh in each training set" if sets > 1 else ""
        held = ", with the variances held at their estimates from all rows" if procedure.holds_variances else ""
        yield f"Prediction was cross-validated over {_folds(options.cv, labels)}{afresh}{held}."
    if options.fine_map and options.lead():
        yield (
            f"Inclusion probabilities came from {CHAINS * DRAWS:,} Gibbs draws of a linear model with a spike-and-slab "
            "prior, whose share of effects and slab variance were learnt, with any random effects integrated out."
        )


def _learner(stated: StatedLearner) -> str:
    options, kind = stated.options, MODELS[stated.options.model]
    if options.kernel:
        inputs = f"the kernel {options.kernel.path.name}"
    else:
        inputs = f"the features of {stated.name}" if options.features else "the features"
    coding = " coded for dominance" if options.coding == "dominance" else ""
    sets = options.given_sets()
    values = ", ".join(f"{name} = {value:g}" for name, value in sets[0].items()) if len(sets) == 1 else ""
    return f"{kind.title} on {inputs}{coding}" + (f" ({values})" if values else "")


def _folds(folds: int | str | Partition, labels: Labels) -> str:
    if isinstance(folds, Partition):
        return f"the folds in {folds.partition.path.name}"
    if folds == LEAVE_ONE_OUT:
        return "folds of one row or line"
    return folds_text(labels(folds) if isinstance(folds, str) else folds)


def _idle_options(options: VigorOptions) -> Iterator[str]:
    """A sentence for each option that is valid, but changes nothing here."""
    for name, own, _ in options.stated():
        kind, sets = MODELS[own.model], own.given_sets()
        derives = kind.derived and any(kind.derived not in values for values in sets)
        if own.inbreeding is not None and (not derives or own.model == "blup"):
            yield f"`inbreeding` has no effect on {name}: it serves only to derive a prior from the features."
        if kind.lasso and not derives and any("kappa" in values for values in sets):
            yield f"`kappa` has no effect on {name}: it serves only to derive a prior from the features."
        if own.model == "blup" and own.standardize is False:
            yield f"`standardize` has no effect on {name}: blup always standardises its features."
    for name in ("tune_folds", "metric"):
        if options.count_settings() == 1 and getattr(options, name) != VigorOptions.model_fields[name].default:
            yield f"`{name}` has no effect: there is only one set of hyperparameters to choose from."


def warnings(
    options: VigorOptions, problem: Problem, fit: VariationalFit, learners: Mapping[str, FittedLearner]
) -> Iterator[str]:
    """Warn of idle options, of no convergence, of a kernel's unused ids, and of features that cannot be judged."""
    yield from _idle_options(options)
    if problem.covariates and not problem.new_rows.get("predict", problem).covariates:
        yield "The new rows have no covariates, so they are predicted at the fitted rows' means of them."
    if not fit.state.converged:
        yield f"The fit had not converged after {options.max_iter} sweeps. Raise `max_iter`."
    for stated in options.stated():
        if unused := learners[stated.name].unused_ids:
            source, shown = problem.files[stated.key("kernel")].source, listing(unused, SHOWN_NAMES)
            yield f"The kernel {source} has ids that match no row used ({len(unused)}): {shown}."
        if (features := learners[stated.name].posterior.features) and len(features) < len(features.values):
            constant = np.delete(stated.block(problem).names, features.columns)
            shown = listing(constant, SHOWN_NAMES)
            yield f"The learner {stated.name} set aside constant features ({len(constant)}): {shown}."
    for stated in options.stated():
        if not isinstance(posterior := learners[stated.name].posterior, ShrunkPosterior):
            continue
        if isinstance(design := posterior.design, ProjectedFeatures) and not design.squares.all():
            repeated = np.take(stated.block(problem).names, design.features.columns[design.squares == 0])
            shown = listing(repeated, SHOWN_NAMES)
            yield f"The fixed effects give {shown} exactly, so the learner {stated.name} can find no effect there."
        if posterior.belief.prior.kappa == 1:
            yield f"With `kappa: 1`, every pip of the learner {stated.name} is 1 by assumption, whatever the data."
