"""A problem without its features, as arrays."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.cox import Cox
from mixfw.numerics.families import Family
from mixfw.numerics.glm import Glm
from mixfw.numerics.regressions import family_named
from mixfw.numerics.sampling import Sampling
from mixfw.plugin import Problem, sampling_of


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
        return cls(
            family_named(problem.family, len(problem.outcome.levels or ())),
            problem.outcome.values,
            problem.event.values if problem.event else np.ones(problem.n_rows),
            problem.offset.values if problem.offset else np.zeros(problem.n_rows),
            problem.design,
            problem.terms,
            sampling_of(problem),
        )

    @property
    def weights(self) -> Floats:
        return self.sampling.weights

    def take(self, rows: Ints) -> Self:
        return replace(
            self,
            outcome=self.outcome[rows],
            event=self.event[rows],
            offset=self.offset[rows],
            design=self.design[rows],
            sampling=self.sampling.take(rows),
        )

    def glm(self, family: Family) -> Glm:
        """Of the covariates alone."""
        terms = [*self.terms * family.roles.count("mean"), *[family.dispersion_name] * family.roles.count("dispersion")]
        return Glm(family, self.outcome, self.design, offset=self.offset, terms=terms)

    def cox(self, *features: Floats) -> Cox:
        """Of the covariates and any features."""
        design, terms = np.column_stack([self.design[:, 1:], *features]), self.terms[1:] + ["feature"] * len(features)
        return Cox(self.outcome, self.event, design, self.offset, terms)

    def covariates_alone(self) -> Floats:
        """Their coefficients. Raises `NoMaximum` where the covariates separate the outcome."""
        if self.family:
            return self.glm(self.family).fit(self.weights).coef
        return self.cox().fit(self.weights).coef if self.terms[1:] else np.empty(0)
