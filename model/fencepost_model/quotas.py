"""Tenants' quotas of keys and record bytes.

A tenant's use is counted once an admin first asks about it, and kept up to date from then on. So a
cluster without quotas pays nothing for them.
"""

from collections.abc import Iterable

from fencepost_model import keepers, records
from fencepost_model.rejections import Rejection
from fencepost_model.store import Context, StepState, tenant_of
from fencepost_proto.admin_pb2 import TenantLimits, TenantQuota
from fencepost_proto.state_pb2 import Reason, Session, Usage
from fencepost_proto.transitions_pb2 import CREATE, DELETE, NO_LEASE, PUT, REMOVE, UPDATE

NO_LIMIT = -1
COUNT_SLICE_ROWS = 2048
COUNT_SLICE_BYTES = 8 * 1024 * 1024


def limit_tenant(context: Context, request: TenantLimits) -> TenantQuota:
    if request.tenant not in context.usages:
        quota = TenantQuota(tenant=request.tenant)
        context.usages[request.tenant] = context.store.head.usages.add(quota=quota)
    usage = context.usages[request.tenant]
    if not usage.quota.is_counted:
        _count_slice(context, usage)
    for given, limit in (("record_bytes", "most_record_bytes"), ("keys", "most_keys")):
        if usage.quota.is_counted and request.HasField(given):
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
    return is_stored, session.apart_bytes + len(session.record.payload)


def _use_after(context: Context, state: StepState) -> tuple[int, int]:
    step, session = state.step, state.session
    is_kept = step.release and step.fence and keepers.has_others(context, session, state.keeper)
    has_lease = step.lease != NO_LEASE and (not step.release or bool(is_kept))
    has_record, size = records.generation_of(context, session) > 0, _use(session)[1]
    if step.mutation in (CREATE, UPDATE, PUT):
        has_record, size = True, len(step.payload)
    is_ephemeral = step.ephemeral if step.mutation in (CREATE, PUT) else session.record.ephemeral
    if step.mutation in (DELETE, REMOVE) or (is_ephemeral and not has_lease):
        has_record = False
    return has_lease or has_record, size if has_record else 0
