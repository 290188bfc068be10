"""What must hold, checked as the run goes.

The oracle keeps the one committed log and runs it on a state of its own. Whatever a voter stores
or a client is told must agree with that.
"""

from collections import defaultdict
from hashlib import sha256
from typing import NamedTuple

import fencepost as fp
from fencepost.request import wire_of
from fencepost_consensus.log import COMMANDS, MEMBERSHIP
from fencepost_model import machine
from fencepost_model.limits import RECEIPT_BYTES
from fencepost_proto import errors_pb2 as errors
from fencepost_proto import obligations_pb2 as obligations
from fencepost_proto.lanes_pb2 import EXECUTE, KEEP_ALIVE, KEEP_ALIVE_MANY, RELEASE, TAKE_JOB
from fencepost_proto.sessions_pb2 import (
    Event,
    Job,
    KeepAliveRequest,
    Record,
    Renewals,
    Renewed,
    TakeRequest,
)
from fencepost_proto.state_pb2 import Batch
from fencepost_proto.transitions_pb2 import CHECK, Guard, Outcome, Request, Transition
from fencepost_storage import audit, state
from tests.simulator import promises
from tests.simulator.leases import PUBLISHED, Leases, Lines
from tests.simulator.stories import Stories

_RECORD_EVENTS = (Event.PUT, Event.DELETE, Event.EXPIRE)
_LEAST_OBLIGATION_BYTES = 100


class Moment(NamedTuple):
    """What was so when a call began."""

    revision: int
    ended_payloads: set
    live_guards: set


class Oracle:
    def __init__(self, world, head):
        self.world, self.lineage = world, head.lineage
        state.create(
            path := world.folder / f"oracle-{world.tally['foundings']}-{head.lineage}.db", head
        )
        self.state = state.State(path)
        self.entries = {}
        self.leaders = {}
        self.outcomes = {}
        """By tenant and request ID."""
        self.leases, self.lines = Leases(world, self.state.head), Lines()
        self.promises = promises.Promises(world, self.state)
        self.stories = Stories(world)
        self.events = []
        """Each as its revision, kind, path and payload."""
        self._runs = defaultdict(list)  # the outcomes of each tenant's body, under whatever ID
        self._bodies, self._ruled_out = set(), set()
        self._holders = []
        self._written = set()
        self._keys_in_use = {}
        self._epoch = 0
        self._blocked = {}
        self._obligations = {}  # by tenant, how many it had when it was given a quota

    def close(self):
        self.state.close()

    def observe(self, voter):
        raft, log, head = voter.replica._raft, voter.log, voter.replica.head
        if head.lineage != self.lineage:
            assert not raft.as_leader, "two clusters were founded"
            return
        if raft.as_leader:
            if log.term not in self.leaders:
                self.lines.on_new_leader()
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

    def moment(self):
        leases = self.leases
        return Moment(self.state.head.revision, leases.ended_payloads(), leases.live_guards())

    def check_read(self, path, since, payload):
        may_be = [None]
        for revision, kind, changed, written in self.events:
            if changed == path and kind in _RECORD_EVENTS:
                may_be = [*may_be, written] if revision > since.revision else [written]
        if self._may_have_expired(path, may_be):
            may_be.append(None)
        assert payload in may_be, "stale read"
        assert payload not in since.ended_payloads, "an ephemeral record outlived its lease"
        self.world.tally["reads"] += 1

    def check_listing(self, tenant, since, listed_revision, records):
        assert listed_revision >= since.revision, "stale listing"
        self.check_state(tenant, listed_revision, records, "wrong listing")
        leased = {path for path, _ in since.live_guards}
        for record in records:
            is_older = record.ephemeral and record.revision <= since.revision
            assert not is_older or f"{tenant}/{record.key}" in leased, (
                "an ephemeral record outlived its lease"
            )
        self.world.tally["listings"] += 1

    def check_state(self, tenant, at_revision, records, otherwise):
        found, stored = {f"{tenant}/{record.key}": record.payload for record in records}, {}
        for revision, kind, path, payload in self.events:
            if revision <= at_revision and kind in _RECORD_EVENTS and path.startswith(f"{tenant}/"):
                stored[path] = payload
        for path in found.keys() | stored.keys():
            has_expired = path not in found and self._may_have_expired(path, [stored[path]])
            assert has_expired or found.get(path) == stored.get(path), otherwise

    def check_leases(self, tenant, since, listed, is_whole):
        found = {(f"{tenant}/{lease.key}", lease.fence) for lease in listed}
        older = {guard for guard in found if guard[1] <= since.revision}
        assert older <= since.live_guards, "a lease was listed after its end"
        throughout = since.live_guards & self.leases.live_guards()
        ours = {guard for guard in throughout if guard[0].startswith(f"{tenant}/")}
        assert not is_whole or ours <= found, "a live lease was not listed"

    def watcher(self, tenant, prefix, leases):
        return Watcher(self, tenant, prefix, leases)

    def holds(self, tenant, held, loop):
        """A program is inside `hold` or `keep`."""
        self._holders.append((f"{tenant}/{held.guard.key}", held, loop))
        self._check_holders()
        self.world.tally["holds"] += 1

    def check_end(self, voters):
        for body in self._bodies:
            assert len(self._runs[body]) <= 1, "a request ran under two IDs"
            assert not (body in self._ruled_out and self._runs[body]), "a ruled-out request ran"
        for usage in self.state.head.usages:
            rows = [row for _, row in self.state.sessions.scan(f"{usage.quota.tenant}/", "")]
            size = sum(len(row.record.payload) + row.apart_bytes for row in rows)
            assert (usage.quota.keys, usage.quota.record_bytes) == (len(rows), size), "a miscount"
        digests = set()
        for store in (self.state, *(voter.replica.disk.state for voter in voters)):
            store.begin_flush()()
            store.end_flush()
            digests.add(audit.digest(store.path))
        assert len(digests) == 1, "the voters' states differ"
        return sha256(repr((digests, self.entries)).encode()).hexdigest()

    def _check_holders(self):
        """`lost` is set by when the cluster could grant the key, whether or not it does."""
        self._holders = [each for each in self._holders if not each[2].call(each[1].lost.is_set)]
        for path, held, _ in self._holders:
            assert self.leases.is_live(path, held.guard.fence), "a lease ended before `lost`"

    def _may_have_expired(self, path, payloads):
        """Then it is absent to readers a moment before its event."""
        ended = {PUBLISHED, *self.leases.ended_payloads()}
        return path.endswith("brief") or not ended.isdisjoint(payloads)

    def _check_unwritten(self, path, seen_at, now):
        written = [at for at, kind, each, _ in self.events if (kind, each) == (Event.PUT, path)]
        assert not any(seen_at < at < now for at in written), "a generation matched a later record"

    def _check_revision(self, path, expected, now):
        puts = [at for at, kind, each, _ in self.events if (kind, each) == (Event.PUT, path)]
        assert expected in (0, max((at for at in puts if at < now), default=0)), "a check passed"

    def _check_quotas(self):
        head = self.state.head
        for tenant, limit in head.fact_quotas.items():
            stored = len(list(self.state.obligations.scan(f"{tenant}/", "")))
            before, limit_before = self._obligations.get(tenant, (0, None))
            before = before if limit == limit_before else stored
            self._obligations[tenant] = before, limit
            assert (stored - before) * _LEAST_OBLIGATION_BYTES <= limit, "facts passed their quota"
        for usage in self.state.head.usages:
            quota = usage.quota
            before, limit_before = self._keys_in_use.get(quota.tenant, (0, None))
            limit = quota.most_keys if quota.HasField("most_keys") else None
            if limit is not None and limit == limit_before:
                assert quota.keys <= max(limit, before), "a tenant passed its quota"
            self._keys_in_use[quota.tenant] = quota.keys, limit

    def _count_records(self):
        return sum(row.HasField("record") for _, row in self.state.sessions.scan("", ""))

    def _check_room(self, records_before):
        head = self.state.head
        if head.short_of_room and records_before is not None:
            assert self._count_records() <= records_before, "a full disk took more records"
            self.world.tally["entries on a full disk"] += 1
        history = head.lifecycle
        room = history.active.capacity - history.active.entries
        promised = (history.ever_bound - history.reclaimed + room) * RECEIPT_BYTES
        if history.history_bytes and len(history.replay) > 1 and history.active.epoch > self._epoch:
            assert promised <= history.history_bytes, "history passed its limit"
            self.world.tally["slots grown"] += len(history.replay) >= history.limits.epochs
        self._epoch = history.active.epoch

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
        records = self._count_records() if head.short_of_room else None
        replies, changes = machine.apply(self.state, batch)
        self._check_room(records)
        assert head.now_us <= self.world.now * 1.005e6, "cluster time runs ahead"
        self.stories.follow(batch, changes)
        for kind, path, revision, record, _ in changes:
            payload = Record.FromString(record).payload if kind == Event.PUT else None
            assert payload in (None, b"", PUBLISHED) or payload not in self._written, (
                "a write was applied twice"
            )
            self._written.add(payload)
            self.events.append((revision, kind, path, payload))
        commands = zip(batch.methods, batch.tenants, batch.requests, replies, strict=True)
        for method, tenant, data, reply in commands:
            if method == EXECUTE:
                self._executed(tenant, data, reply)
            elif method == RELEASE:
                guard = Guard.FromString(data)
                self.leases.released(f"{tenant}/{guard.key}", guard.fence, guard.keeper)
            elif method == KEEP_ALIVE and not errors.Done.FromString(reply).HasField("error"):
                renewal = KeepAliveRequest.FromString(data)
                guard = renewal.guard
                path = f"{tenant}/{guard.key}"
                self.leases.renewed(path, guard.fence, renewal.ttl_ms, guard.keeper)
            elif method == KEEP_ALIVE_MANY:
                many, stale = Renewals.FromString(data), Renewed.FromString(reply).stale
                for guard in (guard for at, guard in enumerate(many.guards) if at not in stale):
                    self.leases.renewed(
                        f"{tenant}/{guard.key}", guard.fence, many.ttl_ms, many.keeper
                    )
            elif method == TAKE_JOB and (job := Job.FromString(reply)).fence:
                self.leases.taken(
                    f"{tenant}/{job.record.key}", job.fence, TakeRequest.FromString(data)
                )
                self.promises.taken(job)
        self._check_holders()
        self._check_quotas()
        if promises.TENANT in batch.tenants:
            self.promises.check()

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
            self._took_effect(tenant, request, outcome)

    def _took_effect(self, tenant, request, outcome):
        transition = Transition.FromString(request.body)
        self.leases.ran(tenant, request, transition.steps, outcome.fences)
        if tenant == promises.TENANT:
            self.promises.ran(transition.steps)
        for step in transition.steps:
            path = f"{tenant}/{step.key}"
            if step.lease == CHECK:
                self._check_revision(path, step.if_revision, outcome.revision)
                continue
            if step.seen_revision:
                self._check_unwritten(path, step.seen_revision, outcome.revision)
            if not step.fence:
                claimed = step.oblige.fingerprint or None
                assert self._blocked.get(path, claimed) == claimed, "a blocked key was acquired"
                in_order = self.lines.is_granted(step.owner, self.world.now)
                self.world.tally["turns in order"] += in_order
            if step.HasField("oblige"):
                self._blocked[path] = step.oblige.fingerprint
                self.world.tally["obligations"] += 1
        if transition.HasField("settle"):
            path, settle = f"{tenant}/{outcome.obligation.id.key}", transition.settle
            if settle.state == obligations.SUPERSEDED:
                self._blocked[path] = settle.successor.fingerprint
            elif settle.state != obligations.QUARANTINED:
                del self._blocked[path]


class Watcher:
    """Holds one watch to the committed events, one by one. It starts at 0 unless told."""

    def __init__(self, oracle, tenant, prefix, leases):
        self._oracle, self._tenant, self._prefix = oracle, f"{tenant}/", f"{tenant}/{prefix}"
        self._next, self._leases = 0, leases

    def started(self, since, revision):
        assert since.revision <= revision <= self._oracle.state.head.revision, "a stale start"
        self._next = sum(event[0] <= revision for event in self._oracle.events)
        self._oracle.world.tally["watches started"] += 1

    def saw(self, event):
        expected, payload = self.expected(), event.record and event.record.payload
        seen = event.revision, event.kind.value, self._tenant + event.key, payload
        assert seen == expected, "a watch has a gap or a repeat"
        told = (
            round((event.time or 0) * 1000),
            event.caller or "",
            getattr(event.reason, "value", 0),
        )
        assert told == self._oracle.stories.details[self._next], "a watch tells another story"
        self._next += 1
        following = self.expected()
        assert event.last_in_revision == (not following or following[0] > event.revision)
        self._oracle.world.tally["events watched"] += 1

    def expected(self):
        events = self._oracle.events
        while self._next < len(events) and not self._matches(*events[self._next]):
            self._next += 1
        return events[self._next] if self._next < len(events) else None

    def _matches(self, _revision, kind, path, _payload):
        return path.startswith(self._prefix) and (self._leases or kind != Event.LEASE_GRANTED)


def _body(tenant, request):
    return tenant, Request.FromString(wire_of(request).data).body


def _summary(answer):
    """Of an outcome or a rejection, as the client gives it or as the log has it."""
    if isinstance(answer, fp.Outcome):
        return answer.revision, [(step.guard.fence, step.generation) for step in answer.steps]
    if isinstance(answer, fp.Rejected):
        return answer.code, answer.step
    if answer.HasField("error"):
        return answer.error.code, answer.error.step
    return answer.revision, list(zip(answer.fences, answer.generations, strict=True))
