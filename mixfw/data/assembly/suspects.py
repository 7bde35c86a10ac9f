"""Values that look like codes for a gap. A draft lists them under `missing`, and a run refuses them until it does."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import special

from mixfw.base.errors import InputError
from mixfw.base.wording import and_more_rows, quoted, series
from mixfw.data.table import Cells
from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.plugin.columns import number_label

NINES = tuple(10**digits - 1 for digits in range(2, 10))
HIGH_CODES = (*NINES, 77, 88, 777, 888, 7777, 8888, 77777, 88888, 99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99)
NEGATIVE_CODES = (-9, *(-code for code in HIGH_CODES))
COMPANIONS = {code: (code - np.sign(code), code - 2 * np.sign(code)) for code in (-9, *NINES, *np.negative(NINES))}
"""Such as 998 for "refused" beside 999 for "unknown". They count only beside their code, which they would hide."""
SURVEY_CODES, HIGHEST_ANSWER = (7, 8, 9), 4
"""These count only after the answers 1, 2, ... or 0, 1, ... of a question."""
FALSE_ZERO = 16.0**-65
"""The smallest number of SAS transport files, 5.397605e-79, which some programs read in place of their 0."""
MANY_COLUMNS = 50
"""Among so many, an outlier will equal a code by chance."""
RARE = 1e-3
MOST_NAMED = 10
"""More columns than this are given one selector in a remedy, if there is a harmless one."""


def suspected_codes(numbers: Floats) -> list[float]:
    """The customary codes in a column that stand well apart from its other values."""
    values = np.unique(numbers[np.isfinite(numbers)])
    companions = {code: [*COMPANIONS.get(code, ())] for code in values[np.isin(values, NEGATIVE_CODES + HIGH_CODES)]}
    if -9 in companions and (0 not in values or (values % 1).any()):  # among whole scores, -1 is one more
        companions[-9].append(-1)
    rest = values[~np.isin(values, [own for code, others in companions.items() for own in (code, *others)])]
    if len(rest) < 2:
        return []
    apart = [code for code in companions if (code > 2 * rest[-1] if code > 0 else code < 10 * rest[0])]
    answers = rest[~np.isin(rest, SURVEY_CODES)].tolist() if len(rest) < 10 else []
    is_question = answers == [0, 1] or (2 <= len(answers) <= HIGHEST_ANSWER and answers == [1, 2, 3, 4][: len(answers)])
    found = [*apart, *(own for code in apart for own in companions[code]), *SURVEY_CODES * is_question]
    return [int(code) if code % 1 == 0 else code for code in np.intersect1d(values, found).tolist()]


def codes_by_column(columns: Floats) -> dict[int, list[float]]:
    """`suspected_codes` of each of (column, row), less those that many columns explain as ordinary values."""
    codes = [*NEGATIVE_CODES, *SURVEY_CODES, *HIGH_CODES]
    ends = np.stack([np.fmin.reduce(columns, axis=1), np.fmax.reduce(columns, axis=1)])
    if len(columns) >= MANY_COLUMNS and (at_ends := np.intersect1d(ends, codes)).size:
        whole = columns[(np.round(columns) == columns) | np.isin(columns, at_ends)]
        codes = [code for code in at_ends.tolist() if _is_a_spike(code, whole)]
    found = {at: suspected_codes(columns[at]) for at in np.flatnonzero(np.isin(ends, codes).any(axis=0)).tolist()}
    return {at: own for at, own in found.items() if own}


def _is_a_spike(code: float, values: Floats) -> bool:
    """Whether the code is far commoner than the whole numbers around it."""
    reach = max(2, abs(code) // 10)
    near = values[np.abs(values - code) <= reach]
    count = np.sum(near == code)
    usual = max((len(near) - count) / (2 * reach), np.sum(near == code - np.sign(code)))
    return bool(count > 2 * usual and special.pdtrc(count - 1, usual) < RARE)


def is_false_zero(numbers: Floats) -> Bools:
    """The cells that hold `FALSE_ZERO`, to any number of its digits."""
    return (numbers > 0.99 * FALSE_ZERO) & (numbers < 1.01 * FALSE_ZERO)


def codes_of(columns: Sequence[Cells], stacked: Floats | None = None) -> list[list[float]]:
    """For each column, its suspected codes and any numbers that alone carry a label. `stacked` are their numbers."""
    stacked = np.array([cells.numbers for cells in columns]) if stacked is None else stacked
    suspected = codes_by_column(stacked) if columns else {}
    return [
        [] if cells.is_factor else sorted({*suspected.get(at, ()), *cells.labelled_numbers})
        for at, cells in enumerate(columns)
    ]


def refuse_suspects(columns: Iterable[Cells], rows: Ints) -> None:
    """Refuse, for all these columns at once, the suspected codes that stand in the rows used."""
    columns = [cells for cells in columns if not (cells.is_factor or cells.values_are_real) and cells.has_numbers]
    if not columns:
        return
    numbers = np.array([cells.numbers for cells in columns])
    for place in np.flatnonzero(is_false_zero(numbers))[:1].tolist():
        at, row = divmod(place, numbers.shape[1])
        name = quoted(columns[at].name)
        raise InputError(
            f"{columns[at].name} holds 5.397605e-79 on {columns[at].place(row)}, which is what some programs make of "
            f"a 0 in a SAS transport file. Read that file itself, or write 0 there. If it marks a gap, state "
            f"`missing: {{{name}: [5.397605e-79]}}`; to keep it, `missing: {{{name}: []}}`."
        )
    each = zip(columns, codes_of(columns, numbers), strict=True)
    if found := [(cells, codes) for cells, codes in each if codes and np.isin(cells.numbers[rows], codes).any()]:
        cells, codes = found[0]
        holding = rows[np.isin(cells.numbers[rows], codes)]
        labels = "".join(
            f" (labelled {cells.labelled_numbers[own]!r})" for own in codes if own in cells.labelled_numbers
        )
        where = f"{labels} on {cells.place(holding[0])}{and_more_rows(holding.size)}"
        named, all_codes = {own.name: codes for own, codes in found}, [code for _, codes in found for code in codes]
        held = (set(own.numbers[np.isin(own.numbers, all_codes)].tolist()) for own in columns)
        is_real_elsewhere = any(own - {*named.get(one.name, ())} for one, own in zip(columns, held, strict=True))
        raise code_refusal(list(named.items()), where, None if is_real_elsewhere else "*")


def code_refusal(found: Sequence[tuple[str, Sequence[float]]], where: str, selector: str | None) -> InputError:
    """For these columns with their codes. `where` follows the first column's, and `selector` may stand for them all."""
    texts = [(quoted(name), [number_label(float(code)) for code in codes]) for name, codes in found]
    if selector and len(found) > MOST_NAMED:
        texts = [(quoted(selector), sorted({code for _, codes in texts for code in codes}, key=float))]
    stated = ", ".join(f"{name}: [{', '.join(codes)}]" for name, codes in texts)
    real = ", ".join(f"{name}: []" for name, _ in texts)
    return InputError(
        f"{found[0][0]} holds {series(number_label(float(code)) for code in found[0][1])}{where}, which looks like a "
        f"code for a gap. If it is, state `missing: {{{stated}}}` under `data`. If it is a real value, state "
        f"`missing: {{{real}}}`."
    )
