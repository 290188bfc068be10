"""A voter's watches on a real state, with callers that only record their pages."""

from collections import defaultdict
from random import Random

import pytest

import fencepost as fp
from fencepost_model import events, limits, machine
from fencepost_model.identity import Identity, Role
from fencepost_model.paging import PAGE_BYTES
from fencepost_proto import errors_pb2 as errors
from fencepost_proto import lanes_pb2 as methods
from fencepost_proto.sessions_pb2 import Event, EventPage, WatchRequest
from fencepost_proto.state_pb2 import Batch
from fencepost_service.core import watches
from fencepost_service.core.calls import Call
from tests.model.rules import Rules
from tests.support import create


class Reader:
    def __init__(self, tenant="t"):
        self.identity = Identity("test", Role.READER, tenant, "reader")
        self.is_backlogged = False
        self.pages = defaultdict(list)

    def reply(self, tag, data):
        self.pages[tag].append(EventPage.FromString(data))

    def events(self, tag=0):
        return [event for page in self.pages[tag] for event in page.events]

    def revisions(self, tag=0):
        return [event.revision for event in self.events(tag)]


class Voter(Rules):
    def __init__(self, folder):
        self.watches, self.now, self.changes = None, 0.0, []
        super().__init__(folder, format_=2)
        self.watches = watches.Watches(self.state, lambda: True)

    def on_events(self, changes):
        self.changes += changes
        if self.watches:
            self.watches.on_events(changes)

    def call(self, reader, method, tag=0, **request):
        call = Call(reader, tag, method, b"", WatchRequest(**request))
        if method == methods.WATCH:
            self.watches.poll(call, self.now)
        else:
            self.watches.accept(call)

    def settle(self, seconds=watches.LONGEST_PAUSE_S):
        self.now += seconds
        while self.watches.advance(self.now):
            pass

    def poll(self, tenant="t", **request):
        self.call(reader := Reader(tenant), methods.WATCH, **request)
        self.settle()
        self.settle(watches.POLL_S)
        (page,) = reader.pages[0]
        return page


@pytest.fixture
def voter(tmp_path):
    return Voter(tmp_path)


def put(key, size=1):
    return fp.Step(key, None, fp.Put(bytes(size)))


def test_a_write_over_what_has_expired_reports_the_expiry_first(voter):
    voter.run(fp.Step("k", fp.Acquire("o", 1), fp.Create(b"1", ttl=1)))
    voter.wait(1)
    voter.run(create("k"))
    kinds = [event.kind for event in voter.poll(after=1).events]
    assert kinds == [Event.EXPIRE, Event.LEASE_ENDED, Event.PUT]
    assert voter.poll(after=0, tenant="other") == EventPage(revision=2)


def test_only_a_watch_that_is_older_than_the_event_log_has_a_gap(voter, monkeypatch):
    monkeypatch.setattr(limits, "EVENT_LOG_BYTES", 3500)
    for number in range(10):
        voter.run(put(f"k{number}", 1000))
    voter.flush()
    voter.settle()
    reader = Reader()
    for after in (5, 6):
        voter.call(reader, methods.SUBSCRIBE, tag=after, after=after)
    voter.settle()
    assert reader.pages[5][-1].error.code == errors.WATCH_GAP and not reader.events(5)
    assert reader.revisions(6) == [7, 8, 9, 10]


def test_a_page_ends_inside_a_large_entry_but_never_inside_a_revision(voter):
    pairs = [[create(f"{n}{side}", bytes(PAGE_BYTES // 3)) for side in "ab"] for n in range(5)]
    requests = [voter.request(*steps).SerializeToString() for steps in pairs]
    columns = {"tenants": ["t"] * 5, "reconcilers": [False] * 5, "methods": [methods.EXECUTE] * 5}
    voter.on_events(machine.apply(voter.state, Batch(format=1, requests=requests, **columns))[1])
    first = voter.poll(after=0)
    assert [event.revision for event in first.events] == [1, 1, 2, 2]
    assert voter.poll(after=first.revision).events[0].revision == 3


def test_a_write_is_encoded_once_and_only_if_it_is_watched(voter, monkeypatch):
    encoded, encode = [], events.encode
    monkeypatch.setattr(events, "encode", lambda change: encoded.append(change) or encode(change))
    readers = [Reader() for _ in range(30)]
    for reader, prefix in zip(readers, ["a", "a/", "idle"] * 10, strict=True):
        voter.call(reader, methods.SUBSCRIBE, prefix=prefix, after=0)
    voter.run(put("a/k"), put("b"))
    voter.settle()
    assert len(encoded) == 1
    assert [len(reader.pages[0]) for reader in readers] == [2, 2, 1] * 10


def test_a_caller_that_does_not_read_is_given_nothing_and_holds_nobody_up(voter):
    stuck, prompt = Reader(), Reader()
    for reader in (stuck, prompt):
        voter.call(reader, methods.SUBSCRIBE, after=0)
    stuck.is_backlogged = True
    for _ in range(5):
        voter.run(put("k"))
        voter.settle()
    assert [page.is_following for page in stuck.pages[0]] == [True, False]
    assert prompt.revisions() == [1, 2, 3, 4, 5]
    stuck.is_backlogged = False
    voter.settle()
    assert stuck.revisions() == prompt.revisions() and stuck.pages[0][-1].is_following


def test_a_tenant_holds_50_000_watches_and_leaves_room_for_others(voter):
    readers = [Reader() for _ in range(5)]
    for reader in readers[:4]:
        for tag in range(watches.MOST_PER_LANE):
            voter.call(reader, methods.SUBSCRIBE, tag, prefix=f"{tag}/", after=0)
    assert sum(pages[0].is_following for each in readers for pages in each.pages.values()) > 50_000
    for reader in (readers[4], other := Reader("other")):
        voter.call(reader, methods.SUBSCRIBE, after=0)
    assert "a tenant may take half" in readers[4].pages[0][0].error.message
    assert other.pages[0][0].is_following
    voter.watches.forget(readers[0])
    voter.call(readers[4], methods.SUBSCRIBE, after=0)
    assert readers[4].pages[0][1].is_following


@pytest.mark.parametrize("seed", range(8))
def test_every_subscription_gets_what_a_filter_of_all_events_would(voter, seed, monkeypatch):
    monkeypatch.setattr(events, "_STRETCH_EVENTS", 3)
    monkeypatch.setattr(events, "PAGE_BYTES", 40)
    random, keys = Random(seed), ["a", "a/1", "a/12", "ab", "b", "é"]
    readers, subscriptions = [Reader("t"), Reader("t"), Reader("tt")], []
    for tag in range(300):
        reader, roll = random.choice(readers), random.random()
        if roll < 0.4:
            lease = fp.Acquire("o", 1)
            steps = [fp.Step(key, lease, fp.Put(b""), True) for key in random.sample(keys, 2)]
            voter.run(*steps, tenant=reader.identity.tenant)
        elif roll < 0.55:
            after = max(0, voter.state.head.revision + random.randint(-20, 3))
            wants = {"prefix": random.choice(["", *keys]), "after": after, "leases": roll < 0.48}
            voter.call(reader, methods.SUBSCRIBE, tag, **wants)
            subscriptions.append((reader, tag, wants))
        elif roll < 0.65:
            reader.is_backlogged = not reader.is_backlogged
        elif roll < 0.68:
            voter.watches.adopt(voter.state)
        elif roll < 0.7:
            voter.flush()
        else:
            voter.now += random.uniform(0, 0.002)
            voter.watches.advance(voter.now)
    for reader in readers:
        reader.is_backlogged = False
    voter.settle()
    for reader, tag, wants in subscriptions:
        tenant = reader.identity.tenant
        assert [
            (each.kind, f"{tenant}/{each.key}", each.revision) for each in reader.events(tag)
        ] == [
            (kind, path, revision)
            for kind, path, revision, *_ in voter.changes
            if path.startswith(f"{tenant}/{wants['prefix']}")
            and revision > wants["after"]
            and (wants["leases"] or kind != Event.LEASE_GRANTED)
        ]
        reached = [page.revision for page in reader.pages[tag]]
        assert reached == sorted(reached)
