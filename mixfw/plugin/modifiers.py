"""The option `modifier`, which names a column that the features' effects may vary with."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xarray as xr

from mixfw.base.errors import InputError
from mixfw.numerics.arrays import Floats
from mixfw.numerics.matched import within_sets
from mixfw.plugin.blocks import Column
from mixfw.plugin.problem import Problem

QUARTILES = {"p25": "at its 25th percentile", "p50": "at its median", "p75": "at its 75th percentile"}
"""The strata of a numeric modifier, each with its words."""


class ModifierStrata(NamedTuple):
    """The values of a modifier at which effects are reported, each coded as the modifier's columns in a regression."""

    labels: list[str]
    values: Floats
    """(stratum, column)"""
    terms: list[str]
    changes: Floats
    """(2, term, column): each interaction is the effect at the second value less that at the first."""


def modifier_of(problem: Problem) -> Column | None:
    """The column that the method asked for under the option `modifier`, if any."""
    return problem.inputs["modifier"][0] if "modifier" in problem.inputs else None


def check_modifier(problem: Problem, instead: str = "name another") -> None:
    """Refuse a modifier that is a feature, the outcome or a constant. `instead` is a second remedy for a feature."""
    if (modifier := modifier_of(problem)) is None:
        return
    if modifier.name in problem.feature_names:
        raise InputError(f"{modifier.name} is a feature. Remove it from `features`, or {instead}.", "modifier")
    if modifier.name in [column.name for column in (problem.outcome, problem.event) if column]:
        raise InputError(f"{modifier.name} is the outcome. Name another column.", "modifier")
    if np.ptp(modifier.values) == 0:
        raise InputError(f"{modifier.name} has one value in all the rows used. Name another column.", "modifier")


def adjusted_for_modifier(problem: Problem) -> Problem:
    """With any modifier among the covariates, unless the sets were matched on it and so adjust for it already."""
    modifier = modifier_of(problem)
    if modifier is None or modifier.name in (column.name for column in problem.covariates):
        return problem
    sets = problem.regression().sets
    if sets is not None and not within_sets(modifier.values[:, None], sets).any():
        return problem
    return replace(problem, covariates=(*problem.covariates, modifier))


def modifier_strata(problem: Problem) -> ModifierStrata:
    """A stratum for each level of a factor or of a number with two values, and otherwise for each quartile.

    Subgroups share the quartiles of the whole sample.
    """
    modifier, whole = problem.inputs["modifier"][0], (problem.whole_inputs or problem.inputs)["modifier"][0]
    distinct = np.unique(modifier.values)
    if modifier.levels is None and len(distinct) > 2:
        quartiles = np.percentile(whole.values, [25, 50, 75])[:, None]
        one_unit = quartiles[1] + np.reshape([-0.5, 0.5], (2, 1, 1))
        return ModifierStrata(list(QUARTILES), quartiles, modifier.terms, one_unit)
    labels = list(modifier.levels or (f"{value:.15g}" for value in distinct))
    values = Column(modifier.name, distinct, modifier.levels).design
    terms = [f"{modifier.name}[{label}]" for label in labels[1:]]
    return ModifierStrata(labels, values, terms, np.stack(np.broadcast_arrays(values[0], values[1:])))


def strata_texts(result: xr.Dataset) -> dict[str, str]:
    """What readers see each of a result's strata called."""
    labels = result["stratum"].values.tolist()
    return dict(QUARTILES) if labels == list(QUARTILES) else {label: label for label in labels}
