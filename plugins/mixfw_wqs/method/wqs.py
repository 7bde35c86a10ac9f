"""The method `wqs`."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import ClassVar

import numpy as np
import xarray as xr

from mixfw.numerics.arrays import Floats
from mixfw.plugin import (
    FAMILIES,
    Capabilities,
    Column,
    Context,
    InputError,
    Plot,
    Problem,
    listing,
    named_columns,
    variable,
)
from mixfw.plugin.method import Wanted
from mixfw_wqs import plots, text
from mixfw_wqs.method.shared import HoldoutMethod, check_by, check_clusters, check_features, check_split, example_splits
from mixfw_wqs.model.ensemble import Ensemble, combined, feature_z
from mixfw_wqs.model.holdout import Holdout, PermutationTest, Split, Splitter, one_sided_p
from mixfw_wqs.model.sample import Model, Sample, as_factor
from mixfw_wqs.model.validation import LEVEL, Description, Validation, opposed_features
from mixfw_wqs.options import SIGNS, WqsOptions
from mixfw_wqs.results import DIRECTIONS, INDEX, Labeller, with_evidence, with_pooled_support


class Wqs(WqsOptions, HoldoutMethod):
    """Weighted quantile sum regression: learns an index of the features on some rows and tests it on the rest."""

    use = "wqs"
    drafted_for: ClassVar = {"exposures": {}}
    citations = text.WQS_CITATIONS

    def capabilities(self) -> Capabilities:
        families = tuple(name for name, family in FAMILIES.items() if not family.has_time)
        return Capabilities("weight", families, honours=("weights", "offset", "cluster"), scores_quantiles=bool(self.q))

    def inputs(self) -> Mapping[str, Wanted]:
        return {**super().inputs(), **named_columns(modifier=self.modifier, stratify=self.stratify)}

    def check(self, problem: Problem) -> None:
        self._check_family(problem)
        model = self._model(problem)
        check_features(model)
        distinct = len(model.sample.distinct)
        in_fit = self._holdout(model).ensemble.subset or distinct
        if in_fit > distinct:
            raise InputError(f"only {distinct} features have different scores. Use a smaller subset.", "subset")
        remedy = "Use `subset` to fit a few features at a time, raise `split`, or use fewer columns."
        for training in example_splits(self._splitters(problem, model.by)):
            if problem.cluster:
                check_clusters(problem.cluster, training)
            check_split(model, training, training if self.split == 1 else ~training, in_fit, remedy)

    def fit(self, problem: Problem, ctx: Context) -> xr.Dataset:
        model = self._model(problem)
        holdout, sample, splitters = self._holdout(model), model.sample, self._splitters(problem, model.by)
        splits = ctx.map("splits", partial(_fit_split, holdout, sample), splitters)
        warnings = [*text.about_splits(model, holdout, splits), *text.about_scores(model)]
        labeller = Labeller(model, holdout, splits, self.average)
        result = labeller.dataset(with_joint=not problem.categories and not self.zeros)
        if description := Description.of(holdout.validation, sample, labeller.weight):
            result.update(labeller.described(description))
        if self.direction != "both":
            opposed = opposed_features(sample, holdout.ensemble.signs, holdout.validation.robust or bool(self.zeros))
            if opposed is not None:
                result["opposed"] = variable(
                    "feature", opposed, "clearly acts against the index's direction", label="Opposed"
                )
        if self.permutations:
            result.update(self._permutation_test(PermutationTest.of(holdout, sample), splits[0], labeller, ctx))
        for message in (*text.about_result(result, "Use `direction: both`."), *warnings):
            ctx.warn(message)
        for message in self._about_errors(problem, result, holdout, splitters):
            ctx.warn(message)
        return with_evidence(result).assign_attrs(family=str(problem.family))

    def after_pooling(self, result: xr.Dataset) -> xr.Dataset:
        return with_pooled_support(result)

    def rough_scores(self, problem: Problem, ctx: Context) -> Floats:
        model = self._model(problem)
        return combined(feature_z(model.sample, [self._signs(model)]))

    def predict_held_out(self, training: Problem, held_out: Problem, ctx: Context) -> Floats | None:
        if not training.family.predictable:
            return None
        model, by = self._model(training), self._by(held_out)
        holdout = self._holdout(model)
        splits = ctx.map("splits", partial(_fit_split, holdout, model.sample), self._splitters(training, model.by))
        for message in text.about_splits(model, holdout, splits):
            ctx.warn(message)
        if by and self.stratify:
            by = as_factor(by, like=self._by(training))
        return holdout.predict(splits, model.new_sample(held_out, by), self.average)

    def methods_text(self, problem: Problem) -> str:
        return " ".join(text.wqs_methods(self, problem))

    def findings(self, result: xr.DataTree) -> Iterator[str]:
        return text.wqs_findings(result.to_dataset(), self._step, self.modifier, self.stratify)

    def plots(self, result: xr.DataTree) -> Iterator[Plot]:
        return plots.wqs_plots(result.to_dataset())

    def _check_family(self, problem: Problem) -> None:
        multinomial = bool(problem.categories)
        if self.zeros and not problem.family.is_count:
            raise InputError(
                f"`zeros` is for counts, not the family {problem.family}. "
                "State `family: poisson` or `negative_binomial` under `data`, or remove it.",
                "zeros",
            )
        if self.zeros and problem.outcome.values.all():
            raise InputError(f"{problem.outcome.name} has no zeros. Remove `zeros`.", "zeros")
        if multinomial and self.modifier:
            raise InputError("a multinomial outcome takes no `modifier`. Use `stratify`, or remove it.", "modifier")
        barriers = {"`data.weights`": problem.weights, "`data.cluster`": problem.cluster}
        barriers["a multinomial outcome"] = problem.outcome if multinomial else None
        if self.split == 1 and (barrier := next(filter(barriers.get, barriers), None)):
            raise InputError(f"the permutation test of `split: 1` cannot take {barrier}. Hold some rows out.", "split")

    def _by(self, problem: Problem) -> Column | None:
        columns = problem.inputs.get("stratify") or problem.inputs.get("modifier")
        return columns[0] if columns else None

    def _model(self, problem: Problem) -> Model:
        if (by := self._by(problem)) is None:
            return Model.of(problem, self.q)
        option = "stratify" if self.stratify else "modifier"
        check_by(problem, by, option)
        if self.stratify and (by := as_factor(by)).levels is None:
            raise InputError(
                f"{by.name} is not categorical. List it under `data.categorical`, or make it the `modifier`.", option
            )
        return Model.of(problem, self.q, by, stratified=bool(self.stratify))

    def _holdout(self, model: Model) -> Holdout:
        problem = model.problem
        subset = max(2, round(len(model.sample.distinct) ** 0.5)) if self.subset is True else self.subset or None
        ensemble = Ensemble(self._signs(model), self.bootstrap, self.signal, subset, self.penalty, self.constrain)
        names = model.column_names([DIRECTIONS[sign] for sign in ensemble.directions])
        robust = self.robust or problem.sampling.robust
        return Holdout(ensemble, Validation(names, self.zero_model, robust))

    def _signs(self, model: Model) -> tuple[int, ...]:
        if isinstance(self.direction, str):
            return (SIGNS[self.direction],) * model.sample.n_categories
        if not model.problem.categories:
            raise InputError("only a multinomial outcome has a direction for each level. Name one.", "direction")
        reference, *levels = model.problem.outcome.levels or ()
        if set(self.direction) != set(levels):
            raise InputError(
                f"give a direction for each of the levels {listing(levels)}, which are compared with {reference}, "
                f"and not for {listing(self.direction) or 'none'}.",
                "direction",
            )
        return tuple(SIGNS[self.direction[level]] for level in levels)

    def _permutation_test(self, test: PermutationTest, split: Split, labeller: Labeller, ctx: Context) -> xr.Dataset:
        observed = test.statistic(split)
        permuted = np.array(ctx.map("permutations", partial(_permute, test), range(self.permutations or 0)))
        if failed := np.isnan(permuted).any(axis=1).sum():
            ctx.warn(f"The fit failed in {failed} permutations, which count against the index.")
        p, meaning = one_sided_p(observed, permuted), "one-sided p-value, by permutation"
        statistic = "slope" if test.sample.linear else "t"
        variables = {
            "beta_p": variable(INDEX, p[None, None], meaning, role="p", of="beta"),
            "beta_total_p": variable("stratum", p, meaning, role="p", of="beta_total"),
            "supported": variable(
                (), np.any(p < LEVEL), "whether the permutation test finds an effect", label="Clear effect"
            ),
            "statistic": variable(
                "stratum", observed, f"the index's {statistic}, in its direction", label="Test statistic"
            ),
            "permuted_statistic": variable(("permutation", "stratum"), permuted, "statistic in one permutation"),
        }
        return labeller.labelled(variables)

    def _about_errors(
        self, problem: Problem, result: xr.Dataset, holdout: Holdout, splitters: Sequence[Splitter]
    ) -> Iterator[str]:
        if "dispersion" in result and not holdout.validation.robust:
            remedy = "Set `robust: true`, or use the family negative_binomial."
            yield from text.about_dispersion(float(result["dispersion"]), remedy)
        if cluster := problem.cluster:
            examples = example_splits(splitters)
            if any(problem.sampling.count_divided(training.astype(int)) for training in examples):
                yield f"`split` puts rows of one {cluster.name} on both sides, so the slope's test is too optimistic."
            if (count := min(len(np.unique(cluster.values[~rows])) for rows in examples)) < text.FEW_CLUSTERS:
                yield f"The standard errors rest on only {count} clusters of {cluster.name} in a split, and may be off."


def _fit_split(holdout: Holdout, sample: Sample, splitter: Splitter, ctx: Context) -> Split:
    rng = ctx.rng()
    return holdout.fit(sample, splitter.draw(rng), rng)


def _permute(test: PermutationTest, _: int, ctx: Context) -> Floats:
    return test.permuted_statistic(ctx.rng())
