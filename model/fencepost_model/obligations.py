"""Obligations: an outside effect blocks its key until someone who knows its fate settles it."""

from itertools import islice

from fencepost_model import children, facts, leases
from fencepost_model.paging import page
from fencepost_model.rejections import Rejection
from fencepost_model.store import Context, StepState
from fencepost_proto.facts_pb2 import ObligationPage, ObligationQuery
from fencepost_proto.obligations_pb2 import (
    APPLIED,
    NOT_APPLIED,
    OUTSTANDING,
    QUARANTINED,
    SUPERSEDED,
    Obligation,
    ObligationId,
)
from fencepost_proto.state_pb2 import Reason, Session
from fencepost_proto.transitions_pb2 import Observe, Outcome, Settle, Step

BLOCKING = (OUTSTANDING, QUARANTINED)
SEPARATOR = "\0"
"""Between the parts of an obligation's path. No name may hold it."""
_STATE_BYTES = 64


def check_unblocked(context: Context, step: Step, path: str) -> bool:
    """Reject a step on a blocked key, unless it claims the successor that blocks: then True."""
    if not context.store.head.blocking_obligations:
        return False
    blocker_id = context.store.blocks.get(path)
    if blocker_id is None:
        return False
    blocker = _find(context, blocker_id)
    claimable = blocker.state == OUTSTANDING and not blocker.fence
    if claimable and _on_key(step.oblige, step.key) == blocker_id:
        return True
    raise Rejection(Reason.KEY_IS_BLOCKED, obligation=blocker)


def check_transferable(context: Context, path: str, session: Session) -> None:
    """A new owner cannot know what became of its predecessor's outside effect."""
    check_unblocked(context, Step(), path)
    if session.has_children and (key := children.blocked_key(context, path, session)):
        blocker_id = context.store.blocks.get(context.path(key))
        assert blocker_id
        raise Rejection(Reason.CHILD_IS_BLOCKED, obligation=_find(context, blocker_id))


def check_declarable(context: Context, state: StepState) -> None:
    step = state.step
    claims_successor = check_unblocked(context, step, state.path) and not state.fence
    if not claims_successor:
        id_ = _on_key(step.oblige, step.key)
        _check_new(context, id_)
        state.fact_bytes = _size_of(id_)


def declare(context: Context, state: StepState) -> None:
    id_ = _on_key(state.step.oblige, state.step.key)
    obligation = context.store.obligations.get(_path(context, id_))  # a successor, being claimed
    if obligation is None:
        obligation = _block(context, id_)
    obligation.fence = state.fence
    _change(context, obligation)
    children.mark_blocked(context, state.path, state.session, True)


def observe(context: Context, request: Observe) -> Outcome:
    obligation = _find(context, request.obligation)
    obligation.observations += 1
    if obligation.state in BLOCKING:  # a settled one keeps the evidence that settled it
        obligation.evidence = request.evidence
    context.store.obligations.put(_path(context, obligation.id), obligation)
    return Outcome(obligation=obligation)


def settle(context: Context, request: Settle) -> Outcome:
    obligation = _find(context, request.obligation)
    key = obligation.id.key
    successor_id = _on_key(request.successor, key) if request.state == SUPERSEDED else None
    if _is_settled_as(obligation, request, successor_id):
        return Outcome(obligation=obligation)
    if request.expected_version not in (0, obligation.version):
        raise Rejection(Reason.OBLIGATION_HAS_CHANGED, number=obligation.version)
    if obligation.state not in BLOCKING:
        raise Rejection(Reason.OBLIGATION_IS_SETTLED)
    if not context.reconciler:
        guard = request.guard
        if (guard.key, guard.fence) != (key, obligation.fence):
            raise Rejection(Reason.GUARD_IS_NOT_DECLARER)
        leases.guarded(context, guard)
    if request.state in (NOT_APPLIED, SUPERSEDED) and _holder_may_act(context, obligation):
        raise Rejection(Reason.DECLARER_MAY_ACT)
    if successor_id:
        _check_new(context, successor_id)
        facts.check_quota(context, _size_of(successor_id))

    obligation.state, obligation.evidence = request.state, request.evidence
    if request.state not in BLOCKING:
        context.store.blocks.delete(path := context.path(key))
        children.mark_blocked(context, path, context.store.sessions.get(path) or Session(), False)
        context.store.head.blocking_obligations -= 1
    if successor_id:
        obligation.successor.CopyFrom(successor_id)
        successor = _block(context, successor_id)
        successor.supersedes.CopyFrom(obligation.id)
        _change(context, successor)
    _change(context, obligation)
    return Outcome(obligation=obligation)


def needs_reconciler(request: Settle) -> bool:
    return request.state != APPLIED or not request.HasField("guard")


def list_obligations(context: Context, query: ObligationQuery) -> ObligationPage:
    def show(_path: str, obligation: Obligation) -> Obligation | None:
        old_enough = context.now_us - obligation.declared_us >= query.older_than_ms * 1000
        return obligation if old_enough and query.state in (0, obligation.state) else None

    found, resume = page(context, context.store.obligations, "", query.after, show)
    return ObligationPage(obligations=found, resume_after=resume, now_us=context.now_us)


def _check_new(context: Context, id_: ObligationId) -> None:
    facts.require_operation(context, id_.operation)
    if context.store.obligations.get(_path(context, id_)):
        raise Rejection(Reason.OBLIGATION_EXISTS)


def _size_of(id_: ObligationId) -> int:
    """What an obligation counts for in the quota of facts, from its declaration and for good."""
    return id_.ByteSize() + _STATE_BYTES


def _is_settled_as(obligation: Obligation, request: Settle, successor: ObligationId | None) -> bool:
    same = (obligation.state, obligation.evidence) == (request.state, request.evidence)
    return same and (successor is None or successor == obligation.successor)


def _holder_may_act(context: Context, obligation: Obligation) -> bool:
    """A restore ends every lease, but a holder may not know that until the grace is over."""
    if context.store.head.grace_until_us > context.now_us:
        return True
    session = context.store.sessions.get(context.path(obligation.id.key))
    return 0 < obligation.fence == leases.describe(context, session).fence


def _block(context: Context, id_: ObligationId) -> Obligation:
    context.store.blocks.put(context.path(id_.key), id_)
    context.store.head.blocking_obligations += 1
    facts.add_to_use(context, _size_of(id_))
    return Obligation(id=id_, state=OUTSTANDING, declared_us=context.now_us)


def _change(context: Context, obligation: Obligation) -> None:
    obligation.version += 1
    context.store.obligations.put(_path(context, obligation.id), obligation)


def _find(context: Context, id_: ObligationId) -> Obligation:
    rows, path = context.store.obligations, _path(context, id_)
    if id_.key:
        found = [row] if (row := rows.get(path)) else []
    else:
        found = [row for _, row in islice(rows.scan(path, ""), 2)]
    if not found:
        raise Rejection(Reason.OBLIGATION_IS_ABSENT)
    if len(found) > 1:
        raise Rejection(Reason.OBLIGATION_IS_AMBIGUOUS)
    return found[0]


def _on_key(named: ObligationId, key: str) -> ObligationId:
    return ObligationId(
        operation=named.operation, step=named.step, fingerprint=named.fingerprint, key=key
    )


def _path(context: Context, id_: ObligationId) -> str:
    return context.path(SEPARATOR.join((id_.operation, id_.step, id_.fingerprint.hex(), id_.key)))
