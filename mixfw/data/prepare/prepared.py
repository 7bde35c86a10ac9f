"""One outcome's rows as every method is to get them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mixfw.base.errors import InputError, at_key, with_context
from mixfw.base.wording import listing
from mixfw.data.assembly.codes import Codes
from mixfw.data.assembly.matrices import FeatureMatrix
from mixfw.data.prepare.checks import check_covariates, check_design, coded_outcome
from mixfw.data.prepare.roles import Roles
from mixfw.data.prepare.sample import Sample, Selector
from mixfw.data.prepare.transforms import Step, apply_steps, learn_steps
from mixfw.data.provenance import FlowStep
from mixfw.numerics.arrays import Bools, Ints
from mixfw.numerics.designs import Strata
from mixfw.plugin import Transform
from mixfw.plugin.options import FeatureFile
from mixfw.plugin.problem import Problem
from mixfw.plugin.transform import FillsNonDetects


@dataclass(frozen=True)
class Prepared:
    family: str | None
    roles: Roles
    raw: Sample
    sample: Sample
    """After the transforms. It holds every column that is used, those that the methods' options name included."""
    row_labels: NDArray[Any]
    id: str | None
    missing_codes: Codes
    derive: Mapping[str, str]
    """As `data` states them, for new rows."""
    survey: Strata | None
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
        gaps = listing(f"{name} {count:,}" for name, count in self.missing.items())
        are_most_lost = sum(self.missing.values()) > problem.n_rows
        with (
            at_key("covariates"),
            with_context(f"Rows were dropped for missing values: {gaps}." if are_most_lost else ""),
        ):
            check_covariates(problem)
        check_design(problem)
        return problem

    @cached_property
    def measured(self) -> Sample:
        """In the table's own units, with the non-detects filled in."""
        fills = [step for step in self.steps if isinstance(step.transform, FillsNonDetects)]
        return apply_steps(fills, self.raw, {step.column for step in fills})

    @cached_property
    def non_detects(self) -> dict[str, Bools]:
        return {
            step.column: step.transform.is_under_limit(self.raw.column(step.column).values)
            for step in self.steps
            if isinstance(step.transform, FillsNonDetects)
        }

    @cached_property
    def subject_rows(self) -> Ints | None:
        """Where each cluster has one outcome, as a subject's records do: for each row, its cluster's first."""
        if self.sample.cluster is None or self.survey:
            return None
        _, first, cluster = np.unique(self.sample.cluster.values, return_index=True, return_inverse=True)
        outcomes = (self.sample.column(name).values for name in self.roles.names["outcome"])
        return first[cluster] if all(np.array_equal(values, values[first[cluster]]) for values in outcomes) else None

    def describing_rows(self, names: Iterable[str] = ()) -> Bools:
        """Those that describe these columns: one for each subject if none varies within a subject, and else all."""
        rows, first = np.arange(len(self.row_labels)), self.subject_rows
        columns = (self.measured.column(name).values for name in names)
        is_fixed = first is not None and all(np.array_equal(values, values[first]) for values in columns)
        return rows == (first if is_fixed else rows)

    def problem_of(self, sample: Sample) -> Problem:
        names = self.roles.names
        with at_key("outcome"):
            family, outcome, event = coded_outcome(self.family, *map(sample.column, names["outcome"]))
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
        outcome = self.problem.outcome
        if self.problem.categories and outcome.levels and outcome.values[rows].all():
            raise InputError(
                f"{outcome.name} is never {outcome.levels[0]} where {step.condition}, and that is the category which "
                "the others are compared with. Under `categorical`, name one that every subgroup has."
            )
        return replace(
            self._without_covariates([by]),
            family=self.problem.family,
            raw=self.raw.take(rows).without_absent_levels(),
            sample=self.sample.take(rows).without_absent_levels(),
            row_labels=self.row_labels[rows],
            survey=self.survey and self.survey.take(rows),
            unobserved=unobserved,
            flow=[*self.flow, step],
            whole=self,
            level=(by, level),
        ).without_constant_covariates()

    def without_constant_covariates(self) -> Self:
        constant = [name for name in self.roles.names["covariates"] if np.ptp(self.sample.column(name).values) == 0]
        warnings = [*self.warnings, *(f"{name} has one value here, so it is no covariate." for name in constant)]
        return replace(self._without_covariates(constant), warnings=warnings)

    def _without_covariates(self, names: Collection[str]) -> Self:
        kept = [name for name in self.roles.names["covariates"] if name not in names]
        return replace(self, roles=replace(self.roles, names={**self.roles.names, "covariates": kept}))
