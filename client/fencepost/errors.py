"""The errors that carry a client's own types. The rest are defined with the rules."""

from fencepost.facts import ObligationRecord, record_from_wire
from fencepost.request import Request
from fencepost_model import errors
from fencepost_model.errors import FencepostError, Rejected
from fencepost_proto import errors_pb2 as pb


class OutcomeUnknown(FencepostError):
    """An attempt may have entered a log. Execute `request` again, or void it."""

    request: Request


class Blocked(Rejected):
    """An unsettled obligation blocks the key."""

    code = pb.BLOCKED
    obligation: ObligationRecord


class BrokenSeal(FencepostError):
    """A payload cannot be opened with this keyring."""


def from_wire(error: pb.Error) -> FencepostError:
    raised = errors.from_wire(error)
    if isinstance(raised, Blocked):
        raised.obligation = record_from_wire(error.obligation)
    return raised
