"""How the rows were sampled, which decides the variance of an estimate, the law of its error and its bootstrap."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from mixfw.base.errors import InputError
from mixfw.numerics.arrays import Floats, Ints, tally
from mixfw.numerics.sandwich import group_sums
from mixfw.numerics.survey import Survey

FEW_CLUSTERS = 30

Variance = Literal["model", "sandwich", "survey", "bootstrap"]


@dataclass(frozen=True)
class Sampling:
    weights: Floats
    """With mean 1."""
    robust: bool
    """Whether variances come from the rows' influence, and not from the model's information."""
    cluster: Ints | None
    """Codes from 0, with none unused."""
    survey: Survey | None

    @classmethod
    def of(cls, n_rows: int, weights: Floats | None, cluster: Floats | None, survey: Survey | None) -> Self:
        keys = survey.cluster_of_row if survey else cluster
        return cls(
            np.ones(n_rows) if weights is None else weights / weights.mean(),
            weights is not None or keys is not None,
            _codes(keys),
            survey,
        )

    @property
    def variance(self) -> Variance:
        return "survey" if self.survey else "sandwich" if self.robust else "model"

    @property
    def df(self) -> float:
        """Of the t law that goes with a robust or a bootstrap variance."""
        return self.survey.df if self.survey else np.inf if self.cluster is None else float(self.cluster.max())

    @property
    def units(self) -> Ints:
        """Each row's unit of sampling: its cluster, or itself."""
        return np.arange(len(self.weights)) if self.cluster is None else self.cluster

    @property
    def n_units(self) -> int:
        return int(self.units.max()) + 1

    def take(self, rows: Ints) -> Self:
        return replace(
            self,
            weights=self.weights[rows] / self.weights[rows].mean(),
            cluster=None if self.cluster is None else _codes(self.cluster[rows]),
            survey=self.survey and self.survey.take(rows),
        )

    def deviations(self, influence: Floats) -> Floats:
        """From (row, estimate) to (unit, estimate), whose cross product is the robust covariance."""
        if self.survey:
            return self.survey.deviations(influence)
        return influence if self.cluster is None else group_sums(influence, self.cluster)

    def covariance(self, influence: Floats) -> Floats:
        deviations = self.deviations(influence)
        return deviations.T @ deviations

    def resample(self, resamples: int, rng: np.random.Generator) -> Ints:
        """(resample, row): how often each row's unit is drawn. Each copy of a row carries its `resample_weights`."""
        if self.survey:
            return self.survey.resample(resamples, rng)
        total = self.n_units
        return tally(rng.integers(total, size=(resamples, total)), total).take(self.units, axis=1)

    @property
    def resample_weights(self) -> Floats:
        return self.weights * self.survey.inflation if self.survey else self.weights

    def check(self) -> None:
        if self.n_units == 1:
            raise InputError("all the rows used are in one cluster, which leaves no variance. Remove `data.cluster`.")

    def cautions(self) -> Iterator[str]:
        if self.cluster is not None and self.n_units < FEW_CLUSTERS:
            yield f"With only {self.n_units} clusters, the intervals may be too narrow."

    def wording(self) -> str:
        """The variance, as it follows "Standard errors" in a methods paragraph."""
        if self.survey:
            return f"were linearised for the survey design, with t on {self.df:g} degrees of freedom"
        if self.cluster is not None:
            return (
                f"came from a sandwich estimator over {self.n_units} clusters, with t on {self.df:g} degrees of freedom"
            )
        return "came from a sandwich estimator" if self.robust else "were model-based"


def _codes(keys: Floats | Ints | None) -> Ints | None:
    return None if keys is None else np.unique(keys, return_inverse=True)[1]
