"""Counters: records that have a number in place of a payload."""

from fencepost_model import records
from fencepost_model.limits import COUNTERS
from fencepost_model.rejections import Rejection
from fencepost_model.store import Context, StepState
from fencepost_proto.state_pb2 import Reason


def check_addable(context: Context, state: StepState) -> None:
    step, record, value = state.step, state.session.record, state.step.amount
    if records.generation_of(context, state.session):
        if not record.HasField("value"):
            raise Rejection(Reason.RECORD_HAS_PAYLOAD)
        value += record.value
    if value not in COUNTERS:
        raise Rejection(Reason.COUNTER_OVERFLOWS)
    if step.HasField("least") and value < step.least:
        raise Rejection(Reason.BELOW_LEAST, number=step.least - value)
    if step.HasField("most") and value > step.most:
        raise Rejection(Reason.ABOVE_MOST, number=value - step.most)
    state.value = value


def add(context: Context, state: StepState) -> None:
    record = state.session.record
    if state.step.record_ttl_ms and not record.generation:
        records.refresh_ttl(context, state)
    record.value = state.value or 0
    records.write(context, state, b"")
