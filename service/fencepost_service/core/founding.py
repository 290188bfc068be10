"""Founding a cluster on empty voters, from nothing or from a backup.

One of them, the founder, has every voter enlist under a fresh ID, and then fills its own folder
with a state that has those IDs as members. That is the moment at which the cluster exists: the
others find their places in it, and fetch it. An attempt that is cut off sooner leaves only IDs,
which the next one replaces. So two attempts have no member in common, and never both a majority.
"""

from collections.abc import Awaitable, Callable, Sequence
from enum import Enum, auto
from operator import attrgetter
from pathlib import Path
from typing import Protocol, TypeVar

from fencepost_model import cluster, formats, limits
from fencepost_model.errors import InvalidRequest, Unavailable
from fencepost_proto.admin_pb2 import FoundRequest, Member, Membership
from fencepost_proto.peer_pb2 import Hello, JoinReply, JoinRequest
from fencepost_proto.state_pb2 import Head
from fencepost_service.core.clocks import Clocks
from fencepost_service.core.empty import EmptyVoter
from fencepost_service.core.membership import note_as_former
from fencepost_storage import backups, images, state

Result = TypeVar("Result")
Ask = Callable[[Member, JoinRequest], Awaitable[JoinReply]]


class Presence(Enum):
    RUNNING = auto()
    REPLACED = auto()
    """It cannot start again with its old data."""
    UNKNOWN = auto()


class Surroundings(Protocol):
    """What a founding needs of the world."""

    async def ask(self, peer: Member, request: JoinRequest) -> JoinReply:
        """Raises Unavailable, with the reason, if the voter does not answer."""

    async def look_for(self, old: Member) -> Presence:
        """For a voter of the cluster that a restore replaces."""

    async def sleep(self, seconds: float) -> None: ...
    async def run(self, job: Callable[[], Result]) -> Result:
        """For work on the disk that may take long."""


class AlreadyFounded(Exception):
    """Some voter has data."""


def founder_of(voter: EmptyVoter) -> Member:
    """Always the same voter, where attempts at the same time can take turns."""
    return min(voter.settings.listed, key=lambda member: member.name)


def check_size(voters: int) -> None:
    if voters not in limits.FOUNDING_VOTERS:
        raise InvalidRequest(f"a cluster is founded with 1, 3 or 5 voters, not {voters}")


async def look_by_asking(founder: EmptyVoter, ask: Ask, old: Member) -> Presence:
    settings = founder.settings
    if any((old.name, old.peer_address) == (e.name, e.peer_address) for e in settings.listed):
        return Presence.REPLACED  # by one that has just said that it is empty
    try:  # with no ID, so that it is given no place
        reply = await ask(old, JoinRequest(hello=Hello(cluster=settings.identities.cluster)))
    except Unavailable:
        return Presence.UNKNOWN
    if reply.is_founded:
        return Presence.RUNNING
    return Presence.REPLACED if reply.name == old.name else Presence.UNKNOWN


class Founding:
    """One attempt. It changes nothing until every check has passed."""

    def __init__(self, founder: EmptyVoter, world: Surroundings, order: FoundRequest) -> None:
        self._founder, self._world, self._order = founder, world, order
        self._cluster = founder.settings.identities.cluster
        if order.cluster not in ("", self._cluster):
            raise InvalidRequest(
                f"{founder.name} is of the cluster {self._cluster}, not {order.cluster}"
            )
        self._clocks, now_us = Clocks(founder.name), founder.clock_us()
        self._clocks.compare("the admin", order.clock_us, now_us, now_us)

    async def check_all_empty(self) -> int:
        """Returns the highest ballot that any voter has enlisted in."""
        replies = await self._ask_all(ballot=0)
        if not self._order.from_backup:
            check_size(len(self._founder.settings.listed))
        return max([self._founder.ballot, *(reply.ballot for reply in replies)])

    async def complete(self, image: Path, salvaged: Sequence[Head] = ()) -> Head:
        """Fills the founder's folder. `image` holds the backup, checked, if the order has one.

        `salvaged` is what else is known of the cluster that is being replaced.
        """
        founder, order, clocks = self._founder, self._order, self._clocks
        if not order.from_backup:
            state.create(image, cluster.founding_head(self._cluster, Membership()))
        founder.settings.check_fits(before := images.head_of(image))
        highest_ballot, known = await self.check_all_empty(), [before, *salvaged]
        # A backup of another cluster is copied, and takes nobody's place.
        ours = [each.membership for each in known if each.cluster == self._cluster]
        removed = {id_ for each in ours for id_ in each.removed}
        members = [member for each in ours for member in each.members]
        await self._check_replaced([member for member in members if member.id not in removed])

        latest_us = founder.clock_us() + clocks.most_ahead_us
        highest_revision = max(each.revision for each in known)
        lineage = max(backups.next_lineage(latest_us, highest_revision), highest_ballot)
        head = await self._enlist_all(lineage)
        head.membership.removed[:] = sorted(removed)
        for member in (*members, *(former for each in ours for former in each.former)):
            note_as_former(member, head.membership)
        head.revoked[:] = sorted(set(order.revoked).union(*(each.revoked for each in known)))
        grace_us = min(order.grace_ms, limits.TTL_MS) * 1000
        head = await self._world.run(
            lambda: images.rewrite_for_restore(image, head, grace_us, order.grace_covers_leases)
        )
        earliest_us = founder.clock_us() - clocks.most_behind_us
        await self._world.sleep(max(0, latest_us - earliest_us) / 1e6)
        if not founder.fill(image):
            raise Unavailable("another attempt got in the way")
        return head

    async def _enlist_all(self, lineage: int) -> Head:
        """Gives a new cluster's members, and what they all support. No two share a lineage."""
        founder, ballot = self._founder, lineage + 1
        founder.enlist(ballot)
        own = JoinReply(name=founder.name, id=founder.id, supported=founder.settings.supported)
        replies = {reply.name: reply for reply in (own, *await self._ask_all(ballot))}
        membership = Membership(members=sorted(founder.settings.listed, key=attrgetter("name")))
        for member in membership.members:
            if not replies[member.name].id:
                raise Unavailable(f"{member.name} has enlisted in a later founding")
            member.MergeFrom(replies[member.name].member)
            member.id, member.voting = replies[member.name].id, True
        format_, features = formats.in_common([reply.supported for reply in replies.values()])
        return Head(
            cluster=self._cluster,
            lineage=lineage,
            membership=membership,
            format=format_,
            features=features,
        )

    async def _check_replaced(self, old_voters: list[Member]) -> None:
        unknown = {}
        places = {(each.name, each.peer_address, each.client_address): each for each in old_voters}
        for old in places.values():
            presence = await self._world.look_for(old)
            if presence is Presence.RUNNING:
                raise InvalidRequest(
                    f"{old.name} is running at {old.peer_address}; stop it first, and every other"
                    " voter; nothing was replaced"
                )
            if presence is Presence.UNKNOWN and old.name not in self._order.gone:
                unknown[old.name] = old.peer_address
        if unknown:
            where = ", ".join(f"{name} at {address}" for name, address in unknown.items())
            flags = " ".join(f"--gone {name}" for name in unknown)
            raise InvalidRequest(
                f"the cluster had {where}, which may still run or start again, and would grant the"
                f" same keys; nothing was replaced. Once they cannot come back, add: {flags}"
            )

    async def _ask_all(self, ballot: int) -> list[JoinReply]:
        founder = self._founder
        replies, silences = [], []
        for peer in (each for each in founder.settings.listed if each.name != founder.name):
            asked_us = founder.clock_us()
            try:
                reply = await self._world.ask(peer, founder.request(ballot))
            except Unavailable as error:
                silences.append(f"{peer.name} does not answer {founder.name} ({error})")
                continue
            if reply.name != peer.name:
                raise InvalidRequest(f"{reply.name} answers at {peer.name}'s address")
            if reply.is_founded:
                raise AlreadyFounded
            self._clocks.compare(peer.name, reply.clock_us, asked_us, founder.clock_us())
            replies.append(reply)
        if founder.is_filled:
            raise AlreadyFounded
        if problems := [reply.problem for reply in replies if reply.problem]:
            raise InvalidRequest(problems[0])
        if silences:
            raise Unavailable("; ".join(silences))
        return replies
