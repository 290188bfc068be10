"""What voters tell each other when they meet, and why one would refuse another."""

from fencepost_model import lifecycle
from fencepost_proto.peer_pb2 import Hello, Refusal
from fencepost_proto.state_pb2 import Head, Seat
from fencepost_service.config import name_of
from fencepost_service.replica import Settings

_REPLACE = "run `fencepost member replace {}`"


class Expelled(Exception):
    """The cluster will not have this voter. The message says why."""


def hello(seat: Seat, settings: Settings, peer_address: str, to: str) -> Hello:
    return Hello(
        id=seat.id,
        to=to,
        peer_address=peer_address,
        lineage=seat.lineage,
        profile=settings.profile,
        supported=settings.supported,
        incarnations=seat.incarnations,
    )


def vet(theirs: Hello, seat: Seat, settings: Settings, head: Head) -> Refusal | None:
    name = name_of(theirs.id)
    if theirs.id in head.membership.removed and theirs.lineage <= seat.lineage:
        return removal(name)
    if theirs.lineage != seat.lineage:
        is_older = theirs.lineage < seat.lineage
        reason = f"{name if is_older else seat.name}'s data folder is from before a restore"
        return Refusal(reason=f"{reason}; give it its restored folder", final=is_older)
    if theirs.to not in ("", seat.id):
        return Refusal(reason=f"{theirs.to!r} has been replaced at this address")
    incarnation = theirs.incarnations.get(theirs.id)
    if seat.incarnations.get(theirs.id, incarnation) != incarnation:
        reason = f"{name} has run before, with another copy of its data folder"
        return Refusal(reason=f"{reason}; {_REPLACE.format(name)}", final=True)
    if differences := lifecycle.differences(settings.profile, theirs.profile):
        reason = f"{name}'s [history] profile differs from {seat.name}'s: {differences}"
        return Refusal(reason=reason, final=bool(head.lifecycle.active.epoch))
    if head.format not in theirs.supported.formats:
        return Refusal(reason=f"{name} lacks the active format {head.format}", final=True)
    if missing := set(head.features) - set(theirs.supported.features):
        reason = f"{name} does not support the active features {', '.join(sorted(missing))}"
        return Refusal(reason=reason, final=True)
    return None


def removal(name: str) -> Refusal:
    """The removed voter recognises these words, so every release must use the same."""
    return Refusal(reason=f"{name} was removed from the cluster", final=True)


def remember(theirs: Hello, seat: Seat) -> bool:
    """Pass on which folder each voter ran with, so that one that never met it knows too."""
    news = {
        id_: value for id_, value in theirs.incarnations.items() if id_ not in seat.incarnations
    }
    seat.incarnations.update(news)
    return bool(news)
