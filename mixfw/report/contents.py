"""Gathers a run's page: its tables, its figures and its text."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from mixfw.plugin import Simulator
from mixfw.plugin.declarations import is_row_level
from mixfw.report.details import details, single_values
from mixfw.report.diagnostics import diagnostics_table, validation_table
from mixfw.report.drawings import comparison, sample
from mixfw.report.drawings.variants import feature_forest, joint_forests
from mixfw.report.facts import facts, flow_table, gaps_table
from mixfw.report.html import Page
from mixfw.report.images import Drawing, draw_images
from mixfw.report.summary import OutcomeSummary, RunSummary, recreate
from mixfw.report.table_one import TableOne
from mixfw.report.tables import CsvTable, tree_tables, with_ignored
from mixfw.report.variants import SideBySide, joint_record, side_by_side

COMPARISONS = {
    "joint": comparison.joint_plots,
    "agreement": comparison.agreement_plots,
    "roc": comparison.roc_plots,
    "validation": comparison.validation_plots,
}
"""By the place where the templates show them."""
NOT_INSTALLED = "{}: no installed plugin takes its stored options, so its own findings and figures are left out."


def run_page(summary: RunSummary) -> Page:
    """A figure or a method's own table that fails adds to the summary's warnings."""
    samples, methods = (json.loads(summary.tree.attrs.get(key, "{}")) for key in ("samples", "methods_text"))
    described = {label: TableOne.of(stored) for label, stored in samples.get("outcomes", {}).items()}
    by_subgroup = [own | {"table": TableOne.of(own["table"])} for own in samples.get("subgroups", ())]
    simulate, analyses = summary.record.spec["data"].get("simulate"), side_by_side(summary)
    simulator = recreate(Simulator, simulate) if simulate else None
    drawings = [*_drawings(summary), *_sample_drawings(summary, samples, described, simulator)]
    images, faults = draw_images([*drawings, *_variant_drawings(analyses)])
    absent = [model.name for outcome in summary.outcomes for model in outcome.models if not model.method]
    faults += map(NOT_INSTALLED.format, dict.fromkeys(absent + ["The simulator"] * bool(simulate and not simulator)))
    tables = []
    for label, table in described.items():
        tables += _described_tables(_prefix(summary, label), table)
    for own in by_subgroup:
        tables += _described_tables(f"variants_{own['variant']}_{_prefix(summary, own['outcome'])}", own["table"])
    if records := [joint_record(arm, model) for own in analyses for arm in own.arms for model in arm.outcome.models]:
        tables.append(CsvTable("variants", pd.DataFrame(records)))
    tables += _result_tables(summary, "", faults)
    for path, variant in summary.variants.items():
        tables += _result_tables(variant, f"variants_{path}_", faults)
    summary.warnings.extend(faults)
    context = {
        "summary": summary,
        "facts": facts(summary.record),
        "described": described,
        "methods": methods,
        "simulator": simulator,
        "by_subgroup": by_subgroup,
        "side_by_side": analyses,
        **{own.__name__: own for own in (details, single_values, diagnostics_table, validation_table, flow_table)},
    }
    texts = {"methods": plain_methods_text(methods)} if methods else {}
    return Page("report.html", context, tables, images, summary.warnings, summary.failures, texts)


def plain_methods_text(stored: Mapping[str, list[str]]) -> str:
    """The paragraphs and their numbered references, as in methods.txt."""
    numbered = "\n".join(f"[{number}] {source}" for number, source in enumerate(stored["references"], 1))
    return "\n\n".join([*stored["paragraphs"], *(["References", numbered] if numbered else [])]) + "\n"


def _prefix(summary: RunSummary, label: str) -> str:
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
    runs = {outcome.analysis.label: outcome.run for outcome in summary.outcomes}
    for table in tree_tables(summary.tree, runs, summary.outcomes[0].labels):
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
    for name in summary.record.model_names if summary.record.listed else ():
        models = {own.labels(own.analysis.label): found for own in summary.outcomes if (found := own.model(name))}
        if models and (method := next(iter(models.values())).method):
            plots = partial(method.plots_across_outcomes, {label: own.labelled for label, own in models.items()})
            stamp = "; ".join(f"{label}: {model.flagged}" for label, model in models.items() if model.caveats)
            yield Drawing(name, plots, "across outcomes", stamp)


def _sample_drawings(
    summary: RunSummary, samples: Mapping[str, Any], described: Mapping[str, TableOne], simulator: Simulator | None
) -> Iterator[Drawing]:
    first = summary.outcomes[0]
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
