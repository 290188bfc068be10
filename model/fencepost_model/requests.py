"""Exactly once: how a request is judged against history, run, and bound to its outcome."""

from hashlib import sha256

from fencepost_model import facts, lifecycle, obligations, removal, request_id, sessions, validation
from fencepost_model.errors import Failure, InvalidRequest
from fencepost_model.formats import TooNew
from fencepost_model.rejections import Rejection, reply_for
from fencepost_model.store import Context
from fencepost_proto import errors_pb2 as errors
from fencepost_proto.state_pb2 import Reason, V1Receipt
from fencepost_proto.transitions_pb2 import Outcome, Receipt, Request, Transition

_RECEIPT_STATES = {
    errors.REQUEST_CONFLICT: Receipt.REQUEST_CONFLICT,
    errors.RETIRED: Receipt.RETIRED,
    errors.EPOCH_NOT_ACTIVE: Receipt.EPOCH_NOT_ACTIVE,
    errors.HISTORY_FULL: Receipt.HISTORY_FULL,
    errors.VOIDED: Receipt.VOIDED,
}


def execute(context: Context, request: Request) -> bytes:
    id_, body = request.id, request.body
    if (answer := judge(context, id_, body)) is not None:
        return answer
    try:
        outcome = _run(context, request).SerializeToString()
    except Rejection as rejection:
        _bind(context, id_, body, stored := rejection.stored(context.store.head.format))
        return reply_for(stored)
    except InvalidRequest as error:  # running a part of it would set this voter apart from others
        raise TooNew(f"the log holds a request of a later release: {error}") from None
    except Failure as failure:  # without a receipt, a retry could have another outcome
        raise AssertionError("a transition's rule must raise Rejection, not Failure") from failure
    _bind(context, id_, body, outcome)
    return outcome


def get_receipt(context: Context, request: Request) -> Receipt:
    answer = judge(context, request.id, request.body)
    if answer is None:
        return Receipt(state=Receipt.NOT_FOUND)
    outcome = Outcome.FromString(answer)
    if state := _RECEIPT_STATES.get(outcome.error.code):
        return Receipt(state=state, never_ran=outcome.error.never_ran)
    return Receipt(state=Receipt.RECORDED, outcome=outcome)


def void(context: Context, request: Request) -> Receipt:
    if judge(context, request.id, request.body) is None:
        voided = Rejection(Reason.REQUEST_WAS_VOIDED, never_ran=True)
        _bind(context, request.id, request.body, voided.stored(context.store.head.format))
    return get_receipt(context, request)


def judge(context: Context, id_: bytes, body: bytes) -> bytes | None:
    """History's answer, or None if the request may run. The order is part of the contract."""
    if len(id_) == request_id.V1_BYTES:
        return _judge_v1(context, id_, body)
    epoch, history, active = request_id.epoch_of(id_), context.history, context.active
    if not request_id.commits_to(id_, body):
        return _refuse(context, errors.REQUEST_CONFLICT, "the ID was made for another body")
    if epoch <= history.retired_through:
        return _refuse(context, errors.RETIRED, f"epoch {epoch} is retired")
    if (outcome := context.store.receipts.find(context.tenant, id_)) is not None:
        return reply_for(outcome)
    if epoch != active.epoch:
        why = f"epoch {epoch} is not active"
        if not active.epoch:
            why = "V2 starts once every voter has been up with the same profile"
        return _refuse(context, errors.EPOCH_NOT_ACTIVE, why, never_ran=epoch < active.epoch)
    if not lifecycle.has_room(active, context.tenant):
        return _refuse(context, errors.HISTORY_FULL, f"epoch {epoch} is full", never_ran=True)
    return None


def _judge_v1(context: Context, id_: bytes, body: bytes) -> bytes | None:
    receipt = context.store.v1_receipts.get(context.path(id_.hex()))
    if receipt is None:
        if lifecycle.has_room(context.store.head.v1, context.tenant):
            return None
        error = errors.Error(
            code=errors.HISTORY_FULL, message="V1's ledger is full for good; use V2", never_ran=True
        )
        return Failure(error).reply()
    if receipt.body_digest != sha256(body).digest():
        return _refuse(context, errors.REQUEST_CONFLICT, "the ID was used with another body")
    return reply_for(receipt.outcome)


def _run(context: Context, request: Request) -> Outcome:
    transition = validation.parse(Transition, request.body)
    if steps := transition.steps[:]:
        return sessions.transition(context, request, steps)
    if transition.HasField("remove_all"):
        return removal.remove_all(context, transition.remove_all)
    if transition.HasField("set_progress"):
        return facts.set_progress(context, transition.set_progress)
    if transition.HasField("observe"):
        return obligations.observe(context, transition.observe)
    return obligations.settle(context, transition.settle)


def _bind(context: Context, id_: bytes, body: bytes, outcome: bytes) -> None:
    store = context.store
    if len(id_) == request_id.V1_BYTES:
        receipt = V1Receipt(body_digest=sha256(body).digest(), outcome=outcome)
        store.v1_receipts.put(context.path(id_.hex()), receipt)
        lifecycle.count(context, store.head.v1, outcome)
    else:
        context.history.ever_bound = number = context.history.ever_bound + 1
        store.receipts.bind(number, context.tenant, id_, outcome)
        lifecycle.count(context, context.active, outcome)


def _refuse(context: Context, code: errors.Code, why: str, never_ran: bool = False) -> bytes:
    head = context.store.head
    error = errors.Error(
        code=code, message=why, never_ran=never_ran, active_epoch=head.lifecycle.active.epoch
    )
    if code == errors.HISTORY_FULL:
        error.time_left_ms = (lifecycle.us_until_free_slot(head) + 999) // 1000
        error.message += f"; {lifecycle.advice_when_full(error.time_left_ms / 1000)}"
    return Failure(error).reply()
