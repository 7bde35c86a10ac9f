"""The method `bwqs`."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import xarray as xr

from mixfw.numerics.arrays import Floats
from mixfw.numerics.mcmc import Summary, ess_bulk, ess_tail, rhat
from mixfw.plugin import (
    Capabilities,
    Context,
    InputError,
    Plot,
    Problem,
    Variables,
    estimate,
    evidence,
    joint_effect,
    variable,
)
from mixfw.plugin.helpers import scoring_variables
from mixfw_wqs import plots, text
from mixfw_wqs.method.shared import IndexMethod, check_features
from mixfw_wqs.model.ensemble import combined, feature_z
from mixfw_wqs.model.posterior import Draws, Posterior, expected_outcome, plausible_signs, waic
from mixfw_wqs.model.sample import Model
from mixfw_wqs.model.validation import Description, Validation, opposed_features
from mixfw_wqs.options import SIGNS, BwqsOptions

MOST_RHAT = 1.01
FEWEST_EFFECTIVE_DRAWS = 400
CLEAR_TRUNCATED_SLOPE = 2.15
"""The mean over the sd of a normal law that is cut at 0, where the uncut law's 95% interval would end at 0."""


class Bwqs(BwqsOptions, IndexMethod):
    """Bayesian weighted quantile sum regression: one index and its slope from all rows, with their uncertainty."""

    use = "bwqs"
    citations = text.BWQS_CITATIONS

    def capabilities(self) -> Capabilities:
        return Capabilities(
            "weight", ("gaussian", "binomial", "poisson"), honours=("offset",), scores_quantiles=bool(self.q)
        )

    def check(self, problem: Problem) -> None:
        check_features(Model.of(problem, self.q))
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
        model = Model.of(problem, self.q)
        sample, draws = model.sample, self._draws(model, ctx)
        result = self._summarised(model, draws)
        if (opposed := opposed_features(sample, (int(result["sign"][0]),), robust=False)) is not None:
            result["opposed"] = variable(
                "feature", opposed, "clearly acts against the index's direction", label="Opposed"
            )
        for message in self._warnings(model, result, draws):
            ctx.warn(message)
        return xr.DataTree(result, {"posterior": xr.DataTree(_draws_dataset(draws, sample.linear))})

    def after_pooling(self, result: xr.Dataset) -> xr.Dataset:
        beta = Summary(*(result[f"beta{part}"].values for part in ("", "_sd", "_lower", "_upper")))
        return result.assign(supported=result["supported"].copy(data=np.array(self._is_clear(beta))))

    def rough_scores(self, problem: Problem, ctx: Context) -> Floats:
        side = SIGNS[self.direction]
        return combined(feature_z(Model.of(problem, self.q).sample, [(side,)] if side else [(1,), (-1,)]))

    def predict_held_out(self, training: Problem, held_out: Problem, ctx: Context) -> Floats:
        model = Model.of(training, self.q)
        draws = self._draws(model, ctx)
        if not _diagnostics(list(_watched(model, draws).values()))["converged"]:
            ctx.warn("The chains have not converged. Raise `draws`.")
        return expected_outcome(model.new_sample(held_out), draws)

    def methods_text(self, problem: Problem) -> str:
        return " ".join(text.bwqs_methods(self, problem))

    def findings(self, result: xr.DataTree) -> Iterator[str]:
        return text.bwqs_findings(result, self._step)

    def plots(self, result: xr.DataTree) -> Iterator[Plot]:
        return plots.bwqs_plots(result)

    def _draws(self, model: Model, ctx: Context) -> Draws:
        sample, side = model.sample, SIGNS[self.direction]
        posterior = Posterior(sample, np.full(sample.n_features, self.concentration, dtype=float))
        starts = np.resize([side] if side else plausible_signs(sample), self.chains).tolist()
        return Draws(*map(np.array, zip(*ctx.map("chains", partial(self._chain, posterior), starts), strict=True)))

    def _chain(self, posterior: Posterior, first_side: int, ctx: Context) -> Draws:
        """The first half of the warm-up keeps to one side, so that the chain finds any mode there."""
        signs = np.full(self.warmup + self.draws, float(SIGNS[self.direction]))
        signs[: self.warmup // 2] = first_side
        return Draws(*(part[self.warmup :] for part in posterior.chain(signs, ctx.rng())))

    def _is_clear(self, beta: Summary) -> bool:
        if self.direction == "either":
            return bool(beta.lower > 0 or beta.upper < 0)
        return bool(abs(beta.value) > CLEAR_TRUNCATED_SLOPE * beta.sd)  # a truncated slope's interval never holds 0

    def _summarised(self, model: Model, draws: Draws) -> xr.Dataset:
        problem, sample = model.problem, model.sample
        beta, weight = Summary.of(draws.beta), Summary.of(draws.weight)
        joint = Summary.of(draws.beta[..., None] * draws.weight @ model.joint_steps.T)
        watched = _watched(model, draws)
        variables = {
            **evidence(weight.value, np.full(sample.n_features, np.sign(beta.value))),
            "supported": variable(
                (), self._is_clear(beta), "whether the index has a clear effect", label="Clear effect"
            ),
            **estimate("beta", (), beta, "slope of the index, on the link scale", label="Slope"),
            **estimate("weight", "feature", weight, "the feature's share of the index", label="Weight"),
            **estimate("coef", "term", Summary.of(draws.coef), "coefficient of a covariate", label="Coefficient"),
            **(
                estimate("sigma", (), Summary.of(draws.sigma), "residual standard deviation", label="Residual SD")
                if sample.linear
                else {}
            ),
            **joint_effect(joint, problem.family.scale),
            "waic": variable(
                (), waic(sample, draws), "widely applicable information criterion, as a deviance", label="WAIC"
            ),
            "exposure_index": variable("row", sample.scores @ weight.value, "the index under the mean weights"),
            **scoring_variables(sample.scores, model.scoring.cuts),
            **_diagnostics(list(watched.values())),
        }
        labels = {"feature": problem.feature_names, "term": model.terms, "row": problem.rows, "parameter": [*watched]}
        return xr.Dataset(variables, labels, {"family": str(problem.family)})

    def _warnings(self, model: Model, result: xr.Dataset, draws: Draws) -> Iterator[str]:
        if not result["converged"]:
            effective = np.minimum(result["ess_bulk"].values, result["ess_tail"].values)
            worst = result["parameter"].values[np.argmax(result["rhat"].values)]
            apart = (draws.beta > 0).all(axis=1).any() and (draws.beta < 0).all(axis=1).any()
            yield (
                f"The chains have not converged: R-hat of {worst} is {result['rhat'].max():.3f}, and the fewest "
                f"effective draws are {effective.min():.0f}. "
                + ("They settled on slopes of opposite signs: set `direction`." if apart else "Raise `draws`.")
            )
        yield from text.about_result(result, "Use wqs with `direction: both`.")
        yield from text.about_scores(model)
        if model.problem.family == "poisson":
            weights = result["weight"].values.reshape(1, 1, 1, -1)
            description = Description.of(Validation([*model.terms, "the index"]), model.sample, weights)
            if description and description.dispersion:
                yield from text.about_dispersion(description.dispersion, "Use wqs with the family negative_binomial.")


def _watched(model: Model, draws: Draws) -> dict[str, Floats]:
    return {
        "beta": draws.beta,
        **{f"weight[{name}]": draws.weight[..., j] for j, name in enumerate(model.problem.feature_names)},
        **{f"coef[{name}]": draws.coef[..., j] for j, name in enumerate(model.terms)},
        **({"sigma": draws.sigma} if model.sample.linear else {}),
    }


def _diagnostics(parameters: list[Floats]) -> Variables:
    ratio, bulk, tail = (np.array(list(map(measure, parameters))) for measure in (rhat, ess_bulk, ess_tail))
    converged = ratio.max() <= MOST_RHAT and min(bulk.min(), tail.min()) >= FEWEST_EFFECTIVE_DRAWS
    return {
        "rhat": variable("parameter", ratio, "rank-normalised split R-hat"),
        "ess_bulk": variable("parameter", bulk, "effective draws for the centre"),
        "ess_tail": variable("parameter", tail, "effective draws for the tails"),
        "converged": variable((), converged, "whether the chains have converged"),
    }


def _draws_dataset(draws: Draws, with_sigma: bool) -> xr.Dataset:
    by_draw = ("chain", "draw")
    variables = {
        "beta": variable(by_draw, draws.beta, "slope of the index", label="Slope"),
        "weight": variable((*by_draw, "feature"), draws.weight, "the feature's share of the index", label="Weight"),
        "coef": variable((*by_draw, "term"), draws.coef, "coefficient of a covariate", label="Coefficient"),
        **(
            {"sigma": variable(by_draw, draws.sigma, "residual standard deviation", label="Residual SD")}
            if with_sigma
            else {}
        ),
    }
    return xr.Dataset(variables, dict(zip(by_draw, map(np.arange, draws.beta.shape), strict=True)))
