"""A paper's tables of results: models side by side, the mixture, subgroups and sensitivity analyses."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from mixfw.base.wording import series
from mixfw.data.provenance import Analysis
from mixfw.plugin.tables import MIXTURE
from mixfw.report.contrasts import Contrast, contrasts
from mixfw.report.estimates import MOST_FEATURES, Reading, ReadTable, RowKey
from mixfw.report.printed import Line, PrintedTable, p_text
from mixfw.report.variants import Arm, SideBySide

MOST_COVARIATES_NAMED = 30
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
        yield from _compared(title, "Subgroup", own, analyses, [INTERACTION])
    if others := analyses.sensitivities:
        notes = [f"{arm.name}: {arm.change}." for arm in others]
        yield from _compared("Sensitivity analyses", "Analysis", [analyses.arms[0], *others], analyses, notes)
    for arm in others:
        for model in (model for model in arm.outcome.models if not analyses.arms[0].outcome.model(model.name)):
            for table in analyses.tables(arm, model.name).values():
                printed = _of_method(model.name, [(arm, table)], analyses)
                yield replace(printed, notes=[f"From the variant {arm.variant}: {arm.change}.", *printed.notes])


def _of_method(name: str, having: Sequence[tuple[Arm, ReadTable]], analyses: SideBySide) -> PrintedTable:
    stated, analysis = having[-1][1].stated, having[-1][0].outcome.analysis
    columns = [(_model_heading(arm, analyses), table.readings) for arm, table in having]
    notes = [stated.note, *_adjustments([arm for arm, _ in having], analyses)]
    notes += [*_caveats(name, [arm for arm, _ in having]), _left_out(having[-1][0])]
    if analysis.imputations and len({arm.outcome.analysis.rows_used for arm, _ in having}) == 1:
        columns = [(heading, _with_facts_of(columns[-1][1], readings)) for heading, readings in columns]
        if columns[1:] and any(row.facts for row in stated.rows):
            notes.append(f"Counts and ranges are means over the imputations for the column {columns[-1][0]}.")
    return _side_by_side(f"{stated.title} and {_outcome(analysis)} ({name})", stated.stub, columns, notes)


def _with_facts_of(model: dict[RowKey, Reading], readings: dict[RowKey, Reading]) -> dict[RowKey, Reading]:
    """Each model imputes anew, which moves a few of the same rows between groups."""
    return {key: own._replace(row=model.get(key, own).row) for key, own in readings.items()}


def _of_mixture(mixture: Sequence[tuple[str, Sequence[tuple[Arm, ReadTable]]]], analyses: SideBySide) -> PrintedTable:
    by_path: dict[str, dict[RowKey, Reading]] = {}
    notes = ["Estimates are for raising all the features together, unless a row says otherwise."]
    for name, having in mixture:
        notes += [having[-1][1].stated.note, *_caveats(name, [arm for arm, _ in having])]
        for arm, table in having:
            by_path.setdefault(arm.path, {}).update({(name, key[1]): own for key, own in table.readings.items()})
    arms = [arm for arm in analyses.adjustments if arm.path in by_path]
    columns = [(_model_heading(arm, analyses), by_path[arm.path]) for arm in arms]
    title = f"The mixture and {_outcome(arms[0].outcome.analysis)}"
    return _side_by_side(title, "Method and contrast", columns, [*notes, *_adjustments(arms, analyses)])


def _side_by_side(title: str, stub: str, models: Sequence[Column], notes: Sequence[str]) -> PrintedTable:
    """Counts that all the models share stand once, and otherwise with each model."""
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
    spans, headings, texts = zip(*(column for column in columns if any(column[2])), strict=True)
    lines: list[Line] = []
    for place, ((heading, label), *row) in enumerate(zip(keys, *texts, strict=True)):
        if heading and (not place or keys[place - 1][0] != heading):
            lines.append(Line("heading", [heading]))
        lines.append(Line("indented" if heading else "plain", [label, *row]))
    return PrintedTable(title, [stub, *headings], lines, [*notes, _abbreviations(every)], ["", *spans])


def _compared(
    title: str, stub: str, arms: Sequence[Arm], analyses: SideBySide, notes: Sequence[str]
) -> Iterator[PrintedTable]:
    """One table for all methods' mixture effects, and one for each other table that a method wants compared."""
    groups: dict[str, list[Contrast]] = {}
    for own in contrasts(analyses, arms):
        about = "the mixture" if own.table.name == MIXTURE else f"{own.table.title.rstrip(',')} ({own.model})"
        groups.setdefault(about[0].lower() + about[1:], []).append(own)
    for about, each in groups.items():
        every = [reading for own in each for _, reading in own.readings]
        quantity, is_mixed = _quantity(every)
        rows = []
        for own in each:
            rows.append(Line("heading", [own.label, "", "", "", "", p_text(own.heterogeneity_p)]))
            for arm, read in own.readings:
                size = f"{arm.outcome.analysis.rows_used:,}"
                rows.append(
                    Line("indented", [arm.short_name, size, read.measure * is_mixed, read.text, p_text(read.p), ""])
                )
        headings = [stub, "n", "Measure", quantity, "p", "p for interaction"]
        used = [place for place in range(len(headings)) if any(cells[place] for _, cells in rows)]
        lines = [Line(kind, [cells[place] for place in used]) for kind, cells in rows]
        caveats = [note for own in each for note in _caveats(own.model, [arm for arm, _ in own.readings])]
        main = analyses.arms[0]
        said = [*(own.table.note for own in each), *_adjustments([main], analyses), *caveats, *notes]
        if INTERACTION in notes and any(np.isnan(own.heterogeneity_p) for own in each):
            said.append("It is blank where estimates have no standard errors, or stand for different quantities.")
        said += [_left_out(main) * (each[0].table.name != MIXTURE), _abbreviations(every)]
        yield PrintedTable(
            f"{title}: {about} and {_outcome(main.outcome.analysis)}", [headings[at] for at in used], lines, said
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
        Line("plain", [row.label, *(row.cells[at].score + "*" * row.cells[at].selected for at in places)])
        for row in outcome.rows[:MOST_FEATURES]
    ]
    rules = "; ".join(f"{own.name}: {own.rule}" for own in models)
    notes = [f"* Selected ({rules}).", *(note for own in models for note in _caveats(own.name, [arm])), _left_out(arm)]
    headings = ["Feature", *(f"{own.name}, {own.kind}" for own in models)]
    yield PrintedTable(f"The importance of each feature for {_outcome(outcome.analysis)}", headings, lines, notes)


def _outcome(analysis: Analysis) -> str:
    """As a title names it. A survival outcome is known by its event, and not by its column of times."""
    return f"the time to {analysis.shown(analysis.event)}" if analysis.event else analysis.title


def _quantity(readings: Iterable[Reading]) -> tuple[str, bool]:
    """The heading of a column of estimates, and whether their measures differ."""
    measures = {own.measure for own in readings if own.limits}
    return f"{measures.pop() if len(measures) == 1 else 'Estimate'} (95% CI)", len(measures) > 1


def _abbreviations(readings: Iterable[Reading]) -> str:
    kinds = {own.is_posterior for own in readings if own.limits}
    if len(kinds) > 1:
        return "CI, confidence interval or, for a Bayesian method, credible interval."
    return f"CI, {'credible' if True in kinds else 'confidence'} interval."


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


def _adjustments(arms: Sequence[Arm], analyses: SideBySide) -> Iterator[str]:
    for arm in arms:
        analysis = arm.outcome.analysis
        covariates = series(map(analysis.shown, analysis.covariates), MOST_COVARIATES_NAMED)
        if len(arms) == 1:
            yield f"Adjusted for {covariates}." if covariates else "Unadjusted."
        else:
            adjusted = f"with {covariates}" if covariates else "no covariates"
            yield f"{_model_heading(arm, analyses)}: {adjusted} (n = {analysis.rows_used:,})."
    if imputations := arms[-1].outcome.analysis.imputations:
        yield f"Estimates are pooled over {imputations} imputations."


def _caveats(name: str, arms: Sequence[Arm]) -> list[str]:
    said = {arm.name: series(model.caveats) for arm in arms if (model := arm.outcome.model(name)) and model.caveats}
    if len(said) == len(arms) and len({*said.values()}) == 1:
        return [f"{name}: {next(iter(said.values()))}."]
    return [f"{name}, {where}: {caveats}." for where, caveats in said.items()]


def _left_out(arm: Arm) -> str:
    total = len(arm.outcome.analysis.features)
    return f"Of {total:,} features, the {MOST_FEATURES} strongest are shown." * (total > MOST_FEATURES)


def numbered(tables: Iterable[PrintedTable]) -> list[PrintedTable]:
    """With `Table 1.` and so on before their titles."""
    return [replace(table, title=f"Table {number}. {table.title}") for number, table in enumerate(tables, 1)]
