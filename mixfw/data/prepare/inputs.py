"""The columns and files that a method's options name."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial

from mixfw.base.errors import InputError, at_key
from mixfw.base.names import select_names
from mixfw.data.assembly.files import Files
from mixfw.data.prepare.other_rows import new_rows
from mixfw.data.prepare.prepared import Prepared, Selector
from mixfw.data.prepare.values import typed_column
from mixfw.data.table import Table
from mixfw.plugin import Method, NewRows, OtherFeatures, SameRows, WholeFile
from mixfw.plugin.blocks import Block
from mixfw.plugin.options import FeatureFile
from mixfw.plugin.problem import Problem
from mixfw.spec.registry import naming_plugin_on_error


@dataclass(frozen=True)
class Inputs:
    """The columns and files that one method asks for, by option."""

    named: dict[str, Sequence[str]] = field(default_factory=dict)
    features: dict[str, Selector] = field(default_factory=dict)
    same_rows: dict[str, Table] = field(default_factory=dict)
    files: dict[str, Table] = field(default_factory=dict)
    new_rows: dict[str, NewRows] = field(default_factory=dict)

    @property
    def columns(self) -> Iterator[str]:
        """The names of the table's columns among them."""
        for selector in (*self.named.values(), *self.features.values()):
            yield from () if isinstance(selector, FeatureFile) else selector

    @property
    def feature_files(self) -> dict[str, FeatureFile]:
        """The files of features among them."""
        return {option: file for option, file in self.features.items() if isinstance(file, FeatureFile)}


def at_option(option: str) -> AbstractContextManager[None]:
    """Place the refusals raised inside at an option, such as `learners.0.kernel`."""
    return at_key(*(int(step) if step.isdigit() else step for step in option.split(".")))


def read_inputs(method: Method, table: Table, in_file: Sequence[str], files: Files) -> Inputs:
    """`in_file` names the data's features, where they come from a file of their own."""
    inputs = Inputs()
    with naming_plugin_on_error(method):
        asked = method.inputs()
    for option, wanted in asked.items():
        with at_option(option):
            match wanted:
                case OtherFeatures(FeatureFile() as file):
                    inputs.features[option] = file
                case OtherFeatures([*stated]):
                    names = list(dict.fromkeys([*table.names, *in_file]))
                    inputs.features[option] = select_names(stated, names, table.source)
                case SameRows(file):
                    inputs.same_rows[option] = _same_rows(files.table(file), table)
                case WholeFile(file, row_labels):
                    whole = files.table(file, labelled=row_labels)
                    inputs.files[option] = _with_row_labels(whole) if row_labels else whole
                case NewRows():
                    inputs.new_rows[option] = wanted
                case [*named]:
                    inputs.named[option] = list(map(table.name_of, named))
    return inputs


def with_columns(prepared: Prepared, inputs: Inputs) -> Problem:
    """The problem with what a method asked for of its own rows, and the whole files."""
    problem = prepared.problem
    blocks = {option: prepared.block(stated) for option, stated in (inputs.named | inputs.features).items()}
    for option in inputs.features:
        if problem.outcome.name in blocks[option].names:
            with at_option(option):
                raise InputError(f"{problem.outcome.name} is the outcome, so it cannot be a feature. Leave it out.")
    rows = prepared.rows
    for option, table in inputs.same_rows.items():
        with at_option(option):
            for name in table.names:
                table.cells(name).refuse_gaps(rows)
            blocks[option] = Block.of(typed_column(table.cells(name), rows, {}) for name in table.names)
    whole = prepared.whole
    whole_inputs = {option: whole.block(names) for option, names in inputs.named.items()} if whole else {}
    return replace(problem, inputs=blocks, files=inputs.files, whole_inputs=whole_inputs)


def with_new_rows(problem: Problem, prepared: Prepared, inputs: Inputs, files: Files, refit: bool = False) -> Problem:
    """A `refit` gets only those that are part of the model."""
    kept = tuple(option for option, wanted in inputs.new_rows.items() if not wanted.with_covariates)
    rows = {}
    for option in kept if refit else inputs.new_rows:
        with at_option(option):
            rows[option] = new_rows(prepared, inputs.new_rows[option], inputs.features, files)
    return replace(problem, new_rows=rows, kept_in_refits=kept)


def _same_rows(file: Table, data: Table) -> Table:
    if len(file) != len(data):
        raise InputError(
            f"{file.source} has {len(file)} rows and {data.source} has {len(data)}. "
            "It needs one row for each row of the data, the incomplete ones too."
        )
    return file


def _with_row_labels(table: Table) -> Table:
    if table.row_labels is None:
        return table
    labels = partial(replace, table.row_labels, name="(row labels)")
    return replace(table, names=["(row labels)", *table.names], columns=[labels, *table.columns])
