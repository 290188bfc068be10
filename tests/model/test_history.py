"""Resizing, shares and receipts' sizes, which the reference model leaves out."""

import pytest

import fencepost as fp
from fencepost_model import formats, machine
from fencepost_proto import errors_pb2 as errors
from fencepost_proto import lanes_pb2 as methods
from fencepost_proto.admin_pb2 import AdvanceRequest, ResizeRequest
from fencepost_proto.history_pb2 import History
from fencepost_proto.state_pb2 import Activation, Batch
from tests.model.rules import Rules

TOUCH = fp.Step("k", fp.Acquire("o", 1), release=True)


def resize(rules, **changes):
    history = rules.state.head.lifecycle
    change = ResizeRequest(generation=history.generation, limits=history.limits)
    for name, value in changes.items():
        setattr(change.limits, name, value)
    return History.FromString(rules.apply(methods.RESIZE, change))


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


def growing(folder, history_bytes, **limits):
    rules = Rules(folder, formats.FORMAT, **limits)
    rules.apply(methods.ACTIVATE, Activation(history_bytes=history_bytes))
    return rules


def fill(rules, step=TOUCH):
    """Returns the history once it refuses the step."""
    while rules.run(step).error.code != errors.HISTORY_FULL:
        history = rules.advance()
    return history


def test_history_grows_to_its_limit_and_gives_the_slots_back(tmp_path):
    rules = growing(tmp_path, 13_000, epoch_capacity=10, reclaim_batch=10)
    full = fill(rules)
    assert (full.slots, full.bound_entries, full.used_bytes) == (10, 100, 13_000)
    rules.wait(1)
    assert [rules.advance().slots for _ in range(12)][-2:] == [1, 1]


def test_large_receipts_count_for_what_they_take(tmp_path):
    rules = growing(tmp_path, 13_000, epoch_capacity=5)
    rules.run(fp.Step("k", fp.Acquire("o" * 128, 60)))
    full = fill(rules)
    assert full.bound_entries < 60 and full.used_bytes < 14_000


def test_epochs_are_smaller_if_the_limit_is(tmp_path):
    assert fill(growing(tmp_path, 2600, epoch_capacity=1000)).bound_entries == 20


def test_a_size_that_was_chosen_before_the_upgrade_or_after_it_is_fixed(tmp_path):
    (tmp_path / "before").mkdir()
    before = Rules(tmp_path / "before", 2)
    resize(before, epochs=3)
    before.apply(methods.ACTIVATE, Activation(format=3, history_bytes=10**9))
    assert before.advance().history_bytes == 0
    after = growing(tmp_path, 10**9)
    assert resize(after, retention_ms=5).history_bytes == 10**9
    assert resize(after, epochs=3).history_bytes == 0
    after.apply(methods.ACTIVATE, Activation(history_bytes=10**9))
    assert after.advance().history_bytes == 0


def test_a_newer_format_or_command_in_the_log_stops_the_machine(tmp_path):
    rules = Rules(tmp_path)
    unknown = Batch(format=1, tenants=[""], reconcilers=[False], methods=[999], requests=[b""])
    for batch in (Batch(format=formats.FORMAT + 1), unknown):
        with pytest.raises(formats.TooNew):
            machine.apply(rules.state, batch)
    with pytest.raises(formats.TooNew):
        rules.apply(methods.ACTIVATE, Activation(format=formats.FORMAT + 1))
