"""`fencepost export` and `fencepost import`."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Annotated

import typer

import fencepost as fp
from fencepost.inspection import Inspector
from fencepost_cli.display import progress_bar
from fencepost_cli.moving import exporting, sources
from fencepost_cli.moving.importing import Importer
from fencepost_cli.sessions import doubt_empty_tenant
from fencepost_cli.terminal import (
    ConfigFile,
    TakesText,
    Tenant,
    Timeout,
    asynchronous,
    say,
    say_aside,
)

app = typer.Typer()


@app.command(cls=TakesText)
@asynchronous
async def export(
    config: ConfigFile,
    prefix: Annotated[str, typer.Argument()] = "",
    tenant: Tenant = None,
    timeout: Timeout = 10,
) -> None:
    """Print the records under a prefix as JSON lines, all as of one revision."""
    async with fp.connect(config, timeout=timeout, tenant=tenant) as client:
        with progress_bar() as bar:
            task = bar.add_task(
                "Reading", total=None if bar.disable else await client.count(prefix)
            )
            copy = await exporting.read(Inspector(client), prefix, partial(bar.advance, task))
        await doubt_empty_tenant(client, tenant)
    with copy:
        count = copy.write_to(sys.stdout.buffer)
    say_aside(f"Exported {count:,} records, as of revision {copy.revision}.")


@app.command("import")
@asynchronous
async def import_records(
    config: ConfigFile,
    file: Annotated[
        str, typer.Argument(help="An export, or etcdctl's JSON; '-' for standard input.")
    ],
    replace: Annotated[
        bool, typer.Option("--replace", help="Overwrite records whose content differs.")
    ] = False,
    skip_invalid: Annotated[
        bool, typer.Option("--skip-invalid", help="Leave out, and name, etcd keys that do not fit.")
    ] = False,
    timeout: Timeout = 60,
) -> None:
    """Check a whole file, and then write its records. If it is cut off, run it again."""
    with _opened(file) as data, progress_bar() as bar:
        source = sources.read(data, skip_invalid)
        async with fp.connect(config, timeout=timeout) as client:
            importer = Importer(client, source, may_replace=replace)
            await importer.check(partial(bar.advance, bar.add_task("Checking", total=None)))
            task = bar.add_task("Writing", total=importer.total)
            await importer.write(partial(bar.advance, task))
    unchanged = importer.total - importer.written
    say(f"Imported {importer.written:,} records; {unchanged:,} were there already.")
    if importer.leased:
        say(f"Left out {importer.leased:,} that belonged to a lease, and would end with it.")
    for remark in source.remarks:
        say(remark)


@contextmanager
def _opened(name: str) -> Iterator[IO[bytes]]:
    """It is read twice, so a pipe is copied first."""
    with sys.stdin.buffer if name == "-" else Path(name).open("rb") as given:
        if given.seekable():
            yield given
            return
        with TemporaryFile() as copy:
            shutil.copyfileobj(given, copy)
            yield copy
