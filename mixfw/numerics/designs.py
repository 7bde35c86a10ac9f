"""How the rows were sampled. A design decides an estimate's variance, its degrees of freedom, resamples and folds."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from mixfw.base.errors import InputError
from mixfw.base.wording import counted
from mixfw.numerics.arrays import Floats, Ints, group_sums, tally

FEW_CLUSTERS = 30
LARGE_SET = 20


@dataclass(frozen=True)
class Design:
    """Independent rows of equal weight, whose variances come from the model. Other designs override what differs.

    A *unit* is what was sampled independently: here a row, and in other designs a cluster.
    """

    weights: Floats
    """Each row's sampling weight, scaled to a mean of 1."""
    hc1: bool = field(default=False, kw_only=True)
    """Whether a sandwich gets the small-sample factor G / (G - 1) * (n - 1) / (n - k), for G units and k parameters."""

    jackknife: bool = field(default=False, kw_only=True)
    """Whether a sandwich is the jackknife's, on Satterthwaite's degrees of freedom. `hc1` then has no part."""

    robust: ClassVar[bool] = False
    """Whether variances come from the rows' influence on the estimates, and not from the model's information."""
    unit_name: ClassVar[str] = "rows"

    @property
    def variance(self) -> str:
        """The name under which results record the kind of variance."""
        return "model" if not self.robust else "jackknife" if self.jackknife else "sandwich"

    @property
    def units(self) -> Ints:
        """Each row's unit, counted from 0 with no number unused."""
        return np.arange(len(self.weights))

    @property
    def n_units(self) -> int:
        """The number of units among the rows."""
        return int(self.units.max()) + 1

    def take(self, rows: Ints) -> Self:
        """The design of these rows alone."""
        return replace(self, weights=self.weights[rows] / self.weights[rows].mean())

    def with_sandwich(self, hc1: bool = False) -> "Design":
        """The same rows, with variances that hold even if the model's variance function is wrong."""
        hc1 = hc1 and not self.jackknife
        return replace(self, hc1=hc1) if self.robust else Weighted(self.weights, hc1=hc1, jackknife=self.jackknife)

    def df(self, model_df: float = np.inf) -> float:
        """The degrees of freedom of t, given those that the model alone would have. A jackknife has at most these."""
        return model_df

    def sandwich(self, influence: Floats) -> Floats:
        """The covariance D'D of estimates, where D is `deviations(influence)` (White, 1980; Binder, 1983)."""
        deviations, (rows, parameters) = self.deviations(influence), influence.shape
        units = len(deviations)
        factor = units / (units - 1) * (rows - 1) / (rows - parameters) if self.hc1 else 1
        return factor * (deviations.T @ deviations)

    def deviations(self, influence: Floats) -> Floats:
        """What each unit adds to the estimates' error (unit, estimate), from what each row adds (row, estimate)."""
        return influence

    def resample(self, resamples: int, rng: np.random.Generator) -> Ints:
        """Bootstrap counts (resample, row): how often each row's unit is drawn."""
        return tally(rng.integers(self.n_units, size=(resamples, self.n_units)), self.n_units)

    @property
    def resample_weights(self) -> Floats:
        """The weight that each copy of a row has in a resample."""
        return self.weights

    def assign_folds(self, folds: int, rng: np.random.Generator, balanced: Floats | None = None) -> Ints:
        """A random fold for each row, with every unit whole. `balanced` has a value for each unit, to spread evenly."""
        return assign_folds(self.n_units, folds, rng, balanced)[self.units]

    def unit_means(self, values: Floats) -> Floats:
        """The mean of the rows' values in each unit."""
        return np.bincount(self.units, values) / np.bincount(self.units)

    def count_divided(self, parts: Ints) -> int:
        """How many units have rows in more than one part, given each row's part (such as its fold)."""
        return int(np.count_nonzero(np.bincount(np.unique([self.units, parts], axis=1)[0]) > 1))

    def check(self) -> None:
        """Raise `InputError` if no variance can be estimated."""

    def cautions(self) -> Iterator[str]:
        """Warnings about the variances."""
        yield from ()

    def size_text(self) -> str:
        """Such as `12 clusters`. Empty where the units are the rows."""
        return ""

    def methods_text(self) -> str:
        """What a paper must say of the design's size, if anything."""
        return ""

    def variance_text(self) -> str:
        """The variance, as it follows "Standard errors" in a paper."""
        return "were model-based"

    def bootstrap_text(self) -> str:
        """The resamples, as they follow their number in a paper."""
        return f"bootstrap resamples of the {self.unit_name}"


class Weighted(Design):
    """Independent rows whose weights may differ, with sandwich variances."""

    robust = True

    def df(self, model_df: float = np.inf) -> float:
        return model_df if self.hc1 or self.jackknife else np.inf

    def variance_text(self) -> str:
        if self.jackknife:
            return "came from the jackknife sandwich estimator (HC3), with t on Satterthwaite's degrees of freedom"
        return "came from a sandwich estimator"


@dataclass(frozen=True)
class Clustered(Weighted):
    """Independent clusters of rows, with t on one degree of freedom fewer than there are clusters."""

    cluster: Ints
    """Each row's cluster, as `codes` numbers them."""

    unit_name = "clusters"

    @property
    def units(self) -> Ints:
        return self.cluster

    def take(self, rows: Ints) -> Self:
        return replace(super().take(rows), cluster=codes(self.cluster[rows]))

    def df(self, model_df: float = np.inf) -> float:
        return self.n_units - 1.0

    def deviations(self, influence: Floats) -> Floats:
        return group_sums(influence, self.cluster)

    def resample(self, resamples: int, rng: np.random.Generator) -> Ints:
        return super().resample(resamples, rng).take(self.cluster, axis=1)

    def check(self) -> None:
        if self.n_units == 1:
            raise InputError("all the rows used are in one cluster, which leaves no variance. Remove `data.cluster`.")

    def cautions(self) -> Iterator[str]:
        if self.n_units < FEW_CLUSTERS and not self.jackknife:
            yield f"With only {self.n_units} clusters, the intervals may be too narrow."

    def size_text(self) -> str:
        return counted(self.n_units, "cluster")

    def methods_text(self) -> str:
        return f"The rows formed {self.size_text()}."

    def variance_text(self) -> str:
        units = f"over {self.n_units} {self.unit_name}"
        if self.jackknife:
            return f"came from the jackknife sandwich estimator {units}, with t on Satterthwaite's degrees of freedom"
        return f"{super().variance_text()} {units}, with t on {self.df():g} degrees of freedom"


class ClusteredSets(Clustered):
    """Matched sets, each taken as a cluster."""

    unit_name = "matched sets"

    def size_text(self) -> str:
        return counted(self.n_units, "matched set")


class MatchedSets(ClusteredSets):
    """Matched sets that stay whole in resamples and folds, with the model's own variances."""

    robust = False

    def with_sandwich(self, hc1: bool = False) -> Design:
        return ClusteredSets(self.weights, self.cluster, jackknife=self.jackknife).with_sandwich(hc1)

    def df(self, model_df: float = np.inf) -> float:
        return model_df

    def cautions(self) -> Iterator[str]:
        yield from ()

    def variance_text(self) -> str:
        return Design.variance_text(self)


@dataclass(frozen=True)
class Strata:
    """A survey's clusters and their strata, counted from 0. A cluster counts even if none of its rows is analysed."""

    cluster_of_row: Ints
    stratum_of_cluster: Ints

    def take(self, rows: Ints) -> Self:
        """The same clusters and strata, for these rows."""
        return replace(self, cluster_of_row=self.cluster_of_row[rows])


@dataclass(frozen=True)
class Survey(Clustered):
    """Clusters drawn within strata, with linearised variances and the bootstrap of Rao and Wu (1988)."""

    strata: Strata

    @property
    def variance(self) -> str:
        return "survey"

    @property
    def _sizes(self) -> Ints:
        """The clusters in each stratum."""
        return np.bincount(self.strata.stratum_of_cluster)

    def take(self, rows: Ints) -> Self:
        return replace(super().take(rows), strata=self.strata.take(rows))

    def df(self, model_df: float = np.inf) -> float:
        return float(np.sum(self._sizes - 1))

    def deviations(self, influence: Floats) -> Floats:
        """The clusters' totals about their stratum's mean, times sqrt(c / (c - 1)) in a stratum of c clusters.

        A cluster that is alone in its stratum is centred at the mean of all, as by R's `survey.lonely.psu = "adjust"`.
        """
        cluster, stratum = self.strata.cluster_of_row, self.strata.stratum_of_cluster
        totals = np.zeros((len(stratum), influence.shape[1]))
        totals[: cluster.max() + 1] = group_sums(influence, cluster)
        size = self._sizes[stratum, None]
        centre = np.where(size > 1, group_sums(totals, stratum)[stratum] / size, totals.mean(axis=0))
        return (totals - centre) * np.sqrt(size / np.maximum(size - 1, 1))

    def resample(self, resamples: int, rng: np.random.Generator) -> Ints:
        """Draws c - 1 clusters from each stratum of c. A cluster that is alone is drawn twice or not at all."""
        size, by_stratum = self._sizes, np.argsort(self.strata.stratum_of_cluster, kind="stable")
        first, end = (np.repeat(edge, size - 1) for edge in (size.cumsum() - size, size.cumsum()))
        drawn = by_stratum[rng.integers(first, end, size=(resamples, len(first)))]
        counts, is_alone = tally(drawn, len(by_stratum)), size[self.strata.stratum_of_cluster] == 1
        counts[:, is_alone] = 2 * rng.integers(2, size=(resamples, is_alone.sum()))
        return counts.take(self.strata.cluster_of_row, axis=1)

    @property
    def resample_weights(self) -> Floats:
        size = self._sizes[self.strata.stratum_of_cluster[self.strata.cluster_of_row]]
        return self.weights * (size / np.maximum(size - 1, 1))

    def check(self) -> None:
        if not self.df():
            raise InputError("every stratum has one cluster, which leaves no variance. Remove `data.strata`.")

    def size_text(self) -> str:
        return f"{self._sizes.sum():,} clusters in {counted(len(self._sizes), 'stratum', 'strata')}"

    def methods_text(self) -> str:
        alone = int(np.sum(self._sizes == 1))
        text = (
            f"The survey design had {self.size_text()}, and so {self.df():,.0f} degrees of freedom. "
            "Clusters whose rows were all excluded still counted in it."
        )
        if alone:
            text += f" The {counted(alone, 'stratum', 'strata')} with one cluster had the grand mean as centre."
        return text

    def variance_text(self) -> str:
        return f"were linearised for the survey design, with t on {self.df():g} degrees of freedom"

    def bootstrap_text(self) -> str:
        return "replicates of Rao and Wu's bootstrap for the survey design"


def design_of(
    n_rows: int,
    weights: Floats | None,
    cluster: Floats | None,
    strata: Strata | None,
    sets: Ints | None = None,
    jackknife: bool = False,
) -> Design:
    """The design that a spec's `weights`, `cluster`, `strata` and `matched` describe. Each is None unless stated.

    Matched sets are the units, unless they are few and large, as the centres of a cohort are.
    """
    scaled = np.ones(n_rows) if weights is None else weights / weights.mean()
    if strata is not None:
        return Survey(scaled, codes(strata.cluster_of_row), strata)
    if cluster is not None:
        return Clustered(scaled, codes(cluster), jackknife=jackknife)
    if sets is not None and sets.max() + 1 >= min(FEW_CLUSTERS, n_rows / LARGE_SET):
        return (MatchedSets if weights is None else ClusteredSets)(scaled, sets, jackknife=jackknife)
    return (Design if weights is None else Weighted)(scaled, jackknife=jackknife)


def codes(keys: Floats | Ints) -> Ints:
    """Number the distinct keys from 0, in sorted order."""
    return np.unique(keys, return_inverse=True)[1]


def assign_folds(count: int, folds: int, rng: np.random.Generator, balanced: Floats | None = None) -> Ints:
    """A random fold, counted from 0, for each of `count` units. The folds' sizes differ by at most 1.

    `balanced` gives each unit a value, such as its outcome, that is to be spread evenly over the folds.
    """
    order = rng.permutation(count)
    if balanced is not None:
        order = order[np.argsort(balanced[order], kind="stable")]
    return np.argsort(order) % folds
