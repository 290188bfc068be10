"""Packing calls into frames for the leader, and knowing which of them are unanswered."""

from collections.abc import Callable, Iterator

from fencepost._transport.calls import PendingCall, Room
from fencepost._transport.lane import ClientLane
from fencepost._transport.outbox import Outbox
from fencepost_model.limits import FRAME_BYTES, FRAME_CALLS
from fencepost_proto.lanes_pb2 import Calls

_LARGE_FRAME_CALLS = 16
_PATIENCE_TICKS = 4
_PARKED = Room.PARKED


class Frames:
    def __init__(
        self, outbox: Outbox, tags: Iterator[int], drop: Callable[[PendingCall], None]
    ) -> None:
        """`drop` is given each call whose caller was cancelled before it went."""
        self.lane: ClientLane | None = None
        """The one that the unanswered calls went out on."""
        self.unanswered: dict[int, PendingCall] = {}  # by tag
        self.calls_sent = 0
        self._outbox, self._tags, self._drop = outbox, tags, drop
        self._last_tag = -1  # of the last call sent that is answered without delay
        self._passed_tag, self._ticks_since_frame = -1, 0

    def pack(self) -> Calls | None:
        if self._last_tag in self.unanswered and self._would_be_small():
            return None
        tags: list[int] = []
        methods, requests, size = [], [], 0
        for queue in (self._outbox.urgent, self._outbox.ordinary):
            while queue and size < FRAME_BYTES and len(tags) < FRAME_CALLS:
                call = queue.popleft()
                if call.done():
                    self._drop(call)
                    continue
                tags.append(tag := next(self._tags))
                methods.append(call.method)
                requests.append(call.data)
                size += len(call.data)
                self.unanswered[tag] = call
                call.is_out = True
                if call.room is not _PARKED:
                    self._last_tag = tag
        if not tags:
            return None
        self.calls_sent, self._ticks_since_frame = self.calls_sent + len(tags), 0
        return Calls(tags=tags, methods=methods, requests=requests)

    def hurry(self) -> None:
        """Lets the next frame go without waiting for the last one's answer."""
        self._last_tag = -1

    def tick(self) -> None:
        """A slow frame lets one more pass it, and more if it may be a write that waits its turn."""
        self._ticks_since_frame += 1
        if self._passed_tag not in self.unanswered or self._ticks_since_frame > _PATIENCE_TICKS:
            self._passed_tag = self._last_tag
            self.hurry()

    def recall(self, due_by: float) -> list[PendingCall]:
        """Gives up on the answers to the calls that are due by then. Each may be in a log."""
        tags = [tag for tag, call in self.unanswered.items() if call.deadline <= due_by]
        calls = [self.unanswered.pop(tag) for tag in tags]
        for call in calls:
            call.in_doubt = True
        return calls

    def _would_be_small(self) -> bool:
        """A small frame waits for the last one's answer: a write returns once it is buffered.

        The voter pays per frame, and would fall ever further behind a steady stream of them.
        """
        calls = self._outbox.ordinary
        if self._outbox.urgent or len(calls) >= _LARGE_FRAME_CALLS:
            return False
        return sum([len(call.data) for call in calls]) < FRAME_BYTES
