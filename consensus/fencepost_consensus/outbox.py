"""Messages that wait for the disk: nothing is promised to a peer before it is synced."""

from collections import deque

from fencepost_consensus.log import Log
from fencepost_proto.peer_pb2 import Message


class Outbox:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._waiting: deque[tuple[int, str, Message]] = deque()
        self._ready: list[tuple[str, Message]] = []

    def after_sync(self, peer: str, message: Message) -> None:
        self._waiting.append((self._log.changes, peer, message))

    def at_once(self, peer: str, message: Message) -> None:
        """For a leader's appends, which promise nothing, so its sync overlaps its followers'."""
        self._ready.append((peer, message))

    def take(self) -> list[tuple[str, Message]]:
        while self._waiting and self._waiting[0][0] <= self._log.synced_changes:
            self._ready.append(self._waiting.popleft()[1:])
        ready, self._ready = self._ready, []
        return ready
