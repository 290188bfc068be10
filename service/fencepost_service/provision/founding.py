"""Making the files of a new cluster."""

import ipaddress
import math
import secrets
from collections.abc import Sequence
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import msgspec

from fencepost_model import cluster, lifecycle, limits
from fencepost_model.errors import InvalidRequest
from fencepost_model.identity import (
    Identity,
    Role,
    check_address,
    check_label,
    name_of,
    split_address,
)
from fencepost_proto.admin_pb2 import Membership
from fencepost_service import authority
from fencepost_service.config import (
    Endpoint,
    HistorySettings,
    ListedVoter,
    SharedFile,
    VoterConfig,
    bracketed,
)
from fencepost_service.core.founding import check_size
from fencepost_service.provision import trial_handshake
from fencepost_service.provision.cluster_folder import (
    AUTHORITY,
    ClusterFolder,
    check_life,
    tls_files,
)
from fencepost_storage.folder import Folder
from fencepost_storage.log import LogHeader

PORTS_PER_VOTER = 3
"""Clients, peers and metrics, in that order."""
LOOPBACK = "127.0.0.1"


def found(
    path: Path,
    hosts: Sequence[str],
    client_hosts: Sequence[str],
    base_port: int,
    history: HistorySettings,
    own_authority: authority.KeyPair | None,
    life: timedelta,
    is_shared: bool = False,
) -> list[VoterConfig]:
    """Voters that share a file get no data folders: `fencepost found` fills those."""
    history.profile()
    check_size(len(hosts))
    if len(client_hosts) != len(hosts):
        raise InvalidRequest("--client-hosts needs one host for each voter")
    if path.exists() and any(path.iterdir()):
        raise InvalidRequest(f"{path} is not empty; choose a new folder")
    voters = [
        plan_voter(f"voter-{at + 1}", host, client_host, base_port + at * PORTS_PER_VOTER, history)
        for at, (host, client_host) in enumerate(zip(hosts, client_hosts, strict=True))
    ]
    check_life(life)
    name, folder = f"c{secrets.token_hex(6)}", ClusterFolder(path)
    issuer = own_authority or authority.new_authority(name)
    holders = {Identity(name, Role.VOTER, "", voter.name): hosts_of(voter) for voter in voters}
    callers = (
        Identity(name, Role.CLIENT, "default", "client"),
        Identity(name, Role.ADMIN, "", "admin"),
    )
    trial_handshake.prove_authority(issuer, holders | {caller: [] for caller in callers})
    folder.write_pair(AUTHORITY, issuer)
    folder.trust(issuer.certificate_pem())
    membership = Membership(members=[voter.member() for voter in voters])
    for voter in voters:
        if is_shared:
            folder.issue(Identity(name, Role.VOTER, "", voter.name), hosts_of(voter), life)
        else:
            write_files(folder, name, 0, voter, membership, life)
    if is_shared:
        folder.write_shared(shared_file(name, voters))
    for caller in callers:
        folder.issue_caller(caller.name, caller.role, caller.tenant, life)
    return voters


def share(folder: ClusterFolder) -> None:
    """Give a cluster that `init` made one file for all voters. Their data folders fit it."""
    if not folder.is_shared:
        folder.write_shared(shared_file(folder.cluster, folder.voters()))


def shared_file(cluster_name: str, voters: Sequence[VoterConfig]) -> SharedFile:
    bound = {split_address(voter.peers.listen)[0] for voter in voters}
    is_local = len(bound) == 1 and is_loopback(min(bound))
    return SharedFile(
        cluster=cluster_name,
        data="{name}/data",
        listen_host=min(bound) if is_local else "",
        log_keep_bytes=max(voter.log_keep_bytes for voter in voters),
        without_features=sorted({name for voter in voters for name in voter.without_features}),
        members={
            voter.name: ListedVoter(
                clients=voter.clients.advertise,
                peers=voter.peers.advertise,
                metrics_port=split_address(voter.metrics)[1] if voter.metrics else None,
            )
            for voter in voters
        },
        tls=tls_files("{name}"),
        history=voters[0].history,
    )


def sustained_rate(history: HistorySettings) -> float:
    return lifecycle.sustained_rate(history.profile())


def capacity_for(rate: float, history: HistorySettings) -> int:
    """The epoch capacity with which the other settings sustain this rate."""
    capacity = rate * history.profile().retention_ms / 1000 / (history.epochs - 1)
    if capacity > limits.EPOCH_CAPACITY:
        raise InvalidRequest(
            f"that rate needs epochs of over {limits.EPOCH_CAPACITY:,} receipts;"
            " lower --rate or --retention, or raise --epochs"
        )
    return math.ceil(capacity)


def placement(path: Path, voter: VoterConfig) -> str:
    """What an operator does to run this voter on its host."""
    host, peer_port = split_address(voter.peers.advertise)
    _, client_port = split_address(voter.clients.advertise)
    return (
        f"{host}: copy {path / voter.name}.toml and {path / voter.name}/*.pem there, and move"
        f" {path / voter.data}; open port {client_port} to clients and {peer_port} to voters;"
        f" run `fencepost serve {voter.name}.toml`."
    )


def plan_voter(
    id_: str, host: str, client_host: str, port: int, history: HistorySettings
) -> VoterConfig:
    host, client_host = bracketed(host), bracketed(client_host)
    clients, peers = f"{client_host}:{port}", f"{host}:{port + 1}"
    for address in (clients, peers, f"{host}:{port + 2}"):
        check_address(address)
    # A public name may be a NAT's or a container's, which cannot be bound.
    everywhere = "[::]" if _is_ipv6(host) or _is_ipv6(client_host) else "0.0.0.0"
    bound = host if is_loopback(host) else everywhere
    metrics_host = host if is_loopback(host) and not _is_ipv6(host) else LOOPBACK
    name = name_of(id_)
    check_label("name", name)
    return VoterConfig(
        id=id_,
        data=f"{name}/data",
        metrics=f"{metrics_host}:{port + 2}",
        clients=Endpoint(listen=f"{bound}:{port}", advertise=clients),
        peers=Endpoint(listen=f"{bound}:{port + 1}", advertise=peers),
        tls=tls_files(name),
        history=history,
    )


def new_id(name: str) -> str:
    return f"{name}#{secrets.token_hex(4)}"


def write_files(
    folder: ClusterFolder,
    name: str,
    lineage: int,
    voter: VoterConfig,
    membership: Membership,
    life: timedelta,
) -> None:
    folder.issue(Identity(name, Role.VOTER, "", voter.name), hosts_of(voter), life)
    data = folder.path / voter.data
    data.mkdir(mode=0o700)
    head = cluster.founding_head(name, membership)
    head.lineage = lineage
    with closing(Folder(data)) as data_folder:
        data_folder.found(
            LogHeader(cluster=name, lineage=lineage, id=voter.id, name=voter.name), head
        )
    routes = {other.id: other.peer_address for other in membership.members if other.id != voter.id}
    folder.write_voter(msgspec.structs.replace(voter, routes=routes))


def hosts_of(voter: VoterConfig) -> list[str]:
    return [split_address(endpoint.advertise)[0] for endpoint in (voter.clients, voter.peers)]


def _is_ipv6(host: str) -> bool:
    return host.startswith("[")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"
