"""Guesses the part that each column plays."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from mixfw.base.errors import InputError
from mixfw.commands.draft.profile import Profile
from mixfw.data.assembly.suspects import codes_of
from mixfw.data.readers.matrix import Matrix
from mixfw.data.table import Table
from mixfw.numerics.arrays import Floats, Ints
from mixfw.plugin.method import DataKind

WIDE = 100
LEAST_COMPLETE_SHARE = 0.5

_ID = r"i?id|seqn|u?subj(ect)?(id)?|participant|patient|obs|(person|sample|record|study|pat)id"
_CLUSTER = r"i?id|u?subj(ect)?(id)?|participant|patient|household|cluster"
_OUTCOME = r"y|outcome|response|target|phenotype|trait|case"
_TREATMENT = r"treat(ed|ment)?|condition|group|status|disease|diagnosis|genotype|infection|dose"
_TIME, _EVENT = r"time|months|years|days|followup|futime", r"event|died|dead|death|status"
_AGE = r"age|ridageyr"
_CONFOUNDER = rf"{_AGE}|sex|gender|bmi|race|ethnicity|smok\w*|edu\w*|income|ses|site|batch|parity|z"
_DESIGN = r"wt(mec|int|s\w+)\d+yr|sdmv(psu|stra)|psu|strat(a|um)|sampl(e|ing).weights?"
_IMPUTATION = r"imp|imputation"
_SPLIT = rf"folds?|train|{_IMPUTATION}"
_PARAMETER = re.compile(r"(CL|V[0-9CPDM]?|VSS|Q[0-9]?|K[AEM0-9]|K[0-9]{2}|F[0-9]|ALAG[0-9]|MAT|VMAX|EMAX|EC50)(/?_?F)?")
ETA = re.compile(r"ETA?_?[0-9]+|ETA[_(].+|PHI\([0-9]+\)")
_PHI_ITEM = re.compile(r"SUBJECT_NO|(ETC|PHC)\(.+|(SAEM)?OBJ")
_MONOLIX_ESTIMATES = ("mode", "mean", "SAEM")
"""The endings of its individual estimates, from the most to the least preferred."""
_MONOLIX_ITEM = re.compile(rf".+_({'|'.join(_MONOLIX_ESTIMATES)}|sd)")
_OCCASION = re.compile(r"[^#]+(#[0-9]+)+")
_NONMEM_ITEM = re.compile(r"TIME|TAD|(LN)?DV[0-9]?|AMT|RATE|EVID|MDV|CMT|SS|II|ADDL|BLQ|REP|[CI]?PRED|[CI]?W?RES|TV.+")


@dataclass
class Parts:
    """The part that a draft gives each column."""

    free: list[Profile]
    """The columns that have no part yet."""
    kind: DataKind = "exposures"
    imputations: str | None = None
    id: Profile | None = None
    cluster: Profile | None = None
    has_occasions: bool = False
    """Whether `id` holds Monolix's subject and occasion, as in 12#1."""
    outcomes: list[Profile] = field(default_factory=list)
    event: Profile | None = None
    why_outcome: str = "as you asked"
    features: list[Profile] = field(default_factory=list)
    levels: Floats = field(default_factory=lambda: np.empty(0))
    """For omics, values of the features, which tell their scale."""
    covariates: list[Profile] = field(default_factory=list)
    left_out: dict[str, list[str]] = field(default_factory=dict)
    """By reason."""

    @property
    def used(self) -> list[Profile]:
        """The columns that the draft analyses."""
        return [*self.outcomes, *([self.event] if self.event else []), *self.features, *self.covariates]

    def take(self, fits: Callable[[Profile], object], most: int | None = None) -> list[Profile]:
        """Remove from `free` the columns that fit, or the first `most` of them, and return them."""
        taken = [column for column in self.free if fits(column)][:most]
        names = {column.name for column in taken}
        self.free = [column for column in self.free if column.name not in names]
        return taken

    def take_one(self, fits: Callable[[Profile], object]) -> Profile | None:
        """As `take`, for the first column that fits."""
        return next(iter(self.take(fits, 1)), None)

    def leave_out(self, columns: Iterable[Profile], reason: str | None = None) -> None:
        """Record why the draft omits these columns. The default reason is each one's `fault`."""
        for column in columns:
            self.left_out.setdefault(reason or str(column.fault), []).append(column.name)


def guess_parts(table: Table, outcomes: Sequence[str], matrix: Matrix | None, key: str | None) -> Parts:
    """`key` is the column that joins the table to `matrix`."""
    counts = Counter(table.names)
    single = [table.cells(name) for name in table.names if counts[name] == 1]
    parts = Parts(list(map(Profile.of, single, codes_of(single))))
    if stacked := parts.take_one(_numbers_imputations):
        first = stacked.cells.numbers == 1
        parts.imputations, parts.free = stacked.name, [column.within(first) for column in parts.free]
    if repeated := [name for name, count in counts.items() if count > 1]:
        parts.left_out["a name that repeats"] = repeated
    stated = [table.cells(name).name for name in outcomes]
    parts.outcomes = parts.take(lambda column: column.name in stated)
    parts.id = parts.take_one(lambda column: column.name == key if key else _is_id(column, table))
    parts.cluster = parts.take_one(lambda column: not key and _is_cluster(column))
    if key and parts.id and not parts.id.is_unique:  # several records of each line
        parts.cluster = parts.id
    parts.leave_out(parts.take(lambda column: column.name.lstrip("#") == "FID"), "names a family")
    parts.leave_out(parts.take(lambda column: _PHI_ITEM.fullmatch(column.name)), "belongs to the model")
    parts.leave_out(parts.take(lambda column: column.fault))
    parts.leave_out(parts.take(lambda one: is_named_as_id(one.name) and one.is_unique), "may be another key")
    if design := parts.take(lambda column: column.called(_DESIGN)):
        design += parts.take(lambda column: column.name.lower() in ("wt", "wgt", "weight"))
    parts.leave_out(design, "may belong under `weights`, `strata` or `cluster`")
    parts.leave_out(parts.take(lambda column: column.called(_SPLIT)), "may number folds or `imputations`")
    if matrix is None and _is_monolix(parts):
        _assign_monolix(parts)
    elif matrix is None and _is_pharmacometric(parts):
        _assign_pharmacometric(parts)
    else:
        _assign(parts, matrix)
    if not parts.outcomes or not (parts.features or matrix):
        raise InputError(
            f"{table.source} has no column that looks like {'a feature' if parts.outcomes else 'an outcome'}. "
            "Name the outcome with --outcome, and give features in a file of their own with --features."
        )
    _leave_out_gaps(parts)
    return parts


def is_named_as_id(name: str) -> bool:
    """Whether a column's whole name is one such as `ID` or `SEQN`."""
    return bool(re.fullmatch(_ID, name.lstrip("#").lower()))


def _numbers_imputations(column: Profile) -> bool:
    """1, 2, ... in equal numbers, beside any 0 for the original rows."""
    if not (column.called(_IMPUTATION) and column.is_whole):
        return False
    numbers, sizes = np.unique(column.cells.numbers[column.cells.numbers != 0], return_counts=True)
    return len(numbers) > 1 and np.array_equal(numbers, np.arange(len(numbers)) + 1) and sizes.min() == sizes.max() > 1


def _is_id(column: Profile, table: Table) -> bool:
    leads = column.name == table.names[0] and "IID" not in table and (column.is_text or column.is_whole)
    if column.name == "SUBJECT_NO" and "ID" in table:  # a .phi file's count of its rows
        return False
    return (column.called(_ID) or (leads and not column.called(_CONFOUNDER))) and column.is_unique


def _is_cluster(column: Profile) -> bool:
    is_key = column.is_text or column.is_whole or column.cells.text is not None
    return column.called(_CLUSTER) and is_key and column.count > 2 and not column.is_coded and not column.is_unique


def _assign(parts: Parts, matrix: Matrix | None) -> None:
    rows = len(parts.free[0].missing) if parts.free else 0
    is_marker = sum(column.holds_calls for column in parts.free) >= WIDE and matrix is None
    width = len(matrix.block) if matrix else sum(column.is_amount for column in parts.free)
    if is_marker or (matrix and matrix.block.holds_calls):
        parts.kind = "genotypes"
    elif matrix and matrix.is_omics:
        parts.kind = "omics"
    elif width >= WIDE:
        parts.kind = "omics" if width > rows else "many features"
    if not parts.outcomes:
        _guess_outcome(parts)
    parts.leave_out(parts.take(lambda column: column.called(_OUTCOME)), "may be another outcome")
    if matrix is None:
        parts.features = parts.take(
            lambda column: not column.called(_CONFOUNDER) and (column.holds_calls if is_marker else column.is_amount)
        )
    if parts.kind == "omics":  # a sample sheet often restates the groups, and few samples leave room for little
        parts.levels = matrix.block.values if matrix else np.array([own.cells.numbers for own in parts.features])
        parts.covariates = parts.take(lambda one: one.called(_CONFOUNDER) and not (one.is_text and one.is_unique))
    else:
        parts.covariates = parts.take(lambda column: column.called(_CONFOUNDER) or not column.is_amount)
    parts.leave_out(parts.take(lambda _: True), "may be another outcome")


def _guess_outcome(parts: Parts) -> None:
    def is_binary(column: Profile) -> bool:
        return column.count == 2 and not column.called(_CONFOUNDER)

    def is_grouping(column: Profile) -> bool:
        return is_binary(column) or (column.is_text and not column.called(_CONFOUNDER) and not column.is_unique)

    def is_time(column: Profile) -> bool:
        return column.called(_TIME) and not column.called(_AGE) and column.is_amount and column.distinct[0] >= 0

    def is_event(column: Profile) -> bool:
        return column.called(_EVENT) and is_binary(column)

    def is_measurement(column: Profile) -> bool:
        return column.is_amount and not column.words and not column.called(_AGE)

    def is_trait(column: Profile) -> bool:
        """A trial's whole numbers are more often its years, blocks and litters."""
        return is_measurement(column) and not column.is_whole and not column.called(_CONFOUNDER)

    def is_binary_trait(column: Profile) -> bool:
        return is_binary(column) and (column.is_text or not is_among_markers)

    is_among_markers = sum(column.holds_calls for column in parts.free) >= WIDE
    is_omics = parts.kind == "omics"
    parts.why_outcome = "a guess from the names"
    found = parts.take_one(lambda column: column.called(_OUTCOME) and (column.count == 2 or not column.is_text))
    if not found and any(map(is_event, parts.free)) and (found := parts.take_one(is_time)):
        parts.event = parts.take_one(is_event)
    if not found and is_omics:
        found = parts.take_one(lambda column: column.called(_TREATMENT) and is_grouping(column))
    if not found and is_omics and (found := parts.take_one(is_binary)):
        parts.why_outcome = "a guess: the first column of two values"
    if not found and is_omics and (found := parts.take_one(is_grouping)):
        parts.why_outcome = "a guess: the first column of groups"
    if not found and parts.kind == "genotypes" and (found := parts.take_one(is_trait)):
        parts.why_outcome = "a guess: the first measurement with decimals"
    if not found and (found := parts.take_one(is_measurement)):
        parts.why_outcome = "a guess: the first measurement"
    if not found and parts.kind == "genotypes" and (found := parts.take_one(is_binary_trait)):
        parts.why_outcome = "a guess: the first column of two values"
    parts.outcomes = [found] if found else []


def _is_pharmacometric(parts: Parts) -> bool:
    names = [column.name for column in (*parts.outcomes, *parts.free)]
    has_subjects = any(key and key.name in ("ID", "USUBJID", "SUBJID") for key in (parts.id, parts.cluster))
    return has_subjects and any(name in ("CL", "CL/F", "CLF") or ETA.fullmatch(name) for name in names)


def _assign_pharmacometric(parts: Parts) -> None:
    if parts.cluster:
        subjects = pd.factorize(parts.cluster.cells.as_typed, use_na_sentinel=False)[0]
        parts.leave_out(parts.take(lambda column: _varies(column, subjects)), "changes within a subject")
    parameters = parts.take(lambda column: _PARAMETER.fullmatch(column.name) and column.is_amount)
    etas = parts.take(lambda column: ETA.fullmatch(column.name))
    if not parts.outcomes:
        parts.outcomes, parts.why_outcome = parameters or etas, "a guess: the individual estimates"
    parts.kind = _kind_of_estimates(parts.outcomes)
    chosen = {column.name for column in parts.outcomes}
    parts.leave_out((column for column in parameters + etas if column.name not in chosen), "may be another outcome")
    parts.leave_out(parts.take(lambda column: _NONMEM_ITEM.fullmatch(column.name)), "belongs to the model")
    parts.features = parts.take(lambda _: True)


def _is_monolix(parts: Parts) -> bool:
    names = [column.name for column in (*parts.outcomes, *parts.free)]
    return bool(parts.id) and any(name.endswith(("_SAEM", "_mode")) for name in names) and _names_a_parameter(names)


def _names_a_parameter(names: Sequence[str]) -> bool:
    """Whether a name is one such as Cl_mode or eta_V_SAEM, and not such as travel_mode."""
    stems = (name.removeprefix("eta_").rpartition("_")[0].upper() for name in names if _MONOLIX_ITEM.fullmatch(name))
    return any(name.endswith("_SAEM") for name in names) or any(map(_PARAMETER.fullmatch, stems))


def _assign_monolix(parts: Parts) -> None:
    assert parts.id
    if not parts.outcomes:
        endings = {column.name.rpartition("_")[2] for column in parts.free}
        best = next(ending for ending in _MONOLIX_ESTIMATES if ending in endings)
        parts.outcomes = parts.take(lambda column: column.name.endswith(f"_{best}"))
        parts.why_outcome = "a guess: the individual estimates"
    parts.leave_out(parts.take(lambda column: _MONOLIX_ITEM.fullmatch(column.name)), "may be another outcome")
    parts.has_occasions = bool(parts.id.words) and all(map(_OCCASION.fullmatch, parts.id.words))
    if parts.has_occasions:
        subjects = pd.factorize(np.array([key.partition("#")[0] for key in parts.id.cells.texts]))[0]
        parts.leave_out(parts.take(lambda column: _varies(column, subjects)), "changes within a subject")
    parts.kind, parts.features = _kind_of_estimates(parts.outcomes), parts.take(lambda _: True)


def _kind_of_estimates(outcomes: Sequence[Profile]) -> DataKind:
    is_positive = all(len(column.distinct) and column.distinct[0] > 0 for column in outcomes)
    return "parameters" if is_positive and not any(ETA.fullmatch(own.name) for own in outcomes) else "random effects"


def _varies(column: Profile, subjects: Ints) -> bool:
    present = ~column.missing
    return bool(pd.Series(column.cells.as_typed[present]).groupby(subjects[present]).nunique().max() > 1)


def _leave_out_gaps(parts: Parts) -> None:
    """Columns come in from the fullest on, for as long as half of the rows with an outcome stay complete."""
    complete = ~parts.outcomes[0].missing
    least, gappy = LEAST_COMPLETE_SHARE * complete.sum(), {}
    costly = parts.covariates if parts.kind == "omics" else (*parts.features, *parts.covariates)
    for column in sorted(costly, key=lambda column: column.missing.sum()):
        if (complete & ~column.missing).sum() >= least:
            complete &= ~column.missing
        else:
            gappy[column.name] = column
    if parts.features and all(column.name in gappy for column in parts.features):
        return
    parts.leave_out(gappy.values(), "its gaps would drop too many rows")
    parts.features = [column for column in parts.features if column.name not in gappy]
    parts.covariates = [column for column in parts.covariates if column.name not in gappy]
