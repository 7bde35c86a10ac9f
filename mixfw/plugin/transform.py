"""Transforms of columns."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field

from mixfw.numerics.arrays import Bools, Floats
from mixfw.plugin.blocks import Block
from mixfw.plugin.options import Names, Plugin


class Inverse(NamedTuple):
    """What undoes a rising transform: `times * base**y + plus`, or without a base `times * y**power + plus`."""

    base: float | None = None
    power: float = 1
    times: float = 1
    plus: float = 0

    def __call__(self, values: Floats) -> Floats:
        return self.times * (self.base**values if self.base else values**self.power) + self.plus


class Unit(NamedTuple):
    """What a rise of 1 in a transformed column is, in words: a `step` `of` some function of the column."""

    step: str = "unit"
    of: str = ""
    """Such as `the natural logarithm`. Empty for the column itself."""
    inverses: tuple[Inverse, ...] = ()
    """Of the last transforms that have one, from the last back."""
    undone: str = ""
    """What `undo` gives, such as `the ratio to creatinine`. Empty for the column itself."""

    def undo(self, values: Floats) -> Floats:
        """Transformed values in the column's own units, or as near to those as the transforms allow."""
        for inverse in self.inverses:
            values = inverse(values)
        return values

    def through(self, function: str) -> "Unit":
        """One unit of a further function, such as `the square root`."""
        return Unit(of=f"{function} of {self.of}" if self.of else function)

    def __str__(self) -> str:
        return f"{self.step} of {self.of}" if self.of else self.step


class Transform(Plugin):
    """A function of each of some columns, whose constants are learnt on the fitted rows and kept for new ones.

    A transform must name itself in `use`, and define `learn` and `remedy`.
    """

    columns: Annotated[Names, Field(min_length=1)] | None = None
    """Names, globs or ranges. Default: the features."""

    def inputs(self) -> Mapping[str, str]:
        """The column that each option names. The learnt function gets their values as keywords."""
        return {}

    def with_inputs(self, names: Mapping[str, str]) -> Self:
        """With the columns of `inputs` called by these names."""
        return self.model_copy(update=names)

    @abstractmethod
    def learn(self, values: Floats) -> Callable[..., Floats]:
        """The function for one column, with any constants taken from `values`."""

    @abstractmethod
    def remedy(self) -> str:
        """What to tell a user whose value it turns into no finite number."""

    def methods_text(self) -> str:
        """What was done to its columns, as it follows "Values of lead and mercury were"."""
        return f"transformed by {self.use}"

    def unit_after(self, before: Unit) -> Unit:
        """What a rise of 1 in its result is, given what it was in its input. Effects are reported per that."""
        return before.through(f"the {self.use}")

    def inverse(self, values: Floats) -> Inverse | None:
        """What undoes `learn(values)`, if anything does. Tables and figures then show the column's own units."""
        return None


class MatrixTransform(Transform):
    """A function of all the features at once, such as one that scales each row by its total. It may drop features.

    It must name itself in `use`, and define `apply` and `remedy`, which here says why features were dropped. It is
    applied once, to all the rows used, and before any transform of single features.
    """

    @abstractmethod
    def apply(self, features: Block, design: Floats) -> Block:
        """The features to analyse. `design` (row, term) holds an intercept and the outcome, for the groups' sizes."""

    def learn(self, values: Floats) -> Callable[..., Floats]:
        raise NotImplementedError(f"{self.use} is no function of a single column.")


class FillsNonDetects(Transform):
    """Lets its columns hold cells such as `<0.05` and `<LOD`, and the core counts the non-detects.

    Such a cell is NaN among the values. The learnt function also gets `limits`: what each cell states, else NaN.
    It gives each non-detect a substitute. The columns under `inputs` may have gaps, which are NaN.
    """

    substitute: ClassVar[str] = "a fixed value"
    """What the learnt function sets a non-detect to, in words."""

    def is_under_limit(self, values: Floats, **inputs: Floats) -> Bools:
        """Which of a column's values, before the transform, count as non-detects."""
        return np.isnan(values)

    def flagged(self, **inputs: Floats) -> Bools | bool:
        """The rows that `inputs` alone mark as non-detects. An empty cell is no gap there."""
        return False

    def stated_limits(self, limits: Floats, **inputs: Floats) -> Floats:
        """Each row's limit, given those that the cells state. It is NaN where none is known."""
        return limits

    def wants_regression(self) -> bool:
        """Whether the core is to replace the substitutes by expected values from a censored regression."""
        return False

    def unit_after(self, before: Unit) -> Unit:
        return before


def unit_after(steps: Iterable[tuple[Transform, Inverse | None]]) -> Unit:
    """The unit of a column that went through these transforms in turn, each with its inverse for that column."""
    unit = Unit()
    for transform, inverse in steps:
        after = transform.unit_after(unit)
        if inverse:
            unit = after._replace(inverses=(inverse, *unit.inverses), undone=unit.undone)
        else:
            unit = after._replace(inverses=(), undone=str(after).removeprefix("unit").removeprefix(" of "))
    return unit
