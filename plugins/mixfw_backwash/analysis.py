"""The steps of a fit, from the rotated features to the posterior."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw.numerics.linear import ALIASED
from mixfw.plugin import Context, FitError
from mixfw_backwash import dimension
from mixfw_backwash.extensions import factor_analysis
from mixfw_backwash.factors import Factors, pca, run_factor_analysis
from mixfw_backwash.objective import Model, Point
from mixfw_backwash.options import WashOptions
from mixfw_backwash.posterior import Components, components
from mixfw_backwash.prior import default_grid
from mixfw_backwash.rotation import Rotation
from mixfw_backwash.sample import Sample
from mixfw_backwash.search import Search, Start, Summit, highest, starting_points
from mixfw_backwash.variances import shrink_variances


@dataclass(frozen=True)
class Dimension:
    n_factors: int
    shares: Floats
    to_beat: Floats | None
    """None where the number was given."""


@dataclass(frozen=True)
class Fit:
    """Over the tested features. `model` and `posterior` are in units of `scale`."""

    factors: Factors
    """With the variances as they were used."""
    prior_df: float
    errors: Floats
    scale: Floats
    model: Model
    point: Point
    converged: bool

    @property
    def adjusted(self) -> Floats:
        return self.model.estimates - self.model.confounded(self.point.shift)

    @property
    def confounding(self) -> Floats:
        """The factors' coordinates along the outcome."""
        return np.linalg.lstsq(self.model.loadings, self.model.confounded(self.point.shift))[0]

    @property
    def confounded_share(self) -> float:
        """The outcome is the first axis of these coordinates, so its R² on the factors is that row's leverage."""
        coordinates = np.vstack([self.confounding, self.factors.scores])
        return float(coordinates[0] @ np.linalg.pinv(coordinates)[:, 0])

    @cached_property
    def posterior(self) -> Components:
        variances = self.point.inflation * self.model.variances
        return components(self.adjusted, variances, self.model.grid, self.point.weights)


def choose_dimension(options: WashOptions, sample: Sample, ctx: Context) -> Dimension:
    shares = dimension.variance_shares(sample.free)
    if options.n_factors is not None:
        return Dimension(options.n_factors, shares, None)
    residuals = sample.rotation.join(np.zeros_like(sample.ols), sample.free)
    permuted = ctx.map("permutations", partial(_permute, residuals, sample.rotation), range(dimension.PERMUTATIONS))
    to_beat = dimension.share_to_beat(np.array(permuted))
    return Dimension(dimension.count_factors(shares, to_beat), shares, to_beat)


def _permute(residuals: Floats, rotation: Rotation, _: int, ctx: Context) -> Floats:
    return dimension.permuted_shares(residuals, rotation, ctx.rng())


def fit_factors(options: WashOptions, sample: Sample, n_factors: int, random_confounding: bool, ctx: Context) -> Fit:
    factors, prior_df = _factors(options, sample, n_factors)
    errors = np.sqrt(factors.variances) / sample.rotation.length
    scale = errors**options.se_power
    estimates, variances = sample.ols / scale, (errors / scale) ** 2
    loadings = factors.loadings / (sample.rotation.length * scale[:, None])
    grid = np.array(options.grid) if options.grid else default_grid(estimates, variances)
    pseudocounts = options.penalty_weights(grid) - 1
    model = Model(estimates, variances, loadings, grid, pseudocounts, options.inflation_penalty, random_confounding)
    search = Search(model, options.estimate_inflation, options.tol, options.max_iter)
    starts = starting_points(model, options.starts, ctx.rng("starts"))
    summit = highest(ctx.map(f"starts with {n_factors} factors", partial(_climb, search), starts))
    return Fit(factors, prior_df, errors, scale, model, *summit)


def _climb(search: Search, start: Start, _: Context) -> Summit:
    return search.climb(start)


def _factors(options: WashOptions, sample: Sample, n_factors: int) -> tuple[Factors, float]:
    """With the variances to use, and the degrees of freedom of their prior."""
    entry, prior_df = options.factor_analysis, 0.0
    factors = without = pca(sample.free, 0)
    if n_factors:
        factors = run_factor_analysis(factor_analysis(entry.use, entry.options), sample.free, n_factors, entry.options)
    if options.shrink_variances:
        variances, prior_df = shrink_variances(factors.variances, len(sample.free) - n_factors)
        factors = factors._replace(variances=variances)
    if noiseless := np.count_nonzero(factors.variances < ALIASED**2 * without.variances):
        raise FitError(f"{n_factors} factors leave {noiseless} of the features without noise. Lower `n_factors`.")
    return factors, prior_df
