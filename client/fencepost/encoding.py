"""Steps as the protocol has them, and back."""

from collections.abc import Iterable, Mapping, Sequence
from operator import length_hint
from typing import Any

from fencepost.arguments import build, check_lengths, delay_ms, ttl_ms, wrong_type
from fencepost.facts import obligation_from_wire, obligation_to_wire
from fencepost.steps import (
    SEAL_MARK,
    Acquire,
    AcquireUnder,
    Add,
    Check,
    Create,
    Delete,
    Due,
    Generation,
    Guard,
    LeaseAction,
    Mutation,
    Pick,
    Put,
    RefreshTtl,
    Remove,
    Renew,
    Reschedule,
    Sealed,
    Step,
    Transfer,
    Under,
    Update,
    Write,
    generation_seen_at,
    guard_from_wire,
    guard_to_wire,
)
from fencepost_model import validation
from fencepost_model.errors import InvalidRequest
from fencepost_model.limits import ATTRIBUTES, COUNTERS, KEY_BYTES, PAYLOAD_BYTES, POOL_SIZE, STEPS
from fencepost_proto import transitions_pb2 as pb

_BOUNDS = ("least", "most")


def check_sizes(steps: Sequence[Step]) -> None:
    """Refuses what is not a step, or is past a limit of size, before anything copies it."""
    if len(steps) > STEPS:
        raise validation.wrong_step_count(len(steps))
    payload_bytes = 0
    for step in steps:
        if not isinstance(step, Step):
            raise InvalidRequest(f"a transition is made of Steps, not a {type(step).__name__}")
        if isinstance(step.mutation, Write):
            if not isinstance(step.mutation.payload, bytes):
                raise wrong_type()
            payload_bytes += len(step.mutation.payload)
        if not isinstance(step.key, str):
            raise wrong_type()
        lease: Any = getattr(step.lease, "guard", step.lease)
        owner, heir = getattr(lease, "owner", ""), getattr(step.lease, "to", "")
        if max(len(step.key), length_hint(owner), length_hint(heir)) > KEY_BYTES:
            check_lengths({"key": step.key, "owner": owner, "new owner": heir})
    if payload_bytes > PAYLOAD_BYTES:
        raise validation.too_much_payload(payload_bytes)


def encode(steps: Sequence[Step]) -> pb.Transition:
    transition = pb.Transition()
    try:
        for step in steps:
            _encode_step(step, transition.steps.add())
    except InvalidRequest:
        raise
    except (TypeError, ValueError):
        raise wrong_type() from None
    return transition


def _encode_step(step: Step, wire: Any) -> None:
    wire.key = step.key
    if type(step) is Check:
        wire.lease, wire.if_revision = pb.CHECK, step.if_revision
        return
    _encode_lease(step, wire)
    if step.mutation is not None:
        _encode_mutation(step.mutation, wire)
    if step.release:
        wire.release = step.release
    if step.oblige is not None:
        wire.oblige.CopyFrom(obligation_to_wire(step.oblige))


def _encode_lease(step: Step, wire: Any) -> None:
    lease = step.lease
    if isinstance(lease, Guard):
        wire.lease, guard = pb.GUARD, lease
    elif isinstance(lease, Renew):
        wire.lease, wire.lease_ttl_ms, guard = pb.RENEW, ttl_ms(lease.ttl), lease.guard
    elif isinstance(lease, Transfer):
        wire.lease, wire.lease_ttl_ms, guard = pb.TRANSFER, ttl_ms(lease.ttl), lease.guard
        wire.new_owner = lease.to
    else:
        _encode_unguarded(lease, wire)
        return
    if not isinstance(guard, Guard):
        raise InvalidRequest(f"Renew and Transfer take a Guard, not a {type(guard).__name__}")
    if guard.key != step.key:
        raise InvalidRequest("the guard is for another key than its step")
    wire.owner, wire.fence = guard.owner, guard.fence


def _encode_unguarded(lease: Acquire | AcquireUnder | Under | None, wire: Any) -> None:
    if lease is None:
        wire.lease = pb.NO_LEASE
        return
    if isinstance(lease, Under):
        wire.lease = pb.UNDER
        wire.parent.CopyFrom(guard_to_wire(lease.parent))
        return
    if isinstance(lease, Acquire):
        wire.lease, wire.owner, wire.lease_ttl_ms = pb.ACQUIRE, lease.owner, ttl_ms(lease.ttl)
    elif isinstance(lease, AcquireUnder):
        wire.lease = pb.ACQUIRE_UNDER
        wire.parent.CopyFrom(guard_to_wire(lease.parent))
    else:
        raise InvalidRequest(
            "a step's lease is Acquire, AcquireUnder, Under, Renew, Transfer, a guard or None"
        )
    if lease.expected_fence is not None:
        wire.expected_fence = lease.expected_fence


def _encode_mutation(mutation: Mutation, wire: Any) -> None:
    if isinstance(mutation, Update):
        wire.mutation, wire.expected_generation = pb.UPDATE, mutation.expected_generation
    elif isinstance(mutation, (Create, Put)):
        wire.mutation = pb.CREATE if isinstance(mutation, Create) else pb.PUT
        wire.ephemeral = mutation.ephemeral
        if mutation.unique is not None:
            _encode_attributes(mutation.unique, wire.unique, "unique value")
        if mutation.tags is not None:
            _encode_attributes(mutation.tags, wire.tags, "tag")
        if mutation.due is not None:
            _encode_due(mutation.due, wire.due)
    elif isinstance(mutation, Add):
        _encode_add(mutation, wire)
    elif isinstance(mutation, Reschedule):
        wire.mutation, wire.if_revision = pb.RESCHEDULE, mutation.if_revision
        _encode_due(mutation.due, wire.due)
    elif isinstance(mutation, Delete):
        wire.mutation, wire.expected_generation = pb.DELETE, mutation.expected_generation
    elif isinstance(mutation, RefreshTtl):
        wire.mutation, wire.expected_generation = pb.REFRESH_TTL, mutation.expected_generation
        wire.record_ttl_ms = ttl_ms(mutation.ttl)
    elif isinstance(mutation, Remove):
        wire.mutation = pb.REMOVE
    else:
        raise InvalidRequest(
            "a step's mutation is Create, Update, Put, Delete, Remove, RefreshTtl, Add, Reschedule"
            " or None"
        )
    if isinstance(mutation, Write):
        wire.payload = mutation.payload
        if mutation.ttl is not None:
            wire.record_ttl_ms = ttl_ms(mutation.ttl)
    if isinstance(generation := getattr(mutation, "expected_generation", None), Generation):
        wire.seen_revision = generation.seen_revision
    if isinstance(mutation, (Put, Remove)) and mutation.if_revision is not None:
        wire.if_revision = mutation.if_revision


def _encode_attributes(attributes: Mapping[str, str | Pick], wire: Any, what: str) -> None:
    if not isinstance(attributes, Mapping):
        raise InvalidRequest(f"{what}s are a mapping from names, not a {type(attributes).__name__}")
    if len(attributes) > ATTRIBUTES:
        raise validation.too_many_attributes(what, len(attributes))
    for name, value in attributes.items():
        if not (isinstance(name, str) and isinstance(value, str | Pick)):
            raise InvalidRequest(f"a {what} and its name are text; write a number with `str`")
        if isinstance(value, Pick):
            if type(value.size) is not int or not 0 < value.size <= POOL_SIZE:
                raise validation.wrong_pool_size(value.size)
            wire.add(name=name, pick=value.size)
        else:
            if len(name) + len(value) > KEY_BYTES:
                check_lengths({"name": name, what: value})
            wire.add(name=name, value=value)


def _encode_due(due: Due, wire: Any) -> None:
    if not isinstance(due, Due):
        raise InvalidRequest(f"`due` is a Due, not a {type(due).__name__}")
    check_lengths({"queue's name": due.queue})
    wire.queue, wire.after_ms = due.queue, delay_ms(due.after)


def _encode_add(add: Add, wire: Any) -> None:
    wire.mutation = pb.ADD
    for name, number in (("amount", add.amount), ("least", add.least), ("most", add.most)):
        if number is not None or name == "amount":
            if not isinstance(number, int) or int(number) not in COUNTERS:
                raise InvalidRequest(f"a counter's `{name}` is a whole number that fits in 64 bits")
            setattr(wire, name, number)
    if add.ttl is not None:
        wire.record_ttl_ms = ttl_ms(add.ttl)


def step_from_wire(wire: pb.Step) -> Step:
    if wire.lease == pb.CHECK:
        return Check(wire.key, wire.if_revision)
    guard, lease_ttl = Guard(wire.key, wire.owner, wire.fence), wire.lease_ttl_ms / 1000
    expected_fence = wire.expected_fence if wire.HasField("expected_fence") else None
    leases: dict[int, LeaseAction] = {
        pb.ACQUIRE: Acquire(wire.owner, lease_ttl, expected_fence),
        pb.ACQUIRE_UNDER: AcquireUnder(guard_from_wire(wire.parent), expected_fence),
        pb.UNDER: Under(guard_from_wire(wire.parent)),
        pb.RENEW: Renew(guard, lease_ttl),
        pb.TRANSFER: Transfer(guard, wire.new_owner, lease_ttl),
        pb.GUARD: guard,
    }
    generation, ttl = wire.expected_generation, wire.record_ttl_ms / 1000
    if wire.seen_revision:
        generation = generation_seen_at(generation, wire.seen_revision)
    if_revision = wire.if_revision if wire.HasField("if_revision") else None
    payload = Sealed(wire.payload) if wire.payload.startswith(SEAL_MARK) else wire.payload
    due = Due(wire.due.queue, wire.due.after_ms / 1000)
    unique = {each.name: Pick(each.pick) if each.pick else each.value for each in wire.unique}
    indexed = unique or None, texts_of(wire.tags) or None, due if due.queue else None
    least, most = (getattr(wire, name) if wire.HasField(name) else None for name in _BOUNDS)
    mutations: dict[int, Mutation] = {
        pb.CREATE: Create(payload, ttl or None, wire.ephemeral, *indexed),
        pb.UPDATE: Update(payload, generation, ttl or None),
        pb.PUT: Put(payload, if_revision, ttl or None, wire.ephemeral, *indexed),
        pb.DELETE: Delete(generation),
        pb.REMOVE: Remove(if_revision),
        pb.REFRESH_TTL: RefreshTtl(generation, ttl),
        pb.ADD: Add(wire.amount, least, most, ttl or None),
        pb.RESCHEDULE: Reschedule(due, wire.if_revision),
    }
    lease, mutation = leases.get(wire.lease), mutations.get(wire.mutation)
    return Step(wire.key, lease, mutation, wire.release, obligation_from_wire(wire.oblige))


def texts_of(attributes: Iterable[pb.Attribute]) -> dict[str, str]:
    return {each.name: each.value for each in attributes}


def attribute(pair: tuple[str, str], what: str) -> pb.Attribute:
    match pair:
        case (str(name), str(value)):
            return build(pb.Attribute, name=name, value=value)
    raise InvalidRequest(f"{what} is given as a name and a value, both of them text")
