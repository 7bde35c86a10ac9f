"""Factor analyses of the residuals."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from mixfw.numerics.arrays import Floats
from mixfw.numerics.linear import ALIASED
from mixfw.plugin import FitError

FactorAnalysis = Callable[..., tuple[ArrayLike, ArrayLike, ArrayLike]]
"""Called as `f(residuals, n_factors, **options)` on an array (row, feature). Returns the three parts of `Factors`."""

TRIAL_ROWS, TRIAL_FEATURES, TRIAL_FACTORS = 20, 60, 3


class Factors(NamedTuple):
    """A factor model: the residuals (row, feature) are `scores @ loadings.T` plus independent noise."""

    loadings: Floats
    """(feature, factor)"""
    scores: Floats
    """(row, factor)"""
    variances: Floats
    """Of each feature's noise."""

    def with_largest_loadings_positive(self) -> "Factors":
        """The same model, with a convention for the factors' arbitrary signs."""
        signs = np.sign(np.take_along_axis(self.loadings, np.abs(self.loadings).argmax(axis=0)[None], axis=0))
        return Factors(self.loadings * signs, self.scores * signs, self.variances)


def pca(residuals: Floats, n_factors: int) -> Factors:
    """The default factor analysis: the leading principal components of the residuals (row, feature).

    Each factor's scores have a mean square of 1. A feature's noise variance is its remaining sum of squares over
    rows - `n_factors`. The components come from the smaller of the two Gram matrices.
    """
    rows, features = residuals.shape
    directions: Floats = np.empty((rows, 0))
    if n_factors:
        gram = residuals @ residuals.T if rows < features else residuals.T @ residuals
        leading = np.linalg.eigh(gram).eigenvectors[:, ::-1][:, :n_factors]
        directions = leading if rows < features else np.linalg.qr(residuals @ leading).Q
    scores = np.sqrt(rows) * directions
    loadings = residuals.T @ scores / rows
    noise = linalg.blas.dgemm(-1, scores, loadings.T, 1, residuals) if n_factors else residuals  # one pass, not three
    return Factors(loadings, scores, np.einsum("ij,ij->j", noise, noise) / (rows - n_factors))


def run_factor_analysis(function: FactorAnalysis, residuals: Floats, n_factors: int) -> Factors:
    """Call `function` on the residuals, which it may overwrite, and check its answer."""
    try:
        returned = function(residuals, n_factors)
    except Exception as error:
        raise FitError(f"the factor analysis raised {type(error).__name__}: {error}") from error
    try:
        loadings, scores, variances = parts = [np.asarray(part, dtype=float) for part in returned]
    except (TypeError, ValueError):
        raise FitError("the factor analysis must return three arrays: loadings, scores and variances.") from None
    rows, features = residuals.shape
    shapes = (features, n_factors), (rows, n_factors), (features,)
    for name, part, shape in zip(Factors._fields, parts, shapes, strict=True):
        if part.shape != shape:
            raise FitError(f"the factor analysis returned {name} of shape {part.shape}, where {shape} is needed.")
        if not np.isfinite(part).all():
            raise FitError(f"the factor analysis returned {name} that are not finite.")
    if (variances <= 0).any():
        raise FitError("the factor analysis returned variances that are not positive.")
    if (rank := np.linalg.matrix_rank(loadings, rtol=ALIASED)) < n_factors:
        raise FitError(f"the factor analysis returned loadings of rank {rank}, not {n_factors}. Lower `n_factors`.")
    return Factors(loadings, scores, variances)


def check_factor_analysis(function: FactorAnalysis, /, tolerance: float = 1e-4, **options: Any) -> None:
    """Raise `AssertionError` unless `function` can serve as a `factor_analysis` with these options.

    It is tried on simulated residuals, with one factor and with several. Rotating their rows must rotate the fitted
    part alike, and leave the variances as they were, to within `tolerance` of the largest value.
    """
    rng = np.random.default_rng(0)
    residuals = rng.normal(size=(TRIAL_ROWS, TRIAL_FACTORS)) @ rng.normal(size=(TRIAL_FACTORS, TRIAL_FEATURES))
    residuals += rng.normal(size=residuals.shape)
    turn = np.linalg.qr(rng.normal(size=(TRIAL_ROWS, TRIAL_ROWS))).Q
    for n_factors in (1, TRIAL_FACTORS):
        try:
            plain = run_factor_analysis(partial(function, **options), residuals.copy(), n_factors)
            turned = run_factor_analysis(partial(function, **options), turn @ residuals, n_factors)
        except FitError as error:
            raise AssertionError(f"With n_factors = {n_factors}, {error}") from error
        pairs = {
            "variances": (plain.variances, turned.variances),
            "factors": (turn @ plain.scores @ plain.loadings.T, turned.scores @ turned.loadings.T),
        }
        for name, (expected, found) in pairs.items():
            if np.abs(found - expected).max() > tolerance * np.abs(expected).max():
                raise AssertionError(f"With n_factors = {n_factors}, the {name} depend on a rotation of the rows.")
