"""The folds that `tune_folds` and `cv` ask for, and their refusals."""

from collections.abc import Callable
from math import ceil

import numpy as np

from mixfw.numerics.arrays import Ints
from mixfw.numerics.designs import codes
from mixfw.plugin import Context, InputError, Problem, at_key, listing
from mixfw.plugin.columns import SourceTable, Values, as_text, first_word, gaps, is_text, level_order, parse_number
from mixfw_vigor.method.ensemble import LearnerEnsemble
from mixfw_vigor.model.training import (
    FixedProjection,
    FoldPrediction,
    HeldOutFold,
    TuningChoice,
    TuningPlan,
    VariationalFit,
    cross_validate,
    leave_each_out,
    split_rows,
    train,
)
from mixfw_vigor.options import LEAVE_ONE_OUT, Partition, VigorOptions
from mixfw_vigor.results import PADDING, PredictedRows, table_positions

NO_ROWS = np.empty(0, dtype=np.intp)


def tuning_plan(ensemble: LearnerEnsemble) -> TuningPlan:
    """The settings to try, and the folds of `tune_folds`."""
    options, stated = ensemble.options, ensemble.options.tune_folds
    folds = stated if isinstance(stated, int) else codes(_labels(ensemble.training, "tune_folds"))
    starts = ensemble.count_starts()
    return TuningPlan(ensemble.settings(), options.metric, folds, starts, options.tol, options.max_iter)


def outer_folds(
    options: VigorOptions, problem: Problem, rng: np.random.Generator, warn: Callable[[str], None]
) -> list[HeldOutFold]:
    """The folds of `cv`. Only a column or a file can put a row without an outcome in a fold."""
    if isinstance(options.cv, Partition):
        with at_key("cv", "partition"):
            return _from_file(problem.files["cv.partition"], problem, warn)
    if options.cv is None:
        return []
    if options.cv == LEAVE_ONE_OUT or isinstance(options.cv, int):
        lines = problem.sampling.units
        folds = options.cv if isinstance(options.cv, int) else lines
        return [HeldOutFold(rows, NO_ROWS, "") for rows in split_rows(folds, lines, rng)]
    observed = _labels(problem, "cv")
    unobserved = _labels(problem.unobserved, "cv") if problem.unobserved else observed[:0]
    levels = sorted(set(observed.tolist()), key=level_order)
    return [
        HeldOutFold(np.flatnonzero(observed == level), np.flatnonzero(unobserved == level), level) for level in levels
    ]


def fit_and_cross_validate(
    ensemble: LearnerEnsemble, rows: PredictedRows, plan: TuningPlan, choice: TuningChoice, ctx: Context
) -> tuple[VariationalFit, list[FoldPrediction]]:
    """The chosen setting's fit to all rows, and the predictions of the folds of `cv`."""
    folds = outer_folds(ensemble.options, ensemble.training, ctx.rng("folds"), ctx.warn)
    is_closed = ensemble.leaves_out_in_closed_form
    # The folds go first, so that no two decompositions of a kernel are held at once.
    tested = cross_validate(rows.observed, rows.unobserved, plan, folds, ctx) if folds and not is_closed else []
    fit = train(FixedProjection(rows.observed), choice.best, plan, ctx)
    if is_closed:
        predicted = leave_each_out(fit)
        tested = [FoldPrediction(fold, predicted[fold.observed], choice) for fold in folds]
    return fit, tested


def check_folds(ensemble: LearnerEnsemble) -> None:
    """Refuse more folds than lines, folds that divide a line, and folds that leave too few rows to train on."""
    options, problem, terms = ensemble.options, ensemble.training, len(ensemble.terms)
    plan, everyone = tuning_plan(ensemble), np.arange(problem.n_rows)

    def check_tuning(held_out: Ints) -> None:
        if len(plan.settings) > 1:
            rows, folds = np.delete(everyone, held_out), plan.folds
            _refuse_more_folds_than_rows(folds, len(np.unique(ensemble.lines[rows])), "tune_folds")
            largest = ceil(len(rows) / folds) if isinstance(folds, int) else np.bincount(folds[rows]).max()
            _refuse_small_training_set(len(rows) - largest, terms, "tune_folds")

    _refuse_more_folds_than_rows(options.cv, ensemble.n_lines, "cv")
    if not isinstance(plan.folds, int):
        _refuse_divided_lines(problem, plan.folds, "tune_folds")
    check_tuning(NO_ROWS)
    for fold in outer_folds(options, problem, np.random.default_rng(0), lambda _: None):
        _refuse_small_training_set(problem.n_rows - len(fold.observed), terms, "cv")
        check_tuning(fold.observed)
        if problem.cluster:
            _refuse_divided_lines(problem, np.isin(everyone, fold.observed).astype(int), "cv")


def _refuse_divided_lines(problem: Problem, parts: Ints, option: str) -> None:
    if problem.cluster and (divided := problem.sampling.count_divided(parts)):
        raise InputError(
            f"`{option}` puts the records of {divided:,} values of {problem.cluster.name} in different folds, so a "
            "line would be predicted from its own records. Give each line one fold, or state a number of folds.",
            option,
        )


def _refuse_more_folds_than_rows(folds: object, rows: int, option: str) -> None:
    if isinstance(folds, int) and folds > rows:
        raise InputError(f"`{option}` asks for {folds} folds of {rows} rows. Ask for fewer.", option)


def _refuse_small_training_set(rows: int, terms: int, option: str) -> None:
    if rows <= terms:
        raise InputError(
            f"a fold of `{option}` leaves {rows} rows to train on, too few for {terms} fixed effects and the noise. "
            "Use more and smaller folds.",
            option,
        )


def _labels(rows: Problem, option: str) -> Values:
    (column,) = rows.inputs[option]
    if column.levels is None:
        return as_text(column.values)
    return np.array([*column.levels, ""])[np.nan_to_num(column.values, nan=-1).astype(int)]


def _from_file(table: SourceTable, problem: Problem, warn: Callable[[str], None]) -> list[HeldOutFold]:
    header = np.array([parse_number(name) for name in table.names])
    if not np.isnan(header).any() and not (header[0] in (0, 1) and (np.diff(header) == 1).all()):
        raise InputError(
            f"the partition {table.source} begins with {listing(table.names, 3)}, which seem to be rows. "
            "Add a header that names the folds."
        )
    listed = {name: _listed_rows(table, name, problem.rows_read or problem.n_rows) for name in table.names}
    observed, unobserved = table_positions(problem)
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
        HeldOutFold(np.flatnonzero(np.isin(observed, rows)), np.flatnonzero(np.isin(unobserved, rows)), name)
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
