"""Results as CSV: one table for each set of dimensions in each group."""

from collections import defaultdict
from collections.abc import Hashable, Iterator

import pandas as pd
import xarray as xr

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def csv_tables(tree: xr.DataTree) -> Iterator[tuple[str, bytes]]:
    for name, group in tree.children.items():
        dataset = group.to_dataset()
        for dims, variables in variables_by_dims(dataset).items():
            part = dataset[variables]
            frame = part.to_dataframe(dims).reset_index() if dims else part.expand_dims("row").to_dataframe()
            if (ignored := group.attrs.get("ignored", "[]")) != "[]":
                frame["ignored"] = ignored
            # The byte-order mark makes Excel read the file as UTF-8.
            yield "_".join([name, *map(str, dims)]), _as_text(frame).to_csv(index=False).encode("utf-8-sig")


def variables_by_dims(dataset: xr.Dataset) -> dict[tuple[Hashable, ...], list[Hashable]]:
    grouped = defaultdict(list)
    for name, array in dataset.data_vars.items():
        grouped[array.dims].append(name)
    return grouped


def _as_text(frame: pd.DataFrame) -> pd.DataFrame:
    """A leading apostrophe stops a spreadsheet from running a label as a formula."""

    def guarded(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell

    labels = frame.select_dtypes(exclude=["number", "bool"]).columns
    return frame.assign(**{label: frame[label].map(guarded) for label in labels}).rename(columns=guarded)
