"""Founding a cluster and running its voters."""

import asyncio
import math
import signal
import sys
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

import fencepost as fp
from fencepost_cli.terminal import ClusterDir, asynchronous, complain, duration, say
from fencepost_service import founding, process
from fencepost_service.cluster_folder import ClusterFolder, read_authority
from fencepost_service.config import HistorySettings, VoterConfig

app = typer.Typer()

DEFAULTS = HistorySettings()
BasePort = Annotated[int, typer.Option(help="The first of 20 ports.")]


@app.command()
def init(
    folder: ClusterDir,
    voters: Annotated[int | None, typer.Option(help="1, 3 or 5.  [default: 3]")] = None,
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
        int, typer.Option(help="The percentage of history open to one tenant.")
    ] = DEFAULTS.tenant_share,
    ca_cert: Annotated[Path | None, typer.Option(help="Your own CA, then its chain.")] = None,
    ca_key: Annotated[Path | None, typer.Option(help="That CA's key.")] = None,
    valid_for: Annotated[float, duration("The life of each certificate.")] = 365 * 86400,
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
    retention_s = history.profile().retention_ms / 1000
    if rate is not None:
        if epoch_capacity is not None or not 0 < rate < math.inf:
            raise fp.InvalidRequest("--rate is above 0, and takes the place of --epoch-capacity")
        history.epoch_capacity = math.ceil(rate * retention_s / (epochs - 1))
    where = _split(hosts) or [founding.LOOPBACK] * min(3 if voters is None else voters, 99)
    if hosts and voters not in (None, len(where)):
        raise fp.InvalidRequest(f"--hosts names {len(where)} hosts for {voters} voters")
    own = read_authority(ca_cert, ca_key)
    life = timedelta(seconds=min(valid_for, 1e10))
    made = founding.found(
        folder, where, _split(client_hosts) or where, base_port, history, own, life
    )

    sustained = (epochs - 1) * history.epoch_capacity / retention_s
    say(f"Founded a cluster of {len(made)} in {folder}.")
    say(
        f"History: {epochs} epochs of {history.epoch_capacity:,} receipts, each kept {retention}."
        f" It sustains {sustained:,.0f} transitions a second, after a burst of"
        f" {epochs * history.epoch_capacity:,}."
    )
    if hosts:
        for voter in made:
            describe_placement(folder, voter)
        say(f"Give applications client.toml and client/. Keep {folder / 'ca'} off the voters.")
    else:
        say(f"Run it with `fencepost dev {folder}`; connect with {folder / 'client.toml'}.")


def describe_placement(folder: Path, voter: VoterConfig) -> None:
    host, _, peer_port = voter.peers.advertise.rpartition(":")
    say(
        f"{host}: copy {folder / voter.name}.toml and {folder / voter.name}/*.pem there, and move"
        f" {folder / voter.data}; open port"
        f" {voter.clients.advertise.rpartition(':')[2]} to clients and {peer_port} to voters;"
        f" run `fencepost serve {voter.name}.toml`."
    )


@app.command()
def serve(file: Annotated[Path, typer.Argument(help="The voter's file.")]) -> None:
    """Run one voter in the foreground. SIGTERM stops it cleanly."""
    process.serve(file)


@app.command()
@asynchronous
async def dev(folder: ClusterDir, base_port: BasePort = 7400) -> None:
    """Found a cluster if there is none, and run all its voters here."""
    if not (folder.is_dir() and any(folder.iterdir())):
        init(folder, base_port=base_port)
    cluster, stop = ClusterFolder(folder), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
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
