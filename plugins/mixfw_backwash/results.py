"""A fit as labelled results."""

import json
from typing import Any

import numpy as np
import xarray as xr

from mixfw.numerics.arrays import Bools, Floats
from mixfw.numerics.mcmc import Summary
from mixfw.plugin import Problem, Variables, estimate, evidence, variable
from mixfw_backwash.model.prior import tail_means
from mixfw_backwash.model.rotation import Dimension, Sample
from mixfw_backwash.model.search import Fit


def over_all_features(values: Floats, tested: Bools, gap: float = np.nan) -> Floats:
    spread = np.full((len(tested), *values.shape[1:]), gap, dtype=float)
    spread[tested] = values
    return spread


def labelled(problem: Problem, sample: Sample, dimension: Dimension, fit: Fit, without_factors: Fit) -> xr.Dataset:
    by_feature = _effects(sample, fit) | _probabilities(fit, without_factors) | _by_component_or_factor(fit)
    score = over_all_features(1 - fit.posterior.lfdr, sample.tested, 0)
    sign = over_all_features(np.sign(by_feature["effect"].values), sample.tested, 0)
    variables = {
        **evidence(score, sign),
        **{
            name: xr.Variable(array.dims, over_all_features(array.values, sample.tested), array.attrs)
            for name, array in by_feature.items()
        },
        "tested": variable("feature", sample.tested, "whether the feature was fitted, and not set aside"),
        **_prior(fit),
        **_confounders(problem, sample, fit),
        **_dimension(dimension),
    }
    coords = {
        "feature": problem.feature_names,
        "row": problem.rows,
        "factor": ("factor", 1 + np.arange(dimension.n_factors), {"per_fit": "their signs and order are arbitrary"}),
        "component": ("component", 1 + np.arange(len(fit.model.grid)), {"per_fit": "the grid follows the data"}),
        "principal_component": 1 + np.arange(len(dimension.shares)),
    }
    return xr.Dataset(variables, coords)


def _effects(sample: Sample, fit: Fit) -> Variables:
    posterior = fit.posterior
    summaries = posterior.mean, posterior.sd, posterior.lower_limit(), 0 - posterior.mirrored().lower_limit()
    effect = Summary(*(fit.scale * summary for summary in summaries))
    return {
        **estimate("effect", "feature", effect, "posterior mean change in the feature per unit of the outcome"),
        "ols": variable("feature", sample.ols, "least-squares estimate, without the confounders"),
        "ols_se": variable(
            "feature",
            fit.errors,
            "standard error of ols from residual_variance, without inflation",
            role="se",
            of="ols",
        ),
        "adjusted": variable("feature", fit.scale * fit.adjusted, "ols less the confounding, not shrunk"),
        "residual_variance": variable("feature", fit.factors.variances, "variance of the feature's noise, as used"),
    }


def _probabilities(fit: Fit, without_factors: Fit) -> Variables:
    lfdr, negative, positive = fit.posterior.lfdr, fit.posterior.prob_negative, fit.posterior.mirrored().prob_negative
    lfsr = np.minimum(lfdr + np.minimum(negative, positive), 1)
    described = {
        "lfdr": (lfdr, "local false discovery rate: the probability that the effect is zero"),
        "qvalue": (tail_means(lfdr), "false discovery rate among the features whose lfdr is no greater"),
        "lfsr": (lfsr, "local false sign rate: the probability that the likelier sign is wrong"),
        "svalue": (tail_means(lfsr), "false sign rate among the features whose lfsr is no greater"),
        "prob_negative": (negative, "probability that the effect is negative"),
        "prob_positive": (positive, "probability that the effect is positive"),
        "lfdr_no_factors": (without_factors.posterior.lfdr, "lfdr of the same fit without hidden factors"),
    }
    return {name: variable("feature", values, meaning) for name, (values, meaning) in described.items()}


def _by_component_or_factor(fit: Fit) -> Variables:
    dims, posterior, what = ("feature", "component"), fit.posterior, "of effect / ols_se^se_power"
    return {
        "component_weight": variable(dims, posterior.weights, "posterior probability of the component"),
        "component_mean": variable(dims, posterior.means, f"the component's posterior mean {what}"),
        "component_variance": variable(dims, posterior.variances, f"the component's posterior variance {what}"),
        "loadings": variable(("feature", "factor"), fit.factors.loadings, "the factor's effect on the feature"),
    }


def _prior(fit: Fit) -> Variables:
    model, point = fit.model, fit.point
    variables = {
        "grid": variable("component", model.grid, "variance of the prior's component"),
        "prior_weight": variable("component", point.weights, "weight of the prior's component"),
        "pi0": variable((), point.weights[model.grid == 0].item(), "share of the effects that are zero"),
        "inflation": variable((), float(point.inflation), "common factor of the sampling variances"),
        "prior_df": variable((), fit.prior_df, "degrees of freedom of the variances' prior; 0 without shrinkage"),
        "converged": variable((), fit.converged, "whether the search met its stopping rule"),
    }
    if not model.random_confounding:
        return variables | {"loglik": variable((), point.value, "penalised log-likelihood of the estimates")}
    if point.shift.size:
        variables["phi"] = variable((), point.phi, "prior standard deviation of the confounding")
    return variables | {"elbo": variable((), point.value, "penalised evidence lower bound")}


def _confounders(problem: Problem, sample: Sample, fit: Fit) -> Variables:
    outcome, confounding = problem.outcome, fit.confounding
    confounders = sample.rotation.join(confounding, fit.factors.scores)
    key: dict[str, Any] = {} if problem.id is None else {"id": problem.id}
    coding: dict[str, Any] = {"column": outcome.name, "levels": json.dumps(outcome.levels or [], ensure_ascii=False)}
    return {
        "confounders": variable(("row", "factor"), confounders, "the estimated hidden factor", **key),
        "confounding": variable("factor", confounding, "the factor's coordinate along the outcome"),
        "confounded_share": variable((), fit.confounded_share, "R² of the outcome on the factors, after covariates"),
        "outcome_value": variable("row", outcome.values.copy(), "the outcome as it was coded", **coding),
    }


def _dimension(dimension: Dimension) -> Variables:
    dim = "principal_component"
    variables = {
        "n_factors": variable((), dimension.n_factors, "number of hidden factors"),
        "variance_share": variable(dim, dimension.shares, "share of the residual variance"),
    }
    if dimension.to_beat is not None:
        variables["permuted_share"] = variable(dim, dimension.to_beat, "permuted share that a factor must exceed")
    return variables
