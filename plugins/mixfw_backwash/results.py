"""A fit as labelled variables."""

import json

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from mixfw.numerics.arrays import Bools, Floats
from mixfw.numerics.mcmc import Summary
from mixfw.plugin import Problem, Variables, estimate, evidence, variable
from mixfw.plugin.results import Dims
from mixfw_backwash.model.prior import tail_means
from mixfw_backwash.model.rotation import FactorCount, RotatedFeatures
from mixfw_backwash.model.search import WashFit

MEANINGS = {
    "ols": ("Least-squares estimate", "least-squares estimate, without the confounders"),
    "ols_se": ("Standard error", "standard error of ols from residual_variance, without inflation"),
    "adjusted": ("Adjusted estimate", "ols less the confounding, not shrunk"),
    "residual_variance": ("Residual variance", "variance of the feature's noise, as used"),
    "lfdr": ("Local false discovery rate", "local false discovery rate: the probability that the effect is zero"),
    "qvalue": ("q-value", "false discovery rate among the features whose lfdr is no greater"),
    "lfsr": ("Local false sign rate", "local false sign rate: the probability that the likelier sign is wrong"),
    "svalue": ("s-value", "false sign rate among the features whose lfsr is no greater"),
    "prob_negative": ("Probability of a negative effect", "probability that the effect is negative"),
    "prob_positive": ("Probability of a positive effect", "probability that the effect is positive"),
    "lfdr_no_factors": ("Local false discovery rate without factors", "lfdr of the same fit without hidden factors"),
    "component_weight": ("Posterior weight", "posterior probability of the component"),
    "component_mean": ("Posterior mean", "the component's posterior mean of effect / ols_se^se_power"),
    "component_variance": ("Posterior variance", "the component's posterior variance of effect / ols_se^se_power"),
    "loadings": ("Loading", "the factor's effect on the feature"),
    "tested": ("Tested", "whether the feature was fitted, and not set aside"),
    "grid": ("Prior variance", "variance of the prior's component"),
    "prior_weight": ("Prior weight", "weight of the prior's component"),
    "pi0": ("Share of null effects", "share of the effects that are zero"),
    "inflation": ("Variance inflation", "common factor of the sampling variances"),
    "prior_df": ("Prior degrees of freedom", "degrees of freedom of the variances' prior; 0 without shrinkage"),
    "converged": ("Converged", "whether the search met its stopping rule"),
    "loglik": ("Penalised log-likelihood", "penalised log-likelihood of the estimates"),
    "phi": ("Prior SD of the confounding", "prior standard deviation of the confounding"),
    "elbo": ("Evidence lower bound", "penalised evidence lower bound"),
    "confounders": ("Hidden factor", "the estimated hidden factor"),
    "confounding": ("Confounding", "the factor's coordinate along the outcome"),
    "confounded_share": ("R² of the outcome on the factors", "R² of the outcome on the factors, after covariates"),
    "outcome_value": ("Outcome", "the outcome as it was coded"),
    "n_factors": ("Hidden factors", "number of hidden factors"),
    "variance_share": ("Share of the variance", "share of the residual variance"),
    "permuted_share": ("Share after permutation", "permuted share that a factor must exceed"),
}
"""Each variable's heading in the report, and its meaning."""


def over_all_features(values: Floats, tested: Bools, gap: float = np.nan) -> Floats:
    """Extend an array over the tested features to all the features, with `gap` for each untested one."""
    extended = np.full((len(tested), *values.shape[1:]), gap, dtype=float)
    extended[tested] = values
    return extended


def result_dataset(
    problem: Problem, rotated: RotatedFeatures, count: FactorCount, fit: WashFit, without_factors: WashFit
) -> xr.Dataset:
    """All the results of one outcome. A feature that was not tested has a score of 0, and NaN elsewhere."""
    tested, by_feature = rotated.tested, _by_tested_feature(rotated, fit, without_factors)
    score, sign = 1 - fit.posterior.lfdr, np.sign(by_feature["effect"].values)
    found = evidence(over_all_features(score, tested, 0), over_all_features(sign, tested, 0))
    for name, array in by_feature.items():
        found[name] = xr.Variable(array.dims, over_all_features(array.values, tested), array.attrs)
    found |= _described("feature", tested=tested) | _prior(fit) | _hidden_factors(problem, rotated, count, fit)
    coords = {
        "feature": problem.feature_names,
        "row": problem.rows,
        "factor": ("factor", 1 + np.arange(count.n_factors), {"per_fit": "their signs and order are arbitrary"}),
        "component": ("component", 1 + np.arange(len(fit.objective.grid)), {"per_fit": "the grid follows the data"}),
        "principal_component": 1 + np.arange(len(count.shares)),
    }
    return xr.Dataset(found, coords)


def _described(dims: Dims, **arrays: ArrayLike) -> Variables:
    return {name: variable(dims, array, MEANINGS[name][1], label=MEANINGS[name][0]) for name, array in arrays.items()}


def _by_tested_feature(rotated: RotatedFeatures, fit: WashFit, without_factors: WashFit) -> Variables:
    posterior, mirrored = fit.posterior, fit.posterior.mirrored()
    summaries = posterior.mean, posterior.sd, posterior.lower_limit(), 0 - mirrored.lower_limit()
    effect = Summary(*(fit.scale * summary for summary in summaries))
    meaning = "posterior mean change in the feature per unit of the outcome"
    found = estimate("effect", "feature", effect, meaning, label="Effect")
    found |= _described("feature", ols=rotated.ols, ols_se=fit.errors, adjusted=fit.scale * fit.adjusted)
    found["ols_se"].attrs |= {"role": "se", "of": "ols"}
    found |= _described("feature", residual_variance=fit.factors.variances)
    lfdr, negative, positive = posterior.lfdr, posterior.prob_negative, mirrored.prob_negative
    lfsr = np.minimum(lfdr + np.minimum(negative, positive), 1)
    found |= _described("feature", lfdr=lfdr, qvalue=tail_means(lfdr), lfsr=lfsr, svalue=tail_means(lfsr))
    found |= _described("feature", prob_negative=negative, prob_positive=positive)
    found |= _described("feature", lfdr_no_factors=without_factors.posterior.lfdr)
    found |= _described(("feature", "component"), component_weight=posterior.weights, component_mean=posterior.means)
    found |= _described(("feature", "component"), component_variance=posterior.variances)
    return found | _described(("feature", "factor"), loadings=fit.factors.loadings)


def _prior(fit: WashFit) -> Variables:
    point, inflation = fit.point, float(fit.point.inflation)
    found = _described("component", grid=fit.objective.grid, prior_weight=point.weights)
    found |= _described((), pi0=fit.null_share, inflation=inflation, prior_df=fit.prior_df, converged=fit.converged)
    if not fit.objective.random_confounding:
        return found | _described((), loglik=point.value)
    if point.shift.size:
        found |= _described((), phi=point.phi)
    return found | _described((), elbo=point.value)


def _hidden_factors(problem: Problem, rotated: RotatedFeatures, count: FactorCount, fit: WashFit) -> Variables:
    outcome = problem.outcome
    found = _described(("row", "factor"), confounders=rotated.rotation.join(fit.confounding, fit.factors.scores))
    found["confounders"].attrs |= {} if problem.id is None else {"id": problem.id}
    found |= _described("factor", confounding=fit.confounding) | _described("row", outcome_value=outcome.values.copy())
    levels = json.dumps(outcome.levels or [], ensure_ascii=False)
    found["outcome_value"].attrs |= {"column": outcome.name, "levels": levels}
    found |= _described((), confounded_share=fit.confounded_share, n_factors=count.n_factors)
    found |= _described("principal_component", variance_share=count.shares)
    return found if count.to_beat is None else found | _described("principal_component", permuted_share=count.to_beat)
