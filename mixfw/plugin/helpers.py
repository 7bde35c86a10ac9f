"""What methods have in common: options that mean the same in each, and parts of their results."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import xarray as xr
from pydantic import BeforeValidator

from mixfw.base.wording import listing
from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.quantiles import count_groups, count_levels, quantile_cuts
from mixfw.numerics.ranks import near_normal, standardised
from mixfw.plugin.blocks import Column
from mixfw.plugin.problem import Problem
from mixfw.plugin.results import CHAIN, DRAW, JOINT_PERCENTILES, Variables, variable

SCORE_TEST = "the feature's score statistic in a regression on the covariates and the other features, all uncut"
"""What `score_test` gives, for `Method.rough_text`."""
HAZARDS_TEXT = "Proportional hazards were tested for each feature by a score test against Kaplan-Meier time."
"""For the methods paragraph of a method that gives `hazards_p`."""
HAZARDS_LEVEL = 0.05
QUANTILE_NAMES = {3: "tertile", 4: "quartile", 5: "quintile", 10: "decile"}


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


def quantile_groups_text(groups: int) -> str:
    """Such as `quartiles`."""
    if groups in QUANTILE_NAMES:
        return f"{QUANTILE_NAMES[groups]}s"
    return "halves" if groups == 2 else f"{groups} quantile groups"


def quantile_text(groups: int) -> str:
    """One of so many quantile groups as it follows "per", such as `quartile`."""
    return QUANTILE_NAMES.get(groups, f"{groups}-quantile")


def named_columns(**options: object) -> dict[str, list[str]]:
    """For `Method.inputs`: those of the options whose value is the name of a column."""
    return {option: [value] for option, value in options.items() if isinstance(value, str)}


def at_joint_percentiles(problem: Problem) -> Floats:
    """(percentile, feature). They are the odd eighths, found as cuts are, so that rounding cannot part the two."""
    return quantile_cuts(problem.reference_matrix, 2 * len(JOINT_PERCENTILES)).T[::2]


def scoring_variables(scores: Floats, cuts: Floats | None) -> Variables:
    """For a method that scores its features (row, feature) by cuts (feature, cut), or leaves them as they are."""
    levels = count_levels(scores) if cuts is None else count_groups(scores)
    meaning = "how many of the possible scores occur"
    variables = {"n_levels": variable("feature", levels, meaning, label="Distinct scores", diagnostic=1)}
    if cuts is not None:
        variables["breaks"] = variable(("feature", "cut"), cuts, "cuts between the scores", label="Cut")
    return variables


def hazards_findings(result: xr.Dataset) -> Iterator[str]:
    """A sentence on any features whose `hazards_p` is small, even allowing for their number (Bonferroni)."""
    if "hazards_p" not in result:
        return
    p = result["hazards_p"].to_series().dropna().sort_values()
    if len(doubted := p[p * len(p) < HAZARDS_LEVEL]):
        named = listing(f"{feature} (p = {own:.2g})" for feature, own in doubted.items())
        yield f"The hazards are not proportional for {named}, so such a ratio is an average over the follow-up."


def chains_text(result: xr.DataTree) -> str:
    """The start of a sentence on a result with `converged`, `rhat` and the child `posterior`."""
    chains, draws = (result["posterior"].sizes[dim] for dim in (CHAIN, DRAW))
    state = "converged" if result["converged"] else "DID NOT CONVERGE"
    return (
        f"{chains} {'chain' if chains == 1 else 'chains'} of {draws:,} draws {state}: "
        f"R-hat is at most {float(result['rhat'].max()):.3f}"
    )


def score_test(problem: Problem, feature: int, side: int = 0, by: Column | None = None) -> Callable[[Ints], float]:
    """For `Method.redrawn_score`: the feature's covariance with the residuals of one fit without it (Liu et al., 2022).

    All features enter uncut, on a scale where they are about normal. With a `side` of 1 or -1, only that direction
    counts. With the factor `by`, the feature may act differently at each of its levels.
    """
    terms = [own.design if own.levels else near_normal(own.values)[:, None] for own in problem.features]
    tested = standardised(terms.pop(feature))
    regression = problem.regression(np.hstack([tested[:, :0], *terms])).without_aliased_terms()
    residuals = regression.residuals(regression.fit().coef if regression.held.any() else np.empty(0))
    if by is not None:
        levels = by.values[:, None] == np.unique(by.values)
        residuals = (residuals[..., None] * (levels / np.sqrt(levels.mean(axis=0)))[:, None]).reshape(len(levels), -1)

    def score(rows: Ints) -> float:
        sums = residuals.T @ tested[rows]
        agreeing = side * sums if side else np.abs(sums)
        return float(np.linalg.norm(np.maximum(agreeing, 0)) or agreeing.max())

    return score
