"""A run at a glance, for a notebook or a prompt."""

from dataclasses import dataclass
from html import escape

import pandas as pd
import xarray as xr

from mixfw.base.errors import InputError
from mixfw.base.wording import listing
from mixfw.report.scores import SIGNS
from mixfw.report.study_summary import MEASURES, UNDEFINED, OutcomePerformance, StudySummary, summarise
from mixfw.report.summary import OutcomeSummary, RunSummary

MOST_ROWS = 30


@dataclass(frozen=True, repr=False)
class Overview:
    """Tables that show as text at a prompt, and as HTML in a notebook."""

    tables: dict[str, pd.DataFrame]
    """By caption."""
    warnings: list[str]

    def __repr__(self) -> str:
        tables = (f"{caption}\n{table.to_string(max_rows=MOST_ROWS)}" for caption, table in self.tables.items())
        return "\n\n".join([*tables, *self.warnings])

    def _repr_html_(self) -> str:
        tables = (
            f"<p><b>{escape(caption)}</b></p>{table.to_html(max_rows=MOST_ROWS)}"
            for caption, table in self.tables.items()
        )
        # These classes keep a notebook from reading a $ in a name as mathematics.
        parts = [*tables, *(f"<p>{escape(message)}</p>" for message in self.warnings)]
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def overview(results: xr.DataTree) -> Overview:
    """The comparison of the methods, or a study's performance, with every warning.

    Args:
        results: What `run` or `load` returns, or one of its variants.
    """
    if not isinstance(results, xr.DataTree) or "analyses" not in results.attrs:
        raise InputError("overview needs a run: what `run` or `load` returns, or one of its variants.")
    summary = summarise(results)
    if isinstance(summary, StudySummary):
        by_outcome = {own.label: _measured(own) for own in summary.outcomes}
    else:
        by_outcome = {own.analysis.label: _compared(own) for own in summary.outcomes if own.models}
    tables = {
        f"{label}: {caption}" if summary.record.listed else caption: table
        for label, own in by_outcome.items()
        for caption, table in own.items()
    }
    if isinstance(summary, RunSummary) and summary.across:
        tables["Across the outcomes, at a false discovery rate of 5% over all"] = summary.across.table(MOST_ROWS)
    return Overview(tables, [*summary.failures, *summary.warnings])


def _measured(outcome: OutcomePerformance) -> dict[str, pd.DataFrame]:
    cells = {(scenario, row.model): row.cells for scenario, rows in outcome.rows.items() for row in rows}
    table = pd.DataFrame.from_dict(cells, orient="index")[list(MEASURES)].rename_axis(["scenario", "model"])
    return {"Performance (Monte Carlo standard error)": table.loc[:, (table != UNDEFINED).any()]}


def _compared(outcome: OutcomeSummary) -> dict[str, pd.DataFrame]:
    rows, names = outcome.rows[:MOST_ROWS], pd.Index([model.name for model in outcome.models], name="model")
    cells = [
        [f"{'* ' if one.selected else ''}{one.score} {SIGNS[one.sign]} {one.note}".strip() for one in row.cells]
        for row in rows
    ]
    scores = pd.DataFrame(cells, pd.Index([row.label for row in rows], name="feature"), names)
    scores.insert(len(names), "votes", [row.votes for row in rows], allow_duplicates=True)
    described = [
        (own.kind, own.joint.text if own.joint else "", own.joint.scale if own.joint else "", listing(own.caveats))
        for own in outcome.models
    ]
    models = pd.DataFrame(described, names, ["kind", "joint (95% interval)", "scale", "caveats"])
    if "cv_error" in outcome.comparison:
        models["cv_error"] = outcome.comparison["cv_error"].values
    total = len(outcome.analysis.features)
    shown = f"the strongest {MOST_ROWS} of {total:,}; " if total > MOST_ROWS else ""
    return {f"Scores ({shown}* selected; + and - give the direction)": scores, "Methods": models}
