"""Finds the rows that sum up other rows, by their numbers alone, so that neither their place nor their label matters.

A row counts as a summary if nearly all its numbers equal one statistic of some other rows, and a participant's would
be most unlikely to.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd

from mixfw.data.table import Cells, Table
from mixfw.numerics.arrays import Bools, Floats, Ints

TRIED_ROWS = range(5, 50_000)
"""Longer tables are not edited by hand."""
TRIED_COLUMNS, COMPARED_COLUMNS = 30, 8
"""Of the columns that hold measurements."""
MOST_SEARCHED_COLUMNS = 300
OUTER_ROWS, LONG = 8, 5000
"""So many at each end of a table that is not long may hold any statistic. Others are tried as sums and means."""
MOST_FOUND = 200
MOST_GROUPINGS, MOST_GROUPS = 10, 20
MOST_DECIMALS = 8
HIDDEN_DIGITS = 1e-3
"""A spreadsheet sums digits that it does not show."""
LEAST_LEAP = 2.5
"""Of a sum over the largest of its terms. The last of some doubling doses is their sum too."""
LARGEST_CHANCE = 1e-5
"""That some row of a table agrees with a statistic by accident."""


def with_doubts_about_summaries(table: Table) -> Table:
    """With its summary rows among its `doubtful_rows`."""
    found = summary_rows(table)
    if not found:
        return table
    data = [row for row in range(len(table)) if row not in found]
    first, last, *ends = (table.row_numbers[row] for row in (data[0], data[-1], 0, -1))
    if data[-1] - data[0] < len(data):
        remedy = f"or state `rows: [{first}, {last}]` beside its `path`"
    else:
        remedy = (
            f"or leave such rows out with `where`. If they are participants, state `rows: {ends}` beside its `path`"
        )
    doubts = {
        row: f"{table.place(row)} holds the {statistic} of other rows. Delete it, {remedy}."
        for row, statistic in found.items()
    }
    return replace(table, doubtful_rows={**table.doubtful_rows, **doubts})


def summary_rows(table: Table) -> dict[int, str]:
    """The rows that hold sums, means or the like, each with the name of its statistic."""
    if len(table) not in TRIED_ROWS:
        return {}
    columns: list[Cells] = []
    measured: list[Floats] = []
    for column in table.columns[:MOST_SEARCHED_COLUMNS]:
        columns.append(cells := column())
        if _is_measured(cells.numbers):
            measured.append(cells.numbers)
        if len(measured) == TRIED_COLUMNS:
            break
    if len(measured) < 2:
        return {}
    # A summary may fill only some of the columns.
    measured.sort(key=lambda own: np.isfinite(own[[0, -1]]).sum())
    numbers = np.array(measured[-COMPARED_COLUMNS:])
    # A summary's label is often a word or a gap in a column that has no other.
    odd = [np.isnan(own.numbers) if own.has_numbers else own.missing for own in columns]
    oddness = np.min([np.where(own, own.mean(), 1) for own in odd], axis=0)
    with np.errstate(all="ignore"):
        search = _Search(np.where(np.isfinite(numbers), numbers, np.nan), oddness)
        everyone = np.arange(len(table))
        if np.array_equal(numbers[:, 0], numbers[:, -1], equal_nan=True):  # a total at each end hides the other
            search.along(everyone[1:])
        groupings = list(islice(_groupings(columns), MOST_GROUPINGS)) if len(table) < LONG else []
        for rows in (everyone, everyone[::-1]):
            search.along(rows)
            for groups in groupings:
                search.group_means_at_end(rows, groups)
    return dict(sorted(search.found.items()))


def _groupings(columns: Iterable[Cells]) -> Iterator[Ints]:
    """The columns of a few values, with those numbered from 0."""
    for cells in columns:
        groups = pd.factorize(cells.numbers if cells.text is None else cells.text, use_na_sentinel=False)[0]
        if 0 < groups.max() < min(MOST_GROUPS, len(groups) / 2):
            yield groups


def _is_measured(column: Floats) -> bool:
    is_filled = 2 * np.isfinite(column).sum() > len(column)
    return bool(is_filled and not _counts_up(column) and np.nanmin(column) < np.nanmax(column))


def _counts_up(column: Floats) -> bool:
    """Whether it numbers the rows, in which case a summary row may carry on the count."""
    column = column[np.isfinite(column)]
    return bool(np.mean((np.diff(column) == 1) & (column[1:] % 1 == 0)) > 0.7)


class _Search:
    def __init__(self, numbers: Floats, oddness: Floats) -> None:
        self.numbers, self.oddness = numbers, oddness
        self.found: dict[int, str] = {}
        self.rounding = np.zeros(numbers.shape)
        """Half a unit in each number's last digit."""
        for decimals in reversed(range(MOST_DECIMALS)):
            self.rounding[np.round(numbers, decimals) == numbers] = 0.5 / 10**decimals

    def along(self, order: Ints) -> None:
        """Compare each row with all those before it in this order, and with those since the last summary."""
        since = 0
        while len(self.found) < MOST_FOUND:
            is_data = ~np.isin(order, list(self.found))
            stretches = [order[is_data], *([order[since:][is_data[since:]]] if since else [])]
            if not (hits := next((hits for rows in stretches for hits in self._hits(rows) if hits), None)):
                return
            self.found |= hits
            since = int(np.flatnonzero(np.isin(order, list(hits)))[-1]) + 1

    def group_means_at_end(self, order: Ints, groups: Ints) -> None:
        """Compare the last rows with the means of each group of the others, wherever its rows stand."""
        rows = order[~np.isin(order, list(self.found))]
        is_member = groups[:, None] == np.arange(groups.max() + 1)
        terms, present = np.nan_to_num(self.numbers), 1.0 * ~np.isnan(self.numbers)
        for at in range(max(len(rows) - OUTER_ROWS, TRIED_ROWS.start), len(rows) - 1):
            body, closing = rows[:at], rows[at:]
            means = (terms[:, body] @ is_member[body]) / (present[:, body] @ is_member[body])
            agree = np.abs(self.numbers[:, closing, None] - means[:, None]) <= 1.5 * self.rounding[:, closing, None]
            matches, chance = {}, 1.0
            for place, row in enumerate(closing):
                group = int(agree[:, place].sum(axis=0).argmax())
                if not _nearly_all(agree[:, place, group], present[:, row] > 0):
                    break
                members = self.numbers[:, body[is_member[body, group]]]
                # Each row of a group equals its mean in what is measured once for the group.
                varies = np.fmin.reduce(members, axis=1) < np.fmax.reduce(members, axis=1)
                if not (telling := agree[:, place, group] & varies).any():
                    break
                chance *= self._chance(row, telling) * is_member.shape[1]
                matches[group] = int(row)
            if len(matches) == len(closing) and chance * MOST_GROUPINGS < LARGEST_CHANCE:
                self.found |= dict.fromkeys(matches.values(), "means")
                return

    def _hits(self, rows: Ints) -> Iterator[dict[int, str]]:
        if len(rows) < TRIED_ROWS.start:
            return
        values = self.numbers[:, rows]
        terms, present = np.nan_to_num(values), ~np.isnan(values)
        before = terms.cumsum(axis=1) - terms, present.cumsum(axis=1) - present
        others = terms.sum(axis=1, keepdims=True) - terms, present.sum(axis=1, keepdims=True) - present
        beside_their_mean = others[0] * (others[1] - 1) / others[1], others[1] - 1
        for sums, counts in (before, others, beside_their_mean):
            is_sum = np.abs(values - sums) <= np.maximum(self.rounding[:, rows], HIDDEN_DIGITS * np.abs(values))
            is_mean = np.abs(values - sums / counts) <= 1.5 * self.rounding[:, rows]
            agree = (is_sum | is_mean) & (counts > 2)
            for at in np.flatnonzero(_nearly_all(agree, present) | (2 * is_sum.sum(axis=0) >= len(values)))[
                :MOST_FOUND
            ]:
                summed = values[:, :at] if sums is before[0] else np.delete(values, at, axis=1)
                leaps = is_sum[:, at] & (np.abs(values[:, at]) > LEAST_LEAP * np.nanmax(np.abs(summed), 1, initial=0))
                leaps &= counts[:, at] > 2
                tries = len(rows) ** 2 if OUTER_ROWS <= at < len(rows) - OUTER_ROWS else 1
                is_enough = leaps.sum() >= max(2, present[:, at].sum() / 2)
                if is_enough and self._chance(rows[at], leaps, may_repeat=True) < 1 / len(rows):
                    yield {int(rows[at]): "sums"}
                elif self._is_telling(rows[at], is_mean[:, at] & agree[:, at] | leaps, tries):
                    yield {int(rows[at]): "means"}
        for at in range(max(len(rows) - OUTER_ROWS, TRIED_ROWS.start - 1), len(rows)) if len(rows) < LONG else ():
            yield self._closing_subtotals(rows[:at], rows[at:]) or self._closing_statistics(rows[:at], rows[at:])

    def _closing_subtotals(self, body: Ints, closing: Ints) -> dict[int, str]:
        """The sums of groups, whichever rows make up each, add up to the sum of all the rows."""
        terms, sums = self.numbers[:, body], self.numbers[:, closing]
        total = sums.sum(axis=1)
        slack = np.maximum(self.rounding[:, closing].sum(axis=1), HIDDEN_DIGITS * np.abs(total))
        agree = np.abs(total - np.nansum(terms, axis=1)) <= slack
        largest = np.nanmax(np.abs(terms), axis=1, initial=0)
        leaps = agree & (np.abs(sums).max(axis=1) > LEAST_LEAP * largest) & (largest > 0)
        is_enough = len(closing) > 1 and leaps.sum() > 1 and _nearly_all(agree, ~np.isnan(total))
        # A participant beside them would be lost in the slack.
        are_large = (np.abs(sums[leaps]) > largest[leaps, None]).any(axis=0).all()
        return dict.fromkeys(closing.tolist(), "sums") if is_enough and are_large else {}

    def _closing_statistics(self, body: Ints, closing: Ints) -> dict[int, str]:
        statistics, names = _statistics(self.numbers[:, body]), []
        for row in closing:
            agree = {
                name: np.abs(self.numbers[:, row] - own) <= 1.5 * self.rounding[:, row]
                for name, own in statistics.items()
            }
            if (name := next((name for name in agree if self._is_telling(row, agree[name], 1)), None)) is None:
                break
            names.append(name)
        # One participant may well be lowest in everything, as one with only non-detects is.
        is_enough = len({*names}) > 1 or {*names} - {"minima", "maxima"}
        return dict(zip(closing.tolist(), names, strict=False)) if is_enough else {}

    def _is_telling(self, row: int, agree: Bools, tries: int) -> bool:
        is_enough = _nearly_all(agree, ~np.isnan(self.numbers[:, row]))
        return bool(is_enough) and tries * self._chance(row, agree) * self.oddness[row] < LARGEST_CHANCE

    def _chance(self, row: int, agree: Bools, may_repeat: bool = False) -> float:
        """That a participant has the row's numbers in these columns, to the row's digits."""
        values, own, rounding = self.numbers[agree], self.numbers[agree, row, None], self.rounding[agree, row, None]
        share_as_near = (np.sum(np.abs(values - own) <= 3 * rounding, axis=1) - 1) / (values.shape[1] - 1)
        low, high = np.nanpercentile(values, [25, 75], axis=1)
        by_density = rounding[:, 0] / np.maximum(np.maximum(high - low, np.nanstd(values, axis=1)), rounding[:, 0])
        # A subject's records repeat its values, and so equal their own mean. But a grand total may repeat a total.
        is_repeat = np.sum(values[:, max(row - 1, 0) : row + 2] == own, axis=1) > 1 + may_repeat
        return float(np.prod(np.maximum(share_as_near, by_density), where=~is_repeat))


def _nearly_all(agree: Bools, present: Bools) -> Bools:
    return agree.sum(axis=0) >= np.maximum(2, 0.8 * present.sum(axis=0))


def _statistics(values: Floats) -> dict[str, Floats]:
    """Of each column (column, row), over the values present."""
    ordered, counts = np.sort(values, axis=1), np.sum(~np.isnan(values), axis=1)
    lowest, below, above, highest = (
        ordered[np.arange(len(values)), at] for at in (0, (counts - 1) // 2, counts // 2, counts - 1)
    )
    deviations = values - np.nansum(values, axis=1, keepdims=True) / counts[:, None]
    squares = np.nansum(deviations**2, axis=1)
    return {
        "means": np.nansum(values, axis=1) / counts,
        "medians": (below + above) / 2,
        "minima": lowest,
        "maxima": highest,
        "standard deviations": np.sqrt(squares / (counts - 1)),
        "population standard deviations": np.sqrt(squares / counts),
        "standard errors": np.sqrt(squares / (counts - 1) / counts),
        "variances": squares / (counts - 1),
        "geometric means": np.where(lowest > 0, np.exp(np.nansum(np.log(values), axis=1) / counts), np.nan),
        "counts": counts.astype(float),
    }
