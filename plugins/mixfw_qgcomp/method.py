"""The method as the core sees it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar, Self

import xarray as xr

from mixfw.numerics.arrays import Floats
from mixfw.plugin import FAMILIES, Capabilities, Context, Plot, Problem, named_columns
from mixfw_qgcomp.analysis import analyse
from mixfw_qgcomp.checks import refuse_unfit
from mixfw_qgcomp.findings import findings
from mixfw_qgcomp.options import QgcompOptions
from mixfw_qgcomp.plots import all_plots
from mixfw_qgcomp.refits import predict, rough_scores
from mixfw_qgcomp.wording import sentences


class Qgcomp(QgcompOptions):
    """Quantile g-computation: the effect of raising every feature by one quantile, with no constraint on signs."""

    use = "qgcomp"
    drafted_for: ClassVar = {"exposures": {}}
    citations = (
        "Keil AP, Buckley JP, O'Brien KM, Ferguson KK, Zhao S, White AJ (2020). A quantile-based g-computation "
        "approach to addressing the effects of exposure mixtures. Environmental Health Perspectives 128(4), 047004.",
    )

    def capabilities(self) -> Capabilities:
        return Capabilities(
            "abs_z",
            families=tuple(FAMILIES),
            honours=("weights", "offset", "cluster", "strata"),
            scores_quantiles=self.q is not None or self.breaks is not None,
        )

    def default_rule(self) -> str:
        return "fdr"

    def inputs(self) -> Mapping[str, Sequence[str]]:
        return named_columns(modifier=self.modifier, split=self.split)

    def check(self, problem: Problem) -> None:
        refuse_unfit(self, problem)

    def fit(self, problem: Problem, ctx: Context) -> xr.Dataset:
        return analyse(self, problem, ctx)

    def after_pooling(self, result: xr.Dataset) -> xr.Dataset:
        if "interaction_p" in result and result["interaction_p"].size == 1:  # one hypothesis must have one p-value
            result["interaction_zero_p"] = result["interaction_zero_p"].copy(data=result["interaction_p"].squeeze())
        return result

    def rough_scores(self, problem: Problem, ctx: Context) -> Floats:
        return rough_scores(self, problem, ctx)

    def rough_text(self) -> str:
        return "the feature's |z| in a fit without the bootstrap"

    def without_extras(self) -> Self:
        return self.model_copy(update={"split": None})

    def predict_held_out(self, training: Problem, held_out: Problem, ctx: Context) -> Floats | None:
        return predict(self, training, held_out)

    def methods_text(self, problem: Problem) -> str:
        return " ".join(sentences(self, problem))

    def findings(self, result: xr.DataTree) -> Iterator[str]:
        return findings(self, result.to_dataset())

    def plots(self, result: xr.DataTree) -> Iterator[Plot]:
        return all_plots(result.to_dataset())
