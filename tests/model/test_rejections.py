"""Receipts hold reasons and numbers from format 2 on, and callers see no difference."""

from dataclasses import replace
from hashlib import sha256

import pytest

from fencepost_model import formats, methods, rejections, sessions
from fencepost_model.errors import Unsupported, fail
from fencepost_model.identity import Role
from fencepost_proto import errors_pb2 as errors
from fencepost_proto.lanes_pb2 import ACTIVATE, EXECUTE, GET_HISTORY, GET_RECEIPT, VOID
from fencepost_proto.state_pb2 import Activation, Reason
from fencepost_proto.transitions_pb2 import Outcome, Receipt
from fencepost_storage import audit
from tests.model.rules import Rules
from tests.support import create


def with_receipts(folder, format_):
    """A rejected and a voided request of V1 and of V2, and the replies to them."""
    rules = Rules(folder, format_)
    rules.run(create("taken"))
    rejected = [rules.request(create("free"), create("taken"))]
    rejected.append(rules.request(create("taken"), epoch=0))
    voided = [rules.request(create("never"), epoch=epoch) for epoch in (0, 1)]
    for request in voided:
        rules.apply(VOID, request)
    requests = rejected + voided
    replies = [rules.apply(EXECUTE, request) for request in requests]
    rules.reopen()
    return rules, requests, replies


def test_every_reason_has_a_code_and_a_wording():
    assert set(rejections.MEANINGS) == set(Reason.values()) - {Reason.REASON_UNSPECIFIED}
    for reason in rejections.MEANINGS:
        rejection = rejections.Rejection(reason, number=3)
        assert rejections.reply_for(rejection.stored(2)) == rejection.reply()


@pytest.mark.parametrize("format_", [1, 2])
def test_a_receipt_of_either_format_replays_the_same_bytes_in_format_2(tmp_path_factory, format_):
    _, _, released = with_receipts(tmp_path_factory.mktemp("released"), 1)
    rules, requests, replies = with_receipts(tmp_path_factory.mktemp("state"), format_)
    rules.apply(ACTIVATE, Activation(format=2))
    assert [rules.apply(EXECUTE, request) for request in requests] == replies == released
    receipts = [Receipt.FromString(rules.read(GET_RECEIPT, request)) for request in requests]
    assert [each.state for each in receipts] == [Receipt.RECORDED] * 2 + [Receipt.VOIDED] * 2
    assert receipts[0].outcome.SerializeToString() == replies[0] and receipts[-1].never_ran
    assert (b"is leased" in rules.path.read_bytes()) == (format_ == 1)


@pytest.mark.parametrize("format_", [1, 2])
def test_rewording_changes_no_digest(tmp_path_factory, monkeypatch, format_):
    before, _, _ = with_receipts(tmp_path_factory.mktemp("before"), format_)
    for reason, (code, _) in rejections.MEANINGS.items():
        monkeypatch.setitem(rejections.MEANINGS, reason, (code, "no"))
    after, _, replies = with_receipts(tmp_path_factory.mktemp("after"), format_)
    assert audit.digest(before.path) == audit.digest(after.path)
    assert (Outcome.FromString(replies[0]).error.message == "no") == (format_ == 2)


def test_what_format_1_stores_never_changes():
    released = range(Reason.KEY_IS_LEASED, Reason.REQUEST_WAS_VOIDED + 1)
    stored = [
        rejections.Rejection(each, number=3, time_left_ms=1250).stored(1) for each in released
    ]
    digest = sha256(b"".join(stored)).hexdigest()
    assert digest == "38864fa5a79cf3d6595a82dcdf71b98cba430975fc4d58d34a52588efc46f811"


def test_a_failure_in_words_is_never_stored(tmp_path, monkeypatch):
    def rule(*_):
        raise fail(errors.NO_RECORD, "only words")

    rules = Rules(tmp_path, 2)
    monkeypatch.setattr(sessions, "transition", rule)
    with pytest.raises(AssertionError, match="must raise Rejection"):
        rules.run(create("k"))
    assert not rules.state.head.lifecycle.ever_bound


def test_a_call_can_wait_for_a_format_as_for_a_feature(monkeypatch):
    gated = replace(methods.METHODS[GET_HISTORY], since_format=2)
    monkeypatch.setitem(methods.METHODS, GET_HISTORY, gated)
    with pytest.raises(Unsupported, match="format-2"):
        methods.admit(GET_HISTORY, b"", Role.ADMIN, formats.with_formats(formats.FEATURES, 1))
    assert methods.admit(GET_HISTORY, b"", Role.ADMIN, formats.with_formats((), 2))
