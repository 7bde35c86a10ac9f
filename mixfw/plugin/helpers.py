"""What methods have in common: options that mean the same in each, and parts of their results."""

from typing import Any

import xarray as xr
from pydantic import BeforeValidator

from mixfw.numerics.arrays import Floats
from mixfw.numerics.quantiles import count_groups, count_levels, quantile_cuts
from mixfw.plugin.problem import Problem
from mixfw.plugin.results import CHAIN, DRAW, JOINT_PERCENTILES, Variables, variable


def folds_or_column(fewest: int) -> BeforeValidator:
    """For an option that is a number of folds, or else names the column of their labels."""

    def checked(given: Any) -> Any:
        if isinstance(given, int | float) and (given < fewest or given % 1):
            raise ValueError(f"give a whole number of folds, {fewest} or more, or the name of a column of fold labels.")
        return int(given) if isinstance(given, float) else given

    return BeforeValidator(checked)


def folds_text(folds: int | str) -> str:
    """A `folds_or_column` option as it stands in a sentence."""
    return f"{folds} random folds" if isinstance(folds, int) else f"the folds given by {folds}"


def named_columns(**options: object) -> dict[str, list[str]]:
    """For `Method.inputs`: those of the options whose value is the name of a column."""
    return {option: [value] for option, value in options.items() if isinstance(value, str)}


def at_joint_percentiles(problem: Problem) -> Floats:
    """(percentile, feature). They are the odd eighths, found as cuts are, so that rounding cannot part the two."""
    return quantile_cuts(problem.reference_matrix, 2 * len(JOINT_PERCENTILES)).T[::2]


def scoring_variables(scores: Floats, cuts: Floats | None) -> Variables:
    """For a method that scores its features (row, feature) by cuts (feature, cut), or leaves them as they are."""
    levels = count_levels(scores) if cuts is None else count_groups(scores)
    variables = {"n_levels": variable("feature", levels, "distinct scores", label="Distinct scores")}
    if cuts is not None:
        variables["breaks"] = variable(("feature", "cut"), cuts, "cuts between the scores", label="Cut")
    return variables


def chains_text(result: xr.DataTree) -> str:
    """The start of a sentence on a result with `converged`, `rhat` and the child `posterior`."""
    chains, draws = (result["posterior"].sizes[dim] for dim in (CHAIN, DRAW))
    state = "converged" if result["converged"] else "DID NOT CONVERGE"
    return (
        f"{chains} {'chain' if chains == 1 else 'chains'} of {draws:,} draws {state}: "
        f"R-hat is at most {float(result['rhat'].max()):.3f}"
    )
