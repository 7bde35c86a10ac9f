"""Redraws one feature given the predictors, as a new order of its own values."""

from collections.abc import Sequence

import numpy as np

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.linear import residualize
from mixfw.plugin import Column
from mixfw_rules.clusters import Clusters
from mixfw_rules.latent import latent_scores
from mixfw_rules.predictors import ALIASED_VARIANCE, Tiers, basis_of, scored, standardised
from mixfw_rules.regressions import Clustered, Independent, Regression, Shuffle


class Conditional:
    """Its units are the clusters if the feature is constant within them, and otherwise the rows."""

    def __init__(self, column: Column, tiers: Tiers, clusters: Clusters) -> None:
        by_cluster = clusters.share_values(column.values)
        self._units = clusters if by_cluster else Clusters(np.arange(len(column.values)))
        self._column, self._tiers = column.take(self._units.first_rows), list(map(self._units.means, tiers))
        # Units that share the commonest value say little. More terms than the rest can bear would explain it all.
        self._informative = len(self._units) - int(np.unique(self._column.values, return_counts=True)[1].max())
        self._regression: Regression = (
            Independent(self._tiers, self._informative) if by_cluster else Clustered(tiers, self._informative, clusters)
        )

    def is_determined(self) -> bool:
        """Whether the predictors leave nothing of it to redraw."""
        basis = basis_of(self._tiers, self._informative)
        forms = (standardised(self._column.design), standardised(scored(self._column)))
        return any(np.square(residualize(basis, form)).sum() < ALIASED_VARIANCE * len(form) for form in forms)

    def draw_latent(self, rng: np.random.Generator) -> list[Floats]:
        """Numbers have one latent score. A factor has one for each level, against the commoner levels."""
        values = self._column.values
        unclaimed = np.ones(len(values), dtype=bool)
        if not self._column.levels:
            return [latent_scores(values, unclaimed, self._regression, rng)]
        scores = []
        for members in self._levels()[:-1]:
            scores.append(latent_scores((values == values[members[0]]) * 1.0, unclaimed, self._regression, rng))
            unclaimed[members] = False
        return scores

    def shuffle(self, latent: Sequence[Floats]) -> Shuffle:
        """A function that draws, for each row, the row whose value it is to take."""
        draws = list(map(self._regression.redraw, latent))
        levels = self._levels() if self._column.levels else None
        givers = np.concatenate(levels) if levels else np.argsort(self._column.values, kind="stable")

        def rows(rng: np.random.Generator) -> Ints:
            scores = [draw(rng) for draw in draws]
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
