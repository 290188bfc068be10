"""Facts, progress and obligations, as callers see them."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum

from fencepost.arguments import build
from fencepost_model.errors import InvalidRequest
from fencepost_proto import facts_pb2
from fencepost_proto import obligations_pb2 as pb


@dataclass(frozen=True, slots=True)
class Fact:
    """Content that is bound to a name for good, with the digests of the facts that it requires."""

    name: str
    content: bytes
    digest: bytes
    requires: Mapping[str, bytes]


@dataclass(frozen=True, slots=True)
class Binding:
    """What `bind` did. `created` is false if the name was bound to the same content already."""

    created: bool
    digest: bytes


@dataclass(frozen=True, slots=True)
class Progress:
    """How far an operation has got, in the application's own bytes."""

    value: bytes
    version: int
    """0 until the first write."""


class ObligationState(Enum):
    """Where an obligation stands. It is unsettled while OUTSTANDING or QUARANTINED."""

    OUTSTANDING = pb.OUTSTANDING
    QUARANTINED = pb.QUARANTINED
    APPLIED = pb.APPLIED
    NOT_APPLIED = pb.NOT_APPLIED
    SUPERSEDED = pb.SUPERSEDED


@dataclass(frozen=True, slots=True)
class Obligation:
    """An outside effect that a holder is about to cause."""

    operation: str
    step: str
    fingerprint: bytes
    key: str = ""
    """A step declares it on its own key. Elsewhere it is needed only if several keys have it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ObligationRecord(Obligation):
    """An obligation as it was when read. Settling an outdated one raises StaleVersion."""

    state: ObligationState
    version: int
    fence: int
    """Of the declaring lease; 0 for a successor that nobody has claimed."""
    observations: int
    evidence: bytes
    supersedes: Obligation | None
    successor: Obligation | None
    age: float | None = None
    """Seconds of cluster time since it was declared. Set in listings."""


def fact_from_wire(fact: facts_pb2.Fact) -> Fact:
    requires = {required.name: required.digest for required in fact.requires}
    return Fact(fact.name, fact.content, fact.digest, requires)


def obligation_to_wire(named: Obligation, key: str = "") -> pb.ObligationId:
    if not isinstance(named, Obligation):
        raise InvalidRequest(f"an Obligation is needed, not a {type(named).__name__}")
    return build(
        pb.ObligationId,
        operation=named.operation,
        step=named.step,
        fingerprint=named.fingerprint,
        key=named.key or key,
    )


def state_to_wire(state: ObligationState) -> str:
    if not isinstance(state, ObligationState):
        raise InvalidRequest(f"an ObligationState is needed, not a {type(state).__name__}")
    return state.name


def obligation_from_wire(id_: pb.ObligationId) -> Obligation | None:
    return Obligation(id_.operation, id_.step, id_.fingerprint, id_.key) if id_.operation else None


def record_from_wire(found: pb.Obligation, now_us: int | None = None) -> ObligationRecord:
    return ObligationRecord(
        found.id.operation,
        found.id.step,
        found.id.fingerprint,
        found.id.key,
        state=ObligationState(found.state),
        version=found.version,
        fence=found.fence,
        observations=found.observations,
        evidence=found.evidence,
        supersedes=obligation_from_wire(found.supersedes),
        successor=obligation_from_wire(found.successor),
        age=None if now_us is None else (now_us - found.declared_us) / 1e6,
    )
