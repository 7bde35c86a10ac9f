"""The tables of a mediation, for a paper."""

from collections.abc import Iterator

import xarray as xr

from mixfw.plugin import labels_of
from mixfw.plugin.family import ratio_name
from mixfw.plugin.tables import EstimateRow, EstimateTable, mixture_table
from mixfw_mediation.results import PARTS
from mixfw_mediation.text import ASSUMPTIONS


def all_tables(result: xr.Dataset, mediator: str, step: str) -> Iterator[EstimateTable]:
    """The three effects of all the features together, and then of each."""
    mediator, notes = labels_of(result)(mediator), [ASSUMPTIONS]
    if ratio_name(result["total"].attrs["scale"]):
        notes.insert(0, "Ratios are marginal, and so may lie nearer to 1 than those of a regression.")
    facts = {"indirect": _share(result)}
    rows = [
        EstimateRow(f"Per {step}, {label.lower()}", name, facts=facts.get(name, {}))
        for name, (label, _) in PARTS.items()
    ]
    yield mixture_table(rows, " ".join([f"The indirect effect runs through {mediator}.", *notes]))
    rows = [
        EstimateRow(label, f"feature_{name}", {"feature": feature}, feature)
        for feature in result["feature"].values.tolist()
        for name, (label, _) in PARTS.items()
    ]
    note = " ".join([f"Estimates are per {step} of one feature, with the others held fixed.", *notes])
    yield EstimateTable("split", f"Each feature, through {mediator},", rows, note, "Effect")


def _share(result: xr.Dataset) -> dict[str, str]:
    """The cell of the share mediated, unless the total may be 0 or the two parts have opposite directions."""
    share, lower, upper = (float(result[f"share_mediated{side}"]) for side in ("", "_lower", "_upper"))
    if not (0 <= share <= 1 and lower < upper):
        return {}
    return {"Share mediated (95% CI)": f"{share:.0%} ({lower:z.0%} to {upper:z.0%})"}
