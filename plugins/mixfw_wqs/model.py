"""A problem as the arrays that the three methods fit, with the names to put back on the results."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw.numerics.regression import GlmRegression
from mixfw.plugin import Column, Problem
from mixfw.plugin.helpers import at_joint_percentiles
from mixfw_wqs.sample import Sample, first_twins
from mixfw_wqs.scoring import Scoring


@dataclass(frozen=True)
class Model:
    problem: Problem
    scoring: Scoring
    sample: Sample
    terms: list[str]
    by: Column | None
    """The modifier, or the strata."""

    @classmethod
    def of(cls, problem: Problem, q: int | None, by: Column | None = None, stratified: bool = False) -> Self:
        return cls._scored(problem, Scoring.of(problem.reference_matrix, q), by, stratified)

    def new_sample(self, rows: Problem, by: Column | None = None) -> Sample:
        """Other rows, with this model's cuts."""
        return self._scored(rows, self.scoring, by, self.sample.stratified).sample

    @classmethod
    def _scored(cls, problem: Problem, scoring: Scoring, by: Column | None, stratified: bool) -> Self:
        scores, ones = scoring(problem.feature_matrix), np.ones(problem.n_rows)
        covariates, factors = list(problem.covariates), ones[:, None]
        if by:
            covariates += [] if by.name in [covariate.name for covariate in covariates] else [by]
            factors = np.column_stack([1 - by.design.sum(axis=1) if stratified else ones, by.design])
        regression = replace(problem, covariates=tuple(covariates)).regression()
        assert isinstance(regression, GlmRegression)
        sample = Sample(
            regression=regression,
            scores=scores,
            factors=factors,
            stratified=stratified,
            levels=np.hstack([np.empty((problem.n_rows, 0)), *map(_level_indicators, covariates)]) > 0,
            twin=first_twins(scores),
        )
        return cls(problem, scoring, sample, list(regression.terms), by)

    @property
    def joint_steps(self) -> Floats:
        """(percentile, feature): the rise in each score from the first of `JOINT_PERCENTILES`."""
        scores = self.scoring(at_joint_percentiles(self.problem))
        return scores - scores[0]

    def column_names(self, directions: list[str]) -> list[str]:
        """Of the validation model."""
        if self.by is None:
            slopes = [""]
        elif self.sample.stratified:
            slopes = [f" in {self.by.name}[{level}]" for level in self.by.levels or ()]
        else:
            slopes = ["", *(f" times {term}" for term in self.by.terms)]
        return [*self.terms, *(f"the {direction} index{slope}" for direction in directions for slope in slopes)]


def as_factor(column: Column, like: Column | None = None) -> Column:
    """Numbers with two values, here or in `like`, serve as levels without being declared so.

    Any other column is returned as it is.
    """
    distinct = np.unique((like or column).values)
    if column.levels or len(distinct) != 2:
        return column
    return Column(column.name, (column.values == distinct[1]) * 1.0, tuple(f"{value:.15g}" for value in distinct))


def _level_indicators(covariate: Column) -> Floats:
    factor = as_factor(covariate)
    return (factor.values[:, None] == np.arange(len(factor.levels or ()))) * 1.0
