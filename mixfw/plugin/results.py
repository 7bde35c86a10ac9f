"""The vocabulary that all methods' results share, and helpers that label arrays with it."""

import json
from typing import Any, Literal, Protocol

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from mixfw.base.errors import FitError
from mixfw.numerics.arrays import Floats
from mixfw.numerics.wald import Estimate
from mixfw.plugin.family import OUTCOME_SCALE

ScoreKind = Literal["probability", "weight", "vote_share", "abs_z"]
Dims = str | tuple[str, ...]
Variables = dict[str, xr.Variable]

JOINT_PERCENTILES = (12.5, 37.5, 62.5, 87.5)
JOINT_VARIABLES = ("joint", "joint_lower", "joint_upper")
UNCERTAINTIES = ("_se", "_sd", "_lower", "_upper", "_p")
"""The endings under which an estimate's uncertainty stands beside it."""
CHAIN, DRAW = "chain", "draw"
OUTCOME = "outcome"
"""The dimension that the core adds for a list of outcomes."""
RESERVED_GROUPS = frozenset({"comparison", "data", "performance", "replicates", "simulation", "variants"})

MEANINGS = {
    "score": "evidence that the feature matters; higher is stronger",
    "sign": "direction of the association; 0 where the method cannot say",
    "selected": "whether the selection rule chose the feature",
    "threshold": "the selection rule's cut on the score",
    "n_obs": "rows used",
    "joint": "change in the outcome as every feature moves from its 12.5th percentile",
    "joint_lower": "lower 95% limit of joint",
    "joint_upper": "upper 95% limit of joint",
}


class Posterior(Protocol):
    @property
    def value(self) -> Floats: ...
    @property
    def sd(self) -> Floats: ...
    @property
    def lower(self) -> Floats: ...
    @property
    def upper(self) -> Floats: ...


def variable(dims: Dims, values: ArrayLike, meaning: str, **attrs: Any) -> xr.Variable:
    """An array that says what it means. `dims` is () for a single value."""
    return xr.Variable(dims, np.asarray(values), {"long_name": meaning, **attrs})


def estimate(name: str, dims: Dims, result: Estimate | Posterior, meaning: str, **attrs: Any) -> Variables:
    """The variable `name` with its 95% limits, and `_se` and `_p` or, for a posterior, `_sd`."""
    spread = (
        {
            f"{name}_se": variable(dims, result.se, f"standard error of {name}", df=float(np.min(result.df))),
            f"{name}_p": variable(dims, result.p, f"two-sided p-value of {name}"),
        }
        if isinstance(result, Estimate)
        else {f"{name}_sd": variable(dims, result.sd, f"posterior standard deviation of {name}")}
    )
    return {
        name: variable(dims, result.value, meaning, **attrs),
        f"{name}_lower": variable(dims, result.lower, f"lower 95% limit of {name}"),
        f"{name}_upper": variable(dims, result.upper, f"upper 95% limit of {name}"),
        **spread,
    }


def ratio_of(name: str, variables: Variables) -> Variables:
    """`name_ratio` with its limits, for an estimate that is the logarithm of a ratio."""
    dims = tuple(map(str, variables[name].dims))
    with np.errstate(over="ignore"):
        ratios = {
            f"{name}_ratio{limit}": variable(dims, np.exp(variables[name + limit].values), f"exp({name}{limit})")
            for limit in ("", "_lower", "_upper")
        }
    ratios[f"{name}_ratio"].attrs["exp_of"] = name
    return ratios


def evidence(score: ArrayLike, sign: ArrayLike, **attrs: Any) -> Variables:
    """What every method returns.

    Give t statistics their `df`, which the rule `fdr` then uses. Where the score is |x / x_se| for a variable of
    the result, name it as `estimate="x"`: imputations are then pooled through it. Where it is the z with the p-value of
    a Wald test of several coefficients, give their number as `constraints`.
    """
    return {
        "score": variable("feature", np.asarray(score, dtype=float), MEANINGS["score"], **attrs),
        "sign": variable("feature", np.asarray(sign, dtype=np.int8), MEANINGS["sign"]),
    }


def joint_effect(result: Estimate | Posterior, scale: str = OUTCOME_SCALE) -> Variables:
    """The mixture effect at `JOINT_PERCENTILES`. Only effects with the same `scale` are drawn together."""
    return percentile_axis() | estimate("joint", "percentile", result, MEANINGS["joint"], scale=scale)


def percentile_axis() -> Variables:
    return {"percentile": variable("percentile", JOINT_PERCENTILES, "percentile at which every feature stands")}


def interval_text(result: xr.Dataset, name: str) -> str:
    """A single estimate as it stands in a sentence or a table: `0.51 (0.37 to 0.65)`."""
    return limits_text(*(float(result[name + suffix]) for suffix in ("", "_lower", "_upper")))


def limits_text(value: float, lower: float, upper: float) -> str:
    """With the digits that the interval's width warrants. Where it excludes 0, each number keeps two."""
    if not upper > lower:
        return "not estimated" if np.isnan(value) else f"{value:z.3g}"
    width, excludes_zero = upper - lower, lower > 0 or upper < 0

    def text(number: float) -> str:
        step = min(width / 4, abs(number)) if excludes_zero else width / 4
        style = f"z.{max(0, 1 - int(np.floor(np.log10(step))))}f" if step > 1e-6 and width < 1e9 else "z.3g"
        return f"{number:{style}}"

    return f"{text(value)} ({text(lower)} to {text(upper)})"


def caveats_of(result: xr.Dataset) -> list[str]:
    """A few words each, to stand wherever the result's numbers do."""
    return [
        *(f"ignores {key}" for key in json.loads(result.attrs.get("ignored", "[]"))),
        *([] if np.all(result.variables.get("converged", True)) else ["not converged"]),
        *([] if np.any(result.variables.get("supported", True)) else ["no effect found"]),
        *([f"{int(result['forced'].sum())} forced in"] if "forced" in result else []),
    ]


def conform(result: xr.Dataset, features: list[str]) -> None:
    """Check a result as it leaves its plugin."""
    expected = {"score": "feature", "sign": "feature"}
    if "joint" in result:
        expected |= dict.fromkeys(JOINT_VARIABLES, "percentile")
    for name, dim in expected.items():
        if name not in result or result[name].dims != (dim,):
            raise FitError(f"its result must hold {name}({dim}).")
    if result["feature"].values.tolist() != features:
        raise FitError("its result must label `feature` with the problem's feature names, in order.")
    if not np.isin(result["sign"], (-1, 0, 1)).all():
        raise FitError("its `sign` must be -1, 0 or +1.")
    if "joint" in result and (
        tuple(result["percentile"].values) != JOINT_PERCENTILES or "scale" not in result["joint"].attrs
    ):
        raise FitError(f"its `joint` must name its scale and stand at the percentiles {JOINT_PERCENTILES}.")
