"""What must hold, checked as the run goes.

The oracle keeps the one committed log and runs it on a state of its own. Whatever a voter stores
or a client is told must agree with that.
"""

from collections import defaultdict
from hashlib import sha256

import fencepost as fp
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
        self.beliefs = {}
        """By path: the fence that a program thinks it holds by its own count, and until when."""
        self.events = []
        """Each as its revision, kind, path and payload."""
        self._runs = defaultdict(list)  # the outcomes of each tenant's body, under whatever ID
        self._bodies, self._ruled_out = set(), set()
        self._holders = []
        self._written = set()
        self._fences = defaultdict(int)
        self._blocked = {}

    def observe(self, voter):
        raft, log, head = voter.replica._raft, voter.log, voter.replica.head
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

    def is_new(self, tenant, request):
        """Programs send no two requests with one body, so that a body names a request."""
        is_new = (body := _body(tenant, request)) not in self._bodies
        self._bodies.add(body)
        return is_new

    def told(self, tenant, request, answer, may_be_resent=False):
        """The client gave this outcome or error."""
        body = _body(tenant, request)
        if isinstance(answer, fp.Outcome | fp.Rejected):
            assert self._runs[body], "an acknowledged outcome is not in the log"
            assert _summary(answer) == _summary(self._runs[body][0]), "an outcome was misreported"
        elif answer.never_ran or (isinstance(answer, fp.NotTransmitted) and not may_be_resent):
            self._ruled_out.add(body)
            self.world.tally["ruled out"] += 1
        elif isinstance(answer, fp.NotTransmitted):
            assert not self._runs[body], "a ruled-out request ran"

    def voided(self, tenant, request, receipt):
        if receipt.outcome:
            self.told(tenant, request, receipt.outcome)
        if receipt.never_ran:
            self._ruled_out.add(_body(tenant, request))
            self.world.tally["voids"] += 1

    def check_read(self, path, since_revision, payload):
        may_be = [None]
        for revision, kind, changed, written in self.events:
            if changed == path and kind != Event.LEASE_ENDED:
                may_be = [*may_be, written] if revision > since_revision else [written]
        may_have_expired = payload is None and path.endswith("brief")
        assert may_have_expired or payload in may_be, "stale read"
        self.world.tally["reads"] += 1

    def check_listing(self, tenant, since_revision, listed_revision, records):
        assert listed_revision >= since_revision, "stale listing"
        found, stored = {f"{tenant}/{record.key}": record.payload for record in records}, {}
        for revision, kind, path, payload in self.events:
            is_ours = path.startswith(f"{tenant}/")
            if is_ours and revision <= listed_revision and kind != Event.LEASE_ENDED:
                stored[path] = payload
        if f"{tenant}/brief" not in found:  # it may have expired
            stored.pop(f"{tenant}/brief", None)
        assert found == {path: each for path, each in stored.items() if each}, "wrong listing"
        self.world.tally["listings"] += 1

    def watcher(self, tenant, prefix):
        return Watcher(self, tenant, prefix)

    def holds(self, tenant, held, loop):
        """A program is inside `hold` or `keep`."""
        self._holders.append((f"{tenant}/{held.guard.key}", held, loop))
        self._check_holders()
        self.world.tally["holds"] += 1

    def check_end(self, voters):
        for body in self._bodies:
            assert len(self._runs[body]) <= 1, "a request ran under two IDs"
            assert not (body in self._ruled_out and self._runs[body]), "a ruled-out request ran"
        digests = set()
        for store in (self.state, *(voter.replica._state for voter in voters)):
            store.begin_flush()()
            store.end_flush()
            digests.add(audit.digest(store.path))
        assert len(digests) == 1, "the voters' states differ"
        return sha256(repr((digests, self.entries)).encode()).hexdigest()

    def _check_holders(self):
        """`lost` is set by when the cluster could grant the key, whether or not it does."""
        self._holders = [each for each in self._holders if not each[2].call(each[1].lost.is_set)]
        for path, held, _ in self._holders:
            session = self.state.sessions.get(path)
            is_live = session and session.lease_expires_us > self.state.head.now_us
            assert is_live and session.fence == held.guard.fence, "a lease ended before `lost`"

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
        for kind, path, revision, record in changes:
            payload = Record.FromString(record).payload if kind == Event.PUT else None
            assert payload is None or payload not in self._written, "a write was applied twice"
            self._written.add(payload)
            self.events.append((revision, kind, path, payload))
        self._check_holders()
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
        self._runs[tenant, request.body].append(outcome)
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


class Watcher:
    """Holds one watch from revision 0 to the committed events, one by one."""

    def __init__(self, oracle, tenant, prefix):
        self._oracle, self._tenant, self._prefix = oracle, f"{tenant}/", f"{tenant}/{prefix}"
        self._next = 0

    def saw(self, event):
        expected, payload = self.expected(), event.record and event.record.payload
        seen = event.revision, event.kind.value, self._tenant + event.key, payload
        assert seen == expected, "a watch has a gap or a repeat"
        self._next += 1
        following = self.expected()
        assert event.last_in_revision == (not following or following[0] > event.revision)
        self._oracle.world.tally["events watched"] += 1

    def expected(self):
        events = self._oracle.events
        while self._next < len(events) and not events[self._next][2].startswith(self._prefix):
            self._next += 1
        return events[self._next] if self._next < len(events) else None


def _body(tenant, request):
    return tenant, Request.FromString(request.to_bytes()).body


def _summary(answer):
    """Of an outcome or a rejection, as the client gives it or as the log has it."""
    if isinstance(answer, fp.Outcome):
        return answer.revision, [(step.guard.fence, step.generation) for step in answer.steps]
    if isinstance(answer, fp.Rejected):
        return answer.code, answer.step
    if answer.HasField("error"):
        return answer.error.code, answer.error.step
    return answer.revision, list(zip(answer.fences, answer.generations, strict=True))
