"""The simulators `normal` and `gamma`: the laws that their copula joins."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import Field, PositiveFloat
from scipy.special import gammainccinv, gammaincinv, ndtr

from mixfw.numerics.arrays import Floats
from mixfw.numerics.moments import Moments
from mixfw.plugin import InputError, Request
from mixfw.plugin.columns import gaps
from mixfw_simulators.copula import Copula, GroupOptions, Marginals
from mixfw_simulators.samples import Sample

Numbers = float | list[float]
Positives = PositiveFloat | list[PositiveFloat]


class NormalGroup(GroupOptions):
    mean: Numbers | None = None
    """Its columns' means."""
    sd: Positives | None = None
    """Their standard deviations."""


class Normal(Copula):
    """Correlated normal columns, stated or estimated from a table, by group."""

    use = "normal"
    parameters = ("mean", "sd")

    mean: Numbers = 0.0
    """The mean: a number, or one for each column."""
    sd: Positives = 1.0
    """The standard deviation: a number, or one for each column."""
    groups: dict[str, NormalGroup] = Field(default={})
    """For each label, any of `rows`, `mean`, `sd`, `correlation` and `spearman`, in place of the top level's."""

    def stated_groups(self) -> Mapping[str, GroupOptions]:
        return self.groups

    def stated_marginals(self, mean: Floats, sd: Floats) -> Marginals:
        return Marginals(mean, sd, np.zeros_like(sd), shape=np.full_like(sd, np.nan), rate=np.full_like(sd, np.nan))

    def estimated_marginals(self, sample: Sample, moments: Moments) -> Marginals:
        return replace(self.stated_marginals(moments.mean, moments.sd), skewness=moments.skewness)

    def from_scores(self, scores: Floats, marginals: Marginals) -> Floats:
        return marginals.mean + marginals.sd * scores


class GammaGroup(GroupOptions):
    shape: Positives | None = None
    """Its columns' shapes."""
    rate: Positives | None = None
    """Their rates."""


class Gamma(Copula):
    """Correlated, skewed Gamma columns, stated or estimated from a table, by group."""

    use = "gamma"
    parameters = ("shape", "rate")

    shape: Positives = 1.0
    """The shape: a number, or one for each column."""
    rate: Positives = 1.0
    """The rate: a number, or one for each column."""
    groups: dict[str, GammaGroup] = Field(default={})
    """For each label, any of `rows`, `shape`, `rate`, `correlation` and `spearman`, in place of the top level's."""
    estimator: Literal["mom", "gmle"] = "mom"
    """With `like`: the method of moments, or the closed-form likelihood estimate, which needs values above 0."""

    def stated_groups(self) -> Mapping[str, GroupOptions]:
        return self.groups

    def unused(self, request: Request) -> dict[str, str]:
        return super().unused(request) | ({} if self.like else {"estimator": "there is no `like` to estimate from"})

    def stated_marginals(self, shape: Floats, rate: Floats) -> Marginals:
        return Marginals(shape / rate, np.sqrt(shape) / rate, 2 / np.sqrt(shape), shape, rate)

    def estimated_marginals(self, sample: Sample, moments: Moments) -> Marginals:
        present = {name: values[~gaps(values)] for name, values in sample.columns.items()}
        for name, values in present.items():
            if values.min() < 0:
                raise InputError(
                    f"a gamma law has no negative values, but {name} holds {values.min():g} {sample.place}. "
                    "Leave the column out, or use `normal` or `resample`.",
                    "columns",
                )
            if self.estimator == "gmle" and (zeros := np.sum(values == 0)):
                raise InputError(
                    f"gmle takes logarithms, but {name} is 0 on {zeros} of the rows {sample.place}. "
                    "Replace the zeros, or use `mom`.",
                    "estimator",
                )
        if self.estimator == "gmle":
            scale = np.array([np.mean((x - x.mean()) * np.log(x / x.mean())) for x in present.values()])
        else:
            scale = moments.sd**2 / moments.mean
        return Marginals(moments.mean, moments.sd, moments.skewness, moments.mean / scale, 1 / scale)

    def from_scores(self, scores: Floats, marginals: Marginals) -> Floats:
        shape, tail, upper = np.broadcast_to(marginals.shape, scores.shape), ndtr(-np.abs(scores)), scores > 0
        values = np.empty_like(scores)
        values[upper] = gammainccinv(shape[upper], tail[upper])  # 1 - tail would round to 1, whose quantile is infinite
        values[~upper] = gammaincinv(shape[~upper], tail[~upper])
        return values / marginals.rate
