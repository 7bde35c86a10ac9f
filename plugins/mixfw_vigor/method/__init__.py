"""The method as the core sees it. The modules that compute import numba, which is slow, so they load on first use."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

import pandas as pd
import xarray as xr

from mixfw.numerics.arrays import Floats
from mixfw.plugin import Capabilities, Context, File, NewRows, OtherFeatures, Plot, Problem, WholeFile, named_columns
from mixfw.plugin.method import Wanted
from mixfw_vigor.model.catalogue import MODELS
from mixfw_vigor.options import LEAVE_ONE_OUT, Partition, VigorOptions
from mixfw_vigor.plots import all_plots
from mixfw_vigor.text import findings, sentences

MORE_LIKELY_THAN_NOT = 0.5


class Vigor(VigorOptions):
    """Variational Bayesian regression on many features: BayesA, B and C, lassos, ridge and BLUP, alone or together."""

    use = "vigor"
    drafted_for: ClassVar = {"genotypes": {}}
    citations = (
        "Onogi A, Iwata H (2016). VIGoR: variational Bayesian inference for genome-wide regression. "
        "Journal of Open Research Software 4: e11.",
        "Onogi A (2021). Documents for VIGoR ver. 1.1.0. https://github.com/Onogi/VIGoR",
    )

    def capabilities(self) -> Capabilities:
        return Capabilities(
            "probability" if self._has_pips() else "abs_z", constant_features=True, unobserved_rows=True
        )

    def default_rule(self) -> str | Mapping[str, Any]:
        return {"use": "fixed", "threshold": MORE_LIKELY_THAN_NOT} if self._has_pips() else "fdr"

    def _has_pips(self) -> bool:
        lead = self.lead()
        return lead is not None and MODELS[lead.options.model].spike

    def inputs(self) -> Mapping[str, Wanted]:
        wanted: dict[str, Wanted] = {}
        for learner in self.stated():
            if learner.options.features:
                wanted[learner.key("features")] = OtherFeatures(learner.options.features)
            if learner.options.kernel:
                wanted[learner.key("kernel")] = WholeFile(learner.options.kernel, row_labels=True)
        wanted |= named_columns(tune_folds=self.tune_folds, cv=None if self.cv == LEAVE_ONE_OUT else self.cv)
        if isinstance(self.cv, Partition):
            wanted["cv.partition"] = WholeFile(self.cv.partition)
        if self.predict:
            wanted["predict"] = NewRows(File(path=self.predict.path, sheet=self.predict.sheet), self.predict.features)
        return wanted

    def check(self, problem: Problem) -> None:
        from mixfw_vigor.method.analysis import refuse_unfit

        refuse_unfit(self, problem)

    def fit(self, problem: Problem, ctx: Context) -> xr.DataTree:
        from mixfw_vigor.method.analysis import analyse

        return analyse(self, problem, ctx)

    def rough_scores(self, problem: Problem, ctx: Context) -> Floats:
        from mixfw_vigor.method.analysis import rough_statistics

        return rough_statistics(self, problem, ctx)

    def rough_text(self) -> str:
        return "the feature's Bayes factor, or without a spike its |z|, from one loosely converged start"

    def without_extras(self) -> Self:
        return self.model_copy(update={"cv": None, "predict": None})

    def predict_held_out(self, training: Problem, held_out: Problem, ctx: Context) -> Floats:
        from mixfw_vigor.method.analysis import predict

        return predict(self, training, held_out, ctx)

    def methods_text(self, problem: Problem) -> str:
        from mixfw_vigor.method.learners import Ensemble

        return " ".join(sentences(self, Ensemble.of(self, problem).effort.starts))

    def findings(self, result: xr.DataTree) -> Iterator[str]:
        return findings(self, result)

    def plots(self, result: xr.DataTree) -> Iterator[Plot]:
        return all_plots(result)

    def extra_tables(self, result: xr.DataTree) -> Mapping[str, pd.DataFrame]:
        if "cv_partition" not in result or "imputation" in result.dims:  # each has rows of its own
            return {}
        listed = result.to_dataset()["cv_partition"]
        return {"partition": pd.DataFrame(listed.values.T, columns=[f"fold{fold}" for fold in listed["fold"].values])}
