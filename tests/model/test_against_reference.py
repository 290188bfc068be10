"""The rules on SQLite, held against the reference model."""

import tempfile
from dataclasses import replace
from functools import partial
from hashlib import sha256
from math import ceil
from pathlib import Path
from random import Random
from unittest import mock

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import fencepost as fp
from fencepost import encoding
from fencepost.facts import obligation_to_wire
from fencepost.steps import generation_seen_at, guard_to_wire
from fencepost_model import (
    children,
    claims,
    counters,
    facts,
    formats,
    indexes,
    jobs,
    keepers,
    kinds,
    leases,
    lifecycle,
    quotas,
    timers,
    validation,
)
from fencepost_model.errors import InvalidRequest
from fencepost_proto import lanes_pb2 as methods
from fencepost_proto import transitions_pb2 as pb
from fencepost_proto.admin_pb2 import Quota, TenantLimits, TenantQuota
from fencepost_proto.errors_pb2 import Code, Done
from fencepost_proto.facts_pb2 import Binding, BindRequest, Fact, ObligationPage, ObligationQuery
from fencepost_proto.obligations_pb2 import ObligationState
from fencepost_proto.sessions_pb2 import (
    CountPage,
    Event,
    Job,
    KeepAliveRequest,
    Key,
    LeasePage,
    LeaseQuery,
    LeaseReply,
    ListRequest,
    QueuePage,
    QueueQuery,
    RecordPage,
    RecordReply,
    Renewals,
    Renewed,
    TakeRequest,
)
from fencepost_proto.state_pb2 import Activation, Expiry, ShortOfRoom
from fencepost_storage import audit
from tests.model.reference import Reference
from tests.model.reference_extras import TAKEN, No
from tests.model.rules import Rules

KEYS, TENANTS = ("a", "a/b", "ab", "é\0"), ("t", "t2")
FACT_ROOM_BYTES = 1500
tenants = st.sampled_from(("t", "t", "t", "t2"))
randoms = st.integers(0, 2**32).map(Random)


@pytest.fixture(autouse=True)
def _all_receipts_have_one_size(monkeypatch):
    """The reference does not know how outcomes are encoded."""
    monkeypatch.setattr(lifecycle, "_USUAL_OUTCOME_BYTES", 10**6)


def answer(reply, summary):
    return Code.Name(reply.error.code) if reply.HasField("error") else summary


def expected(run):
    try:
        return run()
    except No as no:
        return no.args[0]


class RulesMatchTheReference(RuleBasedStateMachine):
    keepers = (0, 1, 1, 2)
    extras = 0.4
    """The share of steps that count, check, claim or are due."""

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.rules = Rules(
            Path(self.folder.name),
            format_=formats.FORMAT,
            epoch_capacity=9,
            epochs=3,
            reclaim_batch=5,
        )
        self.ends, self.rules.on_events = [], self.note_ends
        self.model = Reference(capacity=9, slots=3, batch=5, retention=1)
        self.model.fact_quota = FACT_ROOM_BYTES
        for tenant in TENANTS:
            self.rules.apply(methods.SET_QUOTA, Quota(tenant=tenant, limit_bytes=FACT_ROOM_BYTES))
        self.sent, self.pending_flush = [], None
        self.bind_as("t", "op", b"plan", {})

    def teardown(self):
        self.restart()
        audit.check(self.rules.path)
        self.rules.state.finish_check()
        self.rules.state.close()
        self.folder.cleanup()

    def note_ends(self, changes):
        for kind, path, _, details, _ in changes:
            if kind == Event.LEASE_ENDED:
                end = Event.FromString(details)
                reason = Event.Reason.Name(end.reason)
                self.ends.append((*path.split("/", 1), end.owner, end.fence, reason))

    def guard(self, random, tenant, key):
        owner, fence, _ = self.model.leases.get((tenant, key), ("x", 1, 0))
        return fp.Guard(
            key, *random.choice([(owner, fence)] * 8 + [("z", fence), (owner, fence + 1)])
        )

    def obligation(self, random):
        return fp.Obligation(
            random.choice(("op", "op", "f")), "push", bytes([random.randrange(3)]) * 32
        )

    def step(self, random, tenant, key, is_v2):
        record, ttl = self.model.record((tenant, key)), random.choice((0.5, 1, 3))
        guard, fence = self.guard(random, tenant, key), record[2] if record else 0
        expected_fence, owner = random.choice((None, None, None, fence, 1)), random.choice("xy")
        others = [other for other in KEYS if other != key]
        parent = random.choice([k for k in others if self.model.lease((tenant, k))] or others)
        under = fp.AcquireUnder(self.guard(random, tenant, parent), expected_fence)
        if bool(self.model.lease((tenant, key))) != (random.random() < 0.1):
            actions = [guard, fp.Renew(guard, ttl)] + [fp.Transfer(guard, owner, ttl)] * is_v2
        else:
            actions = [fp.Acquire(owner, ttl, expected_fence)] * 2 + [
                under,
                under,
                under,
                None,
            ] * is_v2
        action, has_extras = random.choice(actions), is_v2 and random.random() < self.extras
        if has_extras and random.random() < 0.1:
            return fp.Check(key, random.choice((record[4] if record else 0,) * 5 + (1,)))
        if has_extras and random.random() < 0.4:
            is_taken = (tenant, key) in self.model.taken
            action = None if is_taken or random.random() < 0.5 else fp.Under(under.parent)

        generation = (record[1] if record else 0) + (random.random() < 0.1)
        if is_v2 and record and random.random() < 0.5:
            seen_at = record[4] + random.choice((0, 0, 1, -1))
            generation = generation_seen_at(generation, seen_at or 1)
        payload, life = random.choice((b"", b"p", b"q" * 3000)), random.choice((None, 0.5, 2))
        ephemeral = is_v2 and action is not None and random.random() < 0.3
        if_revision = random.choice((None, record[4] if record else 0, 1))
        changes = [fp.Create(payload, life, ephemeral)] * 5
        if bool(record) != (random.random() < 0.1):
            changes = [fp.Update(payload, generation, life)] * 2
            changes += [fp.Delete(generation), fp.RefreshTtl(generation, ttl), None]
        changes += [fp.Put(payload, if_revision, life, ephemeral), fp.Remove(if_revision)] * is_v2
        if has_extras:
            changes = self.changes_with_extras(
                random, record, fp.Put(payload, None, life, ephemeral)
            )
        if action is None:
            return fp.Step(key, None, random.choice([change for change in changes if change]))
        oblige = self.obligation(random) if is_v2 and random.random() < 0.2 else None
        return fp.Step(key, action, random.choice(changes), random.random() < 0.2, oblige)

    def changes_with_extras(self, random, record, put):
        due, values = fp.Due(random.choice("qqr"), random.choice((0, 0.5))), ("0", "1", fp.Pick(2))
        put = replace(
            put,
            unique={
                name: random.choice(values) for name in random.sample("uv", random.randrange(3))
            },
            tags=random.choice((None, {"t": "0"}, {"t": "1"})),
            due=None if put.ephemeral else random.choice((None, due, due)),
        )
        amount, bound = random.choice((1, 2, -1, 2**62)), random.choice((None, None, 2))
        add = fp.Add(amount, bound and 0, bound, put.ttl)
        return [put, put, put, put, add, add, fp.Reschedule(due, record[4] if record else 0)]

    def send(self, tenant, prepared, made_for, run, reconciler=False):
        self.model.keeper, self.model.keeps = prepared.keeper, prepared.keeps
        self.sent.append((tenant, prepared, made_for, run, reconciler))
        got = pb.Outcome.FromString(self.rules.apply(methods.EXECUTE, prepared, tenant, reconciler))
        summary = got.revision, list(zip(got.fences, got.generations, strict=True))
        if not got.fences:
            summary = got.version or ObligationState.Name(got.obligation.state)
        steps = pb.Transition.FromString(made_for).steps
        self.model.picked = {
            (steps[result.step].key, each.name): each.value
            for result in got.results
            for each in result.picked
        }
        want = self.model.execute(
            tenant, prepared.id, made_for, prepared.body, partial(run, tenant)
        )
        assert answer(got, summary) == want

    @rule(random=randoms, tenant=tenants, times=st.integers(1, 4))
    def transition(self, random, tenant, times):
        for _ in range(times):
            epoch = random.choice((0, self.model.active + 1, *[self.model.active] * 8))
            keys = random.sample(KEYS, random.choice((1, 1, 2, 3)) if epoch else 1)
            steps = [self.step(random, tenant, key, is_v2=epoch > 0) for key in keys]
            try:
                validation.check_transition(encoding.encode(steps))
            except InvalidRequest as error:
                assert "releases or transfers" in str(error) or "Reschedule needs" in str(error)
                continue
            prepared = self.rules.request(*steps, epoch=epoch)
            prepared.keeper = random.choice(self.keepers)
            prepared.keeps = bool(prepared.keeper) and not any(step.release for step in steps)
            self.send(tenant, prepared, prepared.body, partial(self.model.transition, steps=steps))

    @precondition(lambda self: self.sent)
    @rule(random=randoms, tenant=tenants)
    def resend(self, random, tenant):
        self.send(tenant, *random.choice(self.sent)[1:])

    @precondition(lambda self: self.sent)
    @rule(random=randoms)
    def resend_with_another_body(self, random):
        tenant, prepared, made_for, *_ = random.choice(self.sent)
        steps = [fp.Step("a", fp.Acquire("intruder", 1))]
        forged = pb.Request(id=prepared.id, body=encoding.encode(steps).SerializeToString())
        self.send(tenant, forged, made_for, partial(self.model.transition, steps=steps))

    @rule(random=randoms, tenant=tenants)
    def void_then_execute(self, random, tenant):
        steps = [self.step(random, tenant, "a", is_v2=False)]
        prepared = self.rules.request(*steps, epoch=random.choice((0, None)))
        receipt = pb.Receipt.FromString(self.rules.apply(methods.VOID, prepared, tenant))
        want = self.model.execute(
            tenant, prepared.id, prepared.body, prepared.body, lambda: "VOIDED"
        )
        assert (pb.Receipt.State.Name(receipt.state), receipt.never_ran) == (want, True)
        self.send(tenant, prepared, prepared.body, partial(self.model.transition, steps=steps))

    @rule(random=randoms, tenant=tenants, key=st.sampled_from(KEYS))
    def keep_alive_or_release(self, random, tenant, key):
        guard = self.guard(random, tenant, key)
        wire, ttl = guard_to_wire(guard), random.choice((1, 3))
        wire.keeper = self.model.keeper = random.choice(self.keepers)
        if random.random() < (0.9 if (tenant, key) in self.model.broken else 0.3):
            released = Done.FromString(self.rules.apply(methods.RELEASE, wire, tenant))
            assert released.was_held == self.model.holds(tenant, guard)
            self.model.release(tenant, guard)
        else:
            renewal = KeepAliveRequest(guard=wire, ttl_ms=ttl * 1000)
            got = Done.FromString(self.rules.apply(methods.KEEP_ALIVE, renewal, tenant))
            assert answer(got, None) == expected(lambda: self.model.keep_alive(tenant, guard, ttl))

    @rule(random=randoms, tenant=tenants)
    def keep_many_alive(self, random, tenant):
        guards, model = [self.guard(random, tenant, key) for key in KEYS], self.model
        model.keeper = random.choice(self.keepers)
        renewals = Renewals(guards=map(guard_to_wire, guards), ttl_ms=1000, keeper=model.keeper)
        got = Renewed.FromString(self.rules.apply(methods.KEEP_ALIVE_MANY, renewals, tenant))
        refusals = [expected(partial(model.keep_alive, tenant, guard, 1)) for guard in guards]
        assert got.stale == [at for at, refusal in enumerate(refusals) if refusal]

    @rule(random=randoms, tenant=tenants, key=st.sampled_from(KEYS))
    def take(self, random, tenant, key):
        self.model.keeper = random.choice(self.keepers)
        asking = TakeRequest(queue="q", key=key, owner="x", ttl_ms=1000, keeper=self.model.keeper)
        got = Job.FromString(self.rules.apply(methods.TAKE_JOB, asking, tenant))
        assert got.fence == self.model.take(tenant, "q", key, "x", 1)

    @rule(seconds=st.sampled_from((0.25, 0.5, 1, 7)), sweep=st.booleans())
    def time_passes(self, seconds, sweep):
        self.rules.wait(seconds)
        self.model.now += min(seconds, 1)
        if sweep:
            self.rules.apply(methods.EXPIRE, Expiry(paths=self.rules.state.expired_paths()))
            with mock.patch.object(children, "CLEAN_UP_SLICE", 2):
                while ended := next(self.rules.state.ended_parents.scan("", ""), None):
                    self.rules.apply(methods.EXPIRE, Expiry(ended_parent=ended[0]))
            assert not self.rules.state.head.ended_parents
            assert len(list(self.rules.state.children.scan("", ""))) == len(
                [child for child in self.model.parents if self.model.lease(child)]
            )
            self.model.sweep()
            stored = {
                tuple(path.split("/", 1)) for path, _ in self.rules.state.sessions.scan("", "")
            }
            assert stored == self.model.records.keys() | self.model.leases.keys()

    @rule(tenant=tenants, keys=st.sampled_from((-1, -1, 3)), size=st.sampled_from((-1, -1, 6001)))
    def limit(self, tenant, keys, size):
        """Two rows at a time, so that other rules run while the use is being counted."""
        limits = TenantLimits(tenant=tenant, keys=keys, record_bytes=size)
        with mock.patch.object(quotas, "COUNT_SLICE_ROWS", 2):
            got = TenantQuota.FromString(self.rules.apply(methods.LIMIT_TENANT, limits, ""))
        if got.is_counted:
            self.model.quotas[tenant] = [None if most < 0 else most for most in (keys, size)]

    @rule(is_short=st.sampled_from((False, False, True)))
    def a_disk_fills_or_is_freed(self, is_short):
        self.rules.apply(methods.MARK_ROOM, ShortOfRoom(voters=["v"] * is_short))
        self.model.is_short_of_room = is_short

    @rule()
    def history_starts_to_grow(self):
        self.rules.apply(methods.ACTIVATE, Activation(history_bytes=5 * 9 * 130))
        self.model.most_receipts = 5 * 9

    @invariant()
    def uses_agree(self):
        for quota in (usage.quota for usage in self.rules.state.head.usages):
            if quota.is_counted:
                assert (quota.keys, quota.record_bytes) == self.model.use(quota.tenant)

    @rule(times=st.integers(1, 2))
    def maintain(self, times):
        for _ in range(times):
            self.rules.advance()
            self.model.maintain()

    @rule(
        tenant=tenants,
        content=st.sampled_from((b"1", b"2")),
        needs=st.sampled_from((None, b"plan", b"x")),
    )
    def bind(self, tenant, content, needs):
        self.bind_as(tenant, "f", content, {"op": sha256(needs).digest()} if needs else {})

    def bind_as(self, tenant, name, content, requires):
        required = [{"name": other, "digest": digest} for other, digest in requires.items()]
        binding = BindRequest(name=name, content=content, requires=required)
        size = Fact(name=name, content=content, digest=bytes(32), requires=required).ByteSize()
        got = Binding.FromString(self.rules.apply(methods.BIND, binding, tenant))
        want = expected(lambda: self.model.bind(tenant, name, content, requires, size))
        assert answer(got, got.created) == want

    @rule(tenant=tenants, version=st.integers(0, 2), size=st.sampled_from((1, 900, 2000)))
    def set_progress(self, tenant, version, size):
        action = pb.SetProgress(operation="op", value=bytes(size), expected_version=version)
        prepared = self.rules.prepare(pb.Transition(set_progress=action))
        run = partial(self.model.set_progress, operation="op", expected=version, size=size)
        self.send(tenant, prepared, prepared.body, run)

    @precondition(lambda self: self.model.duties)
    @rule(random=randoms, state=st.sampled_from(ObligationState.keys()[2:]))
    def settle(self, random, state):
        tenant, named = random.choice(list(self.model.duties)[-2:])
        as_holder = state == "APPLIED" and random.random() < 0.7
        guard, successor = self.guard(random, tenant, named.key), self.obligation(random)
        action = pb.Settle(
            obligation=obligation_to_wire(named),
            state=state,
            evidence=random.randbytes(32),
            successor=obligation_to_wire(successor) if state == "SUPERSEDED" else None,
            guard=guard_to_wire(guard) if as_holder else None,
        )
        prepared = self.rules.prepare(pb.Transition(settle=action))
        run = partial(
            self.model.settle,
            named=named,
            state=state,
            evidence=action.evidence,
            successor=successor,
            guard=as_holder and guard,
        )
        self.send(tenant, prepared, prepared.body, run, reconciler=not as_holder)

    @rule()
    def flush_in_the_background(self):
        """One call begins a flush and the next ends it, so rules run while one is under way."""
        if self.pending_flush:
            self.pending_flush()
            self.rules.state.end_flush()
        self.pending_flush = None if self.pending_flush else self.rules.state.begin_flush()

    @rule()
    def restart(self):
        if self.pending_flush:
            self.flush_in_the_background()
        self.rules.reopen()

    @invariant()
    def reads_agree(self):
        model, read = self.model, self.rules.read
        assert sorted(self.ends) == sorted(model.ends)
        for tenant in TENANTS:
            page = RecordPage.FromString(read(methods.LIST_RECORDS, ListRequest(), tenant))
            got = [
                (r.key, r.payload, r.generation, r.fence, r.owner, r.revision, r.ephemeral)
                for r in page.records
            ]
            assert got == [(k, *r[:6]) for k in KEYS if (r := model.record((tenant, k)))]
            assert page.revision == model.revision
            count = CountPage.FromString(read(methods.COUNT_RECORDS, ListRequest(), tenant)).count
            assert count == len(got)
            live = [key for key in KEYS if model.lease((tenant, key))]
            for under in (None, *live):
                query = LeaseQuery(under=under)
                page = LeasePage.FromString(read(methods.LIST_LEASES, query, tenant))
                parents = {key: model.parents.get((tenant, key), ("", ""))[1] for key in live}
                want = [(key, parents[key]) for key in live if under in (None, parents[key])]
                assert [(lease.key, lease.parent.key) for lease in page.leases] == want
            for key in KEYS:
                lease = LeaseReply.FromString(read(methods.GET_LEASE, Key(key=key), tenant))
                owner, fence, expiry = model.lease((tenant, key)) or ("", 0, model.now)
                assert lease.owner == ("" if (tenant, key) in model.broken else owner)
                assert (lease.fence, lease.time_left_ms) == (
                    fence,
                    ceil((expiry - model.now) * 1000),
                )
            assert (
                facts.quota_of(self.rules.state.head, tenant).used_bytes == model.fact_bytes[tenant]
            )
            page = ObligationPage.FromString(
                read(methods.LIST_OBLIGATIONS, ObligationQuery(), tenant)
            )
            got = [(ObligationState.Name(o.state), o.fence, o.version) for o in page.obligations]
            want = [
                (d.state, d.fence, d.version) for (t, _), d in model.duties.items() if t == tenant
            ]
            assert sorted(got) == sorted(want)

    @invariant()
    def extras_agree(self):
        model, read = self.model, self.rules.read
        for tenant in TENANTS:
            want = {key: model.extras[tenant, key] for key in KEYS if model.record((tenant, key))}
            page = RecordPage.FromString(read(methods.LIST_RECORDS, ListRequest(), tenant))
            for got, extras in zip(page.records, want.values(), strict=True):
                texts = map(encoding.texts_of, (got.unique, got.tags))
                value = got.value if got.HasField("value") else None
                assert (*texts, value) == (extras.unique, extras.tags, extras.value)
                assert (got.due.queue, got.attempts) == (extras.queue, extras.attempts)
                left_s = 0 if extras.due_at == TAKEN else max(0, extras.due_at - model.now)
                assert abs(got.due.after_ms - left_s * 1000) < 1
            for value in "01":
                query = pb.Attribute(name="u", value=value)
                found = RecordReply.FromString(read(methods.FIND_RECORD, query, tenant)).record.key
                assert found == "".join(k for k in want if want[k].unique.get("u") == value)
                query = ListRequest(tag=pb.Attribute(name="t", value=value))
                page = RecordPage.FromString(read(methods.LIST_RECORDS, query, tenant))
                tagged = [key for key in want if want[key].tags == {"t": value}]
                assert [each.key for each in page.records] == tagged
            stored = [model.extras[path] for path in model.records if path[0] == tenant]
            page = QueuePage.FromString(read(methods.LIST_QUEUES, QueueQuery(), tenant))
            assert [(each.name, each.records, each.taken, each.due) for each in page.queues] == [
                (queue, len(times), times.count(TAKEN), sum(at <= model.now for at in times))
                for queue in "qr"
                if (times := [each.due_at for each in stored if each.queue == queue])
            ]

    @invariant()
    def history_agrees(self):
        got, model = lifecycle.describe(self.rules.state.head), self.model
        assert (got.active_epoch, got.active_entries) == (model.active, model.bound[model.active])
        assert (got.retired_through, got.reclaim_remaining) == (
            model.retired,
            len(model.reclaiming),
        )
        assert (got.bound_entries, got.v1_entries) == (len(model.v2), len(model.v1))


def test_the_same_settlement_twice_changes_nothing():
    machine = RulesMatchTheReference()
    machine.bind(content=b"1", needs=None, tenant="t")
    step = fp.Step("a", fp.Acquire("x", 1), oblige=fp.Obligation("op", "push", bytes(32)))
    prepared = machine.rules.request(step)
    machine.send("t", prepared, prepared.body, partial(machine.model.transition, steps=[step]))
    for _ in range(2):
        machine.settle(random=Random(0), state="QUARANTINED")
        machine.reads_agree()
    assert [duty.version for duty in machine.model.duties.values()] == [2]
    machine.teardown()


TestRulesMatchTheReference = RulesMatchTheReference.TestCase
TestRulesMatchTheReference.settings = settings(max_examples=40, stateful_step_count=100)


def without_seen_revisions(step, form_of=kinds.form_of):
    step.ClearField("seen_revision")
    return form_of(step)


@pytest.mark.parametrize(
    ("module", "name", "broken"),
    [
        (leases, "fence_of", lambda session, _source: session.fence),
        (leases, "first_fence", lambda session: session.fence),
        (children, "blocked_key", lambda *_: None),
        (children, "parent_ends", lambda *_: None),
        (quotas, "check", lambda *_: None),
        (quotas, "check_no_growth", lambda *_: None),
        (lifecycle, "growth_limit", lambda _: 0),
        (facts, "check_quota", lambda *_: None),
        (keepers, "note", lambda *_: None),
        (keepers, "has_others", lambda *_: False),
        (keepers, "_parent", lambda *_: None),
        (keepers, "_uncount", lambda *_: None),
        (kinds, "form_of", without_seen_revisions),
        (claims._Claims, "_lasting_holder", lambda *_: None),
        (indexes.pools, "note_freed", lambda *_: None),
        (counters, "COUNTERS", range(-(2**63), 3)),
        (jobs, "is_due", lambda _context, session, queue: session.timer.queue == queue),
        (timers, "back_off", lambda *_: None),
        (leases, "is_a_takers", lambda *_: False),
        (children, "last_guard", lambda _context, child: ("x", child.fence)),
    ],
    ids=[
        *("old fence", "children left behind", "blocked child", "no clean-up", "no quota"),
        *("growth on a full disk", "no growth of history"),
        *("no quota of progress", "no keepers", "kept and transferred", "kept child's parent"),
        *("child kept for good", "later record", "value twice", "value never freed"),
        *("wrong count", "taken early", "never due again", "reset refused", "wrong child's end"),
    ],
)
def test_the_reference_notices_a_broken_rule(monkeypatch, module, name, broken):
    monkeypatch.setattr(module, name, broken)
    with pytest.raises(AssertionError) as failure:
        for seed in range(80):
            walk(Random(seed))
    assert failure.traceback[-1].path == Path(__file__)


def test_the_same_walks_pass_with_sound_rules():
    for seed in range(80):
        walk(Random(seed))


def walk(random):
    machine = RulesMatchTheReference()
    if not (has_keepers := random.random() < 0.5):  # which stand in the way of many transfers
        machine.keepers = (0,)
    machine.extras = random.choice((0, 0, 0.8))
    machine.limit(tenant="t", keys=random.choice((-1, 3)), size=-1)
    pace_s = random.choice((0.25, 0.25, 1 / 16))
    if pace_s < 0.25:
        machine.history_starts_to_grow()
    for _ in range(40):
        machine.a_disk_fills_or_is_freed(is_short=random.random() < 0.1)
        machine.transition(random=random, tenant="t", times=2)
        for key in random.sample(KEYS, 2 * has_keepers):
            machine.keep_alive_or_release(random=random, tenant="t", key=key)
        if machine.extras:
            machine.take(random=random, tenant="t", key=random.choice(KEYS))
            machine.extras_agree()
        if random.random() < 0.1:
            machine.set_progress(tenant="t", version=0, size=random.choice((1300, 2000)))
        machine.maintain(times=2)
        machine.time_passes(seconds=pace_s, sweep=random.random() < 0.5)
        machine.reads_agree()
        machine.history_agrees()
    machine.teardown()
