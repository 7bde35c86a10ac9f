"""What a method is given: complete, transformed rows as read-only arrays with labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from mixfw.numerics.arrays import Floats

Family = Literal["gaussian", "binomial", "poisson", "negative_binomial", "multinomial", "survival"]
DesignKey = Literal["weights", "offset", "cluster"]


@dataclass(frozen=True)
class Column:
    """Numbers or, with `levels`, a factor whose values index its levels. The first level is the reference."""

    name: str
    values: Floats
    levels: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        self.values.setflags(write=False)

    @property
    def terms(self) -> list[str]:
        """The labels of its columns in a regression."""
        return [self.name] if self.levels is None else [f"{self.name}[{level}]" for level in self.levels[1:]]

    @property
    def design(self) -> Floats:
        if self.levels is None:
            return self.values[:, None]
        return (self.values[:, None] == np.arange(1, len(self.levels))).astype(float)


@dataclass(frozen=True)
class Problem:
    """One outcome and what may explain it.

    A binomial outcome is 0 or 1; a survival outcome is the time, with `event` beside it.
    `rows` labels the rows, and `inputs` holds what the method asked for, by option.
    """

    family: Family
    outcome: Column
    features: tuple[Column, ...]
    covariates: tuple[Column, ...]
    rows: NDArray[Any]
    event: Column | None = None
    weights: Column | None = None
    offset: Column | None = None
    cluster: Column | None = None
    inputs: Mapping[str, tuple[Column, ...]] = field(default_factory=dict)

    @property
    def n_rows(self) -> int:
        return len(self.rows)

    @property
    def feature_names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @cached_property
    def feature_matrix(self) -> Floats:
        """(row, feature)"""
        return _side_by_side([feature.values for feature in self.features])

    @property
    def terms(self) -> list[str]:
        return ["Intercept", *(term for covariate in self.covariates for term in covariate.terms)]

    @cached_property
    def design(self) -> Floats:
        """(row, term): the intercept, then the covariates with their factors as indicators."""
        return _side_by_side([np.ones(self.n_rows), *(covariate.design for covariate in self.covariates)])


def _side_by_side(columns: Sequence[Floats]) -> Floats:
    matrix = np.column_stack(columns)
    matrix.setflags(write=False)
    return matrix
