"""`fencepost member ...` and `fencepost leader move`."""

from pathlib import Path
from typing import Annotated

import typer

import fencepost as fp
from fencepost import admin
from fencepost.config import Config
from fencepost.status import ClusterStatus, Member, cluster_status
from fencepost_cli.display import print_table
from fencepost_cli.terminal import AsJson, ConfigFile, Timeout, asynchronous, print_json, say
from fencepost_service.provision import new_voter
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
    """Make a new voter's files and keep its place. It votes once it runs and has caught up."""
    files = ClusterFolder(folder or config.parent)
    async with admin.connect(config, timeout) as cluster:
        found = await cluster.agreed_status()
        known = next((member for member in found.members if member.name == name), None)
        if known and known.voting:
            say(f"{name} is a member already.")
            return
        new = new_voter.plan(files, found.newest, name, host, port)
        if not known:  # or else an earlier run may have ended before it had made the files
            await cluster.add_member(new)
    _write_files(files, found, new)


@app.command()
@asynchronous
async def remove(config: ConfigFile, name: str, folder: Dir = None, timeout: Timeout = 10) -> None:
    """Take a voter out, unless that would lose the quorum. If it runs, it stops."""
    async with admin.connect(config, timeout) as cluster:
        found = await cluster.agreed_status()
        namesakes = [member for member in found.members if member.name == name]
        if namesakes:  # of two, the successor
            await cluster.remove_member(namesakes[-1].id)
    files = ClusterFolder(folder or config.parent)
    if len(namesakes) == 2:
        say(f"{name} stays at {namesakes[0].client_address}; its replacement is called off.")
        _write_files(files, found, namesakes[0])
        return
    if files.has_authority():
        new_voter.forget(files, name)
    say(f"Removed {name}." if namesakes else f"{name} is not a member.")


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
    """Give a voter's name to a new, empty one. One that runs goes on until the new one votes."""
    files = ClusterFolder(folder or config.parent)
    async with admin.connect(config, timeout) as cluster:
        found = await cluster.agreed_status()
        old = next((voter for voter in found.voters if voter.name == name), None)
        if old is None and not (files.path / name).is_dir():
            raise fp.InvalidRequest(f"there is no voter named {name!r}; see `member list`")
        new = new_voter.plan(files, found.newest, name, host, port)
        is_running = bool(old and old.status)
        if is_running and not (host or port):
            raise fp.InvalidRequest(f"{name} is running; give --host or --port, or stop it first")
        if is_running:
            await cluster.replace_member(new)
        elif files.has_authority():
            new_voter.set_data_aside(files, new)
    _write_files(files, found, new, f"{name}/data-{new.id.partition('#')[2]}" if is_running else "")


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


def _write_files(files: ClusterFolder, found: ClusterStatus, new: Member, data: str = "") -> None:
    """After the cluster has agreed, so that a refusal leaves every file as it was."""
    assert found.newest
    if not new.voting:
        say(f"{new.name} votes once it has started with an empty data folder, and has caught up.")
    if files.has_authority():
        new_voter.write_files(files, found.newest, new, data)
        say(new_voter.placement(files, new))
    else:
        addresses = f'clients = "{new.client_address}", peers = "{new.peer_address}"'
        say(f"List it under [members] in its file: {new.name} = {{ {addresses} }}")
