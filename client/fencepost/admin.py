"""What an operator does to a cluster. All of it needs an admin's certificate."""

import asyncio
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from fencepost._process import clock
from fencepost._transport.dispatch import Dispatcher
from fencepost.arguments import Duration, build, optional, seconds
from fencepost.bootstrap import found as found
from fencepost.config import Config, Source
from fencepost.downloads import Destination, Progress, checked, download
from fencepost.results import History, Quota, Stats, history_from_wire
from fencepost.status import ClusterStatus, VoterReport, channel_to, cluster_status
from fencepost_model.errors import (
    FencepostError,
    InvalidRequest,
    PermissionDenied,
    Unavailable,
)
from fencepost_model.identity import Identity, Role
from fencepost_proto import admin_pb2 as pb
from fencepost_proto import history_pb2
from fencepost_proto import lanes_pb2 as methods
from fencepost_proto.errors_pb2 import Done

DIGEST_TIMEOUT_S = 600.0
_POLL_S = 0.05


@dataclass(frozen=True)
class Verification:
    """Each voter's state digest at one log index."""

    index: int
    digests: dict[str, str | None]
    """By voter; None for one that gave none."""

    @property
    def is_equal(self) -> bool:
        """Whether every voter gave a digest, and all are the same."""
        return len(set(self.digests.values())) == 1 and None not in self.digests.values()


@asynccontextmanager
async def connect(config: Source = None, timeout: Duration = 10) -> AsyncIterator["Admin"]:
    """An `Admin`, to use with `async with`. The file must hold an admin's certificate."""
    settings = Config(config)
    if settings.identity:
        _check_is_admin(settings.identity)
    dispatcher = Dispatcher(settings, lanes=3, queue=64, timeout=seconds(timeout, "timeout"))
    try:
        try:
            await dispatcher.open()
        except Unavailable:
            if dispatcher.pool.is_split:  # their status says who belongs to which
                await Admin(settings, dispatcher).agreed_status()
            raise
        _check_is_admin(dispatcher.pool.identity)
        yield Admin(settings, dispatcher)
    finally:
        await dispatcher.close()


async def salvage(
    config: str | os.PathLike[str],
    voter: str,
    path: Destination,
    progress: Progress | None = None,
) -> str:
    """As `Admin.backup`, from one voter and without a quorum. It may lack the latest writes."""
    settings, path = Config(config), checked(path)
    voters = {each.name: each for each in (await cluster_status(settings)).voters}
    if voter not in voters:
        raise InvalidRequest(f"no voter named {voter!r} is known, only {', '.join(voters)}")
    if not (status := voters[voter].status):
        raise Unavailable(voters[voter].problem)
    position = pb.Position(index=status.applied_index)
    return await download(settings, voters[voter], position, path, progress)


def _check_is_admin(identity: Identity) -> None:
    if identity.role is not Role.ADMIN:
        raise PermissionDenied(
            f"this needs the admin role, not {identity.role}; use `--config DIR/admin.toml`"
        )


class Admin:
    """An operator's calls to one cluster. `connect` makes it."""

    def __init__(self, config: Config, dispatcher: Dispatcher) -> None:
        self._config, self._dispatcher, self._ask = config, dispatcher, dispatcher.ask

    def stats(self) -> Stats:
        """Counts of this connection's lanes, calls and retries."""
        return self._dispatcher.stats()

    async def status(self) -> ClusterStatus:
        """What each voter says of itself. It needs no quorum."""
        return await cluster_status(self._config)

    async def agreed_status(self) -> ClusterStatus:
        """As `status`, but raises Unavailable if the voters belong to different restores."""
        found = await self.status()
        if found.disagreement:
            raise Unavailable(found.disagreement)
        return found

    async def history(self) -> History:
        """The state and the limits of the cluster's history of receipts."""
        query = history_pb2.HistoryRequest()
        return history_from_wire(await self._ask(methods.GET_HISTORY, query, history_pb2.History))

    async def advance(self, generation: int | None = None) -> History:
        """One maintenance step. A stale generation does nothing, so a retry is harmless."""
        if generation is None:
            generation = (await self.history()).generation
        step = build(pb.AdvanceRequest, generation=generation)
        return history_from_wire(await self._ask(methods.ADVANCE, step, history_pb2.History))

    async def resize(
        self, history_bytes: int | None = None, *, event_bytes: int | None = None, **changes: Any
    ) -> History:
        """Change some of the limits in force, named as in `Profile`.

        History may grow to `history_bytes`. 0 fixes its size, and so does `epochs` by itself.
        `event_bytes` is how many bytes of events are kept for watches.
        """
        history, deadline = await self.history(), self._dispatcher.deadline(None)
        if history_bytes is None and "epochs" in changes and history.history_bytes:
            history_bytes = 0
        wanted = replace(history.limits, **changes)
        if wanted.maintenance not in ("auto", "manual"):
            raise InvalidRequest("maintenance is 'auto' or 'manual'")
        limits = build(
            history_pb2.Profile,
            epoch_capacity=wanted.epoch_capacity,
            epochs=wanted.epochs,
            reclaim_batch=wanted.reclaim_batch,
            retention_ms=round(seconds(wanted.retention, "the retention") * 1000),
            manual_maintenance=wanted.maintenance == "manual",
            tenant_share=wanted.tenant_share,
        )
        if event_bytes == 0:
            raise InvalidRequest("some events must be kept, or no watch could follow")
        growth = optional(history_bytes=history_bytes, event_bytes=event_bytes)
        while clock.now() < deadline:
            change = build(pb.ResizeRequest, generation=history.generation, limits=limits, **growth)
            reply = await self._ask(methods.RESIZE, change, history_pb2.History)
            history = history_from_wire(reply)
            has_grown = all(getattr(reply, name) == size for name, size in growth.items())
            if reply.limits == change.limits and has_grown:
                return history
        raise Unavailable("maintenance kept changing the history; try again")

    async def set_fact_quota(self, tenant: str, limit_bytes: int) -> None:
        """Set how many bytes of facts a tenant may bind."""
        quota = build(pb.Quota, tenant=tenant, limit_bytes=limit_bytes)
        await self._ask(methods.SET_QUOTA, quota, Done)

    async def quota(
        self,
        tenant: str,
        *,
        record_bytes: int | None = None,
        keys: int | None = None,
        writes_per_second: int | None = None,
    ) -> Quota:
        """Show a tenant's use and limits, after setting those that are given. -1 lifts one."""
        given = optional(record_bytes=record_bytes, keys=keys, writes_per_second=writes_per_second)
        limits, found = build(pb.TenantLimits, tenant=tenant, **given), pb.TenantQuota()
        while not found.is_counted:  # the first time, the voters count its keys a slice at a time
            found = await self._ask(methods.LIMIT_TENANT, limits, pb.TenantQuota)
        most_keys = found.most_keys if found.HasField("most_keys") else None
        most_bytes = found.most_record_bytes if found.HasField("most_record_bytes") else None
        rate = found.most_writes_per_second or None
        return Quota(tenant, found.keys, found.record_bytes, most_keys, most_bytes, rate)

    async def revoke(self, name: str) -> None:
        """Refuse every client certificate with this name, for good."""
        if name == self._dispatcher.pool.identity.name:
            raise InvalidRequest("an admin cannot revoke itself; issue another admin first")
        if name in [member.name for member in (await self.agreed_status()).members]:
            raise InvalidRequest(f"{name} is a voter; see `fencepost member remove`")
        await self._ask(methods.REVOKE, build(pb.Revocation, name=name), Done)

    async def add_member(self, member: pb.Member) -> None:
        """Add a member. It votes once it has been started and has caught up."""
        change = build(pb.MemberChange, add=member)
        await self._ask(methods.CHANGE_MEMBERS, change, pb.MembershipReply)

    async def replace_member(self, successor: pb.Member) -> None:
        """As `add_member`, beside the member of that name, which is removed once this one votes."""
        change = build(pb.MemberChange, replace=successor)
        await self._ask(methods.CHANGE_MEMBERS, change, pb.MembershipReply)

    async def remove_member(self, member_id: str) -> None:
        """Remove the member with this ID from the cluster."""
        change = build(pb.MemberChange, remove=member_id)
        await self._ask(methods.CHANGE_MEMBERS, change, pb.MembershipReply)

    async def move_leader(self, to: str = "") -> str:
        """Have another voter lead. Returns the new leader's name."""
        deadline = self._dispatcher.deadline(None)
        while clock.now() < deadline:
            choice = build(pb.LeaderChoice, leader=to)
            to = (await self._ask(methods.MOVE_LEADER, choice, pb.LeaderChoice)).leader
            for _ in range(round(1.5 / _POLL_S)):
                lane = self._dispatcher.pool.leading
                if lane and lane.voter == to:
                    return to
                await asyncio.sleep(_POLL_S)
        raise Unavailable(f"{to} did not take over in time")

    async def verify(self) -> Verification:
        """Every voter's state digest at one log index."""
        for _ in range(3):  # a voter that takes a snapshot or restarts may skip that index
            voters = (await self.agreed_status()).voters
            position = await self._checkpoint(digest=True)
            digests = await asyncio.gather(*(self._digest(voter, position) for voter in voters))
            if all(digests) or not all(voter.status for voter in voters):
                break
        names = [voter.name for voter in voters]
        return Verification(position.index, dict(zip(names, digests, strict=True)))

    async def backup(self, path: Destination, progress: Progress | None = None) -> str:
        """Save all that was committed before this call, to a path or a binary stream.

        Returns the image's SHA-256. The cluster notes the time, for `status` and the alerts.
        """
        path, note = checked(path), pb.BackupNote(taken_at=int(time.time()))
        position = await self._checkpoint(digest=False)
        source = max(
            (await self.agreed_status()).voters, key=lambda voter: _fitness(voter, position)
        )
        if not source.status:
            raise Unavailable("no voter answers")
        digest = await download(self._config, source, position, path, progress)
        with suppress(FencepostError):  # the backup is good regardless
            await self._ask(methods.NOTE_BACKUP, note, Done)
        return digest

    async def _checkpoint(self, digest: bool) -> pb.Position:
        return await self._ask(methods.CHECKPOINT, pb.CheckpointRequest(digest=digest), pb.Position)

    async def _digest(self, voter: VoterReport, position: pb.Position) -> str | None:
        if voter.status is None:
            return None
        try:
            async with channel_to(self._config, voter.name, voter.address) as channel:
                call = channel.unary_unary(
                    "/fencepost.Voter/Digest",
                    pb.Position.SerializeToString,
                    pb.StateDigest.FromString,
                )
                reply: pb.StateDigest = await call(position, timeout=DIGEST_TIMEOUT_S)
        except Unavailable:
            return None
        return reply.sha256.hex()


def _fitness(voter: VoterReport, position: pb.Position) -> tuple[int, bool]:
    """Ranks a backup's source. An up-to-date follower is best, since no call waits for it."""
    if voter.status is None:
        return -1, False
    return min(voter.status.applied_index, position.index), voter.status.role != "leader"
