"""Founding a cluster on empty voters.

One of them, the founder, has every voter enlist under a fresh ID, and then fills its own folder
with a state that has those IDs as members. That is the moment at which the cluster exists: the
others find their places in it, and fetch it. An attempt that is cut off sooner leaves only IDs,
which the next one replaces. So two attempts have no member in common, and never both a majority.
"""

from collections.abc import Awaitable, Callable

from fencepost_model import limits
from fencepost_model.errors import InvalidRequest, Unavailable
from fencepost_proto.admin_pb2 import Member, Membership
from fencepost_proto.peer_pb2 import JoinReply, JoinRequest
from fencepost_service.core.empty import EmptyVoter

Ask = Callable[[Member, JoinRequest], Awaitable[JoinReply]]
"""Raises Unavailable, with the reason, if the voter does not answer."""


class AlreadyFounded(Exception):
    """Some voter has data."""


def founder_of(voter: EmptyVoter) -> Member:
    """Always the same voter, where attempts at the same time can take turns."""
    return min(voter.settings.listed, key=lambda member: member.name)


def check_size(voters: int) -> None:
    if voters not in limits.FOUNDING_VOTERS:
        raise InvalidRequest(f"a cluster is founded with 1, 3 or 5 voters, not {voters}")


async def check_all_empty(founder: EmptyVoter, ask: Ask) -> int:
    """Changes nothing. Returns the highest ballot that any voter has enlisted in."""
    replies = await _ask_all(founder, ask, ballot=0)
    check_size(len(founder.settings.listed))
    return max([founder.ballot, *(reply.ballot for reply in replies)])


async def enlist_all(founder: EmptyVoter, ask: Ask, least_ballot: int) -> Membership:
    """The members of a new cluster. Its ballot, now the founder's, is to be its lineage."""
    ballot = max(least_ballot, await check_all_empty(founder, ask) + 1)
    founder.enlist(ballot)
    ids = {founder.name: founder.id}
    for reply in await _ask_all(founder, ask, ballot):
        if not reply.id:
            raise Unavailable(f"{reply.name} has enlisted in a later founding")
        ids[reply.name] = reply.id
    membership = Membership(members=founder.settings.listed)
    for member in membership.members:
        member.id, member.voting = ids[member.name], True
    return membership


async def _ask_all(founder: EmptyVoter, ask: Ask, ballot: int) -> list[JoinReply]:
    replies, silences = [], []
    for peer in founder.peers:
        try:
            reply = await ask(peer, founder.request(ballot))
        except Unavailable as error:
            silences.append(f"{peer.name} does not answer {founder.name} ({error})")
            continue
        if reply.name != peer.name:
            raise InvalidRequest(f"{reply.name} answers at {peer.name}'s address")
        if reply.is_founded:
            raise AlreadyFounded
        replies.append(reply)
    if founder.is_filled:
        raise AlreadyFounded
    if problems := [reply.problem for reply in replies if reply.problem]:
        raise InvalidRequest(problems[0])
    if silences:
        raise Unavailable("; ".join(silences))
    return replies
