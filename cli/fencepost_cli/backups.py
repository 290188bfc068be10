"""`fencepost backup`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from fencepost import InvalidRequest, admin
from fencepost.downloads import is_stream
from fencepost_cli.display import progress_bar
from fencepost_cli.terminal import (
    ConfigFile,
    Timeout,
    asynchronous,
    say,
    say_aside,
)

app = typer.Typer()


@app.command()
@asynchronous
async def backup(
    config: ConfigFile,
    file: Annotated[str, typer.Argument(help="Where to save it; '-' for standard output.")],
    timeout: Timeout = 10,
    voter: Annotated[
        str | None, typer.Option(help="Without a quorum: save what this one voter has.")
    ] = None,
) -> None:
    """Save a consistent copy of the state while the cluster serves."""
    if file == "-" and sys.stdout.isatty():
        raise InvalidRequest("a backup is not text; send standard output to a file or a pipe")
    destination = sys.stdout.buffer if file == "-" else Path(file)
    with progress_bar() as bar:
        task = bar.add_task("Backing up", total=None)

        def show(done: int, total: int) -> None:
            bar.update(task, completed=done, total=total)

        if voter is None:
            async with admin.connect(config, timeout) as cluster:
                digest = await cluster.backup(destination, show)
        else:
            digest = await admin.salvage(config, voter, destination, show)
    if isinstance(destination, Path) and not is_stream(destination):
        tell, done = say, f"Saved {file}: {destination.stat().st_size:,} bytes"
    else:
        tell, done = say_aside, "Sent the backup"
    tell(f"{done}, image SHA-256 {digest}.")
    if voter is not None:
        tell(f"Warning: it lacks any write that {voter} has not applied.")
