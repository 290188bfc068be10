from fencepost_proto import admin_pb2 as _admin_pb2
from fencepost_proto import facts_pb2 as _facts_pb2
from fencepost_proto import history_pb2 as _history_pb2
from fencepost_proto import lanes_pb2 as _lanes_pb2
from fencepost_proto import obligations_pb2 as _obligations_pb2
from fencepost_proto import sessions_pb2 as _sessions_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Reason(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    REASON_UNSPECIFIED: _ClassVar[Reason]
    KEY_IS_LEASED: _ClassVar[Reason]
    KEY_IS_IN_GRACE: _ClassVar[Reason]
    GUARD_IS_STALE: _ClassVar[Reason]
    FENCE_DIFFERS: _ClassVar[Reason]
    RECORD_EXISTS: _ClassVar[Reason]
    RECORD_IS_ABSENT: _ClassVar[Reason]
    GENERATION_DIFFERS: _ClassVar[Reason]
    OPERATION_IS_UNBOUND: _ClassVar[Reason]
    PROGRESS_HAS_CHANGED: _ClassVar[Reason]
    KEY_IS_BLOCKED: _ClassVar[Reason]
    OBLIGATION_EXISTS: _ClassVar[Reason]
    OBLIGATION_IS_ABSENT: _ClassVar[Reason]
    OBLIGATION_IS_AMBIGUOUS: _ClassVar[Reason]
    OBLIGATION_HAS_CHANGED: _ClassVar[Reason]
    OBLIGATION_IS_SETTLED: _ClassVar[Reason]
    GUARD_IS_NOT_DECLARER: _ClassVar[Reason]
    DECLARER_MAY_ACT: _ClassVar[Reason]
    REQUEST_WAS_VOIDED: _ClassVar[Reason]
    PARENT_IS_STALE: _ClassVar[Reason]
    PARENT_IS_CHILD: _ClassVar[Reason]
    REVISION_DIFFERS: _ClassVar[Reason]
    CHILD_IS_BLOCKED: _ClassVar[Reason]
    CHILD_DECLARES_IN_TRANSFER: _ClassVar[Reason]
    TOO_MANY_KEYS: _ClassVar[Reason]
    TOO_MANY_RECORD_BYTES: _ClassVar[Reason]
    LEASE_IS_BROKEN: _ClassVar[Reason]
    LEASE_IS_KEPT: _ClassVar[Reason]
    TOO_MANY_KEEPERS: _ClassVar[Reason]
    RECORD_IS_NEWER: _ClassVar[Reason]
    TOO_MANY_FACT_BYTES: _ClassVar[Reason]
    DISK_IS_NEARLY_FULL: _ClassVar[Reason]
    BELOW_LEAST: _ClassVar[Reason]
    ABOVE_MOST: _ClassVar[Reason]
    COUNTER_OVERFLOWS: _ClassVar[Reason]
    RECORD_HAS_PAYLOAD: _ClassVar[Reason]
    VALUE_IS_TAKEN: _ClassVar[Reason]
    POOL_IS_EMPTY: _ClassVar[Reason]
    RECORD_IS_IN_NO_QUEUE: _ClassVar[Reason]
REASON_UNSPECIFIED: Reason
KEY_IS_LEASED: Reason
KEY_IS_IN_GRACE: Reason
GUARD_IS_STALE: Reason
FENCE_DIFFERS: Reason
RECORD_EXISTS: Reason
RECORD_IS_ABSENT: Reason
GENERATION_DIFFERS: Reason
OPERATION_IS_UNBOUND: Reason
PROGRESS_HAS_CHANGED: Reason
KEY_IS_BLOCKED: Reason
OBLIGATION_EXISTS: Reason
OBLIGATION_IS_ABSENT: Reason
OBLIGATION_IS_AMBIGUOUS: Reason
OBLIGATION_HAS_CHANGED: Reason
OBLIGATION_IS_SETTLED: Reason
GUARD_IS_NOT_DECLARER: Reason
DECLARER_MAY_ACT: Reason
REQUEST_WAS_VOIDED: Reason
PARENT_IS_STALE: Reason
PARENT_IS_CHILD: Reason
REVISION_DIFFERS: Reason
CHILD_IS_BLOCKED: Reason
CHILD_DECLARES_IN_TRANSFER: Reason
TOO_MANY_KEYS: Reason
TOO_MANY_RECORD_BYTES: Reason
LEASE_IS_BROKEN: Reason
LEASE_IS_KEPT: Reason
TOO_MANY_KEEPERS: Reason
RECORD_IS_NEWER: Reason
TOO_MANY_FACT_BYTES: Reason
DISK_IS_NEARLY_FULL: Reason
BELOW_LEAST: Reason
ABOVE_MOST: Reason
COUNTER_OVERFLOWS: Reason
RECORD_HAS_PAYLOAD: Reason
VALUE_IS_TAKEN: Reason
POOL_IS_EMPTY: Reason
RECORD_IS_IN_NO_QUEUE: Reason

class Batch(_message.Message):
    __slots__ = ("format", "elapsed_us", "tenants", "reconcilers", "methods", "requests", "time_ms", "callers", "caller_numbers")
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    ELAPSED_US_FIELD_NUMBER: _ClassVar[int]
    TENANTS_FIELD_NUMBER: _ClassVar[int]
    RECONCILERS_FIELD_NUMBER: _ClassVar[int]
    METHODS_FIELD_NUMBER: _ClassVar[int]
    REQUESTS_FIELD_NUMBER: _ClassVar[int]
    TIME_MS_FIELD_NUMBER: _ClassVar[int]
    CALLERS_FIELD_NUMBER: _ClassVar[int]
    CALLER_NUMBERS_FIELD_NUMBER: _ClassVar[int]
    format: int
    elapsed_us: int
    tenants: _containers.RepeatedScalarFieldContainer[str]
    reconcilers: _containers.RepeatedScalarFieldContainer[bool]
    methods: _containers.RepeatedScalarFieldContainer[_lanes_pb2.Method]
    requests: _containers.RepeatedScalarFieldContainer[bytes]
    time_ms: int
    callers: _containers.RepeatedScalarFieldContainer[str]
    caller_numbers: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, format: _Optional[int] = ..., elapsed_us: _Optional[int] = ..., tenants: _Optional[_Iterable[str]] = ..., reconcilers: _Optional[_Iterable[bool]] = ..., methods: _Optional[_Iterable[_Union[_lanes_pb2.Method, str]]] = ..., requests: _Optional[_Iterable[bytes]] = ..., time_ms: _Optional[int] = ..., callers: _Optional[_Iterable[str]] = ..., caller_numbers: _Optional[_Iterable[int]] = ...) -> None: ...

class Activation(_message.Message):
    __slots__ = ("format", "features", "profile", "history_bytes")
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    HISTORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    format: int
    features: _containers.RepeatedScalarFieldContainer[str]
    profile: _history_pb2.Profile
    history_bytes: int
    def __init__(self, format: _Optional[int] = ..., features: _Optional[_Iterable[str]] = ..., profile: _Optional[_Union[_history_pb2.Profile, _Mapping]] = ..., history_bytes: _Optional[int] = ...) -> None: ...

class ShortOfRoom(_message.Message):
    __slots__ = ("voters",)
    VOTERS_FIELD_NUMBER: _ClassVar[int]
    voters: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, voters: _Optional[_Iterable[str]] = ...) -> None: ...

class Expiry(_message.Message):
    __slots__ = ("paths", "ended_parent")
    PATHS_FIELD_NUMBER: _ClassVar[int]
    ENDED_PARENT_FIELD_NUMBER: _ClassVar[int]
    paths: _containers.RepeatedScalarFieldContainer[str]
    ended_parent: str
    def __init__(self, paths: _Optional[_Iterable[str]] = ..., ended_parent: _Optional[str] = ...) -> None: ...

class Head(_message.Message):
    __slots__ = ("index", "term", "now_us", "revision", "format", "features", "membership", "lifecycle", "v1", "event_bytes", "event_revision", "grace_until_us", "blocking_obligations", "revoked", "fact_bytes", "fact_quotas", "cluster", "lineage", "usages", "ended_parents", "short_of_room", "backed_up_at", "event_limit", "events_dropped_through")
    class FactBytesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    class FactQuotasEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    INDEX_FIELD_NUMBER: _ClassVar[int]
    TERM_FIELD_NUMBER: _ClassVar[int]
    NOW_US_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    MEMBERSHIP_FIELD_NUMBER: _ClassVar[int]
    LIFECYCLE_FIELD_NUMBER: _ClassVar[int]
    V1_FIELD_NUMBER: _ClassVar[int]
    EVENT_BYTES_FIELD_NUMBER: _ClassVar[int]
    EVENT_REVISION_FIELD_NUMBER: _ClassVar[int]
    GRACE_UNTIL_US_FIELD_NUMBER: _ClassVar[int]
    BLOCKING_OBLIGATIONS_FIELD_NUMBER: _ClassVar[int]
    REVOKED_FIELD_NUMBER: _ClassVar[int]
    FACT_BYTES_FIELD_NUMBER: _ClassVar[int]
    FACT_QUOTAS_FIELD_NUMBER: _ClassVar[int]
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    LINEAGE_FIELD_NUMBER: _ClassVar[int]
    USAGES_FIELD_NUMBER: _ClassVar[int]
    ENDED_PARENTS_FIELD_NUMBER: _ClassVar[int]
    SHORT_OF_ROOM_FIELD_NUMBER: _ClassVar[int]
    BACKED_UP_AT_FIELD_NUMBER: _ClassVar[int]
    EVENT_LIMIT_FIELD_NUMBER: _ClassVar[int]
    EVENTS_DROPPED_THROUGH_FIELD_NUMBER: _ClassVar[int]
    index: int
    term: int
    now_us: int
    revision: int
    format: int
    features: _containers.RepeatedScalarFieldContainer[str]
    membership: _admin_pb2.Membership
    lifecycle: Lifecycle
    v1: Ledger
    event_bytes: int
    event_revision: int
    grace_until_us: int
    blocking_obligations: int
    revoked: _containers.RepeatedScalarFieldContainer[str]
    fact_bytes: _containers.ScalarMap[str, int]
    fact_quotas: _containers.ScalarMap[str, int]
    cluster: str
    lineage: int
    usages: _containers.RepeatedCompositeFieldContainer[Usage]
    ended_parents: int
    short_of_room: _containers.RepeatedScalarFieldContainer[str]
    backed_up_at: int
    event_limit: int
    events_dropped_through: int
    def __init__(self, index: _Optional[int] = ..., term: _Optional[int] = ..., now_us: _Optional[int] = ..., revision: _Optional[int] = ..., format: _Optional[int] = ..., features: _Optional[_Iterable[str]] = ..., membership: _Optional[_Union[_admin_pb2.Membership, _Mapping]] = ..., lifecycle: _Optional[_Union[Lifecycle, _Mapping]] = ..., v1: _Optional[_Union[Ledger, _Mapping]] = ..., event_bytes: _Optional[int] = ..., event_revision: _Optional[int] = ..., grace_until_us: _Optional[int] = ..., blocking_obligations: _Optional[int] = ..., revoked: _Optional[_Iterable[str]] = ..., fact_bytes: _Optional[_Mapping[str, int]] = ..., fact_quotas: _Optional[_Mapping[str, int]] = ..., cluster: _Optional[str] = ..., lineage: _Optional[int] = ..., usages: _Optional[_Iterable[_Union[Usage, _Mapping]]] = ..., ended_parents: _Optional[int] = ..., short_of_room: _Optional[_Iterable[str]] = ..., backed_up_at: _Optional[int] = ..., event_limit: _Optional[int] = ..., events_dropped_through: _Optional[int] = ...) -> None: ...

class Usage(_message.Message):
    __slots__ = ("quota", "counted_through")
    QUOTA_FIELD_NUMBER: _ClassVar[int]
    COUNTED_THROUGH_FIELD_NUMBER: _ClassVar[int]
    quota: _admin_pb2.TenantQuota
    counted_through: str
    def __init__(self, quota: _Optional[_Union[_admin_pb2.TenantQuota, _Mapping]] = ..., counted_through: _Optional[str] = ...) -> None: ...

class Ledger(_message.Message):
    __slots__ = ("epoch", "capacity", "entries", "last_bound_us", "share", "by_tenant", "spent", "extra_bytes")
    class ByTenantEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    CAPACITY_FIELD_NUMBER: _ClassVar[int]
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    LAST_BOUND_US_FIELD_NUMBER: _ClassVar[int]
    SHARE_FIELD_NUMBER: _ClassVar[int]
    BY_TENANT_FIELD_NUMBER: _ClassVar[int]
    SPENT_FIELD_NUMBER: _ClassVar[int]
    EXTRA_BYTES_FIELD_NUMBER: _ClassVar[int]
    epoch: int
    capacity: int
    entries: int
    last_bound_us: int
    share: int
    by_tenant: _containers.ScalarMap[str, int]
    spent: _containers.RepeatedScalarFieldContainer[str]
    extra_bytes: int
    def __init__(self, epoch: _Optional[int] = ..., capacity: _Optional[int] = ..., entries: _Optional[int] = ..., last_bound_us: _Optional[int] = ..., share: _Optional[int] = ..., by_tenant: _Optional[_Mapping[str, int]] = ..., spent: _Optional[_Iterable[str]] = ..., extra_bytes: _Optional[int] = ...) -> None: ...

class Lifecycle(_message.Message):
    __slots__ = ("generation", "profile", "limits", "active", "replay", "retired_through", "reclaim_remaining", "ever_bound", "reclaimed", "history_bytes")
    GENERATION_FIELD_NUMBER: _ClassVar[int]
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    ACTIVE_FIELD_NUMBER: _ClassVar[int]
    REPLAY_FIELD_NUMBER: _ClassVar[int]
    RETIRED_THROUGH_FIELD_NUMBER: _ClassVar[int]
    RECLAIM_REMAINING_FIELD_NUMBER: _ClassVar[int]
    EVER_BOUND_FIELD_NUMBER: _ClassVar[int]
    RECLAIMED_FIELD_NUMBER: _ClassVar[int]
    HISTORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    generation: int
    profile: _history_pb2.Profile
    limits: _history_pb2.Profile
    active: Ledger
    replay: _containers.RepeatedCompositeFieldContainer[Ledger]
    retired_through: int
    reclaim_remaining: int
    ever_bound: int
    reclaimed: int
    history_bytes: int
    def __init__(self, generation: _Optional[int] = ..., profile: _Optional[_Union[_history_pb2.Profile, _Mapping]] = ..., limits: _Optional[_Union[_history_pb2.Profile, _Mapping]] = ..., active: _Optional[_Union[Ledger, _Mapping]] = ..., replay: _Optional[_Iterable[_Union[Ledger, _Mapping]]] = ..., retired_through: _Optional[int] = ..., reclaim_remaining: _Optional[int] = ..., ever_bound: _Optional[int] = ..., reclaimed: _Optional[int] = ..., history_bytes: _Optional[int] = ...) -> None: ...

class Session(_message.Message):
    __slots__ = ("record", "record_expires_us", "payload_apart", "owner", "fence", "lease_expires_us", "parent_path", "parent_first_fence", "first_fence", "has_children", "apart_bytes", "keepers", "child_keepers", "is_broken", "longest_ttl_ms", "is_indexed", "timer", "is_a_takers", "broken_by")
    RECORD_FIELD_NUMBER: _ClassVar[int]
    RECORD_EXPIRES_US_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_APART_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    FENCE_FIELD_NUMBER: _ClassVar[int]
    LEASE_EXPIRES_US_FIELD_NUMBER: _ClassVar[int]
    PARENT_PATH_FIELD_NUMBER: _ClassVar[int]
    PARENT_FIRST_FENCE_FIELD_NUMBER: _ClassVar[int]
    FIRST_FENCE_FIELD_NUMBER: _ClassVar[int]
    HAS_CHILDREN_FIELD_NUMBER: _ClassVar[int]
    APART_BYTES_FIELD_NUMBER: _ClassVar[int]
    KEEPERS_FIELD_NUMBER: _ClassVar[int]
    CHILD_KEEPERS_FIELD_NUMBER: _ClassVar[int]
    IS_BROKEN_FIELD_NUMBER: _ClassVar[int]
    LONGEST_TTL_MS_FIELD_NUMBER: _ClassVar[int]
    IS_INDEXED_FIELD_NUMBER: _ClassVar[int]
    TIMER_FIELD_NUMBER: _ClassVar[int]
    IS_A_TAKERS_FIELD_NUMBER: _ClassVar[int]
    BROKEN_BY_FIELD_NUMBER: _ClassVar[int]
    record: _sessions_pb2.Record
    record_expires_us: int
    payload_apart: bool
    owner: str
    fence: int
    lease_expires_us: int
    parent_path: str
    parent_first_fence: int
    first_fence: int
    has_children: bool
    apart_bytes: int
    keepers: _containers.RepeatedCompositeFieldContainer[Keeper]
    child_keepers: _containers.RepeatedCompositeFieldContainer[Keeper]
    is_broken: bool
    longest_ttl_ms: int
    is_indexed: bool
    timer: Timer
    is_a_takers: bool
    broken_by: str
    def __init__(self, record: _Optional[_Union[_sessions_pb2.Record, _Mapping]] = ..., record_expires_us: _Optional[int] = ..., payload_apart: bool = ..., owner: _Optional[str] = ..., fence: _Optional[int] = ..., lease_expires_us: _Optional[int] = ..., parent_path: _Optional[str] = ..., parent_first_fence: _Optional[int] = ..., first_fence: _Optional[int] = ..., has_children: bool = ..., apart_bytes: _Optional[int] = ..., keepers: _Optional[_Iterable[_Union[Keeper, _Mapping]]] = ..., child_keepers: _Optional[_Iterable[_Union[Keeper, _Mapping]]] = ..., is_broken: bool = ..., longest_ttl_ms: _Optional[int] = ..., is_indexed: bool = ..., timer: _Optional[_Union[Timer, _Mapping]] = ..., is_a_takers: bool = ..., broken_by: _Optional[str] = ...) -> None: ...

class Timer(_message.Message):
    __slots__ = ("queue", "due_us", "revision", "attempts")
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    DUE_US_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    queue: str
    due_us: int
    revision: int
    attempts: int
    def __init__(self, queue: _Optional[str] = ..., due_us: _Optional[int] = ..., revision: _Optional[int] = ..., attempts: _Optional[int] = ...) -> None: ...

class QueueCounts(_message.Message):
    __slots__ = ("records", "taken")
    RECORDS_FIELD_NUMBER: _ClassVar[int]
    TAKEN_FIELD_NUMBER: _ClassVar[int]
    records: int
    taken: int
    def __init__(self, records: _Optional[int] = ..., taken: _Optional[int] = ...) -> None: ...

class Claim(_message.Message):
    __slots__ = ("key",)
    KEY_FIELD_NUMBER: _ClassVar[int]
    key: str
    def __init__(self, key: _Optional[str] = ...) -> None: ...

class Pool(_message.Message):
    __slots__ = ("mark", "front", "back")
    MARK_FIELD_NUMBER: _ClassVar[int]
    FRONT_FIELD_NUMBER: _ClassVar[int]
    BACK_FIELD_NUMBER: _ClassVar[int]
    mark: int
    front: int
    back: int
    def __init__(self, mark: _Optional[int] = ..., front: _Optional[int] = ..., back: _Optional[int] = ...) -> None: ...

class Number(_message.Message):
    __slots__ = ("value",)
    VALUE_FIELD_NUMBER: _ClassVar[int]
    value: int
    def __init__(self, value: _Optional[int] = ...) -> None: ...

class Bits(_message.Message):
    __slots__ = ("little_endian",)
    LITTLE_ENDIAN_FIELD_NUMBER: _ClassVar[int]
    little_endian: bytes
    def __init__(self, little_endian: _Optional[bytes] = ...) -> None: ...

class Keeper(_message.Message):
    __slots__ = ("id", "fence", "until_us", "children")
    ID_FIELD_NUMBER: _ClassVar[int]
    FENCE_FIELD_NUMBER: _ClassVar[int]
    UNTIL_US_FIELD_NUMBER: _ClassVar[int]
    CHILDREN_FIELD_NUMBER: _ClassVar[int]
    id: int
    fence: int
    until_us: int
    children: int
    def __init__(self, id: _Optional[int] = ..., fence: _Optional[int] = ..., until_us: _Optional[int] = ..., children: _Optional[int] = ...) -> None: ...

class Mark(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class EndedParent(_message.Message):
    __slots__ = ("cleaned_through", "owner", "fence")
    CLEANED_THROUGH_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    FENCE_FIELD_NUMBER: _ClassVar[int]
    cleaned_through: str
    owner: str
    fence: int
    def __init__(self, cleaned_through: _Optional[str] = ..., owner: _Optional[str] = ..., fence: _Optional[int] = ...) -> None: ...

class Payload(_message.Message):
    __slots__ = ("data",)
    DATA_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    def __init__(self, data: _Optional[bytes] = ...) -> None: ...

class V1Receipt(_message.Message):
    __slots__ = ("body_digest", "outcome")
    BODY_DIGEST_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    body_digest: bytes
    outcome: bytes
    def __init__(self, body_digest: _Optional[bytes] = ..., outcome: _Optional[bytes] = ...) -> None: ...

class Rejection(_message.Message):
    __slots__ = ("step", "never_ran", "owner", "fence", "time_left_ms", "obligation", "key", "reason", "number")
    STEP_FIELD_NUMBER: _ClassVar[int]
    NEVER_RAN_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    FENCE_FIELD_NUMBER: _ClassVar[int]
    TIME_LEFT_MS_FIELD_NUMBER: _ClassVar[int]
    OBLIGATION_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    step: int
    never_ran: bool
    owner: str
    fence: int
    time_left_ms: int
    obligation: _obligations_pb2.Obligation
    key: str
    reason: Reason
    number: int
    def __init__(self, step: _Optional[int] = ..., never_ran: bool = ..., owner: _Optional[str] = ..., fence: _Optional[int] = ..., time_left_ms: _Optional[int] = ..., obligation: _Optional[_Union[_obligations_pb2.Obligation, _Mapping]] = ..., key: _Optional[str] = ..., reason: _Optional[_Union[Reason, str]] = ..., number: _Optional[int] = ...) -> None: ...

class RejectedOutcome(_message.Message):
    __slots__ = ("rejection",)
    REJECTION_FIELD_NUMBER: _ClassVar[int]
    rejection: Rejection
    def __init__(self, rejection: _Optional[_Union[Rejection, _Mapping]] = ...) -> None: ...

class EventBlock(_message.Message):
    __slots__ = ("previous_revision", "position", "kinds", "paths", "revisions", "records", "time_ms", "callers", "caller_numbers")
    PREVIOUS_REVISION_FIELD_NUMBER: _ClassVar[int]
    POSITION_FIELD_NUMBER: _ClassVar[int]
    KINDS_FIELD_NUMBER: _ClassVar[int]
    PATHS_FIELD_NUMBER: _ClassVar[int]
    REVISIONS_FIELD_NUMBER: _ClassVar[int]
    RECORDS_FIELD_NUMBER: _ClassVar[int]
    TIME_MS_FIELD_NUMBER: _ClassVar[int]
    CALLERS_FIELD_NUMBER: _ClassVar[int]
    CALLER_NUMBERS_FIELD_NUMBER: _ClassVar[int]
    previous_revision: int
    position: int
    kinds: _containers.RepeatedScalarFieldContainer[_sessions_pb2.Event.Kind]
    paths: _containers.RepeatedScalarFieldContainer[str]
    revisions: _containers.RepeatedScalarFieldContainer[int]
    records: _containers.RepeatedScalarFieldContainer[bytes]
    time_ms: int
    callers: _containers.RepeatedScalarFieldContainer[str]
    caller_numbers: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, previous_revision: _Optional[int] = ..., position: _Optional[int] = ..., kinds: _Optional[_Iterable[_Union[_sessions_pb2.Event.Kind, str]]] = ..., paths: _Optional[_Iterable[str]] = ..., revisions: _Optional[_Iterable[int]] = ..., records: _Optional[_Iterable[bytes]] = ..., time_ms: _Optional[int] = ..., callers: _Optional[_Iterable[str]] = ..., caller_numbers: _Optional[_Iterable[int]] = ...) -> None: ...

class StoredFact(_message.Message):
    __slots__ = ("fact", "attempt")
    FACT_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    fact: _facts_pb2.Fact
    attempt: bytes
    def __init__(self, fact: _Optional[_Union[_facts_pb2.Fact, _Mapping]] = ..., attempt: _Optional[bytes] = ...) -> None: ...

class Enlistment(_message.Message):
    __slots__ = ("ballot", "id")
    BALLOT_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    ballot: int
    id: str
    def __init__(self, ballot: _Optional[int] = ..., id: _Optional[str] = ...) -> None: ...

class Seat(_message.Message):
    __slots__ = ("cluster", "lineage", "id", "name", "incarnations", "term", "vote", "first_index", "serial", "peer_addresses", "superseded_by", "has_committed")
    class IncarnationsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bytes
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    class PeerAddressesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    LINEAGE_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    INCARNATIONS_FIELD_NUMBER: _ClassVar[int]
    TERM_FIELD_NUMBER: _ClassVar[int]
    VOTE_FIELD_NUMBER: _ClassVar[int]
    FIRST_INDEX_FIELD_NUMBER: _ClassVar[int]
    SERIAL_FIELD_NUMBER: _ClassVar[int]
    PEER_ADDRESSES_FIELD_NUMBER: _ClassVar[int]
    SUPERSEDED_BY_FIELD_NUMBER: _ClassVar[int]
    HAS_COMMITTED_FIELD_NUMBER: _ClassVar[int]
    cluster: str
    lineage: int
    id: str
    name: str
    incarnations: _containers.ScalarMap[str, bytes]
    term: int
    vote: str
    first_index: int
    serial: int
    peer_addresses: _containers.ScalarMap[str, str]
    superseded_by: int
    has_committed: bool
    def __init__(self, cluster: _Optional[str] = ..., lineage: _Optional[int] = ..., id: _Optional[str] = ..., name: _Optional[str] = ..., incarnations: _Optional[_Mapping[str, bytes]] = ..., term: _Optional[int] = ..., vote: _Optional[str] = ..., first_index: _Optional[int] = ..., serial: _Optional[int] = ..., peer_addresses: _Optional[_Mapping[str, str]] = ..., superseded_by: _Optional[int] = ..., has_committed: bool = ...) -> None: ...
