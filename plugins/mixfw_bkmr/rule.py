"""The PIP threshold of the R package simBKMRdata."""

from typing import ClassVar, Self

import numpy as np
import xarray as xr
from pydantic import Field, model_validator

from mixfw.plugin import Rule, Selection
from mixfw.plugin.results import ScoreKind


class DynamicPip(Rule):
    """Selects the PIPs above a published curve in the outcome's coefficient of variation and the sample size."""

    use = "dynamic_pip"
    kinds: ClassVar[tuple[ScoreKind, ...]] = ("probability",)
    methods = ("bkmr",)

    lower: float = Field(default=0, ge=0, le=1)
    """The curve's lower asymptote."""
    upper: float = Field(default=1, ge=0, le=1)
    """The curve's upper asymptote."""
    c: float = Field(default=1.30460, gt=0)
    """The curve's constant."""
    beta_cv: float = Field(default=0.59867, gt=0)
    """The coefficient of log2 of the coefficient of variation."""
    beta_n: float = Field(default=0.43565, gt=0)
    """The coefficient of log10 of the number of rows."""

    @model_validator(mode="after")
    def _rises(self) -> Self:
        if self.lower >= self.upper:
            raise ValueError("put `lower` below `upper`.")
        return self

    def select(self, result: xr.Dataset) -> Selection:
        # exp(-beta log2 CV), written so that a mean of 0 gives 0.
        steadiness = abs(float(result["outcome_mean"] / result["outcome_sd"])) ** (self.beta_cv / np.log(2))
        power = self.beta_n * np.log10(float(result["n_obs"]))
        threshold = self.lower + (self.upper - self.lower) / (self.c + steadiness) ** power
        return Selection(result["score"].values > threshold, threshold)

    def describe(self) -> str:
        return "a PIP above the dynamic threshold"

    def caution(self) -> str:
        return (
            "The dynamic threshold is meant to pass 5% of the features that do nothing, but it does not hold that "
            "level: with pure-noise outcomes on its own example's exposures it passed 23% under mixfw's defaults, 31% "
            "under R's model and 68% as R's sampler weights that model, where PIP >= 0.5 passed 1%, 2% and 4%. "
            "It also moves with the outcome's origin."
        )
