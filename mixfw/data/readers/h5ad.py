"""The .h5ad files of AnnData 0.8 and later: `obs` as a table, and `X` or a layer as a matrix."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mixfw.base.errors import InputError
from mixfw.base.files import opened
from mixfw.base.wording import suggestion
from mixfw.data.readers.frame import table_from_frame
from mixfw.data.table import Table
from mixfw.numerics.arrays import Floats, Ints

H5AD = ".h5ad"
UNNAMED_INDEX, INDEX_NAME = "_index", "sample"
MOST_CELLS = 2 * 10**8


class H5ad:
    """One file. Each method opens it anew, and reads only what it needs."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with opened(path) as file:
            self.sha256 = hashlib.file_digest(file, "sha256").hexdigest()

    def samples(self) -> Table:
        """`obs`, with its index as the first column. An index without a name is called `sample`."""
        with self._root() as root:
            obs = root["obs"]
            index, names = obs.attrs["_index"], list(obs.attrs["column-order"])
            label = "obs_names" if INDEX_NAME in names else INDEX_NAME
            columns = {label if name == UNNAMED_INDEX else name: _column(obs[name]) for name in (index, *names)}
        return replace(table_from_frame(pd.DataFrame(columns), self.path.name), sha256=self.sha256)

    def names(self, axis: str) -> list[str]:
        """The index of `obs` or of `var`."""
        with self._root() as root:
            return [str(name) for name in _column(root[axis][root[axis].attrs["_index"]])]

    def values(self, layer: str | None, rows: Ints) -> Floats:
        """(feature, row) for these rows of `X`, or of a layer."""
        from scipy import sparse  # slow to import

        with self._root() as root:
            layers = {**({"X": root["X"]} if "X" in root else {}), **root.get("layers", {})}
            if (stored := layers.get(layer or "X")) is None:
                raise InputError(f"{self.path.name} has no layer {layer or 'X'!r}. {suggestion(layer or 'X', layers)}")
            kind = stored.attrs["encoding-type"]
            shape = stored.shape if kind == "array" else tuple(stored.attrs["shape"])
            if len(rows) * shape[1] > MOST_CELLS:
                raise InputError(
                    f"{len(rows):,} rows by {shape[1]:,} features of {self.path.name} exceed the limit of "
                    f"{MOST_CELLS:,} values. If the rows are single cells, sum them by sample first."
                )
            if kind == "array":
                ascending, places = np.unique(rows, return_inverse=True)
                dense = stored[ascending][places]
            else:
                layout = {"csr_matrix": sparse.csr_array, "csc_matrix": sparse.csc_array}[kind]
                dense = layout(tuple(stored[part][()] for part in ("data", "indices", "indptr")), shape)[rows].toarray()
        if np.isinf(dense).any():
            raise InputError(f"{self.path.name} holds infinite values. Correct them, or make them NaN.")
        return np.ascontiguousarray(dense.T, dtype=float)

    @contextmanager
    def _root(self) -> Iterator[Any]:
        import h5py  # slow to import

        try:
            with h5py.File(self.path) as root:
                if root.attrs.get("encoding-type") != "anndata":
                    raise ValueError("it lacks the mark of AnnData 0.8 or later")
                yield root
        except InputError:
            raise
        except (OSError, KeyError, ValueError, TypeError, IndexError) as error:
            raise InputError(f"{self.path.name} cannot be read as h5ad ({error}). Save it again.") from None


def _column(stored: Any) -> NDArray[Any] | pd.Categorical | pd.Series:
    """One column of `obs` or `var`, by its encoding."""
    kind = stored.attrs["encoding-type"]
    if kind == "categorical":
        return pd.Categorical.from_codes(stored["codes"][()], pd.Index(_column(stored["categories"])))
    if kind.startswith("nullable"):
        return pd.Series(_column(stored["values"])).convert_dtypes().mask(stored["mask"][()])
    return stored.asstr()[()] if kind == "string-array" else stored[()]
