"""The draws and their summaries as labelled variables, in the user's units."""

from typing import Any

import numpy as np
import xarray as xr

from mixfw.numerics.mcmc import Summary
from mixfw.plugin import Variables, estimate, evidence, joint_effect, ratio_of, variable
from mixfw.plugin.family import ratio_name
from mixfw.plugin.results import MEANINGS, Dims, chain_diagnostics
from mixfw_bkmr.analysis import Analysis
from mixfw_bkmr.model.inference import ChainRun
from mixfw_bkmr.model.summaries import Readout, SurfaceSummaries, near_data

RUG_PERCENTILES = np.arange(1, 100, 2)
PAIR_ROLE = {"role": "terms", "separator": "|"}

PARAMETERS = {
    "r": (("feature",), "the feature's weight in the kernel; 0 where it is out"),
    "lambda_h": ((), "variance of the surface over that of the noise"),
    "lambda_cluster": ((), "variance of the clusters' intercepts over that of the noise"),
    "theta": ((), "negative binomial theta: the variance is mean + mean² / theta"),
    "sigma2": ((), "variance of the noise"),
    "coef": (("term",), "coefficient of the covariate"),
}
CHANGES: dict[str, tuple[tuple[str, ...], str]] = {
    "joint": (("percentile",), MEANINGS["joint"]),
    "overall": (("level",), "change as every feature moves from the reference to this percentile"),
    "group_overall": (("group", "level"), "change as the group's features move from the reference to this percentile"),
    "single": (("feature", "others"), "change as this feature alone moves, with the rest at the percentile `others`"),
    "interaction": (("feature",), "single with the other features at their highest percentile, less at their lowest"),
    "curve": (("feature", "grid"), "change from the reference as this feature alone moves to `grid_value`"),
    "pair_curve": (("pair", "at", "grid"), "the first feature's curve, with the second at the percentile `at`"),
}
WITH_RATIOS = ("joint", "overall", "single")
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
    "theta": "Negative binomial theta",
    "design_effect": "Design effect",
    "stratum": "Level of the modifier",
    "compared": "Level, against the first",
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


def result_tree(analysis: Analysis, readout: Readout, run: ChainRun, summaries: SurfaceSummaries) -> xr.DataTree:
    """The whole result, with the draws in the child `posterior`."""
    problem, posterior, checked = analysis.problem, _posterior(analysis, run), run.diagnostics
    included, names, outcome = posterior["r"].values > 0, problem.feature_names, problem.outcome.values
    variables = {
        **evidence(run.pip, summaries.sign),
        **_inclusion(run, readout),
        **_estimates(analysis, summaries),
        **_feature_values(analysis, readout),
        "outcome_mean": variable((), outcome.mean(), "mean of the outcome"),
        "outcome_sd": variable((), outcome.std(ddof=1), "standard deviation of the outcome"),
        "converged": variable((), not checked.failures, "whether the chains met every criterion"),
        "pip_mcse": variable(
            "feature", checked.pip_mcse[: len(names)], "Monte Carlo error of pip", pool="max", diagnostic=1
        ),
        **chain_diagnostics(checked.convergence),
        "acceptance": variable(
            "chain", run.draws.accepted.mean(axis=1), "share of the sweeps that passed their correction"
        ),
    }
    for name, draws in posterior.items():
        variables |= estimate(name, PARAMETERS[name][0], Summary.of(draws.values), PARAMETERS[name][1])
        variables[name].attrs["diagnostic"] = int(name != "coef")
    if analysis.is_design_based:
        coef = Summary.of(analysis.coef(summaries.coef.T)[None])
        variables |= estimate("coef", "term", coef, PARAMETERS["coef"][1])
        variables["design_effect"] = variable(
            (), run.model.design_effect, "factor by which the likelihood was tempered"
        )
    if readout.pairs:
        seen = {
            pair: near_data(problem.feature_matrix, analysis.grid, pair) for pair in readout.pairs if pair[0] < pair[1]
        }
        is_near = [seen[pair] if pair in seen else seen[pair[::-1]].T for pair in readout.pairs]
        surface = np.where(is_near, summaries.surface, np.nan)
        variables["surface"] = variable(("pair", "grid", "grid2"), surface, "mean change over both features' grids")
    variables["overall"].attrs["reference"] = readout.reference
    variables["single"].attrs["contrast"] = list(readout.contrast)
    # Imputations may choose different pairs, and an axis of terms would be cut to the pairs that all of them hold.
    pair_role = PAIR_ROLE if problem.common_range is None else {}
    axes: dict[Any, Any] = {
        "feature": names,
        "term": np.array(analysis.regression.terms, dtype=str),
        "level": readout.levels,
        "others": readout.others,
        "at": readout.others,
        "group": ("group", list(readout.groups), {"role": "columns"}),  # a lone feature's group has the feature's name
        "pair": ("pair", [f"{names[one]}|{names[other]}" for one, other in readout.pairs], pair_role),
        "row": problem.rows,
        "tick": RUG_PERCENTILES,
        "parameter": checked.parameters,
    }
    if analysis.modifier:
        axes |= {"stratum": analysis.modifier.labels, "compared": analysis.modifier.labels[1:]}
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


def _posterior(analysis: Analysis, run: ChainRun) -> Variables:
    draws, model = run.draws, run.model
    found = {"r": draws.r[..., : len(analysis.problem.features)], "lambda_h": draws.lambda_h}
    if model.has_nuisance:
        found["theta" if model.clusters is None else "lambda_cluster"] = np.exp(draws.nuisance)
    if model.outcome.is_gaussian or analysis.is_probit:
        found["sigma2"] = draws.sigma2
    found["coef"] = analysis.coef(draws.coef)
    return {name: variable(("chain", "draw", *PARAMETERS[name][0]), found[name], PARAMETERS[name][1]) for name in found}


def _inclusion(run: ChainRun, readout: Readout) -> Variables:
    pip, is_empty = run.pip, ~run.draws.r[..., readout.candidates].any(axis=-1)
    variables = {
        "pip": variable("feature", pip, "posterior inclusion probability"),
        "p_empty": variable((), is_empty.mean(), "probability that no candidate is in", pool="mean"),
        "chain_pip": variable(("chain", "feature"), run.inclusion.mean(axis=1).clip(0, 1), "pip within one chain"),
    }
    if (forced := np.isin(range(len(pip)), readout.candidates, invert=True)).any():
        variables["forced"] = variable("feature", forced, "always in, so that its score is no evidence")
    if readout.groups:
        conditional, group_of = np.ones(len(pip)), np.full(len(pip), "", object)
        for group, members in readout.groups.items():
            group_of[members] = group
            conditional[members] = pip[members] / (pip[members].sum() or np.nan)
        group_pip, groups = [min(pip[members].sum(), 1) for members in readout.groups.values()], group_of.astype(str)
        variables["group_of"] = variable("feature", groups, "the feature's group; none if it is forced", role="columns")
        variables["group_pip"] = variable("group", group_pip, "probability that the group is in")
        variables["conditional_pip"] = variable("feature", conditional, "probability that it is in, if its group is")
    return variables


def _estimates(analysis: Analysis, summaries: SurfaceSummaries) -> Variables:
    scale, found = analysis.effect_scale, summaries.estimates
    found = found | {"prediction": found["prediction"].rescaled(1, analysis.fitted.base)}
    variables = joint_effect(found["joint"], scale)
    for name, (dims, meaning) in {**CHANGES, **PREDICTIONS, **RISKS}.items():
        if name in found and name != "joint":
            variables |= estimate(name, dims, found[name], meaning, scale="risk" if name in RISKS else scale)
    for name, (dims, _) in CHANGES.items():
        if (own := f"stratum_{name}") in found:
            heading, difference = HEADINGS.get(name, "Joint effect"), f"{name}_difference"
            meaning = f"{name} with the modifier at this level"
            variables |= estimate(
                own, ("stratum", *dims), found[own], meaning, scale=scale, label=f"{heading}, by level"
            )
            meaning, label = f"{meaning}, less that at its first", f"{heading}: difference between levels"
            variables |= estimate(difference, ("compared", *dims), found[difference], meaning, scale=scale, label=label)
    for name in WITH_RATIOS if ratio_name(scale) else ():
        variables |= ratio_of(name, variables)
    return variables


def _feature_values(analysis: Analysis, readout: Readout) -> Variables:
    problem = analysis.problem
    at_levels = np.percentile(problem.reference_matrix, readout.levels, axis=0)
    rug = np.percentile(problem.feature_matrix, RUG_PERCENTILES, axis=0)
    tick_is_a_row = problem.n_rows <= 2 * len(RUG_PERCENTILES)
    return {
        "grid_value": variable(("feature", "grid"), analysis.grid.T, "the feature's value, after transforms"),
        "feature_value": variable(("feature", "level"), at_levels.T, "the percentile, after transforms"),
        "rug": variable(("feature", "tick"), rug.T, "every odd percentile", row_level=tick_is_a_row),
    }
