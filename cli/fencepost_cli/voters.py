"""Running voters."""

import asyncio
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

import fencepost as fp
from fencepost_cli.certificates import LIFE_S, life_of
from fencepost_cli.clusters import DEFAULTS, VOTERS, BasePort
from fencepost_cli.terminal import asynchronous, complain, say
from fencepost_service.provision import new_cluster, new_voter
from fencepost_service.provision.cluster_folder import ClusterFolder
from fencepost_service.runtime import process

app = typer.Typer()


@app.command()
def serve(
    file: Annotated[Path, typer.Argument(help="The voter's file, or the one that all share.")],
    name: Annotated[
        str | None, typer.Option(envvar="FENCEPOST_NAME", help="Which voter of a shared file.")
    ] = None,
    permanent_exit: Annotated[
        int,
        typer.Option(
            envvar="FENCEPOST_PERMANENT_EXIT",
            min=1,
            max=255,
            help="The exit status for a failure that starting again would not fix.",
        ),
    ] = 1,
    keep_quorum: Annotated[
        bool,
        typer.Option(
            "--keep-quorum", help="Stop only once the others have a quorum without this voter."
        ),
    ] = False,
) -> None:
    """Run one voter in the foreground. SIGTERM stops it cleanly, and SIGHUP is ignored."""
    try:
        process.serve(file, name, keep_quorum=keep_quorum)
    except process.PERMANENT_ERRORS as error:
        complain(str(error))
        raise typer.Exit(permanent_exit) from None


@app.command()
@asynchronous
async def dev(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A cluster's folder, or a new one.")
    ],
    base_port: BasePort = 7400,
) -> None:
    """Found a cluster if there is none, and run all its voters here."""
    if not (folder.is_dir() and any(folder.iterdir())):
        hosts = [new_voter.LOOPBACK] * VOTERS
        new_cluster.make(folder, hosts, hosts, base_port, DEFAULTS, None, life_of(LIFE_S))
        say(f"Founded a cluster of {VOTERS} in {folder}.")
    cluster, stop = ClusterFolder(folder), asyncio.Event()
    is_under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    for number in (signal.SIGTERM, signal.SIGINT, *([] if is_under_nohup else [signal.SIGHUP])):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    command = (sys.executable, "-P", "-m", "fencepost_cli", "serve")
    children = [
        await asyncio.create_subprocess_exec(
            *command, cluster.voter_file(voter.name), f"--name={voter.name}"
        )
        for voter in cluster.voters()
    ]
    exits = [asyncio.create_task(child.wait()) for child in children]
    stopped = asyncio.create_task(stop.wait())
    announcer = asyncio.create_task(_announce(cluster.file_of("client")))
    try:
        # A voter that is killed leaves the others running. One that cannot start ends it all.
        while running := [task for task in exits if not task.done()]:
            await asyncio.wait([stopped, *running], return_when=asyncio.FIRST_COMPLETED)
            if stop.is_set():
                return
            if any((child.returncode or 0) > 0 for child in children):
                break
        complain("a voter has stopped; its reason is above")
        raise typer.Exit(1)
    finally:
        announcer.cancel()
        for child in children:
            if child.returncode is None:
                child.terminate()
        await asyncio.gather(*exits)


async def _announce(client_file: Path) -> None:
    try:
        async with fp.connect(client_file, lanes=1, timeout=60):
            say(f"Ready. export FENCEPOST_CONFIG={client_file}")
            say("Then `fencepost console` shows the cluster in a browser.")
    except fp.FencepostError as error:
        complain(str(error))
