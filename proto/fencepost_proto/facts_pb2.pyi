from fencepost_proto import errors_pb2 as _errors_pb2
from fencepost_proto import obligations_pb2 as _obligations_pb2
from fencepost_proto import sessions_pb2 as _sessions_pb2
from fencepost_proto import transitions_pb2 as _transitions_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Name(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class Requirement(_message.Message):
    __slots__ = ("name", "digest")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    name: str
    digest: bytes
    def __init__(self, name: _Optional[str] = ..., digest: _Optional[bytes] = ...) -> None: ...

class BindRequest(_message.Message):
    __slots__ = ("name", "content", "requires", "guard", "attempt")
    NAME_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    REQUIRES_FIELD_NUMBER: _ClassVar[int]
    GUARD_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    name: str
    content: bytes
    requires: _containers.RepeatedCompositeFieldContainer[Requirement]
    guard: _transitions_pb2.Guard
    attempt: bytes
    def __init__(self, name: _Optional[str] = ..., content: _Optional[bytes] = ..., requires: _Optional[_Iterable[_Union[Requirement, _Mapping]]] = ..., guard: _Optional[_Union[_transitions_pb2.Guard, _Mapping]] = ..., attempt: _Optional[bytes] = ...) -> None: ...

class Binding(_message.Message):
    __slots__ = ("error", "created", "digest")
    ERROR_FIELD_NUMBER: _ClassVar[int]
    CREATED_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    error: _errors_pb2.Error
    created: bool
    digest: bytes
    def __init__(self, error: _Optional[_Union[_errors_pb2.Error, _Mapping]] = ..., created: bool = ..., digest: _Optional[bytes] = ...) -> None: ...

class Fact(_message.Message):
    __slots__ = ("name", "content", "digest", "requires")
    NAME_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    REQUIRES_FIELD_NUMBER: _ClassVar[int]
    name: str
    content: bytes
    digest: bytes
    requires: _containers.RepeatedCompositeFieldContainer[Requirement]
    def __init__(self, name: _Optional[str] = ..., content: _Optional[bytes] = ..., digest: _Optional[bytes] = ..., requires: _Optional[_Iterable[_Union[Requirement, _Mapping]]] = ...) -> None: ...

class FactReply(_message.Message):
    __slots__ = ("error", "fact")
    ERROR_FIELD_NUMBER: _ClassVar[int]
    FACT_FIELD_NUMBER: _ClassVar[int]
    error: _errors_pb2.Error
    fact: Fact
    def __init__(self, error: _Optional[_Union[_errors_pb2.Error, _Mapping]] = ..., fact: _Optional[_Union[Fact, _Mapping]] = ...) -> None: ...

class FactPage(_message.Message):
    __slots__ = ("error", "facts", "resume_after")
    ERROR_FIELD_NUMBER: _ClassVar[int]
    FACTS_FIELD_NUMBER: _ClassVar[int]
    RESUME_AFTER_FIELD_NUMBER: _ClassVar[int]
    error: _errors_pb2.Error
    facts: _containers.RepeatedCompositeFieldContainer[Fact]
    resume_after: str
    def __init__(self, error: _Optional[_Union[_errors_pb2.Error, _Mapping]] = ..., facts: _Optional[_Iterable[_Union[Fact, _Mapping]]] = ..., resume_after: _Optional[str] = ...) -> None: ...

class Progress(_message.Message):
    __slots__ = ("error", "value", "version")
    ERROR_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    error: _errors_pb2.Error
    value: bytes
    version: int
    def __init__(self, error: _Optional[_Union[_errors_pb2.Error, _Mapping]] = ..., value: _Optional[bytes] = ..., version: _Optional[int] = ...) -> None: ...

class ObligationQuery(_message.Message):
    __slots__ = ("state", "older_than_ms", "after")
    STATE_FIELD_NUMBER: _ClassVar[int]
    OLDER_THAN_MS_FIELD_NUMBER: _ClassVar[int]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    state: _obligations_pb2.ObligationState
    older_than_ms: int
    after: str
    def __init__(self, state: _Optional[_Union[_obligations_pb2.ObligationState, str]] = ..., older_than_ms: _Optional[int] = ..., after: _Optional[str] = ...) -> None: ...

class ObligationPage(_message.Message):
    __slots__ = ("error", "obligations", "resume_after", "now_us")
    ERROR_FIELD_NUMBER: _ClassVar[int]
    OBLIGATIONS_FIELD_NUMBER: _ClassVar[int]
    RESUME_AFTER_FIELD_NUMBER: _ClassVar[int]
    NOW_US_FIELD_NUMBER: _ClassVar[int]
    error: _errors_pb2.Error
    obligations: _containers.RepeatedCompositeFieldContainer[_obligations_pb2.Obligation]
    resume_after: str
    now_us: int
    def __init__(self, error: _Optional[_Union[_errors_pb2.Error, _Mapping]] = ..., obligations: _Optional[_Iterable[_Union[_obligations_pb2.Obligation, _Mapping]]] = ..., resume_after: _Optional[str] = ..., now_us: _Optional[int] = ...) -> None: ...
