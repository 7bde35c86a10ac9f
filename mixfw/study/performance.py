"""The group `performance`: the measures of each model in each scenario."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from mixfw.numerics.arrays import Bools
from mixfw.results import JOINT_PERCENTILES, JOINT_VARIABLES, Variables, variable
from mixfw.store import json_attrs
from mixfw.study.design import Study
from mixfw.study.measures import Measured, effect_measures, mean, proportion, selection_measures

TOP = JOINT_PERCENTILES[-1]
CELL = ("scenario", "model")
MEASURES = {
    "sensitivity": "share of the features that act which were selected",
    "specificity": "share of the features that do not act which were not selected",
    "fdr": "false discovery rate: share of the selected features that do not act, and 0 where none was selected",
    "fwer": "family-wise error rate: share of replicates that selected a feature that does not act",
    "auc": "chance that a feature that acts has a higher score than one that does not",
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


def performance(replicates: xr.Dataset, study: Study) -> xr.Dataset:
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
