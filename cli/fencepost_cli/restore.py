"""`fencepost restore`."""

import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from fencepost import InvalidRequest
from fencepost.bootstrap import order_for
from fencepost_cli.display import progress_bar
from fencepost_cli.terminal import (
    ClusterDir,
    duration,
    printable,
    say,
)
from fencepost_service.provision import restoring
from fencepost_service.provision.cluster_folder import REVOCATIONS, ClusterFolder
from fencepost_service.provision.in_place import SET_ASIDE

app = typer.Typer()

Grace = Annotated[
    float | None,
    duration("No lease is granted for this long.  [default: the backup's longest, or 60s]"),
]
Gone = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="A voter of the backup that will never run again."),
]


@app.command()
def restore(
    file: Path,
    folder: ClusterDir,
    grace: Grace = None,
    gone: Gone = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first on a terminal.")] = False,
) -> None:
    """Replace the data of all DIR's voters, which must be stopped, with a backup."""
    cluster = ClusterFolder(folder)
    if not yes and sys.stdin is not None and sys.stdin.isatty():
        _ask_first(file, cluster)
    with progress_bar() as bar:
        task = bar.add_task("Restoring", total=1 + len(cluster.voters()))
        order = order_for(from_backup=True, grace=grace, gone=gone or ())
        head = restoring.restore(file, cluster, order, partial(bar.advance, task))
    say(f"Restored {', '.join(voter.name for voter in cluster.voters())} from {file}.")
    say(f"Any data that was here is now in {SET_ASIDE}*; delete it once you are sure.")
    say("Warning: records, facts, obligations and V1 receipts from after the backup are lost.")
    say(f"So are later revocations, unless {folder / REVOCATIONS} or a replaced folder has them.")
    grace_s = (head.grace_until_us - head.now_us) / 1e6
    say(f"Every lease has ended, and none is granted for {grace_s:,g} s once the voters run.")
    say(f"Every V2 epoch is retired. Fences go on from {head.revision}, taken from this clock.")


def _ask_first(file: Path, cluster: ClusterFolder) -> None:
    names = ", ".join(voter.name for voter in cluster.voters())
    question = f"Put {names} back to {file}, and lose every write since?"
    with suppress(typer.Abort):
        if typer.confirm(printable(question), err=True):
            return
    raise InvalidRequest("nothing was replaced")
