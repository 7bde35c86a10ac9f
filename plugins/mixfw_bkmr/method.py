"""The method and its rule `dynamic_pip` as the core sees them, with the checks on the data."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any, ClassVar, Self

import numpy as np
import xarray as xr
from pydantic import Field, model_validator

from mixfw.numerics.arrays import Bools, Floats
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
    listing,
    select_names,
)
from mixfw.plugin.results import JOINT_PERCENTILES, ScoreKind
from mixfw_bkmr import plots, text
from mixfw_bkmr.model.data import KernelData, UnitScaling
from mixfw_bkmr.model.inference import ChainRun, StoppingGoal, predict, run_chains, summarise
from mixfw_bkmr.model.kernel import spread_knots
from mixfw_bkmr.model.likelihood import highest_rank
from mixfw_bkmr.model.posterior import BkmrModel
from mixfw_bkmr.model.priors import GammaDistribution, KernelPrior
from mixfw_bkmr.model.summaries import Readout
from mixfw_bkmr.model.surrogates import log_bayes_factors
from mixfw_bkmr.options import BkmrOptions, Candidates, GammaPrior, Sigma2Prior
from mixfw_bkmr.results import result_tree, with_pair_role

TOP_PAIRED = 5
MOST_PAIR_VALUES = 150_000

SOLVER_TOLERANCE = 1e-5


class Bkmr(BkmrOptions):
    """Bayesian kernel machine regression: a flexible exposure-response surface, with variable selection."""

    use = "bkmr"
    drafted_for: ClassVar = {"exposures": {}}
    citations = text.CITATIONS

    def capabilities(self) -> Capabilities:
        return Capabilities("probability", families=("gaussian", "binomial"), honours=("cluster",), most_features=500)

    def default_rule(self) -> str:
        return "credible_sets"

    def published_rule(self) -> dict[str, Any]:
        return {"use": "fixed", "threshold": 0.5}

    def inputs(self) -> Mapping[str, NewRows]:
        knots = {} if isinstance(self.knots, int | None) else {"knots": NewRows(self.knots, with_covariates=False)}
        return knots | ({"predict": NewRows(self.predict)} if self.predict else {})

    def check(self, problem: Problem) -> None:
        _check_data(problem, self._terms)
        self._prior(problem)
        pairs = self._pairs(problem, np.zeros(len(problem.features)))
        if len(pairs) * len(self.summaries.others) * self.summaries.grid > MOST_PAIR_VALUES:
            message = f"{len(pairs) // 2} pairs need more than {MOST_PAIR_VALUES:,} points on their curves."
            raise InputError(f"{message} List fewer, or lower `grid`.", "summaries", "pairs")
        count = problem.new_rows["knots"].n_rows if "knots" in problem.new_rows else self.knots
        if isinstance(count, int) and (most := highest_rank(problem.n_rows)) < count < problem.n_rows:
            raise InputError(f"with {problem.n_rows:,} rows, the memory limit allows {most} knots. Use fewer.", "knots")
        if problem.cluster is None and self.cluster_prior != GammaPrior():
            raise InputError("there are no clusters. Name them with `data.cluster`, or remove this.", "cluster_prior")
        if problem.family.has_event and self.sigma2_prior != Sigma2Prior():
            raise InputError("sigma2 is 1 for a binary outcome. Remove this prior.", "sigma2_prior")

    def fit(self, problem: Problem, ctx: Context) -> xr.DataTree:
        units, model, readout, run = self._sample(problem, ctx)
        readout = readout._replace(pairs=self._pairs(problem, np.mean(run.draws.r > 0, axis=(0, 1))))
        summaries = summarise(model, run, readout, ctx)
        for message in text.data_warnings(self, problem, readout):
            ctx.warn(message)
        return result_tree(problem, problem.terms[self._terms], units, readout, run, summaries)

    def after_pooling(self, result: xr.Dataset) -> xr.Dataset:
        return with_pair_role(result)

    def inclusion_draws(self, result: xr.DataTree, problems: Sequence[Problem], ctx: Context) -> Bools:
        return np.concatenate(result["posterior"]["included"].transpose("chain", "draw", "feature").values > 0)

    def rough_scores(self, problem: Problem, ctx: Context) -> Floats:
        """A binary outcome's 0 and 1 are taken as numbers."""
        features, outcome, prior = problem.feature_matrix, problem.outcome.values, Sigma2Prior()
        units = UnitScaling(features, outcome, binary=False, standardize=True, intercept=True)
        clusters = problem.sampling.units if problem.cluster else None
        data = KernelData(units.features(features), problem.design, (prior.shape, prior.rate), clusters)
        forced = Candidates.of(problem.feature_names, {}, self.force).forced
        return log_bayes_factors(data, units.outcome(outcome), forced)

    def rough_text(self) -> str:
        return "not the PIP, but a Bayes factor for the feature at fixed kernels, with the outcome taken as continuous"

    def without_extras(self) -> Self:
        summaries = self.summaries.model_copy(update={"grid": 2, "pairs": []})
        return self.model_copy(update={"predict": None, "summaries": summaries})

    def predict_held_out(self, training: Problem, held_out: Problem, ctx: Context) -> Floats:
        units, model, _, run = self._sample(training, ctx)
        mean = predict(model, run, units.features(held_out.feature_matrix), held_out.design[:, self._terms], ctx)
        return units.outcome_centre + units.outcome_spread * mean

    def methods_text(self, problem: Problem) -> str:
        return " ".join(text.methods_text(self, problem))

    def findings(self, result: xr.DataTree) -> Iterator[str]:
        return text.findings(self, result)

    def plots(self, result: xr.DataTree) -> Iterator[Plot]:
        return plots.all_plots(result, self.r_prior)

    @property
    def _terms(self) -> slice:
        return slice(0 if self.intercept else 1, None)

    def _prior(self, problem: Problem) -> KernelPrior:
        with at_key("r_prior"):
            slabs = self.r_prior.slabs(problem.feature_names)
        slots, fixed_r = Candidates.of(problem.feature_names, self.groups, self.force).slots(slabs, self.forced_r)
        lambda_h = GammaDistribution(self.lambda_prior.mean, self.lambda_prior.sd)
        return KernelPrior(slots, fixed_r, lambda_h, (self.inclusion_prior.a, self.inclusion_prior.b))

    def _model(self, problem: Problem, units: UnitScaling) -> BkmrModel:
        features = units.features(problem.feature_matrix)
        knots = spread_knots(features, self.knots) if isinstance(self.knots, int) else None
        if "knots" in problem.new_rows:
            knots = units.features(problem.new_rows["knots"].feature_matrix).T.copy()
        precision_prior = None if problem.family.has_event else (self.sigma2_prior.shape, self.sigma2_prior.rate)
        clusters = problem.sampling.units if problem.cluster else None
        data = KernelData(features, problem.design[:, self._terms], precision_prior, clusters, knots)
        cluster_prior = GammaDistribution(self.cluster_prior.mean, self.cluster_prior.sd)
        return BkmrModel(data, units.outcome(problem.outcome.values), self._prior(problem), cluster_prior)

    def _readout(self, problem: Problem, units: UnitScaling) -> Readout:
        stated, (lowest, highest) = self.summaries, units.features(problem.feature_range)
        wanted = list({*JOINT_PERCENTILES, *stated.levels, stated.reference, *stated.contrast, *stated.others, 50})
        groups, new_rows = Candidates.of(problem.feature_names, self.groups, self.force).groups, None
        if new := problem.new_rows.get("predict"):
            new_rows = units.features(new.feature_matrix), new.design[:, self._terms]
        points = np.percentile(units.features(problem.reference_matrix), wanted, axis=0)
        return Readout(
            percentiles=dict(zip(wanted, points, strict=True)),
            grid=np.linspace(lowest, highest, stated.grid),
            joint=JOINT_PERCENTILES,
            levels=stated.levels,
            reference=stated.reference,
            contrast=stated.contrast,
            others=stated.others,
            candidates=[feature for members in groups.values() for feature in members],
            groups=groups if self.groups else {},
            new_rows=new_rows,
        )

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

    def _sample(self, problem: Problem, ctx: Context) -> tuple[UnitScaling, BkmrModel, Readout, ChainRun]:
        binary = problem.family.has_event
        units = UnitScaling(problem.feature_matrix, problem.outcome.values, binary, self.standardize, self.intercept)
        model, readout = self._model(problem, units), self._readout(problem, units)
        run = run_chains(model, readout, self.chains, self.warmup, self.draws, StoppingGoal(self.precision), ctx)
        for message in text.run_warnings(run, stated_draws=bool(self.draws)):
            ctx.warn(message)
        return units, model, readout, run


def _check_data(problem: Problem, terms: slice) -> None:
    design, names = problem.design[:, terms], np.array(problem.terms[terms])
    if problem.n_rows <= len(names) + 2:
        raise InputError(
            f"{problem.n_rows} rows are too few for {len(names)} coefficients and a surface. Use fewer covariates."
        )
    if (cluster := problem.cluster) and (count := len(cluster.levels or ())) in (1, problem.n_rows):
        fault = "has a single level" if count == 1 else "has one row in every level"
        raise InputError(
            f"the cluster column {cluster.name} {fault}, so the clusters' variance cannot be estimated. "
            "Remove `data.cluster`."
        )
    if problem.family.has_event and (separating := _separating_terms(design, problem.outcome.values)):
        raise InputError(
            f"the covariates separate the outcome {problem.outcome.name} through "
            f"{listing(name for name in names[separating] if name != 'Intercept')}, so their coefficients have no "
            "finite estimate. Remove one of those, or merge the levels that have only one outcome."
        )


def _separating_terms(design: Floats, events: Floats) -> list[int]:
    """Terms that separate the events from the other rows, none of which can be spared."""
    signed = np.unique(design / np.abs(design).max(axis=0) * (2 * events - 1)[:, None], axis=0)
    needed = list(range(design.shape[1]))
    if not _separates(signed):
        return []
    for term in reversed(range(design.shape[1])):
        if _separates(signed[:, rest := [other for other in needed if other != term]]):
            needed = rest
    return needed


def _separates(signed: Floats) -> bool:
    """Whether some combination of the columns is never below 0, and somewhere above it."""
    from scipy.optimize import linprog  # slow to import, and only binary outcomes need it

    if not signed.size:
        return False
    best = linprog(-signed.sum(axis=0), A_ub=-signed, b_ub=np.zeros(len(signed)), bounds=(-1, 1))
    return bool(-best.fun > SOLVER_TOLERANCE)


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
