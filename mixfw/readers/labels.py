"""Value labels, as SPSS, Stata and R's haven attach them to codes."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from mixfw.columns import number_label
from mixfw.names import tidy
from mixfw.readers.frame import table_from_frame
from mixfw.readers.table import Table
from mixfw.wording import listing

Labels = Mapping[Any, str]


def labelled_table(frame: pd.DataFrame, labels: Mapping[str, Labels], source: str) -> Table:
    """Codes that all carry labels become levels. A column with a few labels, such as 99 for refused, stays as it is."""
    levels, partial = {}, []
    for name in frame.columns[~frame.columns.duplicated(keep=False)].intersection(list(labels)):
        present = [code for code in frame[name].dropna().unique().tolist() if code != ""]
        found = {code: tidy(labels[name][code]) for code in present if labels[name].get(code, "").strip()}
        if found and len(found) == len(present):
            levels[name] = _told_apart(found)
            frame[name] = frame[name].map(levels[name]).astype("category")
        elif found:
            code = max(found)
            partial.append(f"{name} ({_shown(code)} is {found[code]!r})")
    note = (
        f"{source}: only some codes carry a label, so all count as they stand, in {listing(partial, 5)}. "
        "List any that mark a gap under `missing`."
    )
    return replace(
        table_from_frame(frame, source),
        notes=(note,) if partial else (),
        value_labels={tidy(name): {_shown(code): level for code, level in levels[name].items()} for name in levels},
    )


def _told_apart(labels: Labels) -> Labels:
    counts = Counter(labels.values())
    return {code: f"{label} ({_shown(code)})" if counts[label] > 1 else label for code, label in labels.items()}


def _shown(code: Any) -> str:
    return code if isinstance(code, str) else number_label(float(code))
