"""Tables and progress bars. Most commands need neither, and rich is slow to import."""

import sys

from rich.console import Console
from rich.progress import Progress
from rich.table import Column, Table

from fencepost_cli.terminal import printable


def console() -> Console:
    return Console(markup=False, emoji=False, width=None if sys.stdout.isatty() else 200)


def table_of(headings: list[str], rows: list[list[str]]) -> Table:
    table = Table(
        *(Column(heading, overflow="fold") for heading in headings), box=None, pad_edge=False
    )
    for row in rows:
        table.add_row(*map(printable, row))
    return table


def print_table(headings: list[str], rows: list[list[str]]) -> None:
    console().print(table_of(headings, rows))


def progress_bar() -> Progress:
    return Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())
