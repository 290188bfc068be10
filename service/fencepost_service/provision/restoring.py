"""Putting a backup in place of every voter's data."""

import shutil
import tempfile
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from fencepost_consensus.log import COMMANDS, MEMBERSHIP
from fencepost_model import formats, lifecycle
from fencepost_model.errors import InvalidRequest
from fencepost_model.identity import Role, name_of
from fencepost_model.limits import LEAST_GRACE_S
from fencepost_proto.admin_pb2 import Member, Membership, Revocation
from fencepost_proto.lanes_pb2 import REVOKE
from fencepost_proto.state_pb2 import Batch, Head
from fencepost_service.config import VoterConfig
from fencepost_service.provision import presence
from fencepost_service.provision.cluster_folder import ClusterFolder
from fencepost_storage import backups, images, log
from fencepost_storage.database import StorageError
from fencepost_storage.folder import Folder
from fencepost_storage.log import LogHeader

SET_ASIDE = "data-before-"
"""How the name of a replaced data folder starts."""


def restore(
    backup: Path,
    cluster: ClusterFolder,
    grace_s: float | None,
    gone: Collection[str],
    step: Callable[[], None],
) -> Head:
    """Calls `step` once the backup is checked, and after each voter. A refusal changes nothing."""
    if cluster.is_shared:
        raise InvalidRequest(
            f"these voters share a file; empty all their data folders, start them, and run"
            f" `fencepost found --from {backup}`"
        )
    voters = cluster.voters()
    members = [voter.member() for voter in voters]
    paths = [cluster.path / voter.data for voter in voters]
    with ExitStack() as stack:
        image = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=cluster.path))) / "image"
        head = backups.unpack(shutil.copyfile(backup, image), str(backup))
        _check_profiles(head, voters)
        folders = {
            path: stack.enter_context(closing(Folder(path))) for path in paths if path.is_dir()
        }
        known = [head, *map(_salvage, folders)]
        ours = [each.membership for each in known if each.cluster == cluster.cluster]
        removed = {id_ for each in ours for id_ in each.removed} - {voter.id for voter in voters}
        former = [member for each in ours for member in each.members if member.id not in removed]
        _check_whole(cluster, former, removed)
        left = [each.name for each in former if cluster.removed_file_of(each.name).exists()]
        with_data = [each.name for each in voters if (cluster.path / each.data / "log.db").exists()]
        presence.check_stopped(cluster.cluster, members, former, with_data, gone=[*gone, *left])

        # An interrupted restore has set some folders aside already.
        known += [_salvage(old) for path in paths for old in path.parent.glob(f"{SET_ASIDE}*")]
        highest = max(cluster.last_lineage(), *(each.revision for each in known))
        format_, features = formats.in_common([voter.supported() for voter in voters])
        restored = Head(
            cluster=cluster.cluster,
            format=format_,
            features=features,
            lineage=backups.next_lineage(time.time_ns() // 1000, highest),
            membership=Membership(members=members, removed=sorted(removed)),
            revoked=sorted(cluster.revocations().union(*(each.revoked for each in known))),
        )
        grace_us = round(min(LEAST_GRACE_S if grace_s is None else grace_s, 1e9) * 1_000_000)
        head = images.rewrite_for_restore(image, restored, grace_us, grace_s is None)
        cluster.record_lineage(head.lineage)
        step()
        for voter, path in zip(voters, paths, strict=True):
            path.mkdir(mode=0o700, exist_ok=True)
            folder = folders.get(path) or stack.enter_context(closing(Folder(path)))
            folder.set_aside(path.with_name(f"{SET_ASIDE}{head.lineage}-{voter.name}"))
            header = LogHeader(
                cluster=head.cluster, lineage=head.lineage, id=voter.id, name=voter.name
            )
            folder.restore(header, image)
            step()
    return head


def _check_profiles(head: Head, voters: list[VoterConfig]) -> None:
    for voter in voters if head.lifecycle.active.epoch else ():
        if differences := lifecycle.differences(head.lifecycle.profile, voter.history.profile()):
            raise InvalidRequest(
                f"{voter.name}'s [history] differs from the backup's: {differences}"
            )


def _check_whole(cluster: ClusterFolder, former: list[Member], removed: set[str]) -> None:
    """Restoring some of the voters would make a second cluster beside the rest."""
    voters = cluster.voters()
    named = {member.id for member in former}.union(*(voter.routes for voter in voters))
    absent = set(map(name_of, named - removed)) - {voter.name for voter in voters}
    if missing := sorted(name for name in absent if not cluster.removed_file_of(name).exists()):
        raise InvalidRequest(
            f"{cluster.path} is not the whole cluster's folder: it lacks the files of"
            f" {', '.join(missing)}; nothing was replaced. Restore in the folder that `init` made,"
            " or mark a voter that has left the cluster with an empty file NAME.removed"
        )
    # A voter that was founded alone names no others. Who issues their own certificates has no CA.
    has_admin = any(identity.role is Role.ADMIN for identity, _ in cluster.identities().values())
    if len(voters) == 1 and not (cluster.has_authority() or has_admin):
        raise InvalidRequest(
            f"{cluster.path} is not the whole cluster's folder: it has one voter, and no CA or"
            " admin; nothing was replaced. Restore in the folder that `init` made"
        )


def _salvage(data: Path) -> Head:
    """What can be read of a data folder's head, with the members and revocations in its log.

    The state is saved only now and then, so an acknowledged revocation may be in the log alone.
    """
    head = Head()
    with suppress(StorageError):
        head = images.head_of(data / "state.db")
    with suppress(StorageError):
        head.cluster = log.read_header(data / "log.db").cluster
    with suppress(StorageError):
        for body in log.read_bodies(data / "log.db"):
            if body[:1] == MEMBERSHIP:
                head.membership.ParseFromString(body[1:])
            elif body[:1] == COMMANDS:
                head.revoked.extend(_revoked_in(Batch.FromString(body[1:])))
    return head


def _revoked_in(batch: Batch) -> list[str]:
    return [
        Revocation.FromString(request).name
        for method, request in zip(batch.methods, batch.requests, strict=True)
        if method == REVOKE
    ]
