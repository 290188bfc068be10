"""Why a rule says no: what a receipt stores of that, and how it is worded for the caller."""

from typing import Any

from fencepost_model.errors import Failure
from fencepost_proto import errors_pb2 as errors
from fencepost_proto import state_pb2
from fencepost_proto.obligations_pb2 import ObligationState
from fencepost_proto.state_pb2 import Reason, RejectedOutcome

MEANINGS: dict[Reason, tuple[errors.Code, str]] = {
    Reason.KEY_IS_LEASED: (errors.LEASE_HELD, "the key is leased for {seconds:.1f} s more"),
    Reason.KEY_IS_IN_GRACE: (
        errors.LEASE_HELD,
        "a restore's grace holds every key for {seconds:.1f} s more",
    ),
    Reason.GUARD_IS_STALE: (errors.STALE_FENCE, "the guard does not name the key's live lease"),
    Reason.FENCE_DIFFERS: (errors.STALE_FENCE, "the record's fence is {number}"),
    Reason.RECORD_EXISTS: (errors.ALREADY_EXISTS, "the key has a record"),
    Reason.RECORD_IS_ABSENT: (errors.NO_RECORD, "the key has no record"),
    Reason.GENERATION_DIFFERS: (errors.GENERATION_MISMATCH, "the record's generation is {number}"),
    Reason.OPERATION_IS_UNBOUND: (
        errors.MISSING_DEPENDENCY,
        "the operation is not bound as a fact",
    ),
    Reason.PROGRESS_HAS_CHANGED: (errors.STALE_VERSION, "the progress is at version {number}"),
    Reason.KEY_IS_BLOCKED: (errors.BLOCKED, "an obligation that is {state} blocks the key"),
    Reason.OBLIGATION_EXISTS: (errors.OBLIGATION_CONFLICT, "this obligation was declared before"),
    Reason.OBLIGATION_IS_ABSENT: (errors.MISSING_DEPENDENCY, "no such obligation was declared"),
    Reason.OBLIGATION_IS_AMBIGUOUS: (
        errors.OBLIGATION_CONFLICT,
        "several keys have this obligation; name the key",
    ),
    Reason.OBLIGATION_HAS_CHANGED: (errors.STALE_VERSION, "the obligation is at version {number}"),
    Reason.OBLIGATION_IS_SETTLED: (
        errors.OBLIGATION_CONFLICT,
        "the obligation is settled, and that is final",
    ),
    Reason.GUARD_IS_NOT_DECLARER: (
        errors.STALE_FENCE,
        "the guard does not name the declaring lease",
    ),
    Reason.DECLARER_MAY_ACT: (errors.OBLIGATION_CONFLICT, "the declaring lease has not ended"),
    Reason.REQUEST_WAS_VOIDED: (errors.VOIDED, "the request was voided"),
    Reason.PARENT_IS_STALE: (errors.STALE_FENCE, "the parent's guard does not name a live lease"),
    Reason.PARENT_IS_CHILD: (errors.NESTED_LEASE, "a child lease cannot be a parent"),
    Reason.REVISION_DIFFERS: (errors.REVISION_MISMATCH, "the record's revision is {number}"),
    Reason.CHILD_IS_BLOCKED: (errors.BLOCKED, "an obligation that is {state} blocks a child"),
    Reason.CHILD_DECLARES_IN_TRANSFER: (
        errors.OBLIGATION_CONFLICT,
        "a child cannot declare an obligation in the transition that transfers its parent",
    ),
    Reason.TOO_MANY_KEYS: (
        errors.QUOTA_EXCEEDED,
        "the tenant would pass its quota of {number} keys; see `fencepost quota`",
    ),
    Reason.TOO_MANY_RECORD_BYTES: (
        errors.QUOTA_EXCEEDED,
        "the tenant's records would pass their quota of {number} bytes; see `fencepost quota`",
    ),
    Reason.LEASE_IS_BROKEN: (
        errors.LEASE_HELD,
        "the key's lease is broken, but its keeper may count on it for {seconds:.1f} s more",
    ),
    Reason.LEASE_IS_KEPT: (
        errors.LEASE_HELD,
        "another client keeps the lease or one of its children, so it cannot be transferred",
    ),
    Reason.TOO_MANY_KEEPERS: (
        errors.QUOTA_EXCEEDED,
        "at most {number} clients may keep one lease, or its children",
    ),
    Reason.RECORD_IS_NEWER: (
        errors.GENERATION_MISMATCH,
        "the record has been deleted and created again since that generation was seen",
    ),
    Reason.TOO_MANY_FACT_BYTES: (
        errors.QUOTA_EXCEEDED,
        "the tenant's facts, progress and obligations would pass their quota of {number} bytes;"
        " an admin can raise it with `fencepost fact quota`",
    ),
    Reason.DISK_IS_NEARLY_FULL: (
        errors.QUOTA_EXCEEDED,
        "a voter's disk is nearly full, so nothing may grow until data is deleted or the disk is"
        " enlarged; see `fencepost status`",
    ),
    Reason.BELOW_LEAST: (errors.OUT_OF_RANGE, "the counter would be {number} below its `least`"),
    Reason.ABOVE_MOST: (errors.OUT_OF_RANGE, "the counter would be {number} above its `most`"),
    Reason.COUNTER_OVERFLOWS: (errors.OUT_OF_RANGE, "the counter would overflow its 64 bits"),
    Reason.RECORD_HAS_PAYLOAD: (errors.NOT_A_COUNTER, "the record is not a counter"),
    Reason.VALUE_IS_TAKEN: (errors.NOT_UNIQUE, "another record has the unique value"),
    Reason.RECORD_IS_IN_NO_QUEUE: (errors.NO_RECORD, "the key has no record that is in a queue"),
    Reason.POOL_IS_EMPTY: (errors.POOL_EMPTY, "all of the pool's {number} numbers are taken"),
}
"""Each reason's error code and wording. No wording here is stored, so any of it may change."""

_FORMAT_1_WORDING = {
    Reason.KEY_IS_LEASED: "the key is leased for {seconds:.1f} s more",
    Reason.KEY_IS_IN_GRACE: "a restore's grace holds every key for {seconds:.1f} s more",
    Reason.GUARD_IS_STALE: "the guard does not name the key's live lease",
    Reason.FENCE_DIFFERS: "the record's fence is {number}",
    Reason.RECORD_EXISTS: "the key has a record",
    Reason.RECORD_IS_ABSENT: "the key has no record",
    Reason.GENERATION_DIFFERS: "the record's generation is {number}",
    Reason.OPERATION_IS_UNBOUND: "the operation is not bound as a fact",
    Reason.PROGRESS_HAS_CHANGED: "the progress is at version {number}",
    Reason.KEY_IS_BLOCKED: "an obligation that is {state} blocks the key",
    Reason.OBLIGATION_EXISTS: "this obligation was declared before",
    Reason.OBLIGATION_IS_ABSENT: "no such obligation was declared",
    Reason.OBLIGATION_IS_AMBIGUOUS: "several keys have this obligation; name the key",
    Reason.OBLIGATION_HAS_CHANGED: "the obligation is at version {number}",
    Reason.OBLIGATION_IS_SETTLED: "the obligation is settled, and that is final",
    Reason.GUARD_IS_NOT_DECLARER: "the guard does not name the declaring lease",
    Reason.DECLARER_MAY_ACT: "the declaring lease has not ended",
    Reason.REQUEST_WAS_VOIDED: "the request was voided",
}
"""Frozen: format 1 stores these, and every release must store the same bytes.

A later reason has no row, so only a call that needs a later format may be rejected for it.
"""


class Rejection(Exception):
    """The only way for a transition to fail. It holds no words, so a receipt may store it."""

    def __init__(self, reason: Reason, **details: Any) -> None:
        """`details` are fields of the message `Rejection`."""
        self.details = state_pb2.Rejection(reason=reason, **details)

    @property
    def error(self) -> errors.Error:
        return _worded(self.details, MEANINGS[self.details.reason][1])

    def reply(self) -> bytes:
        return Failure(self.error).reply()

    def stored(self, format_: int) -> bytes:
        """The outcome for its receipt."""
        if format_ == 1:
            return Failure(_worded(self.details, _FORMAT_1_WORDING[self.details.reason])).reply()
        return RejectedOutcome(rejection=self.details).SerializeToString()


def reply_for(stored: bytes) -> bytes:
    """What a caller gets for a receipt's outcome, of any format."""
    details = RejectedOutcome.FromString(stored).rejection
    if not details.reason:  # a success, or a rejection that format 1 stored with its words
        return stored
    return Failure(_worded(details, MEANINGS[details.reason][1])).reply()


def _worded(details: state_pb2.Rejection, wording: str) -> errors.Error:
    message = wording.format(
        number=details.number,
        seconds=details.time_left_ms / 1000,
        state=ObligationState.Name(details.obligation.state).lower(),
    )
    return errors.Error(
        code=MEANINGS[details.reason][0],
        message=message,
        step=details.step,
        never_ran=details.never_ran,
        owner=details.owner,
        fence=details.fence,
        key=details.key,
        time_left_ms=details.time_left_ms,
        obligation=details.obligation if details.HasField("obligation") else None,
    )
