"""E-values (VanderWeele and Ding, 2017), which the core adds to every ratio that `ratio_of` made.

An E-value is the least risk ratio that an unmeasured confounder would need, with both the feature and the outcome, to
explain an association away. For a risk ratio RR above 1 it is RR + sqrt(RR (RR - 1)).
"""

from collections.abc import Callable

import numpy as np
import xarray as xr

from mixfw.numerics.arrays import Floats
from mixfw.plugin.declarations import estimates_in
from mixfw.plugin.problem import Problem
from mixfw.plugin.results import Variables, variable

RARE = 0.15
"""Where a smaller share of the rows has the event, odds and hazard ratios count as risk ratios."""
AS_RISK_RATIO: dict[str, Callable[[Floats], Floats]] = {
    "log risk ratio": np.asarray,
    "log rate ratio": np.asarray,
    "log odds ratio": np.sqrt,
    "log hazard ratio": lambda ratio: (1 - 0.5 ** np.sqrt(ratio)) / (1 - 0.5 ** np.sqrt(1 / ratio)),
}
"""By the scale of its logarithm: the risk ratio that a ratio is near where the event is common."""


def evalues_of(result: xr.Dataset, problem: Problem) -> Variables:
    """`x_evalue` for each ratio `x_ratio`, and `x_evalue_limit` for the limit nearer to 1 (1 if they cover it)."""
    found: Variables = {}
    is_rare = np.mean((problem.event or problem.outcome).values > 0) < RARE
    for ratio, parts in estimates_in(result).items():
        own = result.variables[ratio]
        name = own.attrs.get("exp_of")
        if name is None or (scale := result.variables[name].attrs.get("scale")) not in AS_RISK_RATIO:
            continue
        if "zero_scale" in result.variables[name].attrs:  # neither part of a two-part model is a ratio of risks
            continue
        convert = np.asarray if is_rare else AS_RISK_RATIO[scale]
        converted = int(convert is not np.asarray)
        nearest = np.clip(1, *(result.variables[parts[side]].values for side in ("lower", "upper")))
        for suffix, values, label, what in (
            ("evalue", own.values, "E-value", "the ratio"),
            ("evalue_limit", nearest, "E-value of the limit", "its limit nearer to 1"),
        ):
            meaning = f"least risk ratio of an unmeasured confounder that could explain away {what}"
            with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
                evalue = _evalue(convert(values))
            found[f"{name}_{suffix}"] = variable(
                tuple(map(str, own.dims)), evalue, meaning, label=label, evalue_of=ratio, converted=converted
            )
    return found


def evalue_names(result: xr.Dataset) -> dict[str, list[str]]:
    """For each logarithm of a ratio that has E-values, the names of the ratio's and of its limit's."""
    found: dict[str, list[str]] = {}
    for name, own in result.variables.items():
        if ratio := own.attrs.get("evalue_of"):
            found.setdefault(result.variables[ratio].attrs["exp_of"], []).append(str(name))
    return {name: sorted(each) for name, each in found.items()}


def _evalue(risk_ratio: Floats) -> Floats:
    above_one = np.maximum(risk_ratio, 1 / risk_ratio)
    return above_one + np.sqrt(above_one * (above_one - 1))
