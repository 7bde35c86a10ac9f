"""Gathers a study's page: its figures and its tables."""

from functools import partial

import xarray as xr

from mixfw.report.html import Page
from mixfw.report.images import Drawing, draw_images
from mixfw.report.labels import Labels
from mixfw.report.study.plots import study_plots
from mixfw.report.study.summary import EFFECT_MEASURES, HEADINGS, SELECTION_MEASURES, StudySummary, study_facts
from mixfw.report.tables import tree_tables
from mixfw.study.performance import TOP


def study_page(summary: StudySummary) -> Page:
    """A figure that fails adds to the summary's warnings."""
    study, labels = summary.study, Labels(summary.study.example.analyses[0].labels)
    images, faults = draw_images(
        Drawing(
            f"{outcome.label}_study" if study.example.listed else "study",
            partial(study_plots, study, outcome.performance),
            outcome.label,
            labels,
            "; ".join(f"{name} {caveat}" for name, caveat in study.caveats.items() if caveat),
        )
        for outcome in summary.outcomes
    )
    summary.warnings.extend(faults)
    context = {"summary": summary, "study": study, "facts": study_facts(study), "headings": HEADINGS}
    context |= {"selection_measures": SELECTION_MEASURES, "effect_measures": EFFECT_MEASURES}
    tables = list(tree_tables(_tabulated(summary.tree), labels))
    return Page("study.html", context, tables, images, summary.warnings, summary.failures)


def _tabulated(tree: xr.DataTree) -> xr.DataTree:
    """The measures, and a line for each fit. Each replicate's scores and selections are in results.nc alone."""
    fits = tree["replicates"].to_dataset().drop_dims("feature").sel(percentile=TOP, drop=True)
    return xr.DataTree.from_dict({"performance": tree["performance"].to_dataset(), "replicates": fits})
