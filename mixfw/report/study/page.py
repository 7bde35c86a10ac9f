"""Gathers a study's page: its figures and its tables."""

from functools import partial

import xarray as xr

from mixfw.plugin import Simulator
from mixfw.report.html import Page
from mixfw.report.images import Drawing, draw_images
from mixfw.report.study.plots import study_plots
from mixfw.report.study.summary import EFFECT_MEASURES, HEADINGS, SELECTION_MEASURES, StudySummary, study_facts
from mixfw.report.tables import tree_tables
from mixfw.spec.registry import installed
from mixfw.study.performance import TOP


def study_page(summary: StudySummary) -> Page:
    """A figure that fails adds to the summary's warnings."""
    labels, stamp = (
        summary.record.analyses[0].shown,
        "; ".join(f"{name} {own}" for name, own in summary.caveats.items() if own),
    )
    images, faults = draw_images(
        Drawing(
            f"{label}_study" if summary.record.listed else "study",
            partial(study_plots, summary.grid, labels.applied_to(run.children["performance"]).to_dataset()),
            label,
            stamp,
        )
        for label, run in summary.runs.items()
    )
    summary.warnings.extend(faults)
    use = summary.record.spec["data"]["simulate"]["use"]
    simulator = next((own.summary() for own in installed().classes(Simulator) if own.use == use), "")
    context = {"summary": summary, "simulator": simulator, "facts": study_facts(summary.record), "headings": HEADINGS}
    context |= {"selection_measures": SELECTION_MEASURES, "effect_measures": EFFECT_MEASURES}
    runs = {label: _tabulated(run) for label, run in summary.runs.items()}
    tables = list(tree_tables(_tabulated(summary.tree), runs, labels))
    return Page("study.html", context, tables, images, summary.warnings, summary.failures)


def _tabulated(tree: xr.DataTree) -> xr.DataTree:
    """The measures, and a line for each fit. Each replicate's scores and selections are in results.nc alone."""
    fits = tree["replicates"].to_dataset().drop_dims("feature").sel(percentile=TOP, drop=True)
    return xr.DataTree.from_dict({"performance": tree["performance"].to_dataset(), "replicates": fits})
