"""A study's folder: its page, its figures and its tables."""

import json
from collections.abc import Iterator
from pathlib import Path

import jinja2
import matplotlib
import xarray as xr

from mixfw.output import write_files
from mixfw.report.html import as_yaml, environment
from mixfw.report.images import STYLE, Image
from mixfw.report.tables import csv_tables
from mixfw.study.performance import TOP
from mixfw.study.plots import study_plots
from mixfw.study.summary import EFFECT_MEASURES, HEADINGS, SELECTION_MEASURES, StudySummary, study_facts


def write_study(folder: Path, tree: xr.DataTree, summary: StudySummary) -> None:
    with matplotlib.rc_context(STYLE):
        images = list(_images(summary))
    write_files(folder, tree, _page(tree, summary, images), csv_tables(_tabulated(tree)), images)


def _images(summary: StudySummary) -> Iterator[Image]:
    for outcome in summary.outcomes:
        prefix = f"{outcome.label}_" if summary.study.example.listed else ""
        try:
            for plot in study_plots(summary.study, outcome.performance):
                yield Image.of(plot, outcome.label, plot.name.partition("_")[0], f"{prefix}study_{plot.name}")
        except Exception as error:  # a fault in a drawing must not cost the results
            summary.warnings.append(f"A figure failed ({type(error).__name__}: {error}).")


def _tabulated(tree: xr.DataTree) -> xr.DataTree:
    """The measures, and a line for each fit. Each replicate's scores and selections are in results.nc alone."""
    fits = tree["replicates"].to_dataset().drop_dims("feature").sel(percentile=TOP, drop=True)
    return xr.DataTree.from_dict({"performance": tree["performance"].to_dataset(), "replicates": fits})


def _page(tree: xr.DataTree, summary: StudySummary, images: list[Image]) -> str:
    loaders = [jinja2.PackageLoader("mixfw.study"), jinja2.PackageLoader("mixfw.report")]
    recorded = {key: json.loads(tree.attrs[key]) for key in ("spec", "sha256", "versions")}
    return (
        environment()
        .overlay(loader=jinja2.ChoiceLoader(loaders))
        .get_template("study.html")
        .render(
            recorded | {"spec": as_yaml(recorded["spec"])},
            simulate=as_yaml(recorded["spec"]["data"]["simulate"]),
            summary=summary,
            study=summary.study,
            facts=study_facts(summary.study),
            images=images,
            headings=HEADINGS,
            selection_measures=SELECTION_MEASURES,
            effect_measures=EFFECT_MEASURES,
        )
    )
