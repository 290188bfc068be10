"""Every kind of step in one table: its fields, its format, what it checks and what it changes.

Validation, the format gate, the estimate of work and the rules all read it from here.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import lru_cache

from google.protobuf.descriptor import FieldDescriptor

from fencepost_model import counters, lease_actions, obligations, records
from fencepost_model.errors import InvalidRequest
from fencepost_model.facts import FACT_WORK
from fencepost_model.formats import SEEN_REVISION_FORMAT
from fencepost_model.store import Context, StepState
from fencepost_proto import transitions_pb2 as pb

Rule = Callable[[Context, StepState], None]


@dataclass(frozen=True, slots=True)
class Kind:
    """One part of a step. Fields are those of the message `Step`."""

    name: str
    """As the manual has it."""
    field: str
    value: int | None = None
    """A step is of this kind if `field` has this value or, with None, is set at all."""
    needs: Collection[str] = ()
    takes: Collection[str] = ()
    """Fields that may be set beside those that it needs."""
    since_format: int = 1
    other_keys: Callable[[pb.Step], Collection[str]] | None = None
    """Those whose leases it relies on, beside the step's own."""
    check: Rule | None = None
    """Raises Rejection, and changes nothing. Every step is checked before any is applied."""
    apply: Rule | None = None
    work: int = 0
    """The most that it takes, in units of one row read and written."""


_GUARD = ("owner", "fence")
_UNDER_A_LEASE = ("release", "oblige")
_RECORD = ("payload", "record_ttl_ms")
_NEW_RECORD = ("ephemeral", "unique", "tags", "due")
_GENERATION = ("expected_generation", "seen_revision")

KINDS = (
    Kind(
        "Acquire",
        field="lease",
        value=pb.ACQUIRE,
        needs=("owner", "lease_ttl_ms"),
        takes=("expected_fence", *_UNDER_A_LEASE),
        check=lease_actions.check_free,
        apply=lease_actions.acquire,
        work=1,
    ),
    Kind(
        "AcquireUnder",
        field="lease",
        value=pb.ACQUIRE_UNDER,
        needs=("parent",),
        takes=("expected_fence", *_UNDER_A_LEASE),
        since_format=2,
        other_keys=lambda step: [step.parent.key],
        check=lease_actions.check_free_under_parent,
        apply=lease_actions.acquire_under,
        work=1,
    ),
    Kind(
        "Under",
        field="lease",
        value=pb.UNDER,
        needs=("parent",),
        takes=_UNDER_A_LEASE,
        since_format=3,
        other_keys=lambda step: [step.parent.key],
        check=lease_actions.check_under,
        apply=lease_actions.under,
        work=1,
    ),
    Kind(
        "Check",
        field="lease",
        value=pb.CHECK,
        needs=("if_revision",),
        since_format=3,
        check=records.check_revision,
        work=1,
    ),
    Kind(
        "Renew",
        field="lease",
        value=pb.RENEW,
        needs=(*_GUARD, "lease_ttl_ms"),
        takes=_UNDER_A_LEASE,
        check=lease_actions.check_held,
        apply=lease_actions.renew,
        work=1,
    ),
    Kind(
        "Transfer",
        field="lease",
        value=pb.TRANSFER,
        needs=(*_GUARD, "new_owner", "lease_ttl_ms"),
        takes=_UNDER_A_LEASE,
        since_format=2,
        check=lease_actions.check_transferable,
        apply=lease_actions.transfer,
        work=1,
    ),
    Kind(
        "a guard",
        field="lease",
        value=pb.GUARD,
        needs=_GUARD,
        takes=_UNDER_A_LEASE,
        check=lease_actions.check_held,
        work=1,
    ),
    Kind(
        "a step without a lease",
        field="lease",
        value=pb.NO_LEASE,
        needs=("mutation",),
        since_format=2,
        check=lease_actions.check_writable,
        apply=lease_actions.take_none,
        work=1,
    ),
    Kind(
        "an obligation",
        field="oblige",
        check=obligations.check_declarable,
        apply=obligations.declare,
        work=FACT_WORK,
    ),
    Kind(
        "Create",
        field="mutation",
        value=pb.CREATE,
        takes=(*_RECORD, *_NEW_RECORD),
        check=records.check_absent,
        apply=records.put,
    ),
    Kind(
        "Update",
        field="mutation",
        value=pb.UPDATE,
        takes=(*_RECORD, *_GENERATION),
        check=records.check_generation,
        apply=records.update,
    ),
    Kind(
        "Put",
        field="mutation",
        value=pb.PUT,
        takes=(*_RECORD, *_NEW_RECORD, "if_revision"),
        since_format=2,
        check=records.check_revision,
        apply=records.put,
    ),
    Kind(
        "Delete",
        field="mutation",
        value=pb.DELETE,
        takes=_GENERATION,
        check=records.check_generation,
        apply=records.remove,
    ),
    Kind(
        "Remove",
        field="mutation",
        value=pb.REMOVE,
        takes=("if_revision",),
        since_format=2,
        check=records.check_revision,
        apply=records.remove,
    ),
    Kind(
        "RefreshTtl",
        field="mutation",
        value=pb.REFRESH_TTL,
        needs=("record_ttl_ms",),
        takes=_GENERATION,
        check=records.check_generation,
        apply=records.refresh_ttl,
    ),
    Kind(
        "Add",
        field="mutation",
        value=pb.ADD,
        takes=("amount", "least", "most", "record_ttl_ms"),
        since_format=3,
        check=counters.check_addable,
        apply=counters.add,
    ),
    Kind(
        "Reschedule",
        field="mutation",
        value=pb.RESCHEDULE,
        needs=("due", "if_revision"),
        since_format=3,
        check=records.check_queued,
        apply=records.reschedule,
    ),
    Kind("unique values", field="unique", since_format=3, check=records.check_indexable, work=2),
    Kind("tags", field="tags", since_format=3, check=records.check_indexable, work=1),
    Kind("a timer", field="due", since_format=3, check=records.check_indexable, work=1),
    Kind("an ephemeral record", field="ephemeral", since_format=2),
    Kind(
        "a generation that was seen",
        field="seen_revision",
        since_format=SEEN_REVISION_FORMAT,
        check=records.check_unwritten,
    ),
    Kind("a release", field="release", apply=lease_actions.release),
)
"""A step's kinds are checked in this order, and applied in it."""


class Form:
    """What the table says of all steps that have the same kinds and the same fields set."""

    def __init__(self, kinds: list[Kind], fields: Collection[str]) -> None:
        self.kinds = kinds
        self.since_format = max(kind.since_format for kind in kinds)
        self.work = sum(kind.work for kind in kinds)
        self.checks = [kind.check for kind in kinds if kind.check]
        self.applies = [kind.apply for kind in kinds if kind.apply]
        self.only_looks = kinds[0].field == "lease" and kinds[0].value == pb.CHECK
        self.has_attributes = "unique" in fields or "tags" in fields
        needed = {"key", *(field for kind in kinds for field in kind.needs)}
        taken = {"lease", *(field for kind in kinds for field in kind.takes)}
        if not self.only_looks:
            taken.add("mutation")
        self.fields = sorted({*fields, *needed}, key=_number_of)
        """Those that are set, or should be."""
        self.strays = [field for field in fields if field not in needed | taken]
        """Those that are set, though none of the kinds has a use for them."""

    def other_keys(self, step: pb.Step) -> list[str]:
        return [key for kind in self.kinds if kind.other_keys for key in kind.other_keys(step)]


def form_of(step: pb.Step) -> Form:
    """Raises InvalidRequest for a kind that is not in the table."""
    return _form(step.lease, step.mutation, *[field for field, _ in step.ListFields()])


def users_of(field: str) -> list[str]:
    """The names of the kinds that have a use for a field."""
    if field == "mutation":
        return [kind.name for kind in KINDS if kind.field == "lease" and kind.value != pb.CHECK]
    return [kind.name for kind in KINDS if field in (*kind.needs, *kind.takes)]


@lru_cache(1024)
def _form(lease: int, mutation: int, *descriptors: FieldDescriptor) -> Form:
    fields = [descriptor.name for descriptor in descriptors]
    values = dict.fromkeys(fields) | {"lease": lease, "mutation": mutation}
    kinds = [kind for kind in KINDS if kind.field in fields and kind.value == values[kind.field]]
    for field in ("lease", "mutation") if mutation else ("lease",):
        if not any(kind.field == field for kind in kinds):
            known = ", ".join(kind.name for kind in KINDS if kind.field == field)
            raise InvalidRequest(f"a step's {field} is one of these: {known}")
    return Form(kinds, fields)


def _number_of(field: str) -> int:
    return pb.Step.DESCRIPTOR.fields_by_name[field].number
