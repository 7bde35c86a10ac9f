"""The parts of a result that all the omics methods have."""

import json
from collections.abc import Callable, Hashable, Mapping, Sequence

import numpy as np
import xarray as xr

from mixfw.numerics.arrays import Bools, Floats
from mixfw.plugin import Problem, Variables, labels_of, variable
from mixfw_backwash.model.factors import pca
from mixfw_backwash.model.rotation import RotatedFeatures

SMYTH = (
    "Smyth GK (2004). Linear models and empirical Bayes methods for assessing differential expression in "
    "microarray experiments. Statistical Applications in Genetics and Molecular Biology 3(1), Article 3. "
    "doi:10.2202/1544-6115.1027"
)
MOST_VARIABLE = 500
"""The number of features whose principal components place the samples."""


def over_all_features(values: Floats, tested: Bools, gap: float = np.nan, axis: int = 0) -> Floats:
    """Extend an array over the tested features to all the features, with `gap` for each untested one."""
    values = np.moveaxis(values, axis, 0)
    extended = np.full((len(tested), *values.shape[1:]), gap, dtype=float)
    extended[tested] = values
    return np.moveaxis(extended, 0, axis)


def with_untested(found: Variables, tested: Bools) -> Variables:
    """The variables over all the features, with NaN for those that were not tested, but a score and a sign of 0."""

    def extended(name: str, array: xr.Variable) -> xr.Variable:
        if "feature" not in array.dims:
            return array
        gap = 0 if name in ("score", "sign") else np.nan
        values = over_all_features(array.values, tested, gap, array.dims.index("feature"))
        return xr.Variable(array.dims, values.astype(array.dtype, copy=False), array.attrs)

    meaning = "whether the feature was fitted, and not set aside"
    flags = {"tested": variable("feature", tested, meaning, label="Tested")}
    return {name: extended(name, array) for name, array in found.items()} | flags


def across_features(function: Callable[[Floats], Floats], array: xr.DataArray) -> Floats:
    """Apply a correction for multiplicity to the features that have a value, within each category."""

    def corrected(values: Floats) -> Floats:
        return over_all_features(function(values[~np.isnan(values)]), ~np.isnan(values))

    return np.apply_along_axis(corrected, array.dims.index("feature"), array.values)


def by_category(contrasts: Sequence[Variables], problem: Problem) -> Variables:
    """Each contrast's variables, along `category` if the outcome has categories. Shorter axes are padded with NaN."""
    if not problem.categories:
        return contrasts[0]
    meaning = "level of the outcome, against the reference"
    found = {"category": variable("category", problem.categories, meaning, label="Level")}
    for name, first in contrasts[0].items():
        each = [own[name] for own in contrasts]
        sizes = {dim: max(array.sizes[dim] for array in each) for dim in first.dims}
        padded = [_padded(array, sizes) for array in each]
        found[name] = xr.Variable(("category", *first.dims), np.stack([array.values for array in padded]), first.attrs)
    return found


def _padded(array: xr.Variable, sizes: Mapping[Hashable, int]) -> xr.Variable:
    widths = {dim: (0, size - array.sizes[dim]) for dim, size in sizes.items() if size > array.sizes[dim]}
    return array.pad(widths) if widths else array


def strongest_sign(statistics: Floats) -> Floats:
    """The sign of each feature's largest statistic among the contrasts (contrast, feature)."""
    return np.sign(np.take_along_axis(statistics, np.abs(statistics).argmax(axis=0)[None], axis=0)[0])


def sample_variables(
    problem: Problem, rotated: RotatedFeatures, estimates: Floats, factor_part: tuple[Floats, Floats] | None = None
) -> Variables:
    """The outcome, each feature's mean, and the samples' principal components before and after adjustment.

    Adjustment leaves the outcome's `estimates` (contrast, feature) and the residuals, less any `factor_part`, which
    is the factors' scores and loadings.
    """
    outcome, means = problem.outcome, rotated.levels.mean(axis=0)
    coding = {"column": outcome.name, "levels": json.dumps(outcome.levels or [], ensure_ascii=False)}
    found = {
        "outcome_value": variable("row", outcome.values.copy(), "the outcome as it was coded", label="Outcome"),
        "mean_level": variable("feature", means, "the feature's mean", label="Mean"),
        "sample_axis": variable("sample_axis", [1, 2], "principal component", per_fit="their signs are arbitrary"),
    }
    found["outcome_value"].attrs |= coding
    spread = np.einsum("ij,ij->j", rotated.levels, rotated.levels) / len(rotated.levels) - means**2
    shown = np.argsort(-spread, kind="stable")[:MOST_VARIABLE]
    views = {"before": rotated.levels[:, shown]}
    if factor_part or problem.covariates or problem.matched:
        fitted = factor_part[0] @ factor_part[1][shown].T if factor_part else 0
        views["after"] = rotated.rotation.join(estimates[:, shown], rotated.free[:, shown] - fitted)
    for when, levels in views.items():
        centred = levels - levels.mean(axis=0)
        loadings, scores, _ = pca(centred, 2)
        lengths = np.linalg.norm(loadings, axis=0)
        meaning = f"principal components of the {len(shown)} most variable features, {when} adjustment"
        found[f"samples_{when}"] = variable(("row", "sample_axis"), scores * lengths, meaning)
        shares = lengths**2 / centred.var(axis=0).sum()
        found[f"samples_{when}_share"] = variable("sample_axis", shares, f"share of the variance, {when} adjustment")
    return found


def outcome_coding(result: xr.Dataset | xr.DataTree) -> tuple[str, list[str]]:
    """What readers see the outcome called, and its levels if it has any."""
    coding = result["outcome_value"].attrs
    return labels_of(result)(coding["column"]), json.loads(coding["levels"])


def contrast_text(result: xr.Dataset | xr.DataTree) -> str:
    """A sentence on what the effects compare."""
    outcome, levels = outcome_coding(result)
    contrast = f"at {outcome} = {' or '.join(levels[1:])} against {levels[0]}" if levels else f"per unit of {outcome}"
    at_any = " A feature is selected for a difference at any level." if levels[2:] else ""
    return f"Effects are changes in each feature {contrast}.{at_any}"


def regression_text(problem: Problem) -> str:
    """As it follows "each feature was regressed on"."""
    beside = (["the covariates"] if problem.covariates else []) + (["the matched sets"] if problem.matched else [])
    rows = ", in the rows that had it" if problem.features.count_gaps() else ""
    return " and ".join([problem.labels(problem.outcome.name), *beside]) + rows
