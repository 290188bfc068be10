"""Putting a backup in place of every voter's data."""

import hashlib
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from fencepost_model import lifecycle
from fencepost_model.errors import InvalidRequest
from fencepost_model.formats import BACKUP_MARK
from fencepost_proto.admin_pb2 import Membership
from fencepost_proto.state_pb2 import Head, Seat
from fencepost_service.cluster_folder import ClusterFolder
from fencepost_storage import audit, images
from fencepost_storage.database import Damaged
from fencepost_storage.folder import Folder

LINEAGE_GAP = 1 << 40
"""Added to a known revision if the wall clock has gone back: more than one lineage ever issues."""
_TRAILER_BYTES = hashlib.sha256().digest_size + len(BACKUP_MARK)


def restore(backup: Path, cluster: ClusterFolder, grace_s: float, step: Callable[[], None]) -> Head:
    """Calls `step` once the backup is checked, and after each voter."""
    voters = cluster.voters()
    with ExitStack() as stack:
        image = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=cluster.path))) / "image"
        head = _unpack(backup, image)
        for voter in voters if head.lifecycle.active.epoch else ():
            if differences := lifecycle.differences(
                head.lifecycle.profile, voter.history.profile()
            ):
                raise InvalidRequest(
                    f"{voter.name}'s [history] differs from the backup's: {differences}"
                )
        folders = []
        for voter in voters:
            (data := cluster.path / voter.data).mkdir(mode=0o700, exist_ok=True)
            folders.append(stack.enter_context(closing(Folder(data))))

        known = [head, *_readable_heads(folders)]
        lineage = _next_lineage(known)
        revoked = sorted({name for each in known for name in each.revoked})
        membership = Membership(members=[voter.member() for voter in voters])
        seating = Head(
            cluster=cluster.cluster, lineage=lineage, membership=membership, revoked=revoked
        )
        head = images.rewrite_for_restore(image, seating, round(grace_s * 1_000_000))
        step()
        for voter, folder in zip(voters, folders, strict=True):
            seat = Seat(cluster=head.cluster, lineage=lineage, id=voter.id, name=voter.name)
            folder.restore(seat, image)
            step()
    return head


def _readable_heads(folders: list[Folder]) -> Iterator[Head]:
    for folder in folders:
        with suppress(Damaged):
            yield images.head_of(folder.state_path)


def _next_lineage(known: list[Head]) -> int:
    """The wall clock in microseconds, which outruns any counter, so it is above all ever issued.

    The backup cannot say what was issued after it, or after an earlier restore of it.
    """
    now_us, highest = time.time_ns() // 1000, max(head.revision for head in known)
    return now_us if now_us > highest else highest + LINEAGE_GAP


def _unpack(backup: Path, image: Path) -> Head:
    """A backup is an image, its SHA-256, and a mark."""
    digest = hashlib.sha256()
    with backup.open("rb") as source, image.open("wb") as target:
        left = os.fstat(source.fileno()).st_size - _TRAILER_BYTES
        while left > 0 and (data := source.read(min(left, 1 << 20))):
            digest.update(data)
            target.write(data)
            left -= len(data)
        trailer = source.read()
    if not trailer.endswith(BACKUP_MARK):
        raise InvalidRequest(f"{backup} is cut short, or is not a backup; nothing was replaced")
    if trailer != digest.digest() + BACKUP_MARK:
        raise InvalidRequest(f"{backup} does not match its digest; nothing was replaced")
    audit.digest(image)
    return images.head_of(image)
