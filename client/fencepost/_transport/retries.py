"""The calls that must be sent again, which wait for the next tick or the next leader."""

from collections import deque

from fencepost._transport.calls import PendingCall
from fencepost._transport.outbox import Outbox
from fencepost_proto import errors_pb2 as codes

_RETRIED = (codes.NOT_LEADER, codes.OVERLOADED, codes.OUTCOME_UNKNOWN)


class Retries:
    def __init__(self, outbox: Outbox) -> None:
        self.waiting: deque[PendingCall] = deque()
        self.count = 0
        self._outbox = outbox

    def take(self, call: PendingCall, error_reply: bytes) -> bool:
        """Keeps the call for another attempt. False if the error is its answer."""
        code = codes.Done.FromString(error_reply).error.code
        if code not in _RETRIED:
            return False
        call.is_out = False
        call.in_doubt |= code == codes.OUTCOME_UNKNOWN
        call.was_overloaded = code == codes.OVERLOADED
        self.waiting.append(call)
        return True

    def send_again(self) -> None:
        """Puts them at the front of the outbox, in their order."""
        self.count += len(self.waiting)
        while self.waiting:
            self._outbox.put_back(self.waiting.pop())
