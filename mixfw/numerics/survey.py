"""Linearised variances and the bootstrap for a stratified, clustered sample."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mixfw.numerics.arrays import Floats, Ints, tally
from mixfw.numerics.sandwich import group_sums


@dataclass(frozen=True)
class Survey:
    """The whole design: a cluster that holds none of the rows analysed still counts. Codes run from 0."""

    cluster_of_row: Ints
    stratum_of_cluster: Ints

    @property
    def df(self) -> float:
        return float(len(self.stratum_of_cluster) - self.stratum_of_cluster.max() - 1)

    def take(self, rows: Ints) -> Self:
        return replace(self, cluster_of_row=self.cluster_of_row[rows])

    def deviations(self, influence: Floats) -> Floats:
        """(cluster, estimate): the clusters' totals about their stratum's mean, scaled to give the covariance."""
        totals = np.zeros((len(self.stratum_of_cluster), influence.shape[1]))
        totals[: self.cluster_of_row.max() + 1] = group_sums(influence, self.cluster_of_row)
        size = np.bincount(self.stratum_of_cluster)[self.stratum_of_cluster, None]
        means = group_sums(totals, self.stratum_of_cluster)[self.stratum_of_cluster] / size
        return (totals - means) * np.sqrt(size / (size - 1))

    def resample(self, resamples: int, rng: np.random.Generator) -> Ints:
        """(resample, row): how often each row's cluster is drawn, when c - 1 are drawn from a stratum of c.

        With weights multiplied by `inflation`, this is Rao and Wu's bootstrap.
        """
        size, by_stratum = np.bincount(self.stratum_of_cluster), np.argsort(self.stratum_of_cluster, kind="stable")
        first, end = (np.repeat(edge, size - 1) for edge in (size.cumsum() - size, size.cumsum()))
        drawn = by_stratum[rng.integers(first, end, size=(resamples, len(first)))]
        return tally(drawn, len(by_stratum)).take(self.cluster_of_row, axis=1)

    @property
    def inflation(self) -> Floats:
        """c / (c - 1) for each row's stratum."""
        size = np.bincount(self.stratum_of_cluster)[self.stratum_of_cluster[self.cluster_of_row]]
        return size / (size - 1)
