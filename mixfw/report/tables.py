"""Results as CSV: one table for each set of dimensions in each group."""

import codecs
import io
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

import pandas as pd
import xarray as xr

from mixfw.plugin.declarations import is_row_level
from mixfw.plugin.labels import Labels
from mixfw.plugin.results import DRAW, OUTCOME

FORMULA_START = r"^([\t\r]|\s*[-=+@])"
SHEET_ROWS, SHEET_COLUMNS = 2**20, 2**14

Dims = tuple[Hashable, ...]


@dataclass(frozen=True, eq=False)
class CsvTable:
    """A file under tables/."""

    stem: str
    frame: pd.DataFrame | None
    """None for a table that is too large for a spreadsheet, and so stays in results.nc alone."""
    row_level: bool = False


def tree_tables(tree: xr.DataTree, runs: Mapping[str, xr.DataTree], labels: Labels) -> Iterator[CsvTable]:
    """The tables of all the groups but the variants, without draws. `runs` holds each outcome's own groups.

    With a list of outcomes, each one's rows stand below the last one's, without the padding that arrays need.
    """
    for top in (child for name, child in tree.children.items() if name != "variants"):
        for group in top.subtree:
            path = group.relative_to(tree)
            shared = [name for name in group.data_vars if OUTCOME not in group.variables[name].dims]
            each = {label: run[path].dataset for label, run in runs.items() if f"/{path}" in run.groups}
            parts: dict[Dims, dict[str, CsvTable]] = defaultdict(dict)
            for label, result in each.items() if OUTCOME in group.dims else ():
                for dims, table in _tables(result.drop_vars(shared), labels).items():
                    parts[OUTCOME, *dims][label] = table
            common = group.to_dataset()[shared] if OUTCOME in group.dims else next(iter(each.values()))
            tables = _tables(common.drop_vars(OUTCOME, errors="ignore"), labels)
            for dims, table in (tables | {dims: _joined(own) for dims, own in parts.items()}).items():
                frame = None if table.frame is None else with_ignored(table.frame, top)
                yield CsvTable("_".join([path, *map(str, dims)]), frame, table.row_level)


def stacked_tables(tree: xr.DataTree, labels: Labels) -> Iterator[CsvTable]:
    """As `tree_tables` for many outcomes, straight from their arrays. A row without any number is taken as padding."""
    for top in (child for name, child in tree.children.items() if name != "variants"):
        for group in top.subtree:
            for dims, table in _tables(group.to_dataset(), labels).items():
                if (frame := table.frame) is not None:
                    numbers = [name for name in variables_by_dims(group.dataset)[dims] if frame[name].dtype.kind == "f"]
                    frame = with_ignored(frame.dropna(how="all", subset=numbers) if numbers else frame, top)
                yield CsvTable("_".join([group.relative_to(tree), *map(str, dims)]), frame, table.row_level)


def _tables(result: xr.Dataset, labels: Labels) -> dict[Dims, CsvTable]:
    result = result.drop_dims(DRAW, errors="ignore")
    return {
        dims: CsvTable("", _frame(result, dims, names, labels), any(is_row_level(result, name) for name in names))
        for dims, names in variables_by_dims(result).items()
    }


def _joined(by_outcome: Mapping[str, CsvTable]) -> CsvTable:
    frames = {label: table.frame for label, table in by_outcome.items() if table.frame is not None}
    frame = pd.concat(frames, names=[OUTCOME]).reset_index(OUTCOME) if len(frames) == len(by_outcome) else None
    return CsvTable("", frame, any(table.row_level for table in by_outcome.values()))


def _frame(result: xr.Dataset, dims: Dims, names: list[Hashable], labels: Labels) -> pd.DataFrame | None:
    """Beside each dimension that names columns or terms stand their labels."""
    if len(names) >= SHEET_COLUMNS or (len(dims) > 1 and prod(result.sizes[dim] for dim in dims) >= SHEET_ROWS):
        return None
    if not dims:
        return result[names].expand_dims("row").to_dataframe()
    frame = result[names].to_dataframe(dims).reset_index()
    for dim in (str(dim) for dim in dims if dim in result.coords):
        if (shown := labels.of_values(result, dim)) and shown != (own := result[dim].values.tolist()):
            column = frame[dim].map(dict(zip(own, shown, strict=True)))
            frame.insert(list(frame).index(dim) + 1, f"{dim}_label", column, allow_duplicates=True)
    return frame


def with_ignored(frame: pd.DataFrame, result: xr.DataTree) -> pd.DataFrame:
    """With a column of the keys of `data` that the method was fitted without, if there are any."""
    ignored = result.attrs.get("ignored", "[]")
    return frame if ignored == "[]" else frame.assign(ignored=ignored)


def variables_by_dims(dataset: xr.Dataset) -> dict[Dims, list[Hashable]]:
    """The names of the variables that have each set of dimensions."""
    grouped = defaultdict(list)
    for name in dataset.data_vars:
        grouped[dataset.variables[name].dims].append(name)  # a DataArray takes a pass over all the variables to make
    return grouped


def as_csv(frame: pd.DataFrame) -> bytes:
    """UTF-8 that Excel opens rightly, and in which no text can run as a formula."""
    import pyarrow as pa  # it writes numbers far faster than pandas
    from pyarrow import compute, csv

    def as_array(column: "pd.Series[Any]") -> Any:
        if column.dtype.kind in "biufM":
            return pa.array(column, from_pandas=True)
        # A leading apostrophe stops a spreadsheet from running a label as a formula.
        return compute.replace_substring_regex(pa.array(column.astype("string")), FORMULA_START, r"'\0")

    headings = as_array(pd.Series(list(map(str, frame.columns)), dtype="string")).to_pylist()
    file = io.BytesIO()
    file.write(codecs.BOM_UTF8)  # so that Excel reads the file as UTF-8
    csv.write_csv(pa.table([as_array(column) for _, column in frame.items()], headings), file)
    return file.getvalue()
