"""The methods text, the findings and the warnings."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from mixfw.plugin import interval_text, labels_of, listing
from mixfw.plugin.helpers import chains_text
from mixfw_bkmr.analysis import Analysis
from mixfw_bkmr.model.inference import ChainRun
from mixfw_bkmr.model.summaries import Readout
from mixfw_bkmr.options import SLAB_DEFAULTS, BkmrOptions, GammaPrior, RPrior

CITATIONS = (
    "Bobb JF, Valeri L, Claus Henn B, Christiani DC, Wright RO, Mazumdar M, et al. (2015). Bayesian kernel machine "
    "regression for estimating the health effects of multi-pollutant mixtures. Biostatistics 16(3), 493-508.",
    "Bobb JF, Claus Henn B, Valeri L, Coull BA (2018). Statistical software for analyzing the health effects of "
    "multiple concurrent exposures via Bayesian kernel machine regression. Environmental Health 17, 67.",
)
R_PRIOR_WORDS = {"inverse_uniform": "uniform on 1/r", "uniform": "uniform on r", "gamma": "gamma on r"}

NOTICEABLE_LEFT_OUT, TOLERABLE_SHARE = 10, 0.05
FAR_FROM_ZERO_SDS = 2
# A prior allows only noise where r times the feature's variance passes the second even at this logit of its quantile.
SMOOTH_LOGIT, MOST_ROUGHNESS = -3, 2


def methods_text(analysis: Analysis) -> Iterator[str]:
    """The sentences that say how the model was fitted, for a paper's methods paragraph."""
    options, problem = analysis.options, analysis.problem
    model = "probit regression" if analysis.is_probit else problem.model_name
    units = "standardised features" if options.standardize else "features in their own units"
    intercept = "" if options.intercept else ", without an intercept"
    yield f"Bayesian kernel machine regression added to {model} a Gaussian kernel on the {units}{intercept}."
    if skewed := [problem.labels(problem.feature_names[index]) for index in np.flatnonzero(analysis.scale.sides)]:
        yield f"Skewed features ({listing(skewed)}) entered the kernel as shifted logarithms."
    if options.modifier:
        yield f"The surface could differ by {problem.labels(options.modifier)}, which was always in the kernel."
    if problem.cluster and analysis.has_random_intercepts:
        cluster = problem.labels(problem.cluster.name)
        yield f"Each {cluster} had a random intercept, whose {_ratio(options.cluster_prior)}."
    if analysis.is_design_based:
        yield (
            f"The {'weighted ' if problem.weights else ''}likelihood was tempered by its estimated design effect, and "
            f"intervals took their sampling variance from a sandwich estimator over the {problem.sampling.unit_name}."
        )
    if options.knots is not None:
        count = problem.new_rows["knots"].n_rows if "knots" in problem.new_rows else options.knots
        yield f"The kernel was replaced by a predictive process on {count} knots."
    yield from _selection(analysis)
    yield f"The prior of r was {_r_prior_text(options.r_prior)}, and the surface's {_ratio(options.lambda_prior)}."
    length = (
        f"for {options.draws:,} draws each"
        if options.draws
        else f"with a target of {options.precision:g} for the Monte Carlo error of every inclusion probability"
    )
    yield f"{'One Markov chain was' if options.chains == 1 else f'{options.chains} Markov chains were'} run {length}."


def _selection(analysis: Analysis) -> Iterator[str]:
    options, problem, candidates = analysis.options, analysis.problem, analysis.candidates
    features = problem.feature_names
    if not candidates.groups:
        yield "All features were kept in the model."
    else:
        prior = f"a beta({options.inclusion_prior.a:g}, {options.inclusion_prior.b:g}) prior on the share included"
        by_group = f"hierarchical, with one feature at most from each of {listing(options.groups)}"
        yield f"Variable selection was {by_group if options.groups else 'component-wise'}, under {prior}."
        if candidates.forced:
            yield f"The model always held {listing(problem.labels(features[index]) for index in candidates.forced)}."
    if options.forced_r != "separate":
        shared = "shared one r" if options.forced_r == "shared" else f"had r fixed at {options.forced_r:g}"
        yield f"The features that were always in {shared}."


def _ratio(prior: GammaPrior) -> str:
    return f"variance relative to the noise had a gamma prior of mean {prior.mean:g} and sd {prior.sd:g}"


def _r_prior_text(prior: RPrior) -> str:
    numbers = SLAB_DEFAULTS[prior.use] | prior.model_dump(exclude_none=True, exclude={"use"})
    stated = (f"{key} by feature" if isinstance(value, dict) else f"{key} {value:g}" for key, value in numbers.items())
    return f"{R_PRIOR_WORDS[prior.use]} ({listing(stated)})"


def findings(options: BkmrOptions, result: xr.DataTree) -> Iterator[str]:
    """Sentences on convergence, on the probability that no feature matters, on the groups and on a modifier."""
    error = float(result["pip_mcse"].max())
    yield f"{chains_text(result)}, and the PIPs' Monte Carlo error at most {error:.3f}."
    if not options.force:
        yield f"The probability that no feature matters is {float(result['p_empty']):.2f}."
    if options.groups:
        pips = result["group_pip"].to_series().sort_values(ascending=False)
        yield f"The groups' PIPs are {listing(f'{group} {pip:.2f}' for group, pip in pips.items())}."
    if "design_effect" in result:
        yield f"The likelihood was tempered by a design effect of {float(result['design_effect']):.2f}."
    if "stratum_joint" in result:
        top, modifier = result.to_dataset().isel(percentile=-1), labels_of(result)(options.modifier or "")
        levels = top["stratum"].values.tolist()
        each = (f"{level} {interval_text(top.sel(stratum=level), 'stratum_joint')}" for level in levels)
        gaps = (f"{level} {interval_text(top.sel(compared=level), 'joint_difference')}" for level in levels[1:])
        yield f"The joint effect by {modifier}: {'; '.join(each)}. Against {levels[0]}: {'; '.join(gaps)}."


def run_warnings(run: ChainRun, stated_draws: bool) -> Iterator[str]:
    """Warnings that the chains have not converged, or that the limit on the kernel's rank mattered."""
    if run.is_cut:
        yield (
            "The chains were stopped after a few draws, so do not report these results. The surface that fits is so "
            "rough that it follows single rows, and would take well over half an hour. Rows that nearly repeat each "
            "other cause this: remove them, or name their unit with `data.cluster`. To run on, state `draws`."
        )
    elif run.diagnostics.failures:
        remedy = "Raise `draws`, or leave it unset" if stated_draws else "Set more `draws` and a longer `warmup`"
        if run.ran_out_of_time:
            remedy = "Each draw is slow, so the time ran out. State more `draws`, or set `knots`"
        yield f"The chains have not converged: {'; '.join(run.diagnostics.failures)}. {remedy}."
    if (share := np.mean(run.draws.left_out > NOTICEABLE_LEFT_OUT)) > TOLERABLE_SHARE:
        yield (
            f"In {share:.0%} of the draws the kernel needed a higher rank than memory allows, so the finest detail of "
            "the surface is left out. Fewer features, or `groups`, would keep it."
        )


def data_warnings(analysis: Analysis, readout: Readout) -> Iterator[str]:
    """Warnings about options that do not suit the data, and about summaries that the data cannot support."""
    options, problem = analysis.options, analysis.problem
    if analysis.is_design_based:
        yield from problem.sampling.cautions()
    outcome, names = problem.outcome.values, np.array(problem.feature_names)
    is_far_from_zero = abs(outcome.mean()) > FAR_FROM_ZERO_SDS * outcome.std(ddof=1)
    if is_far_from_zero and not options.intercept and problem.family == "gaussian":
        yield (
            "With `intercept: false` the surface has to carry the outcome's mean, "
            "which is far from 0, and that moves the PIPs."
        )
    smooth_r = [slab.quantile(SMOOTH_LOGIT) for slab in options.r_prior.slabs(problem.feature_names)]
    rough = names[problem.feature_matrix.var(axis=0) * smooth_r > MOST_ROUGHNESS]
    if rough.size and not options.standardize:
        yield (
            f"In the units of {listing(rough)}, the prior of r allows only surfaces so rough that they look like "
            "noise, so any effect is missed. Remove `standardize: false`, or rescale them."
        )
    if (flat := names[np.ptp(readout.at(readout.contrast), axis=0) == 0]).size:
        low, high = readout.contrast
        yield f"The percentiles {low:g} and {high:g} of {listing(flat)} coincide, so `single` is 0 there."
    if readout.new_rows:
        points = readout.new_rows.points[:, : len(names)]
        outside = (points < readout.grid[0]) | (points > readout.grid[-1])
        if outside.any():
            yield (
                f"{outside.any(axis=1).sum()} of the rows of `predict` lie outside the fitted range of "
                f"{listing(names[outside.any(axis=0)])}, so their predictions are extrapolations."
            )
