"""A fit of BACKWASH or MOUTHWASH as labelled variables."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from mixfw.numerics.arrays import Floats
from mixfw.numerics.mcmc import Summary
from mixfw.plugin import Problem, Variables, estimate, evidence, variable
from mixfw.plugin.results import Dims
from mixfw_backwash.model.adjustment import Maximum, WashFit
from mixfw_backwash.model.counting import FactorCount
from mixfw_backwash.model.prior import EffectPosterior, tail_means
from mixfw_backwash.model.rotation import standard_errors
from mixfw_backwash.shared_results import (
    by_category,
    sample_variables,
    strongest_sign,
    with_untested,
)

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
    "p_no_factors": ("p-value without factors", "adjusted_p of the same fit without hidden factors"),
    "overall_lfdr": ("Local false discovery rate, any level", "the probability that no level has an effect"),
    "overall_qvalue": ("q-value, any level", "false discovery rate among those whose overall_lfdr is no greater"),
    "component_weight": ("Posterior weight", "posterior probability of the component"),
    "component_mean": ("Posterior mean", "the component's posterior mean, on the scale of the prior"),
    "component_variance": ("Posterior variance", "the component's posterior variance, on the scale of the prior"),
    "loadings": ("Loading", "the factor's effect on the feature"),
    "grid": ("Prior variance", "variance of the prior's component"),
    "grid_mean": ("Prior mean", "mean of the prior's component"),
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
    "n_factors": ("Hidden factors", "number of hidden factors"),
    "variance_share": ("Share of the variance", "share of the residual variance"),
    "permuted_share": ("Share in noise", "share that a factor must exceed, from tables without factors"),
}
"""Each variable's heading in the report, and its meaning."""


def result_dataset(problem: Problem, count: FactorCount, fit: WashFit, without_factors: WashFit) -> xr.Dataset:
    """All the results of one outcome. A feature that was not tested has a score of 0, and NaN elsewhere."""
    rotated, (factors, _, prior_df) = fit.adjustment.rotated, fit.adjustment.noise
    found = by_category([_contrast(fit, without_factors, at) for at in range(len(fit.contrasts))], problem)
    lfdr = fit.overall.posterior.lfdr
    if problem.categories:
        found |= _described("feature", overall_lfdr=lfdr, overall_qvalue=tail_means(lfdr))
    found |= _described("feature", residual_variance=factors.variances)
    found |= _described((), prior_df=prior_df, converged=fit.converged) | _hidden_factors(problem, count, fit)
    factor_part = (factors.scores, factors.loadings) if count.n_factors else None
    found |= sample_variables(problem, rotated, fit.adjustment.estimates, factor_part)
    sign = strongest_sign(np.array([own.shrinkage.posterior.mean * own.scale for own in fit.contrasts]))
    coords = {
        "feature": problem.feature_names,
        "row": problem.rows,
        "factor": ("factor", 1 + np.arange(count.n_factors), {"per_fit": "their signs and order are arbitrary"}),
        "component": ("component", 1 + np.arange(found["grid"].shape[-1]), {"per_fit": "the grid follows the data"}),
        "principal_component": 1 + np.arange(len(count.shares)),
    }
    return xr.Dataset(with_untested(evidence(1 - lfdr, sign, ties_by="effect") | found, rotated.tested), coords)


def _described(dims: Dims, **arrays: ArrayLike) -> Variables:
    return {name: variable(dims, array, MEANINGS[name][1], label=MEANINGS[name][0]) for name, array in arrays.items()}


def _contrast(fit: WashFit, without_factors: WashFit, contrast: int) -> Variables:
    """All that belongs to one contrast, over the tested features."""
    adjustment, own, plain = fit.adjustment, fit.contrasts[contrast], without_factors.contrasts[contrast]
    rotated, prior = adjustment.rotated, own.shrinkage.prior
    errors = standard_errors(rotated.covariance)[contrast] * np.sqrt(adjustment.noise.factors.variances)
    found = _posterior(own.shrinkage.posterior, own.scale)
    found |= _described("feature", ols=rotated.ols[contrast], ols_se=errors)
    found["ols_se"].attrs |= {"role": "se", "of": "ols"}
    found |= estimate("adjusted", "feature", own.adjusted, MEANINGS["adjusted"][1], label=MEANINGS["adjusted"][0])
    found |= _described("feature", lfdr_no_factors=plain.shrinkage.posterior.lfdr, p_no_factors=plain.adjusted.p)
    found["p_no_factors"].attrs["pool"] = "median"
    found |= _described("component", grid=prior.variances, grid_mean=prior.means, prior_weight=prior.weights)
    found |= _described("factor", confounding=adjustment.confounding[contrast])
    share = 1 - 1 / adjustment.inflations[contrast]
    found |= _described((), pi0=prior.null_share, inflation=own.inflation, confounded_share=share)
    return found | (_maximum(adjustment.maxima[contrast]) if adjustment.maxima else {})


def _posterior(posterior: EffectPosterior, scale: Floats) -> Variables:
    mirrored = posterior.mirrored()
    summaries = posterior.mean, posterior.sd, posterior.lower_limit(), 0 - mirrored.lower_limit()
    meaning = "posterior mean change in the feature per unit of the outcome"
    found = estimate("effect", "feature", Summary(*(scale * own for own in summaries)), meaning, label="Effect")
    lfdr, negative, positive = posterior.lfdr, posterior.prob_negative, mirrored.prob_negative
    lfsr = np.minimum(lfdr + np.minimum(negative, positive), 1)
    found |= _described("feature", lfdr=lfdr, qvalue=tail_means(lfdr), lfsr=lfsr, svalue=tail_means(lfsr))
    found |= _described("feature", prob_negative=negative, prob_positive=positive)
    found |= _described(("feature", "component"), component_weight=posterior.weights, component_mean=posterior.means)
    return found | _described(("feature", "component"), component_variance=posterior.variances)


def _maximum(maximum: Maximum) -> Variables:
    point = maximum.point
    if not maximum.objective.random_confounding:
        return _described((), loglik=point.value)
    return (_described((), phi=point.phi) if point.shift.size else {}) | _described((), elbo=point.value)


def _hidden_factors(problem: Problem, count: FactorCount, fit: WashFit) -> Variables:
    adjustment, factors = fit.adjustment, fit.adjustment.noise.factors
    confounders = adjustment.rotated.rotation.join(adjustment.factor_coefficients, factors.scores)
    found = _described(("row", "factor"), confounders=confounders)
    found["confounders"].attrs |= {} if problem.id is None else {"id": problem.id}
    found |= _described(("feature", "factor"), loadings=factors.loadings) | _described((), n_factors=count.n_factors)
    found |= _described("principal_component", variance_share=count.shares)
    return found if count.to_beat is None else found | _described("principal_component", permuted_share=count.to_beat)
