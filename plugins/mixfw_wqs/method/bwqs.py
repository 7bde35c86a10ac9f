"""The method `bwqs`."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import xarray as xr

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.mcmc import Convergence, Summary
from mixfw.plugin import Capabilities, Context, InputError, Plot, Problem
from mixfw.plugin.helpers import score_test
from mixfw.plugin.tables import EstimateTable
from mixfw_wqs import plots, results, tables, text
from mixfw_wqs.method.shared import IndexMethod, check_features
from mixfw_wqs.model import posterior
from mixfw_wqs.model.posterior import IndexDraws, IndexPosterior
from mixfw_wqs.model.sample import IndexSample, ScoredProblem
from mixfw_wqs.model.validation import ValidationModel, describe, opposed_features
from mixfw_wqs.options import SIGNS, BwqsOptions


class Bwqs(BwqsOptions, IndexMethod):
    """Bayesian weighted quantile sum regression: one index and its slope from all rows, with their uncertainty."""

    use = "bwqs"
    citations = text.BWQS_CITATIONS

    def capabilities(self) -> Capabilities:
        families = ("gaussian", "binomial", "poisson")
        scope = self.scope() or "in the index's direction"
        return Capabilities(
            "weight", families, honours=("offset",), scores_quantiles=bool(self.q), most_features=1000, scope=scope
        )

    def sought_direction(self) -> str:
        return "both" if self.direction == "either" else self.direction

    def check(self, problem: Problem) -> None:
        check_features(ScoredProblem(problem, self.q))
        if isinstance(self.concentration, list) and len(self.concentration) != len(problem.features):
            raise InputError(
                f"it lists {len(self.concentration)} numbers for {len(problem.features)} features. "
                "Give one number, or one for each feature.",
                "concentration",
            )
        if (coefficients := len(problem.terms) + 1) > problem.n_rows / 2:
            raise InputError(
                f"the model has {coefficients} coefficients, more than half of its {problem.n_rows} rows. "
                "Use fewer covariates."
            )

    def fit(self, problem: Problem, ctx: Context) -> xr.DataTree:
        scored = ScoredProblem(problem, self.q)
        sample, (target, draws) = scored.sample, self._draws(scored.sample, ctx)
        result = results.posterior_result(scored, target, draws, SIGNS[self.direction])
        opposed = opposed_features(sample, (int(result["sign"][0]),), robust=False)
        result = result.assign(results.opposed_variable(opposed))
        warnings = [*text.about_chains(result, draws.beta)]
        warnings += [*text.about_result(result, "Use wqs with `direction: both`."), *text.about_scores(scored)]
        if problem.family.is_count and not problem.sampling.robust:
            weights = result["weight"].values.reshape(1, 1, 1, -1)
            described = describe(ValidationModel([*problem.terms, "the index"]), sample, weights)
            warnings += text.about_dispersion(described)
        for message in warnings:
            ctx.warn(message)
        return xr.DataTree(result, {"posterior": xr.DataTree(results.draws_result(draws, sample.linear))})

    def after_pooling(self, result: xr.Dataset) -> xr.Dataset:
        beta = Summary(*(result[f"beta{part}"].values for part in ("", "_sd", "_lower", "_upper")))
        is_clear = np.array(posterior.is_clear(beta, SIGNS[self.direction]))
        return result.assign(supported=result["supported"].copy(data=is_clear))

    def redrawn_score(self, problem: Problem, feature: int, ctx: Context) -> Callable[[Ints], float]:
        return score_test(problem, feature, SIGNS[self.direction])

    def predict_held_out(self, training: Problem, held_out: Problem, ctx: Context) -> Floats:
        scored = ScoredProblem(training, self.q)
        _, draws = self._draws(scored.sample, ctx)
        parameters = draws.by_parameter(training.feature_names, scored.sample)
        if not posterior.has_converged(Convergence.of(parameters.values())):
            ctx.warn("The chains have not converged. Raise `draws`.")
        return posterior.expected_outcome(scored.sample_of(held_out), draws)

    def methods_text(self, problem: Problem) -> str:
        return " ".join(text.bwqs_methods(self, problem))

    def findings(self, result: xr.DataTree) -> Iterator[str]:
        return text.bwqs_findings(self, result)

    def plots(self, result: xr.DataTree) -> Iterator[Plot]:
        return plots.bwqs_plots(result)

    def paper_tables(self, result: xr.Dataset) -> Iterator[EstimateTable]:
        yield tables.bwqs_table(self, result)

    def _draws(self, sample: IndexSample, ctx: Context) -> tuple[IndexPosterior, IndexDraws]:
        side = SIGNS[self.direction]
        target = IndexPosterior.after_pilot(sample, self.concentration, side, ctx.rng())
        starts = np.resize([side] if side else posterior.plausible_signs(sample), self.chains).tolist()
        chains = ctx.map("chains", partial(self._chain, target), starts)
        return target, IndexDraws(*map(np.array, zip(*chains, strict=True)))

    def _chain(self, target: IndexPosterior, first_side: int, ctx: Context) -> IndexDraws:
        """The first half of the warm-up keeps to one side, so that the chain finds any mode there."""
        signs = np.full(self.warmup + self.draws, float(SIGNS[self.direction]))
        signs[: self.warmup // 2] = first_side
        return target.chain(signs, self.warmup, ctx.rng())
