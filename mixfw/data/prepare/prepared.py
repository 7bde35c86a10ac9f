"""One outcome's complete rows, as typed columns before and after their transforms."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mixfw.base.errors import InputError, at_key, with_context
from mixfw.base.names import spelling
from mixfw.base.wording import and_more_rows, listing
from mixfw.data.assembly.matrices import FeatureMatrix
from mixfw.data.prepare.checks import check_covariates, check_design, coded_outcome
from mixfw.data.prepare.non_detects import Censoring, NonDetectModel, piles_at_lowest
from mixfw.data.prepare.roles import Roles
from mixfw.data.prepare.sharing import SharedColumns
from mixfw.data.prepare.transforms import LearntTransform, applied_to_columns, kept_gaps, limit_columns, refuse_levels
from mixfw.data.prepare.values import key_column
from mixfw.data.provenance import FlowStep
from mixfw.data.table import Table
from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.designs import Strata
from mixfw.plugin import Block, Column, Problem, Transform
from mixfw.plugin.options import FeatureFile
from mixfw.plugin.transform import FillsNonDetects, MatrixTransform
from mixfw.spec.models import DataSpec

FEWEST_ROWS = 3

Selector = Sequence[str] | FeatureFile
"""Columns by their names, or all those of a file of features."""


@dataclass(frozen=True)
class Prepared:
    """It holds every column that the analysis uses, those that the methods' options name included."""

    data: DataSpec
    roles: Roles
    table: Table
    rows: Ints
    """Where they stand in `table`."""
    row_labels: NDArray[Any]
    id: str | None
    """The column that `row_labels` come from, if they are not positions."""
    coded: Sequence[str]
    """The covariates that became factors because they hold a few whole numbers."""
    raw: Mapping[str, Column]
    """The table's columns before any transform."""
    limits: Mapping[str, Floats]
    """For the columns that may hold non-detects, the limit that each cell states."""
    matrices: Mapping[FeatureFile, FeatureMatrix]
    """The files of features, joined to all the rows of `table`."""
    blocks: Mapping[FeatureFile, Block]
    """Their columns in these rows."""
    cluster: Column | None
    """As codes, since its column may also be a numeric covariate."""
    strata: Strata | None
    transforms: list[Transform]
    unobserved: Ints
    """The rows of `table` that `where` keeps, and that have no outcome."""
    flow: list[FlowStep]
    missing: Mapping[str, int]
    """Gaps by column, for the columns that have any."""
    warnings: list[str]
    steps: Sequence[LearntTransform] = ()
    """The transforms with their constants."""
    transformed: dict[str, Column] = field(default_factory=dict)
    """The columns that those have changed."""
    features_read: Sequence[str] = ()
    """After a `MatrixTransform`, the features that it was given."""
    prefilled: Mapping[str, float] = field(default_factory=dict)
    """For each feature whose non-detects the laboratory filled in, the value that it gave them."""
    floors: Mapping[str, float] = field(default_factory=dict)
    """For each feature with a floor that may or may not be its limit of detection, that floor."""
    gaps: Mapping[str, Bools] = field(default_factory=dict)
    """Under `impute`, the rows that each column lacks. Until it is imputed, `raw` repeats a seen value there."""
    drawn: Mapping[str, Column] = field(default_factory=dict)
    """In one imputation, the columns with their non-detects drawn."""
    non_detect_model: NonDetectModel | None = None
    one_at_a_time: bool = False
    """Whether each feature's non-detects are filled in without the other features."""
    grouped_by: Column | None = None
    """The subgroups, which the non-detects' regressions then take as a covariate."""
    whole: "Prepared | None" = None
    """For a subgroup, all the groups."""
    level: tuple[str, str] | None = None
    """For a subgroup, its column and its level."""
    shared: SharedColumns | None = None
    """Under a list of outcomes, the columns that they have in common."""

    @property
    def feature_file(self) -> FeatureFile | None:
        """The file whose columns are the features, and may be called by name."""
        return self.data.features if isinstance(self.data.features, FeatureFile) else None

    @property
    def features(self) -> Selector:
        """What to ask `block` for to get the features."""
        return self.feature_file or self.roles.names["features"]

    def column(self, name: str) -> Column:
        """One column, after its transforms."""
        if found := self.transformed.get(name) or self.raw.get(name):
            return found
        assert self.feature_file
        return self.blocks[self.feature_file][self._in_file[name]]

    def block(self, selector: Selector) -> Block:
        """Several columns, after their transforms. A file's columns stay as they are stored if none has any."""
        if isinstance(selector, FeatureFile):
            block = self.blocks[selector]
            is_changed = selector == self.feature_file and not self.transformed.keys().isdisjoint(block.names)
            return Block.of(map(self.column, block.names)) if is_changed else block
        if not selector:
            return Block([], np.empty((0, len(self.rows))))
        if self.feature_file and not any(name in self.raw or name in self.transformed for name in selector):
            return self.blocks[self.feature_file].pick(np.array([self._in_file[name] for name in selector]))
        return (self.shared.block_of if self.shared else Block.of)(list(map(self.column, selector)))

    @property
    def repeated_ids(self) -> NDArray[Any] | None:
        """Each row's `data.id`, where the table has that column and it labels no row."""
        name = self.data.id and not self.id and spelling(self.data.id, self.table.names)
        return self.table.cells(name).keys[self.rows] if name and name in self.table else None

    @cached_property
    def problem(self) -> Problem:
        """What every method is given. Refuses what none could fit."""
        names = self.roles.names
        with at_key("outcome"):
            family, outcome, event = coded_outcome(self.data.family, *map(self.column, names["outcome"]))
        design: dict[str, Any] = {
            role: self.column(names[role][0]) for role in ("weights", "offset", "entry") if names[role]
        }
        design |= {
            "matched": self.matched,
            "robust": self.data.variance == "robust",
            "firth": self.data.sparse == "firth",
        }
        transformed, units = applied_to_columns(self.transforms, self.steps, names["features"], self.data.labels)
        problem = Problem(
            family,
            outcome,
            self.block(self.features),
            tuple(map(self.column, names["covariates"])),
            self.row_labels,
            event,
            cluster=self.cluster,
            strata=self.strata,
            positions=self.rows,
            rows_read=len(self.table),
            whole_sample=self.whole.problem.features if self.whole else None,
            id=self.id,
            repeated_ids=self.repeated_ids,
            all_outcomes=self.roles.outcomes,
            transformed=transformed,
            units=units,
            **design,
        )
        gaps = listing(f"{name} {count:,}" for name, count in self.missing.items())
        are_most_lost = sum(self.missing.values()) > problem.n_rows
        cause = f"Rows were dropped for missing values: {gaps}." if are_most_lost else ""
        with at_key("covariates"), with_context(cause):
            check_covariates(problem)
        check_design(problem, lambda row: self.table.place(self.rows[row]))
        return problem

    @cached_property
    def as_read(self) -> Self:
        """Before any transform."""
        return replace(self, transformed={}, drawn={}, non_detect_model=None)

    @cached_property
    def measured(self) -> Self:
        """In the table's own units, with a fixed substitute for each non-detect."""
        return self.as_read.with_steps(step for step in self.steps if isinstance(step.transform, FillsNonDetects))

    @cached_property
    def censored(self) -> dict[str, Censoring]:
        """The non-detects of each column that has a limit."""
        found, read, no_limits = {}, self.as_read.column, np.full(len(self.rows), np.nan)
        for transform in (own for own in self.transforms if isinstance(own, FillsNonDetects)):
            has_inputs = all(map(self._holds, transform.inputs().values()))
            for name in filter(self._holds, transform.columns or () if has_inputs else ()):
                values, inputs = read(name).values, {key: read(own).values for key, own in transform.inputs().items()}
                limits = transform.stated_limits(self.limits.get(name, no_limits), **inputs)
                found[name] = Censoring(values, transform.is_under_limit(values, **inputs), limits)
        for name in filter(self._holds, self.prefilled):
            found[name] = Censoring(read(name).values, read(name).values == self.prefilled[name], no_limits)
        return {name: own.without(self.gaps[name]) if name in self.gaps else own for name, own in found.items()}

    @property
    def wanting_regression(self) -> list[str]:
        """The columns with non-detects for which the spec has asked for more than a fixed substitute."""
        fillers = (own for own in self.transforms if isinstance(own, FillsNonDetects))
        fixed = {name for own in fillers if not own.wants_regression() for name in own.columns or ()}
        fixed.update(self.drawn)
        return [name for name, own in self.censored.items() if own.under.any() and name not in fixed]

    def with_prefilled_found(self, as_measured: Collection[str]) -> Self:
        """With the non-detects that a laboratory filled in, in the features that have no declared ones."""
        declared = {name for name, own in self.censored.items() if own.under.any()}
        open_to_it = {*self.roles.names["features"]}.difference(as_measured, declared)
        if self.features_read or not open_to_it:  # after a `MatrixTransform`, a pile is no laboratory's
            return self
        prefilled, floors = piles_at_lowest(self.block(self.features), open_to_it, self.gaps)
        return replace(self, prefilled=prefilled, floors=floors)

    def with_groups(self, groups: Column) -> Self:
        """With the non-detects filled in anew, at the level of each row's subgroup."""
        return replace(self, grouped_by=groups)._with_non_detect_model().with_steps(self.steps)

    @cached_property
    def for_other_rows(self) -> Self:
        """Rows that are only predicted are not imputed, so their non-detects need the regression after all."""
        return replace(self, drawn={})._with_non_detect_model() if self.drawn else self

    @cached_property
    def for_one_at_a_time(self) -> Self:
        """For a method that fits each feature on its own: with no feature filled in from the others."""
        if not self.non_detect_model:
            return self
        if not self.whole:
            return replace(self, one_at_a_time=True)._with_non_detect_model().with_steps(self.steps)
        whole = self.whole.for_one_at_a_time
        rows = np.searchsorted(whole.rows, self.rows)
        changed = {name: column.take(rows) for name, column in whole.transformed.items()}
        model = whole.non_detect_model
        return replace(self, transformed=changed, whole=whole, non_detect_model=model, one_at_a_time=True)

    @cached_property
    def subject_rows(self) -> Ints | None:
        """Where each cluster has one outcome, as a subject's records do: for each row, its cluster's first."""
        if self.cluster is None or self.strata:
            return None
        _, first, cluster = np.unique(self.cluster.values, return_index=True, return_inverse=True)
        outcomes = (self.column(name).values for name in self.roles.names["outcome"])
        return first[cluster] if all(np.array_equal(values, values[first[cluster]]) for values in outcomes) else None

    def describing_rows(self, names: Iterable[str] = ()) -> Bools:
        """The rows that describe these columns: one for each subject if none varies within a subject, and else all."""
        rows, first = np.arange(len(self.rows)), self.subject_rows
        columns = (self.measured.column(name).values for name in names)
        is_fixed = first is not None and all(np.array_equal(values, values[first]) for values in columns)
        return rows == (first if is_fixed else rows)

    def learnt_on(self, rows: Ints | None = None) -> Self:
        """All the rows, with the transforms' constants and the markers' mean calls taken from these. Default: all."""
        blocks = {file: block.filled_from(rows) for file, block in self.blocks.items()}
        read = replace(self.as_read, drawn=self.drawn, blocks=blocks, steps=(), whole=None)
        substituted = read._with_steps_learnt(rows, fill_non_detects=True)
        filled = substituted._with_non_detect_model(rows).with_steps(substituted.steps)
        learnt = filled._with_steps_learnt(rows, fill_non_detects=False)
        if rows is not None:  # the outcome keeps its scale, so that the errors of all folds add up
            learnt.transformed.update({name: self.column(name) for name in self.roles.names["outcome"]})
        return learnt

    def with_steps(self, steps: Iterable[LearntTransform], strict: bool = True) -> Self:
        """With these steps on the raw columns. A result that is not finite is refused, or NaN if not `strict`."""
        prepared, steps = replace(self, transformed={}), list(steps)
        changed = prepared.transformed
        for step in (step for step in steps if isinstance(step.transform, FillsNonDetects)):
            changed[step.column] = prepared._applied(step, strict)
        changed |= self.drawn
        if (model := self.non_detect_model) and self.censored.keys() & model.fitted.keys():
            columns = {name: prepared.column(name) for name in filter(self._holds, model.predictors)}
            changed |= model.filled(self.censored, columns | {own.name: own for own in [self.grouped_by] if own})
        for step in (step for step in steps if not isinstance(step.transform, FillsNonDetects)):
            changed[step.column] = prepared._applied(step, strict)
        return prepared

    def _with_steps_learnt(self, rows: Ints | None, fill_non_detects: bool) -> Self:
        """After those of the transforms that fill in non-detects, or after the others."""
        changed, steps = dict(self.transformed), list(self.steps)
        learnt = replace(self, transformed=changed, steps=steps)
        for index, transform in enumerate(self.transforms):
            if isinstance(transform, MatrixTransform) or isinstance(transform, FillsNonDetects) != fill_non_detects:
                continue
            with at_key("transform", index):
                for name in transform.columns or ():
                    refuse_levels(transform, map(learnt.column, (name, *transform.inputs().values())))
                    values = learnt.column(name).values[slice(None) if rows is None else rows]
                    if (is_gap := kept_gaps(values, transform)).all():
                        continue
                    seen = values[~is_gap]
                    steps.append(LearntTransform(transform, name, transform.learn(seen), transform.inverse(seen)))
                    changed[name] = learnt._applied(steps[-1], strict=True)
        return learnt

    def _with_non_detect_model(self, rows: Ints | None = None) -> Self:
        """Learnt on these rows. The columns that transforms read, such as creatinine, count as covariates."""
        if not self.wanting_regression:
            return self
        fitted, names = self.measured if rows is None else self.measured.take(rows), self.roles.names
        partners = {name: None for own in self.transforms for name in own.inputs().values()}
        left_out = limit_columns(self.transforms).union(names["outcome"], names["features"])
        covariates = [name for name in dict.fromkeys([*names["covariates"], *partners]) if name not in left_out]
        wanted = {*self.wanting_regression} & {*covariates, *names["features"]}
        censored = {name: own for name, own in fitted.censored.items() if name in wanted and own.has_enough_detected}
        if not censored:
            return replace(self, non_detect_model=None)
        model = NonDetectModel.learn(
            censored,
            [*map(fitted.column, covariates), *filter(None, [fitted.grouped_by])],
            fitted.block(self.features),
            fitted.column(names["weights"][0]).values if names["weights"] else np.ones(len(fitted.rows)),
            self.one_at_a_time,
        )
        return replace(self, non_detect_model=model)

    def take(self, rows: Ints) -> Self:
        """These of its rows, with the levels and the transforms of all."""
        return replace(
            self,
            rows=self.rows[rows],
            row_labels=self.row_labels[rows],
            raw={name: column.take(rows) for name, column in self.raw.items()},
            transformed={name: column.take(rows) for name, column in self.transformed.items()},
            blocks={file: block.take(rows) for file, block in self.blocks.items()},
            limits={name: limits[rows] for name, limits in self.limits.items()},
            gaps={name: gaps[rows] for name, gaps in self.gaps.items()},
            drawn={name: column.take(rows) for name, column in self.drawn.items()},
            grouped_by=self.grouped_by and self.grouped_by.take(rows),
            cluster=self.cluster and self.cluster.take(rows),
            strata=self.strata and self.strata.take(rows),
        )

    @property
    def matched(self) -> Column | None:
        """Each row's matched set."""
        return next((key_column(self.table.cells(name), self.rows) for name in self.roles.names["matched"]), None)

    def without_covariates(self, names: Collection[str]) -> Self:
        """With these columns no longer adjusted for."""
        kept = [name for name in self.roles.names["covariates"] if name not in names]
        return replace(self, roles=replace(self.roles, names={**self.roles.names, "covariates": kept}))

    def _applied(self, step: LearntTransform, strict: bool) -> Column:
        given, partners = self.column(step.column).values, step.transform.inputs()
        others = {option: self.column(name).values for option, name in partners.items()}
        if isinstance(step.transform, FillsNonDetects):
            others["limits"] = self.limits.get(step.column, np.full(len(given), np.nan))
        with np.errstate(all="ignore"):
            values = step.function(given, **others)
        if strict and (lost := np.flatnonzero(~np.isfinite(values) & ~kept_gaps(given, step.transform))).size:
            what = "the non-detect" if np.isnan(given[lost[0]]) else f"the value {given[lost[0]]:g}"
            beside = "".join(f" (with {name} {others[option][lost[0]]:g})" for option, name in partners.items())
            raise InputError(
                f"{step.transform.use} of {step.column} is not defined for {what}{beside} on "
                f"{self._place(self.rows[lost[0]], step.column)}{and_more_rows(lost.size)}. {step.transform.remedy()}"
            )
        changed = Column(step.column, np.where(np.isfinite(values), values, np.nan))
        if not (non_detects := self.column(step.column).non_detects):
            return changed
        rows, possible = non_detects.among(given)
        repeated = {option: own[rows].repeat(possible.shape[1]) for option, own in others.items()}
        with np.errstate(all="ignore"):
            possible = step.function(possible.ravel(), **repeated).reshape(possible.shape)
        return changed.with_non_detects(rows, np.where(np.isfinite(possible), possible, changed.values[rows, None]))

    def _holds(self, name: str) -> bool:
        return name in self.raw or name in self._in_file

    def _place(self, row: int, column: str) -> str:
        if self.feature_file and column in self._in_file:
            return f"the line of {self.feature_file.path.name} that is joined to {self.table.place(row)}"
        return (self.table.cells(column) if column in self.table else self.table).place(row)

    @cached_property
    def _in_file(self) -> dict[str, int]:
        names = self.blocks[self.feature_file].names if self.feature_file and self.feature_file in self.blocks else ()
        return {name: index for index, name in enumerate(names)}
