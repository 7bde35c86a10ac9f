"""Redraws one feature given the other columns, as a new order of the feature's values.

Only the order of a feature is trusted. Each value stands for a latent score, which is linear in the predictors with
normal noise. Tied values, such as non-detects, have different scores, and the predictors say which are likely to be
the higher. Giving them one score would make the feature seem less tied to the predictors than it is, and the test
too liberal.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.linear import residualize
from mixfw.numerics.ranks import near_normal, normal_scores, standardised
from mixfw.plugin import Column
from mixfw_rules.conditioning import ALIASED_VARIANCE, RowClusters, Tiers, basis_of

ScoreDraw = Callable[[np.random.Generator], Floats]
Shuffle = Callable[[np.random.Generator], Ints]

SMALLEST_SD = 1e-3
"""Of standardised scores about their means."""

LATENT_DRAWS = 5
"""Redraws from one draw of the latent scores share its errors, and vary too little for the test to hold its level."""
SWEEPS = 6
MORE_SWEEPS_IF_ALL_TIED = 100
GRID_STEPS = 256
GRID_MARGIN_SDS = 5


class IndependentScores:
    """The linear regression of independent units' latent scores on the orthonormal columns `basis`."""

    def __init__(self, basis: Floats) -> None:
        self._basis = basis

    def draw_posterior(self, scores: Floats, rng: np.random.Generator) -> tuple[Floats, float]:
        """A draw of the scores' means from their posterior, and the scores' standard deviation about the means.

        The scores' scale is arbitrary, so the variance is a mean square. Dividing by the degrees of freedom would
        shrink the slopes toward 0.
        """
        residuals = residualize(self._basis, scores)
        sd = _sd(residuals, len(scores))
        return scores - residuals + sd * _noise_within(self._basis, rng), sd

    def redraw(self, scores: Floats) -> ScoreDraw:
        """A function that draws other scores with the same regression."""
        return _with_shuffled_residuals(scores, self._basis, lambda rng: rng.permutation(len(scores)))


class ClusteredScores:
    """The regression of clustered rows' latent scores: one for the clusters' means, and one within the clusters.

    Where the clusters are too few, the first fits the means exactly, and only the deviations from them are redrawn.
    `informative` is the number of rows that differ from the feature's commonest value.
    """

    def __init__(self, tiers: Tiers, informative: int, clusters: RowClusters) -> None:
        self._clusters, self._n_deviations = clusters, len(clusters.codes) - len(clusters)
        self._within = basis_of(list(map(clusters.deviations, tiers)), min(informative, self._n_deviations))
        self._between = basis_of(list(map(clusters.means, tiers)), min(informative, len(clusters)))

    def draw_posterior(self, scores: Floats, rng: np.random.Generator) -> tuple[Floats, float]:
        """As `IndependentScores.draw_posterior`, with a random intercept drawn for each cluster."""
        means, deviations = self._clusters.means(scores), self._clusters.deviations(scores)
        sd, spread = self._spreads(means, deviations)
        fitted = means - residualize(self._between, means) + spread * _noise_within(self._between, rng)
        noise = sd**2 / self._clusters.sizes
        trust = 1 - noise / spread**2
        levels = rng.normal(fitted + trust * (means - fitted), np.sqrt(np.maximum(trust, 0) * noise))
        slopes = deviations - residualize(self._within, deviations) + sd * _noise_within(self._within, rng)
        return levels[self._clusters.codes] + slopes, sd

    def redraw(self, scores: Floats) -> ScoreDraw:
        """As `IndependentScores.redraw`, with the means and the deviations shuffled separately."""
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


def _with_shuffled_residuals(scores: Floats, basis: Floats, shuffle: Shuffle) -> ScoreDraw:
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


ScoreRegression = IndependentScores | ClusteredScores


def latent_scores(values: Floats, known: Bools, regression: ScoreRegression, rng: np.random.Generator) -> Floats:
    """One draw of the scores, given that they are in the order of the `known` values, by data augmentation."""
    _, position, counts = np.unique(values[known], return_inverse=True, return_counts=True)
    shares = counts.cumsum()[:-1] / counts.sum()
    scores, lower, upper = np.zeros(len(values)), np.full(len(values), -np.inf), np.full(len(values), np.inf)
    scores[known] = normal_scores(values[known])
    for _ in range(SWEEPS + round(MORE_SWEEPS_IF_ALL_TIED * np.square(counts / counts.sum()).sum() ** 0.5)):
        mean, sd = regression.draw_posterior(standardised(scores), rng)
        cuts = np.concatenate([[-np.inf], _pooled_quantiles(mean[known], sd, shares), [np.inf]])
        lower[known], upper[known] = cuts[position], cuts[position + 1]
        scores = mean + sd * _truncated_normal((lower - mean) / sd, (upper - mean) / sd, rng)
    return scores


def _pooled_quantiles(means: Floats, sd: float, shares: Floats) -> Floats:
    """Quantiles of the mixture of the rows' distributions. They allow for predictors that are far from normal."""
    lowest = means.min() - GRID_MARGIN_SDS * sd
    step = (means.max() + GRID_MARGIN_SDS * sd - lowest) / GRID_STEPS
    counts = np.bincount(np.rint((means - lowest) / step).astype(np.intp), minlength=GRID_STEPS + 1)
    one_row = special.ndtr(np.arange(-GRID_STEPS, GRID_STEPS + 1) * step / sd)
    below = np.convolve(one_row, counts, "valid") / len(means)
    return lowest + step * np.interp(shares, below, np.arange(GRID_STEPS + 1))


def _truncated_normal(lower: Floats, upper: Floats, rng: np.random.Generator) -> Floats:
    """Mirrored into the lower tail, and in logarithms, so that bounds far out lose no digits."""
    mirrored = lower > 0
    log_low, log_high = special.log_ndtr(np.where(mirrored, [-upper, -lower], [lower, upper]))
    drawn = special.ndtri_exp(log_high + np.log1p(rng.random(len(lower)) * np.expm1(log_low - log_high)))
    return np.where(mirrored, -drawn, drawn)


class FeatureRedrawer:
    """Redraws one feature given the predictors `tiers`.

    The units that it moves are the clusters if the feature is constant within them, and otherwise the rows.
    """

    def __init__(self, column: Column, tiers: Tiers, clusters: RowClusters) -> None:
        by_cluster = clusters.share_values(column.values)
        self._units = clusters if by_cluster else RowClusters(np.arange(len(column.values)))
        self._column, self._tiers = column.take(self._units.first_rows), list(map(self._units.means, tiers))
        # Units that share the commonest value say little. More terms than the rest can bear would explain it all.
        self._informative = len(self._units) - int(np.unique(self._column.values, return_counts=True)[1].max())
        if by_cluster:
            self._regression: ScoreRegression = IndependentScores(basis_of(self._tiers, self._informative))
        else:
            self._regression = ClusteredScores(tiers, self._informative, clusters)

    def is_determined(self) -> bool:
        """Whether the feature follows exactly from the predictors, which leaves nothing to redraw."""
        basis = basis_of(self._tiers, self._informative)
        normal = self._column.design if self._column.levels else near_normal(self._column.values)[:, None]
        forms = map(standardised, (self._column.design, normal))
        return any(np.square(residualize(basis, form)).sum() < ALIASED_VARIANCE * len(form) for form in forms)

    def draw_latent(self, rng: np.random.Generator) -> Floats:
        """The feature's latent scores (draw, part, unit). Numbers have one part.

        A factor has one for each level but the commonest, which sets that level against the commoner ones.
        """
        return np.array([self._latent(rng) for _ in range(LATENT_DRAWS)])

    def _latent(self, rng: np.random.Generator) -> list[Floats]:
        values = self._column.values
        unclaimed = np.ones(len(values), dtype=bool)
        if not self._column.levels:
            return [latent_scores(values, unclaimed, self._regression, rng)]
        scores = []
        for members in self._levels()[:-1]:
            scores.append(latent_scores((values == values[members[0]]) * 1.0, unclaimed, self._regression, rng))
            unclaimed[members] = False
        return scores

    def shuffle(self, latent: Floats) -> Shuffle:
        """A function that draws, for each row, the row whose value it is to take."""
        draws = [list(map(self._regression.redraw, parts)) for parts in latent]
        levels = self._levels() if self._column.levels else None
        givers = np.concatenate(levels) if levels else np.argsort(self._column.values, kind="stable")

        def rows(rng: np.random.Generator) -> Ints:
            scores = [draw(rng) for draw in draws[rng.integers(len(draws))]]
            takers = _claimed(scores, levels) if levels else np.argsort(scores[0])
            source = np.empty_like(givers)
            source[takers] = givers
            return self._units.first_rows[source][self._units.codes]

        return rows

    def _levels(self) -> list[Ints]:
        """Each level's units, from the rarest level up."""
        values = self._column.values
        return sorted((np.flatnonzero(values == level) for level in np.unique(values)), key=len)


def _claimed(scores: Sequence[Floats], levels: Sequence[Ints]) -> Ints:
    """The units in the order that the levels claim them: each takes as many as it had, by its highest scores."""
    left, claimed = np.arange(len(scores[0])), []
    for own, members in zip(scores, levels[:-1], strict=True):
        taken, left = np.split(left[np.argsort(-own[left])], [len(members)])
        claimed.append(taken)
    return np.concatenate([*claimed, left])
