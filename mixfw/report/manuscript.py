"""A paper's tables of results: models side by side, the mixture, subgroups and sensitivity analyses."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from mixfw.plugin.tables import MIXTURE
from mixfw.report import footnotes
from mixfw.report.contrasts import Contrast, contrasts
from mixfw.report.estimates import MOST_FEATURES, Reading, ReadTable, RowKey
from mixfw.report.printed import Line, PrintedTable, p_text
from mixfw.report.variants import Arm, SideBySide

EVALUES = (
    "The E-value is the least risk ratio that an unmeasured confounder would need, with both the feature and the "
    "outcome, to explain the association away. E-value (CI) is that for the limit nearer to 1. Estimates are the main "
    "analysis's, in the units of the tables above."
)
INTERACTION = (
    "The p-value for interaction tests that the estimate is the same in all the subgroups (Cochran's Q, on Welch's F)."
)

Column = tuple[str, dict[RowKey, Reading]]
"""One model's heading, and what it reads in each row."""


def result_tables(analyses: SideBySide) -> Iterator[PrintedTable]:
    """One outcome's tables, in the order of a paper."""
    models, mixture = analyses.adjustments, []
    for name in analyses.model_names:
        fitted = [(arm, analyses.tables(arm, name)) for arm in models if arm.outcome.model(name)]
        for key in dict.fromkeys(key for _, tables in fitted for key in tables):
            having = [(arm, tables[key]) for arm, tables in fitted if key in tables]
            if key == MIXTURE:
                mixture.append((name, having))
            else:
                yield _of_method(name, having, analyses)
    if mixture:
        yield _of_mixture(mixture, analyses)
    yield from _scores(analyses)
    for variant, arms in groupby(analyses.subgroups, lambda arm: arm.variant):
        own = list(arms)
        by = own[0].outcome.analysis.subgroup
        title = f"Subgroups by {own[0].outcome.labels(by[0]) if by else variant}"
        yield from _compared(title, "Subgroup", own, analyses)
    if others := analyses.sensitivities:
        yield from _compared("Sensitivity analyses", "Analysis", [analyses.arms[0], *others], analyses)
    for arm in others:
        for model in (model for model in arm.outcome.models if not analyses.arms[0].outcome.model(model.name)):
            for table in analyses.tables(arm, model.name).values():
                printed = _of_method(model.name, [(arm, table)], analyses)
                yield replace(printed, notes=[f"From the variant {arm.variant}: {arm.change}.", *printed.notes])
    yield from _evalues(analyses)


def _of_method(name: str, having: Sequence[tuple[Arm, ReadTable]], analyses: SideBySide) -> PrintedTable:
    stated, analysis = having[-1][1].stated, having[-1][0].outcome.analysis
    columns = [(_model_heading(arm, analyses), table.readings) for arm, table in having]
    notes = [*_notes_by_model(having, analyses), *_about_models([arm for arm, _ in having], analyses)]
    notes += [*footnotes.caveats(name, [arm for arm, _ in having]), footnotes.left_out(having[-1][0])]
    is_alike = len({table.stated.note for _, table in having}) == 1
    if analysis.imputations and is_alike and len({arm.outcome.analysis.rows_used for arm, _ in having}) == 1:
        columns = [(heading, _with_facts_of(columns[-1][1], readings)) for heading, readings in columns]
    if analysis.imputations and any(row.facts for row in stated.rows):
        notes.append("Counts and values are rounded means over the imputations.")
    notes += [table.stated.legend for _, table in having]
    return _side_by_side(f"{stated.title} and {footnotes.outcome_text(analysis)} ({name})", stated.stub, columns, notes)


def _with_facts_of(model: dict[RowKey, Reading], readings: dict[RowKey, Reading]) -> dict[RowKey, Reading]:
    """Each model imputes anew, which moves a few of the same rows between groups."""
    return {key: own._replace(row=model.get(key, own).row) for key, own in readings.items()}


def _of_mixture(mixture: Sequence[tuple[str, Sequence[tuple[Arm, ReadTable]]]], analyses: SideBySide) -> PrintedTable:
    by_path: dict[str, dict[RowKey, Reading]] = {}
    notes = ["Estimates are for raising all the features together, unless a row says otherwise."]
    for name, having in mixture:
        notes += [*_notes_by_model(having, analyses, f"{name}: "), *footnotes.caveats(name, [arm for arm, _ in having])]
        for arm, table in having:
            by_path.setdefault(arm.path, {}).update({(name, key[1]): own for key, own in table.readings.items()})
    arms = [arm for arm in analyses.adjustments if arm.path in by_path]
    columns = [(_model_heading(arm, analyses), by_path[arm.path]) for arm in arms]
    title = f"The mixture and {footnotes.outcome_text(arms[0].outcome.analysis)}"
    return _side_by_side(title, "Method and contrast", columns, [*notes, *_about_models(arms, analyses)])


def _side_by_side(title: str, stub: str, models: Sequence[Column], notes: Sequence[str]) -> PrintedTable:
    """Counts that all the models share stand once, and otherwise with each. Only the last has its further tests."""
    widest_first = sorted((readings for _, readings in models), key=len, reverse=True)
    keys = list(dict.fromkeys(key for readings in widest_first for key in readings))
    every = [own for readings in widest_first for own in readings.values()]
    facts = list(dict.fromkeys(fact for own in every for fact in own.row.facts))
    found = [[readings[key] for readings in widest_first if key in readings] for key in keys]
    shared = [fact for fact in facts if all(len({own.row.facts.get(fact) for own in row}) == 1 for row in found)]
    columns = [("", fact, [row[0].row.facts.get(fact, "") for row in found]) for fact in shared]
    quantity, is_mixed = _quantity(every)
    if is_mixed:
        columns.append(("", "Measure", [row[0].measure for row in found]))
    for heading, readings in models:
        span, cells = heading * (len(models) > 1), [readings.get(key) for key in keys]
        for fact in (fact for fact in facts if fact not in shared):
            columns.append((span, fact, [own.row.facts.get(fact, "") if own else "" for own in cells]))
        columns.append((span, quantity, [own.text if own else "" for own in cells]))
        columns.append((span, "p", [p_text(own.p) if own else "" for own in cells]))
    for test in dict.fromkeys(test for own in cells if own for test in own.tests):
        columns.append((span, test, [p_text(own.tests.get(test, np.nan)) if own else "" for own in cells]))
    spans, headings, texts = zip(*(column for column in columns if any(column[2])), strict=True)
    lines: list[Line] = []
    for place, ((heading, label), *row) in enumerate(zip(keys, *texts, strict=True)):
        if heading and (not place or keys[place - 1][0] != heading):
            lines.append(Line("heading", [heading]))
        lines.append(Line("indented" if heading else "plain", [label, *row]))
    return PrintedTable(title, [stub, *headings], lines, [*notes, footnotes.abbreviations(every)], ["", *spans])


def _compared(title: str, stub: str, arms: Sequence[Arm], analyses: SideBySide) -> Iterator[PrintedTable]:
    """One table for all methods' mixture effects, and one for each other table that a method wants compared."""
    groups: dict[str, list[Contrast]] = {}
    for own in contrasts(analyses, arms, fewest=1):
        has_main = bool(analyses.arms[0].outcome.model(own.model))  # any other method has tables of its own
        is_only_in_variant = bool(own.readings[0][0].path)
        if len(own.readings) > 1 or (is_only_in_variant and (has_main or arms[0].is_subgroup)):
            about = "the mixture" if own.table.name == MIXTURE else f"{own.table.title.rstrip(',')} ({own.model})"
            groups.setdefault(about[0].lower() + about[1:], []).append(own)
    for about, each in groups.items():
        every = [reading for own in each for _, reading in own.readings]
        quantity, is_mixed = _quantity(every)
        rows = []
        for own in each:
            rows.append(Line("heading", [own.label, "", "", "", "", "", p_text(own.heterogeneity_p)]))
            for arm, read in own.readings:
                analysis = arm.outcome.analysis
                counts = ["" if count is None else f"{count:,}" for count in (analysis.rows_used, analysis.cases)]
                estimate = [read.measure * is_mixed, read.text, p_text(read.p)]
                rows.append(Line("indented", [arm.short_name + own.unit_of(read), *counts, *estimate, ""]))
        headings = [stub, "n", "Cases", "Measure", quantity, "p", "p for interaction"]
        used = [place for place in range(len(headings)) if any(cells[place] for _, cells in rows)]
        lines = [Line(kind, [cells[place] for place in used]) for kind, cells in rows]
        notes = [*footnotes.notes_of_contrasts(analyses, each), *_about_arms(each, analyses)]
        notes += [note for own in each for note in footnotes.caveats(own.model, [arm for arm, _ in own.readings])]
        notes += [footnotes.left_out(arms[0]) * (each[0].table.name != MIXTURE), footnotes.abbreviations(every)]
        whole_title = f"{title}: {about} and {footnotes.outcome_text(arms[0].outcome.analysis)}"
        yield PrintedTable(whole_title, [headings[at] for at in used], lines, notes)


def _about_arms(found: Sequence[Contrast], analyses: SideBySide) -> Iterator[str]:
    """What the subgroups or the sensitivity analyses in a table are."""
    arms, main = list({arm.path: arm for own in found for arm, _ in own.readings}.values()), analyses.arms[0]
    if not arms[0].is_subgroup:
        yield f"{footnotes.covariates_text(main.outcome.analysis, 'Main analysis')}."
        yield from footnotes.about_analysis(main.outcome.analysis)
        yield from (f"{arm.name}: {arm.change}." for arm in arms if arm.path)
        return
    yield from footnotes.adjustments({arm.short_name: arm.outcome.analysis for arm in arms})
    yield from footnotes.about_analysis(arms[0].outcome.analysis)
    yield INTERACTION
    if any(np.isnan(own.heterogeneity_p) for own in found):
        yield "It is blank where estimates have no standard errors, or stand for different quantities."


def _evalues(analyses: SideBySide) -> Iterator[PrintedTable]:
    """Of the main analysis's ratios, other than those of curves, quantile groups and strata."""
    arm, lines, every = analyses.arms[0], [], []
    found = [own for own in contrasts(analyses, [arm], fewest=1) if own.readings[0][1].evalues]
    for heading, each in groupby(found, lambda own: f"{own.table.title.rstrip(',')} ({own.model})"):
        lines.append(Line("heading", [heading]))
        for own in each:
            every.append(read := own.readings[0][1])
            evalues = ["" if np.isnan(value) else f"{value:,.2f}" for value in read.evalues]
            lines.append(Line("indented", [own.label.removeprefix(f"{own.model}: "), read.text, *evalues]))
    if not found:
        return
    converted = "The event is common, so odds and hazard ratios were first converted to risk ratios."
    notes = [EVALUES, converted * any(own.is_converted for own in every)]
    notes += [note for name in dict.fromkeys(own.model for own in found) for note in footnotes.caveats(name, [arm])]
    notes += [footnotes.left_out(arm), footnotes.abbreviations(every)]
    headings = ["Estimate", _quantity(every)[0], "E-value", "E-value (CI)"]
    yield PrintedTable(
        f"E-values of the associations with {footnotes.outcome_text(arm.outcome.analysis)}", headings, lines, notes
    )


def _scores(analyses: SideBySide) -> Iterator[PrintedTable]:
    """Weights and inclusion probabilities. A z statistic says nothing that its estimate's table does not."""
    arm, outcome = analyses.arms[0], analyses.arms[0].outcome
    places = [
        at for at, own in enumerate(outcome.models) if own.has_scores and own.result["score"].attrs["kind"] != "abs_z"
    ]
    if not places:
        return
    models = [outcome.models[at] for at in places]
    lines = [
        Line("plain", [row.label, *(row.cells[at].score + ("*" if row.cells[at].selected else "") for at in places)])
        for row in outcome.rows[:MOST_FEATURES]
    ]
    rules = "; ".join(f"{own.name}: {own.rule}" for own in models)
    caveats = (note for own in models for note in footnotes.caveats(own.name, [arm]))
    notes = [f"* Selected ({rules}).", *caveats, footnotes.left_out(arm)]
    headings = ["Feature", *(f"{own.name}, {own.kind}" for own in models)]
    yield PrintedTable(
        f"The importance of each feature for {footnotes.outcome_text(outcome.analysis)}", headings, lines, notes
    )


def _quantity(readings: Iterable[Reading]) -> tuple[str, bool]:
    """The heading of a column of estimates, and whether their measures differ."""
    measures = {own.measure for own in readings if own.limits}
    return f"{measures.pop() if len(measures) == 1 else 'Estimate'} (95% CI)", len(measures) > 1


def _model_heading(arm: Arm, analyses: SideBySide) -> str:
    if arm.path:
        return arm.name
    if not arm.outcome.analysis.covariates:
        return "Unadjusted"
    return (
        "Main model"
        if any(own.path and own.outcome.analysis.covariates for own in analyses.adjustments)
        else "Adjusted"
    )


def _about_models(arms: Sequence[Arm], analyses: SideBySide) -> Iterator[str]:
    """Of models that stand side by side."""
    for arm in arms:
        analysis = arm.outcome.analysis
        name = _model_heading(arm, analyses) if arms[1:] else ""
        yield f"{footnotes.covariates_text(analysis, name)} ({footnotes.size_text(analysis)})."
    yield from footnotes.about_analysis(arms[-1].outcome.analysis)


def _notes_by_model(having: Sequence[tuple[Arm, ReadTable]], analyses: SideBySide, opening: str = "") -> list[str]:
    main_first = sorted(having, key=lambda pair: bool(pair[0].path))
    notes = {_model_heading(arm, analyses): table.stated.note for arm, table in main_first}
    return list(footnotes.stated_notes(notes, opening))


def numbered(tables: Iterable[PrintedTable]) -> list[PrintedTable]:
    """With `Table 1.` and so on before their titles."""
    return [replace(table, title=f"Table {number}. {table.title}") for number, table in enumerate(tables, 1)]
