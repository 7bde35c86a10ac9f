"""The terminal's view of a plan, its progress and its results."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from rich import box, progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from mixfw.base.wording import listing
from mixfw.data.provenance import RunRecord
from mixfw.plugin.context import Progress
from mixfw.report.contrasts import heterogeneity_lines
from mixfw.report.details import validation_table
from mixfw.report.facts import facts
from mixfw.report.folder import REPORT
from mixfw.report.scores import SIGNS, Cell, cell_text
from mixfw.report.study_summary import (
    DISCOVERY_MEASURES,
    HEADINGS,
    SELECTION_MEASURES,
    PerformanceRow,
    StudySummary,
    study_facts,
)
from mixfw.report.summary import OutcomeSummary, RunSummary
from mixfw.report.variants import side_by_side
from mixfw.study.grid import ONLY_SCENARIO

MOST_FEATURES, MOST_OUTCOMES = 25, 10
MODEL_WIDTH, VOTES_WIDTH = 14, 10
"""About the characters that their columns take. Models that do not fit go into a further table."""

MOST_SCENARIOS = 12
TABLES = {
    "Selection": SELECTION_MEASURES,
    "Discoveries, of single features or of sets": DISCOVERY_MEASURES,
    "All features together, from the 12.5th to the 87.5th percentile": ("truth", "bias", "rmse", "coverage", "power"),
}


def console(stderr: bool = False) -> Console:
    """A console without markup, so that a column such as `Waist [cm]` keeps its brackets."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def show_plan(record: RunRecord, costs: Sequence[str]) -> None:
    """Print what a run or a study is about to do, and what the user should know of its cost."""
    stated = study_facts(record) if record.spec.get("study") else facts(record)
    console().print(_labelled((heading, "\n".join(lines)) for heading, lines in stated.items()))
    if costs:
        console().print(_labelled([("Cost", "\n".join(costs))]))


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Gives the function that moves a progress bar. The bar shows only in a terminal."""
    screen = console(stderr=True)
    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=screen, transient=True, disable=not screen.is_terminal) as bars:
        bar = bars.add_task("starting")

        def update(name: str, label: str, done: int, total: int) -> None:
            bars.update(bar, description=f"{name}: {label}", completed=done, total=total)
            bars.tasks[0].finished_time = None  # the clock runs on from one stage to the next

        yield update


def show_results(summary: RunSummary | StudySummary, folder: Path) -> None:
    """Print the results, then the warnings and failures to standard error, and last where the page is."""
    if isinstance(summary, StudySummary):
        _show_performance(summary)
    else:
        _show_run(summary)
    show_warnings(summary.warnings)
    for failure in summary.failures:
        console(stderr=True).print(f"\nError: {failure}", style="red")
    print(f"\nReport: {folder / REPORT}")


def _show_run(summary: RunSummary) -> None:
    """Print the comparison, the joint effects, each method's findings, and the variants."""
    for outcome in summary.outcomes:
        if summary.record.listed and outcome.models:
            _show_heading(outcome.analysis.title)
        _show_outcome(outcome, summary.n_features)
    for path, across in summary.overviews.items():
        _show_heading(f"Across the outcomes{f' in {path}' if path else ''}, at a false discovery rate of 5% over all")
        console().print(_labelled(across.sentences.items()))
        if summary.is_abridged and not path:
            for name, table in across.tables_by_model(MOST_OUTCOMES):
                console().print("", _frame_table(table.rename(columns={"Outcome": name})))
            console().print("For one outcome's results: mixfw report DIR --outcome NAME", style="dim")
    for analyses in side_by_side(summary):
        _show_heading(f"Variants for {analyses.arms[0].outcome.analysis.title}" if analyses.label else "Variants")
        for name in analyses.model_names:
            console().print("", _frame_table(analyses.overview(name)))
        if tests := list(heterogeneity_lines(analyses)):
            console().print("\nDo the subgroups differ? p for interaction", style="bold")
            console().print(_labelled(tests))


def _show_heading(title: str) -> None:
    console().line()
    console().rule(Text(title, "bold"), align="left")


def _show_outcome(summary: OutcomeSummary, n_features: int) -> None:
    screen = console()
    if summary.rows:
        screen.print("\nWhich features matter?", style="bold")
        screen.print(_labelled((model.flagged, model.discoveries) for model in summary.models))
    rows = summary.rows[:MOST_FEATURES]
    name_width = max((len(row.label) for row in rows), default=0)
    model_width = MODEL_WIDTH + max((len(cell.note) for row in rows for cell in row.cells), default=0)
    across = max(1, (screen.width - name_width - VOTES_WIDTH) // model_width - (summary.n_true is not None))
    for first in range(0, len(summary.models) if rows else 0, across):
        screen.print("", _comparison(summary, slice(first, first + across)))
    if rows:
        hidden = n_features - MOST_FEATURES
        more = f"   {hidden:,} more features are in the report's tables" if hidden > 0 else ""
        screen.print(
            f"* selected   + goes with a rise in {summary.analysis.quantity}   - with a fall{more}", style="dim"
        )
    for note in summary.rule_notes:
        screen.print(note, style="dim")
    if summary.models and summary.n_true is not None:
        screen.print("Under truth, * marks a feature that acts, beside the size of its effect", style="dim")
    if joint := [(own.name, f"{own.joint.text}  {listing(own.caveats)}") for own in summary.models if own.joint]:
        screen.print("\nAll features together, from the 12.5th to the 87.5th percentile (95% interval)")
        if truth := summary.true_joint:
            joint.append(("truth", truth.text))
        screen.print(_labelled(joint))
    for model in summary.models:
        rule = [f"Selection is by {model.rule}{f' ({model.hits})' if model.hits else ''}."] if model.has_scores else []
        caveats = [f"({listing(model.caveats)})"] if model.caveats else []
        screen.print("", _labelled([(model.name, " ".join([*caveats, *model.findings, *rule]))]))
    if not (errors := validation_table(summary)).empty:
        screen.print("", _frame_table(errors))


def _plain_table() -> Table:
    return Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)


def _frame_table(frame: pd.DataFrame) -> Table:
    table = _plain_table()
    for heading in frame.columns:
        table.add_column(str(heading), overflow="fold")
    for row in frame.itertuples(index=False):
        table.add_row(*map(cell_text, row))
    return table


def show_warnings(warnings: Sequence[str]) -> None:
    """Print to standard error."""
    if warnings:
        console(stderr=True).print("", _labelled((("Warning", message) for message in warnings), "yellow"))


def _labelled(lines: Iterable[tuple[str, str]], style: str = "bold") -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style=style, min_width=10)
    grid.add_column(overflow="fold")
    for label, text in lines:
        grid.add_row(label, text)
    return grid


def _comparison(summary: OutcomeSummary, models: slice) -> Table:
    table = _plain_table()
    table.add_column("feature", overflow="fold")
    if is_located := any(row.position for row in summary.rows):
        table.add_column("position", overflow="fold")
    if summary.n_true is not None:
        table.add_column("truth\neffect", style="green")
    for model in summary.models[models]:
        table.add_column("\n".join([model.name, model.kind, *model.caveats]), overflow="fold")
    table.add_column("votes", justify="right")
    rows = summary.rows[:MOST_FEATURES]
    width = max(len(cell.score) for row in rows for cell in row.cells)
    true_width = max(len(row.truth.score) if row.truth else 0 for row in rows)
    for row in rows:
        truth = [_cell(row.truth, true_width)] if row.truth else []
        position = [row.position] if is_located else []
        table.add_row(row.label, *position, *truth, *(_cell(cell, width) for cell in row.cells[models]), str(row.votes))
    return table


def _cell(cell: Cell, width: int) -> Text:
    note = f" {cell.note}" if cell.note else ""
    text = f"{'*' if cell.selected else ' '} {cell.score:>{width}} {SIGNS[cell.sign]}{note}"
    return Text(text, style="bold" if cell.selected or cell.in_set else "")


def _show_performance(summary: StudySummary) -> None:
    """Print each model's measures in each scenario."""
    screen = console()
    for outcome in summary.outcomes:
        for title, measures in TABLES.items():
            if scenarios := dict(list(outcome.table(measures).items())[:MOST_SCENARIOS]):
                failed = ["failure_rate"] if outcome.performance["failure_rate"].any() else []
                screen.print(f"\n{title} ({outcome.label})" if summary.record.listed else f"\n{title}", style="bold")
                screen.print(_performance_table(scenarios, [*measures, *failed]), soft_wrap=True)
    hidden = len(summary.outcomes[0].rows) - MOST_SCENARIOS
    more = f" {hidden:,} more scenarios are in the report." if hidden > 0 else ""
    screen.print(f"\nMonte Carlo standard errors are in brackets.{more}", style="dim")


def _performance_table(scenarios: Mapping[str, Sequence[PerformanceRow]], measures: Sequence[str]) -> Text:
    """Laid out here because a scenario's label runs across the columns, which rich's tables do not allow."""
    heading = PerformanceRow("", HEADINGS)
    rows = [heading, *(row for own in scenarios.values() for row in own)]
    name_width = max(len(row.model) for row in rows)
    widths = {name: max(len(row.cells[name]) for row in rows) for name in measures}

    def line(row: PerformanceRow) -> Text:
        return Text(
            "  ".join(["", row.model.ljust(name_width), *(row.cells[name].rjust(widths[name]) for name in widths)])
        )

    lines = [line(heading)]
    for scenario, own in scenarios.items():
        lines += [*([] if scenario == ONLY_SCENARIO else [Text(scenario, "cyan")]), *map(line, own)]
    return Text("\n").join(lines)
