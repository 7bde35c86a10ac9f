"""The outcome model: its rows, its likelihood, and its predictions with the scores set."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.cox import Cox
from mixfw.numerics.families import Role
from mixfw.numerics.glm import Glm
from mixfw.numerics.sampling import Sampling
from mixfw.plugin import Column, Problem, categories_of, sampling_of
from mixfw_qgcomp.design import Design, build_design
from mixfw_qgcomp.laws import Law, law_for
from mixfw_qgcomp.options import QgcompOptions
from mixfw_qgcomp.scoring import Scoring


@dataclass(frozen=True)
class OutcomeModel:
    law: Law
    design: Design
    zero_columns: Ints
    """The design's columns that a model of the zeros holds."""
    categories: tuple[str, ...]
    """Those of a multinomial outcome, without the first."""
    outcome: Floats
    event: Floats
    offset: Floats
    sampling: Sampling

    @property
    def weights(self) -> Floats:
        return self.sampling.weights

    @property
    def roles(self) -> tuple[Role, ...]:
        return self.law.family.roles if self.law.family else ("mean",)

    @property
    def terms(self) -> list[str]:
        """A name for each parameter."""
        names = self.design.terms
        if self.categories:
            return [f"{name} (category {category})" for category in self.categories for name in names]
        by_role = {
            "mean": names,
            "dispersion": [self.law.family.dispersion_name if self.law.family else ""],
            "zero": [f"{names[column]} (zero part)" for column in self.zero_columns.tolist()],
        }
        return [name for role in self.roles for name in by_role[role]]

    @property
    def zero_part_is_full(self) -> bool:
        return "zero" in self.roles and len(self.zero_columns) == len(self.design.terms)

    @cached_property
    def likelihood(self) -> Glm | Cox:
        matrix = self.design.matrix
        if self.law.family is None:
            return Cox(self.outcome, self.event, matrix, self.offset, self.terms)
        zero_design = matrix[:, self.zero_columns] if "zero" in self.roles and not self.zero_part_is_full else None
        offset = self.offset if self.offset.any() else None
        return Glm(self.law.family, self.outcome, matrix, zero_design=zero_design, offset=offset, terms=self.terms)

    def mean_carriers(self, design: Design | None = None) -> Floats:
        return self.weights @ (design or self.design).carriers / len(self.weights)

    def factors(self, scores: Floats) -> list[tuple[Floats, Floats]]:
        """With every row at these scores, each predictor's design is its carriers times its score products."""
        carriers, products = self.design.carriers, self.design.score_products(scores)

        def of(role: Role) -> tuple[Floats, Floats]:
            if role == "dispersion":
                return np.ones((1, 1)), np.ones(1)
            if role == "zero" and not self.zero_part_is_full:
                return carriers[:, self.zero_columns], products[self.zero_columns]
            return carriers, products

        return [of(role) for role in self.roles]

    def predictors(self, coef: Floats, scores: Floats) -> list[Floats]:
        """Each predictor (..., row) for coefficients (..., parameter), with every row at these scores."""
        eta: list[Floats] = [
            coef[..., part] * products @ carriers.T
            for part, (carriers, products) in zip(self.likelihood.parts, self.factors(scores), strict=True)
        ]
        if self.offset.any():
            eta[0] += self.offset
        return eta

    def take(self, rows: Ints) -> Self:
        return replace(
            self,
            design=self.design.take(rows),
            outcome=self.outcome[rows],
            event=self.event[rows],
            offset=self.offset[rows],
            sampling=self.sampling.take(rows),
        )

    def with_terms(self, kept: Ints) -> Self:
        zero_columns = np.flatnonzero(np.isin(kept, self.zero_columns))
        return replace(self, design=self.design.with_terms(kept), zero_columns=zero_columns)


def modifier_of(problem: Problem) -> Column | None:
    return problem.inputs["modifier"][0] if "modifier" in problem.inputs else None


def outcome_model(options: QgcompOptions, problem: Problem, scoring: Scoring) -> OutcomeModel:
    def values(column: Column | None, default: float) -> Floats:
        return column.values if column else np.full(problem.n_rows, default)

    design = build_design(problem, scoring(problem.feature_matrix), options.terms, modifier_of(problem))
    zero_columns = {
        "full": np.arange(len(design.terms)),
        "covariates": np.flatnonzero(design.free_of_scores),
        "constant": np.arange(1),
    }
    return OutcomeModel(
        law_for(options, problem),
        design,
        zero_columns[options.zero_model],
        categories_of(problem),
        problem.outcome.values,
        values(problem.event, 1.0),
        values(problem.offset, 0.0),
        sampling_for(options, problem),
    )


def sampling_for(options: QgcompOptions, problem: Problem) -> Sampling:
    sampling = sampling_of(problem)
    return replace(sampling, robust=True) if options.marginal else sampling
