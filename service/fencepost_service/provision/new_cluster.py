"""Making the files and the data folders of a new cluster."""

import math
import secrets
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from fencepost_files.pem import KeyPair
from fencepost_model import formats, lifecycle, limits
from fencepost_model.errors import InvalidRequest
from fencepost_model.identity import Identity, Role, split_address
from fencepost_proto.admin_pb2 import FoundRequest
from fencepost_service import authority, config
from fencepost_service.config import HistorySettings, OwnFile, SharedFile, VoterConfig, hosts_of
from fencepost_service.core.founding import check_size
from fencepost_service.provision import new_voter, trial_handshake
from fencepost_service.provision.cluster_folder import (
    AUTHORITY,
    ClusterFolder,
    check_life,
    tls_files,
)
from fencepost_service.provision.in_place import InPlace
from fencepost_service.provision.new_voter import PORTS_PER_VOTER


def make(
    path: Path,
    hosts: Sequence[str],
    client_hosts: Sequence[str],
    base_port: int,
    history: HistorySettings,
    own_authority: KeyPair | None,
    life: timedelta,
    is_shared: bool = False,
) -> list[VoterConfig]:
    """Voters that share a file get no data folders: `fencepost found` fills those."""
    history.growth_limit()
    check_size(len(hosts))
    if len(client_hosts) != len(hosts):
        raise InvalidRequest("--client-hosts needs one host for each voter")
    if path.exists() and any(path.iterdir()):
        raise InvalidRequest(f"{path} is not empty; choose a new folder")
    listed = [
        new_voter.entry(f"voter-{at + 1}", host, client_host, base_port + at * PORTS_PER_VOTER)
        for at, (host, client_host) in enumerate(zip(hosts, client_hosts, strict=True))
    ]
    check_life(life)
    name, files = f"c{secrets.token_hex(6)}", ClusterFolder(path)
    issuer = own_authority or authority.new_authority(name)
    holders = {Identity(name, Role.VOTER, "", voter.name): hosts_of(voter) for voter in listed}
    callers = (
        Identity(name, Role.CLIENT, "default", "client"),
        Identity(name, Role.ADMIN, "", "admin"),
    )
    trial_handshake.prove_authority(issuer, holders | {caller: [] for caller in callers})
    files.write_pair(AUTHORITY, issuer)
    files.trust(issuer.certificate_pem())
    for identity, its_hosts in holders.items():
        files.issue(identity, its_hosts, life)
    own_files = [new_voter.own_file(voter, listed, history) for voter in listed]
    if is_shared:
        files.write_shared(_shared_file(name, own_files))
    else:
        for file in own_files:
            files.write_voter(file)
        _found(files)
    for caller in callers:
        files.issue_caller(caller.name, caller.role, caller.tenant, life)
    return files.voters()


def share(files: ClusterFolder) -> None:
    """Give a cluster that `init` made one file for all voters. Their data folders fit it."""
    read = [config.read(files.voter_file(voter.name)) for voter in files.voters()]
    if own_files := [file for file in read if isinstance(file, OwnFile)]:
        files.write_shared(_shared_file(files.cluster, own_files))


def _found(files: ClusterFolder) -> None:
    """A new name has no earlier fences to pass, so it needs no clock.

    The files may yet be changed, so what the voters support is switched on once they run.
    """
    nothing_yet = formats.supported_without(formats.ALL_FEATURES)
    voters = [
        replace(voter, settings=replace(voter.settings, supported=nothing_yet))
        for voter in files.voters()
    ]
    with InPlace(files, voters, clock_us=lambda: 0) as here:
        head = here.found(FoundRequest())
        for voter in voters:
            here.fill(voter.name, head.lineage)


def _shared_file(cluster: str, voters: Sequence[OwnFile]) -> SharedFile:
    bound = {split_address(voter.peers.listen)[0] for voter in voters}
    is_local = len(bound) == 1 and new_voter.is_loopback(min(bound))
    return SharedFile(
        cluster=cluster,
        data="{name}/data",
        listen_host=min(bound) if is_local else "",
        log_keep_bytes=max(voter.log_keep_bytes for voter in voters),
        election_timeout=voters[0].election_timeout,
        without_features=sorted({name for voter in voters for name in voter.without_features}),
        members={voter.names[0]: new_voter.listing(voter) for voter in voters},
        tls=tls_files("{name}"),
        history=voters[0].history,
    )


def sustained_rate(history: HistorySettings) -> float:
    return lifecycle.sustained_rate(history.profile(), history.growth_limit())


def capacity_for(rate: float, history: HistorySettings) -> int:
    """The epoch capacity with which the other settings sustain this rate."""
    profile = history.profile()
    capacity = rate * profile.retention_ms / 1000 / (profile.epochs - 1)
    if capacity > limits.EPOCH_CAPACITY:
        raise InvalidRequest(
            f"that rate needs epochs of over {limits.EPOCH_CAPACITY:,} receipts;"
            " lower --rate or --retention, or raise --epochs"
        )
    return math.ceil(capacity)
