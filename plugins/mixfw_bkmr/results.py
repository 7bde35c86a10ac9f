"""The draws and their summaries as labelled variables, in the user's units."""

from typing import Any

import numpy as np
import xarray as xr

from mixfw.numerics.arrays import Bools
from mixfw.numerics.mcmc import Summary
from mixfw.plugin import OUTCOME_SCALE, Problem, Variables, estimate, evidence, joint_effect, variable
from mixfw.plugin.results import Dims, chain_diagnostics
from mixfw_bkmr.model.data import UnitScaling
from mixfw_bkmr.model.inference import ChainRun
from mixfw_bkmr.model.summaries import Readout, SurfaceSummaries, near_data

RUG_PERCENTILES = np.arange(1, 100, 2)
PAIR_ROLE = {"role": "terms", "separator": "|"}

PARAMETERS = {
    "r": (("feature",), "the feature's weight in the kernel; 0 where it is out"),
    "lambda_h": ((), "variance of the surface over that of the noise"),
    "lambda_cluster": ((), "variance of the clusters' intercepts over that of the noise"),
    "sigma2": ((), "variance of the noise"),
    "coef": (("term",), "coefficient of the covariate"),
}
CHANGES: dict[str, tuple[Dims, str]] = {
    "overall": ("level", "change as every feature moves from the reference to this percentile"),
    "group_overall": (("group", "level"), "change as the group's features move from the reference to this percentile"),
    "single": (("feature", "others"), "change as this feature alone moves, with the rest at the percentile `others`"),
    "interaction": ("feature", "single with the other features at their highest percentile, less at their lowest"),
    "curve": (("feature", "grid"), "change from the reference as this feature alone moves to `grid_value`"),
    "pair_curve": (("pair", "at", "grid"), "the first feature's curve, with the second at the percentile `at`"),
}
PREDICTIONS: dict[str, tuple[Dims, str]] = {
    "prediction": ("row", "the surface, covariates and cluster intercept of a fitted row"),
    "new_prediction": ("new_row", "the surface and covariates of a row of `predict`"),
}
RISKS: dict[str, tuple[Dims, str]] = {
    "overall_risk": ("level", "change in the mean risk as every feature moves from the reference to this percentile"),
    "risk": ("new_row", "probability of the event for a row of `predict`"),
}
HEADINGS = {
    "pip": "Posterior inclusion probability",
    "pip_mcse": "Monte Carlo error",
    "p_empty": "Probability of the empty model",
    "forced": "Forced in",
    "group": "Group",
    "group_of": "Group",
    "group_pip": "Group inclusion probability",
    "conditional_pip": "Conditional inclusion probability",
    "r": "Kernel weight",
    "lambda_h": "Relative variance of the surface",
    "lambda_cluster": "Relative variance of the clusters",
    "sigma2": "Residual variance",
    "coef": "Coefficient",
    "level": "Percentile",
    "overall": "Overall effect",
    "overall_risk": "Risk difference",
    "group_overall": "Effect of the group",
    "others": "Percentile of the other features",
    "single": "Single-feature effect",
    "interaction": "Interaction with the other features",
    "grid": "Grid point",
    "grid_value": "Feature's value",
    "curve": "Exposure-response curve",
    "pair": "Pair of features",
    "at": "Percentile of the second feature",
    "pair_curve": "Curve of the first feature",
    "outcome_mean": "Mean of the outcome",
    "outcome_sd": "SD of the outcome",
}
"""The `label` of each variable and axis that the report's tables can show."""


def result_tree(
    problem: Problem, terms: list[str], units: UnitScaling, readout: Readout, run: ChainRun, summaries: SurfaceSummaries
) -> xr.DataTree:
    """The whole result, with the draws in the child `posterior`. `terms` names the covariates' coefficients."""
    included, names, outcome = run.draws.r > 0, problem.feature_names, problem.outcome.values
    posterior, checked = _posterior(problem, units, run), run.diagnostics
    variables = {
        **evidence(included.mean(axis=(0, 1)), summaries.sign),
        **_inclusion(included, readout),
        **_estimates(problem, units, summaries),
        **_feature_values(problem, readout),
        "outcome_mean": variable((), outcome.mean(), "mean of the outcome"),
        "outcome_sd": variable((), outcome.std(ddof=1), "standard deviation of the outcome"),
        "converged": variable((), not checked.failures, "whether the chains met every criterion"),
        "pip_mcse": variable("feature", checked.pip_mcse[: len(names)], "Monte Carlo error of pip", pool="max"),
        **chain_diagnostics(checked.convergence),
        "acceptance": variable("chain", run.draws.accepted.mean(axis=1), "share of iterations that moved the chain"),
    }
    for name, draws in posterior.items():
        variables |= estimate(name, PARAMETERS[name][0], Summary.of(draws.values), PARAMETERS[name][1])
    if readout.pairs:
        seen = [near_data(problem.feature_matrix, variables["grid_value"].values.T, pair) for pair in readout.pairs]
        surface = np.where(seen, units.outcome_spread * summaries.surface, np.nan)
        variables["surface"] = variable(("pair", "grid", "grid2"), surface, "mean change over both features' grids")
    variables["overall"].attrs["reference"] = readout.reference
    variables["single"].attrs["contrast"] = list(readout.contrast)
    # Imputations may choose different pairs, and an axis of terms would be cut to the pairs that all of them hold.
    pair_role = PAIR_ROLE if problem.common_range is None else {}
    axes: dict[Any, Any] = {
        "feature": names,
        "term": np.array(terms, dtype=str),
        "level": readout.levels,
        "others": readout.others,
        "at": readout.others,
        "group": ("group", list(readout.groups), {"role": "columns"}),  # a lone feature's group has the feature's name
        "pair": ("pair", [f"{names[one]}|{names[other]}" for one, other in readout.pairs], pair_role),
        "row": problem.rows,
        "tick": RUG_PERCENTILES,
        "parameter": checked.parameters,
    }
    result = xr.Dataset(variables)
    result.coords.update({dim: axes.get(dim, np.arange(n)) for dim, n in result.sizes.items() if dim != "percentile"})
    for name in HEADINGS.keys() & result.variables.keys():
        result.variables[name].attrs["label"] = HEADINGS[name]
    posterior["included"] = variable(
        ("chain", "draw", "feature"), included.astype(np.int8), "1 where the feature is in"
    )
    child = xr.DataTree(xr.Dataset(posterior, {"draw": np.arange(included.shape[1])}))
    return xr.DataTree(result, {"posterior": child})


def with_pair_role(result: xr.Dataset) -> xr.Dataset:
    """The result, with any axis `pair` declared to list the names of two features."""
    return result.assign_coords(pair=result["pair"].assign_attrs(PAIR_ROLE)) if "pair" in result.dims else result


def _posterior(problem: Problem, units: UnitScaling, run: ChainRun) -> Variables:
    is_intercept = np.arange(run.draws.coef.shape[-1]) == 0
    draws = run.draws._replace(
        sigma2=run.draws.sigma2 * units.outcome_spread**2,
        coef=run.draws.coef * units.outcome_spread + units.outcome_centre * is_intercept,
    )
    return {
        name: variable(("chain", "draw", *dims), getattr(draws, name), meaning)
        for name, (dims, meaning) in PARAMETERS.items()
        if name != "lambda_cluster" or problem.cluster
    }


def _inclusion(included: Bools, readout: Readout) -> Variables:
    pip, is_empty = included.mean(axis=(0, 1)), ~included[..., readout.candidates].any(axis=-1)
    variables = {
        "pip": variable("feature", pip, "posterior inclusion probability"),
        "p_empty": variable((), is_empty.mean(), "probability that no candidate is in", pool="mean"),
        "chain_pip": variable(("chain", "feature"), included.mean(axis=1), "pip within one chain"),
    }
    if (forced := np.isin(range(len(pip)), readout.candidates, invert=True)).any():
        variables["forced"] = variable("feature", forced, "always in, so that its score is no evidence")
    if readout.groups:
        conditional, group_of = np.ones(len(pip)), np.full(len(pip), "", object)
        for group, members in readout.groups.items():
            group_of[members] = group
            conditional[members] = pip[members] / (pip[members].sum() or np.nan)
        group_pip, groups = [pip[members].sum() for members in readout.groups.values()], group_of.astype(str)
        variables["group_of"] = variable("feature", groups, "the feature's group; none if it is forced", role="columns")
        variables["group_pip"] = variable("group", group_pip, "probability that the group is in")
        variables["conditional_pip"] = variable("feature", conditional, "probability that it is in, if its group is")
    return variables


def _estimates(problem: Problem, units: UnitScaling, summaries: SurfaceSummaries) -> Variables:
    scale, found = "probit" if problem.family.has_event else OUTCOME_SCALE, summaries.estimates
    variables = joint_effect(found["joint"].rescaled(units.outcome_spread), scale)
    for name, (dims, meaning) in (CHANGES | PREDICTIONS | RISKS).items():
        if name in found:  # a binary outcome has a spread of 1, so its risks stay as they are
            summary = found[name].rescaled(units.outcome_spread, units.outcome_centre if name in PREDICTIONS else 0)
            variables |= estimate(name, dims, summary, meaning, scale="risk" if name in RISKS else scale)
    return variables


def _feature_values(problem: Problem, readout: Readout) -> Variables:
    lowest, highest = problem.feature_range
    grid = np.linspace(lowest, highest, len(readout.grid))
    at_levels = np.percentile(problem.reference_matrix, readout.levels, axis=0)
    rug = np.percentile(problem.feature_matrix, RUG_PERCENTILES, axis=0)
    tick_is_a_row = problem.n_rows <= 2 * len(RUG_PERCENTILES)
    return {
        "grid_value": variable(("feature", "grid"), grid.T, "the feature's value, after transforms"),
        "feature_value": variable(("feature", "level"), at_levels.T, "the percentile, after transforms"),
        "rug": variable(("feature", "tick"), rug.T, "every odd percentile", row_level=tick_is_a_row),
    }
