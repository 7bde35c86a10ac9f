"""The method's options, refusals and warnings."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
import xarray as xr
from pydantic import AfterValidator, Field, model_validator

from mixfw.numerics.arrays import Floats
from mixfw.numerics.linear import collinear_columns
from mixfw.numerics.quantiles import count_levels
from mixfw.plugin import Capabilities, Context, InputError, Method, Plot, Problem, interval_text, listing
from mixfw_qgcomp import plots
from mixfw_qgcomp.collinearity import Collinearity, diagnose
from mixfw_qgcomp.effects import fit_outcome_model
from mixfw_qgcomp.labels import labelled
from mixfw_qgcomp.scoring import Scoring


def _rising(cuts: list[float]) -> list[float]:
    if not cuts or any(lower >= upper for lower, upper in pairwise(cuts)):
        raise ValueError("give one or more cuts, each above the one before.")
    return cuts


Cuts = Annotated[list[float], AfterValidator(_rising)]


class Qgcomp(Method):
    """Quantile g-computation: the effect of raising every feature by one quantile, with no constraint on signs."""

    use = "qgcomp"

    q: Annotated[int, Field(ge=2, le=1000)] | None = 4
    """The number of quantile groups; null leaves the features as they are."""
    breaks: Cuts | dict[str, Cuts] | None = None
    """Rising inner cuts on the transformed scale, in place of q: one list, or a list for each feature."""

    @model_validator(mode="before")
    @classmethod
    def _breaks_replace_q(cls, given: Any) -> Any:
        if not isinstance(given, Mapping) or given.get("breaks") is None:
            return given
        if given.get("q") is not None:
            raise ValueError("`breaks` and `q` both set the cuts. Keep one.")
        return {**given, "q": None}

    def capabilities(self) -> Capabilities:
        return Capabilities("abs_z")

    def default_rule(self) -> str:
        return "fdr"

    def check(self, problem: Problem) -> None:
        names = np.array(problem.feature_names)
        scores = self._scoring(problem)(problem.feature_matrix)
        if (flat := names[count_levels(scores) == 1]).size:
            raise InputError(
                f"every row gets the same score for {listing(flat)}, since no cut parts its values. "
                "Use `q: null`, give `breaks` that do, or remove the feature."
            )
        if (coefficients := len(problem.terms) + len(names)) >= problem.n_rows:
            raise InputError(
                f"qgcomp has {coefficients} coefficients to fit and only {problem.n_rows} rows. "
                "Use fewer features or covariates."
            )
        columns = np.column_stack([problem.design[:, 1:], scores])
        if (collinear := np.array([*problem.terms[1:], *names])[collinear_columns(columns)]).size:
            raise InputError(
                f"once scored, {listing(collinear)} are collinear: one follows exactly from the rest. Remove one."
            )

    def fit(self, problem: Problem, ctx: Context) -> xr.Dataset:
        scoring = self._scoring(problem)
        scores = scoring(problem.feature_matrix)
        model = fit_outcome_model(problem.outcome.values, problem.design, scores)
        collinearity = diagnose(scores, problem.design[:, 1:], model.change(np.eye(scores.shape[1])))
        names = np.array(problem.feature_names)
        if scoring.cuts is not None and (short := names[count_levels(scores) < len(scoring.levels)]).size:
            ctx.warn(
                f"Fewer than {len(scoring.levels)} different scores occur for {listing(short)}, "
                "so psi extrapolates their effects."
            )
        if collinearity.unstable.any():
            ctx.warn(_unstable_warning(collinearity, problem.feature_names))
        return labelled(problem, scoring, model, collinearity)

    def findings(self, result: xr.DataTree) -> Iterator[str]:
        step = "quantile" if self.q else "score" if self.breaks else "unit"
        yield (
            f"Raising every feature by one {step} changes the outcome by psi = "
            f"{interval_text(result.to_dataset(), 'psi')}, p = {float(result['psi_p']):.2g}."
        )

    def plots(self, result: xr.DataTree) -> Iterator[Plot]:
        yield from plots.all_plots(result.to_dataset())

    def _scoring(self, problem: Problem) -> Scoring:
        if isinstance(self.breaks, dict):
            return Scoring.by_cuts(_cuts_by_feature(self.breaks, problem.feature_names))
        if self.breaks is not None:
            return Scoring.by_cuts(np.tile(self.breaks, (len(problem.features), 1)))
        if self.q is None:
            return Scoring.unscored(problem.feature_matrix)
        return Scoring.by_quantiles(problem.feature_matrix, self.q)


def _cuts_by_feature(breaks: Mapping[str, list[float]], features: list[str]) -> Floats:
    if unknown := [name for name in breaks if name not in features]:
        raise InputError(f"{listing(unknown)} is not a feature. The features are {listing(features)}.", "breaks")
    if absent := [name for name in features if name not in breaks]:
        raise InputError(f"there are no cuts for {listing(absent)}. Give every feature a list.", "breaks")
    if len({len(cuts) for cuts in breaks.values()}) > 1:
        raise InputError("the lists differ in length. Give every feature the same number of cuts.", "breaks")
    return np.array([breaks[name] for name in features])


def _unstable_warning(collinearity: Collinearity, names: list[str]) -> str:
    def with_partner(feature: int) -> str:
        partner = collinearity.closest_partner(feature)
        if partner == feature:
            return names[feature]
        return f"{names[feature]} (r = {collinearity.correlation[feature, partner]:.2f} with {names[partner]})"

    unstable = listing(map(with_partner, np.flatnonzero(collinearity.unstable).tolist()))
    return f"Collinearity makes these weights and signs unstable: {unstable}. Their sum, psi, is not harmed."
