"""The simulator `expression`."""

import numpy as np
import xarray as xr
from pydantic import Field, NonNegativeInt

from mixfw.plugin import Context, Request, Simulation, Truth, variable
from mixfw.plugin.columns import Values
from mixfw_simulators.base import Plotted, Rows, Share, add_column, numbered


class GeneExpression(Plotted):
    """Genes that respond to a variable of interest, to nuisance columns and to hidden confounders."""

    use = "expression"

    rows: Rows = 13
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
        self.refuse_other_families(request, ("gaussian", "binomial"))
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
        details = xr.Dataset(
            {
                "hidden": variable(("row", "factor"), hidden, "the hidden confounders"),
                "loading": variable(("factor", "feature"), loading, "each confounder's effect on each gene"),
            },
            {"row": np.arange(self.rows), "factor": np.arange(1, self.hidden + 1), "feature": genes},
        )
        return Simulation(table, truths, details)
