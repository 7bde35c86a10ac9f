"""The group `performance`: the measures of each model in each scenario."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from mixfw.engine.store import json_attrs
from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.plugin.results import JOINT_PERCENTILES, JOINT_VARIABLES, Variables, variable
from mixfw.study.planning import Study

TOP = JOINT_PERCENTILES[-1]
CELL = ("scenario", "model")
MEASURES = {
    "sensitivity": "share of the features that act which were selected",
    "specificity": "share of the features that do not act which were not selected",
    "fdr": "false discovery rate: share of the selected features that do not act, and 0 where none was selected",
    "fwer": "family-wise error rate: share of replicates that selected a feature that does not act",
    "auc": "chance that a feature that acts has a higher score than one that does not",
    "signal_fdr": "share of the discoveries, single features or sets, in which no feature acts, and 0 without any",
    "signal_power": "share of the features that act which are in a discovery",
    "signal_size": "mean number of features in a discovery",
    "selection_rate": "share of replicates that selected the feature",
    "failure_rate": "share of replicates whose fit failed or whose data set was refused",
    "bias": f"mean of joint at {TOP} less its truth",
    "empirical_se": f"standard deviation of joint at {TOP}",
    "rmse": f"root mean squared difference of joint at {TOP} from its truth",
    "coverage": f"share of the 95% intervals of joint at {TOP} that hold the truth",
    "power": f"share of the 95% intervals of joint at {TOP} that exclude 0",
    "seconds": "mean time that a fit and its selection took",
}
TRUE_JOINTS = {False: "true_joint", True: "true_joint_binned"}

Arrays = Mapping[str, NDArray[Any]]


class Measured(NamedTuple):
    """A measure with its Monte Carlo standard error (Morris, White and Crowther, 2019)."""

    value: Floats
    mcse: Floats


def performance(replicates: xr.Dataset, study: Study) -> xr.Dataset:
    """Each of `MEASURES` for each scenario and model."""
    arrays = {str(name): own.values for name, own in replicates.variables.items()}
    present = [np.isin(study.features, scenario.features) for scenario in study.scenarios]
    cells = [
        [_cell(arrays, scenario, model, present[scenario]) for model in range(len(study.entries))]
        for scenario in range(len(study.scenarios))
    ]
    variables: Variables = {}
    for name, meaning in MEASURES.items():
        values, errors = (np.array([[cell[name][part] for cell in row] for row in cells]) for part in (0, 1))
        dims = (*CELL, "feature")[: values.ndim]
        variables[name] = variable(dims, values, meaning)
        variables[f"{name}_mcse"] = variable(dims, errors, f"Monte Carlo standard error of {name}")
    variables["n_fitted"] = variable(CELL, (~arrays["failed"]).sum(axis=1), "replicates that did not fail")
    for name in TRUE_JOINTS.values():
        variables[name] = variable("scenario", mean(arrays[name][..., -1].T).value, f"mean of {name} at {TOP}")
    known = np.where(arrays["truth"] | arrays["null"], arrays["truth"], np.nan)
    acting = mean(known.swapaxes(0, 1)).value
    variables["truth_rate"] = variable(("scenario", "feature"), acting, "share of replicates in which the feature acts")
    coords = replicates.drop_dims(["replicate", "percentile"]).coords
    return xr.Dataset(variables, coords, json_attrs(warnings=_other_scales(arrays)))


def _cell(arrays: Arrays, scenario: int, model: int, present: Bools) -> dict[str, Measured]:
    failed = arrays["failed"][scenario, :, model]

    def own(name: str) -> NDArray[Any]:
        return arrays[name][scenario, ~failed, model]

    acts, null = (arrays[name][scenario, ~failed] for name in ("truth", "null"))
    truth = arrays[TRUE_JOINTS[bool(arrays["binned"][model])]][scenario, ~failed, -1]
    on_one_scale = arrays["scale"][scenario, model] == arrays["true_scale"][scenario]
    estimate, lower, upper = (own(name)[:, -1] for name in JOINT_VARIABLES)
    return {
        **selection_measures(own("score"), own("selected"), acts, null),
        **discovery_measures(own("signal"), acts, null),
        "selection_rate": proportion(np.where(present, own("selected"), np.nan)),
        "failure_rate": proportion(failed.astype(float)),
        **effect_measures(estimate, lower, upper, truth if on_one_scale else truth * np.nan),
        "seconds": mean(own("seconds")),
    }


def _other_scales(arrays: Arrays) -> list[str]:
    messages = (
        f"{name} has no bias, RMSE or coverage where its joint effect is on the {scale} scale and the truth on the "
        f"{true_scale} scale."
        for scales, true_scale in zip(arrays["scale"], arrays["true_scale"], strict=True)
        for name, scale in zip(arrays["model"], scales, strict=True)
        if scale and true_scale and scale != true_scale
    )
    return list(dict.fromkeys(messages))


def selection_measures(score: Floats, selected: Bools, acts: Bools, null: Bools) -> dict[str, Measured]:
    """All are over (replicate, feature). A feature that is absent, or whose truth is unknown, is neither."""
    found, false = (selected & acts).sum(axis=1), (selected & null).sum(axis=1)
    known = np.where((acts | null).any(axis=1), 1, np.nan)
    return {
        "sensitivity": mean(_ratio(found, acts.sum(axis=1))),
        "specificity": mean(1 - _ratio(false, null.sum(axis=1))),
        "fdr": mean(known * false / np.maximum(found + false, 1)),
        "fwer": proportion(known * (false > 0)),
        "auc": mean(_auc(score, acts, null)),
    }


def discovery_measures(signal: Ints, acts: Bools, null: Bools) -> dict[str, Measured]:
    """As `selection_measures`. A discovery is false if all its features are null, and true if one acts."""
    replicate, feature = np.nonzero(signal)

    def count_with(flags: Bools) -> Ints:
        """Each replicate's discoveries that hold such a feature."""
        pairs = np.array([replicate, signal[replicate, feature]])[:, flags[replicate, feature]]
        return np.bincount(np.unique(pairs, axis=1)[0], minlength=len(signal))

    everything = count_with(signal > 0)
    false, known = everything - count_with(~null), np.where((acts | null).any(axis=1), 1, np.nan)
    return {
        "signal_fdr": mean(known * false / np.maximum(false + count_with(acts), 1)),
        "signal_power": mean(_ratio(np.sum(acts & (signal > 0), axis=1), acts.sum(axis=1))),
        "signal_size": mean(_ratio(np.sum(signal > 0, axis=1), everything * 1.0)),
    }


def effect_measures(estimate: Floats, lower: Floats, upper: Floats, truth: Floats) -> dict[str, Measured]:
    """Bias, spread, RMSE, coverage and power, from each replicate's estimate, limits and truth."""
    error, (_, spread, count) = estimate - truth, _moments(estimate)
    squares, has_interval = mean(error**2), ~np.isnan(lower) & ~np.isnan(upper)
    rmse = np.sqrt(squares.value)
    return {
        "bias": mean(error),
        "empirical_se": Measured(spread, _ratio(spread, np.sqrt(2 * np.maximum(count - 1, 0)))),
        "rmse": Measured(rmse, _ratio(squares.mcse, 2 * rmse)),
        "coverage": proportion(np.where(has_interval & ~np.isnan(truth), (lower <= truth) & (truth <= upper), np.nan)),
        "power": proportion(np.where(has_interval, (lower > 0) | (upper < 0), np.nan)),
    }


def mean(values: Floats) -> Measured:
    """Over the replicates that have a value, with the error sd / sqrt(n)."""
    centre, spread, count = _moments(values)
    return Measured(centre, _ratio(spread, np.sqrt(count)))


def proportion(happened: Floats) -> Measured:
    """Over the replicates that have a value, with the error sqrt(p (1 - p) / n)."""
    share, _, count = _moments(happened)
    return Measured(share, np.sqrt(_ratio(share * (1 - share), count)))


def _moments(values: Floats) -> tuple[Floats, Floats, Floats]:
    count = np.sum(~np.isnan(values), axis=0)
    with np.errstate(invalid="ignore"):  # an infinite estimate leaves no spread
        centre = _ratio(np.nansum(values, axis=0), count)
        squares = np.sum((values - centre) ** 2, axis=0, where=~np.isnan(values))
    return centre, np.sqrt(_ratio(squares, count - 1)), count


def _ratio(above: Floats, below: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        return above / np.where(below > 0, below, np.nan)


def _auc(score: Floats, acts: Bools, null: Bools) -> Floats:
    """The chance that a feature that acts outscores one that does not. Ties count half, and NaN is the lowest."""
    ranks = pd.DataFrame(np.where(acts | null, np.where(np.isnan(score), -np.inf, score), np.nan)).rank(axis=1)
    n_acting = acts.sum(axis=1)
    wins = np.sum(ranks.to_numpy(), axis=1, where=acts) - n_acting * (n_acting + 1) / 2
    return _ratio(wins, n_acting * null.sum(axis=1))
