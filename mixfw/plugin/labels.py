"""What readers see each column called. Stored results keep the columns' own names."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np
import xarray as xr

from mixfw.plugin.declarations import declared


class Labels:
    """A spec's `data.labels`. Call it with a column's name to get its label, or the name if it has none.

    Labels are put into a sentence or a title as it is written. Finished text is never searched for names.
    """

    def __init__(self, stated: Mapping[str, str] | None = None, columns: Iterable[str] = ()) -> None:
        stated = stated or {}
        self._columns = {*stated, *columns} if stated else set()
        uses = Counter(stated.get(name, name) for name in self._columns)
        self._labels = {name: label if uses[label] == 1 else f"{label} ({name})" for name, label in stated.items()}

    def __call__(self, name: str) -> str:
        return self._labels.get(name, name)

    def name_of(self, label: str) -> str:
        """The column that has this label, for matching an option's names and globs."""
        return next((name for name, own in self._labels.items() if own == label), label)

    def term(self, term: str, separator: str = "") -> str:
        """The label of a regression's term: a column, a level such as `sex[M]`, or several joined by `separator`."""
        if term in self._columns:
            return self(term)
        if separator and separator in term:
            return separator.join(map(self.term, term.split(separator)))
        ends = (at for at in reversed(range(len(term))) if term[at] == "[" and term[:at] in self._columns)
        end = next(ends, 0)
        return self(term[:end]) + term[end:] if end and term.endswith("]") else term

    def of_values(self, result: xr.Dataset, name: str) -> list[str] | None:
        """The values of an axis or a variable of text under their labels. None unless they are columns or terms."""
        if not self._labels or (array := result.variables[name]).dtype.kind not in "OU":
            return None
        about, values = declared(result, name), array.values.ravel().tolist()
        # The second axis of a matrix of features by features must keep matching the first.
        if about.get("role") == "columns" or (
            "feature" in result.coords and values == result["feature"].values.tolist()
        ):
            return list(map(self, values))
        if about.get("role") != "terms":
            return None
        return [self.term(value, about.get("separator", "")) for value in values]

    def applied_to(self, group: xr.DataTree) -> xr.DataTree:
        """A result as `findings` and `plots` get it, with labels on its axes of columns and terms."""

        def relabelled(result: xr.Dataset) -> xr.Dataset:
            variables = {
                name: xr.Variable(array.dims, np.array(shown, dtype=str).reshape(array.shape), array.attrs)
                for name, array in result.variables.items()
                if (shown := self.of_values(result, str(name))) is not None
            }
            return result.assign(variables).assign_attrs(labels=json.dumps(self._labels))

        return group.map_over_datasets(relabelled) if self._labels else group


def labels_of(result: xr.Dataset | xr.DataTree) -> Labels:
    """In `findings` and `plots`, the labels for columns that an option names, as in `labels_of(result)(self.time)`.

    The result's own axes of columns and terms carry their labels already.
    """
    return Labels(json.loads(result.attrs.get("labels", "{}")))
