"""One term as the leader: replication, flow control, and proof of still being the leader."""

import heapq
import math
import sys

from fencepost_consensus import guards
from fencepost_consensus.engine import Engine
from fencepost_consensus.followers import Follower
from fencepost_consensus.log import Log
from fencepost_consensus.members import Members
from fencepost_consensus.outbox import Outbox
from fencepost_consensus.timing import HEARTBEAT_S, Timing
from fencepost_proto.peer_pb2 import Message

STRAGGLE_S = 0.05
"""Followers beyond a majority are sent to at most this often: Python pays per message."""
HEDGE_S = 0.01
"""Or this often, while a learner catches up or the majority takes this long to answer."""
WATCHED_S = 0.02
"""A follower that serves watches is told of commits at once, but at most this often."""


class Leader:
    def __init__(
        self,
        me: str,
        log: Log,
        engine: Engine,
        members: Members,
        outbox: Outbox,
        timing: Timing,
        now: float,
    ) -> None:
        self._me, self._log, self._engine = me, log, engine
        self._members, self._outbox, self._timing = members, outbox, timing
        self.term = log.term
        self.first_index = log.last_index
        """Of this term's no-op. Until it commits, the commit index may be out of date."""
        self.followers: dict[str, Follower] = {}
        self._round, self._wanted_round = 0, 1
        self._now = now
        self._may_commit = True
        self._awaited = self.first_index, self._wanted_round, -math.inf
        self.track_members()

    def track_members(self) -> None:
        peers = [id_ for id_ in self._members.voters + self._members.learners if id_ != self._me]
        self.followers = {peer: self.followers.get(peer) or Follower(self._now) for peer in peers}
        self._by_speed = [peer for peer in peers if peer in self._members.voters]
        self._has_majority_until = -math.inf
        self._rank()

    def has_majority(self) -> bool:
        """Whether a majority is reachable. It counts again only when the last count runs out."""
        if self._now >= self._has_majority_until:
            heard = [self.followers[peer].heard_at for peer in self._by_speed]
            latest = heapq.nlargest(len(self._first_in_line), heard)
            self._has_majority_until = min(latest, default=math.inf) + self._timing.silence_s
        return self._now < self._has_majority_until

    def reachable(self) -> set[str]:
        since = self._now - self._timing.silence_s
        return {self._me} | {peer for peer, f in self.followers.items() if f.heard_at > since}

    def who_answered(self, round_: int) -> set[str]:
        return {self._me} | {
            peer for peer, f in self.followers.items() if f.answered_round >= round_
        }

    def match_index(self, peer: str) -> int:
        return self._engine.match_index(peer)

    def request_round(self) -> int:
        """Once this round is confirmed, nobody else led at the moment of this call."""
        self._wanted_round = self._round + 1
        return self._wanted_round

    def confirmed_round(self) -> int:
        return min(self._round, self._majority_round)

    def on_answer(self, peer: str, answer: Message) -> None:
        follower = self.followers.get(peer)
        if follower is None or answer.index > self._log.last_index or answer.round > self._round:
            return
        follower.answered(answer.round, self._now)
        follower.is_watched = answer.is_watched
        self._rank()
        engine = self._engine
        if answer.kind == Message.ACCEPTED:
            engine.on_accepted(peer, answer.index)
            self._may_commit = True
        elif answer.kind == Message.REJECTED:
            if answer.round > follower.rewound_round:
                follower.rewound_round = self._round
                engine.on_rejected(peer, max(answer.index, engine.match_index(peer)) + 1)
        elif follower.needs_snapshot and answer.index >= self._log.first_index:
            engine.set_next_index(peer, answer.index + 1)

    def commit(self) -> None:
        engine, before = self._engine, self._engine.commit
        if self._log.synced_index > before and (self._may_commit or len(self._members.voters) == 1):
            engine.count_majorities()
            counted = engine.commit
            engine.commit = guards.durable_commit(self._log, counted, before)
            self._may_commit = counted > engine.commit

    def recount(self) -> None:
        self._may_commit = True

    def send(self, now: float) -> None:
        self._now = now
        if len(self._members.voters) == 1 and self._log.synced_index < self.first_index:
            return  # it needed no votes, so its term may not be synced, and could be used again
        self._round = round_ = self._round + 1
        pause = HEDGE_S if self._majority_is_late() or self._members.learners else STRAGGLE_S
        for peer, follower in self.followers.items():
            waited = now - follower.sent_at
            if has_news := follower.is_watched and self._has_news_for_watches(follower):
                follower.hurried_at = now
            if peer in self._first_in_line or waited >= pause or has_news:
                must_send = follower.sent_round < self._wanted_round or waited >= HEARTBEAT_S
                if self._replicate(peer, follower, round_, must_send or has_news):
                    follower.sent_round, follower.sent_at = round_, now

    def on_append(self, peer: str, append: Message) -> None:
        """The engine has made an append for a follower."""
        append.round, append.matched = self._round, self.match_index(peer)
        self.followers[peer].sent(self._round, append.ByteSize())
        self.followers[peer].sent_commit = append.commit
        self._outbox.at_once(peer, append)

    def _replicate(self, peer: str, follower: Follower, round_: int, must_send: bool) -> bool:
        """True if anything was sent."""
        engine, log, has_sent = self._engine, self._log, False
        next_index = engine.next_index(peer)
        follower.needs_snapshot = next_index <= log.first_index
        if not follower.needs_snapshot:
            while (must_send or next_index <= log.last_index) and follower.has_room:
                engine.send_append(peer)
                has_sent, must_send, next_index = True, False, engine.next_index(peer)
        if must_send:
            probe = Message(kind=Message.PROBE, term=self.term, round=round_, index=log.first_index)
            probe.needs_snapshot = follower.needs_snapshot
            self._outbox.at_once(peer, probe)
        return has_sent or must_send

    def _has_news_for_watches(self, follower: Follower) -> bool:
        is_due = self._now - follower.hurried_at >= WATCHED_S
        return is_due and follower.sent_commit < self._engine.commit

    def _majority_is_late(self) -> bool:
        """Times one index and round at a time: the newest there were when the last was reached."""
        index, round_, since = self._awaited
        if self._engine.commit >= index and self.confirmed_round() >= round_:
            self._awaited = self._log.last_index, self._wanted_round, self._now
            return False
        return self._now - since >= HEDGE_S

    def _rank(self) -> None:
        """Finds the followers that make a majority with us, and the round that one has answered.

        A follower stays first in line until another has overtaken it. One that waits for a snapshot
        answers quickly too, but takes no entries.
        """
        followers, needed = self.followers, len(self._members.voters) // 2
        self._by_speed.sort(
            key=lambda peer: (followers[peer].needs_snapshot, -followers[peer].answered_round)
        )
        self._first_in_line = self._by_speed[:needed]
        rounds = sorted([followers[peer].answered_round for peer in self._by_speed])
        self._majority_round = rounds[-needed] if needed else sys.maxsize
