"""The method `wqs`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar

import numpy as np
import xarray as xr

from mixfw.numerics.arrays import Floats, Ints
from mixfw.plugin import FAMILIES, Capabilities, Column, Context, InputError, Plot, Problem, joint_effect, listing
from mixfw.plugin.helpers import named_columns, score_test
from mixfw.plugin.method import Wanted
from mixfw.plugin.problem import DESIGN_KEYS
from mixfw.plugin.tables import EstimateTable
from mixfw_wqs import plots, results, tables, text
from mixfw_wqs.method.shared import (
    HoldoutMethod,
    check_features,
    check_named_column,
    check_split,
    fit_splits,
    with_generator,
)
from mixfw_wqs.model.ensemble import WeightEnsemble
from mixfw_wqs.model.holdout import Holdout, PermutationTest, PooledIndices, example_splits
from mixfw_wqs.model.sample import ScoredProblem, as_factor
from mixfw_wqs.model.validation import ValidationModel, describe, opposed_features
from mixfw_wqs.options import SIGNS, WqsOptions


class Wqs(WqsOptions, HoldoutMethod):
    """Weighted quantile sum regression: learns an index of the features on some rows and tests it on the rest."""

    use = "wqs"
    drafted_for: ClassVar = {"exposures": {}}
    citations = text.WQS_CITATIONS

    def capabilities(self) -> Capabilities:
        return Capabilities(
            "weight", tuple(FAMILIES), honours=DESIGN_KEYS, scores_quantiles=bool(self.q), scope=self.scope()
        )

    def inputs(self) -> Mapping[str, Wanted]:
        return {**super().inputs(), **named_columns(modifier=self.modifier, stratify=self.stratify)}

    def sought_direction(self) -> str:
        stated = set(self.direction.values()) if isinstance(self.direction, dict) else {self.direction}
        return stated.pop() if len(stated) == 1 else "both"

    def as_tested(self, problem: Problem) -> Problem:
        by = _modifier_or_strata(problem)
        if by is None or by.name in (column.name for column in problem.covariates):
            return problem
        return replace(problem, covariates=(*problem.covariates, by))

    def tested_parts(self, problem: Problem) -> Sequence[Problem]:
        if not self.stratify:
            return ()
        strata = problem.inputs["stratify"][0].values
        return [problem.subset(np.flatnonzero(strata == level)) for level in np.unique(strata)]

    def tested_text(self) -> str:
        return text.TESTED_IN_STRATA if self.stratify else ""

    def check(self, problem: Problem) -> None:
        self._check_family(problem)
        scored = self._scored(problem)
        check_features(scored)
        distinct = len(scored.sample.distinct)
        in_fit = self._holdout(scored).ensemble.subset or distinct
        if in_fit > distinct:
            raise InputError(f"only {distinct} features have different scores. Use a smaller subset.", "subset")
        remedy = "Use `subset` to fit a few features at a time, raise `split`, or use fewer columns."
        for training in example_splits(self._splitters(problem, scored.by)):
            check_split(scored, training, training if self.split == 1 else ~training, in_fit, remedy)

    def fit(self, problem: Problem, ctx: Context) -> xr.Dataset:
        scored = self._scored(problem)
        sample, holdout, splitters = scored.sample, self._holdout(scored), self._splitters(problem, scored.by)
        splits = fit_splits(partial(holdout.fit, sample), splitters, ctx)
        warnings = [*text.about_splits(scored, holdout, splits), *text.about_scores(scored)]
        pooled = PooledIndices(sample, holdout.ensemble, splits, self.average)
        further: dict[str, xr.Variable] = {}
        if not problem.categories and not self.zeros:
            further |= joint_effect(pooled.joint(scored.joint_steps()), problem.family.scale)
        if described := describe(holdout.validation, sample, pooled.weight):
            further |= results.descriptive_variables(scored, described, holdout.ensemble.present)
        if self.direction != "both":
            opposed = opposed_features(sample, holdout.ensemble.signs, robust=self.robust or bool(self.zeros))
            further |= results.opposed_variable(opposed)
        if self.permutations:
            test = PermutationTest(holdout, sample)
            task = partial(with_generator, PermutationTest.permuted_statistic)
            permuted = np.array(ctx.map("permutations", task, [test] * self.permutations))
            if failed := np.isnan(permuted).any(axis=1).sum():
                ctx.warn(f"The fit failed in {failed} permutations, which count against the index.")
            statistic = "t" if test.is_studentised else "slope"
            further |= results.permutation_variables(test.statistic(splits[0]), permuted, statistic)
        if not (self.robust or problem.sampling.robust):
            warnings += text.about_dispersion(described)
        if problem.cluster:
            warnings += text.about_clusters(problem.cluster.name, problem.sampling, example_splits(splitters))
        result = results.holdout_result(scored, pooled, self.zero_model, further)
        for message in (*text.about_result(result, "Use `direction: both`."), *warnings):
            ctx.warn(message)
        return results.with_evidence(result, problem)

    def redrawn_score(self, problem: Problem, feature: int, ctx: Context) -> Callable[[Ints], float]:
        return score_test(
            self.as_tested(problem), feature, SIGNS[self.sought_direction()], _modifier_or_strata(problem)
        )

    def predict_held_out(self, training: Problem, held_out: Problem, ctx: Context) -> Floats | None:
        if not training.family.predictable or training.matched:
            return None
        scored, by = self._scored(training), _modifier_or_strata(held_out)
        holdout, splitters = self._holdout(scored), self._splitters(training, scored.by)
        splits = fit_splits(partial(holdout.fit, scored.sample), splitters, ctx)
        for message in text.about_splits(scored, holdout, splits):
            ctx.warn(message)
        if by and self.stratify:
            by = as_factor(by, like=_modifier_or_strata(training))
        predictions = holdout.predict(splits, scored.sample_of(held_out, by))
        return np.mean(predictions, axis=0) if self.average == "mean" else np.median(predictions, axis=0)

    def methods_text(self, problem: Problem) -> str:
        is_approximate = self._holdout(self._scored(problem)).ensemble.approximate
        return " ".join(text.wqs_methods(self, problem, is_approximate))

    def findings(self, result: xr.DataTree) -> Iterator[str]:
        return text.wqs_findings(self, result.to_dataset())

    def plots(self, result: xr.DataTree) -> Iterator[Plot]:
        return plots.wqs_plots(result.to_dataset())

    def paper_tables(self, result: xr.Dataset) -> Iterator[EstimateTable]:
        yield tables.wqs_table(self, result)

    def _check_family(self, problem: Problem) -> None:
        if self.zeros and not problem.family.is_count:
            raise InputError(
                f"`zeros` is for counts, not the family {problem.family}. "
                "State `family: poisson` or `negative_binomial` under `data`, or remove it.",
                "zeros",
            )
        if self.zeros and problem.outcome.values.all():
            raise InputError(f"{problem.outcome.name} has no zeros. Remove `zeros`.", "zeros")
        if problem.categories and self.modifier:
            raise InputError("a multinomial outcome takes no `modifier`. Use `stratify`, or remove it.", "modifier")
        if self.zeros and problem.matched:
            raise InputError("matched sets have no model of added zeros. Remove `zeros`.", "zeros")
        barriers = {
            "`data.weights`": problem.weights,
            "`data.cluster`": problem.cluster,
            "`data.strata`": problem.strata,
            "`data.matched`": problem.matched,
            "a multinomial outcome": problem.categories,
        }
        for barrier, is_present in barriers.items():
            if self.split == 1 and is_present:
                message = f"the permutation test of `split: 1` cannot take {barrier}. Hold some rows out."
                raise InputError(message, "split")

    def _scored(self, problem: Problem) -> ScoredProblem:
        if by := _modifier_or_strata(problem):
            check_named_column(problem, by, "stratify" if self.stratify else "modifier")
        if by and self.stratify:
            by = as_factor(by)
            if by.levels is None:
                remedy = "List it under `data.categorical`, or make it the `modifier`."
                raise InputError(f"{by.name} is not categorical. {remedy}", "stratify")
        return ScoredProblem(problem, self.q, by, stratified=bool(self.stratify))

    def _holdout(self, scored: ScoredProblem) -> Holdout:
        subset = max(2, round(len(scored.sample.distinct) ** 0.5)) if self.subset is True else self.subset or None
        signs = self._signs(scored.problem)
        resamples_scores = bool(self.q and self.bootstrap and not subset)
        approximate = self.approximate and resamples_scores and scored.sample.is_large
        ensemble = WeightEnsemble(signs, self.bootstrap, self.signal, subset, self.penalty, self.constrain, approximate)
        names = scored.column_names([results.DIRECTIONS[sign] for sign in ensemble.directions])
        return Holdout(ensemble, ValidationModel(names, self.zero_model, self.robust))

    def _signs(self, problem: Problem) -> tuple[int, ...]:
        if isinstance(self.direction, str):
            return (SIGNS[self.direction],) * max(1, len(problem.categories))
        if not problem.categories:
            raise InputError("only a multinomial outcome has a direction for each level. Name one.", "direction")
        reference, *levels = problem.outcome.levels or ()
        if set(self.direction) != set(levels):
            raise InputError(
                f"give a direction for each of the levels {listing(levels)}, which are compared with {reference}, "
                f"and not for {listing(self.direction) or 'none'}.",
                "direction",
            )
        return tuple(SIGNS[self.direction[level]] for level in levels)


def _modifier_or_strata(problem: Problem) -> Column | None:
    columns = problem.inputs.get("stratify") or problem.inputs.get("modifier")
    return columns[0] if columns else None
