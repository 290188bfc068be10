"""What only a follower needs: how far it is behind its leader, and when to apply."""

import math

from fencepost_consensus.raft import Raft
from fencepost_proto.peer_pb2 import Message
from fencepost_proto.state_pb2 import Head
from fencepost_storage.log import Log

APPLY_SLICE_BYTES = 16 * 1024
"""Of entries applied in one pass of the event loop. Their size stands in for their work."""
APPLY_PAUSE_S = 0.03
"""A follower without watches lets small entries gather: run together, they cost a fraction."""
READY_LAG_ENTRIES = 100
STALE_S = 1.0
"""A follower that is this far behind tells its clients to watch elsewhere."""


class Following:
    def __init__(self, raft: Raft, log: Log) -> None:
        self._raft, self._log = raft, log
        self._leader_commit = 0  # as last heard, and good only for saying how far behind we are
        self._has_heard_commit = False
        self._awaited, self._awaited_since, self._current_at = 0, -math.inf, -math.inf
        self._apply_at = 0.0

    def on_append(self, peer: str, append: Message) -> None:
        self._leader_commit = append.commit
        self._has_heard_commit |= peer == self._raft.leader

    def entries_behind(self, head: Head) -> int:
        """Of the leader's commits, or 0 if they are too few to matter."""
        lag = max(self._raft.commit, self._leader_commit) - head.index
        return lag if lag >= READY_LAG_ENTRIES else 0

    def keeps_up(self, now: float, head: Head) -> bool:
        self._has_heard_commit &= bool(self._raft.leader)
        # A leader's word on what is committed is whole only once it has committed in its own term.
        if not self._has_heard_commit or head.term < self._log.term or self._raft.snapshot_wanted:
            return False
        return self._lag_s(now, self._raft.leader_commit, head.index) < STALE_S

    def is_time_to_apply(self, now: float, head: Head) -> bool:
        return now >= self._apply_at or self._log.bytes_after(head.index) >= APPLY_SLICE_BYTES

    def has_applied(self, now: float, has_more: bool) -> None:
        self._apply_at = now if has_more else now + APPLY_PAUSE_S

    def _lag_s(self, now: float, committed: int, applied: int) -> float:
        """Since the latest moment whose committed entries are known to be applied.

        It times one index at a time: the newest committed one, when the last was reached.
        """
        if applied >= self._awaited:
            self._current_at = now if applied >= committed else self._awaited_since
            self._awaited, self._awaited_since = committed, now
        return now - self._current_at
