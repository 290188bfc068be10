"""The calls that have a place and are not sent yet, in the order in which they will go."""

from collections import deque

from fencepost._transport.calls import PendingCall, Room
from fencepost._transport.window import Window
from fencepost_model.methods import METHODS, Route

_URGENT = (Room.RESERVED, Room.KEPT)
_WRITES = frozenset(method for method, row in METHODS.items() if row.route is Route.LOG)


class Outbox:
    def __init__(self, window: Window) -> None:
        self.urgent: deque[PendingCall] = deque()
        """Renewals and releases, which pass all the rest."""
        self.ordinary: deque[PendingCall] = deque()
        self._window = window

    def add(self, call: PendingCall) -> None:
        if call.room in _URGENT:
            self.urgent.append(call)
        elif call.method not in _WRITES or self._window.enter(call):
            self.ordinary.append(call)

    def put_back(self, call: PendingCall) -> None:
        """Makes it the next to go. A write that the leader had no room for waits for the window."""
        if not (call.overload and self._window.take_back(call)):
            (self.urgent if call.room in _URGENT else self.ordinary).appendleft(call)
