"""What makes a request well formed. Clients check for a quick answer, voters before the log."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeVar

from google.protobuf.message import DecodeError, Message

from fencepost_model import kinds, limits, removal, request_id
from fencepost_model.errors import InvalidRequest
from fencepost_model.facts import FACT_WORK
from fencepost_model.identity import check_address, check_label
from fencepost_proto import obligations_pb2 as obligations
from fencepost_proto.admin_pb2 import MemberChange, Quota, ResizeRequest, Revocation, TenantLimits
from fencepost_proto.facts_pb2 import BindRequest, Name, ObligationQuery
from fencepost_proto.history_pb2 import Profile
from fencepost_proto.sessions_pb2 import (
    KeepAliveRequest,
    Key,
    LeaseQuery,
    ListRequest,
    QueueQuery,
    ReadRequest,
    Renewals,
    TakeRequest,
    TurnRequest,
    WatchRequest,
)
from fencepost_proto.transitions_pb2 import (
    NO_LEASE,
    RESCHEDULE,
    TRANSFER,
    Attribute,
    Due,
    Guard,
    Request,
    Settle,
    Step,
    Transition,
)

Parsed = TypeVar("Parsed", bound=Message)

_SETTLED_STATES = set(obligations.ObligationState.values()) - {0, obligations.OUTSTANDING}


class Checked(NamedTuple):
    """A well-formed transition, and what its steps' kinds say of it."""

    transition: Transition
    since_format: int
    work: int


def parse(kind: type[Parsed], data: bytes) -> Parsed:
    """Unknown fields are refused: ignoring one would run less than the caller asked for."""
    if len(data) > limits.REQUEST_BYTES:
        raise InvalidRequest(f"a request is at most {limits.REQUEST_BYTES} bytes")
    try:
        message = kind.FromString(data)
    except DecodeError:
        raise InvalidRequest(f"the bytes are not a {kind.__name__} message") from None
    message.DiscardUnknownFields()
    known_bytes = message.ByteSize()
    if known_bytes != len(data) and known_bytes != kind.FromString(data).ByteSize():
        raise InvalidRequest(f"the {kind.__name__} has a field that this release does not know")
    return message


def check_request(request: Request) -> Checked:
    id_ = request.id
    transition = parse(Transition, request.body)
    checked = check_transition(transition)
    if len(id_) == request_id.V2_BYTES:
        if not request_id.epoch_of(id_):
            raise InvalidRequest("a V2 request ID's epoch starts from 1")
    elif len(id_) != request_id.V1_BYTES:
        raise InvalidRequest(f"a request ID is 16 bytes (V1) or 56 (V2), not {len(id_)}")
    elif not any(id_):
        raise InvalidRequest("a V1 request ID is not all zeros")
    elif len(transition.steps) != 1 or transition.steps[0].HasField("oblige"):
        raise InvalidRequest("a V1 request has exactly one step, and no obligation")
    elif checked.since_format > 1:
        raise InvalidRequest(
            "V1 has only Acquire, Renew, Create, Update, Delete and RefreshTtl; use V2"
        )
    return checked


def check_transition(transition: Transition) -> Checked:
    steps, action = transition.steps[:], transition.WhichOneof("action")
    if steps and action:
        raise InvalidRequest("a request has steps or another action, not both")
    if 0 < len(steps) <= limits.STEPS:
        return _check_steps(transition, steps)
    if action == "remove_all":
        _check_text("a prefix to delete", transition.remove_all.prefix, limits.KEY_BYTES)
        _check_size("a key", transition.remove_all.after.encode(), limits.KEY_BYTES)
        return Checked(transition, since_format=3, work=removal.SLICE_ROWS)
    if action == "set_progress":
        _check_name("an operation", transition.set_progress.operation)
        _check_size("a progress value", transition.set_progress.value, limits.PROGRESS_BYTES)
    elif action == "observe":
        _check_obligation(transition.observe.obligation)
        _check_digest("evidence", transition.observe.evidence)
    elif action == "settle":
        _check_settle(transition.settle)
    else:
        raise wrong_step_count(len(steps))
    return Checked(transition, since_format=1, work=FACT_WORK)


def wrong_step_count(count: int) -> InvalidRequest:
    return InvalidRequest(f"a transition has 1 to {limits.STEPS} steps, not {count}")


def too_much_payload(size: int) -> InvalidRequest:
    return InvalidRequest(
        f"a request carries at most {limits.PAYLOAD_BYTES} bytes of payload, not {size}"
    )


def check_guard(guard: Guard) -> None:
    _check_text("a key", guard.key, limits.KEY_BYTES)
    _check_text("an owner", guard.owner, limits.OWNER_BYTES)
    _check_fence(guard.fence)


def check_renewals(request: Renewals) -> None:
    if len(request.guards) > limits.RENEWALS:
        raise InvalidRequest(f"one call renews at most {limits.RENEWALS} leases")
    check_ttl(request.ttl_ms)
    for guard in request.guards:
        check_release(guard)


def check_release(guard: Guard) -> None:
    """The guard of a broken lease, as it is listed, has no owner. Releasing that does nothing."""
    _check_text("a key", guard.key, limits.KEY_BYTES)
    _check_size("an owner", guard.owner.encode(), limits.OWNER_BYTES)
    _check_fence(guard.fence)


def check_keep_alive(request: KeepAliveRequest) -> None:
    check_guard(request.guard)
    check_ttl(request.ttl_ms)


def check_ttl(ttl_ms: int) -> None:
    if not 0 < ttl_ms <= limits.TTL_MS:
        raise InvalidRequest("a TTL is above 0 and at most 365 days")


def check_key(request: Key) -> None:
    _check_text("a key", request.key, limits.KEY_BYTES)


def check_prefix(request: ListRequest | WatchRequest | LeaseQuery) -> None:
    _check_size("a prefix", request.prefix.encode(), limits.KEY_BYTES)
    if isinstance(request, WatchRequest) and request.exact:
        _check_text("a key", request.prefix, limits.KEY_BYTES)


def check_subscription(request: WatchRequest) -> None:
    check_prefix(request)
    if not request.HasField("after"):
        raise InvalidRequest("a subscription needs `after`; a Watch without it gives the revision")


def check_list(request: ListRequest | LeaseQuery) -> None:
    check_prefix(request)
    _check_size("an owner", request.owner.encode(), limits.OWNER_BYTES)


def check_browse(request: ListRequest) -> None:
    """The place after a folder is its name and one more character."""
    check_prefix(request)
    _check_size("a key to list after", request.after[:-1].encode(), limits.KEY_BYTES)


def check_record_list(request: ListRequest) -> None:
    check_list(request)
    _check_size("a key to list after", request.after.encode(), limits.KEY_BYTES)
    if request.HasField("tag"):
        check_attribute(request.tag, "a tag")


def check_attribute(attribute: Attribute, what: str = "a unique value") -> None:
    _check_name(f"the name of {what}", attribute.name)
    _check_size(what, attribute.value.encode(), limits.VALUE_BYTES)
    if attribute.HasField("pick"):
        raise InvalidRequest("Pick goes only in a step's unique values, in place of a text")


def check_read(request: ReadRequest) -> None:
    if len(request.keys) > limits.READ_KEYS:
        raise too_many_keys(len(request.keys))
    if len(request.revisions) not in (0, len(request.keys)):
        raise InvalidRequest("a read has no revisions, or one for each key")
    for key in request.keys:
        _check_text("a key", key, limits.KEY_BYTES)


def too_many_keys(count: int) -> InvalidRequest:
    return InvalidRequest(f"a read has at most {limits.READ_KEYS} keys, not {count}")


def check_queue(request: QueueQuery | TakeRequest | Due) -> None:
    _check_name("a queue's name", request.queue)


def check_take(request: TakeRequest) -> None:
    check_queue(request)
    _check_text("an owner", request.owner, limits.OWNER_BYTES)
    check_ttl(request.ttl_ms)
    if request.wait_ms > limits.TAKE_WAIT_MS:
        raise InvalidRequest(f"one call waits at most {limits.TAKE_WAIT_MS} ms for a job")


def check_lease_query(query: LeaseQuery) -> None:
    check_list(query)
    if query.HasField("under"):
        _check_text("a parent's key", query.under, limits.KEY_BYTES)


def check_turn(request: TurnRequest) -> None:
    if request.slots > limits.SLOTS:
        raise InvalidRequest(f"there are 1 to {limits.SLOTS} slots, not {request.slots}")
    last_key = f"{request.key}{request.slots - 1}" if request.slots else request.key
    _check_text("a key", last_key, limits.KEY_BYTES)
    _check_text("an owner", request.owner, limits.OWNER_BYTES)
    if request.leave and not request.ticket:
        raise InvalidRequest("leaving a line takes a ticket")


def check_fact_list(request: ListRequest) -> None:
    check_prefix(request)
    if request.HasField("owner") or request.HasField("tag") or request.limit:
        raise InvalidRequest("facts are listed by prefix alone, with no owner, tag or limit")


def check_fact_name(request: Name) -> None:
    _check_name("a fact's name", request.name)


def check_bind(request: BindRequest) -> None:
    _check_name("a fact's name", request.name)
    _check_size("a fact", request.content, limits.FACT_BYTES)
    _check_size("an attempt token", request.attempt, request_id.NONCE_BYTES)
    names = [required.name for required in request.requires]
    if len(names) > limits.REQUIREMENTS:
        raise InvalidRequest(f"a fact has at most {limits.REQUIREMENTS} requirements")
    if names != sorted(set(names)):
        raise InvalidRequest("requirements are distinct, and in order of name")
    for required in request.requires:
        _check_name("a required fact's name", required.name)
        _check_digest("a required fact's digest", required.digest)
    if request.HasField("guard"):
        check_guard(request.guard)


def check_obligation_query(query: ObligationQuery) -> None:
    if query.state not in obligations.ObligationState.values():
        raise InvalidRequest("the obligation state is not one that this release knows")


def check_profile(profile: Profile) -> None:
    for setting, value, least, most in (
        ("the epoch capacity", profile.epoch_capacity, 1, limits.EPOCH_CAPACITY),
        ("the number of epochs", profile.epochs, 2, limits.EPOCHS),
        ("the reclaim batch", profile.reclaim_batch, 1, limits.RECLAIM_BATCH),
        ("the retention in milliseconds", profile.retention_ms, 1, limits.TTL_MS),
        ("the tenant share in percent", profile.tenant_share, 1, 100),
    ):
        if not least <= value <= most:
            raise InvalidRequest(f"{setting} is {least} to {most}, not {value}")


def check_resize(request: ResizeRequest) -> None:
    check_profile(request.limits)
    check_history_bytes(request.history_bytes, request.limits)
    least, most = limits.EVENT_LOG_SIZES
    if request.event_bytes and not least <= request.event_bytes <= most:
        raise InvalidRequest(
            f"{least:,} to {most:,} bytes of events are kept, not {request.event_bytes:,}"
        )


def check_history_bytes(history_bytes: int, limits_in_force: Profile) -> None:
    if history_bytes and not limits.LEAST_HISTORY_BYTES <= history_bytes < 2**63:
        raise InvalidRequest(
            f"history's limit is {limits.LEAST_HISTORY_BYTES:,} bytes or more, or 0 for a fixed"
            f" size, not {history_bytes:,}"
        )
    if history_bytes and limits_in_force.manual_maintenance:
        raise InvalidRequest("history grows only under automatic maintenance")


def check_quota(request: Quota) -> None:
    check_label("tenant", request.tenant)


def check_limits(request: TenantLimits) -> None:
    check_label("tenant", request.tenant)
    if min(request.record_bytes, request.keys) < -1:
        raise InvalidRequest("a limit is 0 or more, or -1 for none")
    is_rate = request.writes_per_second > 0 or request.writes_per_second == -1
    if request.HasField("writes_per_second") and not is_rate:
        raise InvalidRequest("a rate is 1 or more writes a second, or -1 for none")


def check_revocation(request: Revocation) -> None:
    if not re.fullmatch(f"[!-~]{{1,{limits.CERTIFICATE_NAME_BYTES}}}", request.name):
        raise InvalidRequest(
            f"a certificate's name is 1 to {limits.CERTIFICATE_NAME_BYTES} ASCII characters,"
            " with no space"
        )


def check_member_change(change: MemberChange) -> None:
    if change.HasField("add") or change.HasField("replace"):
        new = change.add if change.HasField("add") else change.replace
        check_label("name", new.name)
        _check_name("a member's ID", new.id)
        check_address(new.client_address)
        check_address(new.peer_address)
    elif not change.remove:
        raise InvalidRequest("a change adds, replaces or removes one member")


def _check_steps(transition: Transition, steps: list[Step]) -> Checked:
    since_format, work, payload_bytes = 1, 1, 0
    relied_on: list[str] = []
    for step in steps:
        form = kinds.form_of(step)
        _check_step(step, form)
        work += form.work
        if form.since_format > since_format:
            since_format = form.since_format
        if form.has_attributes:
            work += len(step.unique) + len(step.tags)
        payload_bytes += len(step.payload)
        relied_on += form.other_keys(step) if len(steps) > 1 else ()
    if payload_bytes > limits.PAYLOAD_BYTES:
        raise too_much_payload(payload_bytes)
    if len(steps) > 1 and len({step.key for step in steps}) < len(steps):
        raise InvalidRequest("the steps of a transition need distinct keys")
    if relied_on and any(
        step.key in relied_on and (step.release or step.lease == TRANSFER) for step in steps
    ):
        raise InvalidRequest(
            "a transition cannot acquire under a lease that it releases or transfers"
        )
    return Checked(transition, since_format, work)


def _check_step(step: Step, form: kinds.Form) -> None:
    if form.strays:
        users = ", ".join(kinds.users_of(form.strays[0]))
        raise InvalidRequest(f"a step's `{form.strays[0]}` goes only with these: {users}")
    for check in _checks_for(form):
        check(step)


@lru_cache(1024)
def _checks_for(form: kinds.Form) -> list[Callable[[Step], None]]:
    return [_FIELD_CHECKS[field] for field in form.fields if field in _FIELD_CHECKS]


def _check_mutation(step: Step) -> None:
    if not step.mutation:
        raise InvalidRequest("a step needs a mutation, or a lease action such as Acquire")


def _check_parent(step: Step) -> None:
    check_guard(step.parent)
    if step.parent.key == step.key:
        raise InvalidRequest("a lease cannot be its own parent")


def _check_ephemeral(step: Step) -> None:
    if step.lease == NO_LEASE:
        raise InvalidRequest("an ephemeral record needs a lease, and the step has none")
    if step.HasField("due"):
        raise InvalidRequest("an ephemeral record cannot be due, as its key is never free to take")


def _check_attributes(attributes: Sequence[Attribute], what: str) -> None:
    if len(attributes) > limits.ATTRIBUTES:
        raise too_many_attributes(what, len(attributes))
    names = set()
    for each in attributes:
        names.add(each.name)
        if each.HasField("pick") and what == "unique value" and not each.value:
            _check_name("the name of a pool", each.name)
            if not 0 < each.pick <= limits.POOL_SIZE:
                raise wrong_pool_size(each.pick)
        else:
            check_attribute(each, f"a {what}")
    if len(names) < len(attributes):
        raise InvalidRequest(f"a record's {what}s need distinct names")


def too_many_attributes(what: str, count: int) -> InvalidRequest:
    return InvalidRequest(f"a record has at most {limits.ATTRIBUTES} {what}s, not {count}")


def wrong_pool_size(size: int) -> InvalidRequest:
    return InvalidRequest(f"a pool's size is 1 to {limits.POOL_SIZE}, not {size}")


def _check_due(step: Step) -> None:
    if step.mutation == RESCHEDULE and step.lease == NO_LEASE:  # its taker would not notice
        raise InvalidRequest("Reschedule needs a lease; to reset a timer without one, use Put")
    check_queue(step.due)
    if step.due.after_ms > limits.TTL_MS:
        raise InvalidRequest("a record is due after at most 365 days")


def _check_bounds(step: Step) -> None:
    if step.HasField("most") and step.least > step.most:
        raise InvalidRequest("a counter's `least` is above its `most`")


def _check_if_revision(step: Step) -> None:
    if not step.HasField("if_revision"):
        raise InvalidRequest("the step needs `if_revision`: the record's, or 0 for no record")


def _check_oblige(step: Step) -> None:
    _check_obligation(step.oblige)
    if step.oblige.key not in ("", step.key):
        raise InvalidRequest("a step declares an obligation on its own key only")


_FIELD_CHECKS: dict[str, Callable[[Step], None]] = {
    "key": lambda step: _check_text("a key", step.key, limits.KEY_BYTES),
    "owner": lambda step: _check_text("an owner", step.owner, limits.OWNER_BYTES),
    "new_owner": lambda step: _check_text("a new owner", step.new_owner, limits.OWNER_BYTES),
    "fence": lambda step: _check_fence(step.fence),
    "lease_ttl_ms": lambda step: check_ttl(step.lease_ttl_ms),
    "record_ttl_ms": lambda step: check_ttl(step.record_ttl_ms),
    "mutation": _check_mutation,
    "parent": _check_parent,
    "ephemeral": _check_ephemeral,
    "oblige": _check_oblige,
    "unique": lambda step: _check_attributes(step.unique[:], "unique value"),
    "tags": lambda step: _check_attributes(step.tags[:], "tag"),
    "due": _check_due,
    "least": _check_bounds,
    "if_revision": _check_if_revision,
}
"""For each field of a step that is set or needed. Any value will do in the others."""


def _check_fence(fence: int) -> None:
    if not fence:
        raise InvalidRequest("a guard's fence is above 0")


def _check_settle(request: Settle) -> None:
    _check_obligation(request.obligation)
    _check_digest("evidence", request.evidence)
    if request.state not in _SETTLED_STATES:
        raise InvalidRequest("settle as APPLIED, NOT_APPLIED, QUARANTINED or SUPERSEDED")
    if request.HasField("successor") != (request.state == obligations.SUPERSEDED):
        raise InvalidRequest("SUPERSEDED needs a successor, and no other state takes one")
    if request.HasField("successor"):
        _check_obligation(request.successor)
    if request.HasField("guard"):
        check_guard(request.guard)


def _check_obligation(id_: obligations.ObligationId) -> None:
    _check_name("an operation", id_.operation)
    _check_name("an obligation's step", id_.step)
    _check_digest("a fingerprint", id_.fingerprint)
    _check_size("a key", id_.key.encode(), limits.KEY_BYTES)


def _check_name(what: str, name: str) -> None:
    _check_text(what, name, limits.NAME_BYTES)
    if "\0" in name:
        raise InvalidRequest(f"{what} holds no NUL character")


def _check_text(what: str, text: str, most_bytes: int) -> None:
    if not 0 < len(text.encode()) <= most_bytes:
        raise InvalidRequest(f"{what} is 1 to {most_bytes} bytes, not {len(text.encode())}")


def _check_size(what: str, data: bytes, most_bytes: int) -> None:
    if len(data) > most_bytes:
        raise InvalidRequest(f"{what} is at most {most_bytes} bytes, not {len(data)}")


def _check_digest(what: str, digest: bytes) -> None:
    if len(digest) != limits.DIGEST_BYTES:
        raise InvalidRequest(f"{what} is {limits.DIGEST_BYTES} bytes, not {len(digest)}")
