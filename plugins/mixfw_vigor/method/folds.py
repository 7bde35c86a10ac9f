"""The folds that the options ask for."""

from collections.abc import Callable

import numpy as np

from mixfw.numerics.arrays import Ints
from mixfw.plugin import InputError, Problem, at_key, listing
from mixfw.plugin.columns import SourceTable, Values, as_text, first_word, gaps, is_text, level_order, parse_number
from mixfw_vigor.method.learners import Ensemble
from mixfw_vigor.model.training import Fold, Search, split
from mixfw_vigor.options import LEAVE_ONE_OUT, PADDING, Partition, VigorOptions

NO_ROWS = np.empty(0, dtype=np.intp)


def search_of(ensemble: Ensemble) -> Search:
    options = ensemble.options
    folds: int | Ints
    if isinstance(options.tune_folds, int):
        folds = options.tune_folds
    else:
        folds = np.unique(_labels(ensemble.training, "tune_folds"), return_inverse=True)[1]
    return Search(ensemble.settings, ensemble.effort, options.metric, folds)


def outer_folds(
    options: VigorOptions, problem: Problem, rng: np.random.Generator, warn: Callable[[str], None]
) -> list[Fold]:
    """Those of `cv`. Only a column or a file can put a row without an outcome in one."""
    if isinstance(options.cv, Partition):
        with at_key("cv", "partition"):
            return _from_file(problem.files["cv.partition"], problem, warn)
    if options.cv is None:
        return []
    if options.cv == LEAVE_ONE_OUT or isinstance(options.cv, int):
        folds = options.cv if isinstance(options.cv, int) else np.arange(problem.n_rows)
        return [Fold(rows, NO_ROWS, "") for rows in split(folds, problem.n_rows, rng)]
    observed = _labels(problem, "cv")
    unobserved = _labels(problem.unobserved, "cv") if problem.unobserved else observed[:0]
    levels = sorted(set(observed.tolist()), key=level_order)
    return [Fold(np.flatnonzero(observed == level), np.flatnonzero(unobserved == level), level) for level in levels]


def positions(problem: Problem) -> tuple[Ints, Ints]:
    """Of the rows with an outcome and of those without, in the table as written."""
    observed = np.arange(problem.n_rows) if problem.positions is None else problem.positions
    unobserved = problem.unobserved.positions if problem.unobserved else None
    return observed, NO_ROWS if unobserved is None else unobserved


def _labels(rows: Problem, option: str) -> Values:
    (column,) = rows.inputs[option]
    if column.levels is None:
        return as_text(column.values)
    return np.array([*column.levels, ""])[np.nan_to_num(column.values, nan=-1).astype(int)]


def _from_file(table: SourceTable, problem: Problem, warn: Callable[[str], None]) -> list[Fold]:
    header = np.array([parse_number(name) for name in table.names])
    if not np.isnan(header).any() and not (header[0] in (0, 1) and (np.diff(header) == 1).all()):
        raise InputError(
            f"the partition {table.source} begins with {listing(table.names, 3)}, which seem to be rows. "
            "Add a header that names the folds."
        )
    listed = {name: _listed_rows(table, name, problem.rows_read or problem.n_rows) for name in table.names}
    observed, unobserved = positions(problem)
    tested = np.unique(np.concatenate(list(listed.values())))
    if not np.isin(tested, observed).any():
        raise InputError(
            f"the partition {table.source} lists no row that is analysed and has an outcome. For subgroups or "
            "stacked imputations, give the folds as a column."
        )
    if (absent := np.setdiff1d(tested, np.append(observed, unobserved))).size:
        warn(
            f"The partition lists {len(absent)} of the rows that the analysis leaves out, and these are not tested: "
            f"{listing(absent + 1)}."
        )
    return [
        Fold(np.flatnonzero(np.isin(observed, rows)), np.flatnonzero(np.isin(unobserved, rows)), name)
        for name, rows in listed.items()
    ]


def _listed_rows(table: SourceTable, fold: str, rows: int) -> Ints:
    """Counted from 0."""
    entries = table.values(fold)
    entries = entries[~gaps(entries)]
    if not is_text(entries):
        entries = entries[entries != PADDING]
    wrong = entries if is_text(entries) else entries[~np.isin(entries, np.arange(1, rows + 1))]
    if wrong.size:
        raise InputError(
            f"the partition {table.source} lists {first_word(as_text(wrong))!r} under {fold}, which is no row. "
            f"Give positions from 1 to {rows}, and pad with blanks or {PADDING}."
        )
    if not entries.size:
        raise InputError(f"the partition {table.source} lists no row under {fold}. Remove that column.")
    return entries.astype(np.intp) - 1
