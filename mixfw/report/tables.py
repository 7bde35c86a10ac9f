"""Results as CSV: one table for each set of dimensions in each group."""

import codecs
import io
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from math import prod
from typing import Any

import pandas as pd
import xarray as xr

from mixfw.engine.outcomes import one_outcome
from mixfw.plugin.results import DRAW, OUTCOME
from mixfw.report.labels import NO_LABELS, Labels

FORMULA_START = r"^([\t\r]|\s*[-=+@])"
ROW_DIMS = re.compile(r"(.*_)?(row|subject|cluster)\d*")
SHEET_ROWS, SHEET_COLUMNS = 2**20, 2**14

Dims = tuple[Hashable, ...]


@dataclass(frozen=True, eq=False)
class Table:
    stem: str
    frame: pd.DataFrame | None
    """None for a table that is too large for a spreadsheet, and so stays in results.nc alone."""
    row_level: bool = False


def is_row_level(dims: Iterable[Hashable]) -> bool:
    return any(ROW_DIMS.fullmatch(str(dim)) for dim in dims)


def tree_tables(tree: xr.DataTree, labels: Labels = NO_LABELS) -> Iterator[Table]:
    """Of all the groups below `tree` but the variants, which have labels of their own. Draws are left out."""
    for top in (child for name, child in tree.children.items() if name != "variants"):
        for group in top.subtree:
            for dims, frame in _frames(group.to_dataset().drop_dims(DRAW, errors="ignore")).items():
                if frame is not None:
                    frame = with_ignored(_with_labels(frame, dims, labels), top)
                yield Table("_".join([group.relative_to(tree), *map(str, dims)]), frame, is_row_level(dims))


def with_ignored(frame: pd.DataFrame, result: xr.DataTree) -> pd.DataFrame:
    ignored = result.attrs.get("ignored", "[]")
    return frame if ignored == "[]" else frame.assign(ignored=ignored)


def _with_labels(frame: pd.DataFrame, dims: Dims, labels: Labels) -> pd.DataFrame:
    """Beside each dimension that names columns, their labels."""
    for dim in dims if labels else ():
        if pd.api.types.is_string_dtype(frame[dim]) and not is_row_level([dim]):
            codes, distinct = pd.factorize(frame[dim])
            names = distinct.tolist()
            if (shown := list(map(labels if dim == "feature" else labels.in_text, names))) != names:
                place = list(frame).index(dim) + 1
                frame.insert(place, f"{dim}_label", pd.Index(shown)[codes], allow_duplicates=True)
    return frame


def _frames(dataset: xr.Dataset) -> dict[Dims, pd.DataFrame | None]:
    """Each outcome's rows stand below the last one's, without the padding that arrays need."""
    if OUTCOME not in dataset.dims:
        return {dims: _frame(dataset, dims, names) for dims, names in variables_by_dims(dataset).items()}
    shared = [name for name in dataset.data_vars if OUTCOME not in dataset.variables[name].dims]
    stacked = xr.DataTree(dataset.drop_vars(shared))
    parts: dict[Dims, dict[str, pd.DataFrame | None]] = defaultdict(dict)
    for label in dataset[OUTCOME].values.tolist() if stacked.data_vars else ():
        for dims, frame in _frames(one_outcome(stacked, label).to_dataset()).items():
            parts[OUTCOME, *dims][label] = frame
    return _frames(dataset[shared].drop_vars(OUTCOME, errors="ignore")) | {
        dims: None
        if any(frame is None for frame in frames.values())
        else pd.concat(frames, names=[OUTCOME]).reset_index(OUTCOME)
        for dims, frames in parts.items()
    }


def _frame(dataset: xr.Dataset, dims: Dims, names: list[Hashable]) -> pd.DataFrame | None:
    if len(names) >= SHEET_COLUMNS or (len(dims) > 1 and prod(dataset.sizes[dim] for dim in dims) >= SHEET_ROWS):
        return None
    return dataset[names].to_dataframe(dims).reset_index() if dims else dataset[names].expand_dims("row").to_dataframe()


def variables_by_dims(dataset: xr.Dataset) -> dict[Dims, list[Hashable]]:
    grouped = defaultdict(list)
    for name in dataset.data_vars:
        grouped[dataset.variables[name].dims].append(name)  # a DataArray takes a pass over all the variables to make
    return grouped


def as_csv(frame: pd.DataFrame) -> bytes:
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
