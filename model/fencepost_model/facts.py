"""Immutable facts, and the progress of the operations among them."""

from hashlib import sha256

from fencepost_model import leases
from fencepost_model.errors import fail
from fencepost_model.formats import WHOLE_FACT_QUOTA_FORMAT
from fencepost_model.limits import FACT_QUOTA_BYTES, RECEIPT_BYTES
from fencepost_model.paging import page
from fencepost_model.rejections import Rejection
from fencepost_model.store import Context
from fencepost_proto import errors_pb2 as errors
from fencepost_proto.admin_pb2 import Quota
from fencepost_proto.facts_pb2 import (
    Binding,
    BindRequest,
    Fact,
    FactPage,
    FactReply,
    Name,
    Progress,
)
from fencepost_proto.sessions_pb2 import ListRequest
from fencepost_proto.state_pb2 import Head, Reason, StoredFact
from fencepost_proto.transitions_pb2 import Outcome, SetProgress

FACT_WORK = 8
"""Reading a fact hashes up to 64 KiB, which takes as long as reading and writing this many rows."""


def bind(context: Context, request: BindRequest) -> Binding:
    store, path = context.store, context.path(request.name)
    digest = sha256(request.content).digest()
    fact = Fact(
        name=request.name, content=request.content, digest=digest, requires=request.requires
    )
    if stored := store.facts.get(path):
        if stored.fact != fact:
            raise fail(errors.FACT_CONFLICT, "the name is bound to other content or requirements")
        resent = bool(request.attempt) and request.attempt == stored.attempt
        return Binding(created=resent, digest=digest)

    if request.HasField("guard"):
        leases.guarded(context, request.guard)
    for required in request.requires:
        found = store.facts.get(context.path(required.name))
        if found is None or found.fact.digest != required.digest:
            raise fail(errors.MISSING_DEPENDENCY, "a required fact is absent or different")
    quota = quota_of(store.head, context.tenant)
    used_bytes = quota.used_bytes + fact.ByteSize()
    if used_bytes > quota.limit_bytes:
        raise fail(
            errors.QUOTA_EXCEEDED,
            f"the tenant's facts would pass their quota of {quota.limit_bytes} bytes;"
            " an admin can raise it with `fencepost fact quota`",
        )
    if context.short_of_room:
        raise Rejection(Reason.DISK_IS_NEARLY_FULL)
    store.head.fact_bytes[context.tenant] = used_bytes
    store.facts.put(path, StoredFact(fact=fact, attempt=request.attempt))
    return Binding(created=True, digest=digest)


def get_fact(context: Context, request: Name) -> FactReply:
    stored = context.store.facts.get(context.path(request.name))
    return FactReply(fact=stored.fact if stored else None)


def list_facts(context: Context, request: ListRequest) -> FactPage:
    rows = context.store.facts
    found, resume = page(context, rows, request.prefix, request.after, lambda _, row: row.fact)
    return FactPage(facts=found, resume_after=resume)


def require_operation(context: Context, name: str) -> None:
    if context.store.facts.get(context.path(name)) is None:
        raise Rejection(Reason.OPERATION_IS_UNBOUND)


def get_progress(context: Context, request: Name) -> Progress:
    require_operation(context, request.name)
    return context.store.progress.get(context.path(request.name)) or Progress()


def set_progress(context: Context, request: SetProgress) -> Outcome:
    before = get_progress(context, Name(name=request.operation))
    version, added_bytes = before.version, len(request.value) - len(before.value)
    if version != request.expected_version:
        raise Rejection(Reason.PROGRESS_HAS_CHANGED, number=version)
    check_quota(context, added_bytes)
    add_to_use(context, added_bytes)
    progress = Progress(value=request.value, version=version + 1)
    context.store.progress.put(context.path(request.operation), progress)
    return Outcome(version=progress.version)


def check_quota(context: Context, added_bytes: int) -> None:
    """For progress and obligations, which share the quota of facts."""
    quota = quota_of(context.store.head, context.tenant)
    is_over = added_bytes > 0 and quota.used_bytes + added_bytes > quota.limit_bytes
    if is_over and context.store.head.format >= WHOLE_FACT_QUOTA_FORMAT:
        raise Rejection(Reason.TOO_MANY_FACT_BYTES, number=quota.limit_bytes)
    if added_bytes > RECEIPT_BYTES and context.short_of_room:
        raise Rejection(Reason.DISK_IS_NEARLY_FULL)


def add_to_use(context: Context, added_bytes: int) -> None:
    """Progress that shrinks may have been written under an earlier format, and never counted."""
    head = context.store.head
    if head.format >= WHOLE_FACT_QUOTA_FORMAT:
        head.fact_bytes[context.tenant] = max(0, head.fact_bytes[context.tenant] + added_bytes)


def set_quota(context: Context, request: Quota) -> errors.Done:
    context.store.head.fact_quotas[request.tenant] = request.limit_bytes
    return errors.Done()


def quota_of(head: Head, tenant: str) -> Quota:
    return Quota(
        tenant=tenant,
        limit_bytes=head.fact_quotas.get(tenant, FACT_QUOTA_BYTES),
        used_bytes=head.fact_bytes.get(tenant, 0),
    )
