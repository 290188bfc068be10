"""Resizing, shares and the event log, which the reference model leaves out."""

import pytest

import fencepost as fp
from fencepost_model import formats, limits, machine
from fencepost_model.paging import PAGE_BYTES
from fencepost_proto import errors_pb2 as errors
from fencepost_proto import lanes_pb2 as methods
from fencepost_proto.admin_pb2 import AdvanceRequest, ResizeRequest
from fencepost_proto.history_pb2 import History
from fencepost_proto.sessions_pb2 import Event, EventPage, WatchRequest
from fencepost_proto.state_pb2 import Activation, Batch
from tests.model.rules import Rules
from tests.support import create

TOUCH = fp.Step("k", fp.Acquire("o", 1), release=True)


def resize(rules, **changes):
    history = rules.state.head.lifecycle
    change = ResizeRequest(generation=history.generation, limits=history.limits)
    for name, value in changes.items():
        setattr(change.limits, name, value)
    return History.FromString(rules.apply(methods.RESIZE, change))


def watch(rules, after, prefix="", tenant="t"):
    query = WatchRequest(prefix=prefix, after=after)
    return EventPage.FromString(rules.read(methods.WATCH, query, tenant))


def test_a_stale_maintenance_step_does_nothing(tmp_path):
    rules = Rules(tmp_path, epoch_capacity=1)
    rules.run(TOUCH)
    stale = AdvanceRequest(generation=rules.state.head.lifecycle.generation - 1)
    assert History.FromString(rules.apply(methods.ADVANCE, stale)).active_epoch == 1
    assert rules.advance().active_epoch == 2


def test_a_resize_never_reopens_a_full_epoch(tmp_path):
    rules = Rules(tmp_path, epoch_capacity=1)
    rules.run(TOUCH)
    refused = rules.request(TOUCH)
    assert rules.execute(refused).error.never_ran
    resize(rules, epoch_capacity=100)
    assert rules.execute(refused).error.code == errors.HISTORY_FULL
    assert rules.advance().room == 100
    assert rules.execute(refused).error.code == errors.EPOCH_NOT_ACTIVE


def test_fewer_slots_are_reclaimed_down_to_the_new_number(tmp_path):
    rules = Rules(tmp_path, epoch_capacity=1, epochs=4)
    for _ in range(4):
        rules.run(TOUCH)
        rules.advance()
    resize(rules, epochs=2)
    rules.wait(1)
    assert [rules.advance().active_epoch for _ in range(4)] == [4, 4, 4, 5]


def test_a_used_up_share_is_final_for_its_epoch_and_opens_the_next(tmp_path):
    rules = Rules(tmp_path, epoch_capacity=10, tenant_share=20)
    assert [rules.run(TOUCH).revision for _ in range(2)] == [1, 2]
    refused = rules.request(TOUCH)
    assert rules.execute(refused).error.code == errors.HISTORY_FULL
    assert rules.run(TOUCH, tenant="other").revision == 3
    resize(rules, tenant_share=100)
    assert rules.execute(refused).error.code == errors.HISTORY_FULL
    assert rules.advance().active_epoch == 2
    assert rules.run(TOUCH).revision == 4


def test_a_share_holds_in_the_v1_ledger_too(tmp_path):
    rules = Rules(tmp_path, tenant_share=1)
    codes = [rules.execute(rules.request(TOUCH, epoch=0)).error.code for _ in range(41)]
    assert codes == [0] * 40 + [errors.HISTORY_FULL]
    assert not rules.execute(rules.request(TOUCH, epoch=0), "other").HasField("error")


def test_a_write_over_what_has_expired_reports_the_expiry_first(tmp_path):
    rules = Rules(tmp_path)
    rules.run(fp.Step("k", fp.Acquire("o", 1), fp.Create(b"1", ttl=1)))
    rules.wait(1)
    rules.run(create("k"))
    kinds = [event.kind for event in watch(rules, after=1).events]
    assert kinds == [Event.EXPIRE, Event.LEASE_ENDED, Event.PUT]
    assert not watch(rules, after=0, tenant="other").events


def test_the_event_log_is_bounded_and_says_when_a_watch_is_too_old(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "EVENT_LOG_BYTES", 3500)
    rules = Rules(tmp_path)
    for number in range(10):
        rules.run(create(f"k{number}", bytes(1000)))
    rules.flush()
    assert watch(rules, after=5).error.code == errors.WATCH_GAP
    assert [event.revision for event in watch(rules, after=6).events] == [7, 8, 9, 10]
    assert watch(rules, after=11).error.code == errors.WATCH_GAP


def test_a_newer_format_or_command_in_the_log_stops_the_machine(tmp_path):
    rules = Rules(tmp_path)
    unknown = Batch(format=1, tenants=[""], reconcilers=[False], methods=[999], requests=[b""])
    for batch in (Batch(format=formats.FORMAT + 1), unknown):
        with pytest.raises(formats.TooNew):
            machine.apply(rules.state, batch)
    with pytest.raises(formats.TooNew):
        rules.apply(methods.ACTIVATE, Activation(format=formats.FORMAT + 1))


def test_a_page_of_events_ends_inside_a_large_entry_but_never_inside_a_revision(tmp_path):
    rules = Rules(tmp_path)
    pairs = [[create(f"{n}{side}", bytes(PAGE_BYTES // 3)) for side in "ab"] for n in range(5)]
    requests = [rules.request(*steps).SerializeToString() for steps in pairs]
    columns = {"tenants": ["t"] * 5, "reconcilers": [False] * 5, "methods": [methods.EXECUTE] * 5}
    machine.apply(rules.state, Batch(format=1, requests=requests, **columns))
    first = watch(rules, after=0)
    assert [event.revision for event in first.events] == [1, 1, 2, 2]
    assert watch(rules, after=first.revision).events[0].revision == 3
