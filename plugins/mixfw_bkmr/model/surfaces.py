"""Posterior draws of the surface h, which can be read at any points."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mixfw.numerics.arrays import Floats, Ints
from mixfw_bkmr.model.kernel import kernel, solve, variances_of_sums
from mixfw_bkmr.model.posterior import BkmrModel, ConditionalPosterior, KernelBasis, NormalFit, SeriesBasis
from mixfw_bkmr.model.survey import sandwich_draws

# Between points that the kernel cannot tell apart, rounding must not pass for a change.
LEAST_PRIOR_VARIANCE, LEAST_CHANGE = 1e-11, 1e-11
SUMS_AT_A_TIME = 1000


class ChainPosition(NamedTuple):
    """Where one Markov chain stands."""

    state: Floats
    nuisance: float


class Contrasts:
    """An array of weighted sums of h, each over a few points.

    Args:
        points: (addend, ..., feature), in the kernel's units.
        weights: One for each addend.

    Attributes:
        points: (feature, addend, sum)
    """

    def __init__(self, points: Floats, weights: Floats | Sequence[float]) -> None:
        self.weights, self.shape = np.asarray(weights, dtype=float), points.shape[1:-1]
        self.points = np.ascontiguousarray(np.moveaxis(points.reshape(len(points), -1, points.shape[-1]), -1, 0))

    def __len__(self) -> int:
        return self.points.shape[2]


class KernelDraws(NamedTuple):
    """Draws given one state. `weights` is (draw, function), and `intercepts` (draw, row) are the random ones."""

    model: BkmrModel
    basis: KernelBasis
    weights: Floats
    sigma: Floats
    nuisance: float
    intercepts: Floats

    def of(self, contrasts: Contrasts, rng: np.random.Generator) -> Floats:
        """(sum, draw). What the factor leaves out of K shows away from the rows, and is added as independent noise."""
        anchors, draws = self.basis.anchors, np.zeros((len(contrasts), len(self.weights)))
        prior = variances_of_sums(contrasts.points, contrasts.weights, anchors.r)
        for sums in _in_parts(np.flatnonzero(prior > LEAST_PRIOR_VARIANCE)):
            points = contrasts.points[:, :, sums]
            each = kernel(anchors.points, points.reshape(len(points), -1), anchors.r).reshape(-1, *points.shape[1:])
            loadings = solve(anchors.root, contrasts.weights @ each, overwrite=True)
            found = (self.weights[:, -len(loadings) :] @ loadings).T
            if self.model.knots is None:
                left = self.basis.lambda_h * np.maximum(prior[sums] - np.einsum("ks,ks->s", loadings, loadings), 0)
                found += np.sqrt(left)[:, None] * self.sigma * rng.standard_normal(found.shape)
            draws[sums] = found
        return draws

    def summed_grids(self, base: Contrasts, grid: Floats, pairs: Sequence[tuple[int, int]]) -> Floats:
        """(pair, grid, grid): the sum over the draws of the single contrast `base`, as two features cross the grid."""
        anchors = self.basis.anchors
        weights = solve(anchors.root, self.weights[:, -len(anchors.root) :].sum(axis=0), transposed=True)
        # The kernel is a product over the features.
        along = {
            feature: np.exp(-anchors.r[feature] * np.subtract.outer(grid[:, feature], anchors.points[feature]) ** 2)
            for feature in {feature for pair in pairs for feature in pair}
        }
        grids = np.empty((len(pairs), len(grid), len(grid)))
        for index, (one, other) in enumerate(pairs):
            rest = anchors.r.copy()
            rest[[one, other]] = 0
            at_base = kernel(anchors.points, base.points[..., 0], rest) @ base.weights
            grids[index] = along[one] * (weights * at_base) @ along[other].T
        return grids

    def predictors(self) -> Floats:
        """(draw, row): h + X beta + u."""
        return self.basis.predictors(self.weights) + self.intercepts

    def row_sums(self, level: Floats) -> Floats:
        """(2, row): the sums over the draws of the predictor less each draw's `level`, and of its square."""
        predictors = self.predictors() - level[:, None]
        return np.array([predictors.sum(axis=0), np.einsum("dr,dr->r", predictors, predictors)])


class SeriesDraws(NamedTuple):
    """Draws given any number of states, in the terms `used` of the model's series. It reads as `KernelDraws` does."""

    model: BkmrModel
    used: Ints
    weights: Floats
    nuisance: float = 0.0
    intercepts: Floats = np.zeros((1, 1))

    def of(self, contrasts: Contrasts, rng: np.random.Generator) -> Floats:
        """(sum, draw)"""
        parts = _in_parts(np.arange(len(contrasts)))
        terms = (self._summed_terms(contrasts.points[:, :, sums], contrasts.weights) for sums in parts)
        return np.concatenate([(self.weights[:, -len(self.used) :] @ own).T for own in terms])

    def summed_grids(self, base: Contrasts, grid: Floats, pairs: Sequence[tuple[int, int]]) -> Floats:
        """(pair, grid, grid)"""
        weights, grids = self.weights[:, -len(self.used) :].sum(axis=0), np.empty((len(pairs), len(grid), len(grid)))
        for index, (one, other) in enumerate(pairs):
            points = base.points.repeat(len(grid) ** 2, axis=2)
            points[one], points[other] = grid[:, one].repeat(len(grid)), np.tile(grid[:, other], len(grid))
            grids[index].flat = weights @ self._summed_terms(points, base.weights)
        return grids

    def predictors(self) -> Floats:
        """(draw, row)"""
        assert self.model.series
        return np.hstack([self.weights @ functions for _, functions in self.model.series.by_rows(self.used)])

    def row_sums(self, level: Floats) -> Floats:
        """(2, row)"""
        assert self.model.series
        weights, sums = self.weights.copy(), np.empty((2, self.model.n_rows))
        weights[:, len(self.model.covariates)] -= level  # the first term is the constant
        total, root = weights.sum(axis=0), np.linalg.qr(weights, mode="r")
        for rows, functions in self.model.series.by_rows(self.used):
            sums[:, rows] = total @ functions, np.square(root @ functions).sum(axis=0)
        return sums

    def _summed_terms(self, points: Floats, weights: Floats) -> Floats:
        assert self.model.series
        terms = self.model.series.dictionary.at(points.reshape(len(points), -1), self.used)
        summed = weights @ terms.reshape(-1, *points.shape[1:])
        return summed * (np.abs(summed) > LEAST_CHANGE)


SurfaceDraws = KernelDraws | SeriesDraws


def draw_surfaces(
    model: BkmrModel, positions: Sequence[ChainPosition], pairs: int, rng: np.random.Generator
) -> Iterator[SurfaceDraws]:
    """So many pairs of draws given each of the positions, in their order."""
    in_series = []
    for state, nuisance in positions:
        fit = NormalFit(model, model.basis(state), nuisance)
        if model.sampling:
            weights, sigma = sandwich_draws(fit, pairs, rng)
        else:
            weights, sigma = ConditionalPosterior(fit, rng, 2 * pairs).draw(2 * pairs, rng)
        if isinstance(fit.basis, SeriesBasis):
            in_series.append((fit.basis.used, weights))
        else:
            intercepts = model.draw_intercepts(fit.basis.predictors(weights), sigma, nuisance, rng)
            yield KernelDraws(model, fit.basis, weights, sigma, nuisance, intercepts)
    if in_series:
        n_terms, used = len(model.covariates), np.unique(np.concatenate([own for own, _ in in_series]))
        pooled = np.zeros((len(in_series), 2 * pairs, n_terms + len(used)))
        for rows, (own, weights) in zip(pooled, in_series, strict=True):
            rows[:, np.append(np.arange(n_terms), n_terms + np.searchsorted(used, own))] = weights
        yield SeriesDraws(model, used, np.concatenate(pooled))


def _in_parts(sums: Ints) -> list[Ints]:
    return [sums[first : first + SUMS_AT_A_TIME] for first in range(0, len(sums), SUMS_AT_A_TIME)]
