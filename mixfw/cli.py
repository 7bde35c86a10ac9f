"""The `mixfw` command. Each command imports what it needs, so that `--help` answers at once."""

import atexit
import errno
import gc
import io
import json
import signal
import sys
from pathlib import Path
from typing import Any

import click

from mixfw.base.errors import FitError, InputError
from mixfw.base.garbage import collecting_seldom, loading

EXIT_FAILED = 1
EXIT_REFUSED = 2
EXIT_INTERRUPTED = 130


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # a scheduler's stop is as clean as Ctrl-C
        atexit.register(gc.freeze)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal lacks must not end the run
        try:
            with collecting_seldom():
                return super().invoke(ctx)
        except (InputError, FitError) as error:
            click.echo(f"Error: {error}", err=True)
            sys.exit(EXIT_REFUSED if isinstance(error, InputError) else EXIT_FAILED)
        except KeyboardInterrupt:
            click.echo("Stopped.", err=True)
            sys.exit(EXIT_INTERRUPTED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="mixfw")
def main() -> None:
    """Which of many correlated variables matter, and how much together?

    Write one YAML spec, and mixfw fits its methods to the same rows, compares them and writes a report.
    """


@main.command()
@click.argument("spec", type=click.Path(path_type=Path))
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="Default: results/<the spec's name>.")
@click.option("--jobs", type=click.IntRange(min=1), metavar="N", help="Worker processes. Default: one per core.")
@click.option("--cluster", metavar="ADDRESS", help="A Dask scheduler, whose workers do the work.")
def run(spec: Path, out: Path | None, jobs: int | None, cluster: str | None) -> None:
    """Fit the methods of SPEC, compare them and write a report.

    What an earlier run into the same folder finished is not fitted again.
    Exits with 0 when done, 2 when the spec or the data is at fault, and 1 when a method failed.
    """
    with loading():
        from mixfw.commands.run import Execution, plan_work
        from mixfw.report import terminal
        from mixfw.spec.registry import installed
        from mixfw.spec.source import open_spec

        installed()  # imports the plugins
    out = out or Path("results", spec.stem)
    work = plan_work(open_spec(spec))
    terminal.show_plan(work.record, list(work.costs))
    with terminal.progress_bars() as progress:
        summary = Execution(out, jobs, cluster, progress, _say).run(work)
    terminal.show_results(summary, out)
    sys.exit(EXIT_FAILED if summary.failures else 0)


@main.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--outcome", multiple=True, metavar="NAME", help="Of a list of outcomes, one to show in full.")
def report(folder: Path, outcome: tuple[str, ...]) -> None:
    """Write the page, the tables and the figures anew from DIR/results.nc.

    It needs neither the spec nor the data, fits nothing, and leaves results.nc as it is.
    """
    from mixfw.commands.run import rebuild_report
    from mixfw.report import terminal

    terminal.show_results(rebuild_report(folder, outcome), folder)


@main.command()
@click.argument("spec", type=click.Path(path_type=Path))
def check(spec: Path) -> None:
    """Check SPEC against its data, and fit nothing."""
    with loading():
        from mixfw.commands.run import plan_work
        from mixfw.report import terminal
        from mixfw.report.summary import data_warnings
        from mixfw.spec.registry import installed
        from mixfw.spec.source import open_spec

        installed()  # imports the plugins
    work = plan_work(open_spec(spec))
    terminal.show_plan(work.record, list(work.costs))
    terminal.show_warnings(data_warnings(work.record))
    click.echo("\nThe spec is ready to run.")


def _say(message: str) -> None:
    print(f"\n{message}", flush=True)  # print, unlike click.echo, stands clear of a progress bar


@main.command()
@click.argument("spec", type=click.Path(path_type=Path))
@click.option("--out", type=click.Path(path_type=Path), metavar="FILE", required=True, help="A .csv or .tsv file.")
def simulate(spec: Path, out: Path) -> None:
    """Write the table that SPEC's `data.simulate` describes."""
    from mixfw.commands.simulate import export_table
    from mixfw.report import terminal
    from mixfw.spec.registry import installed
    from mixfw.spec.source import open_spec

    table, warnings = export_table(open_spec(spec), installed(), out)
    terminal.show_warnings(warnings)
    click.echo(f"Wrote {len(table):,} rows and {table.shape[1]:,} columns to {out}.")


@main.command()
@click.argument("data", type=click.Path(path_type=Path))
@click.option("--out", type=click.Path(path_type=Path), metavar="FILE", help="A new file. Default: print the draft.")
@click.option("--outcome", multiple=True, metavar="COLUMN", help="The outcome, once for each. Default: a guess.")
@click.option(
    "--features", type=click.Path(path_type=Path), metavar="FILE", help="A matrix, PLINK, VCF or HapMap file."
)
@click.option("--sheet", metavar="NAME", help="A workbook's sheet, or a table of an R workspace.")
def init(data: Path, out: Path | None, outcome: tuple[str, ...], features: Path | None, sheet: str | None) -> None:
    """Draft a commented spec for the table DATA."""
    from mixfw.commands.draft import draft_spec

    draft = draft_spec(data, out.parent if out else Path(), sheet, outcome, features)
    if out is None:
        click.echo(draft, nl=False)
        return
    try:
        with out.open("x", encoding="utf-8") as file:
            file.write(draft)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            out.unlink(missing_ok=True)  # a part of a draft would block the next try
            raise InputError(f"cannot write {out}: {error.strerror}. Free some space.") from None
        raise InputError(
            f"cannot write {out}: {error.strerror}. Give --out a new file in a folder that exists."
        ) from None
    click.echo(f"Wrote {out}. Correct its guesses, then run: mixfw check {out}")


@main.command()
@click.option("--markdown", is_flag=True, help="Print them, and the spec's keys, as a page of the manual.")
def plugins(markdown: bool) -> None:
    """List the installed plugins with their options."""
    from mixfw.commands.plugins import reference_page, show_catalogue
    from mixfw.spec.registry import installed

    if markdown:
        click.echo(reference_page(installed()), nl=False)
    else:
        show_catalogue(installed())


@main.command()
def schema() -> None:
    """Print the JSON Schema of a spec, for editors."""
    from mixfw.commands.schema import spec_schema
    from mixfw.spec.registry import installed

    click.echo(json.dumps(spec_schema(installed()), indent=2))
