"""What `impute` drew, beside what was seen."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from mixfw.plugin.labels import Labels
from mixfw.plugin.results import MINUS

HEADINGS = {"seen": "Seen", "gaps": "Imputed gaps", "non-detects": "Imputed non-detects"}


def imputed_table(records: Sequence[Mapping[str, Any]], labels: Labels) -> pd.DataFrame:
    """One outcome's entry under `imputed` in the root's attribute `samples`, with a column for each kind of value."""
    rows: dict[tuple[str, str], dict[str, str]] = {}
    for record in records:
        name, cells = record["column"], {f"{labels(record['column'])}, rows": f"{record['n']:,}"}
        if record["quartiles"]:
            first, median, third = (f"{float(f'{own:.3g}'):zg}" for own in record["quartiles"])
            cells["median (Q1 to Q3)"] = f"{median} ({first} to {third})".replace("-", MINUS)
        cells |= {f"{level}, %": f"{share:.1f}" for level, share in record["percent"].items()}
        for what, text in cells.items():
            rows.setdefault((name, what), {"Column": what})[HEADINGS[record["kind"]]] = text
    columns = [
        "Column",
        *(heading for kind, heading in HEADINGS.items() if any(own["kind"] == kind for own in records)),
    ]
    names = [name for name, _ in rows]
    kinds = ["indented" if place and name == names[place - 1] else "plain" for place, name in enumerate(names)]
    return pd.DataFrame(list(rows.values()), kinds, columns).fillna("")
