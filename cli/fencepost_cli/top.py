"""`fencepost top`: who keeps the leader busy, and where callers wait."""

import asyncio
import sys
from typing import Annotated

import typer
from rich.console import Group
from rich.live import Live

import fencepost as fp
from fencepost.inspection import Inspector, Traffic
from fencepost_cli.display import console, table_of
from fencepost_cli.terminal import AsJson, ConfigFile, Tenant, Timeout, asynchronous, print_json

app = typer.Typer()

REFRESH_S = 1.0
ROWS = 8
PARTS = {
    "tenants": (None, "calls_per_second"),
    "callers": ("caller", "calls_per_second"),
    "prefixes": ("prefix", "calls_per_second"),
    "lines": ("key", "waiters"),
}
"""What the name and the value of each list's figures are."""


@app.command()
@asynchronous
async def top(
    config: ConfigFile,
    once: Annotated[bool, typer.Option("--once", help="Print it once, as into a pipe.")] = False,
    tenant: Tenant = None,
    timeout: Timeout = 10,
    as_json: AsJson = False,
) -> None:
    """Show the busiest tenants, callers and prefixes, and the longest lines of waiters.

    An admin sees every tenant, and anyone else their own.
    """
    async with fp.connect(config, timeout=timeout, tenant=tenant) as client:
        measure = Inspector(client).traffic
        if as_json:
            print_json(_lists_in(await measure()))
        elif once or not sys.stdout.isatty():
            console().print(_tables(await measure()))
        else:
            with Live(console=console(), auto_refresh=False) as screen:
                while True:
                    screen.update(_tables(await measure()), refresh=True)
                    await asyncio.sleep(REFRESH_S)


def _lists_in(traffic: Traffic) -> dict[str, list[dict[str, str | int]]]:
    return {
        part: [
            {"tenant": each.tenant, **({name: each.name} if name else {}), unit: round(each.value)}
            for each in getattr(traffic, part)
        ]
        for part, (name, unit) in PARTS.items()
    }


def _tables(traffic: Traffic) -> Group:
    tables = []
    for part, figures in _lists_in(traffic).items():
        headings = [each.upper().replace("_", " ") for each in ("tenant", *PARTS[part]) if each]
        rows = [[str(cell) for cell in figure.values()] for figure in figures[:ROWS]]
        tables.append(Group(table_of(headings, rows or [["(none)"]]), ""))
    return Group(*tables)
