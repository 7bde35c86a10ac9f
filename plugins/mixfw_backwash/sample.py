"""The features that can be tested, in the rotated basis, and the refusals that they call for."""

from dataclasses import dataclass

import numpy as np

from mixfw.numerics.arrays import Bools, Floats
from mixfw.numerics.linear import ALIASED, independent_columns
from mixfw.plugin import InputError, Problem, listing
from mixfw_backwash.options import WashOptions
from mixfw_backwash.rotation import Rotation

FEWEST_FEATURES = 20
FEWEST_FREE_ROWS = 2
ROUNDING = 1e-13


@dataclass(frozen=True)
class Sample:
    rotation: Rotation
    tested: Bools
    ols: Floats
    """The outcome's coefficient for each tested feature."""
    free: Floats
    """(row, feature): the tested features' coordinates that are free of the design."""


def rotated_sample(options: WashOptions, problem: Problem) -> Sample:
    rotation = Rotation.of(_design(options, problem))
    levels = problem.features.numbers().T
    along, free = rotation.split(levels)
    spread, size = np.ptp(levels, axis=0), np.abs(levels).max(axis=0)
    tested = (spread > 0) & (np.abs(free).max(axis=0) > np.maximum(ALIASED * spread, ROUNDING * size))
    sample = Sample(rotation, tested, along[tested] / rotation.length, free[:, tested])
    _refuse_too_small(options, sample)
    return sample


def _design(options: WashOptions, problem: Problem) -> Floats:
    # As in R, a factor without an intercept gives each level a mean, which spans the intercept again.
    has_mean = options.intercept or any(covariate.levels for covariate in problem.covariates)
    design = np.column_stack([problem.design[:, 0 if has_mean else 1 :], problem.outcome.values])
    rows, terms = design.shape
    if rows < terms + FEWEST_FREE_ROWS:
        raise InputError(
            f"{options.use} needs {FEWEST_FREE_ROWS} more rows than its {terms} coefficients, but has {rows}, which "
            "leaves room for no `n_factors`. Remove covariates, or add rows."
        )
    if len(independent_columns(design)) < terms:
        names = listing([problem.outcome.name, *(covariate.name for covariate in problem.covariates)])
        raise InputError(f"{options.use} cannot tell the effects of {names} apart. Centre them, or remove a covariate.")
    return design


def _refuse_too_small(options: WashOptions, sample: Sample) -> None:
    rows, features = sample.free.shape
    if features < FEWEST_FEATURES:
        usable = "" if sample.tested.all() else f", of which {features} can be tested"
        raise InputError(
            f"{options.use} is meant for omics matrices: it learns its prior and the confounding across at least "
            f"{FEWEST_FEATURES} features, but `features` names {len(sample.tested)}{usable}. Use another method."
        )
    if (options.n_factors or 0) >= min(rows, features):
        raise InputError(
            f"{features} features and {rows} residual degrees of freedom allow `n_factors` of at most "
            f"{min(rows, features) - 1}, not {options.n_factors}.",
            "n_factors",
        )
