"""What the three methods share: their scores, and for `wqs` and `lwqs` the splits."""

from collections.abc import Mapping, Sequence
from typing import Annotated

import numpy as np
from pydantic import Field, StrictStr, ValidationInfo, field_validator

from mixfw.plugin import Column, File, InputError, Method, Problem, SameRows
from mixfw.plugin.method import Wanted
from mixfw_wqs.ensemble import Signal
from mixfw_wqs.splits import GivenSplit, RandomSplit, Splitter

SIGNS = {"both": 0, "either": 0, "positive": 1, "negative": -1}
DEFAULT_REPEATS = 100


class IndexMethod(Method):
    q: Annotated[int, Field(ge=2, le=1000)] | None = 4
    """The number of quantile groups; null leaves the features as they are."""

    def default_rule(self) -> str:
        return "equal_weight"

    def rough_text(self) -> str:
        return "not the weight, but the feature's z in the index's direction, from one constrained fit to all rows"

    @property
    def _step(self) -> str:
        return "quantile" if self.q else "unit"


class HoldoutMethod(IndexMethod):
    split: Annotated[float, Field(gt=0, le=1)] | StrictStr | Annotated[list[str], Field(min_length=1)] | File = 0.4
    """The share of rows that trains; or 0/1 columns (1 trains); or {path: FILE} of such columns."""
    repeats: Annotated[int, Field(ge=1, le=100_000)] | None = Field(default=None, validate_default=True)
    """The number of random splits. Default: 100. Given columns set their own number."""
    bootstrap: int = Field(default=100, ge=0, le=1_000_000)
    """Fits per split; 0 is one fit to the training rows as they are."""
    signal: Signal = "t2"
    """What weighs each fit: its t squared, |t|, |t| cubed, exp|t| - 1, or nothing."""

    @field_validator("repeats")
    @classmethod
    def _default_repeats(cls, repeats: int | None, info: ValidationInfo) -> int | None:
        split = info.data.get("split")
        if split == 1 and repeats not in (None, 1):
            raise ValueError("with `split: 1` there is no holdout to repeat. Remove `repeats`.")
        return repeats or (None if not isinstance(split, float) else 1 if split == 1 else DEFAULT_REPEATS)

    def inputs(self) -> Mapping[str, Wanted]:
        if isinstance(self.split, float):
            return {}
        if isinstance(self.split, File):
            return {"split": SameRows(self.split)}
        return {"split": [self.split] if isinstance(self.split, str) else self.split}

    def _splitters(self, problem: Problem, by: Column | None = None) -> Sequence[Splitter]:
        """Random splits are balanced on a categorical outcome, and on `by` if it is a factor."""
        if isinstance(self.split, float):
            factors = [column.values for column in (problem.outcome, by) if column and column.levels]
            cells = np.column_stack([np.zeros(problem.n_rows), *factors])
            return [RandomSplit.of(self.split, cells, problem.sampling.units)] * (self.repeats or 1)
        columns = problem.inputs["split"]
        if self.repeats not in (None, len(columns)):
            raise InputError(f"`split` gives {len(columns)} split(s) of its own. Remove `repeats`.", "repeats")
        for column in columns:
            if (column.levels or np.unique(column.values).tolist()) not in (("0", "1"), [0, 1]):
                raise InputError(
                    f"the column {column.name} must hold 1 for training rows and 0 for the others.", "split"
                )
        return [GivenSplit(column.values == 1) for column in columns]
