"""The method as the core sees it. numba is slow to import, and so loads only once features are prepared."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from mixfw.numerics.arrays import Bools, Floats
from mixfw.plugin import Capabilities, Context, NewRows, OtherFeatures, Plot, Problem, WholeFile, named_columns
from mixfw.plugin.method import Wanted
from mixfw.plugin.results import ScoreKind
from mixfw_vigor import text
from mixfw_vigor.method.association import associate
from mixfw_vigor.method.ensemble import LearnerEnsemble
from mixfw_vigor.method.folds import check_folds, fit_and_cross_validate, tuning_plan
from mixfw_vigor.model.mapping import NO_FEATURE
from mixfw_vigor.model.priors import MODELS
from mixfw_vigor.model.solver import solve, sweeps
from mixfw_vigor.model.training import FixedProjection, VariationalFit, tune, tune_and_train
from mixfw_vigor.options import LEAVE_ONE_OUT, Partition, VigorOptions
from mixfw_vigor.plots import all_plots
from mixfw_vigor.results import PredictedRows, result_tree

MORE_LIKELY_THAN_NOT = 0.5
LARGEST_SET = 100
"""Dense maps have long runs of markers that no data could tell apart."""
ROUGH_TOL, ROUGH_SWEEPS = 0.03, 50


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
        score_kind: ScoreKind = "probability" if self._has_pips() else "abs_z"
        return Capabilities(
            score_kind,
            ("gaussian", "binomial"),
            ("cluster",),
            constant_features=True,
            needs_features=self.lead() is not None,
            unobserved_rows=True,
        )

    def default_rule(self) -> str | Mapping[str, Any]:
        if self.fine_map and self.lead():
            return {"use": "credible_sets", "largest": LARGEST_SET}
        return self.published_rule()

    def published_rule(self) -> str | Mapping[str, Any]:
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
            wanted["predict"] = NewRows(self.predict.at(self.predict.path), self.predict.features)
        return wanted

    def check(self, problem: Problem) -> None:
        ensemble = LearnerEnsemble(self, problem)
        ensemble.check()
        check_folds(ensemble)

    def fit(self, problem: Problem, ctx: Context) -> xr.DataTree:
        ensemble = LearnerEnsemble(self, problem)
        rows, plan = PredictedRows(problem, ensemble.sample), tuning_plan(ensemble)
        choice = tune(rows.observed, plan, ctx)
        fit, tested = fit_and_cross_validate(ensemble, rows, plan, choice, ctx)
        learners, lead = ensemble.fitted(fit), self.lead()
        for message in text.warnings(self, problem, fit, learners):
            ctx.warn(message)
        association = associate(ensemble, fit, ctx)
        return result_tree(rows, fit, learners, lead.name if lead else None, association, plan, choice, tested)

    def inclusion_draws(self, result: xr.DataTree, problems: Sequence[Problem], ctx: Context) -> Bools | None:
        if "posterior" not in result.children:
            return None
        acting = result.children["posterior"].variables["acting"].values
        acting = acting.reshape(-1, acting.shape[-1])
        draw, slot = np.nonzero(acting != NO_FEATURE)
        shape = len(acting), result.sizes["feature"]
        return sparse.csc_array((np.ones(len(draw), dtype=bool), (draw, acting[draw, slot])), shape)

    def rough_scores(self, problem: Problem, ctx: Context) -> Floats:
        """From one loosely converged start, with the first set of hyperparameters."""
        if not (lead := self.lead()):
            return np.full(len(problem.features), np.nan)
        ensemble = LearnerEnsemble(self, problem)
        projection = FixedProjection(ensemble.sample(problem))
        state = solve(sweeps(projection.regression, ensemble.settings()[0], False, ctx.rng()), ROUGH_TOL, ROUGH_SWEEPS)
        return ensemble.fitted(VariationalFit(projection, state, np.empty(0)))[lead.name].posterior.statistic()

    def rough_text(self) -> str:
        return "the feature's Bayes factor, or without a spike its |z|, from one loosely converged start"

    def without_extras(self) -> Self:
        return self.model_copy(update={"cv": None, "predict": None})

    def predict_held_out(self, training: Problem, held_out: Problem, ctx: Context) -> Floats:
        ensemble = LearnerEnsemble(self, training)
        fit, _ = tune_and_train(ensemble.sample(training), tuning_plan(ensemble), ctx)
        return fit.predict(ensemble.sample(held_out))

    def methods_text(self, problem: Problem) -> str:
        return " ".join(text.methods_sentences(self, problem, LearnerEnsemble(self, problem).procedure()))

    def findings(self, result: xr.DataTree) -> Iterator[str]:
        return text.findings(result)

    def plots(self, result: xr.DataTree) -> Iterator[Plot]:
        return all_plots(result)

    def extra_tables(self, result: xr.DataTree) -> Mapping[str, pd.DataFrame]:
        if "cv_partition" not in result or "imputation" in result.dims:  # each has rows of its own
            return {}
        listed = result.to_dataset()["cv_partition"]
        return {"partition": pd.DataFrame(listed.values.T, columns=[f"fold{fold}" for fold in listed["fold"].values])}
