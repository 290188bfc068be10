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
    __slots__ = ("key", "payload", "generation", "fence", "owner", "revision")
    KEY_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    GENERATION_FIELD_NUMBER: _ClassVar[int]
    FENCE_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    key: str
    payload: bytes
    generation: int
    fence: int
    owner: str
    revision: int
    def __init__(self, key: _Optional[str] = ..., payload: _Optional[bytes] = ..., generation: _Optional[int] = ..., fence: _Optional[int] = ..., owner: _Optional[str] = ..., revision: _Optional[int] = ...) -> None: ...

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

class LeaseReply(_message.Message):
    __slots__ = ("error", "owner", "fence", "time_left_ms")
    ERROR_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    FENCE_FIELD_NUMBER: _ClassVar[int]
    TIME_LEFT_MS_FIELD_NUMBER: _ClassVar[int]
    error: _errors_pb2.Error
    owner: str
    fence: int
    time_left_ms: int
    def __init__(self, error: _Optional[_Union[_errors_pb2.Error, _Mapping]] = ..., owner: _Optional[str] = ..., fence: _Optional[int] = ..., time_left_ms: _Optional[int] = ...) -> None: ...

class Turn(_message.Message):
    __slots__ = ("error", "granted", "obstacle")
    ERROR_FIELD_NUMBER: _ClassVar[int]
    GRANTED_FIELD_NUMBER: _ClassVar[int]
    OBSTACLE_FIELD_NUMBER: _ClassVar[int]
    error: _errors_pb2.Error
    granted: bool
    obstacle: _errors_pb2.Error
    def __init__(self, error: _Optional[_Union[_errors_pb2.Error, _Mapping]] = ..., granted: bool = ..., obstacle: _Optional[_Union[_errors_pb2.Error, _Mapping]] = ...) -> None: ...

class ListRequest(_message.Message):
    __slots__ = ("prefix", "after")
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    prefix: str
    after: str
    def __init__(self, prefix: _Optional[str] = ..., after: _Optional[str] = ...) -> None: ...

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
    __slots__ = ("prefix", "after")
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    prefix: str
    after: int
    def __init__(self, prefix: _Optional[str] = ..., after: _Optional[int] = ...) -> None: ...

class Event(_message.Message):
    __slots__ = ("kind", "key", "record", "revision")
    class Kind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        KIND_UNSPECIFIED: _ClassVar[Event.Kind]
        PUT: _ClassVar[Event.Kind]
        DELETE: _ClassVar[Event.Kind]
        EXPIRE: _ClassVar[Event.Kind]
        LEASE_ENDED: _ClassVar[Event.Kind]
    KIND_UNSPECIFIED: Event.Kind
    PUT: Event.Kind
    DELETE: Event.Kind
    EXPIRE: Event.Kind
    LEASE_ENDED: Event.Kind
    KIND_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    RECORD_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    kind: Event.Kind
    key: str
    record: Record
    revision: int
    def __init__(self, kind: _Optional[_Union[Event.Kind, str]] = ..., key: _Optional[str] = ..., record: _Optional[_Union[Record, _Mapping]] = ..., revision: _Optional[int] = ...) -> None: ...

class EventPage(_message.Message):
    __slots__ = ("error", "events", "revision")
    ERROR_FIELD_NUMBER: _ClassVar[int]
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    error: _errors_pb2.Error
    events: _containers.RepeatedCompositeFieldContainer[Event]
    revision: int
    def __init__(self, error: _Optional[_Union[_errors_pb2.Error, _Mapping]] = ..., events: _Optional[_Iterable[_Union[Event, _Mapping]]] = ..., revision: _Optional[int] = ...) -> None: ...
