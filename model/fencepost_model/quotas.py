"""Tenants' quotas of keys and record bytes, and the refusal of growth on a full disk.

A tenant's use is counted once an admin first asks about it, and kept up to date from then on. So a
cluster without quotas pays nothing for them.
"""

from collections.abc import Iterable

from fencepost_model import effects, records
from fencepost_model.limits import RECEIPT_BYTES
from fencepost_model.rejections import Rejection
from fencepost_model.store import Context, StepState, tenant_of
from fencepost_proto.admin_pb2 import TenantLimits, TenantQuota
from fencepost_proto.state_pb2 import Reason, Session, Usage
from fencepost_proto.transitions_pb2 import ADD, RESCHEDULE, UPDATE, Attribute

NO_LIMIT = -1
COUNTER_BYTES = 8
COUNT_SLICE_ROWS = 2048
COUNT_SLICE_BYTES = 8 * 1024 * 1024


def limit_tenant(context: Context, request: TenantLimits) -> TenantQuota:
    if request.tenant not in context.usages:
        quota = TenantQuota(tenant=request.tenant)
        context.usages[request.tenant] = context.store.head.usages.add(quota=quota)
    usage = context.usages[request.tenant]
    if not usage.quota.is_counted:
        _count_slice(context, usage)
    for given in ("record_bytes", "keys", "writes_per_second"):
        if usage.quota.is_counted and request.HasField(given):
            limit = f"most_{given}"
            if getattr(request, given) == NO_LIMIT:
                usage.quota.ClearField(limit)
            else:
                setattr(usage.quota, limit, getattr(request, given))
    return usage.quota


def check(context: Context, steps: Iterable[StepState]) -> None:
    """Rejects a transition that would add to a use and leave it past its limit."""
    quota, added_keys, added_bytes = context.usages[context.tenant].quota, 0, 0
    for state in steps:
        keys_before, bytes_before = _use(state.session)
        keys_after, bytes_after = _use_after(context, state)
        added_keys += keys_after - keys_before
        added_bytes += bytes_after - bytes_before
    if added_keys > 0 and quota.HasField("most_keys") and quota.keys + added_keys > quota.most_keys:
        raise Rejection(Reason.TOO_MANY_KEYS, number=quota.most_keys)
    is_over = quota.record_bytes + added_bytes > quota.most_record_bytes
    if added_bytes > 0 and quota.HasField("most_record_bytes") and is_over:
        raise Rejection(Reason.TOO_MANY_RECORD_BYTES, number=quota.most_record_bytes)


def check_no_growth(context: Context, steps: Iterable[StepState]) -> None:
    """For a disk that is nearly full. Leases still pass, and so does an overwrite, unless it adds
    more than its own receipt does.
    """
    added_records = added_bytes = 0
    for state in steps:
        session, size_after = state.session, _record_bytes_after(context, state)
        added_records += (size_after is not None) - session.HasField("record")
        added_bytes += (size_after or 0) - _record_bytes(context, state)
    if added_records > 0 or added_bytes > RECEIPT_BYTES:
        raise Rejection(Reason.DISK_IS_NEARLY_FULL)


def account(context: Context, path: str, session: Session) -> None:
    """Call before the session replaces the one that is stored."""
    usage = context.usages.get(tenant_of(path))
    if usage and (usage.quota.is_counted or path <= usage.counted_through):
        keys_before, bytes_before = _use(context.store.sessions.get(path) or Session())
        keys_after, bytes_after = _use(session)
        usage.quota.keys += keys_after - keys_before
        usage.quota.record_bytes += bytes_after - bytes_before


def _count_slice(context: Context, usage: Usage) -> None:
    quota, rows, size = usage.quota, [], 0
    for path, session in context.store.sessions.scan(f"{quota.tenant}/", usage.counted_through):
        if session.payload_apart:
            session.apart_bytes = len(records.payload_apart(context, path))
        rows.append((path, session))
        size += _use(session)[1]
        if len(rows) >= COUNT_SLICE_ROWS or size >= COUNT_SLICE_BYTES:
            usage.counted_through = path
            break
    else:
        usage.counted_through, quota.is_counted = "", True
    quota.keys += len(rows)
    quota.record_bytes += size
    for path, session in rows:
        if session.payload_apart:
            context.store.sessions.put(path, session)


def _use(session: Session) -> tuple[int, int]:
    """In keys and bytes. What has expired counts until it is deleted, a moment later."""
    is_stored = bool(session.fence) or session.HasField("record")
    record = session.record
    size = session.apart_bytes + len(record.payload) + COUNTER_BYTES * record.HasField("value")
    if session.is_indexed:
        size += _size_of(record.unique) + _size_of(record.tags) + len(session.timer.queue.encode())
    return is_stored, size


def _use_after(context: Context, state: StepState) -> tuple[int, int]:
    size = _record_bytes_after(context, state)
    return effects.leaves_lease(context, state) or size is not None, size or 0


def _record_bytes(context: Context, state: StepState) -> int:
    return _use(state.session)[1] - state.session.apart_bytes + _apart_bytes(context, state)


def _apart_bytes(context: Context, state: StepState) -> int:
    """The row has that size only if its tenant's use is counted."""
    session = state.session
    if not session.payload_apart:
        return 0
    return session.apart_bytes or len(records.payload_apart(context, state.path))


def _record_bytes_after(context: Context, state: StepState) -> int | None:
    """None if the step leaves no record."""
    step, session = state.step, state.session
    if not effects.leaves_record(context, state):
        return None
    if step.mutation == ADD and not records.generation_of(context, session):
        return COUNTER_BYTES
    queue_bytes = len(step.due.queue.encode())
    if effects.replaces_record(state):
        unique = sum(len(f"{name}{value}".encode()) for name, value in (state.unique or {}).items())
        return len(step.payload) + unique + _size_of(step.tags) + queue_bytes
    size, record = _record_bytes(context, state), session.record
    if step.mutation == UPDATE:
        size -= len(record.payload) + _apart_bytes(context, state)
        return size - COUNTER_BYTES * record.HasField("value") + len(step.payload)
    if step.mutation == RESCHEDULE:
        return size - len(session.timer.queue.encode()) + queue_bytes
    return size


def _size_of(attributes: Iterable[Attribute]) -> int:
    return sum(len(f"{each.name}{each.value}".encode()) for each in attributes)
