"""`fencepost backup` and `fencepost restore`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from fencepost import admin
from fencepost_cli.terminal import (
    ClusterDir,
    ConfigFile,
    Timeout,
    asynchronous,
    duration,
    progress_bar,
    say,
)
from fencepost_service import restoring
from fencepost_service.cluster_folder import ClusterFolder

app = typer.Typer()


@app.command()
@asynchronous
async def backup(config: ConfigFile, file: Path, timeout: Timeout = 10) -> None:
    """Save a consistent copy of the state while the cluster serves."""
    with progress_bar() as bar:
        task = bar.add_task("Backing up", total=None)
        async with admin.connect(config, timeout) as cluster:
            digest = await cluster.backup(
                file, lambda done, total: bar.update(task, completed=done, total=total)
            )
    say(f"Saved {file}: {file.stat().st_size:,} bytes, image SHA-256 {digest}.")


@app.command()
def restore(
    file: Path,
    folder: ClusterDir,
    grace: Annotated[float, duration("No lease is granted for this long: your longest TTL.")] = 60,
) -> None:
    """Replace the data of all DIR's voters, which must be stopped, with a backup."""
    cluster = ClusterFolder(folder)
    with progress_bar() as bar:
        task = bar.add_task("Restoring", total=1 + len(cluster.voters()))
        head = restoring.restore(file, cluster, min(grace, 1e9), partial(bar.advance, task))
    say(f"Restored {len(cluster.voters())} voters from {file}.")
    say("Warning: records, facts, obligations and V1 receipts from after the backup are lost.")
    say("So are later revocations, unless one of the replaced folders knew of them.")
    say(f"Every lease has ended, and none is granted for {grace:g} s once the voters run.")
    say(f"Every V2 epoch is retired. Fences go on from {head.revision}, taken from this clock.")
