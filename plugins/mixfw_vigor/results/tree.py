"""Names and dimensions for the results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from scipy import linalg

from mixfw.numerics.arrays import Floats, Ints
from mixfw.plugin import Block, Problem, Variables, evidence, joint_effect
from mixfw.plugin.results import JOINT_PERCENTILES
from mixfw_vigor.method.folds import positions
from mixfw_vigor.method.learners import Ensemble, FeatureLearner, Learner
from mixfw_vigor.model.catalogue import HYPERPARAMETERS
from mixfw_vigor.model.kernels import SMALLEST_COMPONENT
from mixfw_vigor.model.posterior import Flat, Posterior, Shrunk, posteriors
from mixfw_vigor.model.training import Choice, Fit, Fold, Sample, accuracy
from mixfw_vigor.options import PADDING
from mixfw_vigor.results.meanings import labelled

FROM_THE_LEAD = ("effect", "effect_sd", "pip", "z", "effect_variance")


@dataclass(frozen=True)
class Rows:
    """The rows to predict. Indices run through those with an outcome and on through those without."""

    ensemble: Ensemble
    observed: Sample
    unobserved: Sample | None
    new: Sample | None

    @classmethod
    def of(cls, ensemble: Ensemble) -> Self:
        problem = ensemble.training
        others = (problem.unobserved, problem.new_rows.get("predict"))
        unobserved, new = (ensemble.sample(rows) if rows else None for rows in others)
        return cls(ensemble, ensemble.sample(problem), unobserved, new)

    @property
    def positions(self) -> Ints:
        return np.concatenate(positions(self.ensemble.training))

    @property
    def as_written(self) -> Ints:
        return np.argsort(self.positions, kind="stable")

    @property
    def labels(self) -> NDArray[Any]:
        return np.concatenate([part.rows for part in self.ensemble.table_rows])[self.as_written]

    def each(self, values_of: Callable[[Sample], Floats]) -> Floats:
        """In the table's order."""
        samples = filter(None, (self.observed, self.unobserved))
        return np.concatenate([values_of(sample) for sample in samples])[self.as_written]


def results(rows: Rows, fit: Fit, choice: Choice, validation: Variables) -> xr.DataTree:
    ensemble = rows.ensemble
    problem, fitted = ensemble.training, posteriors(ensemble, fit)
    groups = {name: _learner(posterior, rows) for name, posterior in fitted.items()}
    kernel_variance = sum(one.kernel_variance for one in fitted.values() if isinstance(one, Shrunk))
    for name, posterior in fitted.items():
        if isinstance(posterior, Shrunk):
            groups[name] |= _hyperparameters(ensemble, posterior.index, choice)
            if posterior.learner.stated.options.model == "blup":
                share = posterior.kernel_variance / (kernel_variance + fit.residual_variance)
                groups[name] |= labelled((), heritability=share)
    whole = labelled("feature", feature=problem.feature_names)
    if lead := ensemble.options.lead():
        whole |= _scores(fitted[lead.name], groups[lead.name]) | _joint(ensemble, fitted[lead.name])
    else:
        whole |= evidence(np.full(len(problem.features), np.nan), np.zeros(len(problem.features)))
    whole |= (
        _map("feature", problem.features)
        | _fit(fit, problem)
        | _predictions(fit, rows, list(groups.values()))
        | validation
    )
    if choice.metrics is not None:
        whole |= labelled("set", set=_from_one(choice.metrics), tune_metric=choice.metrics)
        whole |= labelled((), tune_best=choice.best + 1)
        whole["tune_metric"].attrs["metric"] = ensemble.options.metric
    return xr.DataTree(xr.Dataset(whole), {name: xr.DataTree(xr.Dataset(group)) for name, group in groups.items()})


def _scores(lead: Posterior, group: Variables) -> Variables:
    score = group["pip"].values if "pip" in group else np.abs(group["z"].values)
    law = {"df": float(lead.df)} if isinstance(lead, Flat) else {}
    copies = {name: group[name].copy() for name in FROM_THE_LEAD if name in group}
    if isinstance(lead.learner, FeatureLearner):
        copies |= labelled("feature", tested=np.isin(np.arange(len(score)), lead.learner.features.columns))
    return evidence(score, np.sign(group["effect"].values), **law) | copies


def _joint(ensemble: Ensemble, lead: Posterior) -> Variables:
    if len(ensemble.learners) > 1 or not isinstance(lead.learner, FeatureLearner) or lead.learner.genotypes:
        return {}
    levels = np.percentile(ensemble.training.reference_matrix, JOINT_PERCENTILES, axis=0)
    return joint_effect(lead.sums(levels - levels[0]))


def _map(dim: str, block: Block) -> Variables:
    if not (markers := block.markers):
        return {}
    return labelled(dim, chromosome=markers.chromosome, position=markers.position, counted_allele=markers.counted)


def _fit(fit: Fit, problem: Problem) -> Variables:
    terms, trace = len(problem.terms), fit.projection.unit**2 * fit.solution.residual_trace
    coef_sd = np.full(len(fit.coef), np.nan)
    coef_sd[fit.projection.estimable] = np.sqrt(fit.coef_covariance.diagonal())
    elbo = np.nanmax(fit.start_bounds)
    return (
        labelled("term", term=problem.terms, coef=fit.coef[:terms], coef_sd=coef_sd[:terms])
        | labelled((), residual_variance=fit.residual_variance, elbo=elbo, converged=fit.solution.converged)
        | labelled("iteration", iteration=_from_one(trace), residual_trace=trace)
        | labelled("start", start=_from_one(fit.start_bounds), start_elbo=fit.start_bounds)
    )


def _predictions(fit: Fit, rows: Rows, learners: Sequence[Variables]) -> Variables:
    """From the learners' contributions, which saves a pass over their features."""
    terms = len(rows.ensemble.training.terms)

    def of_covariates(sample: Sample) -> Floats:
        return sample.fixed[:, :terms] @ fit.coef[:terms]

    prediction = rows.each(of_covariates) + sum(learner["contribution"].values for learner in learners)
    found = labelled("row", row=rows.labels, observed=rows.each(lambda sample: sample.outcome), prediction=prediction)
    if rows.new:
        prediction = of_covariates(rows.new) + sum(learner["new_contribution"].values for learner in learners)
        found |= labelled("new_row", new_row=rows.ensemble.new_rows[0].rows, new_prediction=prediction)
    return found


def _learner(posterior: Posterior, rows: Rows) -> Variables:
    learner, options = posterior.learner, posterior.learner.stated.options
    dim = "own_feature" if options.features else "feature"
    found = labelled(dim, **posterior.by_feature())
    if options.features and isinstance(learner, FeatureLearner):
        found |= labelled(dim, own_feature=list(learner.block.names)) | _map(dim, learner.block)
    found |= labelled("row", contribution=rows.each(posterior.contribution))
    if rows.new:
        found |= labelled("new_row", new_contribution=posterior.contribution(rows.new))
    if isinstance(posterior, Flat):
        return found
    if (variance := posterior.effect_variance) is not None:
        found |= labelled(dim if np.ndim(variance) else (), effect_variance=variance)
    if options.model == "blup":
        found |= labelled("row", contribution_sd=rows.each(posterior.contribution_sd))
    if options.keep_inverse:
        found |= labelled("row2", row2=rows.labels) | labelled(("row", "row2"), kernel_inverse=_inverse(learner, rows))
    return found


def _inverse(learner: Learner, rows: Rows) -> Floats:
    """NaN for a row whose features have gaps."""
    parts = rows.ensemble.table_rows
    kernel = np.block([[learner.between(one, other) for other in parts] for one in parts])
    kernel = kernel[np.ix_(rows.as_written, rows.as_written)]
    known = np.ix_(*[np.isfinite(kernel.diagonal())] * 2)
    kernel[known] = linalg.pinvh(kernel[known], rtol=SMALLEST_COMPONENT)
    return kernel


def _hyperparameters(ensemble: Ensemble, source: int, choice: Choice) -> Variables:
    sets = [setting[source][1] for setting in ensemble.settings]
    names = [name for name in HYPERPARAMETERS if any(name in values for values in sets)]
    by_set = {name: np.array([values.get(name, np.nan) for values in sets], dtype=float) for name in names}
    used = labelled((), **{name: values[choice.best] for name, values in by_set.items()})
    if choice.metrics is None:
        return used
    return used | labelled("set", **{f"set_{name}": values for name, values in by_set.items()})


def validation_results(rows: Rows, folds: Sequence[Fold], tested: Sequence[tuple[Floats, Choice]]) -> Variables:
    outcome, predictions, choices = rows.observed.outcome, *zip(*tested, strict=True)
    members = [np.append(fold.observed, len(outcome) + fold.unobserved) for fold in folds]
    places = rows.positions
    count = np.bincount(np.concatenate(members), minlength=len(places))
    total = np.bincount(np.concatenate(members), np.concatenate(predictions), minlength=len(places))
    mean = np.divide(total, count, out=np.full(len(places), np.nan), where=count > 0)
    scored = np.flatnonzero(count[: len(outcome)])
    partition = np.full((len(folds), max(1, *map(len, members))), PADDING)
    for listed, fold_rows in zip(partition, members, strict=True):
        listed[: len(fold_rows)] = np.sort(places[fold_rows]) + 1
    found = labelled("row", cv_prediction=mean[rows.as_written], cv_count=count[rows.as_written])
    found |= labelled("fold", fold=_from_one(folds)) | labelled("fold_member", fold_member=_from_one(partition.T))
    found |= labelled(("fold", "fold_member"), cv_partition=partition)
    for metric in ("rmse", "cor"):
        by_fold = [
            accuracy(metric, outcome[fold.observed], predicted[: len(fold.observed)])
            for fold, predicted in zip(folds, predictions, strict=True)
        ]
        found |= labelled((), **{f"cv_{metric}": accuracy(metric, outcome[scored], mean[scored])})
        found |= labelled("fold", **{f"cv_fold_{metric}": by_fold})
    if folds[0].label:
        found |= labelled("fold", fold_label=[fold.label for fold in folds])
    if choices[0].metrics is not None:
        best = [choice.best + 1 for choice in choices]
        found |= labelled("fold", cv_best=best, cv_tune_metric=[choice.metrics[choice.best] for choice in choices])
    return found


def _from_one(items: Sequence[Any] | NDArray[Any]) -> Ints:
    return np.arange(1, len(items) + 1)
