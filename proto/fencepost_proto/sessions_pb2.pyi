from fencepost_proto import errors_pb2 as _errors_pb2
from fencepost_proto import history_pb2 as _history_pb2
from fencepost_proto import transitions_pb2 as _transitions_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Key(_message.Message):
    __slots__ = ("key",)
    KEY_FIELD_NUMBER: _ClassVar[int]
    key: str
    def __init__(self, key: _Optional[str] = ...) -> None: ...

class Record(_message.Message):
    __slots__ = ("key", "payload", "generation", "fence", "owner", "revision", "ephemeral", "time_left_ms", "unique", "tags", "value", "due", "attempts")
    KEY_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    GENERATION_FIELD_NUMBER: _ClassVar[int]
    FENCE_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    EPHEMERAL_FIELD_NUMBER: _ClassVar[int]
    TIME_LEFT_MS_FIELD_NUMBER: _ClassVar[int]
    UNIQUE_FIELD_NUMBER: _ClassVar[int]
    TAGS_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    DUE_FIELD_NUMBER: _ClassVar[int]
    ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    key: str
    payload: bytes
    generation: int
    fence: int
    owner: str
    revision: int
    ephemeral: bool
    time_left_ms: int
    unique: _containers.RepeatedCompositeFieldContainer[_transitions_pb2.Attribute]
    tags: _containers.RepeatedCompositeFieldContainer[_transitions_pb2.Attribute]
    value: int
    due: _transitions_pb2.Due
    attempts: int
    def __init__(self, key: _Optional[str] = ..., payload: _Optional[bytes] = ..., generation: _Optional[int] = ..., fence: _Optional[int] = ..., owner: _Optional[str] = ..., revision: _Optional[int] = ..., ephemeral: bool = ..., time_left_ms: _Optional[int] = ..., unique: _Optional[_Iterable[_Union[_transitions_pb2.Attribute, _Mapping]]] = ..., tags: _Optional[_Iterable[_Union[_transitions_pb2.Attribute, _Mapping]]] = ..., value: _Optional[int] = ..., due: _Optional[_Union[_transitions_pb2.Due, _Mapping]] = ..., attempts: _Optional[int] = ...) -> None: ...

class ReadRequest(_message.Message):
    __slots__ = ("keys", "revisions")
    KEYS_FIELD_NUMBER: _ClassVar[int]
    REVISIONS_FIELD_NUMBER: _ClassVar[int]
    keys: _containers.RepeatedScalarFieldContainer[str]
    revisions: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, keys: _Optional[_Iterable[str]] = ..., revisions: _Optional[_Iterable[int]] = ...) -> None: ...

class ReadReply(_message.Message):
    __slots__ = ("error", "revisions", "records")
    ERROR_FIELD_NUMBER: _ClassVar[int]
    REVISIONS_FIELD_NUMBER: _ClassVar[int]
    RECORDS_FIELD_NUMBER: _ClassVar[int]
    error: _errors_pb2.Error
    revisions: _containers.RepeatedScalarFieldContainer[int]
    records: _containers.RepeatedCompositeFieldContainer[Record]
    def __init__(self, error: _Optional[_Union[_errors_pb2.Error, _Mapping]] = ..., revisions: _Optional[_Iterable[int]] = ..., records: _Optional[_Iterable[_Union[Record, _Mapping]]] = ...) -> None: ...

class TakeRequest(_message.Message):
    __slots__ = ("queue", "owner", "ttl_ms", "keeper", "wait_ms", "ticket", "taker", "leave", "key")
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    TTL_MS_FIELD_NUMBER: _ClassVar[int]
    KEEPER_FIELD_NUMBER: _ClassVar[int]
    WAIT_MS_FIELD_NUMBER: _ClassVar[int]
    TICKET_FIELD_NUMBER: _ClassVar[int]
    TAKER_FIELD_NUMBER: _ClassVar[int]
    LEAVE_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    queue: str
    owner: str
    ttl_ms: int
    keeper: int
    wait_ms: int
    ticket: int
    taker: int
    leave: bool
    key: str
    def __init__(self, queue: _Optional[str] = ..., owner: _Optional[str] = ..., ttl_ms: _Optional[int] = ..., keeper: _Optional[int] = ..., wait_ms: _Optional[int] = ..., ticket: _Optional[int] = ..., taker: _Optional[int] = ..., leave: bool = ..., key: _Optional[str] = ...) -> None: ...

class Job(_message.Message):
    __slots__ = ("error", "record", "fence", "ticket")
    ERROR_FIELD_NUMBER: _ClassVar[int]
    RECORD_FIELD_NUMBER: _ClassVar[int]
    FENCE_FIELD_NUMBER: _ClassVar[int]
    TICKET_FIELD_NUMBER: _ClassVar[int]
    error: _errors_pb2.Error
    record: Record
    fence: int
    ticket: int
    def __init__(self, error: _Optional[_Union[_errors_pb2.Error, _Mapping]] = ..., record: _Optional[_Union[Record, _Mapping]] = ..., fence: _Optional[int] = ..., ticket: _Optional[int] = ...) -> None: ...

class QueueQuery(_message.Message):
    __slots__ = ("queue", "after")
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    queue: str
    after: str
    def __init__(self, queue: _Optional[str] = ..., after: _Optional[str] = ...) -> None: ...

class Queue(_message.Message):
    __slots__ = ("name", "records", "taken", "due", "late_by_ms")
    NAME_FIELD_NUMBER: _ClassVar[int]
    RECORDS_FIELD_NUMBER: _ClassVar[int]
    TAKEN_FIELD_NUMBER: _ClassVar[int]
    DUE_FIELD_NUMBER: _ClassVar[int]
    LATE_BY_MS_FIELD_NUMBER: _ClassVar[int]
    name: str
    records: int
    taken: int
    due: int
    late_by_ms: int
    def __init__(self, name: _Optional[str] = ..., records: _Optional[int] = ..., taken: _Optional[int] = ..., due: _Optional[int] = ..., late_by_ms: _Optional[int] = ...) -> None: ...

class QueuePage(_message.Message):
    __slots__ = ("error", "queues", "resume_after")
    ERROR_FIELD_NUMBER: _ClassVar[int]
    QUEUES_FIELD_NUMBER: _ClassVar[int]
    RESUME_AFTER_FIELD_NUMBER: _ClassVar[int]
    error: _errors_pb2.Error
    queues: _containers.RepeatedCompositeFieldContainer[Queue]
    resume_after: str
    def __init__(self, error: _Optional[_Union[_errors_pb2.Error, _Mapping]] = ..., queues: _Optional[_Iterable[_Union[Queue, _Mapping]]] = ..., resume_after: _Optional[str] = ...) -> None: ...

class RecordReply(_message.Message):
    __slots__ = ("error", "record")
    ERROR_FIELD_NUMBER: _ClassVar[int]
    RECORD_FIELD_NUMBER: _ClassVar[int]
    error: _errors_pb2.Error
    record: Record
    def __init__(self, error: _Optional[_Union[_errors_pb2.Error, _Mapping]] = ..., record: _Optional[_Union[Record, _Mapping]] = ...) -> None: ...

class KeepAliveRequest(_message.Message):
    __slots__ = ("guard", "ttl_ms")
    GUARD_FIELD_NUMBER: _ClassVar[int]
    TTL_MS_FIELD_NUMBER: _ClassVar[int]
    guard: _transitions_pb2.Guard
    ttl_ms: int
    def __init__(self, guard: _Optional[_Union[_transitions_pb2.Guard, _Mapping]] = ..., ttl_ms: _Optional[int] = ...) -> None: ...

class Renewals(_message.Message):
    __slots__ = ("guards", "ttl_ms", "keeper")
    GUARDS_FIELD_NUMBER: _ClassVar[int]
    TTL_MS_FIELD_NUMBER: _ClassVar[int]
    KEEPER_FIELD_NUMBER: _ClassVar[int]
    guards: _containers.RepeatedCompositeFieldContainer[_transitions_pb2.Guard]
    ttl_ms: int
    keeper: int
    def __init__(self, guards: _Optional[_Iterable[_Union[_transitions_pb2.Guard, _Mapping]]] = ..., ttl_ms: _Optional[int] = ..., keeper: _Optional[int] = ...) -> None: ...

class Renewed(_message.Message):
    __slots__ = ("error", "stale")
    ERROR_FIELD_NUMBER: _ClassVar[int]
    STALE_FIELD_NUMBER: _ClassVar[int]
    error: _errors_pb2.Error
    stale: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, error: _Optional[_Union[_errors_pb2.Error, _Mapping]] = ..., stale: _Optional[_Iterable[int]] = ...) -> None: ...

class LeaseReply(_message.Message):
    __slots__ = ("error", "owner", "fence", "time_left_ms", "parent", "key")
    ERROR_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    FENCE_FIELD_NUMBER: _ClassVar[int]
    TIME_LEFT_MS_FIELD_NUMBER: _ClassVar[int]
    PARENT_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    error: _errors_pb2.Error
    owner: str
    fence: int
    time_left_ms: int
    parent: _transitions_pb2.Guard
    key: str
    def __init__(self, error: _Optional[_Union[_errors_pb2.Error, _Mapping]] = ..., owner: _Optional[str] = ..., fence: _Optional[int] = ..., time_left_ms: _Optional[int] = ..., parent: _Optional[_Union[_transitions_pb2.Guard, _Mapping]] = ..., key: _Optional[str] = ...) -> None: ...

class Folder(_message.Message):
    __slots__ = ("error", "entries", "resume_after")
    class Entry(_message.Message):
        __slots__ = ("key", "is_folder", "record", "lease")
        KEY_FIELD_NUMBER: _ClassVar[int]
        IS_FOLDER_FIELD_NUMBER: _ClassVar[int]
        RECORD_FIELD_NUMBER: _ClassVar[int]
        LEASE_FIELD_NUMBER: _ClassVar[int]
        key: str
        is_folder: bool
        record: Record
        lease: LeaseReply
        def __init__(self, key: _Optional[str] = ..., is_folder: bool = ..., record: _Optional[_Union[Record, _Mapping]] = ..., lease: _Optional[_Union[LeaseReply, _Mapping]] = ...) -> None: ...
    ERROR_FIELD_NUMBER: _ClassVar[int]
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    RESUME_AFTER_FIELD_NUMBER: _ClassVar[int]
    error: _errors_pb2.Error
    entries: _containers.RepeatedCompositeFieldContainer[Folder.Entry]
    resume_after: str
    def __init__(self, error: _Optional[_Union[_errors_pb2.Error, _Mapping]] = ..., entries: _Optional[_Iterable[_Union[Folder.Entry, _Mapping]]] = ..., resume_after: _Optional[str] = ...) -> None: ...

class Waiters(_message.Message):
    __slots__ = ("error", "owners", "count")
    ERROR_FIELD_NUMBER: _ClassVar[int]
    OWNERS_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    error: _errors_pb2.Error
    owners: _containers.RepeatedScalarFieldContainer[str]
    count: int
    def __init__(self, error: _Optional[_Union[_errors_pb2.Error, _Mapping]] = ..., owners: _Optional[_Iterable[str]] = ..., count: _Optional[int] = ...) -> None: ...

class TrafficRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Traffic(_message.Message):
    __slots__ = ("error", "is_measured", "tenants", "callers", "prefixes", "lines")
    class Figure(_message.Message):
        __slots__ = ("tenant", "name", "value")
        TENANT_FIELD_NUMBER: _ClassVar[int]
        NAME_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        tenant: str
        name: str
        value: float
        def __init__(self, tenant: _Optional[str] = ..., name: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    ERROR_FIELD_NUMBER: _ClassVar[int]
    IS_MEASURED_FIELD_NUMBER: _ClassVar[int]
    TENANTS_FIELD_NUMBER: _ClassVar[int]
    CALLERS_FIELD_NUMBER: _ClassVar[int]
    PREFIXES_FIELD_NUMBER: _ClassVar[int]
    LINES_FIELD_NUMBER: _ClassVar[int]
    error: _errors_pb2.Error
    is_measured: bool
    tenants: _containers.RepeatedCompositeFieldContainer[Traffic.Figure]
    callers: _containers.RepeatedCompositeFieldContainer[Traffic.Figure]
    prefixes: _containers.RepeatedCompositeFieldContainer[Traffic.Figure]
    lines: _containers.RepeatedCompositeFieldContainer[Traffic.Figure]
    def __init__(self, error: _Optional[_Union[_errors_pb2.Error, _Mapping]] = ..., is_measured: bool = ..., tenants: _Optional[_Iterable[_Union[Traffic.Figure, _Mapping]]] = ..., callers: _Optional[_Iterable[_Union[Traffic.Figure, _Mapping]]] = ..., prefixes: _Optional[_Iterable[_Union[Traffic.Figure, _Mapping]]] = ..., lines: _Optional[_Iterable[_Union[Traffic.Figure, _Mapping]]] = ...) -> None: ...

class LeaseQuery(_message.Message):
    __slots__ = ("prefix", "after", "owner", "under")
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    UNDER_FIELD_NUMBER: _ClassVar[int]
    prefix: str
    after: str
    owner: str
    under: str
    def __init__(self, prefix: _Optional[str] = ..., after: _Optional[str] = ..., owner: _Optional[str] = ..., under: _Optional[str] = ...) -> None: ...

class LeasePage(_message.Message):
    __slots__ = ("error", "leases", "resume_after", "revision")
    ERROR_FIELD_NUMBER: _ClassVar[int]
    LEASES_FIELD_NUMBER: _ClassVar[int]
    RESUME_AFTER_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    error: _errors_pb2.Error
    leases: _containers.RepeatedCompositeFieldContainer[LeaseReply]
    resume_after: str
    revision: int
    def __init__(self, error: _Optional[_Union[_errors_pb2.Error, _Mapping]] = ..., leases: _Optional[_Iterable[_Union[LeaseReply, _Mapping]]] = ..., resume_after: _Optional[str] = ..., revision: _Optional[int] = ...) -> None: ...

class TurnRequest(_message.Message):
    __slots__ = ("key", "slots", "owner", "ticket", "leave", "patient")
    KEY_FIELD_NUMBER: _ClassVar[int]
    SLOTS_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    TICKET_FIELD_NUMBER: _ClassVar[int]
    LEAVE_FIELD_NUMBER: _ClassVar[int]
    PATIENT_FIELD_NUMBER: _ClassVar[int]
    key: str
    slots: int
    owner: str
    ticket: int
    leave: bool
    patient: bool
    def __init__(self, key: _Optional[str] = ..., slots: _Optional[int] = ..., owner: _Optional[str] = ..., ticket: _Optional[int] = ..., leave: bool = ..., patient: bool = ...) -> None: ...

class Turn(_message.Message):
    __slots__ = ("error", "granted", "obstacle", "ticket", "key")
    ERROR_FIELD_NUMBER: _ClassVar[int]
    GRANTED_FIELD_NUMBER: _ClassVar[int]
    OBSTACLE_FIELD_NUMBER: _ClassVar[int]
    TICKET_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    error: _errors_pb2.Error
    granted: bool
    obstacle: _errors_pb2.Error
    ticket: int
    key: str
    def __init__(self, error: _Optional[_Union[_errors_pb2.Error, _Mapping]] = ..., granted: bool = ..., obstacle: _Optional[_Union[_errors_pb2.Error, _Mapping]] = ..., ticket: _Optional[int] = ..., key: _Optional[str] = ...) -> None: ...

class ListRequest(_message.Message):
    __slots__ = ("prefix", "after", "owner", "tag", "limit")
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    TAG_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    prefix: str
    after: str
    owner: str
    tag: _transitions_pb2.Attribute
    limit: int
    def __init__(self, prefix: _Optional[str] = ..., after: _Optional[str] = ..., owner: _Optional[str] = ..., tag: _Optional[_Union[_transitions_pb2.Attribute, _Mapping]] = ..., limit: _Optional[int] = ...) -> None: ...

class CountPage(_message.Message):
    __slots__ = ("error", "count", "resume_after")
    ERROR_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    RESUME_AFTER_FIELD_NUMBER: _ClassVar[int]
    error: _errors_pb2.Error
    count: int
    resume_after: str
    def __init__(self, error: _Optional[_Union[_errors_pb2.Error, _Mapping]] = ..., count: _Optional[int] = ..., resume_after: _Optional[str] = ...) -> None: ...

class RecordPage(_message.Message):
    __slots__ = ("error", "records", "resume_after", "revision")
    ERROR_FIELD_NUMBER: _ClassVar[int]
    RECORDS_FIELD_NUMBER: _ClassVar[int]
    RESUME_AFTER_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    error: _errors_pb2.Error
    records: _containers.RepeatedCompositeFieldContainer[Record]
    resume_after: str
    revision: int
    def __init__(self, error: _Optional[_Union[_errors_pb2.Error, _Mapping]] = ..., records: _Optional[_Iterable[_Union[Record, _Mapping]]] = ..., resume_after: _Optional[str] = ..., revision: _Optional[int] = ...) -> None: ...

class WatchRequest(_message.Message):
    __slots__ = ("prefix", "after", "leases", "exact")
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    LEASES_FIELD_NUMBER: _ClassVar[int]
    EXACT_FIELD_NUMBER: _ClassVar[int]
    prefix: str
    after: int
    leases: bool
    exact: bool
    def __init__(self, prefix: _Optional[str] = ..., after: _Optional[int] = ..., leases: bool = ..., exact: bool = ...) -> None: ...

class Event(_message.Message):
    __slots__ = ("kind", "key", "record", "revision", "owner", "fence", "time_ms", "caller", "reason", "parent")
    class Kind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        KIND_UNSPECIFIED: _ClassVar[Event.Kind]
        PUT: _ClassVar[Event.Kind]
        DELETE: _ClassVar[Event.Kind]
        EXPIRE: _ClassVar[Event.Kind]
        LEASE_ENDED: _ClassVar[Event.Kind]
        LEASE_GRANTED: _ClassVar[Event.Kind]
    KIND_UNSPECIFIED: Event.Kind
    PUT: Event.Kind
    DELETE: Event.Kind
    EXPIRE: Event.Kind
    LEASE_ENDED: Event.Kind
    LEASE_GRANTED: Event.Kind
    class Reason(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        REASON_UNSPECIFIED: _ClassVar[Event.Reason]
        RELEASED: _ClassVar[Event.Reason]
        EXPIRED: _ClassVar[Event.Reason]
        TRANSFERRED: _ClassVar[Event.Reason]
        PARENT_ENDED: _ClassVar[Event.Reason]
        BROKEN: _ClassVar[Event.Reason]
    REASON_UNSPECIFIED: Event.Reason
    RELEASED: Event.Reason
    EXPIRED: Event.Reason
    TRANSFERRED: Event.Reason
    PARENT_ENDED: Event.Reason
    BROKEN: Event.Reason
    KIND_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    RECORD_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    FENCE_FIELD_NUMBER: _ClassVar[int]
    TIME_MS_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    PARENT_FIELD_NUMBER: _ClassVar[int]
    kind: Event.Kind
    key: str
    record: Record
    revision: int
    owner: str
    fence: int
    time_ms: int
    caller: str
    reason: Event.Reason
    parent: str
    def __init__(self, kind: _Optional[_Union[Event.Kind, str]] = ..., key: _Optional[str] = ..., record: _Optional[_Union[Record, _Mapping]] = ..., revision: _Optional[int] = ..., owner: _Optional[str] = ..., fence: _Optional[int] = ..., time_ms: _Optional[int] = ..., caller: _Optional[str] = ..., reason: _Optional[_Union[Event.Reason, str]] = ..., parent: _Optional[str] = ...) -> None: ...

class EventPage(_message.Message):
    __slots__ = ("error", "events", "revision", "is_following")
    ERROR_FIELD_NUMBER: _ClassVar[int]
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    IS_FOLLOWING_FIELD_NUMBER: _ClassVar[int]
    error: _errors_pb2.Error
    events: _containers.RepeatedCompositeFieldContainer[Event]
    revision: int
    is_following: bool
    def __init__(self, error: _Optional[_Union[_errors_pb2.Error, _Mapping]] = ..., events: _Optional[_Iterable[_Union[Event, _Mapping]]] = ..., revision: _Optional[int] = ..., is_following: bool = ...) -> None: ...
