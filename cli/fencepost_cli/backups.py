"""`fencepost backup`."""

from pathlib import Path
from typing import Annotated

import typer

from fencepost import admin
from fencepost_cli.display import progress_bar
from fencepost_cli.terminal import (
    ConfigFile,
    Timeout,
    asynchronous,
    say,
)

app = typer.Typer()


@app.command()
@asynchronous
async def backup(
    config: ConfigFile,
    file: Path,
    timeout: Timeout = 10,
    voter: Annotated[
        str | None, typer.Option(help="Without a quorum: save what this one voter has.")
    ] = None,
) -> None:
    """Save a consistent copy of the state while the cluster serves."""
    with progress_bar() as bar:
        task = bar.add_task("Backing up", total=None)

        def show(done: int, total: int) -> None:
            bar.update(task, completed=done, total=total)

        if voter is None:
            async with admin.connect(config, timeout) as cluster:
                digest = await cluster.backup(file, show)
        else:
            digest = await admin.salvage(config, voter, file, show)
    say(f"Saved {file}: {file.stat().st_size:,} bytes, image SHA-256 {digest}.")
    if voter is not None:
        say(f"Warning: it lacks any write that {voter} has not applied.")
