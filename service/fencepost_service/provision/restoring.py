"""Putting a backup in place of every voter's data."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from fencepost_consensus.log import MEMBERSHIP
from fencepost_model.errors import InvalidRequest
from fencepost_model.identity import Role
from fencepost_proto.admin_pb2 import FoundRequest, Membership
from fencepost_proto.state_pb2 import Head
from fencepost_service.core.revocations import revoked_in
from fencepost_service.provision.cluster_folder import ClusterFolder
from fencepost_service.provision.in_place import SET_ASIDE, InPlace
from fencepost_storage import backups, images, log
from fencepost_storage.database import StorageError


def restore(
    backup: Path, files: ClusterFolder, order: FoundRequest, step: Callable[[], None]
) -> Head:
    """Calls `step` once the backup is checked, and after each voter. A refusal changes nothing."""
    voters = files.voters()
    # A voter that was founded alone names no others. Who issues their own certificates has no CA.
    has_admin = any(identity.role is Role.ADMIN for identity, _ in files.identities().values())
    if len(voters) == 1 and not (files.has_authority() or has_admin):
        raise InvalidRequest(
            f"{files.path} is not the whole cluster's folder: it has one voter, and no CA or admin;"
            " nothing was replaced. Restore in the folder that `init` made"
        )
    order.gone.extend(files.removed_voters())
    order.revoked.extend(files.revocations())
    listed = Membership(members=[voter.settings.own_entry for voter in voters])
    with InPlace(files, voters, backups.wall_clock_us) as here:
        backups.unpack(shutil.copyfile(backup, here.image), str(backup))
        salvaged = [Head(cluster=files.cluster, revision=files.last_lineage(), membership=listed)]
        for data in (files.path / voter.data for voter in voters):
            salvaged.append(_salvage(data))
            # An interrupted restore has set some folders aside already.
            for old in map(_salvage, data.parent.glob(f"{SET_ASIDE}*")):
                salvaged.append(Head(revision=old.revision, revoked=old.revoked))
        head = here.found(order, salvaged)
        files.record_lineage(head.lineage)
        step()
        for voter in voters:
            here.fill(voter.name, head.lineage)
            step()
    return head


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
            head.revoked.extend(revoked_in(body))
    return head
