"""Rules about the cluster as a whole: its founding, features, room, revocation and restore."""

from fencepost_model import formats, lifecycle
from fencepost_model.limits import V1_CAPACITY
from fencepost_model.store import Context
from fencepost_proto.admin_pb2 import (
    BackupNote,
    CheckpointRequest,
    Membership,
    Position,
    Revocation,
)
from fencepost_proto.errors_pb2 import Done
from fencepost_proto.state_pb2 import Activation, Head, Ledger, ShortOfRoom


def founding_head(cluster: str, membership: Membership) -> Head:
    return Head(
        index=1,
        format=formats.FOUNDING_FORMAT,
        cluster=cluster,
        membership=membership,
        v1=Ledger(capacity=V1_CAPACITY),
    )


def activate(context: Context, activation: Activation) -> Done:
    """Switch on what every voter has advertised. Nothing is ever switched off."""
    formats.require_format(activation.format, "the cluster")
    head = context.store.head
    head.format = max(head.format, activation.format)
    head.features[:] = sorted({*head.features, *activation.features})
    if not head.lifecycle.active.epoch:
        lifecycle.start(head, activation.profile)
    if activation.HasField("history_bytes"):
        lifecycle.allow_growth(head.lifecycle, activation.history_bytes)
    return Done()


def mark_room(context: Context, short: ShortOfRoom) -> Done:
    context.store.head.short_of_room[:] = short.voters
    return Done()


def revoke(context: Context, revocation: Revocation) -> Done:
    if revocation.name not in context.store.head.revoked:
        context.store.head.revoked.append(revocation.name)
    return Done()


def checkpoint(context: Context, _request: CheckpointRequest) -> Position:
    return Position(index=context.store.head.index)


def note_backup(context: Context, note: BackupNote) -> Done:
    """The last note wins, so one from a clock that was far ahead cannot silence the alert."""
    context.store.head.backed_up_at = note.taken_at
    return Done()


def restart_after_restore(head: Head, restored: Head, grace_us: int) -> None:
    """Take the cluster's name, members and revocations from `restored`, and jump every counter to
    its lineage, which must lie above all that were ever issued. Switch on its format and features.

    The caller ends every lease, and deletes the V2 receipts and the events.
    """
    head.cluster, head.revoked[:], lineage = restored.cluster, restored.revoked, restored.lineage
    head.membership.CopyFrom(restored.membership)
    head.format = max(head.format, restored.format)
    head.features[:] = sorted({*head.features, *restored.features})
    head.lineage = head.revision = head.event_revision = lineage
    head.index += 1  # so that no voter can replay its way here from the founding state
    head.ended_parents = 0
    del head.short_of_room[:]
    head.grace_until_us = head.now_us + grace_us
    head.lifecycle.generation = lineage
    lifecycle.retire_all(head.lifecycle, lineage)
