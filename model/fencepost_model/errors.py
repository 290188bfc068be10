"""Every error a caller can meet, and its form on the wire.

Messages never hold a key, owner, payload or request ID, so they are safe to log.
"""

from typing import ClassVar

from fencepost_proto import errors_pb2 as pb

_BY_CODE: dict[int, type["FencepostError"]] = {}


class FencepostError(Exception):
    """The base of all of fencepost's errors."""

    code: ClassVar[pb.Code] = pb.CODE_UNSPECIFIED
    never_ran: bool = False
    """Proof that the request never ran and never will."""

    def __init_subclass__(cls) -> None:
        _BY_CODE.setdefault(cls.code, cls)


class Rejected(FencepostError):
    """The request ran, a condition did not hold, and nothing changed."""

    step: int = 0
    """The position of the step whose condition failed."""


class LeaseHeld(Rejected):
    """The key has a live lease."""

    code = pb.LEASE_HELD
    owner: str
    fence: int
    time_left: float


class StaleFence(Rejected):
    """The guard does not name the key's live lease, or the record has another fence."""

    code = pb.STALE_FENCE


class AlreadyExists(Rejected):
    """The key has a record."""

    code = pb.ALREADY_EXISTS


class NoRecord(Rejected):
    """The key has no record."""

    code = pb.NO_RECORD


class GenerationMismatch(Rejected):
    """The record is at another generation."""

    code = pb.GENERATION_MISMATCH


class RevisionMismatch(Rejected):
    """The record is at another revision."""

    code = pb.REVISION_MISMATCH


class OutOfRange(Rejected):
    """The counter would pass one of its bounds, or overflow."""

    code = pb.OUT_OF_RANGE


class NotACounter(Rejected):
    """The key's record has a payload."""

    code = pb.NOT_A_COUNTER


class NotUnique(Rejected):
    """Another record has the unique value."""

    code = pb.NOT_UNIQUE
    key: str
    """Of that record."""


class PoolEmpty(Rejected):
    """Every number below the pool's size is taken."""

    code = pb.POOL_EMPTY


class NestedLease(Rejected):
    """The lease that was named as a parent is itself a child."""

    code = pb.NESTED_LEASE


class MissingDependency(Rejected):
    """A required fact, operation or obligation is absent or different."""

    code = pb.MISSING_DEPENDENCY


class FactConflict(Rejected):
    """The name is bound to other content or requirements."""

    code = pb.FACT_CONFLICT


class StaleVersion(Rejected):
    """The progress or obligation has changed since it was read."""

    code = pb.STALE_VERSION


class ObligationConflict(Rejected):
    """The obligation was declared before, or cannot reach that state now."""

    code = pb.OBLIGATION_CONFLICT


class QuotaExceeded(Rejected):
    """The tenant's keys, records or facts would pass their quota."""

    code = pb.QUOTA_EXCEEDED


class RequestConflict(FencepostError):
    """The ID belongs to another body."""

    code = pb.REQUEST_CONFLICT


class Retired(FencepostError):
    """The request's epoch is retired: its outcome is no longer known, and it never runs again."""

    code = pb.RETIRED


class EpochNotActive(FencepostError):
    """The request has no receipt, and its epoch takes none now."""

    code = pb.EPOCH_NOT_ACTIVE


class HistoryFull(FencepostError):
    """The request's epoch or ledger has no room for it."""

    code = pb.HISTORY_FULL
    time_left: float
    """Seconds until a slot can be freed for the next epoch."""


class Voided(FencepostError):
    """The request was voided before it ran."""

    code = pb.VOIDED


class WatchGap(FencepostError):
    """Events after that revision are no longer kept."""

    code = pb.WATCH_GAP
    oldest: int | None = None
    """The first revision that can still be watched. None if the watch was ahead of the cluster."""
    oldest_time: float | None = None
    """When that was, as in `Event.time`."""


class InvalidRequest(FencepostError, ValueError):
    """An argument, a frame or a setting is wrong."""

    code = pb.INVALID_REQUEST


class PermissionDenied(FencepostError):
    """The certificate does not allow this."""

    code = pb.PERMISSION_DENIED


class Unsupported(FencepostError):
    """The call needs a feature that not every voter has yet."""

    code = pb.UNSUPPORTED


class NotTransmitted(FencepostError):
    """No attempt can have entered any log."""


class Overloaded(NotTransmitted):
    """A queue is full."""

    code = pb.OVERLOADED


class Unavailable(FencepostError):
    """No quorum answered in time."""


class Failure(Exception):
    """A refusal in words, for a call that leaves no receipt. See `rejections.Rejection`."""

    def __init__(self, error: pb.Error) -> None:
        self.error = error

    def reply(self) -> bytes:
        return pb.Done(error=self.error).SerializeToString()


def fail(code: pb.Code, message: str) -> Failure:
    return Failure(pb.Error(code=code, message=message))


def from_wire(error: pb.Error) -> FencepostError:
    """The exception for an error reply. A code from a newer voter is a plain FencepostError."""
    kind = _BY_CODE.get(error.code, FencepostError) if error.code else FencepostError
    raised = kind(error.message)
    raised.never_ran = error.never_ran
    if isinstance(raised, Rejected):
        raised.step = error.step
    if isinstance(raised, NotUnique):
        raised.key = error.key
    if isinstance(raised, LeaseHeld):
        raised.owner, raised.fence = error.owner, error.fence
    if isinstance(raised, LeaseHeld | HistoryFull):
        raised.time_left = error.time_left_ms / 1000
    if isinstance(raised, WatchGap):
        raised.oldest, raised.oldest_time = (
            error.oldest or None,
            error.oldest_time_ms / 1000 or None,
        )
    return raised
