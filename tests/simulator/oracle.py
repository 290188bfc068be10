"""What must hold, checked as the run goes.

The oracle keeps the one committed log and runs it on a state of its own. Whatever a voter stores
or a client is told must agree with that.
"""

from bisect import bisect_right
from collections import defaultdict
from hashlib import sha256

from fencepost_consensus.log import COMMANDS, MEMBERSHIP
from fencepost_model import machine
from fencepost_proto import errors_pb2 as errors
from fencepost_proto import obligations_pb2 as obligations
from fencepost_proto.lanes_pb2 import EXECUTE
from fencepost_proto.sessions_pb2 import Event, Record
from fencepost_proto.state_pb2 import Batch
from fencepost_proto.transitions_pb2 import ACQUIRE, Outcome, Request, Transition
from fencepost_storage import audit, state


class Oracle:
    def __init__(self, world, head):
        self.world = world
        state.create(path := world.folder / "oracle.db", head)
        self.state = state.State(path)
        self.entries = {}
        self.leaders = {}
        self.outcomes = {}
        """By tenant and request ID."""
        self.never_sent = set()
        self.beliefs = {}
        """By path: the fence that a client thinks it holds, and until when."""
        self._values = defaultdict(lambda: [(0, None)])
        self._written = set()
        self._fences = defaultdict(int)
        self._blocked = {}

    def observe(self, voter):
        raft, log, head = voter.replica._raft, voter.replica._log, voter.replica._state.head
        if raft.as_leader:
            assert self.leaders.setdefault(log.term, voter.id) == voter.id, "two leaders in a term"
        for index in range(max(voter.checked, log.first_index) + 1, raft.commit + 1):
            entry = log.term_at(index), log.body(index)
            if index not in self.entries:
                self._commit(index, *entry)
            assert self.entries[index] == entry, f"two entries were committed at index {index}"
        voter.checked = max(voter.checked, raft.commit)
        assert head.index >= voter.applied, "a voter's state went back"
        voter.applied = head.index

    def check_acknowledged(self, tenant, id_, reply):
        assert self.outcomes.get((tenant, id_)) == reply, (
            "an acknowledged outcome is not in the log"
        )

    def check_read(self, path, since_index, payload):
        values = self._values[path]
        start = bisect_right(values, since_index, key=lambda value: value[0]) - 1
        may_have_expired = payload is None and path.endswith("brief")
        assert may_have_expired or payload in [value for _, value in values[start:]], "stale read"

    def check_end(self, voters):
        assert not self.never_sent & self.outcomes.keys(), "a request ran that was ruled out"
        digests = set()
        for store in (self.state, *(voter.replica._state for voter in voters)):
            store.begin_flush()()
            store.end_flush()
            digests.add(audit.digest(store.path))
        assert len(digests) == 1, "the voters' states differ"
        return sha256(repr((digests, self.entries)).encode()).hexdigest()

    def _commit(self, index, term, body):
        head = self.state.head
        assert index == head.index + 1
        self.entries[index] = term, body
        head.index, head.term = index, term
        if body[:1] == MEMBERSHIP:
            head.membership.ParseFromString(body[1:])
            self.world.tally["member changes"] += 1
        if body[:1] != COMMANDS:
            return
        batch = Batch.FromString(body[1:])
        replies, changes = machine.apply(self.state, batch)
        assert head.now_us <= self.world.now * 1.005e6, "cluster time runs ahead"
        for kind, path, _, record in changes:
            payload = Record.FromString(record).payload if kind == Event.PUT else None
            assert payload is None or payload not in self._written, "a write was applied twice"
            self._written.add(payload)
            if kind != Event.LEASE_ENDED:
                self._values[path].append((index, payload))
        for command in zip(batch.methods, batch.tenants, batch.requests, replies, strict=True):
            if command[0] == EXECUTE:
                self._executed(*command[1:])

    def _executed(self, tenant, data, reply):
        request, outcome = Request.FromString(data), Outcome.FromString(reply)
        if outcome.error.code >= errors.REQUEST_CONFLICT:
            return
        if (tenant, request.id) in self.outcomes:
            assert self.outcomes[tenant, request.id] == reply, "one ID had two outcomes"
            self.world.tally["replays"] += 1
            return
        self.outcomes[tenant, request.id] = reply
        self.world.tally["transitions"] += 1
        if not outcome.HasField("error"):
            self._took_effect(tenant, Transition.FromString(request.body), outcome)

    def _took_effect(self, tenant, transition, outcome):
        for step, fence in zip(transition.steps, outcome.fences, strict=True):
            path = f"{tenant}/{step.key}"
            if step.lease == ACQUIRE:
                assert fence > self._fences[path], "a fence did not rise"
                assert self.beliefs.get(path, (0, 0))[1] <= self.world.now, "two holders at once"
                claimed = step.oblige.fingerprint or None
                assert self._blocked.get(path, claimed) == claimed, "a blocked key was acquired"
                self._fences[path] = fence
            assert fence == self._fences[path], "a stale fence was accepted"
            if step.HasField("oblige"):
                self._blocked[path] = step.oblige.fingerprint
                self.world.tally["obligations"] += 1
        if transition.HasField("settle"):
            path, settle = f"{tenant}/{outcome.obligation.id.key}", transition.settle
            if settle.state == obligations.SUPERSEDED:
                self._blocked[path] = settle.successor.fingerprint
            elif settle.state != obligations.QUARANTINED:
                del self._blocked[path]

    def believe(self, path, fence, until):
        """A client counts on its lease until then."""
        if until > self.world.now:
            assert fence == self._fences[path], "a client counts on a lease that another has"
            known, before = self.beliefs.get(path, (0, 0))
            self.beliefs[path] = fence, max(until, before if known == fence else 0)

    def give_up(self, path, fence):
        if self.beliefs.get(path, (0, 0))[0] == fence:
            del self.beliefs[path]
