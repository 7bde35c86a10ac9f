"""The elastic net as the core sees it: capabilities, checks on the data, and fits."""

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

import numpy as np
import xarray as xr

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.designs import codes
from mixfw.numerics.regression import GlmRegression
from mixfw.plugin import Capabilities, Context, InputError, Method, Plot, Problem, at_key
from mixfw.plugin.helpers import named_columns
from mixfw_baselines import plots, results, text
from mixfw_baselines.model.tuning import TunedPath, at_penalty, cross_validated, rough_evidence
from mixfw_baselines.options import FEWEST_FOLDS, ElasticNetOptions


class ElasticNet(ElasticNetOptions, Method):
    """The elastic net: all features in one penalised regression, with the covariates unpenalised."""

    use = "elastic_net"
    drafted_for: ClassVar = {"many features": {}}
    citations = (
        "Zou H, Hastie T (2005). Regularization and variable selection via the elastic net. "
        "Journal of the Royal Statistical Society, Series B 67(2), 301-320.",
        "Friedman J, Hastie T, Tibshirani R (2010). Regularization paths for generalized linear models via "
        "coordinate descent. Journal of Statistical Software 33(1), 1-22.",
    )

    def capabilities(self) -> Capabilities:
        families = ("gaussian", "binomial", "poisson", "survival")
        return Capabilities(
            "weight", families, honours=("weights", "offset", "cluster", "entry"), constant_features=True, claim="kept"
        )

    def default_rule(self) -> str:
        return "nonzero"

    def inputs(self) -> Mapping[str, Sequence[str]]:
        return named_columns(folds=self.folds)

    def check(self, problem: Problem) -> None:
        if isinstance(self.penalty, str):
            with at_key("folds"):
                self._check_folds(problem)
        elif self.folds != ElasticNet.model_fields["folds"].default:
            raise InputError("a `penalty` given as a number needs no folds. Remove one of the two.", "folds")
        elif problem.cluster:
            raise InputError(
                "clusters only shape the folds, and a `penalty` given as a number needs none. "
                "Leave `penalty` out, or add `ignore: [cluster]`.",
                "penalty",
            )

    def fit(self, problem: Problem, ctx: Context) -> xr.Dataset:
        for message in text.about_separation(problem.regression()):
            ctx.warn(message)
        tuned = self._tuned(problem, ctx)
        if not tuned.converged:
            ctx.warn("Some fits along the path did not converge. Lower `mixing`, or remove near copies of features.")
        at_end = tuned.curve and tuned.curve.minimum == len(tuned.path.penalties) - 1
        if at_end and len(problem.features) > problem.n_rows:
            ctx.warn("The deviance is still falling at the smallest penalty tried. Try a smaller one as `penalty`.")
        return results.net_result(tuned, problem)

    def rough_scores(self, problem: Problem, ctx: Context) -> Floats:
        return rough_evidence(problem.regression(), _terms(problem), self.mixing)[len(problem.terms) - 1 :]

    def rough_text(self) -> str:
        return "the size of the feature's standardised coefficient plus that of its gradient, at one fixed penalty"

    def predict_held_out(self, training: Problem, held_out: Problem, ctx: Context) -> Floats | None:
        new = held_out.regression()
        if not isinstance(new, GlmRegression):
            return None
        tuned = self._tuned(training, ctx)
        return new.distribution.mean([tuned.path.predict(_terms(held_out))[:, tuned.step] + new.offset])

    def methods_text(self, problem: Problem) -> str:
        return text.net_methods(self, problem)

    def findings(self, result: xr.DataTree) -> Iterator[str]:
        return text.net_findings(result.to_dataset())

    def plots(self, result: xr.DataTree) -> Iterator[Plot]:
        if result["path_penalty"].count() > 1:
            yield plots.path_plot(result.to_dataset())

    def _tuned(self, problem: Problem, ctx: Context) -> TunedPath:
        regression, terms = problem.regression(), _terms(problem)
        if not isinstance(self.penalty, str):
            return at_penalty(regression, terms, self.mixing, self.penalty)
        folds = self._folds(problem, ctx.rng("folds"))
        return cross_validated(regression, terms, self.mixing, folds, self.penalty == "one_se", ctx)

    def _folds(self, problem: Problem, rng: np.random.Generator) -> Ints:
        if isinstance(self.folds, str):
            return codes(problem.inputs["folds"][0].values)
        sampling, marked = problem.sampling, _events(problem)
        return sampling.assign_folds(self.folds, rng, None if marked is None else sampling.unit_means(marked))

    def _check_folds(self, problem: Problem) -> None:
        sampling = problem.sampling
        parts, kind = sampling.units, sampling.unit_name
        if isinstance(self.folds, str):
            parts, kind = codes(problem.inputs["folds"][0].values), "folds"
            if parts.max() + 1 < FEWEST_FOLDS:
                raise InputError(f"{self.folds} makes only {parts.max() + 1} folds. Give {FEWEST_FOLDS} or more.")
            if sampling.count_divided(parts):
                raise InputError(f"{self.folds} parts the rows of a cluster. Give each cluster one label, or a number.")
        elif self.folds > (count := sampling.n_units):
            raise InputError(f"{self.folds} folds need as many {kind}, and there are {count}. Ask for fewer folds.")
        if (marked := _events(problem)) is None:
            return
        for side in (marked, 1 - marked) if problem.family.has_levels else (marked,):
            if len(np.unique(parts[side > 0])) < 2:
                raise InputError(
                    f"the events (or the rows of one outcome) are all in one of the {kind}, so the fit without it has "
                    "none. Use other folds or more rows, or give `penalty` a number."
                )


def _terms(problem: Problem) -> Floats:
    """(row, term): the covariates without the intercept, then the features. Genotype calls are read by chunks."""
    covariates = len(problem.terms) - 1
    terms = np.empty((covariates + len(problem.features), problem.n_rows))
    terms[:covariates] = problem.design.T[1:]
    for chunk in problem.features.chunks():
        terms[covariates:][chunk] = problem.features.numbers(chunk)
    return terms.T


def _events(problem: Problem) -> Floats | None:
    """1 for the rows that every fit needs some of."""
    if not (problem.family.has_event or problem.family.is_count):
        return None
    return 1.0 * ((problem.event or problem.outcome).values > 0)
