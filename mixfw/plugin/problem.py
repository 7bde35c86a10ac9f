"""What a method is given: complete, transformed rows as read-only arrays with labels."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self, get_args

import numpy as np
from numpy.typing import NDArray

from mixfw.base.wording import counted
from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.designs import Design, Strata, codes, design_of
from mixfw.numerics.quantiles import quantile_scores
from mixfw.numerics.regression import FEW_EVENTS_PER_SLOPE, Regression
from mixfw.plugin.blocks import Block, Column
from mixfw.plugin.columns import SourceTable
from mixfw.plugin.family import FAMILIES, Family
from mixfw.plugin.labels import Labels
from mixfw.plugin.transform import Unit

DesignKey = Literal["weights", "offset", "cluster", "strata", "matched", "entry"]
DESIGN_KEYS: tuple[DesignKey, ...] = get_args(DesignKey)

_SINGLE_COLUMNS = ("outcome", "event", "weights", "offset", "cluster", "matched", "entry")


@dataclass(frozen=True)
class Problem:
    """One outcome and what may explain it.

    A binomial outcome is 0 or 1; a survival outcome is the time, with `event` beside it. `rows` labels the rows.
    """

    family: Family
    outcome: Column
    features: Block
    covariates: tuple[Column, ...]
    rows: NDArray[Any]
    event: Column | None = None
    weights: Column | None = None
    offset: Column | None = None
    cluster: Column | None = None
    strata: Strata | None = None
    matched: Column | None = None
    """Each row's matched set."""
    entry: Column | None = None
    """For a survival outcome, the time after which each row is at risk."""
    robust: bool = False
    """Whether `data.variance` is `robust`. `sampling` then has the jackknife wherever the variance is an assumption."""
    firth: bool = False
    """Whether `data.sparse` is `firth`. `regression` then has Firth's penalty wherever it needs one."""
    inputs: Mapping[str, Block] = field(default_factory=dict)
    """The columns that the method asked for, by option."""
    files: Mapping[str, SourceTable] = field(default_factory=dict)
    """What it asked for as `WholeFile`."""
    new_rows: Mapping[str, "Problem"] = field(default_factory=dict)
    """What it asked for as `NewRows`. Their outcome is NaN."""
    kept_in_refits: tuple[str, ...] = ()
    """Those of `new_rows` that are part of the model, and so stay with any `subset`."""
    unobserved: "Problem | None" = None
    """The rows whose only gap is the outcome, if there are any and its capabilities ask for them."""
    positions: Ints | None = None
    """Where each row stands, counted from 0, among the `rows_read` of the table as written, or of its imputation."""
    rows_read: int = 0
    whole_sample: Block | None = None
    """For a subgroup, the features of all the groups."""
    whole_inputs: Mapping[str, Block] = field(default_factory=dict)
    """For a subgroup, the columns that the method asked for by name, in the rows of `whole_sample`."""
    common_range: Floats | None = None
    """With imputations, the ends (2, feature) of the values that all of them cover."""
    id: str | None = None
    """The column that `rows` come from, if they are not positions."""
    repeated_ids: NDArray[Any] | None = None
    """Each row's `data.id`, where that is also the `cluster` and so labels no row."""
    all_outcomes: tuple[str, ...] = ()
    """The columns of all the spec's outcomes."""
    transformed: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The names of the transforms applied to each column that had any."""
    units: Mapping[str, Unit] = field(default_factory=dict)
    """For those columns, what a rise of 1 is."""
    labels: Labels = field(default_factory=Labels, compare=False)
    """In `methods_text`, what readers see each column called: `problem.labels(name)`."""

    def __post_init__(self) -> None:
        if not isinstance(self.family, Family):
            object.__setattr__(self, "family", FAMILIES[self.family])

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return len(self.rows)

    @property
    def feature_names(self) -> list[str]:
        """The features' names, in the order that `score` must have."""
        return list(self.features.names)

    @property
    def feature_matrix(self) -> Floats:
        """The features as floats (row, feature)."""
        return self.features.matrix

    @property
    def reference_matrix(self) -> Floats:
        """(row, feature): the rows to take quantile cuts and percentiles from, so that subgroups share them.

        Its non-detects are spread out under their limits, so the cuts are those of the uncensored features.
        """
        return (self.whole_sample or self.features).uncensored

    def scores(self, cuts: Floats) -> Floats:
        """(row, feature): how many of its cuts (feature, cut) each value exceeds, or a non-detect is expected to."""
        return self.features.expectation(lambda values: quantile_scores(values, cuts))

    @property
    def feature_range(self) -> Floats:
        """(2, feature): the ends of a grid of values, which imputations share so that curves over it can be pooled."""
        return self.features.ends() if self.common_range is None else self.common_range

    @property
    def terms(self) -> list[str]:
        """The names of the columns of `design`."""
        return ["Intercept", *(term for covariate in self.covariates for term in covariate.terms)]

    @cached_property
    def design(self) -> Floats:
        """(row, term): the intercept, then the covariates with their factors as indicators."""
        matrix = np.column_stack([np.ones(self.n_rows), *(covariate.design for covariate in self.covariates)])
        matrix.setflags(write=False)
        return matrix

    @property
    def categories(self) -> tuple[str, ...]:
        """A multinomial outcome's levels without the first. Any other outcome has none."""
        return self.family.categories(self.outcome)

    @property
    def model_name(self) -> str:
        """What `regression` is, such as `conditional logistic regression`."""
        return (self.matched and self.family.matched_model) or self.family.model_name

    @cached_property
    def sampling(self) -> Design:
        """The sampling design that `weights`, `cluster`, `strata` and `matched` describe."""
        weights, cluster = (column.values if column else None for column in (self.weights, self.cluster))
        design = design_of(self.n_rows, weights, cluster, self.strata, self._sets, jackknife=self.robust)
        return design.with_sandwich() if self.robust and self.family.assumes_variance else design

    @cached_property
    def _sets(self) -> Ints | None:
        return codes(self.matched.values) if self.matched else None

    def regression(self, columns: Floats | None = None, terms: Sequence[str] = ()) -> Regression:
        """The family's regression on the covariates and any `columns` (row, term), with the offset and the design.

        `terms` names the columns in messages. `.fit()` gives the coefficients, with those of `columns` last.
        """
        offset = self.offset.values if self.offset else np.zeros(self.n_rows)
        covariates = replace(self.family.regression(self, offset, self._sets), firth=self.firth)
        if columns is None:
            return covariates
        return covariates.adding(columns, terms or [f"column {place + 1}" for place in range(columns.shape[1])])

    def cautions(self, slopes: int) -> Iterator[str]:
        """Warnings for a regression with so many coefficients beside its intercept: few clusters, or few events."""
        yield from self.sampling.cautions()
        events = self.family.count_events(self.outcome, self.event)
        if events < FEW_EVENTS_PER_SLOPE * slopes and not self.firth:
            yield (
                f"There are {events:.0f} events (or rows of the rarest outcome) for {counted(slopes, 'coefficient')}. "
                f"With under {FEW_EVENTS_PER_SLOPE} for each, estimates may be biased away from 0."
            )

    def take(self, rows: Ints) -> Self:
        """These rows, with every factor's levels as they are, so that the terms stay the same."""
        return replace(
            self._mapped(lambda columns: columns.take(rows)),
            rows=self.rows[rows],
            strata=self.strata and self.strata.take(rows),
            repeated_ids=None if self.repeated_ids is None else self.repeated_ids[rows],
            positions=None if self.positions is None else self.positions[rows],
        )

    def subset(self, rows: Ints) -> Self:
        """These rows as a problem to fit on its own: levels and covariates that no longer vary are gone."""
        part = self.take(rows)._mapped(lambda columns: columns.without_absent_levels())
        covariates = tuple(column for column in part.covariates if np.ptp(column.values) > 0)
        new_rows = {option: self.new_rows[option] for option in self.kept_in_refits}
        return replace(part, covariates=covariates, new_rows=new_rows, unobserved=None)

    def _mapped(self, change: Callable[[Any], Any]) -> Self:
        single = {role: change(column) for role in _SINGLE_COLUMNS if (column := getattr(self, role))}
        return replace(
            self,
            features=change(self.features),
            covariates=tuple(map(change, self.covariates)),
            inputs={option: change(block) for option, block in self.inputs.items()},
            **single,
        )


def key_in_spec(key: DesignKey) -> str:
    """Where a spec states it, such as `data.weights`."""
    return "data.outcome.entry" if key == "entry" else f"data.{key}"
