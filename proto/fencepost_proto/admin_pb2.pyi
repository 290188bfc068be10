from fencepost_proto import errors_pb2 as _errors_pb2
from fencepost_proto import history_pb2 as _history_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class FoundRequest(_message.Message):
    __slots__ = ("from_backup", "grace_ms", "revoked", "backup", "cluster", "grace_covers_leases", "gone", "clock_us")
    FROM_BACKUP_FIELD_NUMBER: _ClassVar[int]
    GRACE_MS_FIELD_NUMBER: _ClassVar[int]
    REVOKED_FIELD_NUMBER: _ClassVar[int]
    BACKUP_FIELD_NUMBER: _ClassVar[int]
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    GRACE_COVERS_LEASES_FIELD_NUMBER: _ClassVar[int]
    GONE_FIELD_NUMBER: _ClassVar[int]
    CLOCK_US_FIELD_NUMBER: _ClassVar[int]
    from_backup: bool
    grace_ms: int
    revoked: _containers.RepeatedScalarFieldContainer[str]
    backup: bytes
    cluster: str
    grace_covers_leases: bool
    gone: _containers.RepeatedScalarFieldContainer[str]
    clock_us: int
    def __init__(self, from_backup: bool = ..., grace_ms: _Optional[int] = ..., revoked: _Optional[_Iterable[str]] = ..., backup: _Optional[bytes] = ..., cluster: _Optional[str] = ..., grace_covers_leases: bool = ..., gone: _Optional[_Iterable[str]] = ..., clock_us: _Optional[int] = ...) -> None: ...

class FoundReply(_message.Message):
    __slots__ = ("was_founded", "founder")
    WAS_FOUNDED_FIELD_NUMBER: _ClassVar[int]
    FOUNDER_FIELD_NUMBER: _ClassVar[int]
    was_founded: bool
    founder: Member
    def __init__(self, was_founded: bool = ..., founder: _Optional[_Union[Member, _Mapping]] = ...) -> None: ...

class AdvanceRequest(_message.Message):
    __slots__ = ("generation", "is_pressed")
    GENERATION_FIELD_NUMBER: _ClassVar[int]
    IS_PRESSED_FIELD_NUMBER: _ClassVar[int]
    generation: int
    is_pressed: bool
    def __init__(self, generation: _Optional[int] = ..., is_pressed: bool = ...) -> None: ...

class ResizeRequest(_message.Message):
    __slots__ = ("generation", "limits", "history_bytes", "event_bytes")
    GENERATION_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    HISTORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    EVENT_BYTES_FIELD_NUMBER: _ClassVar[int]
    generation: int
    limits: _history_pb2.Profile
    history_bytes: int
    event_bytes: int
    def __init__(self, generation: _Optional[int] = ..., limits: _Optional[_Union[_history_pb2.Profile, _Mapping]] = ..., history_bytes: _Optional[int] = ..., event_bytes: _Optional[int] = ...) -> None: ...

class Quota(_message.Message):
    __slots__ = ("tenant", "limit_bytes", "used_bytes")
    TENANT_FIELD_NUMBER: _ClassVar[int]
    LIMIT_BYTES_FIELD_NUMBER: _ClassVar[int]
    USED_BYTES_FIELD_NUMBER: _ClassVar[int]
    tenant: str
    limit_bytes: int
    used_bytes: int
    def __init__(self, tenant: _Optional[str] = ..., limit_bytes: _Optional[int] = ..., used_bytes: _Optional[int] = ...) -> None: ...

class TenantLimits(_message.Message):
    __slots__ = ("tenant", "record_bytes", "keys", "writes_per_second")
    TENANT_FIELD_NUMBER: _ClassVar[int]
    RECORD_BYTES_FIELD_NUMBER: _ClassVar[int]
    KEYS_FIELD_NUMBER: _ClassVar[int]
    WRITES_PER_SECOND_FIELD_NUMBER: _ClassVar[int]
    tenant: str
    record_bytes: int
    keys: int
    writes_per_second: int
    def __init__(self, tenant: _Optional[str] = ..., record_bytes: _Optional[int] = ..., keys: _Optional[int] = ..., writes_per_second: _Optional[int] = ...) -> None: ...

class TenantQuota(_message.Message):
    __slots__ = ("error", "tenant", "most_record_bytes", "most_keys", "record_bytes", "keys", "is_counted", "most_writes_per_second")
    ERROR_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    MOST_RECORD_BYTES_FIELD_NUMBER: _ClassVar[int]
    MOST_KEYS_FIELD_NUMBER: _ClassVar[int]
    RECORD_BYTES_FIELD_NUMBER: _ClassVar[int]
    KEYS_FIELD_NUMBER: _ClassVar[int]
    IS_COUNTED_FIELD_NUMBER: _ClassVar[int]
    MOST_WRITES_PER_SECOND_FIELD_NUMBER: _ClassVar[int]
    error: _errors_pb2.Error
    tenant: str
    most_record_bytes: int
    most_keys: int
    record_bytes: int
    keys: int
    is_counted: bool
    most_writes_per_second: int
    def __init__(self, error: _Optional[_Union[_errors_pb2.Error, _Mapping]] = ..., tenant: _Optional[str] = ..., most_record_bytes: _Optional[int] = ..., most_keys: _Optional[int] = ..., record_bytes: _Optional[int] = ..., keys: _Optional[int] = ..., is_counted: bool = ..., most_writes_per_second: _Optional[int] = ...) -> None: ...

class Revocation(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class CheckpointRequest(_message.Message):
    __slots__ = ("digest",)
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    digest: bool
    def __init__(self, digest: bool = ...) -> None: ...

class BackupNote(_message.Message):
    __slots__ = ("taken_at",)
    TAKEN_AT_FIELD_NUMBER: _ClassVar[int]
    taken_at: int
    def __init__(self, taken_at: _Optional[int] = ...) -> None: ...

class Position(_message.Message):
    __slots__ = ("error", "index")
    ERROR_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    error: _errors_pb2.Error
    index: int
    def __init__(self, error: _Optional[_Union[_errors_pb2.Error, _Mapping]] = ..., index: _Optional[int] = ...) -> None: ...

class StateDigest(_message.Message):
    __slots__ = ("sha256",)
    SHA256_FIELD_NUMBER: _ClassVar[int]
    sha256: bytes
    def __init__(self, sha256: _Optional[bytes] = ...) -> None: ...

class Chunk(_message.Message):
    __slots__ = ("data", "total_bytes", "sha256")
    DATA_FIELD_NUMBER: _ClassVar[int]
    TOTAL_BYTES_FIELD_NUMBER: _ClassVar[int]
    SHA256_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    total_bytes: int
    sha256: bytes
    def __init__(self, data: _Optional[bytes] = ..., total_bytes: _Optional[int] = ..., sha256: _Optional[bytes] = ...) -> None: ...

class Member(_message.Message):
    __slots__ = ("id", "name", "client_address", "peer_address", "voting")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    CLIENT_ADDRESS_FIELD_NUMBER: _ClassVar[int]
    PEER_ADDRESS_FIELD_NUMBER: _ClassVar[int]
    VOTING_FIELD_NUMBER: _ClassVar[int]
    id: str
    name: str
    client_address: str
    peer_address: str
    voting: bool
    def __init__(self, id: _Optional[str] = ..., name: _Optional[str] = ..., client_address: _Optional[str] = ..., peer_address: _Optional[str] = ..., voting: bool = ...) -> None: ...

class Membership(_message.Message):
    __slots__ = ("members", "removed", "former")
    MEMBERS_FIELD_NUMBER: _ClassVar[int]
    REMOVED_FIELD_NUMBER: _ClassVar[int]
    FORMER_FIELD_NUMBER: _ClassVar[int]
    members: _containers.RepeatedCompositeFieldContainer[Member]
    removed: _containers.RepeatedScalarFieldContainer[str]
    former: _containers.RepeatedCompositeFieldContainer[Member]
    def __init__(self, members: _Optional[_Iterable[_Union[Member, _Mapping]]] = ..., removed: _Optional[_Iterable[str]] = ..., former: _Optional[_Iterable[_Union[Member, _Mapping]]] = ...) -> None: ...

class MemberChange(_message.Message):
    __slots__ = ("add", "remove", "replace")
    ADD_FIELD_NUMBER: _ClassVar[int]
    REMOVE_FIELD_NUMBER: _ClassVar[int]
    REPLACE_FIELD_NUMBER: _ClassVar[int]
    add: Member
    remove: str
    replace: Member
    def __init__(self, add: _Optional[_Union[Member, _Mapping]] = ..., remove: _Optional[str] = ..., replace: _Optional[_Union[Member, _Mapping]] = ...) -> None: ...

class MembershipReply(_message.Message):
    __slots__ = ("error", "membership")
    ERROR_FIELD_NUMBER: _ClassVar[int]
    MEMBERSHIP_FIELD_NUMBER: _ClassVar[int]
    error: _errors_pb2.Error
    membership: Membership
    def __init__(self, error: _Optional[_Union[_errors_pb2.Error, _Mapping]] = ..., membership: _Optional[_Union[Membership, _Mapping]] = ...) -> None: ...

class LeaderChoice(_message.Message):
    __slots__ = ("error", "leader")
    ERROR_FIELD_NUMBER: _ClassVar[int]
    LEADER_FIELD_NUMBER: _ClassVar[int]
    error: _errors_pb2.Error
    leader: str
    def __init__(self, error: _Optional[_Union[_errors_pb2.Error, _Mapping]] = ..., leader: _Optional[str] = ...) -> None: ...

class Capabilities(_message.Message):
    __slots__ = ("formats", "features")
    FORMATS_FIELD_NUMBER: _ClassVar[int]
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    formats: _containers.RepeatedScalarFieldContainer[int]
    features: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, formats: _Optional[_Iterable[int]] = ..., features: _Optional[_Iterable[str]] = ...) -> None: ...

class Probe(_message.Message):
    __slots__ = ("name", "supported", "necessary", "detail")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SUPPORTED_FIELD_NUMBER: _ClassVar[int]
    NECESSARY_FIELD_NUMBER: _ClassVar[int]
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    name: str
    supported: bool
    necessary: bool
    detail: str
    def __init__(self, name: _Optional[str] = ..., supported: bool = ..., necessary: bool = ..., detail: _Optional[str] = ...) -> None: ...

class StatusRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class VoterStatus(_message.Message):
    __slots__ = ("name", "role", "leader", "term", "applied_index", "revision", "lineage", "membership", "history", "receipts_per_second", "disk_bytes", "disk_free_bytes", "certificate_expires", "lane_setups", "snapshots_installed", "supported", "active", "probes", "quotas", "blocking_obligations", "newest_format", "activity", "slowed_for", "given_up_on", "grace_left_ms", "tenant_quotas", "certificate_warning", "has_shared_file", "cluster", "short_of_room", "snapshot_needs_bytes", "tenants_slowed", "backed_up_at", "holds_back_stop")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ROLE_FIELD_NUMBER: _ClassVar[int]
    LEADER_FIELD_NUMBER: _ClassVar[int]
    TERM_FIELD_NUMBER: _ClassVar[int]
    APPLIED_INDEX_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    LINEAGE_FIELD_NUMBER: _ClassVar[int]
    MEMBERSHIP_FIELD_NUMBER: _ClassVar[int]
    HISTORY_FIELD_NUMBER: _ClassVar[int]
    RECEIPTS_PER_SECOND_FIELD_NUMBER: _ClassVar[int]
    DISK_BYTES_FIELD_NUMBER: _ClassVar[int]
    DISK_FREE_BYTES_FIELD_NUMBER: _ClassVar[int]
    CERTIFICATE_EXPIRES_FIELD_NUMBER: _ClassVar[int]
    LANE_SETUPS_FIELD_NUMBER: _ClassVar[int]
    SNAPSHOTS_INSTALLED_FIELD_NUMBER: _ClassVar[int]
    SUPPORTED_FIELD_NUMBER: _ClassVar[int]
    ACTIVE_FIELD_NUMBER: _ClassVar[int]
    PROBES_FIELD_NUMBER: _ClassVar[int]
    QUOTAS_FIELD_NUMBER: _ClassVar[int]
    BLOCKING_OBLIGATIONS_FIELD_NUMBER: _ClassVar[int]
    NEWEST_FORMAT_FIELD_NUMBER: _ClassVar[int]
    ACTIVITY_FIELD_NUMBER: _ClassVar[int]
    SLOWED_FOR_FIELD_NUMBER: _ClassVar[int]
    GIVEN_UP_ON_FIELD_NUMBER: _ClassVar[int]
    GRACE_LEFT_MS_FIELD_NUMBER: _ClassVar[int]
    TENANT_QUOTAS_FIELD_NUMBER: _ClassVar[int]
    CERTIFICATE_WARNING_FIELD_NUMBER: _ClassVar[int]
    HAS_SHARED_FILE_FIELD_NUMBER: _ClassVar[int]
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    SHORT_OF_ROOM_FIELD_NUMBER: _ClassVar[int]
    SNAPSHOT_NEEDS_BYTES_FIELD_NUMBER: _ClassVar[int]
    TENANTS_SLOWED_FIELD_NUMBER: _ClassVar[int]
    BACKED_UP_AT_FIELD_NUMBER: _ClassVar[int]
    HOLDS_BACK_STOP_FIELD_NUMBER: _ClassVar[int]
    name: str
    role: str
    leader: str
    term: int
    applied_index: int
    revision: int
    lineage: int
    membership: Membership
    history: _history_pb2.History
    receipts_per_second: float
    disk_bytes: int
    disk_free_bytes: int
    certificate_expires: int
    lane_setups: int
    snapshots_installed: int
    supported: Capabilities
    active: Capabilities
    probes: _containers.RepeatedCompositeFieldContainer[Probe]
    quotas: _containers.RepeatedCompositeFieldContainer[Quota]
    blocking_obligations: int
    newest_format: int
    activity: str
    slowed_for: _containers.RepeatedScalarFieldContainer[str]
    given_up_on: _containers.RepeatedScalarFieldContainer[str]
    grace_left_ms: int
    tenant_quotas: _containers.RepeatedCompositeFieldContainer[TenantQuota]
    certificate_warning: int
    has_shared_file: bool
    cluster: str
    short_of_room: _containers.RepeatedScalarFieldContainer[str]
    snapshot_needs_bytes: int
    tenants_slowed: int
    backed_up_at: int
    holds_back_stop: bool
    def __init__(self, name: _Optional[str] = ..., role: _Optional[str] = ..., leader: _Optional[str] = ..., term: _Optional[int] = ..., applied_index: _Optional[int] = ..., revision: _Optional[int] = ..., lineage: _Optional[int] = ..., membership: _Optional[_Union[Membership, _Mapping]] = ..., history: _Optional[_Union[_history_pb2.History, _Mapping]] = ..., receipts_per_second: _Optional[float] = ..., disk_bytes: _Optional[int] = ..., disk_free_bytes: _Optional[int] = ..., certificate_expires: _Optional[int] = ..., lane_setups: _Optional[int] = ..., snapshots_installed: _Optional[int] = ..., supported: _Optional[_Union[Capabilities, _Mapping]] = ..., active: _Optional[_Union[Capabilities, _Mapping]] = ..., probes: _Optional[_Iterable[_Union[Probe, _Mapping]]] = ..., quotas: _Optional[_Iterable[_Union[Quota, _Mapping]]] = ..., blocking_obligations: _Optional[int] = ..., newest_format: _Optional[int] = ..., activity: _Optional[str] = ..., slowed_for: _Optional[_Iterable[str]] = ..., given_up_on: _Optional[_Iterable[str]] = ..., grace_left_ms: _Optional[int] = ..., tenant_quotas: _Optional[_Iterable[_Union[TenantQuota, _Mapping]]] = ..., certificate_warning: _Optional[int] = ..., has_shared_file: bool = ..., cluster: _Optional[str] = ..., short_of_room: _Optional[_Iterable[str]] = ..., snapshot_needs_bytes: _Optional[int] = ..., tenants_slowed: _Optional[int] = ..., backed_up_at: _Optional[int] = ..., holds_back_stop: bool = ...) -> None: ...
