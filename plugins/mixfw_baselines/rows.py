"""A problem without its features, as arrays."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw.numerics.families import Family
from mixfw.numerics.regressions import family_named
from mixfw.numerics.sampling import Sampling
from mixfw.plugin import Problem


@dataclass(frozen=True)
class Rows:
    family: Family | None
    """None for survival."""
    outcome: Floats
    event: Floats
    offset: Floats
    design: Floats
    """The intercept and the covariates."""
    terms: list[str]
    sampling: Sampling

    @classmethod
    def of(cls, problem: Problem) -> Self:
        weights, cluster = (column.values if column else None for column in (problem.weights, problem.cluster))
        return cls(
            family_named(problem.family, len(problem.outcome.levels or ())),
            problem.outcome.values,
            problem.event.values if problem.event else np.ones(problem.n_rows),
            problem.offset.values if problem.offset else np.zeros(problem.n_rows),
            problem.design,
            problem.terms,
            Sampling.of(problem.n_rows, weights, cluster, problem.strata),
        )

    @property
    def weights(self) -> Floats:
        return self.sampling.weights
