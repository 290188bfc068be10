from fencepost_proto import errors_pb2 as _errors_pb2
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Profile(_message.Message):
    __slots__ = ("epoch_capacity", "epochs", "reclaim_batch", "retention_ms", "manual_maintenance", "tenant_share")
    EPOCH_CAPACITY_FIELD_NUMBER: _ClassVar[int]
    EPOCHS_FIELD_NUMBER: _ClassVar[int]
    RECLAIM_BATCH_FIELD_NUMBER: _ClassVar[int]
    RETENTION_MS_FIELD_NUMBER: _ClassVar[int]
    MANUAL_MAINTENANCE_FIELD_NUMBER: _ClassVar[int]
    TENANT_SHARE_FIELD_NUMBER: _ClassVar[int]
    epoch_capacity: int
    epochs: int
    reclaim_batch: int
    retention_ms: int
    manual_maintenance: bool
    tenant_share: int
    def __init__(self, epoch_capacity: _Optional[int] = ..., epochs: _Optional[int] = ..., reclaim_batch: _Optional[int] = ..., retention_ms: _Optional[int] = ..., manual_maintenance: bool = ..., tenant_share: _Optional[int] = ...) -> None: ...

class HistoryRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class History(_message.Message):
    __slots__ = ("error", "generation", "active_epoch", "active_entries", "retired_through", "reclaim_epoch", "reclaim_remaining", "bound_entries", "reclaimed_entries", "v1_entries", "profile", "limits", "room", "history_bytes", "used_bytes", "slots", "event_bytes")
    ERROR_FIELD_NUMBER: _ClassVar[int]
    GENERATION_FIELD_NUMBER: _ClassVar[int]
    ACTIVE_EPOCH_FIELD_NUMBER: _ClassVar[int]
    ACTIVE_ENTRIES_FIELD_NUMBER: _ClassVar[int]
    RETIRED_THROUGH_FIELD_NUMBER: _ClassVar[int]
    RECLAIM_EPOCH_FIELD_NUMBER: _ClassVar[int]
    RECLAIM_REMAINING_FIELD_NUMBER: _ClassVar[int]
    BOUND_ENTRIES_FIELD_NUMBER: _ClassVar[int]
    RECLAIMED_ENTRIES_FIELD_NUMBER: _ClassVar[int]
    V1_ENTRIES_FIELD_NUMBER: _ClassVar[int]
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    ROOM_FIELD_NUMBER: _ClassVar[int]
    HISTORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    USED_BYTES_FIELD_NUMBER: _ClassVar[int]
    SLOTS_FIELD_NUMBER: _ClassVar[int]
    EVENT_BYTES_FIELD_NUMBER: _ClassVar[int]
    error: _errors_pb2.Error
    generation: int
    active_epoch: int
    active_entries: int
    retired_through: int
    reclaim_epoch: int
    reclaim_remaining: int
    bound_entries: int
    reclaimed_entries: int
    v1_entries: int
    profile: Profile
    limits: Profile
    room: int
    history_bytes: int
    used_bytes: int
    slots: int
    event_bytes: int
    def __init__(self, error: _Optional[_Union[_errors_pb2.Error, _Mapping]] = ..., generation: _Optional[int] = ..., active_epoch: _Optional[int] = ..., active_entries: _Optional[int] = ..., retired_through: _Optional[int] = ..., reclaim_epoch: _Optional[int] = ..., reclaim_remaining: _Optional[int] = ..., bound_entries: _Optional[int] = ..., reclaimed_entries: _Optional[int] = ..., v1_entries: _Optional[int] = ..., profile: _Optional[_Union[Profile, _Mapping]] = ..., limits: _Optional[_Union[Profile, _Mapping]] = ..., room: _Optional[int] = ..., history_bytes: _Optional[int] = ..., used_bytes: _Optional[int] = ..., slots: _Optional[int] = ..., event_bytes: _Optional[int] = ...) -> None: ...
