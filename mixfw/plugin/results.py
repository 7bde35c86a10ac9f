"""The vocabulary that all methods' results share, and helpers that label arrays with it."""

import json
from typing import Any, Literal, Protocol, get_args

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from mixfw.base.errors import FitError
from mixfw.base.wording import listing
from mixfw.numerics.arrays import Floats
from mixfw.numerics.mcmc import Convergence
from mixfw.numerics.wald import Estimate, normal_score
from mixfw.plugin.declarations import Pool, Role
from mixfw.plugin.family import OUTCOME_SCALE, ratio_name

ScoreKind = Literal["probability", "weight", "vote_share", "abs_z"]
Dims = str | tuple[str, ...]
Variables = dict[str, xr.Variable]

JOINT_PERCENTILES = (12.5, 37.5, 62.5, 87.5)
JOINT_VARIABLES = ("joint", "joint_lower", "joint_upper")
CHAIN, DRAW = "chain", "draw"
MINUS = "\N{MINUS SIGN}"
"""Journals ask for it, and a spreadsheet would take a leading hyphen for a formula."""
OUTCOME = "outcome"
"""The dimension that the core adds for a list of outcomes."""
RESERVED_GROUPS = frozenset(
    {"comparison", "data", "heterogeneity", "performance", "replicates", "simulation", "variants"}
)

MEANINGS = {
    "score": "evidence that the feature matters; higher is stronger",
    "sign": "direction of the association; 0 where the method cannot say",
    "selected": "whether the selection rule chose the feature",
    "signal": "number of the discovery that the feature belongs to, alone or in a set; 0 for none",
    "threshold": "the selection rule's cut on the score",
    "n_obs": "rows used",
    "joint": "change in the outcome as every feature moves from its 12.5th percentile",
    "joint_lower": "lower 95% limit of joint",
    "joint_upper": "upper 95% limit of joint",
}


class Posterior(Protocol):
    """A summary of a posterior distribution, such as `mixfw.numerics.mcmc.Summary`."""

    @property
    def value(self) -> Floats:
        """The posterior mean."""

    @property
    def sd(self) -> Floats:
        """The posterior standard deviation."""

    @property
    def lower(self) -> Floats:
        """The lower limit of the 95% credible interval."""

    @property
    def upper(self) -> Floats:
        """The upper limit of the 95% credible interval."""


def variable(
    dims: Dims,
    values: ArrayLike,
    meaning: str,
    *,
    label: str | None = None,
    role: Role | None = None,
    pool: Pool | None = None,
    row_level: bool = False,
    **attrs: Any,
) -> xr.Variable:
    """An array that says what it means and how the core is to treat it.

    Args:
        dims: Its dimensions, or `()` for a single value.
        values: Numbers, flags or text.
        meaning: A phrase that explains it, stored as `long_name`.
        label: Its heading in the report, in a journal's words. Default: its name.
        role: For a part of an estimate, `se`, `sd`, `lower`, `upper` or `p`, with the estimate's name as `of=`.
            For an axis, what it lists: `columns` or `terms`, which get the user's labels, or `rows`.
            An axis of products of terms also states their `separator=`.
        pool: How imputations are pooled: `mean`, `median`, `max`, `min`, `first` or `drop`. By default numbers are
            averaged, p-values take their median, and whole numbers and text are the first imputation's. A single flag
            must hold in every imputation, and an array of flags follows the majority.
        row_level: Whether it holds values of single rows although it lies along no axis of `rows`.
        **attrs: Further attributes, as numbers or text. With `locates=1`, a variable over the features is part of their
            position, which the comparison shows beside their names. With `diagnostic=1`, it is about the fitting, as
            a sampler's own parameters are, and stands under Diagnostics.
    """
    stated = {"label": label, "role": role, "pool": pool, "row_level": int(row_level)}
    declarations = {key: value for key, value in stated.items() if value}
    return xr.Variable(dims, np.asarray(values), {"long_name": meaning, **declarations, **attrs})


def estimate(name: str, dims: Dims, result: Estimate | Posterior, meaning: str, **declarations: Any) -> Variables:
    """The variable `name` with its parts, which imputations pool together and the report shows together.

    The parts are the 95% limits `name_lower` and `name_upper`, and `name_se` and `name_p` or, for a posterior,
    `name_sd`. Where each value has degrees of freedom of its own, they are `name_df`. `declarations` are those of
    `variable`, such as a `label`, and a `scale`. One that stands for another quantity in each fit says what differs, as
    in `per_fit="blocks"`, and is then not compared between subgroups.
    """

    def part(role: Role, values: Floats, what: str, **attrs: Any) -> Variables:
        return {f"{name}_{role}": variable(dims, values, f"{what} of {name}", role=role, of=name, **attrs)}

    found = {name: variable(dims, result.value, meaning, **declarations)}
    found |= part("lower", result.lower, "lower 95% limit") | part("upper", result.upper, "upper 95% limit")
    if not isinstance(result, Estimate):
        return found | part("sd", result.sd, "posterior standard deviation")
    found |= part("se", result.se, "standard error", df=float(np.fmin.reduce(np.append(result.df, np.inf))))
    if isinstance(result.df, np.ndarray):
        found |= part("df", result.df, "degrees of freedom")
    return found | part("p", result.p, "two-sided p-value")


def ratio_of(name: str, variables: Variables) -> Variables:
    """`name_ratio` with its limits, for the estimate `name` among `variables`, which is the logarithm of a ratio.

    The core adds the E-values of an odds, risk, rate or hazard ratio.
    """
    dims, ratio = tuple(map(str, variables[name].dims)), f"{name}_ratio"
    label = (ratio_name(variables[name].attrs.get("scale", "")) or "ratio").capitalize()

    def exp(source: str, **declarations: Any) -> xr.Variable:
        with np.errstate(over="ignore"):
            return variable(dims, np.exp(variables[source].values), f"exp({source})", **declarations)

    limits = {f"{ratio}_{side}": exp(f"{name}_{side}", role=side, of=ratio) for side in ("lower", "upper")}
    return {ratio: exp(name, label=label, exp_of=name), **limits}


def evidence(score: ArrayLike, sign: ArrayLike, **attrs: Any) -> Variables:
    """`score` and `sign`, which every method returns, each with one value for each feature.

    A higher score is stronger evidence. A sign is -1, +1, or 0 where the method cannot say.
    A score of the kind `abs_z` may state how it came about:

    - `df=` for t statistics, which the rule `fdr` then uses.
    - `estimate="x"` where it is |x / x_se|. Imputations are then pooled through that estimate.
    - `constraints=k` where it is the z that has the p-value of a Wald test of k coefficients.

    Probabilities that have reached 1 are ordered by the size of the variable that `ties_by="x"` names.
    """
    return {
        "score": variable("feature", np.asarray(score, dtype=float), MEANINGS["score"], **attrs),
        "sign": variable("feature", np.asarray(sign, dtype=np.int8), MEANINGS["sign"]),
    }


def z_evidence(effect: Estimate, name: str, sign: ArrayLike | None = None) -> Variables:
    """`evidence` from the estimate of this name, which has one value for each feature. `sign` defaults to its own.

    The score is |value / se| where all features share one t distribution, and else the |z| that has each one's p-value.
    """
    is_plain = not np.ndim(effect.df) and effect.tested_p is None
    score, df = (np.abs(effect.statistic), effect.df) if is_plain else (normal_score(effect), np.inf)
    return evidence(score, np.sign(np.nan_to_num(effect.value)) if sign is None else sign, df=df, estimate=name)


def penalty_flag(penalized: ArrayLike, dims: Dims = ()) -> Variables:
    """`penalized`, if any fit had Firth's penalty. The report and the methods text then say so."""
    return {"penalized": variable(dims, penalized, "whether the fit had Firth's penalty")} if np.any(penalized) else {}


def hazards_test(p: Floats, constraints: ArrayLike = 1) -> Variables:
    """`hazards_p`, from each feature's p-value and the number of its terms."""
    meaning, label = "p-value of the test that the hazard ratio is constant over time", "p for proportional hazards"
    return {"hazards_p": variable("feature", p, meaning, label=label, role="p", constraints=constraints)}


def joint_effect(result: Estimate | Posterior, scale: str = OUTCOME_SCALE) -> Variables:
    """The mixture effect at `JOINT_PERCENTILES`. Only effects with the same `scale` are drawn together."""
    return percentile_axis() | estimate("joint", "percentile", result, MEANINGS["joint"], scale=scale)


def chain_diagnostics(found: Convergence, dim: str = "parameter") -> Variables:
    """`rhat`, `ess_bulk` and `ess_tail`, which the report's table of diagnostics shows."""
    return {
        "rhat": variable(dim, found.rhat, "rank-normalised split R-hat"),
        "ess_bulk": variable(dim, found.ess_bulk, "effective draws, in the bulk"),
        "ess_tail": variable(dim, found.ess_tail, "effective draws, in the tails"),
    }


def percentile_axis() -> Variables:
    """The coordinate of `joint`."""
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


def estimate_text(value: float, lower: float, upper: float, is_ratio: bool = False) -> str:
    """Such as `1.25 (1.04 to 1.51)`. A ratio has two decimals, unless its interval needs more."""
    if is_ratio and lower >= 0.1 and upper - lower >= 0.005 and upper < 100:
        style = ".2f" if upper - lower >= 0.05 else ".3f"
        return f"{value:{style}} ({lower:{style}} to {upper:{style}})"
    if not is_ratio and 0.15 <= upper - lower < 4 and min(abs(lower), abs(upper)) >= 0.005:
        return f"{value:z.2f} ({lower:.2f} to {upper:.2f})".replace("-", MINUS)
    return limits_text(value, lower, upper).replace("-", MINUS)


def caveats_of(result: xr.Dataset) -> list[str]:
    """A few words each, to stand wherever the result's numbers do."""
    return [
        *(f"ignores {key}" for key in json.loads(result.attrs.get("ignored", "[]"))),
        *([] if np.all(result.variables.get("converged", True)) else ["not converged"]),
        *([] if np.any(result.variables.get("supported", True)) else ["no clear index"]),
        *(["Firth's penalty"] if np.any(result.variables.get("penalized", False)) else []),
        *([f"{int(result['forced'].sum())} forced in"] if "forced" in result else []),
    ]


def conform(result: xr.Dataset, features: list[str]) -> None:
    """Check a result as it leaves its plugin."""
    variables = result.variables
    for name, array in variables.items():
        if array.attrs.get("pool", "mean") not in get_args(Pool):
            raise FitError(f"its variable {name} must pool by one of {listing(get_args(Pool))}.")
    expected = {"score": "feature", "sign": "feature"}
    if "joint" in variables:
        expected |= dict.fromkeys(JOINT_VARIABLES, "percentile")
    for name, dim in expected.items():
        if name not in variables or variables[name].dims != (dim,):
            raise FitError(f"its result must hold {name}({dim}).")
    if "feature" not in variables or variables["feature"].values.tolist() != features:
        raise FitError("its result must label `feature` with the problem's feature names, in order.")
    if not np.isin(variables["sign"].values, (-1, 0, 1)).all():
        raise FitError("its `sign` must be -1, 0 or +1.")
    if "joint" in variables and (
        tuple(result["percentile"].values) != JOINT_PERCENTILES or "scale" not in variables["joint"].attrs
    ):
        raise FitError(f"its `joint` must name its scale and stand at the percentiles {JOINT_PERCENTILES}.")
