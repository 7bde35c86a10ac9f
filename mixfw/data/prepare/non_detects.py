"""Which values are non-detects, and what they are likely to have been.

A column with non-detects is taken to be log-normal given the covariates and the other features. The outcome is never
used, so the same model serves for held-out and new rows.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from mixfw.numerics.arrays import Bools, Floats
from mixfw.numerics.censored_columns import CensoredColumns, CensoredTable
from mixfw.numerics.ranks import has_floor, standardised
from mixfw.plugin.blocks import Block, Column

SLICES = 32
FEWEST_DETECTED = 10
"""Distinct values. A column with fewer has no regression."""

FILL_DIVISORS = (1, 2**0.5, 2)
"""Laboratories write the limit over one of these."""
NEXT_VALUE_RATIOS = (1.3, 2.3)
"""From a little under √2 to a little over 2, since values are rounded, and few may lie just above the limit."""
SMALLEST_PILE, NEIGHBOURS, CONTINUOUS = 3, 5, 20


def is_filled_by_laboratory(values: Floats) -> bool:
    """Whether the lowest value is a pile of non-detects, set to their limit over √2 or 2.

    The pile must be positive, taller than the values after it, and further from them than they are from each other,
    which no rounding explains. A column of whole numbers or of few values holds counts, scores or doses.
    """
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    fewest = np.clip(counts[1:].sum() / 2, FEWEST_DETECTED, CONTINUOUS)
    if len(distinct) <= fewest or distinct[0] <= 0 or not (distinct % 1).any():
        return False
    gaps, (lowest, highest) = np.diff(distinct[: NEIGHBOURS + 2]), NEXT_VALUE_RATIOS
    is_pile = counts[0] >= max(SMALLEST_PILE, 2 * np.median(counts[1 : NEIGHBOURS + 1]))
    is_apart = gaps[0] > 1.5 * np.median(gaps[1:])
    return bool(is_pile and is_apart and lowest <= distinct[1] / distinct[0] <= highest)


class Piles(NamedTuple):
    """The lowest value of each feature that has a pile of rows there."""

    filled: dict[str, float]
    """Of those that `is_filled_by_laboratory`."""
    floors: dict[str, float]
    """Of the others, if the pile may be non-detects. One at 0, or among whole numbers, is taken to be real."""


def piles_at_lowest(features: Block, names: Collection[str], gaps: Mapping[str, Bools]) -> Piles:
    """Find the `Piles` of the named features. `gaps` marks the rows that are yet to be imputed, which are ignored."""
    piles = Piles({}, {})
    if features.holds_calls:
        return piles
    lowest = np.fmin.reduce(features.values, axis=1)
    has_pile = (lowest != 0) & (np.sum(features.values == lowest[:, None], axis=1) >= SMALLEST_PILE)
    for place in np.flatnonzero(has_pile).tolist():
        if (name := features.names[place]) not in names:
            continue
        values = features.values[place]
        seen = values[~(np.isnan(values) | gaps.get(name, False))]
        if is_filled_by_laboratory(seen):
            piles.filled[name] = float(lowest[place])
        elif has_floor(seen) and (seen % 1).any():
            piles.floors[name] = float(lowest[place])
    return piles


class Censoring(NamedTuple):
    """One column's values as read, and its non-detects."""

    values: Floats
    under: Bools
    stated_limits: Floats
    """NaN in a row for which none is stated."""

    def without(self, gaps: Bools) -> "Censoring":
        """With nothing known of these rows."""
        values, limits = (np.where(gaps, np.nan, own) for own in (self.values, self.stated_limits))
        return Censoring(values, self.under & ~gaps, limits)

    @property
    def detected(self) -> Bools:
        """The rows with a measured value above 0."""
        return ~self.under & (self.values > 0)

    @property
    def has_enough_detected(self) -> bool:
        """Whether a regression can be fitted."""
        return len(np.unique(self.values[self.detected])) >= FEWEST_DETECTED

    def limits(self, fitted: "Censoring | None" = None) -> Floats:
        """Each row's limit, if it is a non-detect. One that is not stated is worked out from the `fitted` rows.

        It is the filled value times 1, √2 or 2, whichever takes the lowest filled value nearest to the lowest detected
        one. For a cell that holds 0 or nothing, it is the lowest detected value.
        """
        fitted = fitted or self
        lowest = fitted.values[fitted.detected].min(initial=np.inf)
        filled = fitted.values[fitted.under & np.isnan(fitted.stated_limits) & (fitted.values > 0)]
        ratio = lowest / filled.min() if filled.size and fitted.detected.any() else 2**0.5
        divisor = min(ratio, min(FILL_DIVISORS, key=lambda own: abs(np.log(ratio / own))))
        implied = np.where(self.values > 0, self.values * max(divisor, 1), lowest)
        return np.where(np.isnan(self.stated_limits), implied, self.stated_limits)

    def positive_values(self, fitted: "Censoring | None" = None) -> Floats:
        """For a log-normal model: the limit of each non-detect, and the lowest detected value for a measured 0."""
        fitted = fitted or self
        measured = np.where(self.values <= 0, fitted.values[fitted.detected].min(), self.values)
        return np.where(self.under, self.limits(fitted), measured)

    def limit_range(self) -> list[float]:
        """The lowest and the highest limit, or nothing if none is known."""
        limits = np.where(self.under, self.limits(), self.stated_limits)
        known = limits[np.isfinite(limits)]
        return [float(known.min()), float(known.max())] if known.size else []


@dataclass(frozen=True)
class Predictor:
    """How a column enters a regression that fills in others: as indicators, or as numbers, logged if skewed."""

    name: str
    levels: tuple[str, ...] | None
    is_logged: bool
    ends: tuple[float, float]
    """Other rows are held within the range of the fitted ones."""
    centres: Floats
    spreads: Floats

    @classmethod
    def learn(cls, column: Column) -> Self:
        """From the fitted rows that have a value."""
        column = replace(column, values=column.values[~np.isnan(column.values)])
        values = column.values
        is_logged = column.levels is None and is_nearer_normal_logged(values)
        terms = np.log(column.design) if is_logged else column.design
        spreads = np.where(np.ptp(terms, axis=0) > 0, terms.std(axis=0), np.inf)
        return cls(column.name, column.levels, is_logged, (values.min(), values.max()), terms.mean(axis=0), spreads)

    def terms(self, column: Column | None, n_rows: int) -> Floats:
        """(row, term), standardised. Rows that lack the column get its mean."""
        if column is None:
            return np.zeros((n_rows, len(self.centres)))
        if self.levels is None:
            terms = np.clip(column.design, *self.ends)
        else:  # by label, since a subgroup has only some of the levels
            own = column.levels or ()
            terms = column.values[:, None] == [own.index(one) if one in own else -1 for one in self.levels[1:]]
        return np.nan_to_num(((np.log(terms) if self.is_logged else terms) - self.centres) / self.spreads)


def is_nearer_normal_logged(values: Floats) -> bool:
    """Whether the values are positive, and their logarithms clearly less skewed."""
    if values.min() <= 0:
        return False
    skewness = np.abs(np.mean(standardised(np.column_stack([values, np.log(values)])) ** 3, axis=0))
    return bool(skewness[1] < skewness[0] - 0.1)


@dataclass(frozen=True)
class NonDetectModel:
    """The censored regressions of some fitted rows."""

    fitted: Mapping[str, Censoring]
    """The columns that it fills in."""
    covariates: Sequence[Predictor]
    others: Sequence[Predictor]
    model: CensoredColumns

    @classmethod
    def learn(
        cls,
        censored: Mapping[str, Censoring],
        covariates: Sequence[Column],
        features: Block,
        weights: Floats,
        one_at_a_time: bool,
    ) -> Self:
        """`censored` has those of the covariates and features that are to be filled in.

        With `one_at_a_time` no feature has a part in another's regression. Covariates always draw on the features.
        """
        in_covariates = np.flatnonzero([name in {own.name for own in covariates} for name in censored])
        needs_features = not features.holds_calls and (in_covariates.size or not one_at_a_time)
        others = [column for column in features if column.name not in censored] if needs_features else []
        others = [column for column in others if not np.isnan(column.values).all()]
        whole = [Predictor.learn(column) for column in covariates if column.name not in censored]
        rest = [Predictor.learn(column) for column in others]
        table = _table(censored, censored, whole, rest, {column.name: column for column in (*covariates, *others)})
        alone = np.setdiff1d(np.arange(len(censored) if one_at_a_time else 0), in_covariates)
        return cls(censored, whole, rest, CensoredColumns.learn(table, len(censored), in_covariates, alone, weights))

    @property
    def predictors(self) -> list[str]:
        """The columns that it reads beside those that it fills in."""
        return [predictor.name for predictor in (*self.covariates, *self.others)]

    def filled(self, censored: Mapping[str, Censoring], columns: Mapping[str, Column]) -> dict[str, Column]:
        """Its targets in any rows, each non-detect with its expected value and the values that it stands for."""
        table, names, filled = _table(censored, self.fitted, self.covariates, self.others, columns), [*self.fitted], {}
        for place, normals in self.model.predict(table).items():
            if (name := names[place]) in censored:
                under = censored[name].under
                possible = np.exp(normals.slices_under(table.values[under, place], SLICES))
                filled[name] = Column(name, censored[name].values).with_non_detects(under, possible)
        return filled


def _table(
    censored: Mapping[str, Censoring],
    fitted: Mapping[str, Censoring],
    covariates: Sequence[Predictor],
    others: Sequence[Predictor],
    columns: Mapping[str, Column],
) -> CensoredTable:
    """The logarithms of the censored columns come first. Rows that lack such a column get NaN."""
    n_rows = len(next(iter(censored.values())).values)
    logs, under = np.full((n_rows, len(fitted)), np.nan), np.zeros((n_rows, len(fitted)), dtype=bool)
    for place, (name, known) in enumerate(fitted.items()):
        if own := censored.get(name):
            logs[:, place], under[:, place] = np.log(own.positive_values(known)), own.under
    rest, design = (
        np.column_stack([np.empty((n_rows, 0)), *(one.terms(columns.get(one.name), n_rows) for one in each)])
        for each in (others, covariates)
    )
    rest = rest[:, np.concatenate([[], *(np.isfinite(one.spreads) for one in others)]).astype(bool)]
    return CensoredTable(np.hstack([logs, rest]), np.hstack([under, np.zeros(rest.shape, dtype=bool)]), design)
