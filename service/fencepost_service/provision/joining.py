"""The files of a voter that joins a running cluster, and keeping the others' files true."""

from collections.abc import Sequence
from contextlib import closing

import msgspec

from fencepost_model.errors import InvalidRequest, Unavailable
from fencepost_model.identity import Identity, Role, split_address
from fencepost_proto.admin_pb2 import Member, Membership, VoterStatus
from fencepost_service import authority, config
from fencepost_service.config import HistorySettings, VoterConfig
from fencepost_service.core import membership
from fencepost_service.provision import founding, trial_handshake
from fencepost_service.provision.cluster_folder import AUTHORITY, ClusterFolder
from fencepost_storage.folder import Folder


def plan(
    folder: ClusterFolder, status: VoterStatus | None, name: str, host: str | None, port: int | None
) -> VoterConfig:
    """Changes nothing. A voter that takes over a name keeps its settings unless it moves."""
    if status is None or not status.history.active_epoch:
        raise Unavailable("members can change once every founding voter has been up")
    issuer = folder.read_pair(AUTHORITY)
    taken = folder.identities().get(name)
    if (folder.path / name).exists() and (taken is None or taken[0].role is not Role.VOTER):
        raise InvalidRequest(f"the name {name!r} is taken in {folder.path}; choose another")

    before = config.load(folder.file_of(name)) if folder.file_of(name).exists() else None
    history = HistorySettings.of(status.history.profile)
    if before and host is None and port is None:
        voter = msgspec.structs.replace(before, id=founding.new_id(name), history=history)
    else:
        client_host = None
        if before:
            old_client_host, old_host = founding.hosts_of(before)
            host = config.bracketed(host or old_host)
            port = port or split_address(before.clients.advertise)[1]
            if host == old_host:  # clients may know that host by another name
                client_host = old_client_host
        ports = [split_address(each.client_address)[1] for each in status.membership.members]
        host, port = host or founding.LOOPBACK, port or max(ports) + founding.PORTS_PER_VOTER
        voter = founding.plan_voter(founding.new_id(name), host, client_host or host, port, history)
    others = [member for member in status.membership.members if member.name != name]
    if problem := membership.objection_to(voter.member(), Membership(members=others)):
        raise InvalidRequest(problem)
    if founding.is_loopback(split_address(voter.peers.advertise)[0]) and not any(
        founding.is_loopback(split_address(member.peer_address)[0])
        for member in status.membership.members
    ):
        raise InvalidRequest("the other voters cannot reach a loopback address; give --host")
    identity = Identity(folder.cluster, Role.VOTER, "", name)
    trial_handshake.prove_authority(issuer, {identity: founding.hosts_of(voter)})
    if (folder.path / voter.data).is_dir():
        with closing(Folder(folder.path / voter.data)):
            pass  # it would have refused if a voter ran there
    return voter


def write_files(folder: ClusterFolder, status: VoterStatus, voter: VoterConfig) -> None:
    """An old data folder is set aside, not deleted."""
    data = folder.path / voter.data
    if data.is_dir():
        data.rename(data.with_name(f"data-before-{voter.id.partition('#')[2]}"))
    founding.write_files(
        folder, folder.cluster, status.lineage, voter, status.membership, authority.LEAF_LIFE
    )
    record_members(folder, [*status.membership.members, voter.member()])


def record_members(folder: ClusterFolder, members: Sequence[Member]) -> None:
    """Set aside the files of voters that have left, so that `dev` and `restore` skip them."""
    if folder.is_shared or not folder.has_authority():
        return
    names = {member.name for member in members}
    for voter in folder.voters():
        if voter.name not in names:
            folder.file_of(voter.name).rename(folder.removed_file_of(voter.name))
