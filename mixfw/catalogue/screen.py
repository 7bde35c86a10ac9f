"""The installed plugins in the terminal."""

from rich.table import Table
from rich.text import Text

from mixfw.catalogue.declarations import KINDS, options_of
from mixfw.registry import Registry
from mixfw.report import terminal


def show_catalogue(registry: Registry) -> None:
    screen = terminal.console()
    for heading, kind in KINDS.items():
        screen.rule(heading, align="left")
        for plugin in registry.classes(kind):
            screen.print(Text.assemble((plugin.use, "bold"), ": ", plugin.summary()))
            options = Table.grid(padding=(0, 2))
            options.add_column(no_wrap=True, style="cyan")
            options.add_column(max_width=26, overflow="fold")
            for option in options_of(plugin):
                options.add_row(f"  {option.name}", option.default, option.meaning)
            screen.print(options, "")
    terminal.show_warnings([f"{name} failed to load: {why}" for name, why in registry.broken.items()])
