"""Gathers a run's page: its tables, its figures and its text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import pandas as pd

from mixfw.report import table_one
from mixfw.report.details import details, single_values
from mixfw.report.diagnostics import diagnostics_table, validation_table
from mixfw.report.drawings import comparison, sample
from mixfw.report.drawings.variants import feature_forest, joint_forests
from mixfw.report.facts import facts
from mixfw.report.flow import flow_table, gaps_table
from mixfw.report.html import Page
from mixfw.report.images import Drawing, draw_images
from mixfw.report.paragraph import methods_text
from mixfw.report.summary import OutcomeSummary, Summary
from mixfw.report.tables import Table, is_row_level, tree_tables, with_ignored
from mixfw.report.variants import SideBySide, joint_record, side_by_side, subgroups

COMPARISONS = {
    "joint": comparison.joint_plots,
    "agreement": comparison.agreement_plots,
    "roc": comparison.roc_plots,
    "validation": comparison.validation_plots,
}
"""By the place where the templates show them."""


@dataclass(frozen=True)
class Subgroups:
    """One outcome of a variant that has `by`."""

    variant: str
    outcome: OutcomeSummary
    described: table_one.TableOne


def run_page(summary: Summary) -> Page:
    """A figure or a method's own table that fails adds to the summary's warnings."""
    described = [table_one.whole_sample(outcome) for outcome in summary.outcomes]
    by_subgroup, analyses = list(_by_subgroup(summary)), side_by_side(summary)
    images, faults = draw_images([*_drawings(summary, described), *_variant_drawings(analyses)])
    tables = []
    for outcome, own in zip(summary.outcomes, described, strict=True):
        tables += _described_tables(_prefix(summary, outcome), own)
    for groups in by_subgroup:
        tables += _described_tables(f"variants_{groups.variant}_{_prefix(summary, groups.outcome)}", groups.described)
    if records := [joint_record(arm, model) for own in analyses for arm in own.arms for model in arm.outcome.models]:
        tables.append(Table("variants", pd.DataFrame(records)))
    tables += _result_tables(summary, "", faults)
    for path, variant in summary.variants.items():
        tables += _result_tables(variant, f"variants_{path}_", faults)
    summary.warnings.extend(faults)
    methods = methods_text(summary)
    context = {
        "summary": summary,
        "facts": facts(summary.plan),
        "described": described,
        "methods": methods,
        "by_subgroup": by_subgroup,
        "side_by_side": analyses,
        "details": details,
        "single_values": single_values,
        "diagnostics_table": diagnostics_table,
        "validation_table": validation_table,
        "flow_table": flow_table,
    }
    return Page("report.html", context, tables, images, summary.warnings, summary.failures, {"methods": str(methods)})


def _prefix(summary: Summary, outcome: OutcomeSummary) -> str:
    return f"{outcome.plan.label}_" if summary.plan.listed else ""


def _by_subgroup(summary: Summary) -> Iterator[Subgroups]:
    main = {outcome.plan.label: outcome for outcome in summary.outcomes}
    for name, groups in subgroups(summary).items():
        for outcomes in zip(*(group.outcomes for group in groups), strict=True):
            yield Subgroups(name, outcomes[0], table_one.by_subgroup(outcomes, main.get(outcomes[0].plan.label)))


def _described_tables(prefix: str, described: table_one.TableOne) -> list[Table]:
    printed = described.printed(described.weightings)
    return [Table(f"{prefix}table1", printed), Table(f"{prefix}table1_values", described.values)]


def _result_tables(summary: Summary, prefix: str, faults: list[str]) -> Iterator[Table]:
    for outcome in summary.outcomes:
        own = prefix + _prefix(summary, outcome)
        yield Table(f"{own}flow", flow_table(outcome.plan.analysis))
        if outcome.plan.analysis.missing:
            yield Table(f"{own}flow_missing", gaps_table(outcome.plan.analysis))
        for model in outcome.models:
            try:
                extra = {
                    name: pd.DataFrame(own) for name, own in model.fit.entry.method.extra_tables(model.group).items()
                }
            except Exception as error:  # a fault in a plugin's table must not cost the fitted results
                faults.append(f"{own}{model.name}: a table failed ({type(error).__name__}: {error}).")
                continue
            # Their layout is the method's own, so they may hold rows wherever its result does.
            has_rows = is_row_level(dim for group in model.group.subtree for dim in group.dims)
            for name, frame in extra.items():
                yield Table(f"{own}{model.name}_{name}", with_ignored(frame, model.group), has_rows)
    for table in tree_tables(summary.tree, summary.outcomes[0].labels):
        yield replace(table, stem=prefix + table.stem)


def _drawings(summary: Summary, described: Sequence[table_one.TableOne]) -> Iterator[Drawing]:
    for outcome in summary.outcomes:
        prefix, label = _prefix(summary, outcome), outcome.plan.label
        for place, draw in COMPARISONS.items():
            yield Drawing(f"{prefix}comparison", partial(draw, outcome), (place, label))
        yield Drawing(f"{prefix}sample", partial(sample.flow_diagram, outcome), ("flow", label))
        for model in outcome.models:
            stamp = model.flagged if model.caveats else ""
            plots = partial(model.fit.entry.method.plots, model.group)
            yield Drawing(prefix + model.name, plots, ("model", label, model.name), outcome.labels, stamp)
    first = summary.outcomes[0]
    yield Drawing("sample", partial(sample.distributions, first, described[0]))
    yield Drawing("sample", partial(sample.correlations, first))
    if summary.plan.listed:
        yield from _across_outcomes(summary)
    if drawn := summary.plan.simulated:
        truth = summary.tree.children["simulation"].to_dataset()
        yield Drawing("simulation", partial(drawn.simulator.plots, drawn.simulation, truth), labels=first.labels)


def _across_outcomes(summary: Summary) -> Iterator[Drawing]:
    first = summary.outcomes[0]
    for entry in (fit.entry for fit in first.plan.fits):
        models = {own.plan.label: model for own in summary.outcomes if (model := own.model(entry.name))}
        results = {label: model.group for label, model in models.items()}
        stamp = "; ".join(f"{label}: {model.flagged}" for label, model in models.items() if model.caveats)
        if results:
            plots = partial(entry.method.plots_across_outcomes, results)
            yield Drawing(entry.name, plots, "across outcomes", first.labels, stamp)


def _variant_drawings(analyses: Sequence[SideBySide]) -> Iterator[Drawing]:
    for own in analyses:
        stem = f"{own.label}_variants" if own.label else "variants"
        yield Drawing(stem, partial(joint_forests, own), ("variants", own.label))
        for name in own.model_names:
            yield Drawing(stem, partial(feature_forest, own, name), ("variants", own.label, name))
