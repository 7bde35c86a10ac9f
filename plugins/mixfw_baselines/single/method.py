"""`single` as the core sees it: capabilities, checks on the data, and the fit."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar, Self

import numpy as np
import xarray as xr

from mixfw.numerics.arrays import Ints
from mixfw.numerics.quantiles import kept_cuts, useful_cuts
from mixfw.numerics.slopes import OneAtATime, Slopes
from mixfw.plugin import FAMILIES, Capabilities, Context, InputError, Method, Plot, Problem, Variables, variable
from mixfw.plugin.helpers import SCORE_TEST, named_columns, score_test
from mixfw.plugin.modifiers import adjusted_for_modifier, check_modifier, modifier_strata
from mixfw.plugin.problem import DESIGN_KEYS
from mixfw.plugin.tables import EstimateTable
from mixfw_baselines.model import shapes, structure
from mixfw_baselines.model.scan import scan
from mixfw_baselines.single import plots, results, tables, text
from mixfw_baselines.single.options import SingleOptions
from mixfw_baselines.single.results import Shapes
from mixfw_baselines.single.steps import steps_of

FEATURES_PER_TASK = 25
MOST_LEVELS = 50
MANY_FEATURES = 200
"""From here on, fitting each regression in full is worth a shortcut."""


class Single(SingleOptions, Method):
    """One regression for each feature, adjusted for the covariates but not for the other features."""

    use = "single"
    drafted_for: ClassVar = {"exposures": {}, "many features": {}}

    def capabilities(self) -> Capabilities:
        return Capabilities(
            "abs_z",
            tuple(FAMILIES),
            DESIGN_KEYS,
            factor_features=True,
            constant_features=True,
            one_at_a_time=True,
            claim="associated",
        )

    def default_rule(self) -> str:
        return "fdr"

    def inputs(self) -> Mapping[str, Sequence[str]]:
        return named_columns(modifier=self.modifier)

    def as_tested(self, problem: Problem) -> Problem:
        return adjusted_for_modifier(problem)

    def check(self, problem: Problem) -> None:
        check_modifier(problem)
        terms = len(self.as_tested(problem).terms) + max(1, (self.q or 1) - 1, (self.knots or 1) - 1)
        if (parameters := terms * max(1, len(problem.categories))) >= problem.n_rows:
            raise InputError(
                f"each regression has {parameters} coefficients to fit and only {problem.n_rows} rows. "
                "Use fewer covariates."
            )
        for name, levels in problem.features.levels.items():
            if len(levels) > min(MOST_LEVELS, problem.n_rows / 2):
                raise InputError(
                    f"the feature {name} has {len(levels):,} levels, too many to compare. If it holds numbers, list "
                    "its words under `missing`. Otherwise merge levels with `derive`, or remove it from `features`."
                )
        problem.sampling.check()

    def fit(self, problem: Problem, ctx: Context) -> xr.Dataset:
        problem = self.as_tested(problem)
        for caution in problem.cautions(len(problem.terms)):
            ctx.warn(caution)
        add = OneAtATime(problem.regression(), shortcut=len(problem.features) >= MANY_FEATURES)
        slopes, shaped = scan(add, problem.features, ctx), self._all_shapes(problem, ctx)
        slopes, shaped, inflation = self._with_inflation(slopes, shaped, problem, ctx)
        steps = steps_of(problem, self.per)
        result = results.single_result(self, problem, slopes, steps, shaped)
        for message in text.warnings_about(self, problem, slopes, steps, result):
            ctx.warn(message)
        return result.assign(inflation)

    def after_pooling(self, result: xr.Dataset) -> xr.Dataset:
        return results.after_pooling(result)

    def without_extras(self) -> Self:
        return self.model_copy(update={"q": None, "knots": None})

    def redrawn_score(self, problem: Problem, feature: int, ctx: Context) -> Callable[[Ints], float]:
        """Given the other features, as their effects could cancel the feature's."""
        return score_test(self.as_tested(problem), feature)

    def rough_text(self) -> str:
        return SCORE_TEST

    def methods_text(self, problem: Problem) -> str:
        return " ".join(text.sentences(self, problem))

    def findings(self, result: xr.DataTree) -> Iterator[str]:
        return text.findings(self, result.to_dataset())

    def plots(self, result: xr.DataTree) -> Iterator[Plot]:
        return plots.all_plots(self, result.to_dataset())

    def paper_tables(self, result: xr.Dataset) -> Iterator[EstimateTable]:
        return tables.all_tables(self, result)

    def _with_inflation(
        self, slopes: Slopes, shaped: dict[int, Shapes], problem: Problem, ctx: Context
    ) -> tuple[Slopes, dict[int, Shapes], Variables]:
        """For markers: their slopes and shapes after any genomic control, and the inflation factor before it."""
        if not structure.are_markers(problem.features):
            return slopes, shaped, {}
        controlled, factor, is_inflated = structure.controlled(slopes)
        if is_inflated:
            ctx.warn(text.about_inflation(factor, self.genomic_control))
        meaning = "median of the squared z before any genomic control, over its value without any effect"
        found = {"inflation": variable((), factor, meaning, label="Genomic inflation factor")}
        if not (is_inflated and self.genomic_control):
            return slopes, shaped, found
        return controlled, {place: own.widened(factor) for place, own in shaped.items()}, found

    def _all_shapes(self, problem: Problem, ctx: Context) -> dict[int, Shapes]:
        """By the feature's place, for those that need more than a straight line."""
        is_all = self.q or self.knots or self.modifier
        places = [
            place for place, name in enumerate(problem.feature_names) if is_all or name in problem.features.levels
        ]
        if not places:
            return {}
        whole = problem.whole_sample or problem.features
        tasks = [
            replace(problem, features=problem.features.pick(at), whole_sample=whole.pick(at))
            for at in np.array_split(places, -(-len(places) // FEATURES_PER_TASK))
        ]
        found = ctx.map("shapes", partial(_shapes_of_each, self), tasks)
        return dict(zip(places, (own for task in found for own in task), strict=True))


def _shapes_of_each(options: SingleOptions, problem: Problem, ctx: Context) -> list[Shapes]:
    return [_shapes(options, problem, place) for place in range(len(problem.features))]


def _shapes(options: SingleOptions, problem: Problem, place: int) -> Shapes:
    covariates, column, found = problem.regression(), problem.features[place], Shapes()
    counted = np.array(list(results.counted(problem).values()))
    if options.modifier:
        modifier, strata = problem.inputs["modifier"][0].design, modifier_strata(problem).values
        found.modified = shapes.by_modifier(covariates, column.design, modifier, strata)
    if column.levels is not None:
        found.levels, found.hazards = shapes.by_level(covariates, column, counted, problem.family.has_time)
        return found
    feature = problem.features.pick(np.array([place]))
    reference = problem.reference_matrix[:, place]
    if options.q:
        cuts = (kept_cuts if options.ties == "keep" else useful_cuts)(reference[:, None], options.q)
        found.quantiles = shapes.by_quantile(covariates, feature, reference, cuts, counted)
    if options.knots:
        found.spline = shapes.as_spline(covariates, feature, reference, options.knots)
    return found
