"""The method's options, refusals and warnings."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Annotated, Literal, Self

import numpy as np
import xarray as xr
from pydantic import Field, StrictBool, StrictStr, model_validator

from mixfw.numerics.arrays import Bools
from mixfw.plugin import (
    Capabilities,
    Context,
    File,
    FitError,
    InputError,
    Method,
    Plot,
    Problem,
    SameRows,
    interval_text,
    listing,
    variable,
)
from mixfw_wqs import plots
from mixfw_wqs.ensemble import Ensemble, Signal
from mixfw_wqs.holdout import Sample, Split, fit_split, opposed_features
from mixfw_wqs.labels import labelled
from mixfw_wqs.scoring import Scoring

SIGNS = {"both": (1, -1), "positive": (1,), "negative": (-1,)}
DEFAULT_REPEATS = 100


class Wqs(Method):
    """Weighted quantile sum regression: learns an index of the features on some rows and tests it on the rest."""

    use = "wqs"

    direction: Literal["both", "positive", "negative"] = "both"
    """The index's direction; both fits a positive and a negative index in one model."""
    q: Annotated[int, Field(ge=2, le=1000)] | None = 4
    """The number of quantile groups; null leaves the features as they are."""
    split: Annotated[float, Field(gt=0, lt=1)] | StrictStr | Annotated[list[str], Field(min_length=1)] | File = 0.4
    """The share of rows that trains; or 0/1 columns (1 trains); or {path: FILE} of such columns."""
    repeats: Annotated[int, Field(ge=1, le=100_000)] | None = None
    """The number of random splits. Default: 100."""
    bootstrap: int = Field(default=100, ge=0, le=1_000_000)
    """Fits per split; 0 is one fit to the training rows as they are."""
    signal: Signal = "t2"
    """What weighs each fit: its t squared, |t|, |t| cubed, exp|t| - 1, or nothing."""
    constrain: bool = True
    """With one direction, false keeps a fit only where that direction fits better than the other."""
    subset: StrictBool | Annotated[int, Field(ge=2)] | None = None
    """Fit random subsets of this many features in place of resampled rows; true is the root of their number."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.constrain and self.direction == "both":
            raise ValueError("`constrain: false` needs one direction. Set `direction` to positive or negative.")
        if self.subset and not self.bootstrap:
            raise ValueError("`subset` needs many fits to cover the features. Raise `bootstrap` above 0.")
        return self

    def capabilities(self) -> Capabilities:
        return Capabilities("weight")

    def default_rule(self) -> str:
        return "equal_weight"

    def inputs(self) -> Mapping[str, Sequence[str] | SameRows]:
        if isinstance(self.split, float):
            return {}
        if isinstance(self.split, File):
            return {"split": SameRows(self.split)}
        return {"split": [self.split] if isinstance(self.split, str) else self.split}

    def check(self, problem: Problem) -> None:
        sample = self._sample(problem)[1]
        distinct = len(np.unique(sample.twin))
        if distinct < 2:
            raise InputError(
                f"an index needs two or more features with different scores, not only {listing(problem.feature_names)}."
            )
        in_fit = self._subset_size(sample) or distinct
        if in_fit > distinct:
            raise InputError(f"only {distinct} features have different scores. Use a smaller subset.", "subset")
        sizes = [self._training_size(problem) if rows is None else int(rows.sum()) for rows in self._splits(problem)]
        if (coefficients := len(problem.terms) + in_fit) > min(sizes) / 2:
            raise InputError(
                f"each fit has {coefficients} coefficients, more than half of its {min(sizes)} training rows. "
                "Use `subset` to fit a few features at a time, raise `split`, or use fewer columns."
            )
        if (left := problem.n_rows - max(sizes)) < len(problem.terms) + 5:
            raise InputError(f"only {left} rows are left to estimate the slope. Train on fewer rows.", "split")

    def fit(self, problem: Problem, ctx: Context) -> xr.Dataset:
        scoring, sample = self._sample(problem)
        signs = SIGNS[self.direction]
        ensemble = Ensemble(signs, self.bootstrap, self._subset_size(sample), self.signal, self.constrain)
        task = partial(_fit_split, sample, ensemble, self._training_size(problem))
        splits = ctx.map("splits", task, self._splits(problem))
        if any(np.isnan(split.coef[-len(signs) :]).any() for split in splits):
            raise FitError(
                "in some split the index is constant, or collinear with the covariates, on the validation rows. "
                "Remove features that barely vary or that restate a covariate."
            )
        result = labelled(problem, scoring, signs, splits)
        if len(signs) == 1 and (opposed := opposed_features(sample, signs[0])) is not None:
            result["opposed"] = variable("feature", opposed, "clearly acts against the index's direction")
        for message in _warnings(result, sample):
            ctx.warn(message)
        return result

    def findings(self, result: xr.DataTree) -> Iterator[str]:
        found = result.to_dataset()
        step = "quantile" if self.q else "unit"
        yield (
            f"Raising every feature by one {step} changes the outcome by {interval_text(found, 'beta_total')}, "
            f"p = {float(found['beta_total_p']):.2g}."
        )
        if self.direction == "both":
            up, down = (interval_text(found.sel(direction=side), "beta") for side in ("positive", "negative"))
            yield f"The positive index has the slope {up}, and the negative index {down}."
        else:
            yield f"The index was sought in the {self.direction} direction only."

    def plots(self, result: xr.DataTree) -> Iterator[Plot]:
        yield plots.weights(result.to_dataset())

    def _sample(self, problem: Problem) -> tuple[Scoring, Sample]:
        scoring = Scoring.of(problem.feature_matrix, self.q)
        return scoring, Sample(problem.outcome.values, problem.design, scoring(problem.feature_matrix))

    def _subset_size(self, sample: Sample) -> int | None:
        return max(2, round(sample.scores.shape[1] ** 0.5)) if self.subset is True else self.subset or None

    def _training_size(self, problem: Problem) -> int:
        return round(self.split * problem.n_rows) if isinstance(self.split, float) else 0

    def _splits(self, problem: Problem) -> list[Bools | None]:
        """Each split's training rows, or None where they are to be drawn."""
        if isinstance(self.split, float):
            return [None] * (self.repeats or DEFAULT_REPEATS)
        columns = problem.inputs["split"]
        if self.repeats not in (None, len(columns)):
            raise InputError(f"`split` gives {len(columns)} split(s) of its own. Remove `repeats`.", "repeats")
        for column in columns:
            if (column.levels or np.unique(column.values).tolist()) not in (("0", "1"), [0, 1]):
                raise InputError(
                    f"the column {column.name} must hold 1 for training rows and 0 for the others.", "split"
                )
        return [column.values == 1 for column in columns]


def _fit_split(sample: Sample, ensemble: Ensemble, size: int, training: Bools | None, ctx: Context) -> Split:
    rng = ctx.rng()
    if training is None:
        training = rng.permutation(len(sample.outcome)) < size
    return fit_split(sample, ensemble, training, rng)


def _warnings(result: xr.Dataset, sample: Sample) -> Iterator[str]:
    names = result["feature"].values
    if not result["supported"]:
        yield "No index has a clear effect in its direction, so the weights mean nothing."
    if "opposed" in result and result["opposed"].any():
        yield (
            f"These features act against the index's direction, which biases it: {listing(names[result['opposed']])}. "
            "Use `direction: both`."
        )
    if "breaks" in result and (tied := names[result["n_levels"] <= result.sizes["cut"]]).size:
        yield f"Tied values leave some quantile groups empty for {listing(tied)}."
    if "breaks" not in result and (sd := sample.scores.std(axis=0)).max() > 2 * sd.min():
        yield "The features' spreads differ more than twofold, so their weights do not compare. Scale them, or set `q`."
    if (twins := names[np.bincount(sample.twin)[sample.twin] > 1]).size:
        yield f"Features with identical scores share their weight equally: {listing(twins)}."
    if (absent := result["term"].values[result["coef"].isnull()]).size:
        yield f"No split's validation rows could estimate the coefficient of {listing(absent)}."
