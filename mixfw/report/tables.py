"""Results as CSV: one table for each set of dimensions in each group."""

from collections import defaultdict
from collections.abc import Hashable, Iterator

import pandas as pd
import xarray as xr

from mixfw.outcomes import one_outcome
from mixfw.results import OUTCOME

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def csv_tables(tree: xr.DataTree) -> Iterator[tuple[str, bytes]]:
    for group in tree.descendants:
        if "draw" in group.dims:
            continue
        name = group.path.strip("/")
        for dims, frame in _frames(group.to_dataset()).items():
            if (ignored := group.attrs.get("ignored", "[]")) != "[]":
                frame["ignored"] = ignored
            # The byte-order mark makes Excel read the file as UTF-8.
            yield "_".join([name, *map(str, dims)]), _as_text(frame).to_csv(index=False).encode("utf-8-sig")


def _frames(dataset: xr.Dataset) -> dict[tuple[Hashable, ...], pd.DataFrame]:
    """Each outcome's rows stand below the last one's, without the padding that arrays need."""
    if OUTCOME not in dataset.dims:
        return {
            dims: dataset[names].to_dataframe(dims).reset_index()
            if dims
            else dataset[names].expand_dims("row").to_dataframe()
            for dims, names in variables_by_dims(dataset).items()
        }
    shared = [name for name, array in dataset.data_vars.items() if OUTCOME not in array.dims]
    stacked = xr.DataTree(dataset.drop_vars(shared))
    parts: dict[tuple[Hashable, ...], dict[str, pd.DataFrame]] = defaultdict(dict)
    for label in dataset[OUTCOME].values.tolist():
        for dims, frame in _frames(one_outcome(stacked, label).to_dataset()).items():
            parts[OUTCOME, *dims][label] = frame
    by_outcome = {dims: pd.concat(frames, names=[OUTCOME]).reset_index(OUTCOME) for dims, frames in parts.items()}
    return _frames(dataset[shared]) | by_outcome


def variables_by_dims(dataset: xr.Dataset) -> dict[tuple[Hashable, ...], list[Hashable]]:
    grouped = defaultdict(list)
    for name in dataset.data_vars:
        grouped[dataset.variables[name].dims].append(name)  # a DataArray takes a pass over all the variables to make
    return grouped


def _as_text(frame: pd.DataFrame) -> pd.DataFrame:
    """A leading apostrophe stops a spreadsheet from running a label as a formula."""

    def guarded(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell

    labels = frame.select_dtypes(exclude=["number", "bool"]).columns
    return frame.assign(**{label: frame[label].map(guarded) for label in labels}).rename(columns=guarded)
