"""Making a cluster: its files, and its first state."""

import asyncio
import math
from pathlib import Path
from typing import Annotated

import typer

import fencepost as fp
from fencepost import admin, diagnosis
from fencepost.config import Config
from fencepost.status import ClusterStatus, VoterReport, cluster_status
from fencepost_cli.certificates import LIFE_S, ValidFor, life_of
from fencepost_cli.members import Dir
from fencepost_cli.restore import Gone, Grace
from fencepost_cli.terminal import ClusterDir, ConfigFile, asynchronous, duration, say, size
from fencepost_service.config import FIXED_SLOTS, HistorySettings
from fencepost_service.core.founding import check_size
from fencepost_service.provision import new_cluster, new_voter
from fencepost_service.provision.cluster_folder import (
    REVOCATIONS,
    SHARED,
    ClusterFolder,
    read_authority,
)

app = typer.Typer()

VOTERS = 3
DEFAULTS = HistorySettings()
JOINING_S = 600.0
"""Each voter fetches the founder's state, which may be a large backup."""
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
        float | None, typer.Option(help="Fix the size for this many transitions a second.")
    ] = None,
    epochs: Annotated[
        int | None, typer.Option(help="A fixed number of slots.  [default: as many as it needs]")
    ] = None,
    history_bytes: Annotated[int | None, size("What history may grow to.  [default: 2GiB]")] = None,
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
    shared: Annotated[
        bool, typer.Option("--shared", help="One file for all voters, who start empty.")
    ] = False,
) -> None:
    """Make a new cluster's certificates, files and data folders."""
    history = HistorySettings(
        epoch_capacity=DEFAULTS.epoch_capacity if epoch_capacity is None else epoch_capacity,
        epochs=FIXED_SLOTS if epochs is None else epochs,
        reclaim_batch=reclaim_batch,
        retention=retention,
        maintenance=maintenance,
        tenant_share=tenant_share,
    )
    if rate is not None:
        if epoch_capacity is not None or not rate > 0:
            raise fp.InvalidRequest("--rate is above 0, and takes the place of --epoch-capacity")
        history.epoch_capacity = new_cluster.capacity_for(rate, history)
    if history_bytes is None:
        is_fixed = epochs is not None or rate is not None or history.profile().manual_maintenance
        history_bytes = 0 if is_fixed else HistorySettings().growth_limit()
    if history_bytes != history.growth_limit():
        history.history_bytes = history_bytes
    if voters is not None:
        check_size(voters)
    where = _split(hosts) or [new_voter.LOOPBACK] * (voters or VOTERS)
    if voters not in (None, len(where)):
        raise fp.InvalidRequest(f"--hosts names {len(where)} hosts for {voters} voters")
    own, life = read_authority(ca_cert, ca_key), life_of(valid_for)
    made = new_cluster.make(
        folder, where, _split(client_hosts) or where, base_port, history, own, life, shared
    )

    say(f"{'Made the files of' if shared else 'Founded'} a cluster of {len(made)} in {folder}.")
    extent = f"{history.epochs} epochs of {history.epoch_capacity:,} receipts"
    if history_bytes:
        extent = f"up to {history_bytes / 1e6:,.0f} MB of receipts"
    say(
        f"History: {extent}, each kept {retention}."
        f" It sustains {new_cluster.sustained_rate(history):,.0f} transitions a second."
    )
    if shared:
        say(f"Give each voter {SHARED}.toml and its own folder. Keep {folder / 'ca'} off them.")
        say(f"Run `fencepost serve {SHARED}.toml --name NAME` on each, and then `fencepost found`.")
    elif hosts:
        for voter in made:
            say(new_voter.placement(ClusterFolder(folder), voter.settings.own_entry))
        say(f"Give applications client.toml and client/. Keep {folder / 'ca'} off the voters.")
    else:
        say(f"Run it with `fencepost dev {folder}`; connect with {folder / 'client.toml'}.")


@app.command()
def share(folder: ClusterDir) -> None:
    """Write one file for all the voters of a cluster that `init` made. Their data fits it."""
    new_cluster.share(cluster := ClusterFolder(folder))
    say(f"Restart each voter in turn with `fencepost serve {cluster.file_of(SHARED)} --name NAME`.")


@app.command()
@asynchronous
async def found(
    config: ConfigFile,
    backup: Annotated[
        Path | None, typer.Option("--from", help="Start from this backup, not from nothing.")
    ] = None,
    grace: Grace = None,
    gone: Gone = None,
    folder: Dir = None,
    timeout: Annotated[float, duration("How long to wait for every voter to answer.")] = 30,
) -> None:
    """Found a cluster on voters that share a file, once all of them answer and are empty."""
    revoked = ClusterFolder(folder or config.parent).revocations()
    is_new = await admin.found(
        config, backup, grace=grace, revoked=revoked, gone=gone or (), timeout=timeout
    )
    if not is_new and backup:
        raise fp.InvalidRequest(
            "the cluster is founded already, and this run restored nothing; to replace its state,"
            " empty every voter's data folder first"
        )
    if not is_new:
        say("The cluster is founded already. Nothing has changed.")
        for problem in diagnosis.problems(await cluster_status(Config(config))):
            say(problem)
        return
    joined = await _all_have_joined(Config(config))
    say(f"Founded a cluster of {len(joined.voters)}.")
    if backup:
        say(f"It is as of {backup}: later records, facts, obligations and V1 receipts are lost.")
        say(f"So are later revocations, unless they are in {REVOCATIONS} beside the admin's file.")
        left_s = math.ceil(joined.newest.grace_left_ms / 1000) if joined.newest else 0
        say(f"Every lease has ended, and none is granted for {left_s:,} s.")


async def _all_have_joined(config: Config) -> ClusterStatus:
    deadline = asyncio.get_running_loop().time() + JOINING_S
    while True:
        found = await cluster_status(config)
        waiting = [voter for voter in found.voters if not _has_joined(voter)]
        if not waiting:
            return found
        if asyncio.get_running_loop().time() > deadline:
            raise fp.Unavailable(
                f"the cluster is founded, but {waiting[0].name} has not joined; see `status`"
            )
        await asyncio.sleep(0.2)


def _has_joined(voter: VoterReport) -> bool:
    """A new cluster has a leader before it has an epoch, and a restored one the reverse."""
    return bool(voter.status and voter.status.leader and voter.status.history.active_epoch)


def _split(hosts: str | None) -> list[str]:
    return [host.strip() for host in hosts.split(",")] if hosts else []
