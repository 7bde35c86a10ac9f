"""Labels the draws and their summaries, in the user's units."""

from typing import Any

import numpy as np
import xarray as xr

from mixfw.numerics.arrays import Bools
from mixfw.numerics.mcmc import Summary
from mixfw.plugin import OUTCOME_SCALE, Problem, Variables, estimate, evidence, joint_effect, variable
from mixfw_bkmr.model.data import Units
from mixfw_bkmr.model.inference import Run
from mixfw_bkmr.model.readout import Readout, near_data
from mixfw_bkmr.model.summaries import Summaries

RUG_PERCENTILES = np.arange(1, 100, 2)

PARAMETERS = {
    "r": (("feature",), "the feature's weight in the kernel; 0 where it is out"),
    "lambda_h": ((), "variance of the surface over that of the noise"),
    "lambda_cluster": ((), "variance of the clusters' intercepts over that of the noise"),
    "sigma2": ((), "variance of the noise"),
    "coef": (("term",), "coefficient of the covariate"),
}
CHANGES = {
    "overall": (("level",), "change as every feature moves from the reference to this percentile"),
    "group_overall": (("group", "level"), "change as the group's features move from the reference to this percentile"),
    "single": (("feature", "others"), "change as this feature alone moves, with the rest at the percentile `others`"),
    "interaction": (("feature",), "single with the other features at their highest percentile, less at their lowest"),
    "curve": (("feature", "grid"), "change from the reference as this feature alone moves to `grid_value`"),
    "pair_curve": (("pair", "at", "grid"), "the first feature's curve, with the second at the percentile `at`"),
}
PREDICTIONS = {
    "prediction": (("row",), "the surface, covariates and cluster intercept of a fitted row"),
    "new_prediction": (("new_row",), "the surface and covariates of a row of `predict`"),
}
RISKS = {
    "overall_risk": (
        ("level",),
        "change in the mean risk as every feature moves from the reference to this percentile",
    ),
    "risk": (("new_row",), "probability of the event for a row of `predict`"),
}


def labelled(
    problem: Problem, terms: list[str], units: Units, readout: Readout, run: Run, summaries: Summaries
) -> xr.DataTree:
    included, features, names = run.draws.r > 0, problem.feature_matrix, problem.feature_names
    lowest, highest = problem.feature_range
    grid = np.linspace(lowest, highest, len(readout.grid))
    posterior = _posterior(problem, terms, units, run)
    variables = {
        **evidence(included.mean(axis=(0, 1)), summaries.sign),
        **_inclusion(included, readout),
        **_estimates(problem, units, summaries),
        "grid_value": variable(("feature", "grid"), grid.T, "the feature's value, after transforms"),
        "feature_value": variable(
            ("feature", "level"),
            np.percentile(problem.reference_matrix, readout.levels, axis=0).T,
            "the percentile, after transforms",
        ),
        "rug": variable(
            ("feature", "tick"), np.percentile(features, RUG_PERCENTILES, axis=0).T, "every odd percentile"
        ),
        "outcome_mean": variable((), problem.outcome.values.mean(), "mean of the outcome"),
        "outcome_sd": variable((), problem.outcome.values.std(ddof=1), "standard deviation of the outcome"),
        **_diagnostics(run, len(names)),
    }
    for name, draws in posterior.items():
        variables |= estimate(name, PARAMETERS[name][0], Summary.of(draws.values), PARAMETERS[name][1])
    if readout.pairs:
        seen = [near_data(features, grid, pair) for pair in readout.pairs]
        surface = np.where(seen, units.outcome_spread * summaries.surface, np.nan)
        variables["surface"] = variable(("pair", "grid", "grid2"), surface, "mean change over both features' grids")
    variables["overall"].attrs["reference"] = readout.reference
    variables["single"].attrs["contrast"] = list(readout.contrast)
    labels: dict[str, Any] = {
        "feature": names,
        "term": np.array(terms, dtype=str),
        "level": readout.levels,
        "others": readout.others,
        "at": readout.others,
        "group": list(readout.groups),
        "pair": [f"{names[one]}|{names[other]}" for one, other in readout.pairs],
        "row": problem.rows,
        "tick": RUG_PERCENTILES,
        "parameter": run.diagnostics.parameters,
    }
    result = xr.Dataset(variables)
    result = result.assign_coords(
        {dim: labels.get(str(dim), np.arange(size)) for dim, size in result.sizes.items() if dim != "percentile"}
    )
    posterior["included"] = variable(("chain", "draw", "feature"), included, "whether the feature is in")
    return xr.DataTree(
        result, {"posterior": xr.DataTree(xr.Dataset(posterior, {"draw": np.arange(included.shape[1])}))}
    )


def _posterior(problem: Problem, terms: list[str], units: Units, run: Run) -> Variables:
    draws = run.draws._replace(
        sigma2=run.draws.sigma2 * units.outcome_spread**2,
        coef=run.draws.coef * units.outcome_spread + units.outcome_centre * (np.arange(len(terms)) == 0),
    )
    return {
        name: variable(("chain", "draw", *dims), getattr(draws, name), meaning)
        for name, (dims, meaning) in PARAMETERS.items()
        if name != "lambda_cluster" or problem.cluster
    }


def _inclusion(included: Bools, readout: Readout) -> Variables:
    pip = included.mean(axis=(0, 1))
    variables = {
        "pip": variable("feature", pip, "posterior inclusion probability"),
        "p_empty": variable(
            (), np.mean(~included[..., readout.candidates].any(axis=-1)), "probability that no candidate is in"
        ),
        "chain_pip": variable(("chain", "feature"), included.mean(axis=1), "pip within one chain"),
    }
    if len(readout.candidates) < len(pip):
        forced = np.isin(range(len(pip)), readout.candidates, invert=True)
        variables["forced"] = variable("feature", forced, "always in, so that its score is no evidence")
    if readout.groups:
        conditional, group_of = np.ones(len(pip)), np.full(len(pip), "", object)
        for group, members in readout.groups.items():
            group_of[members] = group
            conditional[members] = pip[members] / (pip[members].sum() or np.nan)
        group_pip = [pip[members].sum() for members in readout.groups.values()]
        variables["group_of"] = variable("feature", group_of.astype(str), "the feature's group; none if it is forced")
        variables["group_pip"] = variable("group", group_pip, "probability that the group is in")
        variables["conditional_pip"] = variable("feature", conditional, "probability that it is in, if its group is")
    return variables


def _estimates(problem: Problem, units: Units, summaries: Summaries) -> Variables:
    scale, found = "probit" if problem.family == "binomial" else OUTCOME_SCALE, summaries.estimates
    variables = joint_effect(found["joint"].rescaled(units.outcome_spread), scale)
    for kind, spread, centre, its_scale in (
        (CHANGES, units.outcome_spread, 0.0, scale),
        (PREDICTIONS, units.outcome_spread, units.outcome_centre, scale),
        (RISKS, 1.0, 0.0, "risk"),
    ):
        for name, (dims, meaning) in kind.items():
            if name in found:
                variables |= estimate(name, dims, found[name].rescaled(spread, centre), meaning, scale=its_scale)
    return variables


def _diagnostics(run: Run, n_features: int) -> Variables:
    found = run.diagnostics
    return {
        "converged": variable((), found.converged, "whether the chains met every criterion"),
        "pip_mcse": variable("feature", found.pip_mcse[:n_features], "Monte Carlo error of pip", pool="max"),
        "rhat": variable("parameter", found.rhat, "rank-normalised split R-hat"),
        "ess_bulk": variable("parameter", found.ess_bulk, "effective draws, in the bulk"),
        "ess_tail": variable("parameter", found.ess_tail, "effective draws, in the tails"),
        "acceptance": variable("chain", run.draws.accepted.mean(axis=1), "share of iterations that moved the chain"),
    }
