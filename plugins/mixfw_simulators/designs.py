"""How simulated rows are sampled and followed up: strata, matched sets, weights and survival times."""

import numpy as np
from pydantic import Field

from mixfw.numerics.arrays import Floats, Ints
from mixfw.plugin import Expression, InputError, Options
from mixfw.plugin.columns import Columns, count_rows, first_word, is_text


class MatchedOptions(Options):
    """Matched sets of one size."""

    size: int = Field(default=2, ge=2)
    """The rows in each."""
    by: str | None = None
    """A column or an expression. Rows that are neighbours in it form a set. Default: consecutive rows do."""


def numbers_from(text: str, table: Columns) -> Floats:
    """An expression's value in each row of the table. Text is refused."""
    values = Expression.parse(text, list(table)).values(table)
    if is_text(values):
        raise InputError(f"it gives text, such as {first_word(values)!r}. Compare text with == to get a number.")
    return values


def stratum_of_rows(units: Ints, count: int) -> Ints:
    """Strata from 1, each of as many consecutive units as the next, given each row's unit from 1."""
    if 2 * count > units[-1]:
        raise InputError(f"{count} strata need {2 * count} clusters or rows, and there are {units[-1]}. Ask for fewer.")
    return (units - 1) * count // units[-1] + 1


def matched_sets(options: MatchedOptions, table: Columns) -> Ints:
    """Each row's set, from 1. Rows that are left over join the last set."""
    rows = count_rows(table)
    if options.size > rows:
        raise InputError(f"there are only {rows} rows. Draw more, or make the sets smaller.", "size")
    rank = np.arange(rows)
    if options.by:
        rank = np.argsort(np.argsort(numbers_from(options.by, table), kind="stable"))
    return np.minimum(rank // options.size + 1, rows // options.size)


def one_case_in_each(sets: Ints, eta: Floats, rng: np.random.Generator) -> Ints:
    """1 for one row of each set, which is chosen with a chance in proportion to exp(eta)."""
    highest_first = np.argsort(-eta - rng.gumbel(size=len(eta)))
    is_case = np.zeros(len(eta), np.int8)
    is_case[highest_first[np.unique(sets[highest_first], return_index=True)[1]]] = 1
    return is_case


def sampling_weights(chance: Floats, rng: np.random.Generator) -> Floats:
    """Samples each row with its chance. Its weight is then 1 / chance, and else 0, as where the chance is missing."""
    if (faults := chance[(chance <= 0) | (chance > 1)]).size:
        raise InputError(f"it gives the chance {faults[0]:.3g}. Keep it above 0 and at most 1, as logistic() does.")
    return np.where(rng.random(len(chance)) < chance, 1 / chance, 0)


def event_times(eta: Floats, shape: float, entry: Floats | float, rng: np.random.Generator) -> Floats:
    """Weibull times of those who reach their entry: T = (entry^shape + E / exp(eta))^(1 / shape), with E ~ Exp(1)."""
    return (entry**shape + rng.exponential(size=len(eta)) / np.exp(eta)) ** (1 / shape)


def survival_times(
    eta: Floats,
    shape: float,
    censored: float,
    rng: np.random.Generator,
    entry: Floats | float = 0,
    competing: Floats | None = None,
) -> tuple[Floats, Ints]:
    """The times at which follow-up ends, and how: 0 for censored, 1 for the event, and 2 for a competing one.

    `competing` is the other event's log hazard. Censoring comes an exponential time after the entry, at the rate
    that censors the share `censored` on average.
    """
    times, status = event_times(eta, shape, entry, rng), np.ones(len(eta), np.int8)
    if competing is not None:
        others = event_times(competing, shape, entry, rng)
        times, status = np.minimum(times, others), status + (others < times)
    earliest = np.nextafter(entry, np.inf)  # a short wait after a late entry can be lost in rounding
    times = np.maximum(times, earliest)
    if censored == 0:
        return times, status
    ends = np.maximum(entry + rng.exponential(size=len(eta)) / _censoring_rate(times - entry, censored), earliest)
    return np.minimum(times, ends), status * (times <= ends)


def _censoring_rate(times: Floats, censored: float) -> float:
    from scipy.optimize import brentq  # slow to import, and seldom needed

    def excess(log_rate: float) -> float:
        return float(np.mean(-np.expm1(-np.exp(log_rate) * times)) - censored)

    # The rates that would give this share if all times were the longest, or all the shortest.
    longest, shortest = np.log(-np.log1p(-censored) / np.array([times.max(), times.min()]))
    with np.errstate(over="ignore"):
        return float(np.exp(brentq(excess, longest - 1, shortest + 1)))
