"""`fencepost member ...` and `fencepost leader move`."""

from pathlib import Path
from typing import Annotated

import typer

import fencepost as fp
from fencepost import admin
from fencepost.config import Config
from fencepost.status import ClusterStatus, cluster_status
from fencepost_cli.display import print_table
from fencepost_cli.terminal import AsJson, ConfigFile, Timeout, asynchronous, print_json, say
from fencepost_service.provision import founding, joining
from fencepost_service.provision.cluster_folder import ClusterFolder

app = typer.Typer(name="member", help="Change who votes, one voter at a time.")
leader_app = typer.Typer(name="leader", help="Change who leads.")

Host = Annotated[str | None, typer.Option(help="Where it runs.  [default: as before, or loopback]")]
Port = Annotated[
    int | None, typer.Option(help="The first of its 3 ports.  [default: as before, or the next]")
]
Dir = Annotated[
    Path | None, typer.Option("--dir", help="The folder that `init` made.  [default: the config's]")
]


@app.command("list")
@asynchronous
async def list_members(config: ConfigFile, as_json: AsJson = False) -> None:
    """Show the members. Works without a quorum."""
    found = await cluster_status(Config(config))
    if not found.members:
        raise fp.Unavailable(f"no voter answers: {found.voters[0].problem}")
    columns = ("name", "id", "voting", "client_address", "peer_address")
    members = [{name: getattr(member, name) for name in columns} for member in found.members]
    if as_json:
        print_json(members)
    else:
        headings = [name.upper().replace("_", " ") for name in columns]
        print_table(headings, [[str(value) for value in member.values()] for member in members])


@app.command()
@asynchronous
async def add(
    config: ConfigFile,
    name: str,
    host: Host = None,
    port: Port = None,
    folder: Dir = None,
    timeout: Timeout = 10,
) -> None:
    """Make a new voter's files and admit it. It votes once it runs and has caught up."""
    files = ClusterFolder(folder or config.parent)
    async with admin.connect(config, timeout) as cluster:
        found = await cluster.agreed_status()
        _refuse_if_shared(found, f"list {name} under [members] in it, and start {name} empty")
        known = [member for member in found.members if member.name == name]
        if known and (known[0].voting or known[0].id in [voter.id for voter in files.voters()]):
            say(f"{name} is a member already.")
            return
        if known:  # an earlier run ended before it had made the files
            await cluster.remove_member(known[0].id)
        await _admit(cluster, files, name, host, port)


@app.command()
@asynchronous
async def remove(config: ConfigFile, name: str, folder: Dir = None, timeout: Timeout = 10) -> None:
    """Take a voter out, unless that would lose the quorum. If it runs, it stops."""
    async with admin.connect(config, timeout) as cluster:
        members = (await cluster.agreed_status()).members
        leaving = [member.id for member in members if member.name == name]
        if leaving:
            await cluster.remove_member(leaving[0])
    staying = [member for member in members if member.name != name]
    if staying:
        joining.record_members(ClusterFolder(folder or config.parent), staying)
    say(f"Removed {name}." if leaving else f"{name} is not a member.")


@app.command()
@asynchronous
async def replace(
    config: ConfigFile,
    name: str,
    host: Host = None,
    port: Port = None,
    folder: Dir = None,
    timeout: Timeout = 10,
) -> None:
    """Give a stopped or lost voter's name to a new one with an empty data folder."""
    files = ClusterFolder(folder or config.parent)
    async with admin.connect(config, timeout) as cluster:
        found = await cluster.agreed_status()
        _refuse_if_shared(found, f"stop {name}, empty its data folder, and start it")
        if name not in files.identities():
            raise fp.InvalidRequest(f"{files.path} has no voter named {name!r}; see `member list`")
        if any(voter.name == name and voter.status for voter in found.voters):
            raise fp.InvalidRequest(f"{name} is running; stop it first")
        joining.plan(files, found.newest, name, host, port)  # a mistake must not cost a voter
        for member in found.members:
            if member.name == name:
                await cluster.remove_member(member.id)
        await _admit(cluster, files, name, host, port)


@leader_app.command()
@asynchronous
async def move(
    config: ConfigFile,
    to: Annotated[str, typer.Argument(help="A voter.  [default: the best placed]")] = "",
    timeout: Timeout = 10,
) -> None:
    """Hand the lead to another voter."""
    async with admin.connect(config, timeout) as cluster:
        say(f"{await cluster.move_leader(to)} leads.")


def _refuse_if_shared(found: ClusterStatus, instead: str) -> None:
    if found.newest and found.newest.has_shared_file:
        raise fp.InvalidRequest(f"these voters share a file, and join by themselves; {instead}")


async def _admit(
    cluster: admin.Admin, files: ClusterFolder, name: str, host: str | None, port: int | None
) -> None:
    """The cluster is asked first, so that a refusal leaves every file as it was."""
    status = (await cluster.agreed_status()).newest
    voter = joining.plan(files, status, name, host, port)
    await cluster.add_member(voter.member())
    assert status
    joining.write_files(files, status, voter)
    say(f"Admitted {name}. It votes once it has caught up.")
    say(founding.placement(files.path, voter))
