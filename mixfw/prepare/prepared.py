"""One outcome's rows as every method is to get them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mixfw.assembly.codes import Codes
from mixfw.assembly.matrices import FeatureMatrix
from mixfw.errors import InputError, under
from mixfw.numerics.arrays import Ints
from mixfw.numerics.survey import Survey
from mixfw.options import FeatureFile
from mixfw.plugin import FillsNonDetects, Transform
from mixfw.prepare.checks import check_covariates, check_design, coded_outcome
from mixfw.prepare.roles import Roles
from mixfw.prepare.sample import Sample, Selector
from mixfw.prepare.transforms import Step, apply_steps, learn_steps
from mixfw.problem import Family, Problem
from mixfw.provenance import FlowStep


@dataclass(frozen=True)
class Prepared:
    family: Family | None
    roles: Roles
    raw: Sample
    sample: Sample
    """After the transforms. It holds every column that is used, those that the methods' options name included."""
    row_labels: NDArray[Any]
    id: str | None
    missing_codes: Codes
    derive: Mapping[str, str]
    """As `data` states them, for new rows."""
    survey: Survey | None
    transforms: list[Transform]
    steps: Sequence[Step]
    matrices: Mapping[FeatureFile, FeatureMatrix]
    unobserved: Ints
    """The rows of the sheet that `where` keeps, and that have no outcome."""
    flow: list[FlowStep]
    missing: Mapping[str, int]
    """Gaps by column, for the columns that have any."""
    warnings: list[str]
    whole: "Prepared | None" = None
    """For a subgroup, all the groups."""
    level: tuple[str, str] | None = None
    """For a subgroup, its column and its level."""

    @property
    def reference_rows(self) -> Ints:
        """Those that percentiles are taken from."""
        return (self.whole or self).raw.rows

    @property
    def features(self) -> Selector:
        return self.raw.feature_file or self.roles.names["features"]

    @cached_property
    def problem(self) -> Problem:
        problem = self.problem_of(self.sample)
        with under("covariates"):
            check_covariates(problem)
        check_design(problem)
        return problem

    @cached_property
    def measured(self) -> Sample:
        """In the table's own units, with the non-detects filled in."""
        fills = [step for step in self.steps if isinstance(step.transform, FillsNonDetects)]
        return apply_steps(fills, self.raw, {step.column for step in fills})

    @property
    def non_detects(self) -> dict[str, int]:
        filled = (step.column for step in self.steps if isinstance(step.transform, FillsNonDetects))
        return {name: int(np.sum(self.measured.column(name).values != self.raw.column(name).values)) for name in filled}

    def problem_of(self, sample: Sample) -> Problem:
        names = self.roles.names
        with under("outcome"):
            family, outcome, event = coded_outcome(self.family, list(map(sample.column, names["outcome"])))
        design: dict[str, Any] = {role: sample.column(names[role][0]) for role in ("weights", "offset") if names[role]}
        transformed: dict[str, tuple[str, ...]] = {}
        for step in self.steps:
            transformed[step.column] = (*transformed.get(step.column, ()), step.transform.use)
        return Problem(
            family,
            outcome,
            sample.block(self.features),
            tuple(map(sample.column, names["covariates"])),
            self.row_labels,
            event,
            cluster=sample.cluster,
            strata=self.survey,
            positions=sample.rows,
            rows_read=len(sample.sheet),
            whole_sample=self.whole.problem.features if self.whole else None,
            id=self.id,
            all_outcomes=self.roles.outcomes,
            transformed=transformed,
            **design,
        )

    def learnt_on(self, rows: Ints) -> Self:
        """All the rows, transformed with constants from these. The outcome keeps its scale, so that errors add up."""
        sample, steps = learn_steps(self.transforms, self.raw.filled_from(rows), rows)
        outcome = {name: self.sample.columns[name] for name in self.roles.names["outcome"]}
        return replace(self, sample=replace(sample, columns={**sample.columns, **outcome}), steps=steps, whole=None)

    def subgroup(self, rows: Ints, unobserved: Ints, by: str, level: str) -> Self:
        """These rows, with the transforms and the quantile cuts of all."""
        step = FlowStep("subgroup", f"{by} is {level}", len(rows))
        if self.problem.event and not self.problem.event.values[rows].any():
            raise InputError(f"there is no event where {step.condition}. Leave those rows out with `where`.")
        sample = self.sample.take(rows).without_absent_levels()
        covariates = [name for name in self.roles.names["covariates"] if name != by]
        constant = [name for name in covariates if np.ptp(sample.column(name).values) == 0]
        varying = [name for name in covariates if name not in constant]
        return replace(
            self,
            family=self.problem.family,
            roles=replace(self.roles, names={**self.roles.names, "covariates": varying}),
            raw=self.raw.take(rows).without_absent_levels(),
            sample=sample,
            row_labels=self.row_labels[rows],
            survey=self.survey and self.survey.take(rows),
            unobserved=unobserved,
            flow=[*self.flow, step],
            warnings=[*self.warnings, *(f"{name} has one value here, so it is no covariate." for name in constant)],
            whole=self,
            level=(by, level),
        )
