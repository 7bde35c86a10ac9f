"""Linearised variances for a stratified, clustered sample."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mixfw.numerics.arrays import Floats, Ints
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

    def covariance(self, influence: Floats) -> Floats:
        """Of estimates, from each row's influence on them (row, estimate)."""
        deviations = self.deviations(influence)
        return deviations.T @ deviations

    def deviations(self, influence: Floats) -> Floats:
        """(cluster, estimate): the clusters' totals about their stratum's mean, scaled to give the covariance."""
        totals = np.zeros((len(self.stratum_of_cluster), influence.shape[1]))
        totals[: self.cluster_of_row.max() + 1] = group_sums(influence, self.cluster_of_row)
        size = np.bincount(self.stratum_of_cluster)[self.stratum_of_cluster, None]
        means = group_sums(totals, self.stratum_of_cluster)[self.stratum_of_cluster] / size
        return (totals - means) * np.sqrt(size / (size - 1))
