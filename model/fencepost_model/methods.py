"""Every call in one table: its form, who may make it, and the rule that answers it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import Message

from fencepost_model import (
    browsing,
    cluster,
    events,
    facts,
    formats,
    jobs,
    lifecycle,
    obligations,
    quotas,
    reads,
    requests,
    sessions,
)
from fencepost_model import validation as v
from fencepost_model.errors import InvalidRequest, PermissionDenied, Unsupported
from fencepost_model.identity import TENANT_ROLES, Role
from fencepost_model.store import Context
from fencepost_proto import admin_pb2 as admin
from fencepost_proto import lanes_pb2 as m
from fencepost_proto.facts_pb2 import BindRequest, Name, ObligationQuery
from fencepost_proto.history_pb2 import HistoryRequest
from fencepost_proto.sessions_pb2 import (
    KeepAliveRequest,
    Key,
    LeaseQuery,
    ListRequest,
    QueueQuery,
    ReadRequest,
    Renewals,
    TakeRequest,
    TrafficRequest,
    TurnRequest,
    WatchRequest,
)
from fencepost_proto.state_pb2 import Activation, Expiry, ShortOfRoom
from fencepost_proto.transitions_pb2 import Attribute, Guard, Request, Transition


class Route(Enum):
    LOG = auto()
    """Every voter applies it."""
    READ = auto()
    """The leader answers, once a majority has confirmed that it still leads."""
    LEADER = auto()
    """The leader acts on it outside the rules."""
    LINE = auto()
    """It waits at the leader until there is something for it, and then every voter applies it."""
    VOTER = auto()
    """Any voter serves it, from what it has applied."""


@dataclass(frozen=True, slots=True)
class Method:
    route: Route
    roles: frozenset[Role]
    request: type[Message]
    check: Callable[[Any], v.Checked | None] | None = None
    rule: Callable[[Context, Any], Message | bytes] | None = None
    feature: str = ""
    """What must be active."""
    since_format: int = 1


_WRITERS = frozenset({Role.CLIENT, Role.RECONCILER})
_READERS = TENANT_ROLES
_ADMIN = frozenset({Role.ADMIN})
_NOBODY = frozenset[Role]()
_LOG, _READ, _LEADER, _LINE, _VOTER = Route
_FACTS = formats.FACTS

METHODS: dict[int, Method] = {
    m.EXECUTE: Method(_LOG, _WRITERS, Request, v.check_request, requests.execute),
    m.GET_RECEIPT: Method(_READ, _READERS, Request, v.check_request, requests.get_receipt),
    m.VOID: Method(_LOG, _WRITERS, Request, v.check_request, requests.void),
    m.KEEP_ALIVE: Method(_LOG, _WRITERS, KeepAliveRequest, v.check_keep_alive, sessions.keep_alive),
    m.KEEP_ALIVE_MANY: Method(
        _LOG, _WRITERS, Renewals, v.check_renewals, sessions.keep_alive_many, since_format=3
    ),
    m.RELEASE: Method(_LOG, _WRITERS, Guard, v.check_release, sessions.release),
    m.GET_RECORD: Method(_READ, _READERS, Key, v.check_key, reads.get_record),
    m.GET_LEASE: Method(_READ, _READERS, Key, v.check_key, reads.get_lease),
    m.LIST_RECORDS: Method(_READ, _READERS, ListRequest, v.check_record_list, reads.list_records),
    m.TAKE_TURN: Method(_READ, _WRITERS, TurnRequest, v.check_turn, since_format=2),
    m.COUNT_RECORDS: Method(
        _READ, _READERS, ListRequest, v.check_record_list, reads.count_records, since_format=2
    ),
    m.LIST_LEASES: Method(
        _READ, _READERS, LeaseQuery, v.check_lease_query, reads.list_leases, since_format=2
    ),
    m.READ_RECORDS: Method(
        _READ, _READERS, ReadRequest, v.check_read, reads.read_records, since_format=3
    ),
    m.FIND_RECORD: Method(
        _READ, _READERS, Attribute, v.check_attribute, reads.find_record, since_format=3
    ),
    m.TAKE_JOB: Method(_LINE, _WRITERS, TakeRequest, v.check_take, jobs.take, since_format=3),
    m.LIST_JOBS: Method(_READ, _READERS, QueueQuery, v.check_queue, jobs.list_jobs, since_format=3),
    m.LIST_QUEUES: Method(_READ, _READERS, QueueQuery, None, jobs.list_queues, since_format=3),
    m.BROWSE: Method(_READ, _READERS, ListRequest, v.check_browse, browsing.browse, since_format=3),
    m.LIST_WAITERS: Method(_READ, _READERS, Key, v.check_key, since_format=3),
    m.GET_TRAFFIC: Method(_READ, _READERS | _ADMIN, TrafficRequest, since_format=3),
    m.WATCH: Method(_READ, _READERS, WatchRequest, v.check_prefix, events.start),
    m.SUBSCRIBE: Method(_VOTER, _READERS, WatchRequest, v.check_subscription),
    m.UNSUBSCRIBE: Method(_VOTER, _READERS, Empty),
    m.WATCH_PROGRESS: Method(_VOTER, _READERS, Empty),
    m.GET_HISTORY: Method(_READ, _READERS | _ADMIN, HistoryRequest, None, lifecycle.get_history),
    m.BIND: Method(_LOG, _WRITERS, BindRequest, v.check_bind, facts.bind, _FACTS),
    m.GET_FACT: Method(_READ, _READERS, Name, v.check_fact_name, facts.get_fact, _FACTS),
    m.LIST_FACTS: Method(_READ, _READERS, ListRequest, v.check_fact_list, facts.list_facts, _FACTS),
    m.GET_PROGRESS: Method(_READ, _READERS, Name, v.check_fact_name, facts.get_progress, _FACTS),
    m.LIST_OBLIGATIONS: Method(
        _READ,
        _READERS,
        ObligationQuery,
        v.check_obligation_query,
        obligations.list_obligations,
        _FACTS,
    ),
    m.ADVANCE: Method(_LOG, _ADMIN, admin.AdvanceRequest, None, lifecycle.advance),
    m.RESIZE: Method(
        _LOG, _ADMIN, admin.ResizeRequest, v.check_resize, lifecycle.resize, formats.RESIZE
    ),
    m.SET_QUOTA: Method(_LOG, _ADMIN, admin.Quota, v.check_quota, facts.set_quota, _FACTS),
    m.LIMIT_TENANT: Method(
        _LOG, _ADMIN, admin.TenantLimits, v.check_limits, quotas.limit_tenant, since_format=2
    ),
    m.REVOKE: Method(_LOG, _ADMIN, admin.Revocation, v.check_revocation, cluster.revoke),
    m.CHECKPOINT: Method(_LOG, _ADMIN, admin.CheckpointRequest, None, cluster.checkpoint),
    m.NOTE_BACKUP: Method(
        _LOG, _ADMIN, admin.BackupNote, None, cluster.note_backup, since_format=3
    ),
    m.CHANGE_MEMBERS: Method(_LEADER, _ADMIN, admin.MemberChange, v.check_member_change),
    m.MOVE_LEADER: Method(_LEADER, _ADMIN, admin.LeaderChoice),
    m.ACTIVATE: Method(_LOG, _NOBODY, Activation, None, cluster.activate),
    m.EXPIRE: Method(_LOG, _NOBODY, Expiry, None, sessions.expire),
    m.MARK_ROOM: Method(_LOG, _NOBODY, ShortOfRoom, None, cluster.mark_room, since_format=3),
}

_LATER_FIELDS: dict[type[Message], dict[str, int]] = {
    ListRequest: {"owner": 2, "tag": 3, "limit": 3},
    WatchRequest: {"leases": formats.GRANTS_FORMAT, "exact": 3},
    admin.MemberChange: {"replace": 3},
    admin.AdvanceRequest: {"is_pressed": formats.GROWTH_FORMAT},
    admin.ResizeRequest: {
        "history_bytes": formats.GROWTH_FORMAT,
        "event_bytes": formats.STORY_FORMAT,
    },
    Guard: {"breaks": formats.STORY_FORMAT},
    admin.TenantLimits: {"writes_per_second": formats.GROWTH_FORMAT},
}
"""The format of each field that came later than its call."""


def admit(
    number: int, data: bytes, role: Role, features: Collection[str]
) -> tuple[Route, Any, int]:
    """Check a call before it goes anywhere. Returns its route, its parsed request and its work."""
    method = METHODS.get(number)
    if method is None:
        raise InvalidRequest(f"method {number} is not one that this release knows")
    if role not in method.roles:
        why = f"the {role} role may not call {m.Method.Name(number)}"
        if role is Role.ADMIN and role_of_visitor(number) is not role:
            why += " until it names a tenant to look into, as with --tenant"
        raise PermissionDenied(why)
    request = v.parse(method.request, data)
    checked = method.check(request) if method.check else None
    feature = method.feature
    if checked:
        transition = checked.transition
        if _FACTS not in features and _uses_facts(transition):
            feature = _FACTS
        if transition.HasField("settle") and number == m.EXECUTE and role is not Role.RECONCILER:
            _check_holder_settles(transition)
    format_ = format_needed(number, request, checked)
    if format_ > 1 and formats.feature_for(format_) not in features:
        feature = formats.feature_for(format_)
    if feature and feature not in features:
        raise unsupported(feature)
    return method.route, request, _work(request, checked)


def role_of_visitor(number: int) -> Role:
    """An admin who has named a tenant may read it and break its leases, but write nothing."""
    if number == m.RELEASE:
        return Role.CLIENT
    is_for_readers = number in METHODS and Role.READER in METHODS[number].roles
    return Role.READER if is_for_readers else Role.ADMIN


def format_needed(number: int, request: Message, checked: v.Checked | None) -> int:
    """The highest format of anything in a call. `checked` is what the method's check gave."""
    if checked:
        return checked.since_format
    later = _LATER_FIELDS.get(type(request), {})
    of_fields = [later.get(field.name, 1) for field, _ in request.ListFields()] if later else []
    return max([METHODS[number].since_format, *of_fields])


def unsupported(feature: str) -> Unsupported:
    return Unsupported(
        f"the {feature} feature starts once every voter supports it; see `fencepost capabilities`"
    )


def _work(request: Message, checked: v.Checked | None) -> int:
    """The most that a call takes to apply or to read, in units of one row read and written."""
    if checked:
        return checked.work
    if isinstance(request, ReadRequest):
        return max(1, len(request.keys))
    if isinstance(request, Renewals):
        return max(1, len(request.guards))
    if isinstance(request, BindRequest):
        return facts.FACT_WORK * (1 + len(request.requires))
    return quotas.COUNT_SLICE_ROWS if isinstance(request, admin.TenantLimits) else 1


def _uses_facts(transition: Transition) -> bool:
    if not transition.steps:
        return not transition.HasField("remove_all")
    return any(step.HasField("oblige") for step in transition.steps)


def _check_holder_settles(transition: Transition) -> None:
    if obligations.needs_reconciler(transition.settle):
        raise PermissionDenied(
            "a client may settle only as APPLIED, with the declaring lease's guard;"
            " the rest is for the reconciler role"
        )
