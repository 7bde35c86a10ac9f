"""report.html for a run or a study: one file, with no script and nothing fetched from a network."""

import json
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any

import jinja2
import pandas as pd
import xarray as xr
import yaml

from mixfw.plugin import Simulator
from mixfw.plugin.declarations import is_row_level
from mixfw.plugin.figures import Plot
from mixfw.report.details import details, diagnostics_table, single_values, validation_table
from mixfw.report.drawings import comparison, sample
from mixfw.report.drawings.study import study_plots
from mixfw.report.drawings.variants import feature_forest, joint_forests
from mixfw.report.facts import facts, flow_table, gaps_table
from mixfw.report.images import Drawing, Image, draw_images
from mixfw.report.imputed import imputed_table
from mixfw.report.manuscript import numbered, result_tables
from mixfw.report.printed import PrintedTable
from mixfw.report.scores import cell_text
from mixfw.report.study_summary import (
    DISCOVERY_MEASURES,
    EFFECT_MEASURES,
    HEADINGS,
    SELECTION_MEASURES,
    StudySummary,
    study_facts,
)
from mixfw.report.summary import ModelSummary, OutcomeSummary, RunSummary, recreate
from mixfw.report.table_one import TableOne
from mixfw.report.tables import CsvTable, stacked_tables, tree_tables, with_ignored
from mixfw.report.variants import SideBySide, side_by_side, variant_records
from mixfw.spec.registry import installed
from mixfw.study.performance import TOP

MOST_LISTED = 200
MOST_SUBGROUPS_DRAWN = 12
COMPARISONS = {
    "joint": comparison.joint_plots,
    "agreement": comparison.agreement_plots,
    "roc": comparison.roc_plots,
    "validation": comparison.validation_plots,
}
"""By the place where the templates show them."""
NOT_INSTALLED = "{}: no installed plugin takes its stored options, so its own findings and figures are left out."


@dataclass(frozen=True)
class Page:
    """A report with all that is written beside it."""

    template: str
    """It extends base.html."""
    context: Mapping[str, Any]
    tables: Sequence[CsvTable]
    images: Sequence[Image]
    texts: Mapping[str, str] = field(default_factory=dict)
    """Text files, by their stem."""
    paper: Sequence[PrintedTable] = ()
    """The tables of the Word file and the workbook."""


def render_html(page: Page, tree: xr.DataTree, names: Mapping[CsvTable | Image | str, str]) -> str:
    """The page as HTML. `names` says where each table, figure and text is saved, without its suffix."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mixfw.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"base64": lambda content: b64encode(content).decode(), "cell": cell_text, "yaml": _as_yaml}
    tabulators = (details, single_values, diagnostics_table, validation_table, flow_table)
    environment.globals |= {"page": page, "names": names} | {function.__name__: function for function in tabulators}
    recorded = {key: json.loads(tree.attrs[key]) for key in ("spec", "sha256", "versions")}
    return environment.get_template(page.template).render(recorded | dict(page.context))


def _as_yaml(content: Any) -> str:
    return yaml.safe_dump(_abridged(content), sort_keys=False, allow_unicode=True, default_flow_style=None)


def _abridged(content: Any) -> Any:
    if isinstance(content, dict):
        return {key: _abridged(value) for key, value in content.items()}
    if isinstance(content, list):
        rest = [f"and {len(content) - MOST_LISTED:,} more, in results.nc"] if len(content) > MOST_LISTED else []
        return [*map(_abridged, content[:MOST_LISTED]), *rest]
    return content


def run_page(summary: RunSummary) -> Page:
    """Gather a run's tables, figures and text. A figure or a method's own table that fails adds a warning."""
    samples, methods = (json.loads(summary.tree.attrs.get(key, "{}")) for key in ("samples", "methods_text"))
    shown = {own.analysis.label for own in (summary.first, *summary.outcomes)}
    described = {label: TableOne.of(stored) for label, stored in samples.get("outcomes", {}).items() if label in shown}
    by_subgroup = [
        own | {"table": TableOne.of(own["table"])} for own in samples.get("subgroups", ()) if own["outcome"] in shown
    ]
    simulate, analyses = summary.record.spec["data"].get("simulate"), side_by_side(summary, alone_too=True)
    compared = analyses if summary.variants else []
    simulator = recreate(Simulator, simulate) if simulate else None
    drawings = [*_drawings(summary), *_sample_drawings(summary, samples, described, simulator)]
    images, faults = draw_images([*drawings, *_variant_drawings(compared)])
    absent = [model.name for outcome in summary.outcomes for model in outcome.models if not model.method]
    if simulate and not simulator:
        absent.append("The simulator")
    faults += map(NOT_INSTALLED.format, dict.fromkeys(absent))
    tables = []
    for label, table in described.items():
        tables += _described_tables(_prefix(summary, label), table)
    imputed = {
        own.analysis.label: imputed_table(records, own.labels)
        for own in summary.outcomes
        if (records := samples.get("imputed", {}).get(own.analysis.label))
    }
    tables += [CsvTable(f"{_prefix(summary, label)}imputed", table) for label, table in imputed.items()]
    for own in by_subgroup:
        tables += _described_tables(f"variants_{own['variant']}_{_prefix(summary, own['outcome'])}", own["table"])
    if records := [record for own in compared for record in variant_records(own)]:
        tables.append(CsvTable("variants", pd.DataFrame(records)))
    tables += _result_tables(summary, "", faults)
    for path, variant in summary.variants.items():
        tables += (_of_variant(own, path) for own in _result_tables(variant, f"variants_{path}_", faults))
    paper = numbered(_paper_tables(summary, analyses, described, by_subgroup))
    faults += dict.fromkeys(fault for own in analyses for fault in own.faults)
    summary.warnings.extend(faults)
    context = {
        "summary": summary,
        "facts": facts(summary.record),
        "described": described,
        "imputed": imputed,
        "methods": methods,
        "simulator": simulator,
        "side_by_side": compared,
        "most_subgroups_drawn": MOST_SUBGROUPS_DRAWN,
    }
    texts = {"methods": plain_methods_text(methods)} if methods else {}
    return Page("report.html", context, tables, images, texts, paper)


def _paper_tables(
    summary: RunSummary,
    analyses: Sequence[SideBySide],
    described: Mapping[str, TableOne],
    by_subgroup: Sequence[Mapping[str, Any]],
) -> Iterator[PrintedTable]:
    """The participants, the features, and each outcome's results."""
    for outcome in summary.outcomes or [summary.first]:
        analysis = outcome.analysis
        if table := described.get(analysis.label):
            whose = f" in the analysis of {analysis.title}" if summary.record.listed else ""
            by = analysis.shown(analysis.event or analysis.outcome)
            yield table.for_paper(f"Characteristics of the participants{whose}", analysis, by)
            if outcome is summary.first and (own := table.distributions("Distributions of the features", analysis)):
                yield own
    for path, across in summary.overviews.items():
        yield across.for_paper("The features across the outcomes" + (f", in the variant {path}" if path else ""))
    for own_analyses in analyses:
        yield from result_tables(own_analyses)
    for groups in by_subgroup:
        variants = (own for path, own in summary.record.variants.items() if path.startswith(f"{groups['variant']}/"))
        analysis = next(one for own in variants for one in own.analyses if one.label == groups["outcome"])
        by = analysis.shown(analysis.subgroup[0]) if analysis.subgroup else groups["variant"]
        whose = f", in the analysis of {analysis.title}" if summary.record.listed else ""
        yield groups["table"].for_paper(f"Characteristics of the participants, by {by}{whose}", analysis, by)


def _of_variant(table: CsvTable, path: str) -> CsvTable:
    """A file's name cannot hold every level, so a subgroup's own tables say whose they are."""
    if table.frame is None or "/" not in path or "subgroup" in table.frame:
        return table
    return replace(table, frame=table.frame.assign(subgroup=path.partition("/")[2]))


def plain_methods_text(stored: Mapping[str, list[str]]) -> str:
    """The paragraphs and their numbered references, as in methods.txt."""
    numbered = "\n".join(f"[{number}] {source}" for number, source in enumerate(stored["references"], 1))
    return "\n\n".join([*stored["paragraphs"], *(["References", numbered] if numbered else [])]) + "\n"


def _prefix(summary: RunSummary | StudySummary, label: str) -> str:
    return f"{label}_" if summary.record.listed else ""


def _described_tables(prefix: str, described: TableOne) -> list[CsvTable]:
    printed = described.printed(described.weightings)
    return [CsvTable(f"{prefix}table1", printed), CsvTable(f"{prefix}table1_values", described.values)]


def _result_tables(summary: RunSummary, prefix: str, faults: list[str]) -> Iterator[CsvTable]:
    for outcome in summary.outcomes:
        own = prefix + _prefix(summary, outcome.analysis.label)
        yield CsvTable(f"{own}flow", flow_table(outcome.analysis))
        if outcome.analysis.missing:
            yield CsvTable(f"{own}flow_missing", gaps_table(outcome.analysis))
        yield from _extra_tables(outcome, own, faults)
    if summary.across:
        yield CsvTable(f"{prefix}outcomes", summary.across.table())
    runs = {outcome.analysis.label: outcome.run for outcome in summary.outcomes}
    labels = summary.record.analyses[0].shown
    for table in (
        stacked_tables(summary.tree, labels) if summary.is_abridged else tree_tables(summary.tree, runs, labels)
    ):
        yield replace(table, stem=prefix + table.stem)


def _extra_tables(outcome: OutcomeSummary, prefix: str, faults: list[str]) -> Iterator[CsvTable]:
    for model in outcome.models:
        try:
            offered = model.method.extra_tables(model.group) if model.method else {}
            frames = {name: pd.DataFrame(table) for name, table in offered.items()}
        except Exception as error:  # a fault in a plugin's table must not cost the fitted results
            faults.append(f"{prefix}{model.name}: a table failed ({type(error).__name__}: {error}).")
            continue
        # Their layout is the method's own, so they may hold rows wherever its result does.
        results = [group.to_dataset() for group in model.group.subtree] if frames else []
        has_rows = any(is_row_level(result, name) for result in results for name in result.variables)
        for name, frame in frames.items():
            yield CsvTable(f"{prefix}{model.name}_{name}", with_ignored(frame, model.group), has_rows)


def _drawings(summary: RunSummary) -> Iterator[Drawing]:
    for outcome in summary.outcomes:
        label = outcome.analysis.label
        prefix = _prefix(summary, label)
        for place, draw in COMPARISONS.items():
            yield Drawing(f"{prefix}comparison", partial(draw, outcome), (place, label))
        yield Drawing(f"{prefix}sample", partial(sample.flow_diagram, outcome.analysis), ("flow", label))
        for model in outcome.models:
            if model.method:
                plots, stamp = partial(model.method.plots, model.labelled), model.flagged if model.caveats else ""
                yield Drawing(prefix + model.name, plots, ("model", label, model.name), stamp)
    if summary.across and summary.is_abridged:
        yield Drawing("outcomes", summary.across.plots, "overview")
    for name in summary.record.model_names if summary.record.listed and not summary.is_abridged else ():
        models = {own.labels(own.analysis.label): found for own in summary.outcomes if (found := own.model(name))}
        if models and (method := next(iter(models.values())).method):
            plots = partial(method.plots_across_outcomes, {label: own.labelled for label, own in models.items()})
            stamp = "; ".join(f"{label}: {model.flagged}" for label, model in models.items() if model.caveats)
            yield Drawing(name, plots, "across outcomes", stamp)


def _sample_drawings(
    summary: RunSummary, samples: Mapping[str, Any], described: Mapping[str, TableOne], simulator: Simulator | None
) -> Iterator[Drawing]:
    first = summary.first
    if samples:
        yield Drawing(
            "sample", partial(sample.distributions, first, samples["features"], described[first.analysis.label])
        )
        yield Drawing("sample", partial(sample.correlations, first, samples["features"]))
    if simulator:
        columns = (own for name, own in summary.tree.children["data"].variables.items() if name != "row")
        table = {first.labels(own.attrs["long_name"]): own.values for own in columns}
        result = first.labels.applied_to(first.run.children["simulation"]).to_dataset()
        yield Drawing("simulation", partial(simulator.plots, table, result))


def _variant_drawings(analyses: Sequence[SideBySide]) -> Iterator[Drawing]:
    for own in analyses:
        stem = f"{own.label}_variants" if own.label else "variants"
        yield Drawing(stem, partial(joint_forests, own), ("variants", own.label))
        for name in own.model_names:
            yield Drawing(stem, partial(feature_forest, own, name), ("variants", own.label, name))
        for arm in own.subgroups[:MOST_SUBGROUPS_DRAWN]:
            for model in arm.outcome.models:
                stamp = model.with_caveats(f"{model.name}, {arm.outcome.analysis.subgroup_text}")
                place = ("subgroup", own.label, arm.path)
                yield Drawing(f"{stem}_{arm.path}_{model.name}", partial(_main_plot, model), place, stamp)


def _main_plot(model: ModelSummary) -> Iterator[Plot]:
    return islice(model.method.plots(model.labelled) if model.method else (), 1)


def study_page(summary: StudySummary) -> Page:
    """Gather a study's figures and tables. A figure that fails adds to the summary's warnings."""
    labels, drawings = summary.record.analyses[0].shown, []
    stamp = "; ".join(f"{name} {own}" for name, own in summary.caveats.items() if own)
    for label, run in summary.runs.items():
        plots = partial(study_plots, summary.grid, labels.applied_to(run.children["performance"]).to_dataset())
        drawings.append(Drawing(f"{_prefix(summary, label)}study", plots, label, stamp))
    images, faults = draw_images(drawings)
    summary.warnings.extend(faults)
    use = summary.record.spec["data"]["simulate"]["use"]
    simulator = next((own.summary() for own in installed().classes(Simulator) if own.use == use), "")
    context = {"summary": summary, "simulator": simulator, "facts": study_facts(summary.record), "headings": HEADINGS}
    context |= {"selection_measures": SELECTION_MEASURES, "effect_measures": EFFECT_MEASURES}
    context |= {"discovery_measures": DISCOVERY_MEASURES}
    runs = {label: _tabulated(run) for label, run in summary.runs.items()}
    tables = list(tree_tables(_tabulated(summary.tree), runs, labels))
    return Page("study.html", context, tables, images)


def _tabulated(tree: xr.DataTree) -> xr.DataTree:
    """The measures, and a line for each fit. Each replicate's scores and selections are in results.nc alone."""
    fits = tree["replicates"].to_dataset().drop_dims("feature").sel(percentile=TOP, drop=True)
    return xr.DataTree.from_dict({"performance": tree["performance"].to_dataset(), "replicates": fits})
