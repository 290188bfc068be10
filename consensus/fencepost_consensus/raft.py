"""One voter's Raft: the engine behind its guards, with pre-vote, handover and membership."""

from random import Random

from fencepost_consensus import guards
from fencepost_consensus.engine import Engine
from fencepost_consensus.leader import Leader
from fencepost_consensus.log import COMMANDS, MEMBERSHIP, Log
from fencepost_consensus.members import Members
from fencepost_consensus.outbox import Outbox
from fencepost_consensus.timing import HEARTBEAT_S, Timing
from fencepost_proto.admin_pb2 import Membership
from fencepost_proto.peer_pb2 import Message

LONGEST_STEP_S = 0.2
"""Timers skip the rest of a longer stall, so a voter hears its peers before it blames them."""

_ANSWERS = (Message.ACCEPTED, Message.REJECTED, Message.PROBED)
_MOST_TERM = 1 << 62


class Forgotten(Exception):
    """This voter lacks entries that it has acknowledged, so it must not vote again."""


class Raft:
    """Call `receive` and `propose` at will, then `advance`, then send `take_messages`."""

    def __init__(
        self,
        me: str,
        log: Log,
        index: int,
        term: int,
        membership: Membership,
        timing: Timing,
        random: Random,
    ) -> None:
        """Starts from a state that has applied the entry at `index` and `term`."""
        self.me, self.timing, self._log, self._random = me, timing, log, random
        self._outbox = Outbox(log)
        self.as_leader: Leader | None = None
        """Set while this voter leads."""
        self.leader = ""
        """The ID of this term's leader, if it is known to be alive."""
        self.snapshot_wanted = 0
        """If not 0, the log can only go on from a snapshot at this index or later."""
        self.leader_commit = 0
        """The highest index that a leader has called committed. We may not hold it yet."""
        self.is_watched = False
        """Set it while this voter serves watches, and the leader tells it of commits sooner."""
        self._engine = Engine(me, log, index, self._on_engine_message)
        self._pre_votes: set[str] = set()
        self._votes: set[str] = set()
        self._clock: float | None = None
        self._now = self._answered_at = 0.0
        self._postpone_election()
        self._election_at /= 2  # all may have restarted; if not, a pre-vote disturbs nobody
        self.adopt_state(index, term, membership)

    @property
    def commit(self) -> int:
        return self._engine.commit

    @property
    def role(self) -> str:
        if self.as_leader:
            return "leader"
        if self.me not in self.members.voters:
            return "learner"
        return "follower" if self.leader else "candidate"

    def wants_state_at(self, index: int) -> bool:
        return self.as_leader is None and guards.snapshot_is_news(index, self.commit)

    def adopt_state(self, index: int, term: int, membership: Membership) -> None:
        """Go on from a state that came from the disk or from a snapshot."""
        assert self.as_leader is None and index >= self._log.first_index
        if term > self._log.term:
            self._engine.follow(term)
        guards.align_with_state(self._log, index, term)
        self._engine.commit = max(self.commit, index)
        self.members = Members(self._log, index, membership)
        self._tell_engine_of_members()
        self.snapshot_wanted = 0

    def propose(self, commands: bytes) -> int:
        """Append in this very call: the engine's queue would pass it to the next leader."""
        assert self.as_leader
        self._log.append(self.as_leader.term, COMMANDS + commands)
        return self._log.last_index

    @property
    def may_change_members(self) -> bool:
        """One change at a time, and none before this term has committed an entry.

        Either way round, two majorities could otherwise have no voter in common.
        """
        leader = self.as_leader
        return leader is not None and self.commit >= max(leader.first_index, self.members.index)

    def propose_members(self, membership: Membership) -> int:
        assert self.as_leader and self.may_change_members
        voters = {member.id for member in membership.members if member.voting}
        changed = voters.symmetric_difference(self.members.voters)
        assert self.me in voters and len(changed) <= 1, "one voter changes at a time"
        self._log.append(self.as_leader.term, MEMBERSHIP + membership.SerializeToString())
        self._reread_members(self._log.last_index - 1)
        self.as_leader.track_members()
        self.as_leader.recount()
        return self._log.last_index

    def hand_over(self, peer: str) -> None:
        self._outbox.at_once(peer, Message(kind=Message.TAKE_OVER, term=self._log.term))

    def advance(self, clock: float, may_lead: bool = True) -> None:
        if self._clock is not None:
            self._now += min(clock - self._clock, LONGEST_STEP_S)
        self._clock = clock
        if self.as_leader is None and self._now >= self._election_at and may_lead:
            self._ask_for_pre_votes()
        if leader := self.as_leader:
            leader.commit()
            if not (may_lead and leader.has_majority()):
                self._follow(self._log.term)

    def take_messages(self) -> list[tuple[str, Message]]:
        if self.as_leader:
            self.as_leader.send(self._now)
        return self._outbox.take()

    def receive(self, peer: str, message: Message) -> None:
        kind = message.kind
        if not _is_well_formed(message):
            return
        if kind == Message.PRE_VOTE:
            self._on_pre_vote(peer, message)
        elif kind == Message.PRE_VOTED:
            self._on_pre_voted(peer, message)
        elif kind in _ANSWERS and message.term <= self._log.term:
            if self.as_leader and guards.is_of_this_term(self._log, message):
                self.as_leader.on_answer(peer, message)
        elif message.term < self._log.term:
            if kind in (Message.APPEND, Message.PROBE):
                self._answer(peer, Message.OUTDATED)
        else:
            if message.term > self._log.term:
                self._follow(message.term)
            self._on_current(peer, message)

    def _on_current(self, peer: str, message: Message) -> None:
        match message.kind:
            case Message.APPEND if not self.as_leader:
                self._heard_from_leader(peer)
                self._on_append(peer, message)
            case Message.PROBE if not self.as_leader:
                self._heard_from_leader(peer)
                behind = message.needs_snapshot and message.index > self.commit
                self.snapshot_wanted = message.index if behind else 0
                self._commit_through(peer, message, self.commit)
                self._answer(peer, Message.PROBED, message.round, self.commit)
            case Message.ARRIVING if not self.as_leader:
                self._heard_from_leader(peer)
                if self._now >= self._answered_at + HEARTBEAT_S:
                    self._answer(peer, Message.PROBED, index=self.commit)
            case Message.VOTE:
                self._engine.on_vote_request(peer, message)
            case Message.VOTED if self._engine.is_candidate and peer in self.members.voters:
                if guards.is_new_vote(self._votes, peer):
                    self._votes.add(peer)
                    self._engine.on_vote(peer, message.term)
                    self._lead_if_elected()
            case Message.TAKE_OVER if peer == self.leader and self.me in self.members.voters:
                self._campaign()

    def _on_append(self, peer: str, append: Message) -> None:
        log = self._log
        if append.matched > log.last_index:
            raise Forgotten("the data folder is an older copy: it lacks what this voter promised")
        self.leader_commit = max(self.leader_commit, append.commit)
        if append.index >= log.first_index and log.term_at(append.index) != append.log_term:
            resume = guards.resume_after(self.commit, append)
            self._answer(peer, Message.REJECTED, append.round, resume)
            return
        self.snapshot_wanted = 0
        last = append.index + len(append.terms)
        held = guards.entries_already_held(log, append)
        if held < len(append.terms):
            before = append.index + held
            if before < self.commit:
                raise AssertionError("the leader's log contradicts a committed entry")
            indexes = range(append.index + 1, last + 1)
            entries = list(zip(append.bodies[:], indexes, append.terms[:], strict=True))[held:]
            self._engine.on_entries(peer, append.term, append.commit, entries)
            self._reread_members(before)
        else:
            self._commit_through(peer, append, last)
        self._answer(peer, Message.ACCEPTED, append.round, last)

    def _commit_through(self, peer: str, message: Message, verified_index: int) -> None:
        commit = guards.verified_commit(message.commit, verified_index)
        self._engine.on_commit(peer, message.term, commit)

    def _ask_for_pre_votes(self) -> None:
        """Raise the term only if a majority would vote: a rejoining voter then deposes nobody."""
        self._postpone_election()
        self.leader = ""
        if self.me not in self.members.voters:
            return
        ask = Message(kind=Message.PRE_VOTE, term=self._log.term + 1)
        ask.log_term, ask.index = self._last_entry()
        for peer in self.members.voters:
            if peer != self.me:
                self._outbox.at_once(peer, ask)
        self._pre_votes = {self.me}
        self._on_pre_voted(self.me, ask)

    def _on_pre_vote(self, peer: str, ask: Message) -> None:
        if ask.term <= self._log.term:
            self._answer(peer, Message.OUTDATED)
            return
        is_heard = self._now - self._heard_at < self.timing.election_s
        has_leader = self.as_leader or (self.leader and is_heard)
        if not has_leader and (ask.log_term, ask.index) >= self._last_entry():
            self._outbox.at_once(peer, Message(kind=Message.PRE_VOTED, term=ask.term))

    def _on_pre_voted(self, peer: str, grant: Message) -> None:
        if self._pre_votes and grant.term == self._log.term + 1:
            self._pre_votes.add(peer)
            if self.members.is_majority(self._pre_votes):
                self._campaign()

    def _campaign(self) -> None:
        self._postpone_election()
        self.leader, self._votes = "", set()
        self._engine.campaign()
        self._lead_if_elected()

    def _lead_if_elected(self) -> None:
        if self._engine.is_leader:
            self.leader, self.snapshot_wanted, self._pre_votes = self.me, 0, set()
            self.as_leader = Leader(
                self.me, self._log, self._engine, self.members, self._outbox, self.timing, self._now
            )
            self._engine.commit = min(self.commit, self.as_leader.first_index - 1)

    def _follow(self, term: int) -> None:
        if self.as_leader:
            self._postpone_election()
        self._engine.follow(term)
        self.as_leader, self.leader, self._pre_votes = None, "", set()

    def _heard_from_leader(self, peer: str) -> None:
        if self._engine.is_candidate:
            self._engine.follow(self._log.term)
        self.leader = peer
        self._postpone_election()

    def _postpone_election(self) -> None:
        self._heard_at = self._now
        self._election_at = self._now + self._random.uniform(
            self.timing.election_s, self.timing.longest_election_s
        )
        self._pre_votes = set()

    def _on_engine_message(self, peer: str, message: Message) -> None:
        if message.kind == Message.APPEND:
            if self.as_leader:
                self.as_leader.on_append(peer, message)
            return
        if message.kind == Message.VOTED:
            self._postpone_election()
        self._outbox.after_sync(peer, message)

    def _answer(self, peer: str, kind: Message.Kind, round_: int = 0, index: int = 0) -> None:
        answer = Message(kind=kind, term=self._log.term, round=round_, index=index)
        answer.is_watched, self._answered_at = self.is_watched, self._now
        self._outbox.after_sync(peer, answer)

    def _last_entry(self) -> tuple[int, int]:
        return self._log.term_at(self._log.last_index) or 0, self._log.last_index

    def _reread_members(self, after: int) -> None:
        if self.members.reread_after(after):
            self._tell_engine_of_members()

    def _tell_engine_of_members(self) -> None:
        self._engine.set_peers(
            [id_ for id_ in self.members.voters if id_ != self.me],
            [id_ for id_ in self.members.learners if id_ != self.me],
        )


def _is_well_formed(message: Message) -> bool:
    terms = message.terms[:]
    return (
        message.term < _MOST_TERM
        and len(terms) == len(message.bodies)
        and (not terms or max(terms) <= message.term)
    )
