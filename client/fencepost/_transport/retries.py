"""The calls that must be sent again, which wait for the next tick or the next leader."""

from collections import deque

from fencepost._process import clock
from fencepost._transport.calls import PendingCall
from fencepost._transport.outbox import Outbox
from fencepost_proto import errors_pb2 as codes

REST_S = 0.5
"""For a write whose tenant is being slowed."""
_RETRIED = (codes.NOT_LEADER, codes.OVERLOADED, codes.OUTCOME_UNKNOWN)


class Retries:
    def __init__(self, outbox: Outbox) -> None:
        self.waiting: deque[PendingCall] = deque()
        self.resting: deque[PendingCall] = deque()
        self.count = 0
        self._outbox = outbox
        self._rest_until = self._leaders_wait_s = 0.0

    def take(self, call: PendingCall, error_reply: bytes) -> bool:
        """Keeps the call for another attempt. False if the error is its answer."""
        error = codes.Done.FromString(error_reply).error
        if error.code not in _RETRIED:
            return False
        call.is_out = False
        call.in_doubt |= error.code == codes.OUTCOME_UNKNOWN
        call.overload = error.message if error.code == codes.OVERLOADED else ""
        if error.time_left_ms:
            self._leaders_wait_s = error.time_left_ms / 1000
        (self.resting if error.time_left_ms else self.waiting).append(call)
        return True

    def end_rest(self) -> None:
        """A write that would still be waiting at its deadline stays here, and so out of doubt."""
        if (now := clock.now()) >= self._rest_until:
            self._rest_until = now + REST_S
            for _ in range(len(self.resting)):
                has_time = (call := self.resting.popleft()).deadline > now + self._leaders_wait_s
                (self.waiting if has_time else self.resting).append(call)

    def send_again(self) -> None:
        """Puts them at the front of the outbox, in their order."""
        self.count += len(self.waiting)
        while self.waiting:
            self._outbox.put_back(self.waiting.pop())
