"""The addresses and the files of one more voter. It starts empty, and joins by itself."""

import ipaddress
import secrets
from collections.abc import Sequence
from contextlib import closing

import msgspec

from fencepost_model.errors import InvalidRequest, Unavailable
from fencepost_model.identity import (
    Identity,
    Role,
    check_address,
    check_label,
    name_of,
    split_address,
)
from fencepost_proto.admin_pb2 import Member, Membership, VoterStatus
from fencepost_service import authority, config
from fencepost_service.config import Endpoint, HistorySettings, ListedVoter, OwnFile, hosts_of
from fencepost_service.core.membership import objection_to
from fencepost_service.provision import trial_handshake
from fencepost_service.provision.cluster_folder import (
    AUTHORITY,
    REMOVED,
    SHARED,
    ClusterFolder,
    tls_files,
)
from fencepost_service.provision.in_place import SET_ASIDE
from fencepost_storage.folder import Folder

PORTS_PER_VOTER = 3
"""Clients, peers and metrics, in that order."""
LOOPBACK = "127.0.0.1"


def entry(name: str, host: str, client_host: str, port: int) -> Member:
    """With an ID that only keeps a place: the voter makes up its own."""
    host, client_host = config.bracketed(host), config.bracketed(client_host)
    clients, peers = f"{client_host}:{port}", f"{host}:{port + 1}"
    for address in (clients, peers, f"{host}:{port + 2}"):
        check_address(address)
    check_label("name", name)
    id_ = f"{name}#{secrets.token_hex(4)}"
    return Member(id=id_, name=name, client_address=clients, peer_address=peers)


def plan(
    files: ClusterFolder, status: VoterStatus | None, name: str, host: str | None, port: int | None
) -> Member:
    """Changes nothing. A voter that takes over a name keeps what it is not given anew."""
    if status is None or not status.history.active_epoch:
        raise Unavailable("members can change once every founding voter has been up")
    members = status.membership.members
    highest_port = max(split_address(each.client_address)[1] for each in members)
    new = entry(name, host or LOOPBACK, host or LOOPBACK, port or highest_port + PORTS_PER_VOTER)
    in_files = [each.settings.own_entry for each in files.voters()] if files.has_authority() else []
    if old := next((each for each in (*in_files, *members) if each.name == name), None):
        new = _moved(old, host, port)
    others = Membership(members=[member for member in members if member.name != name])
    if problem := objection_to(new, others, is_replacement=False):
        raise InvalidRequest(problem)
    if is_loopback(hosts_of(new)[1]) and not any(is_loopback(hosts_of(m)[1]) for m in members):
        raise InvalidRequest("the other voters cannot reach a loopback address; give --host")
    if files.has_authority():
        taken = files.identities().get(name)
        if (files.path / name).exists() and (taken is None or taken[0].role is not Role.VOTER):
            raise InvalidRequest(f"the name {name!r} is taken in {files.path}; choose another")
        identity = Identity(files.cluster, Role.VOTER, "", name)
        trial_handshake.prove_authority(files.read_pair(AUTHORITY), {identity: hosts_of(new)})
    return new


def write_files(files: ClusterFolder, status: VoterStatus, new: Member, data: str = "") -> None:
    """`data` is for a voter whose usual folder a predecessor still runs on."""
    identity = Identity(files.cluster, Role.VOTER, "", new.name)
    files.issue(identity, hosts_of(new), authority.LEAF_LIFE)
    members = [*status.membership.members, new]
    file = own_file(new, members, HistorySettings.of(status.history.profile))
    before = next((voter for voter in files.voters() if voter.name == new.name), None)
    has_moved = before and _addresses(before.settings.own_entry) != _addresses(new)
    if files.is_shared and (has_moved or not before):
        with files.editing(SHARED) as settings:
            settings["members"][new.name] = msgspec.to_builtins(listing(file))
    elif has_moved:
        with files.editing(new.name) as settings:
            settings.update(data=data or file.data, metrics=file.metrics, routes=file.routes)
            settings.update(msgspec.to_builtins({"clients": file.clients, "peers": file.peers}))
        _set_routes(files, new.name, new.peer_address)
    elif not before:
        files.write_voter(file)
        _set_routes(files, new.name, new.peer_address)


def set_data_aside(files: ClusterFolder, new: Member) -> None:
    """A predecessor's, if that is here. Refused while a voter runs on it."""
    for path in (files.path / voter.data for voter in files.voters() if voter.name == new.name):
        if path.is_dir():
            with closing(Folder(path)) as folder:
                folder.set_aside(path.with_name(SET_ASIDE + new.id.replace("#", "-")))


def forget(files: ClusterFolder, name: str) -> None:
    """Takes a voter that has left out of the files, so that `dev` and `restore` skip it."""
    if files.is_shared:
        with files.editing(SHARED) as settings:
            settings["members"].pop(name, None)
    elif (file := files.file_of(name)).exists():
        file.rename(file.with_suffix(REMOVED))
        _set_routes(files, name, None)


def own_file(voter: Member, members: Sequence[Member], history: HistorySettings) -> OwnFile:
    (client_host, host), port = hosts_of(voter), split_address(voter.client_address)[1]
    # A public name may be a NAT's or a container's, which cannot be bound.
    everywhere = "[::]" if _is_ipv6(host) or _is_ipv6(client_host) else "0.0.0.0"
    bound = host if is_loopback(host) else everywhere
    metrics_host = host if is_loopback(host) and not _is_ipv6(host) else LOOPBACK
    return OwnFile(
        id=voter.name,
        data=f"{voter.name}/data",
        metrics=f"{metrics_host}:{port + 2}",
        clients=Endpoint(listen=f"{bound}:{port}", advertise=voter.client_address),
        peers=Endpoint(listen=f"{bound}:{port + 1}", advertise=voter.peer_address),
        tls=tls_files(voter.name),
        history=history,
        routes={each.name: each.peer_address for each in members if each.name != voter.name},
    )


def listing(voter: OwnFile) -> ListedVoter:
    """Its entry in a shared file."""
    metrics_port = split_address(voter.metrics)[1] if voter.metrics else None
    return ListedVoter(
        clients=voter.clients.advertise, peers=voter.peers.advertise, metrics_port=metrics_port
    )


def placement(files: ClusterFolder, voter: Member) -> str:
    """What an operator does to run this voter on its host."""
    host, peer_port = split_address(voter.peer_address)
    _, client_port = split_address(voter.client_address)
    file, own = files.voter_file(voter.name), files.path / voter.name
    return (
        f"{host}: copy {file} and {own}/*.pem there, and move {own}/data if it has files, in place"
        f" of any old one; open port {client_port} to clients and {peer_port} to voters; run"
        f" `fencepost serve {file.name} --name {voter.name}`."
    )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def _moved(old: Member, host: str | None, port: int | None) -> Member:
    client_host, old_host = hosts_of(old)
    new_host = config.bracketed(host or old_host)
    if new_host != old_host:  # otherwise, clients may know it by another name
        client_host = new_host
    new = entry(old.name, new_host, client_host, port or split_address(old.client_address)[1])
    if not (host or port):
        new.peer_address = old.peer_address
    return new


def _addresses(voter: Member) -> tuple[str, str]:
    return voter.client_address, voter.peer_address


def _set_routes(files: ClusterFolder, name: str, address: str | None) -> None:
    """In each other voter's own file, for its next start."""
    for other in (voter for voter in files.voters() if voter.name != name):
        with files.editing(other.name) as settings:
            routes = settings.setdefault("routes", {})
            for key in [key for key in routes if name_of(key) == name]:
                del routes[key]
            if address:
                routes[name] = address


def _is_ipv6(host: str) -> bool:
    return host.startswith("[")
