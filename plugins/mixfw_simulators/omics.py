"""The simulators of molecular data: `genotypes` and `expression`."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated, Literal, Self

import numpy as np
import xarray as xr
from pydantic import Field, NonNegativeInt, model_validator
from scipy.special import ndtri

from mixfw.numerics.arrays import Floats
from mixfw.plugin import (
    OUTCOME_SCALE,
    Context,
    InputError,
    Names,
    Request,
    Simulation,
    Truth,
    at_key,
    listing,
    select_names,
    variable,
)
from mixfw.plugin.columns import Columns, Values, count_rows
from mixfw_simulators.base import DEFAULT_ROWS, PlottedSimulator, RowCount, add_column, numbered

NO_SPREAD = 1e-9

Share = Annotated[float, Field(ge=0, le=1)]
Frequency = Annotated[float, Field(gt=0, lt=1)]


class Genotypes(PlottedSimulator):
    """Markers in linkage disequilibrium, and a trait with additive QTL."""

    use = "genotypes"

    rows: RowCount = DEFAULT_ROWS
    """Individuals."""
    markers: int = Field(default=1000, ge=1, le=10**7)
    """The columns m1, m2, ..., each counting an allele."""
    maf: Frequency | Annotated[list[Frequency], Field(min_length=2, max_length=2)] = Field(default=[0.05, 0.5])
    """The allele's frequency, or the range to draw each marker's from."""
    ld: float = Field(default=0, gt=-1, lt=1)
    """The AR(1) coefficient of a haplotype's normal scores along the markers."""
    qtl: NonNegativeInt | Names = 10
    """The markers that act: their names, or how many to draw among those that vary."""
    effects: Literal["normal", "equal"] = "normal"
    """Per standard deviation of a QTL, before scaling: standard normal, or +1 or -1."""
    heritability: Share = 0.5
    """The variance of the genetic value. The noise has the rest of 1."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if isinstance(self.maf, list) and self.maf[0] > self.maf[1]:
            raise ValueError("the range `maf` runs backwards. Put the lower end first.")
        if isinstance(self.qtl, int) and self.qtl > self.markers:
            raise ValueError(f"there are more `qtl` ({self.qtl}) than `markers` ({self.markers}). State fewer.")
        if self.heritability and not self.qtl:
            raise ValueError("a trait without `qtl` has no genetic variance. State `heritability: 0`.")
        return self

    def draw(self, request: Request, ctx: Context) -> Simulation:
        _refuse_other_families(self.use, request)
        rng = ctx.rng("markers")
        frequencies = rng.uniform(np.min(self.maf), np.max(self.maf), self.markers)
        counts = allele_counts(self.rows, frequencies, self.ld, rng)
        markers = dict(zip(numbered("m", self.markers), counts, strict=True))
        table, truths = dict(markers), {}
        for outcome in request.outcomes:
            rng = ctx.rng(f"outcome {outcome.name}")
            effects = self._effects(markers, rng)
            value = partial(_genetic_value, effects, sum(markers[name].mean() * b for name, b in effects.items()))
            trait = rng.normal(value(markers), np.sqrt(1 - self.heritability))
            binary = outcome.family.has_event  # the trait is then a liability, of which only the sign is seen
            add_column(table, outcome.name, (trait > 0).astype(np.int8) if binary else trait, "the outcome")
            scale, response = ("liability", None) if binary else (OUTCOME_SCALE, trait)
            truths[outcome.name] = Truth(list(effects), scale, value, effects, response)
        return Simulation(table, truths)

    def _effects(self, markers: Columns, rng: np.random.Generator) -> dict[str, float]:
        """Per allele, for each QTL."""
        with at_key("qtl"):
            qtl = self._qtl(markers, rng)
            if self.heritability == 0:
                return {}
            sizes = rng.standard_normal(len(qtl)) if self.effects == "normal" else rng.choice([-1, 1], len(qtl))
            effects = {name: size / markers[name].std(ddof=1) for name, size in zip(qtl, sizes, strict=True)}
            if (spread := _genetic_value(effects, 0, markers).std(ddof=1)) < NO_SPREAD:
                raise InputError("the QTL cancel each other in these rows. Draw more rows, or lower `ld`.")
        return {name: float(effect * np.sqrt(self.heritability) / spread) for name, effect in effects.items()}

    def _qtl(self, markers: Columns, rng: np.random.Generator) -> list[str]:
        remedy = "Draw more rows, or raise `maf`."
        if isinstance(self.qtl, list):
            named = select_names(self.qtl, list(markers), "the table of markers")
            if fixed := [name for name in named if np.ptp(markers[name]) == 0]:
                raise InputError(f"{listing(fixed)} has one genotype in all the rows drawn. {remedy}")
            return named
        varying = [name for name, counts in markers.items() if np.ptp(counts)]
        if len(varying) < self.qtl:
            raise InputError(f"only {len(varying)} markers vary, too few for {self.qtl} QTL. {remedy}")
        return [varying[index] for index in np.sort(rng.choice(len(varying), self.qtl, replace=False))]


def allele_counts(rows: int, frequencies: Floats, ld: float, rng: np.random.Generator) -> Values:
    """Genotypes (marker, row) of 0, 1 or 2.

    Each of a row's two haplotypes is a standard normal AR(1) series along the markers, with the coefficient `ld`. It
    carries the allele where it is below the normal quantile of the marker's frequency.
    """
    counts = np.empty((len(frequencies), rows), dtype=np.int8)
    haplotypes = rng.standard_normal((2, rows))
    for marker, cut in enumerate(ndtri(frequencies)):
        haplotypes = ld * haplotypes + np.sqrt(1 - ld**2) * rng.standard_normal((2, rows))
        counts[marker] = (haplotypes < cut).sum(axis=0)
    return counts


def _genetic_value(effects: Mapping[str, float], centre: float, markers: Columns) -> Floats:
    return sum((markers[name] * effect for name, effect in effects.items()), np.full(count_rows(markers), -centre))


class GeneExpression(PlottedSimulator):
    """Genes that respond to a variable of interest, to nuisance columns and to hidden confounders."""

    use = "expression"

    rows: RowCount = 13
    """Samples."""
    genes: int = Field(default=101, ge=1, le=10**7)
    """The columns g1, g2, ..."""
    null_share: Share = 57 / 101
    """The share of genes on which the variable of interest has no effect."""
    effect_sd: float = Field(default=1, gt=0)
    """The standard deviation of its other effects."""
    nuisance: NonNegativeInt = 2
    """Known covariates: the columns c1, c2, ..."""
    hidden: NonNegativeInt = 2
    """Confounders that stay out of the table."""
    confounding: float = Field(default=1, ge=0)
    """The standard deviation of the known columns' effects on the confounders."""
    noise: float = Field(default=0.5, ge=0)
    """Each gene's standard deviation about its mean."""

    def unused(self, request: Request) -> dict[str, str]:
        return {} if self.hidden else {"confounding": "there are no `hidden` confounders"}

    def draw(self, request: Request, ctx: Context) -> Simulation:
        _refuse_other_families(self.use, request)
        rng, genes = ctx.rng("expression"), numbered("g", self.genes)
        interest = [
            rng.permutation(np.arange(self.rows) % 2) if outcome.family == "binomial" else rng.normal(size=self.rows)
            for outcome in request.outcomes
        ]
        nuisance = rng.standard_normal((self.nuisance, self.rows))
        known = np.vstack([*interest, nuisance]).T
        effects = rng.standard_normal((known.shape[1], self.genes))
        for row in effects[: len(interest)]:
            row *= self.effect_sd
            row[rng.choice(self.genes, round(self.null_share * self.genes), replace=False)] = 0
        hidden = rng.normal(known @ rng.normal(0, self.confounding, (known.shape[1], self.hidden)))
        loading = rng.standard_normal((self.hidden, self.genes))
        levels = rng.normal(known @ effects + hidden @ loading, self.noise)

        table: dict[str, Values] = dict(zip(genes, levels.T.copy(), strict=True))
        table |= zip(numbered("c", self.nuisance), nuisance, strict=True)
        truths = {}
        for outcome, values, row in zip(request.outcomes, interest, effects, strict=False):
            add_column(table, outcome.name, values, "the outcome")
            acting = {gene: effect for gene, effect in zip(genes, row.tolist(), strict=True) if effect}
            truths[outcome.name] = Truth(list(acting), "expression", effects=acting)
        details = {
            "hidden": variable(("row", "factor"), hidden, "the hidden confounders"),
            "loading": variable(("factor", "feature"), loading, "each confounder's effect on each gene"),
        }
        axes = {"row": np.arange(self.rows), "factor": np.arange(1, self.hidden + 1), "feature": genes}
        return Simulation(table, truths, xr.Dataset(details, axes))


def _refuse_other_families(use: str, request: Request) -> None:
    for outcome in request.outcomes:
        if outcome.family not in ("gaussian", "binomial"):
            fault = f"{use} draws the families gaussian, binomial, not {outcome.family}"
            raise InputError(f"{fault}. State one of those under `data.family`.")
