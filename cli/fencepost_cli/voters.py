"""Founding a cluster and running its voters."""

import asyncio
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

import fencepost as fp
from fencepost_cli.certificates import LIFE_S, ValidFor, life_of
from fencepost_cli.terminal import asynchronous, complain, say
from fencepost_service.config import HistorySettings
from fencepost_service.provision import founding
from fencepost_service.provision.cluster_folder import ClusterFolder, read_authority
from fencepost_service.runtime import process

app = typer.Typer()

VOTERS = 3
DEFAULTS = HistorySettings()
BasePort = Annotated[int, typer.Option(help="The first of 20 ports.")]


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    voters: Annotated[int | None, typer.Option(help=f"1, 3 or 5.  [default: {VOTERS}]")] = None,
    base_port: BasePort = 7400,
    hosts: Annotated[str | None, typer.Option(help="One per voter: A,B,C.")] = None,
    client_hosts: Annotated[
        str | None, typer.Option(help="What clients dial, if not --hosts.")
    ] = None,
    epoch_capacity: Annotated[
        int | None, typer.Option(help=f"Receipts per epoch.  [default: {DEFAULTS.epoch_capacity}]")
    ] = None,
    rate: Annotated[
        float | None, typer.Option(help="Choose the capacity for this many transitions a second.")
    ] = None,
    epochs: Annotated[int, typer.Option(help="Slots, one of them active.")] = DEFAULTS.epochs,
    reclaim_batch: Annotated[int, typer.Option(help="Rows per step.")] = DEFAULTS.reclaim_batch,
    retention: Annotated[
        str, typer.Option(help="The least time that an outcome is replayed for.")
    ] = DEFAULTS.retention,
    maintenance: Annotated[str, typer.Option(help="auto or manual.")] = DEFAULTS.maintenance,
    tenant_share: Annotated[
        int, typer.Option(help="The percentage of each epoch open to one tenant.")
    ] = DEFAULTS.tenant_share,
    ca_cert: Annotated[Path | None, typer.Option(help="Your own CA, then its chain.")] = None,
    ca_key: Annotated[Path | None, typer.Option(help="That CA's key.")] = None,
    valid_for: ValidFor = LIFE_S,
) -> None:
    """Make a new cluster's certificates, files and data folders."""
    history = HistorySettings(
        epoch_capacity=DEFAULTS.epoch_capacity if epoch_capacity is None else epoch_capacity,
        epochs=epochs,
        reclaim_batch=reclaim_batch,
        retention=retention,
        maintenance=maintenance,
        tenant_share=tenant_share,
    )
    if rate is not None:
        if epoch_capacity is not None or not rate > 0:
            raise fp.InvalidRequest("--rate is above 0, and takes the place of --epoch-capacity")
        history.epoch_capacity = founding.capacity_for(rate, history)
    if voters is not None:
        founding.check_size(voters)
    where = _split(hosts) or [founding.LOOPBACK] * (voters or VOTERS)
    if voters not in (None, len(where)):
        raise fp.InvalidRequest(f"--hosts names {len(where)} hosts for {voters} voters")
    own, life = read_authority(ca_cert, ca_key), life_of(valid_for)
    made = founding.found(
        folder, where, _split(client_hosts) or where, base_port, history, own, life
    )

    say(f"Founded a cluster of {len(made)} in {folder}.")
    say(
        f"History: {epochs} epochs of {history.epoch_capacity:,} receipts, each kept {retention}."
        f" It sustains {founding.sustained_rate(history):,.0f} transitions a second, after a burst"
        f" of {epochs * history.epoch_capacity:,}."
    )
    if hosts:
        for voter in made:
            say(founding.placement(folder, voter))
        say(f"Give applications client.toml and client/. Keep {folder / 'ca'} off the voters.")
    else:
        say(f"Run it with `fencepost dev {folder}`; connect with {folder / 'client.toml'}.")


@app.command()
def serve(
    file: Annotated[Path, typer.Argument(help="The voter's file.")],
    permanent_exit: Annotated[
        int,
        typer.Option(
            envvar="FENCEPOST_PERMANENT_EXIT",
            min=1,
            max=255,
            help="The exit status for a failure that starting again would not fix.",
        ),
    ] = 1,
) -> None:
    """Run one voter in the foreground. SIGTERM stops it cleanly, and SIGHUP is ignored."""
    try:
        process.serve(file)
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
        hosts = [founding.LOOPBACK] * VOTERS
        founding.found(folder, hosts, hosts, base_port, DEFAULTS, None, life_of(LIFE_S))
        say(f"Founded a cluster of {VOTERS} in {folder}.")
    cluster, stop = ClusterFolder(folder), asyncio.Event()
    is_under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    for number in (signal.SIGTERM, signal.SIGINT, *([] if is_under_nohup else [signal.SIGHUP])):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    command = (sys.executable, "-P", "-m", "fencepost_cli", "serve")
    children = [
        await asyncio.create_subprocess_exec(*command, cluster.file_of(voter.name))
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
    except fp.FencepostError as error:
        complain(str(error))


def _split(hosts: str | None) -> list[str]:
    return [host.strip() for host in hosts.split(",")] if hosts else []
