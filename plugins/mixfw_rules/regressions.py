"""The regression of a feature's scores on its predictors, for independent units and for clustered ones."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.linear import residualize
from mixfw_rules.clusters import Clusters
from mixfw_rules.predictors import ALIASED_VARIANCE, Tiers, basis_of

Draw = Callable[[np.random.Generator], Floats]
Shuffle = Callable[[np.random.Generator], Ints]

SMALLEST_SD = 1e-3
"""Of standardised scores about their means."""


class Regression(Protocol):
    def draw_law(self, scores: Floats, rng: np.random.Generator) -> tuple[Floats, float]:
        """The scores' means and their sd about those, from the posterior.

        The scores' scale is arbitrary, so a variance is a mean square: dividing by the degrees of freedom would
        shrink the slopes toward 0.
        """

    def redraw(self, scores: Floats) -> Draw:
        """A function that draws other scores with the same regression."""


class Independent:
    def __init__(self, tiers: Tiers, informative: int) -> None:
        self._basis = basis_of(tiers, informative)

    def draw_law(self, scores: Floats, rng: np.random.Generator) -> tuple[Floats, float]:
        residuals = residualize(self._basis, scores)
        sd = _sd(residuals, len(scores))
        return scores - residuals + sd * _noise_within(self._basis, rng), sd

    def redraw(self, scores: Floats) -> Draw:
        return _with_shuffled_residuals(scores, self._basis, lambda rng: rng.permutation(len(scores)))


class Clustered:
    """The clusters' means have one regression, and the deviations from them another.

    Where the clusters are too few for theirs, it fits the means exactly, and only the deviations are redrawn.
    """

    def __init__(self, tiers: Tiers, informative: int, clusters: Clusters) -> None:
        self._clusters, self._n_deviations = clusters, len(clusters.codes) - len(clusters)
        self._within = basis_of(list(map(clusters.deviations, tiers)), min(informative, self._n_deviations))
        self._between = basis_of(list(map(clusters.means, tiers)), min(informative, len(clusters)))

    def draw_law(self, scores: Floats, rng: np.random.Generator) -> tuple[Floats, float]:
        means, deviations = self._clusters.means(scores), self._clusters.deviations(scores)
        sd, spread = self._spreads(means, deviations)
        fitted = means - residualize(self._between, means) + spread * _noise_within(self._between, rng)
        noise = sd**2 / self._clusters.sizes
        trust = 1 - noise / spread**2
        levels = rng.normal(fitted + trust * (means - fitted), np.sqrt(np.maximum(trust, 0) * noise))
        slopes = deviations - residualize(self._within, deviations) + sd * _noise_within(self._within, rng)
        return levels[self._clusters.codes] + slopes, sd

    def redraw(self, scores: Floats) -> Draw:
        clusters = self._clusters
        means, deviations = clusters.means(scores), clusters.deviations(scores)
        spread = self._spreads(means, deviations)[1]
        basis = np.linalg.qr(self._between / spread[:, None])[0]
        between = _with_shuffled_residuals(means / spread, basis, lambda rng: rng.permutation(len(clusters)))
        within = _with_shuffled_residuals(deviations, self._within, clusters.shuffle_within)
        return lambda rng: (spread * between(rng))[clusters.codes] + within(rng)

    def _spreads(self, means: Floats, deviations: Floats) -> tuple[float, Floats]:
        """By moments: the sd within clusters, and that of each one's mean, which is the larger in a small cluster."""
        sd = _sd(residualize(self._within, deviations), self._n_deviations)
        noise = sd**2 / self._clusters.sizes
        return sd, np.sqrt(max(float(np.mean(residualize(self._between, means) ** 2 - noise)), 0) + noise)


def _sd(residuals: Floats, count: int) -> float:
    return max(float(residuals @ residuals / count) ** 0.5, SMALLEST_SD)


def _noise_within(basis: Floats, rng: np.random.Generator) -> Floats:
    """The error of fitted values, per unit of the noise's sd. It depends on the basis through its span alone."""
    return basis @ (basis.T @ rng.standard_normal(len(basis)))


def _with_shuffled_residuals(scores: Floats, basis: Floats, shuffle: Shuffle) -> Draw:
    """The new residuals are, like the old, orthogonal to the predictors and of the same length.

    So every draw has the regression that the data have, and the error in its coefficients does not matter.
    """
    residuals = residualize(basis, scores)
    fitted, squares = scores - residuals, residuals @ residuals

    def draw(rng: np.random.Generator) -> Floats:
        shuffled = residualize(basis, residuals[shuffle(rng)])
        if (left := shuffled @ shuffled) <= ALIASED_VARIANCE * squares:
            return scores
        return fitted + np.sqrt(squares / left) * shuffled

    return draw
