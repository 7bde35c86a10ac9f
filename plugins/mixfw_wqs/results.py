"""The estimates of the three methods as labelled variables.

Arrays of the holdout always have the dimensions `category` and `stratum`. `holdout_result` drops the unused ones.
"""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import xarray as xr

from mixfw.numerics.arrays import Bools, Floats
from mixfw.numerics.mcmc import Convergence, Summary
from mixfw.numerics.wald import Estimate
from mixfw.plugin import OUTCOME_SCALE, Problem, Variables, estimate, evidence, joint_effect, ratio_of, variable
from mixfw.plugin.helpers import scoring_variables
from mixfw.plugin.results import CHAIN, DRAW, chain_diagnostics, penalty_flag
from mixfw_wqs.model import posterior
from mixfw_wqs.model.holdout import FALSE_POSITIVE_RATES, PooledIndices, one_sided_p
from mixfw_wqs.model.sample import ScoredProblem
from mixfw_wqs.model.validation import LEVEL, DescriptiveFit, ZeroModel

DIRECTIONS = {1: "positive", -1: "negative"}
INDEX = ("direction", "category", "stratum")
AXES = {dim: {"label": dim.capitalize()} for dim in (*INDEX, "time")}
AXES["modifier_term"] = {"label": "Modifier", "role": "terms"}
WEIGHT, SLOPE = "the feature's share of the index", "slope of the index"
TOTAL = "effect of a rise of one in every score"
COEF, SIGMA = "coefficient of a covariate", "residual standard deviation"


def holdout_result(
    scored: ScoredProblem, pooled: PooledIndices, zero_model: ZeroModel | None = None, further: Variables | None = None
) -> xr.Dataset:
    """The weights, slopes and coefficients of a repeated holdout, with any `further` variables added or replaced."""
    problem, by = scored.problem, scored.by
    variables = (
        _weights(pooled) | _slopes(pooled, zero_model, problem.family.scale) | _rest_of_model(pooled, zero_model)
    )
    variables |= scoring_variables(scored.sample.scores, scored.cuts) | (further or {})
    axes = {
        "feature": problem.feature_names,
        "direction": [DIRECTIONS[sign] for sign in pooled.ensemble.directions],
        "category": list(problem.categories) or None,
        "stratum": list(by.levels or ()) if by and scored.stratified else None,
        "modifier_term": by.terms if by else None,
        "term": scored.sample.regression.terms,
        "row": problem.rows,
        "false_positive_rate": FALSE_POSITIVE_RATES,
    }
    unused = {dim: 0 for dim, values in axes.items() if values is None}
    result = xr.Dataset({name: array.isel(unused, missing_dims="ignore") for name, array in variables.items()})
    return result.assign_coords({dim: (dim, axes[dim], AXES.get(dim)) for dim in axes if dim in result.dims})


def _weights(pooled: PooledIndices) -> Variables:
    sample, learned = pooled.sample, [split.learned for split in pooled.splits]
    exists = np.where(pooled.ensemble.present, 1, np.nan)[..., None]
    empty = exists * np.mean([own.empty_share for own in learned], axis=0)
    failed = np.mean([own.unconverged_share for own in learned])
    index = exists * np.sum(pooled.weight @ sample.scores.T * sample.factors.T[: sample.n_strata], axis=2)
    weight, split_weight = exists[..., None] * pooled.weight, exists[..., None] * pooled.split_weight
    return {
        "weight": variable((*INDEX, "feature"), weight, WEIGHT, label="Weight"),
        "split_weight": variable(("split", *INDEX, "feature"), split_weight, "weight in one split"),
        "empty_share": variable(INDEX, empty, "share of fits without signal", label="Empty fits"),
        "unconverged_share": variable((), failed, "share of fits that did not converge", label="Unconverged fits"),
        "exposure_index": variable(("direction", "category", "row"), index, "the index under the averaged weights"),
    }


def _slopes(pooled: PooledIndices, zero_model: ZeroModel | None, scale: str) -> Variables:
    sample, slopes, about_net = pooled.sample, pooled.slopes, "the feature's slope, summed over the indices"
    beta = slopes[:, :, : sample.n_strata]
    total = pooled.combine(np.sum(beta * pooled.ensemble.present[..., None, None], axis=0))
    variables = {
        **estimate("beta", INDEX, pooled.combine(beta), SLOPE, label="Slope", scale=scale),
        **estimate("beta_total", INDEX[1:], total, TOTAL, label="Total effect", scale=scale),
        "split_beta": variable(("split", *INDEX), pooled.in_each_split(beta), "beta in one split"),
        "net": variable(("category", "feature"), pooled.net(), about_net, label="Net slope"),
        **_supported(pooled.is_supported(), "whether any index has a clear effect"),
    }
    # A count part's slope is no ratio of rates, and one from the rows that chose the weights is inflated.
    if not zero_model and pooled.holds_rows_out:
        variables |= _ratios(variables, "beta", "beta_total")
    if sample.n_slopes > 1:
        changes = pooled.combine(slopes[:, :, 1:] - sample.stratified * slopes[:, :, :1])
        meaning = "the slope's change per unit, or from the first level"
        variables |= estimate("interaction", (*INDEX[:2], "modifier_term"), changes, meaning, label="Change in slope")
    if zero_model == "full":
        zero_beta = pooled.combine(pooled.zero_slopes[:, :, : sample.n_strata])
        meaning = "slope of the index in the log odds of an added zero"
        variables |= estimate("zero_beta", INDEX, zero_beta, meaning, label="Zero-part slope")
    return variables


def _ratios(variables: Variables, *names: str) -> Variables:
    """The ratios of those of the named estimates that are logarithms of ratios."""
    found: Variables = {}
    for name in names:
        if variables[name].attrs["scale"] != OUTCOME_SCALE:
            found |= ratio_of(name, variables)
    return found


def _rest_of_model(pooled: PooledIndices, zero_model: ZeroModel | None) -> Variables:
    terms, dims = pooled.terms[: pooled.sample.n_categories], ("category", "term")
    aic = np.mean([fit.aic for fit in pooled.fits])
    variables = {
        **estimate("coef", dims, pooled.combine(terms), "coefficient in the validation model", label="Coefficient"),
        "split_coef": variable(("split", *dims), pooled.in_each_split(terms), "coef in one split"),
        "aic": variable((), aic, "mean AIC of the validation models", label="AIC"),
        **penalty_flag(pooled.penalized),
    }
    if zero_model:
        zero_coef, meaning = pooled.combine(pooled.terms[-1]), "coefficient in the log odds of an added zero"
        variables |= estimate("zero_coef", "term", zero_coef, meaning, label="Zero-part coefficient")
    if "dispersion" in pooled.sample.regression.roles:
        theta = np.exp(np.mean([fit.log_theta for fit in pooled.fits]))  # one split at the cap would swamp a plain mean
        meaning = "the negative binomial's theta: the geometric mean over splits"
        variables["theta"] = variable((), theta, meaning, label="Theta")
    if curves := [split.roc for split in pooled.splits if split.roc is not None]:
        roc = np.mean(curves, axis=0)
        variables["roc"] = variable("false_positive_rate", roc, "true positive rate on the validation rows")
        variables["auc"] = variable((), np.trapezoid(roc, FALSE_POSITIVE_RATES), "area under `roc`", label="AUC")
    return variables


def _supported(is_clear: bool, meaning: str) -> Variables:
    return {"supported": variable((), is_clear, meaning, label="Clear effect")}


def descriptive_variables(scored: ScoredProblem, fit: DescriptiveFit, present: Bools) -> Variables:
    """Each row's values in the fit to all rows. `present` (direction, category) says which indices exist."""
    by_row, adjusted = ("category", "row"), np.where(present[..., None], fit.adjusted, np.nan)
    variables = {
        "fitted": variable(by_row, fit.fitted, "mean outcome, in a fit to all rows with these weights"),
        "residual": variable(by_row, fit.residual, "the outcome less `fitted`"),
        "adjusted_outcome": variable(("direction", *by_row), adjusted, "the outcome, adjusted for all but the index"),
    }
    if fit.dispersion is not None:
        meaning = "Pearson's statistic per degree of freedom"
        variables["dispersion"] = variable((), fit.dispersion, meaning, label="Dispersion")
    if scored.stratified and scored.by:
        strata = np.array(scored.by.levels)[scored.by.values.astype(int)]
        variables["row_stratum"] = variable("row", strata, "the row's stratum")
    return variables


def opposed_variable(opposed: Bools | None, meaning: str = "clearly acts against the index's direction") -> Variables:
    """`opposed`, unless the rows were too few to tell."""
    return {} if opposed is None else {"opposed": variable("feature", opposed, meaning, label="Opposed")}


def permutation_variables(observed: Floats, permuted: Floats, statistic: str) -> Variables:
    """The permutation test, whose p-values and `supported` replace the holdout's. `statistic` names what it tests."""
    p, meaning = one_sided_p(observed, permuted), "one-sided p-value, by permutation"
    return {
        "beta_p": variable(INDEX, p[None, None], meaning, role="p", of="beta"),
        "beta_total_p": variable("stratum", p, meaning, role="p", of="beta_total"),
        **_supported(bool(np.any(p < LEVEL)), "whether the permutation test finds an effect"),
        "statistic": variable("stratum", observed, f"the index's {statistic}, in its direction", label="Statistic"),
        "permuted_statistic": variable(("permutation", "stratum"), permuted, "statistic in one permutation"),
    }


def lagged_result(problem: Problem, by_time: Sequence[xr.Dataset], lag_effect: Estimate, knots: int) -> xr.Dataset:
    """The `holdout_result` of each time, joined along the dimension `time`, with the lag effect."""
    times, when = np.unique(problem.inputs["time"][0].values, return_inverse=True)
    index = np.empty((1, problem.n_rows))
    for place, part in enumerate(by_time):
        index[:, when == place] = part["exposure_index"]
    parts = [part.drop_dims("row").drop_vars("penalized", errors="ignore") for part in by_time]
    result = xr.concat(parts, "time", data_vars="all", join="exact")
    result.update(penalty_flag(any("penalized" in part for part in by_time)))
    result = result.transpose("split", "direction", "time", ...)
    result.coords["time"] = "time", times if (times % 1).any() else times.astype(int), AXES["time"]
    result.coords["row"] = problem.rows
    result["supported"] = result["supported"].any(keep_attrs=True)
    result["exposure_index"] = variable(("direction", "row"), index, "the index under its time's mean weights")
    meaning = "rise in the index per sd of the outcome"
    return result.assign(estimate("lag_effect", "time", lag_effect, meaning, label="Lag effect", knots=knots))


def with_evidence(result: xr.Dataset, problem: Problem) -> xr.Dataset:
    """A holdout's result with `score`, `sign` and the family. Net slopes add over times, sizes over categories."""
    net, weight = result["net"].sum("time") if "time" in result.dims else result["net"], result["weight"]
    size = abs(net).sum("category") if "category" in net.dims else abs(net)
    score = size / size.sum() if size.any() else weight.mean([dim for dim in weight.dims if dim != "feature"])
    sign = np.zeros(len(size)) if "category" in net.dims else np.sign(net)
    return result.assign(evidence(score, sign)).assign_attrs(family=str(problem.family))


def posterior_result(
    scored: ScoredProblem, target: posterior.IndexPosterior, draws: posterior.IndexDraws, side: int
) -> xr.Dataset:
    """The summaries and diagnostics of `bwqs`. `side` is the sign that the prior keeps the slope to, or 0."""
    problem, sample = scored.problem, scored.sample
    beta, weight, coef, sigma = map(Summary.of, draws)
    parameters = draws.by_parameter(problem.feature_names, sample)
    convergence, waic = Convergence.of(parameters.values()), posterior.waic(sample, draws)
    joint = Summary.of(draws.beta[..., None] * draws.weight @ scored.joint_steps().T)
    converged = posterior.has_converged(convergence)
    variables = {
        **evidence(weight.value, np.full(len(problem.features), np.sign(beta.value))),
        **_supported(posterior.is_clear(beta, side), "whether the index has a clear effect"),
        **estimate("beta", (), beta, SLOPE, label="Slope", scale=problem.family.scale),
        **estimate("weight", "feature", weight, WEIGHT, label="Weight"),
        **estimate("coef", "term", coef, COEF, label="Coefficient"),
        **(estimate("sigma", (), sigma, SIGMA, label="Residual SD") if sample.linear else {}),
        **joint_effect(joint, problem.family.scale),
        "waic": variable((), waic, "widely applicable information criterion, as a deviance", label="WAIC"),
        "exposure_index": variable("row", sample.scores @ weight.value, "the index under the mean weights"),
        **scoring_variables(sample.scores, scored.cuts),
        **chain_diagnostics(convergence),
        "converged": variable((), converged, "whether the chains have converged"),
        **penalty_flag(target.penalized),
    }
    variables |= _ratios(variables, "beta")
    if sample.sampling.robust:
        meaning = "the slope's robust variance over the model's, by which the log likelihood was divided"
        variables["variance_ratio"] = variable((), target.variance_ratio, meaning, label="Variance ratio")
    axes = {"feature": problem.feature_names, "term": problem.terms, "row": problem.rows, "parameter": list(parameters)}
    return xr.Dataset(variables, axes, {"family": str(problem.family)})


def draws_result(draws: posterior.IndexDraws, with_sigma: bool) -> xr.Dataset:
    """The child `posterior` of `bwqs`: every kept draw."""
    variables = {
        "beta": variable((CHAIN, DRAW), draws.beta, SLOPE),
        "weight": variable((CHAIN, DRAW, "feature"), draws.weight, WEIGHT),
        "coef": variable((CHAIN, DRAW, "term"), draws.coef, COEF),
        **({"sigma": variable((CHAIN, DRAW), draws.sigma, SIGMA)} if with_sigma else {}),
    }
    return xr.Dataset(variables, {CHAIN: np.arange(len(draws.beta)), DRAW: np.arange(draws.beta.shape[1])})


def slices(result: xr.Dataset, dims: Sequence[str], name: str = "beta") -> Iterator[tuple[dict[str, str], xr.Dataset]]:
    """Each combination of labels along the `dims` present, with the result there, if `name` has a value there."""
    present = [dim for dim in dims if dim in result[name].dims]
    for combination in product(*(result[dim].values.tolist() for dim in present)):
        labels = dict(zip(present, combination, strict=True))
        if (part := result.sel(labels))[name].notnull().any():
            yield labels, part
