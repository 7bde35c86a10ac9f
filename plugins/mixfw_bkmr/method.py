"""The method and its rule `dynamic_pip` as the core sees them, with the checks on the data."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any, ClassVar, Self

import numpy as np
import xarray as xr
from pydantic import Field, model_validator

from mixfw.numerics.arrays import Bools, Floats
from mixfw.numerics.likelihood import NoMaximum
from mixfw.plugin import (
    Capabilities,
    Context,
    InputError,
    NewRows,
    Plot,
    Problem,
    Rule,
    Selection,
    at_key,
    named_columns,
    select_names,
)
from mixfw.plugin.method import Wanted
from mixfw.plugin.modifiers import check_modifier
from mixfw.plugin.problem import DESIGN_KEYS
from mixfw.plugin.results import ScoreKind
from mixfw_bkmr import plots, text
from mixfw_bkmr.analysis import Analysis, modifier_in
from mixfw_bkmr.model.inference import ChainRun, StoppingGoal, predict, run_chains, summarise
from mixfw_bkmr.model.posterior import highest_rank
from mixfw_bkmr.model.screening import log_bayes_factors
from mixfw_bkmr.model.summaries import Readout
from mixfw_bkmr.options import BkmrOptions, GammaPrior, Sigma2Prior
from mixfw_bkmr.results import result_tree, with_pair_role

FAMILIES = ("gaussian", "binomial", "poisson", "negative_binomial", "survival")
TOP_PAIRED = 5
MOST_PAIR_VALUES = 150_000
MOST_STRATA = 8


class Bkmr(BkmrOptions):
    """Bayesian kernel machine regression: a flexible exposure-response surface, with variable selection."""

    use = "bkmr"
    drafted_for: ClassVar = {"exposures": {}}
    citations = text.CITATIONS

    def capabilities(self) -> Capabilities:
        return Capabilities("probability", families=FAMILIES, honours=DESIGN_KEYS, most_features=500)

    def default_rule(self) -> str:
        return "credible_sets"

    def published_rule(self) -> dict[str, Any]:
        return {"use": "fixed", "threshold": 0.5}

    def inputs(self) -> Mapping[str, Wanted]:
        wanted: dict[str, Wanted] = {**named_columns(modifier=self.modifier)}
        if not isinstance(self.knots, int | None):
            wanted["knots"] = NewRows(self.knots, with_covariates=False)
        return wanted | ({"predict": NewRows(self.predict)} if self.predict else {})

    def check(self, problem: Problem) -> None:
        analysis = Analysis(self, problem)
        _check_modifier(analysis)
        _check_data(analysis)
        _ = analysis.prior  # it refuses groups and priors that do not suit the features
        pairs = self._pairs(problem, np.zeros(len(problem.features)))
        if len(pairs) * len(self.summaries.others) * self.summaries.grid > MOST_PAIR_VALUES:
            message = f"{len(pairs) // 2} pairs need more than {MOST_PAIR_VALUES:,} points on their curves."
            raise InputError(f"{message} List fewer, or lower `grid`.", "summaries", "pairs")
        count = problem.new_rows["knots"].n_rows if "knots" in problem.new_rows else self.knots
        if isinstance(count, int) and (most := highest_rank(problem.n_rows)) < count < problem.n_rows:
            raise InputError(f"with {problem.n_rows:,} rows, the memory limit allows {most} knots. Use fewer.", "knots")
        if not analysis.has_random_intercepts and self.cluster_prior != GammaPrior():
            fault = "here the clusters are part of the design, and have no random intercepts. Remove this prior."
            none = "there are no clusters. Name them with `data.cluster`, or remove this."
            raise InputError(fault if problem.cluster else none, "cluster_prior")
        if problem.family != "gaussian" and self.sigma2_prior != Sigma2Prior():
            raise InputError("only a Gaussian outcome has a sigma2. Remove this prior.", "sigma2_prior")

    def fit(self, problem: Problem, ctx: Context) -> xr.DataTree:
        analysis = Analysis(self, problem)
        readout = analysis.readout()
        run = self._sample(analysis, readout, ctx)
        readout = readout._replace(pairs=self._pairs(problem, run.pip))
        for message in text.data_warnings(analysis, readout):
            ctx.warn(message)
        return result_tree(analysis, readout, run, summarise(run, readout, ctx))

    def after_pooling(self, result: xr.Dataset) -> xr.Dataset:
        return with_pair_role(result)

    def inclusion_draws(self, result: xr.DataTree, problems: Sequence[Problem], ctx: Context) -> Bools:
        return np.concatenate(result["posterior"]["included"].transpose("chain", "draw", "feature").values > 0)

    def rough_scores(self, problem: Problem, ctx: Context) -> Floats:
        analysis = Analysis(self.model_copy(update={"standardize": True, "intercept": True, "knots": None}), problem)
        model = replace(analysis.model(), knots=None)
        forced = [*analysis.candidates.forced, *range(len(problem.features), len(model.points))]
        return log_bayes_factors(model, analysis.first_estimates[1], forced)[: len(problem.features)]

    def rough_text(self) -> str:
        return "not the PIP, but an approximate Bayes factor for the feature at fixed kernels"

    def without_extras(self) -> Self:
        summaries = self.summaries.model_copy(update={"grid": 2, "pairs": []})
        return self.model_copy(update={"predict": None, "summaries": summaries})

    def predict_held_out(self, training: Problem, held_out: Problem, ctx: Context) -> Floats | None:
        if training.matched or not training.family.predictable:
            return None
        analysis = Analysis(self, training)
        rows = analysis.rows(held_out)
        if held_out.offset:
            rows = rows._replace(base=rows.base + held_out.offset.values)
        return predict(self._sample(analysis, analysis.readout(), ctx), rows, ctx)

    def methods_text(self, problem: Problem) -> str:
        return " ".join(text.methods_text(Analysis(self, problem)))

    def findings(self, result: xr.DataTree) -> Iterator[str]:
        return text.findings(self, result)

    def plots(self, result: xr.DataTree) -> Iterator[Plot]:
        return plots.all_plots(result, self.r_prior)

    def _pairs(self, problem: Problem, pip: Floats) -> list[tuple[int, int]]:
        stated, names = self.summaries.pairs, problem.feature_names
        if not isinstance(stated, list):
            pairs = list(combinations(np.argsort(-pip, kind="stable")[: None if stated else TOP_PAIRED].tolist(), 2))
        else:
            with at_key("summaries", "pairs"):
                members = [select_names(pair, names, "`features`") for pair in stated]
                if any(len(pair) != 2 for pair in members):
                    raise InputError("each pair must name two different features, as in [lead, zinc].")
            pairs = [(names.index(one), names.index(other)) for one, other in members]
        return sorted({*pairs, *((other, one) for one, other in pairs)})

    def _sample(self, analysis: Analysis, readout: Readout, ctx: Context) -> ChainRun:
        model, nuisance, goal = analysis.model(), analysis.first_estimates[1], StoppingGoal(self.precision)
        run = run_chains(model, nuisance, readout, self.chains, self.warmup, self.draws, goal, ctx)
        for message in text.run_warnings(run, stated_draws=bool(self.draws)):
            ctx.warn(message)
        return run


def _check_data(analysis: Analysis) -> None:
    problem, n_terms = analysis.problem, len(analysis.regression.terms)
    if problem.n_rows <= n_terms + 2:
        raise InputError(
            f"{problem.n_rows} rows are too few for {n_terms} coefficients and a surface. Use fewer covariates."
        )
    cluster = problem.cluster if analysis.has_random_intercepts else None
    if cluster and (count := len(cluster.levels or ())) in (1, problem.n_rows):
        fault = "has a single level" if count == 1 else "has one row in every level"
        raise InputError(
            f"the cluster column {cluster.name} {fault}, so the clusters' variance cannot be estimated. "
            "Remove `data.cluster`."
        )
    try:
        _ = analysis.first_estimates
    except NoMaximum as error:
        raise InputError(f"the covariates have a flat prior, and for {problem.outcome.name} {error}") from None


def _check_modifier(analysis: Analysis) -> None:
    problem = analysis.problem
    if not (column := modifier_in(problem, analysis.options.modifier)):
        return
    check_modifier(problem, instead="read `pair_curve`")
    if (count := len(column.levels or ())) > MOST_STRATA:
        raise InputError(f"{column.name} has {count} levels, and the limit is {MOST_STRATA}. Merge some.", "modifier")
    if "knots" in problem.new_rows:
        raise InputError("a table of knots has no place for the modifier. Give a number of knots.", "knots")
    if "predict" in problem.new_rows and not modifier_in(problem.new_rows["predict"], column.name):
        raise InputError(f"the new rows need their {column.name}. List it under `data.covariates` too.", "predict")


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
