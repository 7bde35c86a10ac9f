"""The terminal's view of a study's results."""

from collections.abc import Mapping, Sequence

from rich.text import Text

from mixfw.report.study.summary import HEADINGS, SELECTION_MEASURES, PerformanceRow, StudySummary
from mixfw.report.terminal import console
from mixfw.study.grid import ONLY_SCENARIO

MOST_SCENARIOS = 12
TABLES = {
    "Selection": SELECTION_MEASURES,
    "All features together, from the 12.5th to the 87.5th percentile": ("truth", "bias", "rmse", "coverage", "power"),
}


def show_performance(summary: StudySummary) -> None:
    """Print each model's measures in each scenario."""
    screen = console()
    for outcome in summary.outcomes:
        for title, measures in TABLES.items():
            if scenarios := dict(list(outcome.table(measures).items())[:MOST_SCENARIOS]):
                failed = ["failure_rate"] if outcome.performance["failure_rate"].any() else []
                screen.print(f"\n{title} ({outcome.label})" if summary.record.listed else f"\n{title}", style="bold")
                screen.print(_table(scenarios, [*measures, *failed]), soft_wrap=True)
    hidden = len(summary.outcomes[0].rows) - MOST_SCENARIOS
    more = f" {hidden:,} more scenarios are in the report." if hidden > 0 else ""
    screen.print(f"\nMonte Carlo standard errors are in brackets.{more}", style="dim")


def _table(scenarios: Mapping[str, Sequence[PerformanceRow]], measures: Sequence[str]) -> Text:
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
