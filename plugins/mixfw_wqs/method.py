"""The method `wqs`."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
import xarray as xr
from pydantic import Discriminator, Field, StrictBool, Tag, ValidationInfo, field_validator, model_validator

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
from mixfw_wqs import cautions, checks, findings, plots, wording
from mixfw_wqs.diagnostics import Description, opposed_features
from mixfw_wqs.ensemble import Ensemble
from mixfw_wqs.holdout import Average, Holdout, Split
from mixfw_wqs.labels import DIRECTIONS, INDEX, Labeller, with_evidence, with_pooled_support
from mixfw_wqs.model import Model, as_factor
from mixfw_wqs.options import SIGNS, HoldoutMethod
from mixfw_wqs.permutation import PermutationTest, one_sided_p
from mixfw_wqs.sample import Sample
from mixfw_wqs.screening import combined, feature_z
from mixfw_wqs.splits import Splitter
from mixfw_wqs.validation import LEVEL, Validation, ZeroModel

DEFAULT_PERMUTATIONS = 999

Direction = Annotated[
    Annotated[Literal["both", "positive", "negative"], Tag("one for all")]
    | Annotated[dict[str, Literal["positive", "negative"]], Tag("by level")],
    Discriminator(lambda given: "by level" if isinstance(given, Mapping) else "one for all"),
]


class Wqs(HoldoutMethod):
    """Weighted quantile sum regression: learns an index of the features on some rows and tests it on the rest."""

    use = "wqs"
    drafted_for: ClassVar = {"exposures": {}}
    citations = wording.WQS_CITATIONS

    direction: Direction = "both"
    """The index's direction; both fits two indices in one model. A multinomial outcome may map each level to one."""
    average: Average = "mean"
    """How the weights and coefficients are averaged over splits."""
    constrain: bool = True
    """With one direction, false keeps a fit only where that direction fits better than the other."""
    subset: StrictBool | Annotated[int, Field(ge=2)] | None = None
    """Fit random subsets of this many features in place of resampled rows; true is the root of their number."""
    penalty: float = Field(default=0, ge=0, lt=1)
    """A lasso penalty in each fit, as a share of the smallest that would leave no feature in it."""
    modifier: str | None = None
    """A column that changes the index's slope, but not its weights. Needs one direction."""
    stratify: str | None = None
    """A categorical column, each of whose levels gets its own weights and slope."""
    zeros: Literal["inflated"] | None = None
    """Give counts a logistic model of added zeros, in the validation fit."""
    zero_model: ZeroModel | None = Field(default=None, validate_default=True)
    """What the added zeros depend on. Default: full, which is the covariates and the index."""
    robust: bool = False
    """Sandwich standard errors, which weights and clusters always get."""
    permutations: Annotated[int, Field(ge=1, le=1_000_000)] | None = Field(default=None, validate_default=True)
    """With `split: 1`, which holds no rows out, the size of the permutation test. Default: 999."""

    @field_validator("zero_model")
    @classmethod
    def _default_zero_model(cls, given: ZeroModel | None, info: ValidationInfo) -> ZeroModel | None:
        if given and not info.data.get("zeros"):
            raise ValueError("`zero_model` needs `zeros: inflated`. Add that, or remove this.")
        return given or ("full" if info.data.get("zeros") else None)

    @field_validator("permutations")
    @classmethod
    def _default_permutations(cls, given: int | None, info: ValidationInfo) -> int | None:
        if given and info.data.get("split") != 1:
            raise ValueError(
                "`permutations` needs `split: 1`; a holdout has a test of its own. Set it, or remove this."
            )
        return given or (DEFAULT_PERMUTATIONS if info.data.get("split") == 1 else None)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.modifier and self.stratify:
            raise ValueError("`modifier` shares the weights and `stratify` does not. Remove one of them.")
        one_sided = {
            "`constrain: false`": not self.constrain,
            "`modifier`": self.modifier,
            "`split: 1`, with its `permutations`,": self.split == 1,
        }
        if self.direction == "both" and (option := next(filter(one_sided.get, one_sided), None)):
            raise ValueError(f"{option} needs one direction, not both. Set `direction` to positive or negative.")
        if self.subset and not self.bootstrap:
            raise ValueError("`subset` needs many fits to cover the features. Raise `bootstrap` above 0.")
        return self

    def capabilities(self) -> Capabilities:
        families = tuple(name for name, family in FAMILIES.items() if not family.has_time)
        return Capabilities("weight", families, honours=("weights", "offset", "cluster"), scores_quantiles=bool(self.q))

    def inputs(self) -> Mapping[str, Wanted]:
        return {**super().inputs(), **named_columns(modifier=self.modifier, stratify=self.stratify)}

    def check(self, problem: Problem) -> None:
        self._check_family(problem)
        model = self._model(problem)
        checks.check_features(model)
        distinct = len(model.sample.distinct)
        in_fit = self._holdout(model).ensemble.subset or distinct
        if in_fit > distinct:
            raise InputError(f"only {distinct} features have different scores. Use a smaller subset.", "subset")
        remedy = "Use `subset` to fit a few features at a time, raise `split`, or use fewer columns."
        for training in checks.example_splits(self._splitters(problem, model.by)):
            if problem.cluster:
                checks.check_clusters(problem.cluster, training)
            checks.check_split(model, training, training if self.split == 1 else ~training, in_fit, remedy)

    def fit(self, problem: Problem, ctx: Context) -> xr.Dataset:
        model = self._model(problem)
        holdout, sample, splitters = self._holdout(model), model.sample, self._splitters(problem, model.by)
        splits = ctx.map("splits", partial(_fit_split, holdout, sample), splitters)
        warnings = [*cautions.about_splits(model, holdout, splits), *cautions.about_scores(model)]
        labeller = Labeller(model, holdout, splits, self.average)
        result = labeller.dataset(with_joint=not problem.categories and not self.zeros)
        if description := Description.of(holdout.validation, sample, labeller.weight):
            result.update(labeller.described(description))
        if self.direction != "both":
            opposed = opposed_features(sample, holdout.ensemble.signs, holdout.validation.robust or bool(self.zeros))
            if opposed is not None:
                result["opposed"] = variable("feature", opposed, "clearly acts against the index's direction")
        if self.permutations:
            result.update(self._permutation_test(PermutationTest.of(holdout, sample), splits[0], labeller, ctx))
        for message in (*cautions.about_result(result, "Use `direction: both`."), *warnings):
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
        for message in cautions.about_splits(model, holdout, splits):
            ctx.warn(message)
        if by and self.stratify:
            by = as_factor(by, like=self._by(training))
        return holdout.predict(splits, model.new_sample(held_out, by), self.average)

    def methods_text(self, problem: Problem) -> str:
        return " ".join(wording.of_wqs(self, problem))

    def findings(self, result: xr.DataTree) -> Iterator[str]:
        return findings.of_wqs(result.to_dataset(), self._step, self.modifier, self.stratify)

    def plots(self, result: xr.DataTree) -> Iterator[Plot]:
        return plots.of_wqs(result.to_dataset())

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
        checks.check_by(problem, by, option)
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
            "supported": variable((), np.any(p < LEVEL), "whether the permutation test finds an effect"),
            "statistic": variable("stratum", observed, f"the index's {statistic}, in its direction"),
            "permuted_statistic": variable(("permutation", "stratum"), permuted, "statistic in one permutation"),
        }
        return labeller.labelled(variables)

    def _about_errors(
        self, problem: Problem, result: xr.Dataset, holdout: Holdout, splitters: Sequence[Splitter]
    ) -> Iterator[str]:
        if "dispersion" in result and not holdout.validation.robust:
            remedy = "Set `robust: true`, or use the family negative_binomial."
            yield from cautions.about_dispersion(float(result["dispersion"]), remedy)
        if cluster := problem.cluster:
            examples = checks.example_splits(splitters)
            if any(problem.sampling.count_divided(training.astype(int)) for training in examples):
                yield f"`split` puts rows of one {cluster.name} on both sides, so the slope's test is too optimistic."
            if (count := min(len(np.unique(cluster.values[~rows])) for rows in examples)) < cautions.FEW_CLUSTERS:
                yield f"The standard errors rest on only {count} clusters of {cluster.name} in a split, and may be off."


def _fit_split(holdout: Holdout, sample: Sample, splitter: Splitter, ctx: Context) -> Split:
    rng = ctx.rng()
    return holdout.fit(sample, splitter.draw(rng), rng)


def _permute(test: PermutationTest, _: int, ctx: Context) -> Floats:
    return test.permuted_statistic(ctx.rng())
