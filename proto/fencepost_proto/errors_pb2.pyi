from fencepost_proto import obligations_pb2 as _obligations_pb2
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Code(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    CODE_UNSPECIFIED: _ClassVar[Code]
    LEASE_HELD: _ClassVar[Code]
    STALE_FENCE: _ClassVar[Code]
    ALREADY_EXISTS: _ClassVar[Code]
    NO_RECORD: _ClassVar[Code]
    GENERATION_MISMATCH: _ClassVar[Code]
    BLOCKED: _ClassVar[Code]
    MISSING_DEPENDENCY: _ClassVar[Code]
    FACT_CONFLICT: _ClassVar[Code]
    STALE_VERSION: _ClassVar[Code]
    OBLIGATION_CONFLICT: _ClassVar[Code]
    QUOTA_EXCEEDED: _ClassVar[Code]
    NESTED_LEASE: _ClassVar[Code]
    REVISION_MISMATCH: _ClassVar[Code]
    OUT_OF_RANGE: _ClassVar[Code]
    NOT_A_COUNTER: _ClassVar[Code]
    NOT_UNIQUE: _ClassVar[Code]
    POOL_EMPTY: _ClassVar[Code]
    REQUEST_CONFLICT: _ClassVar[Code]
    RETIRED: _ClassVar[Code]
    EPOCH_NOT_ACTIVE: _ClassVar[Code]
    HISTORY_FULL: _ClassVar[Code]
    VOIDED: _ClassVar[Code]
    WATCH_GAP: _ClassVar[Code]
    INVALID_REQUEST: _ClassVar[Code]
    PERMISSION_DENIED: _ClassVar[Code]
    OVERLOADED: _ClassVar[Code]
    NOT_LEADER: _ClassVar[Code]
    UNSUPPORTED: _ClassVar[Code]
    OUTCOME_UNKNOWN: _ClassVar[Code]
CODE_UNSPECIFIED: Code
LEASE_HELD: Code
STALE_FENCE: Code
ALREADY_EXISTS: Code
NO_RECORD: Code
GENERATION_MISMATCH: Code
BLOCKED: Code
MISSING_DEPENDENCY: Code
FACT_CONFLICT: Code
STALE_VERSION: Code
OBLIGATION_CONFLICT: Code
QUOTA_EXCEEDED: Code
NESTED_LEASE: Code
REVISION_MISMATCH: Code
OUT_OF_RANGE: Code
NOT_A_COUNTER: Code
NOT_UNIQUE: Code
POOL_EMPTY: Code
REQUEST_CONFLICT: Code
RETIRED: Code
EPOCH_NOT_ACTIVE: Code
HISTORY_FULL: Code
VOIDED: Code
WATCH_GAP: Code
INVALID_REQUEST: Code
PERMISSION_DENIED: Code
OVERLOADED: Code
NOT_LEADER: Code
UNSUPPORTED: Code
OUTCOME_UNKNOWN: Code

class Error(_message.Message):
    __slots__ = ("code", "message", "step", "never_ran", "owner", "fence", "time_left_ms", "obligation", "active_epoch", "key", "oldest", "oldest_time_ms")
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    NEVER_RAN_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    FENCE_FIELD_NUMBER: _ClassVar[int]
    TIME_LEFT_MS_FIELD_NUMBER: _ClassVar[int]
    OBLIGATION_FIELD_NUMBER: _ClassVar[int]
    ACTIVE_EPOCH_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    OLDEST_FIELD_NUMBER: _ClassVar[int]
    OLDEST_TIME_MS_FIELD_NUMBER: _ClassVar[int]
    code: Code
    message: str
    step: int
    never_ran: bool
    owner: str
    fence: int
    time_left_ms: int
    obligation: _obligations_pb2.Obligation
    active_epoch: int
    key: str
    oldest: int
    oldest_time_ms: int
    def __init__(self, code: _Optional[_Union[Code, str]] = ..., message: _Optional[str] = ..., step: _Optional[int] = ..., never_ran: bool = ..., owner: _Optional[str] = ..., fence: _Optional[int] = ..., time_left_ms: _Optional[int] = ..., obligation: _Optional[_Union[_obligations_pb2.Obligation, _Mapping]] = ..., active_epoch: _Optional[int] = ..., key: _Optional[str] = ..., oldest: _Optional[int] = ..., oldest_time_ms: _Optional[int] = ...) -> None: ...

class Done(_message.Message):
    __slots__ = ("error", "was_held")
    ERROR_FIELD_NUMBER: _ClassVar[int]
    WAS_HELD_FIELD_NUMBER: _ClassVar[int]
    error: Error
    was_held: bool
    def __init__(self, error: _Optional[_Union[Error, _Mapping]] = ..., was_held: bool = ...) -> None: ...
