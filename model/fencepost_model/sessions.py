"""A key's lease and record together: running a transition, a renewal, a release and an expiry."""

from collections.abc import Sequence
from itertools import chain

from fencepost_model import (
    children,
    claims,
    facts,
    formats,
    keepers,
    kinds,
    lease_actions,
    leases,
    quotas,
    records,
)
from fencepost_model.kinds import Form
from fencepost_model.rejections import Rejection
from fencepost_model.store import Context, StepState, tenant_of
from fencepost_proto import errors_pb2 as errors
from fencepost_proto.sessions_pb2 import KeepAliveRequest, LeaseReply, Renewals, Renewed
from fencepost_proto.state_pb2 import Expiry, Reason, Session
from fencepost_proto.transitions_pb2 import (
    CHECK,
    TRANSFER,
    Attribute,
    Guard,
    Outcome,
    Request,
    Step,
)

Checked = tuple[Form, StepState]


def transition(context: Context, request: Request, steps: Sequence[Step]) -> Outcome:
    """Check every step, then apply them all at one revision."""
    checked: list[Checked] = []
    keeper, keeps, fact_bytes = request.keeper, request.keeps, 0
    has_results = False
    for step in steps:
        form, path = kinds.form_of(step), context.path(step.key)
        if form.since_format > context.store.head.format:
            raise formats.TooNew(f"the log holds a step of format {form.since_format} too soon")
        session = context.store.sessions.get(path) or Session()
        _record = session.record  # held, as each look-up would build a wrapper
        state = StepState(step, path, session, step.owner, step.fence, keeper, keeps)
        try:
            for check in form.checks:
                check(context, state)
        except Rejection as rejection:
            rejection.details.step = len(checked)
            raise
        checked.append((form, state))
        fact_bytes += state.fact_bytes
        has_results = has_results or state.is_indexed or state.value is not None
    if fact_bytes or has_results or context.tenant in context.usages or context.short_of_room:
        _check_together(context, [state for _, state in checked])
    if len(checked) > 1:
        outcome = _apply_together(context, checked)
    else:
        context.store.head.revision += 1
        outcome = Outcome()
        outcome.revision = context.store.head.revision
        outcome.generations.append(_apply(context, form, state))
        outcome.fences.append(state.fence)
    for at, (_, state) in enumerate(checked) if has_results else ():
        _add_result(outcome, at, state)
    return outcome


def keep_alive(context: Context, request: KeepAliveRequest) -> LeaseReply:
    guard = request.guard
    return leases.describe(context, _renew(context, guard, guard.keeper, request.ttl_ms))


def keep_alive_many(context: Context, request: Renewals) -> Renewed:
    renewed = Renewed()
    for at, guard in enumerate(request.guards):
        try:
            _renew(context, guard, request.keeper, request.ttl_ms)
        except Rejection:
            renewed.stale.append(at)
    return renewed


def release(context: Context, guard: Guard) -> errors.Done:
    """A lease that is broken already waits only for its keepers, so anyone else changes nothing."""
    path, keeper = context.path(guard.key), guard.keeper
    session = context.store.sessions.get(path)
    if session is None or not leases.is_named_by(context, session, guard.owner, guard.fence):
        return errors.Done(was_held=False)
    if not (was_held := leases.is_held_by(context, session, guard.owner, guard.fence)):
        if all(each.id != keeper for each in keepers.of(context, session)):
            return errors.Done(was_held=False)
        if session.parent_path:  # it is the parent that is broken, and may end now
            keepers.forget(context, session, keeper)
            save(context, path, session)
            path, keeper = session.parent_path, 0
            session = context.store.sessions.get(path)
            assert session
    context.store.head.revision += 1
    lease_actions.give_up(context, path, session, keeper, breaks=guard.breaks)
    save(context, path, session)
    return errors.Done(was_held=was_held)


def expire(context: Context, expiry: Expiry) -> errors.Done:
    """Delete what has expired. The leader only suggests the paths: every voter checks them."""
    orphans = children.clean_up_slice(context, expiry.ended_parent) if expiry.ended_parent else []
    for path in chain(expiry.paths, orphans):
        session = context.store.sessions.get(path)
        if session is None:
            continue
        has_expired = _record_has_expired(context, session)
        has_ended = session.fence and leases.source_of(context, session) is None
        if has_expired or has_ended:
            context.tenant = tenant_of(path)
            context.store.head.revision += 1
            if has_expired:
                records.expire(context, path, session)
            if has_ended:
                lease_actions.lapse(context, path, session)
            save(context, path, session)
    return errors.Done()


def due_us(session: Session) -> int:
    """When the first of its record and its own lease expires; 0 if neither does."""
    record, lease = session.record_expires_us, session.lease_expires_us
    return record if not lease or 0 < record < lease else lease


def save(context: Context, path: str, session: Session) -> None:
    if context.usages:
        quotas.account(context, path, session)
    if session.fence or session.HasField("record"):
        context.store.sessions.put(path, session)
    else:
        context.store.sessions.delete(path)


def _renew(context: Context, guard: Guard, keeper: int, ttl_ms: int) -> Session:
    session = leases.guarded(context, guard)
    keepers.note(context, session, keeper, ttl_ms)
    leases.extend(context, session, ttl_ms)
    context.store.sessions.put(context.path(guard.key), session)
    return session


def _check_together(context: Context, states: list[StepState]) -> None:
    claims.settle(context, states)
    if fact_bytes := sum(state.fact_bytes for state in states):
        facts.check_quota(context, fact_bytes)
    writes = [state for state in states if state.step.lease != CHECK]
    if context.tenant in context.usages:
        quotas.check(context, writes)
    if context.short_of_room:
        quotas.check_no_growth(context, writes)


def _apply_together(context: Context, checked: list[Checked]) -> Outcome:
    """A parent is released or transferred last, so its children's steps run as checked."""
    states = [state for _, state in checked]
    first, last = [], []
    for at, state in enumerate(states):
        if state.session.has_children and (state.step.release or state.step.lease == TRANSFER):
            _check_no_child_declares(state, states)
            last.append(at)
        else:
            first.append(at)

    context.store.head.revision += 1
    generations = [0] * len(states)
    for at in first + last:
        form, state = checked[at]
        session = state.session
        if session.fence and not session.parent_path:  # a child's step may have changed it
            state.session = context.store.sessions.get(state.path) or session
        generations[at] = _apply(context, form, state)
    fences = [state.fence for state in states]
    return Outcome(revision=context.store.head.revision, fences=fences, generations=generations)


def _add_result(outcome: Outcome, at: int, state: StepState) -> None:
    if state.value is not None:
        outcome.results.add(step=at, value=state.value)
    elif state.unique and (names := [each.name for each in state.step.unique if each.pick]):
        picked = [Attribute(name=name, value=state.unique[name]) for name in names]
        outcome.results.add(step=at, picked=picked)


def _check_no_child_declares(parent: StepState, states: list[StepState]) -> None:
    """Or the new owner would get a key that its last owner's obligation blocks."""
    for at, state in enumerate(states):
        step = state.step
        is_child = state.session.parent_path == parent.path and state.fence
        stays_a_child = is_child and step.lease != TRANSFER
        if parent.step.lease == TRANSFER and stays_a_child and step.HasField("oblige"):
            raise Rejection(Reason.CHILD_DECLARES_IN_TRANSFER, step=at)


def _apply(context: Context, form: Form, state: StepState) -> int:
    """Returns the record's generation afterwards."""
    path, session = state.path, state.session
    if form.only_looks:
        return records.generation_of(context, session)
    if session.record_expires_us and _record_has_expired(context, session):
        records.expire(context, path, session)
    for apply in form.applies:
        apply(context, state)
    save(context, path, session)
    return session.record.generation


def _record_has_expired(context: Context, session: Session) -> bool:
    return 0 < session.record_expires_us <= context.now_us
