"""What a paper would say of the method."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from mixfw.plugin import Problem, listing
from mixfw_bkmr.candidates import Candidates
from mixfw_bkmr.options import SLAB_DEFAULTS, GammaPrior, RPrior

if TYPE_CHECKING:
    from mixfw_bkmr.method import Bkmr

CITATIONS = (
    "Bobb JF, Valeri L, Claus Henn B, Christiani DC, Wright RO, Mazumdar M, et al. (2015). Bayesian kernel machine "
    "regression for estimating the health effects of multi-pollutant mixtures. Biostatistics 16(3), 493-508.",
    "Bobb JF, Claus Henn B, Valeri L, Coull BA (2018). Statistical software for analyzing the health effects of "
    "multiple concurrent exposures via Bayesian kernel machine regression. Environmental Health 17, 67.",
)
R_LAWS = {"inverse_uniform": "uniform on 1/r", "uniform": "uniform on r", "gamma": "gamma on r"}


def sentences(method: "Bkmr", problem: Problem) -> Iterator[str]:
    link = "a probit link and " if problem.family == "binomial" else ""
    units = "standardised features" if method.standardize else "features in their own units"
    intercept = "" if method.intercept else ", without an intercept"
    yield f"Bayesian kernel machine regression was fitted with {link}a Gaussian kernel on the {units}{intercept}."
    if problem.cluster:
        yield f"Each {problem.cluster.name} had a random intercept, whose {_ratio(method.cluster_prior)}."
    if method.knots is not None:
        count = problem.new_rows["knots"].n_rows if "knots" in problem.new_rows else method.knots
        yield f"The kernel was replaced by a predictive process on {count} knots."
    yield from _selection(method, problem.feature_names)
    yield f"The prior of r was {_r_law(method.r_prior)}, and the surface's {_ratio(method.lambda_prior)}."
    length = (
        f"for {method.draws:,} draws each"
        if method.draws
        else f"with a target of {method.precision:g} for the Monte Carlo error of every inclusion probability"
    )
    yield f"{'One Markov chain was' if method.chains == 1 else f'{method.chains} Markov chains were'} run {length}."


def _selection(method: "Bkmr", features: list[str]) -> Iterator[str]:
    candidates = Candidates.of(features, method.groups, method.force)
    if not candidates.groups:
        yield "All features were kept in the model."
    else:
        prior = f"a beta({method.inclusion_prior.a:g}, {method.inclusion_prior.b:g}) prior on the share included"
        how = f"hierarchical, with one feature at most from each of {listing(method.groups)}" if method.groups else None
        yield f"Variable selection was {how or 'component-wise'}, under {prior}."
        if candidates.forced:
            yield f"The model always held {listing(features[index] for index in candidates.forced)}."
    if method.forced_r != "separate":
        shared = "shared one r" if method.forced_r == "shared" else f"had r fixed at {method.forced_r:g}"
        yield f"The features that were always in {shared}."


def _ratio(prior: GammaPrior) -> str:
    return f"variance relative to the noise had a gamma prior of mean {prior.mean:g} and sd {prior.sd:g}"


def _r_law(prior: RPrior) -> str:
    numbers = SLAB_DEFAULTS[prior.use] | prior.model_dump(exclude_none=True, exclude={"use"})
    stated = (f"{key} by feature" if isinstance(value, dict) else f"{key} {value:g}" for key, value in numbers.items())
    return f"{R_LAWS[prior.use]} ({listing(stated)})"
