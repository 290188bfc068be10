from fencepost_proto import errors_pb2 as _errors_pb2
from fencepost_proto import obligations_pb2 as _obligations_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class LeaseAction(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    LEASE_ACTION_UNSPECIFIED: _ClassVar[LeaseAction]
    ACQUIRE: _ClassVar[LeaseAction]
    RENEW: _ClassVar[LeaseAction]
    GUARD: _ClassVar[LeaseAction]
    ACQUIRE_UNDER: _ClassVar[LeaseAction]
    TRANSFER: _ClassVar[LeaseAction]
    NO_LEASE: _ClassVar[LeaseAction]
    UNDER: _ClassVar[LeaseAction]
    CHECK: _ClassVar[LeaseAction]

class Mutation(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    NO_MUTATION: _ClassVar[Mutation]
    CREATE: _ClassVar[Mutation]
    UPDATE: _ClassVar[Mutation]
    DELETE: _ClassVar[Mutation]
    REFRESH_TTL: _ClassVar[Mutation]
    PUT: _ClassVar[Mutation]
    REMOVE: _ClassVar[Mutation]
    ADD: _ClassVar[Mutation]
    RESCHEDULE: _ClassVar[Mutation]
LEASE_ACTION_UNSPECIFIED: LeaseAction
ACQUIRE: LeaseAction
RENEW: LeaseAction
GUARD: LeaseAction
ACQUIRE_UNDER: LeaseAction
TRANSFER: LeaseAction
NO_LEASE: LeaseAction
UNDER: LeaseAction
CHECK: LeaseAction
NO_MUTATION: Mutation
CREATE: Mutation
UPDATE: Mutation
DELETE: Mutation
REFRESH_TTL: Mutation
PUT: Mutation
REMOVE: Mutation
ADD: Mutation
RESCHEDULE: Mutation

class Request(_message.Message):
    __slots__ = ("id", "body", "keeper", "keeps")
    ID_FIELD_NUMBER: _ClassVar[int]
    BODY_FIELD_NUMBER: _ClassVar[int]
    KEEPER_FIELD_NUMBER: _ClassVar[int]
    KEEPS_FIELD_NUMBER: _ClassVar[int]
    id: bytes
    body: bytes
    keeper: int
    keeps: bool
    def __init__(self, id: _Optional[bytes] = ..., body: _Optional[bytes] = ..., keeper: _Optional[int] = ..., keeps: bool = ...) -> None: ...

class Transition(_message.Message):
    __slots__ = ("steps", "set_progress", "observe", "settle", "remove_all")
    STEPS_FIELD_NUMBER: _ClassVar[int]
    SET_PROGRESS_FIELD_NUMBER: _ClassVar[int]
    OBSERVE_FIELD_NUMBER: _ClassVar[int]
    SETTLE_FIELD_NUMBER: _ClassVar[int]
    REMOVE_ALL_FIELD_NUMBER: _ClassVar[int]
    steps: _containers.RepeatedCompositeFieldContainer[Step]
    set_progress: SetProgress
    observe: Observe
    settle: Settle
    remove_all: RemoveAll
    def __init__(self, steps: _Optional[_Iterable[_Union[Step, _Mapping]]] = ..., set_progress: _Optional[_Union[SetProgress, _Mapping]] = ..., observe: _Optional[_Union[Observe, _Mapping]] = ..., settle: _Optional[_Union[Settle, _Mapping]] = ..., remove_all: _Optional[_Union[RemoveAll, _Mapping]] = ...) -> None: ...

class Step(_message.Message):
    __slots__ = ("key", "lease", "owner", "fence", "lease_ttl_ms", "expected_fence", "mutation", "payload", "expected_generation", "record_ttl_ms", "release", "oblige", "parent", "new_owner", "if_revision", "ephemeral", "seen_revision", "amount", "least", "most", "unique", "tags", "due")
    KEY_FIELD_NUMBER: _ClassVar[int]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    FENCE_FIELD_NUMBER: _ClassVar[int]
    LEASE_TTL_MS_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_FENCE_FIELD_NUMBER: _ClassVar[int]
    MUTATION_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_GENERATION_FIELD_NUMBER: _ClassVar[int]
    RECORD_TTL_MS_FIELD_NUMBER: _ClassVar[int]
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    OBLIGE_FIELD_NUMBER: _ClassVar[int]
    PARENT_FIELD_NUMBER: _ClassVar[int]
    NEW_OWNER_FIELD_NUMBER: _ClassVar[int]
    IF_REVISION_FIELD_NUMBER: _ClassVar[int]
    EPHEMERAL_FIELD_NUMBER: _ClassVar[int]
    SEEN_REVISION_FIELD_NUMBER: _ClassVar[int]
    AMOUNT_FIELD_NUMBER: _ClassVar[int]
    LEAST_FIELD_NUMBER: _ClassVar[int]
    MOST_FIELD_NUMBER: _ClassVar[int]
    UNIQUE_FIELD_NUMBER: _ClassVar[int]
    TAGS_FIELD_NUMBER: _ClassVar[int]
    DUE_FIELD_NUMBER: _ClassVar[int]
    key: str
    lease: LeaseAction
    owner: str
    fence: int
    lease_ttl_ms: int
    expected_fence: int
    mutation: Mutation
    payload: bytes
    expected_generation: int
    record_ttl_ms: int
    release: bool
    oblige: _obligations_pb2.ObligationId
    parent: Guard
    new_owner: str
    if_revision: int
    ephemeral: bool
    seen_revision: int
    amount: int
    least: int
    most: int
    unique: _containers.RepeatedCompositeFieldContainer[Attribute]
    tags: _containers.RepeatedCompositeFieldContainer[Attribute]
    due: Due
    def __init__(self, key: _Optional[str] = ..., lease: _Optional[_Union[LeaseAction, str]] = ..., owner: _Optional[str] = ..., fence: _Optional[int] = ..., lease_ttl_ms: _Optional[int] = ..., expected_fence: _Optional[int] = ..., mutation: _Optional[_Union[Mutation, str]] = ..., payload: _Optional[bytes] = ..., expected_generation: _Optional[int] = ..., record_ttl_ms: _Optional[int] = ..., release: bool = ..., oblige: _Optional[_Union[_obligations_pb2.ObligationId, _Mapping]] = ..., parent: _Optional[_Union[Guard, _Mapping]] = ..., new_owner: _Optional[str] = ..., if_revision: _Optional[int] = ..., ephemeral: bool = ..., seen_revision: _Optional[int] = ..., amount: _Optional[int] = ..., least: _Optional[int] = ..., most: _Optional[int] = ..., unique: _Optional[_Iterable[_Union[Attribute, _Mapping]]] = ..., tags: _Optional[_Iterable[_Union[Attribute, _Mapping]]] = ..., due: _Optional[_Union[Due, _Mapping]] = ...) -> None: ...

class Attribute(_message.Message):
    __slots__ = ("name", "value", "pick")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    PICK_FIELD_NUMBER: _ClassVar[int]
    name: str
    value: str
    pick: int
    def __init__(self, name: _Optional[str] = ..., value: _Optional[str] = ..., pick: _Optional[int] = ...) -> None: ...

class Due(_message.Message):
    __slots__ = ("queue", "after_ms")
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    AFTER_MS_FIELD_NUMBER: _ClassVar[int]
    queue: str
    after_ms: int
    def __init__(self, queue: _Optional[str] = ..., after_ms: _Optional[int] = ...) -> None: ...

class RemoveAll(_message.Message):
    __slots__ = ("prefix", "after")
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    prefix: str
    after: str
    def __init__(self, prefix: _Optional[str] = ..., after: _Optional[str] = ...) -> None: ...

class Guard(_message.Message):
    __slots__ = ("key", "owner", "fence", "keeper", "breaks")
    KEY_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    FENCE_FIELD_NUMBER: _ClassVar[int]
    KEEPER_FIELD_NUMBER: _ClassVar[int]
    BREAKS_FIELD_NUMBER: _ClassVar[int]
    key: str
    owner: str
    fence: int
    keeper: int
    breaks: bool
    def __init__(self, key: _Optional[str] = ..., owner: _Optional[str] = ..., fence: _Optional[int] = ..., keeper: _Optional[int] = ..., breaks: bool = ...) -> None: ...

class SetProgress(_message.Message):
    __slots__ = ("operation", "value", "expected_version")
    OPERATION_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_VERSION_FIELD_NUMBER: _ClassVar[int]
    operation: str
    value: bytes
    expected_version: int
    def __init__(self, operation: _Optional[str] = ..., value: _Optional[bytes] = ..., expected_version: _Optional[int] = ...) -> None: ...

class Observe(_message.Message):
    __slots__ = ("obligation", "evidence")
    OBLIGATION_FIELD_NUMBER: _ClassVar[int]
    EVIDENCE_FIELD_NUMBER: _ClassVar[int]
    obligation: _obligations_pb2.ObligationId
    evidence: bytes
    def __init__(self, obligation: _Optional[_Union[_obligations_pb2.ObligationId, _Mapping]] = ..., evidence: _Optional[bytes] = ...) -> None: ...

class Settle(_message.Message):
    __slots__ = ("obligation", "state", "evidence", "successor", "guard", "expected_version")
    OBLIGATION_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    EVIDENCE_FIELD_NUMBER: _ClassVar[int]
    SUCCESSOR_FIELD_NUMBER: _ClassVar[int]
    GUARD_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_VERSION_FIELD_NUMBER: _ClassVar[int]
    obligation: _obligations_pb2.ObligationId
    state: _obligations_pb2.ObligationState
    evidence: bytes
    successor: _obligations_pb2.ObligationId
    guard: Guard
    expected_version: int
    def __init__(self, obligation: _Optional[_Union[_obligations_pb2.ObligationId, _Mapping]] = ..., state: _Optional[_Union[_obligations_pb2.ObligationState, str]] = ..., evidence: _Optional[bytes] = ..., successor: _Optional[_Union[_obligations_pb2.ObligationId, _Mapping]] = ..., guard: _Optional[_Union[Guard, _Mapping]] = ..., expected_version: _Optional[int] = ...) -> None: ...

class Outcome(_message.Message):
    __slots__ = ("error", "revision", "fences", "generations", "version", "obligation", "results", "removed", "resume_after")
    ERROR_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    FENCES_FIELD_NUMBER: _ClassVar[int]
    GENERATIONS_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    OBLIGATION_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    REMOVED_FIELD_NUMBER: _ClassVar[int]
    RESUME_AFTER_FIELD_NUMBER: _ClassVar[int]
    error: _errors_pb2.Error
    revision: int
    fences: _containers.RepeatedScalarFieldContainer[int]
    generations: _containers.RepeatedScalarFieldContainer[int]
    version: int
    obligation: _obligations_pb2.Obligation
    results: _containers.RepeatedCompositeFieldContainer[StepResult]
    removed: int
    resume_after: str
    def __init__(self, error: _Optional[_Union[_errors_pb2.Error, _Mapping]] = ..., revision: _Optional[int] = ..., fences: _Optional[_Iterable[int]] = ..., generations: _Optional[_Iterable[int]] = ..., version: _Optional[int] = ..., obligation: _Optional[_Union[_obligations_pb2.Obligation, _Mapping]] = ..., results: _Optional[_Iterable[_Union[StepResult, _Mapping]]] = ..., removed: _Optional[int] = ..., resume_after: _Optional[str] = ...) -> None: ...

class StepResult(_message.Message):
    __slots__ = ("step", "value", "picked")
    STEP_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    PICKED_FIELD_NUMBER: _ClassVar[int]
    step: int
    value: int
    picked: _containers.RepeatedCompositeFieldContainer[Attribute]
    def __init__(self, step: _Optional[int] = ..., value: _Optional[int] = ..., picked: _Optional[_Iterable[_Union[Attribute, _Mapping]]] = ...) -> None: ...

class Receipt(_message.Message):
    __slots__ = ("error", "state", "outcome", "never_ran")
    class State(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        STATE_UNSPECIFIED: _ClassVar[Receipt.State]
        RECORDED: _ClassVar[Receipt.State]
        REQUEST_CONFLICT: _ClassVar[Receipt.State]
        RETIRED: _ClassVar[Receipt.State]
        EPOCH_NOT_ACTIVE: _ClassVar[Receipt.State]
        HISTORY_FULL: _ClassVar[Receipt.State]
        NOT_FOUND: _ClassVar[Receipt.State]
        VOIDED: _ClassVar[Receipt.State]
    STATE_UNSPECIFIED: Receipt.State
    RECORDED: Receipt.State
    REQUEST_CONFLICT: Receipt.State
    RETIRED: Receipt.State
    EPOCH_NOT_ACTIVE: Receipt.State
    HISTORY_FULL: Receipt.State
    NOT_FOUND: Receipt.State
    VOIDED: Receipt.State
    ERROR_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    NEVER_RAN_FIELD_NUMBER: _ClassVar[int]
    error: _errors_pb2.Error
    state: Receipt.State
    outcome: Outcome
    never_ran: bool
    def __init__(self, error: _Optional[_Union[_errors_pb2.Error, _Mapping]] = ..., state: _Optional[_Union[Receipt.State, str]] = ..., outcome: _Optional[_Union[Outcome, _Mapping]] = ..., never_ran: bool = ...) -> None: ...
