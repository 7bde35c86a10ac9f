"""Factor analyses: principal components, and what any other must return."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from mixfw.numerics.arrays import Floats
from mixfw.numerics.linear import ALIASED
from mixfw.plugin import FitError

FactorAnalysis = Callable[..., tuple[ArrayLike, ArrayLike, ArrayLike]]
"""Called as `f(residuals, n_factors, **options)` on an array (row, feature). Returns the three parts of `Factors`."""

TRIAL_ROWS, TRIAL_FEATURES, TRIAL_FACTORS = 20, 60, 3

FLOOR = 1e-5
"""Times the median: lower variances would dominate the spread of the logarithms."""


class Factors(NamedTuple):
    loadings: Floats
    """(feature, factor)"""
    scores: Floats
    """(row, factor)"""
    variances: Floats
    """Of each feature's noise."""


def pca(residuals: Floats, n_factors: int) -> Factors:
    """The leading principal components, from the smaller Gram matrix."""
    rows, features = residuals.shape
    if not n_factors:
        directions: Floats = np.empty((rows, 0))
    elif rows < features:
        directions = _leading(residuals @ residuals.T, n_factors)
    else:
        directions = np.linalg.qr(residuals @ _leading(residuals.T @ residuals, n_factors)).Q
    scores = np.sqrt(rows) * directions
    loadings = residuals.T @ scores / rows
    noise = residuals - scores @ loadings.T
    return Factors(loadings, scores, np.einsum("ij,ij->j", noise, noise) / (rows - n_factors))


def _leading(gram: Floats, count: int) -> Floats:
    return np.linalg.eigh(gram).eigenvectors[:, ::-1][:, :count]


def run_factor_analysis(
    function: FactorAnalysis, residuals: Floats, n_factors: int, options: Mapping[str, Any]
) -> Factors:
    """Call it on a copy, check what it returns, and make each factor's largest loading positive."""
    try:
        returned = function(residuals.copy(), n_factors, **options)
    except Exception as error:
        raise FitError(f"the factor analysis raised {type(error).__name__}: {error}") from error
    loadings, scores, variances = _checked(returned, len(residuals), residuals.shape[1], n_factors)
    signs = np.sign(loadings[np.abs(loadings).argmax(axis=0), np.arange(n_factors)])
    return Factors(loadings * signs, scores * signs, variances)


def _checked(returned: Any, rows: int, features: int, n_factors: int) -> Factors:
    try:
        factors = Factors(*(np.asarray(part, dtype=float) for part in returned))
    except (TypeError, ValueError):
        raise FitError("the factor analysis must return three arrays: loadings, scores and variances.") from None
    shapes = (features, n_factors), (rows, n_factors), (features,)
    for name, part, shape in zip(Factors._fields, factors, shapes, strict=True):
        if part.shape != shape:
            raise FitError(f"the factor analysis returned {name} of shape {part.shape}, where {shape} is needed.")
        if not np.isfinite(part).all():
            raise FitError(f"the factor analysis returned {name} that are not finite.")
    if (factors.variances <= 0).any():
        raise FitError("the factor analysis returned variances that are not positive.")
    if (rank := np.linalg.matrix_rank(factors.loadings, rtol=ALIASED)) < n_factors:
        raise FitError(f"the factor analysis returned loadings of rank {rank}, not {n_factors}. Lower `n_factors`.")
    return factors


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
            plain = run_factor_analysis(function, residuals, n_factors, options)
            turned = run_factor_analysis(function, turn @ residuals, n_factors, options)
        except FitError as error:
            raise AssertionError(f"With n_factors = {n_factors}, {error}") from error
        pairs = {
            "variances": (plain.variances, turned.variances),
            "factors": (turn @ plain.scores @ plain.loadings.T, turned.scores @ turned.loadings.T),
        }
        for name, (expected, found) in pairs.items():
            if np.abs(found - expected).max() > tolerance * np.abs(expected).max():
                raise AssertionError(f"With n_factors = {n_factors}, the {name} depend on a rotation of the rows.")


def shrink_variances(variances: Floats, df: int) -> tuple[Floats, float]:
    """The posterior variances, and the degrees of freedom of their prior."""
    logs = np.log(np.maximum(variances, FLOOR * np.median(variances))) - _log_bias(df)
    excess = float(logs.var(ddof=1) - special.polygamma(1, df / 2))
    if excess <= 0:
        return np.full_like(variances, variances.mean()), np.inf
    prior_df = 2 * _inverse_trigamma(excess)
    prior_variance = np.exp(logs.mean() + _log_bias(prior_df))
    return (df * variances + prior_df * prior_variance) / (df + prior_df), prior_df


def _log_bias(df: float) -> float:
    """The mean logarithm of a chi-squared variable over its degrees of freedom."""
    return special.digamma(df / 2) - np.log(df / 2)


def _inverse_trigamma(value: float) -> float:
    from scipy.optimize import brentq  # slow to import

    # The bracket follows from 1/x < trigamma(x) < 1/x + 1/x².
    return brentq(lambda x: special.polygamma(1, x) - value, 0.5 / value, 1 + 2 / value)
