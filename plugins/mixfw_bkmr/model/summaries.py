"""Summaries of the exposure-response surface h: contrasts, curves and predictions (Bobb and others, 2018).

Given one draw of (r, lambda_h) each summary is normal. Its posterior is the mixture of these normal distributions over
the draws.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.spatial import KDTree

from mixfw.numerics.arrays import Bools, Floats
from mixfw.numerics.mcmc import Summary
from mixfw_bkmr.model.kernel import kernel, pivoted_factor, solve
from mixfw_bkmr.model.likelihood import EXACT_TOLERANCE, KernelFit, LowRankFit, changes_from_first, contrasts, exact_fit
from mixfw_bkmr.model.posterior import BkmrModel, draw_errors, draw_intercepts

SURFACE_REACH = 0.5
NEW_ROWS_PER_CHUNK = 2000
# What a factor leaves of K shows sooner in a small contrast's variance than in the likelihood.
SUMMARY_TOLERANCE = EXACT_TOLERANCE / 4
# The variance of a grid's interpolation error, as a share of that of the outcome's mean.
GRID_TOLERANCE = 1e-3

SIGN_PROBABILITY = 0.9

VALUES_PER_CHUNK = 500_000
BRACKET_SDS = 6.3
"""By Cantelli's inequality, any distribution has its 95% limits within so many standard deviations of its mean."""
SECANT_STEPS, MOST_STEPS = 5, 40
TOLERANCE = 1e-3
"""Of a quantile, in standard deviations."""


class Readout(NamedTuple):
    """The points at which the surface is summarised.

    Points are (..., feature), in the kernel's units. `percentiles` holds the point with every feature at each
    percentile. `joint`, `levels`, `reference`, `contrast` and `others` are percentiles, as in the options.
    """

    percentiles: Mapping[float, Floats]
    grid: Floats
    joint: Sequence[float]
    levels: Sequence[float]
    reference: float
    contrast: Sequence[float]
    others: Sequence[float]
    candidates: list[int]
    """The features that are not forced."""
    groups: Mapping[str, list[int]]
    pairs: Sequence[tuple[int, int]] = ()
    """In both orders."""
    new_rows: tuple[Floats, Floats] | None = None
    """Their features and their terms."""

    def at(self, percentiles: Sequence[float]) -> Floats:
        """(percentile, feature): the points with every feature at each of these percentiles."""
        return np.array([self.percentiles[percentile] for percentile in percentiles])

    @property
    def origin(self) -> Floats:
        """The point from which changes are measured: every feature at the reference percentile."""
        return self.percentiles[self.reference]

    def watched(self) -> Floats:
        """(feature, point): the origin, then the points of `overall`, whose draws must converge."""
        return self.at([self.reference, *self.levels]).T.copy()


def moved(base: Floats, features: int | list[int], values: Floats | float) -> Floats:
    """Copies of the points `base` with some features set to `values`. The leading axes broadcast."""
    values = np.asarray(values)
    leading = np.broadcast_shapes(base.shape[:-1], values.shape if isinstance(features, int) else values.shape[:-1])
    points = np.zeros((*leading, 1)) + base
    points[..., features] = values
    return points


def near_data(features: Floats, grid: Floats, pair: tuple[int, int]) -> Bools:
    """(grid, grid2): whether some row lies within `SURFACE_REACH` standard deviations, in a pair of features."""
    columns = list(pair)
    sd = features[:, columns].std(axis=0, ddof=1)
    nodes = np.stack(np.meshgrid(*(grid[:, columns] / sd).T, indexing="ij"), axis=-1)
    return KDTree(features[:, columns] / sd).query(nodes)[0] <= SURFACE_REACH


class SummaryDraw(NamedTuple):
    """What the summaries need of one draw. `latent` holds a binary outcome's latent values."""

    r: Floats
    lambda_h: float
    lambda_cluster: float
    sigma2: float
    latent: Floats | None


class Readings(NamedTuple):
    """The summaries given each draw of one batch, before they are mixed."""

    normals: dict[str, Floats]
    """(draw, 2, ...): means and sds, in single precision, since `prediction` has a pair for every row."""
    surface_sum: Floats
    risks: list[Floats]


class _Axis(NamedTuple):
    """h is smooth along a feature, so its values at a few nodes give those on the whole grid."""

    nodes: Floats
    weights: Floats
    """(grid, node)"""


def read_draws(model: BkmrModel, readout: Readout, draws: Sequence[SummaryDraw], rng: np.random.Generator) -> Readings:
    """Work out every summary of `readout` given each of the draws."""
    normals: dict[str, Floats] = {}
    surface_sum, risks = np.zeros((len(readout.pairs), len(readout.grid), len(readout.grid))), []
    for index, draw in enumerate(draws):
        fit = _given(model, draw)
        tolerance = GRID_TOLERANCE / (model.data.n_rows * draw.lambda_h)
        axes = [_axis(grid, r, tolerance) for grid, r in zip(readout.grid.T, draw.r, strict=True)]
        for name, (mean, variance) in _moments(fit, readout, axes):
            if not index:
                normals[name] = np.empty((len(draws), 2, *mean.shape), np.float32)
            normals[name][index] = mean, np.sqrt(draw.sigma2 * np.maximum(variance, 0))
        surface_sum += _surfaces(fit, readout, axes)
        if draw.latent is not None and isinstance(fit, LowRankFit):
            risks.append(_draw_risks(fit, readout, rng))
    return Readings(normals, surface_sum, risks)


def summed_predictions(model: BkmrModel, features: Floats, terms: Floats, draws: Sequence[SummaryDraw]) -> Floats:
    """The sum over the draws of the expected outcome at new rows, whose clusters are unknown.

    A risk is averaged over the cluster's intercept: Phi(mean / sqrt(1 + lambda_cluster + variance)).
    """
    total = np.zeros(len(features))
    for draw in draws:
        mean, variance = _predictions(_given(model, draw), features, terms)
        total += mean if draw.latent is None else special.ndtr(mean / np.sqrt(1 + draw.lambda_cluster + variance))
    return total


def _given(model: BkmrModel, draw: SummaryDraw) -> KernelFit:
    response = model.data.response(model.outcome if draw.latent is None else draw.latent, draw.lambda_cluster)
    return exact_fit(model.data, draw.r, draw.lambda_h, response, SUMMARY_TOLERANCE)


def _moments(fit: KernelFit, readout: Readout, axes: Sequence[_Axis]) -> Iterator[tuple[str, Floats]]:
    """Each summary's name, with its means and variances as (2, ...)."""
    at_levels = readout.at(readout.levels)
    yield "joint", _changes(fit, readout.at(readout.joint), readout.percentiles[readout.joint[0]])
    yield "overall", _changes(fit, at_levels, readout.origin)
    if groups := readout.groups.values():
        points = np.array([moved(readout.origin, members, at_levels[:, members]) for members in groups])
        yield "group_overall", _changes(fit, points, readout.origin)
    yield from _singles(fit, readout)
    yield from _curves(fit, readout, axes)
    yield "prediction", np.array(fit.fitted())
    if readout.new_rows:
        yield "new_prediction", _predictions(fit, *readout.new_rows)


def _changes(fit: KernelFit, ends: Floats, start: Floats) -> Floats:
    points = np.vstack([start, ends.reshape(-1, len(start))]).T
    return np.reshape(changes_from_first(fit, points), (2, *ends.shape[:-1]))


def _singles(fit: KernelFit, readout: Readout) -> Iterator[tuple[str, Floats]]:
    others, ends = readout.at([*readout.others, 50]), readout.at(readout.contrast)
    singles = np.kron([-1, 1], np.eye(len(others)))
    weights = np.vstack([singles, singles[-2] - singles[0]])
    found = np.zeros((2, len(fit.r), len(weights)))
    if included := np.flatnonzero(fit.r).tolist():
        points = np.array([moved(others, feature, ends[:, feature, None]) for feature in included])
        each = contrasts(fit, points.reshape(-1, len(fit.r)).T, np.kron(np.eye(len(included)), weights))
        found[:, included] = np.reshape(each, (2, len(included), -1))
    yield "single", found[..., :-2]
    yield "single_at_medians", found[..., -2]
    yield "interaction", found[..., -1]


def _curves(fit: KernelFit, readout: Readout, axes: Sequence[_Axis]) -> Iterator[tuple[str, Floats]]:
    others, n_grid = readout.at(readout.others), len(readout.grid)
    curve, pair_curve = np.zeros((2, len(axes), n_grid)), np.zeros((2, len(readout.pairs), len(others), n_grid))
    partners: dict[int, dict[int, int]] = defaultdict(dict)
    for index, (feature, partner) in enumerate(readout.pairs):
        partners[feature][index] = partner
    for feature, axis in enumerate(axes):
        active = {index: partner for index, partner in partners[feature].items() if fit.r[partner]}
        if not (fit.r[feature] or active):
            continue
        bases = np.vstack([readout.origin, *(moved(readout.origin, each, others[:, each]) for each in active.values())])
        points = np.vstack([readout.origin, moved(bases[:, None], feature, axis.nodes).reshape(-1, len(axes))])
        weights = np.hstack([np.full((len(bases) * n_grid, 1), -1), np.kron(np.eye(len(bases)), axis.weights)])
        lines = np.reshape(contrasts(fit, points.T, weights), (2, len(bases), n_grid))
        curve[:, feature] = lines[:, 0]
        pair_curve[:, list(partners[feature])] = lines[:, None, :1]
        pair_curve[:, list(active)] = lines[:, 1:].reshape(2, len(active), len(others), n_grid)
    yield "curve", curve
    if readout.pairs:
        yield "pair_curve", pair_curve


def _surfaces(fit: KernelFit, readout: Readout, axes: Sequence[_Axis]) -> Floats:
    pairs = [(one, other) for one, other in readout.pairs if one < other]
    blocks = [
        moved(moved(readout.origin, one, axes[one].nodes)[:, None], other, axes[other].nodes) for one, other in pairs
    ]
    means = fit.mean(np.vstack([readout.origin, *(block.reshape(-1, len(axes)) for block in blocks)]).T)
    at_origin, *by_pair = np.split(means, np.cumsum([1, *(block[..., 0].size for block in blocks)])[:-1])
    surfaces = {}
    for (one, other), at_nodes in zip(pairs, by_pair, strict=True):
        by_node = at_nodes.reshape(len(axes[one].nodes), -1)
        surfaces[one, other] = axes[one].weights @ by_node @ axes[other].weights.T - at_origin
        surfaces[other, one] = surfaces[one, other].T
    return np.reshape([surfaces[pair] for pair in readout.pairs], (-1, len(readout.grid), len(readout.grid)))


def _axis(grid: Floats, r: float, tolerance: float) -> _Axis:
    if not r:
        return _Axis(grid[:1], np.ones((len(grid), 1)))
    factor = pivoted_factor(grid[None].copy(), np.array([r]), tolerance, len(grid))
    return _Axis(factor.anchors.points[0], solve(factor.anchors.root, factor.rows, transposed=True).T)


def _predictions(fit: KernelFit, features: Floats, terms: Floats) -> Floats:
    moments = np.empty((2, len(features)))
    for first in range(0, len(features), NEW_ROWS_PER_CHUNK):
        rows = slice(first, first + NEW_ROWS_PER_CHUNK)
        mean, explained, uncertain = fit.distribution(features[rows].T, terms[rows].T)
        moments[:, rows] = mean, fit.prior_scale - np.square(explained).sum(axis=0) + np.square(uncertain).sum(axis=0)
    return moments


def _draw_risks(fit: LowRankFit, readout: Readout, rng: np.random.Generator) -> Floats:
    """One draw of the mean risk at each level, less that at the reference. It is not linear in h, so not normal."""
    expansion, data, points = fit.expansion, fit.data, readout.watched()
    weights, errors = draw_errors(fit, 1, rng)
    at_rows = weights @ expansion.rows + weights @ expansion.on_basis @ data.basis
    rest = data.outcome(fit.response) - errors - at_rows
    rest += draw_intercepts(data.clusters, fit.response.lambda_cluster, errors, rng)
    loadings = fit.anchors.loadings(points)
    beyond_factor = fit.prior_scale * (kernel(points, points, fit.r) - loadings.T @ loadings)
    at_points = rng.multivariate_normal(weights @ loadings, beyond_factor, check_valid="ignore")
    risks = np.array([special.ndtr(rest + value).mean() for value in at_points])
    return (risks[1:] - risks[0]) * np.any(points[:, 1:] != points[:, :1], axis=0)


class SurfaceSummaries(NamedTuple):
    """The posterior summaries by name, the mean surface (pair, grid, grid2), and each feature's sign."""

    estimates: dict[str, Summary]
    surface: Floats
    sign: Floats


def combine(batches: Sequence[Readings]) -> SurfaceSummaries:
    """Mix the batches' summaries over all their draws.

    A feature has a sign where its effect, with the others at their medians, has that sign with probability
    `SIGN_PROBABILITY` given that the feature is in.
    """
    by_name = {name: [batch.normals[name] for batch in batches] for name in batches[0].normals}
    medians = np.concatenate(by_name.pop("single_at_medians"))
    estimates = {name: mixture_summary(normals) for name, normals in by_name.items()}
    if risks := [risk for batch in batches for risk in batch.risks]:
        estimates["overall_risk"] = Summary.of(np.array([risks]))
        if "new_prediction" in estimates:
            estimates["risk"] = probit_risk(np.concatenate(by_name["new_prediction"]), estimates["new_prediction"])
    means, sds = medians[:, 0], medians[:, 1]
    with np.errstate(divide="ignore", invalid="ignore"):  # an sd is 0 where the feature is out
        negative = np.sum(special.ndtr(-means / sds), axis=0, where=sds > 0) / np.sum(sds > 0, axis=0)
    sign = 1.0 * (negative <= 1 - SIGN_PROBABILITY) - (negative >= SIGN_PROBABILITY)
    return SurfaceSummaries(estimates, np.sum([batch.surface_sum for batch in batches], axis=0) / len(medians), sign)


def mixture_summary(batches: Sequence[Floats]) -> Summary:
    """The mean, sd and 95% limits of an equal mixture of normal distributions.

    Each batch is (draw, 2, ...): a mean and an sd for each draw. An sd of 0 is a point mass.
    """
    shape, n_draws = batches[0].shape[2:], sum(map(len, batches))
    flat = [batch.reshape(len(batch), 2, -1) for batch in batches]
    parts, width = np.empty((4, flat[0].shape[2])), VALUES_PER_CHUNK // n_draws + 1
    for first in range(0, parts.shape[1], width):
        chunk = np.concatenate([batch[..., first : first + width] for batch in flat], dtype=float)
        means, sds = chunk[:, 0], chunk[:, 1]
        mean, sd = means.mean(axis=0), np.sqrt(np.mean(sds**2, axis=0) + means.var(axis=0))
        limits = [_quantile(means, sds, mean, sd, share) for share in (0.025, 0.975)]
        parts[:, first : first + width] = mean, sd, *limits
    return Summary(*parts.reshape(4, *shape))


def probit_risk(normals: Floats, linear: Summary) -> Summary:
    """The summary of Phi(x), where x is the mixture of normals (draw, 2, ...) that `linear` summarises."""
    variance = np.square(normals[:, 1], dtype=float)
    standardised = normals[:, 0] / np.sqrt(1 + variance)
    mean = special.ndtr(standardised).mean(axis=0)
    square = mean - 2 * special.owens_t(standardised, 1 / np.sqrt(1 + 2 * variance)).mean(axis=0)
    sd = np.sqrt(np.maximum(square - mean**2, 0))
    return Summary(mean, sd, special.ndtr(linear.lower), special.ndtr(linear.upper))


def _quantile(means: Floats, sds: Floats, mean: Floats, sd: Floats, share: float) -> Floats:
    """Secant steps on the probit of the distribution function, which is a line for one normal distribution.

    A step that leaves the bracket gives way to bisection, as at a point mass.
    """
    low, high = mean - BRACKET_SDS * sd, mean + BRACKET_SDS * sd
    here, slope, goal = mean + special.ndtri(share) * sd, sd.copy(), special.ndtri(share)
    before, miss_before = here.copy(), np.zeros_like(here)
    unsolved = np.flatnonzero(sd > 0)
    for step in range(MOST_STEPS):
        if not unsolved.size:
            break
        at = here[unsolved]
        with np.errstate(divide="ignore", invalid="ignore"):
            below = np.nan_to_num(special.ndtr((at - means[:, unsolved]) / sds[:, unsolved]), nan=1).mean(axis=0)
            miss = special.ndtri(below) - goal
            if step:
                slope[unsolved] = (at - before[unsolved]) / (miss - miss_before[unsolved])
            guess = at - miss * slope[unsolved]
        low[unsolved], high[unsolved] = np.where(miss < 0, at, low[unsolved]), np.where(miss < 0, high[unsolved], at)
        inside = (guess > low[unsolved]) & (guess < high[unsolved]) & (step < SECANT_STEPS)
        before[unsolved], miss_before[unsolved] = at, miss
        arrived = np.abs(miss) < TOLERANCE
        here[unsolved] = np.where(inside, guess, np.where(arrived, at, (low[unsolved] + high[unsolved]) / 2))
        unsolved = unsolved[~arrived & (high[unsolved] - low[unsolved] > TOLERANCE * sd[unsolved])]
    return np.where(np.abs(here) < TOLERANCE * sd, 0, here)  # the draws that leave a feature out put exactly 0
