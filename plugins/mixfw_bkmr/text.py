"""The methods text, the findings and the warnings."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from mixfw.plugin import Problem, listing
from mixfw.plugin.helpers import chains_text
from mixfw_bkmr.model.inference import ChainRun
from mixfw_bkmr.model.summaries import Readout
from mixfw_bkmr.options import SLAB_DEFAULTS, BkmrOptions, Candidates, GammaPrior, RPrior

CITATIONS = (
    "Bobb JF, Valeri L, Claus Henn B, Christiani DC, Wright RO, Mazumdar M, et al. (2015). Bayesian kernel machine "
    "regression for estimating the health effects of multi-pollutant mixtures. Biostatistics 16(3), 493-508.",
    "Bobb JF, Claus Henn B, Valeri L, Coull BA (2018). Statistical software for analyzing the health effects of "
    "multiple concurrent exposures via Bayesian kernel machine regression. Environmental Health 17, 67.",
)
R_PRIOR_WORDS = {"inverse_uniform": "uniform on 1/r", "uniform": "uniform on r", "gamma": "gamma on r"}

FAR_FROM_ZERO_SDS = 2
# A prior allows only noise where r times the feature's variance passes the second even at this logit of its quantile.
SMOOTH_LOGIT, MOST_ROUGHNESS = -3, 2


def methods_text(options: BkmrOptions, problem: Problem) -> Iterator[str]:
    """The sentences that say how the model was fitted with these options, for a paper's methods paragraph."""
    link = "a probit link and " if problem.family.has_event else ""
    units = "standardised features" if options.standardize else "features in their own units"
    intercept = "" if options.intercept else ", without an intercept"
    yield f"Bayesian kernel machine regression was fitted with {link}a Gaussian kernel on the {units}{intercept}."
    if problem.cluster:
        cluster = problem.labels(problem.cluster.name)
        yield f"Each {cluster} had a random intercept, whose {_ratio(options.cluster_prior)}."
    if options.knots is not None:
        count = problem.new_rows["knots"].n_rows if "knots" in problem.new_rows else options.knots
        yield f"The kernel was replaced by a predictive process on {count} knots."
    yield from _selection(options, problem)
    yield f"The prior of r was {_r_prior_text(options.r_prior)}, and the surface's {_ratio(options.lambda_prior)}."
    length = (
        f"for {options.draws:,} draws each"
        if options.draws
        else f"with a target of {options.precision:g} for the Monte Carlo error of every inclusion probability"
    )
    yield f"{'One Markov chain was' if options.chains == 1 else f'{options.chains} Markov chains were'} run {length}."


def _selection(options: BkmrOptions, problem: Problem) -> Iterator[str]:
    features = problem.feature_names
    candidates = Candidates.of(features, options.groups, options.force)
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
    """Sentences on convergence, on the probability that no feature matters, and on the groups."""
    error = float(result["pip_mcse"].max())
    yield f"{chains_text(result)}, and the PIPs' Monte Carlo error at most {error:.3f}."
    if not options.force:
        yield f"The probability that no feature matters is {float(result['p_empty']):.2f}."
    if options.groups:
        pips = result["group_pip"].to_series().sort_values(ascending=False)
        yield f"The groups' PIPs are {listing(f'{group} {pip:.2f}' for group, pip in pips.items())}."


def run_warnings(run: ChainRun, stated_draws: bool) -> Iterator[str]:
    """Warnings that the chains have not converged, or that the memory limit refused some proposals."""
    if run.diagnostics.failures:
        remedy = "Raise `draws`, or leave it unset" if stated_draws else "Set more `draws` and a longer `warmup`"
        yield f"The chains have not converged: {'; '.join(run.diagnostics.failures)}. {remedy}."
    if refused := int(run.draws.out_of_reach.sum()):
        yield (
            f"{refused} of {run.draws.out_of_reach.size:,} proposals were refused because their kernel was too "
            "rough for the memory limit, so the posterior leaves such surfaces out. `knots` avoids that."
        )


def data_warnings(options: BkmrOptions, problem: Problem, readout: Readout) -> Iterator[str]:
    """Warnings about options that do not suit the data, and about summaries that the data cannot support."""
    outcome, names = problem.outcome.values, np.array(problem.feature_names)
    is_far_from_zero = abs(outcome.mean()) > FAR_FROM_ZERO_SDS * outcome.std(ddof=1)
    if is_far_from_zero and not options.intercept and not problem.family.has_event:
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
        outside = (readout.new_rows[0] < readout.grid[0]) | (readout.new_rows[0] > readout.grid[-1])
        if outside.any():
            yield (
                f"{outside.any(axis=1).sum()} of the rows of `predict` lie outside the fitted range of "
                f"{listing(names[outside.any(axis=0)])}, so their predictions are extrapolations."
            )
