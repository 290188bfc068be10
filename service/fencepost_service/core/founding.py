"""Founding a cluster on empty voters, from nothing or from a backup.

One of them, the founder, has every voter enlist under a fresh ID, and then fills its own folder
with a state that has those IDs as members. That is the moment at which the cluster exists: the
others find their places in it, and fetch it. An attempt that is cut off sooner leaves only IDs,
which the next one replaces. So two attempts have no member in common, and never both a majority.
"""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Protocol, TypeVar

from fencepost_model import cluster, formats, limits
from fencepost_model.errors import InvalidRequest, Unavailable
from fencepost_proto.admin_pb2 import FoundRequest, Member, Membership
from fencepost_proto.peer_pb2 import Hello, JoinReply, JoinRequest
from fencepost_proto.state_pb2 import Head
from fencepost_service.core.clocks import Clocks
from fencepost_service.core.empty import EmptyVoter
from fencepost_storage import backups, images, state

Result = TypeVar("Result")


class Surroundings(Protocol):
    """What a founding needs of the world."""

    async def ask(self, peer: Member, request: JoinRequest) -> JoinReply:
        """Raises Unavailable, with the reason, if the voter does not answer."""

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


def not_known_to_be_stopped(voters: Collection[Member]) -> InvalidRequest:
    where = ", ".join(f"{voter.name} at {voter.peer_address}" for voter in voters)
    flags = " ".join(f"--gone {voter.name}" for voter in voters)
    return InvalidRequest(
        f"the backup's cluster had {where}, which may still run or start again, and would grant"
        f" the same keys; nothing was replaced. Once they cannot come back, add: {flags}"
    )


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
        check_size(len(self._founder.settings.listed))
        return max([self._founder.ballot, *(reply.ballot for reply in replies)])

    async def complete(self, image: Path) -> Head:
        """Fills the founder's folder. `image` holds the backup, checked, if the order has one."""
        founder, order, clocks = self._founder, self._order, self._clocks
        if not order.from_backup:
            state.create(image, cluster.founding_head(self._cluster, Membership()))
        founder.settings.check_fits(before := images.head_of(image))
        highest_ballot = await self.check_all_empty()
        await self._check_old_voters(before)

        latest_us = founder.clock_us() + clocks.most_ahead_us
        ballot = max(backups.next_lineage(latest_us, before.revision), highest_ballot + 1)
        founder.enlist(ballot)
        head = self._first_head(ballot, founder.id, await self._ask_all(ballot))
        head.revoked[:] = sorted({*before.revoked, *order.revoked})
        grace_us = min(order.grace_ms, limits.TTL_MS) * 1000
        head = await self._world.run(
            lambda: images.rewrite_for_restore(image, head, grace_us, order.grace_covers_leases)
        )
        earliest_us = founder.clock_us() - clocks.most_behind_us
        await self._world.sleep(max(0, latest_us - earliest_us) / 1e6)
        if not founder.fill(image):
            raise Unavailable("another attempt got in the way")
        return head

    def _first_head(self, ballot: int, own_id: str, replies: list[JoinReply]) -> Head:
        """Its members, and whatever they all support."""
        settings = self._founder.settings
        ids = {self._founder.name: own_id}
        for reply in replies:
            if not reply.id:
                raise Unavailable(f"{reply.name} has enlisted in a later founding")
            ids[reply.name] = reply.id
        membership = Membership(members=settings.listed)
        for member in membership.members:
            member.id, member.voting = ids[member.name], True
        format_, features = formats.in_common(
            [settings.supported, *(reply.supported for reply in replies)]
        )
        return Head(
            cluster=self._cluster,
            lineage=ballot,
            membership=membership,
            format=format_,
            features=features,
        )

    async def _check_old_voters(self, backup: Head) -> None:
        """A backup of another cluster is copied, and takes nobody's place."""
        if backup.cluster != self._cluster:
            return
        emptied = {(each.name, each.peer_address) for each in self._founder.settings.listed}
        has_data = JoinRequest(hello=Hello(cluster=self._cluster))  # it asks for no place
        silent = []
        for old in backup.membership.members:
            if (old.name, old.peer_address) in emptied:
                continue
            try:
                reply = await self._world.ask(old, has_data)
            except Unavailable:
                reply = JoinReply()
            if reply.is_founded:
                raise InvalidRequest(
                    f"{reply.name} is running at {old.peer_address}; stop it first, and every"
                    " other voter of the old cluster; nothing was replaced"
                )
            if reply.name != old.name and old.name not in self._order.gone:
                silent.append(old)
        if silent:
            raise not_known_to_be_stopped(silent)

    async def _ask_all(self, ballot: int) -> list[JoinReply]:
        founder = self._founder
        replies, silences = [], []
        for peer in founder.peers:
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
