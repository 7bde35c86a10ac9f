"""Labels the draws and their summaries."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from mixfw.plugin import OUTCOME_SCALE, Problem, Variables, estimate, evidence, joint_effect, variable
from mixfw_bkmr.contrasts import Mixture, Summary
from mixfw_bkmr.convergence import Diagnostics
from mixfw_bkmr.landmarks import GRID, LEVELS, OTHERS, REFERENCE, Landmarks
from mixfw_bkmr.sampler import Draws
from mixfw_bkmr.summaries import signs

PARAMETERS = {
    "r": (("feature",), "the feature's weight in the kernel; 0 where it is out"),
    "lambda_h": ((), "variance of the surface over that of the noise"),
    "sigma2": ((), "variance of the noise"),
    "coef": (("term",), "coefficient of the covariate"),
}
CONTRASTS = {
    "overall": (("level",), "change as every feature moves from its median to this percentile"),
    "single": (
        ("feature", "others"),
        "change from the feature's 25th to its 75th percentile, the rest at `others`",
    ),
    "curve": (
        ("feature", "grid"),
        "change from the feature's median to `grid_value`, the rest at their medians",
    ),
}


def labelled(
    problem: Problem,
    terms: list[str],
    landmarks: Landmarks,
    draws: Draws,
    diagnostics: Diagnostics,
    laws: Mapping[str, Mixture],
) -> xr.DataTree:
    included = draws.r > 0
    pip = included.mean(axis=(0, 1))
    single, middle = laws["single"], OTHERS.index(REFERENCE)
    variables = {
        **evidence(pip, signs(Mixture(single.means[..., middle], single.sds[..., middle]))),
        "pip": variable("feature", pip, "posterior inclusion probability"),
        "p_empty": variable((), np.mean(~included.any(axis=-1)), "probability that no feature is in"),
        **joint_effect(laws["joint"].summary()),
        "grid_value": variable(("feature", "grid"), landmarks.grid().T, "the feature's value, after transforms"),
        "feature_value": variable(("feature", "level"), landmarks.at(LEVELS).T, "the percentile, after transforms"),
        "outcome_mean": variable((), problem.outcome.values.mean(), "mean of the outcome"),
        "outcome_sd": variable((), problem.outcome.values.std(ddof=1), "standard deviation of the outcome"),
        **_diagnostics(draws, diagnostics),
    }
    posterior = {"included": variable(("chain", "draw", "feature"), included, "whether the feature is in")}
    for name, (dims, meaning) in PARAMETERS.items():
        variables |= estimate(name, dims, Summary.of_draws(getattr(draws, name)), meaning)
        posterior[name] = variable(("chain", "draw", *dims), getattr(draws, name), meaning)
    for name, (dims, meaning) in CONTRASTS.items():
        variables |= estimate(name, dims, laws[name].summary(), meaning, scale=OUTCOME_SCALE)
    n_chains, n_draws = draws.lambda_h.shape
    coords = {
        "feature": problem.feature_names,
        "term": np.array(terms, dtype=str),
        "level": list(LEVELS),
        "others": list(OTHERS),
        "grid": np.arange(GRID),
        "chain": np.arange(n_chains),
        "parameter": diagnostics.parameters,
    }
    children = {"posterior": xr.DataTree(xr.Dataset(posterior, {"draw": np.arange(n_draws)}))}
    return xr.DataTree(xr.Dataset(variables, coords), children)


def _diagnostics(draws: Draws, found: Diagnostics) -> Variables:
    return {
        "converged": variable((), found.converged, "whether the chains met every criterion"),
        "pip_mcse": variable("feature", found.pip_mcse, "Monte Carlo error of pip"),
        "rhat": variable("parameter", found.rhat, "rank-normalised split R-hat"),
        "ess_bulk": variable("parameter", found.ess_bulk, "effective draws, in the bulk"),
        "ess_tail": variable("parameter", found.ess_tail, "effective draws, in the tails"),
        "chain_pip": variable(("chain", "feature"), (draws.r > 0).mean(axis=1), "pip within one chain"),
        "acceptance": variable("chain", draws.accepted.mean(axis=1), "share of iterations that moved the chain"),
    }
