from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ObligationState(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    OBLIGATION_STATE_UNSPECIFIED: _ClassVar[ObligationState]
    OUTSTANDING: _ClassVar[ObligationState]
    QUARANTINED: _ClassVar[ObligationState]
    APPLIED: _ClassVar[ObligationState]
    NOT_APPLIED: _ClassVar[ObligationState]
    SUPERSEDED: _ClassVar[ObligationState]
OBLIGATION_STATE_UNSPECIFIED: ObligationState
OUTSTANDING: ObligationState
QUARANTINED: ObligationState
APPLIED: ObligationState
NOT_APPLIED: ObligationState
SUPERSEDED: ObligationState

class ObligationId(_message.Message):
    __slots__ = ("operation", "step", "fingerprint", "key")
    OPERATION_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    operation: str
    step: str
    fingerprint: bytes
    key: str
    def __init__(self, operation: _Optional[str] = ..., step: _Optional[str] = ..., fingerprint: _Optional[bytes] = ..., key: _Optional[str] = ...) -> None: ...

class Obligation(_message.Message):
    __slots__ = ("id", "state", "version", "fence", "observations", "evidence", "supersedes", "successor", "declared_us")
    ID_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    FENCE_FIELD_NUMBER: _ClassVar[int]
    OBSERVATIONS_FIELD_NUMBER: _ClassVar[int]
    EVIDENCE_FIELD_NUMBER: _ClassVar[int]
    SUPERSEDES_FIELD_NUMBER: _ClassVar[int]
    SUCCESSOR_FIELD_NUMBER: _ClassVar[int]
    DECLARED_US_FIELD_NUMBER: _ClassVar[int]
    id: ObligationId
    state: ObligationState
    version: int
    fence: int
    observations: int
    evidence: bytes
    supersedes: ObligationId
    successor: ObligationId
    declared_us: int
    def __init__(self, id: _Optional[_Union[ObligationId, _Mapping]] = ..., state: _Optional[_Union[ObligationState, str]] = ..., version: _Optional[int] = ..., fence: _Optional[int] = ..., observations: _Optional[int] = ..., evidence: _Optional[bytes] = ..., supersedes: _Optional[_Union[ObligationId, _Mapping]] = ..., successor: _Optional[_Union[ObligationId, _Mapping]] = ..., declared_us: _Optional[int] = ...) -> None: ...
