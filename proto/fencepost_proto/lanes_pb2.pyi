from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Method(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    METHOD_UNSPECIFIED: _ClassVar[Method]
    EXECUTE: _ClassVar[Method]
    GET_RECEIPT: _ClassVar[Method]
    VOID: _ClassVar[Method]
    KEEP_ALIVE: _ClassVar[Method]
    RELEASE: _ClassVar[Method]
    GET_RECORD: _ClassVar[Method]
    GET_LEASE: _ClassVar[Method]
    LIST_RECORDS: _ClassVar[Method]
    WATCH: _ClassVar[Method]
    GET_HISTORY: _ClassVar[Method]
    TAKE_TURN: _ClassVar[Method]
    COUNT_RECORDS: _ClassVar[Method]
    LIST_LEASES: _ClassVar[Method]
    SUBSCRIBE: _ClassVar[Method]
    UNSUBSCRIBE: _ClassVar[Method]
    WATCH_PROGRESS: _ClassVar[Method]
    BIND: _ClassVar[Method]
    GET_FACT: _ClassVar[Method]
    LIST_FACTS: _ClassVar[Method]
    GET_PROGRESS: _ClassVar[Method]
    LIST_OBLIGATIONS: _ClassVar[Method]
    READ_RECORDS: _ClassVar[Method]
    FIND_RECORD: _ClassVar[Method]
    TAKE_JOB: _ClassVar[Method]
    LIST_JOBS: _ClassVar[Method]
    LIST_QUEUES: _ClassVar[Method]
    KEEP_ALIVE_MANY: _ClassVar[Method]
    BROWSE: _ClassVar[Method]
    LIST_WAITERS: _ClassVar[Method]
    GET_TRAFFIC: _ClassVar[Method]
    ADVANCE: _ClassVar[Method]
    RESIZE: _ClassVar[Method]
    SET_QUOTA: _ClassVar[Method]
    REVOKE: _ClassVar[Method]
    CHECKPOINT: _ClassVar[Method]
    CHANGE_MEMBERS: _ClassVar[Method]
    MOVE_LEADER: _ClassVar[Method]
    LIMIT_TENANT: _ClassVar[Method]
    NOTE_BACKUP: _ClassVar[Method]
    ACTIVATE: _ClassVar[Method]
    EXPIRE: _ClassVar[Method]
    MARK_ROOM: _ClassVar[Method]
METHOD_UNSPECIFIED: Method
EXECUTE: Method
GET_RECEIPT: Method
VOID: Method
KEEP_ALIVE: Method
RELEASE: Method
GET_RECORD: Method
GET_LEASE: Method
LIST_RECORDS: Method
WATCH: Method
GET_HISTORY: Method
TAKE_TURN: Method
COUNT_RECORDS: Method
LIST_LEASES: Method
SUBSCRIBE: Method
UNSUBSCRIBE: Method
WATCH_PROGRESS: Method
BIND: Method
GET_FACT: Method
LIST_FACTS: Method
GET_PROGRESS: Method
LIST_OBLIGATIONS: Method
READ_RECORDS: Method
FIND_RECORD: Method
TAKE_JOB: Method
LIST_JOBS: Method
LIST_QUEUES: Method
KEEP_ALIVE_MANY: Method
BROWSE: Method
LIST_WAITERS: Method
GET_TRAFFIC: Method
ADVANCE: Method
RESIZE: Method
SET_QUOTA: Method
REVOKE: Method
CHECKPOINT: Method
CHANGE_MEMBERS: Method
MOVE_LEADER: Method
LIMIT_TENANT: Method
NOTE_BACKUP: Method
ACTIVATE: Method
EXPIRE: Method
MARK_ROOM: Method

class Calls(_message.Message):
    __slots__ = ("tags", "methods", "requests", "takes_parts")
    TAGS_FIELD_NUMBER: _ClassVar[int]
    METHODS_FIELD_NUMBER: _ClassVar[int]
    REQUESTS_FIELD_NUMBER: _ClassVar[int]
    TAKES_PARTS_FIELD_NUMBER: _ClassVar[int]
    tags: _containers.RepeatedScalarFieldContainer[int]
    methods: _containers.RepeatedScalarFieldContainer[Method]
    requests: _containers.RepeatedScalarFieldContainer[bytes]
    takes_parts: bool
    def __init__(self, tags: _Optional[_Iterable[int]] = ..., methods: _Optional[_Iterable[_Union[Method, str]]] = ..., requests: _Optional[_Iterable[bytes]] = ..., takes_parts: bool = ...) -> None: ...

class Replies(_message.Message):
    __slots__ = ("tags", "replies", "notice", "part", "is_last_part", "caller")
    TAGS_FIELD_NUMBER: _ClassVar[int]
    REPLIES_FIELD_NUMBER: _ClassVar[int]
    NOTICE_FIELD_NUMBER: _ClassVar[int]
    PART_FIELD_NUMBER: _ClassVar[int]
    IS_LAST_PART_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    tags: _containers.RepeatedScalarFieldContainer[int]
    replies: _containers.RepeatedScalarFieldContainer[bytes]
    notice: Notice
    part: bytes
    is_last_part: bool
    caller: Caller
    def __init__(self, tags: _Optional[_Iterable[int]] = ..., replies: _Optional[_Iterable[bytes]] = ..., notice: _Optional[_Union[Notice, _Mapping]] = ..., part: _Optional[bytes] = ..., is_last_part: bool = ..., caller: _Optional[_Union[Caller, _Mapping]] = ...) -> None: ...

class Caller(_message.Message):
    __slots__ = ("cluster", "role", "tenant", "name")
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    ROLE_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    cluster: str
    role: str
    tenant: str
    name: str
    def __init__(self, cluster: _Optional[str] = ..., role: _Optional[str] = ..., tenant: _Optional[str] = ..., name: _Optional[str] = ...) -> None: ...

class Notice(_message.Message):
    __slots__ = ("leader", "leading", "term", "active_epoch", "voters", "lineage", "is_current", "format")
    class VotersEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    LEADER_FIELD_NUMBER: _ClassVar[int]
    LEADING_FIELD_NUMBER: _ClassVar[int]
    TERM_FIELD_NUMBER: _ClassVar[int]
    ACTIVE_EPOCH_FIELD_NUMBER: _ClassVar[int]
    VOTERS_FIELD_NUMBER: _ClassVar[int]
    LINEAGE_FIELD_NUMBER: _ClassVar[int]
    IS_CURRENT_FIELD_NUMBER: _ClassVar[int]
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    leader: str
    leading: bool
    term: int
    active_epoch: int
    voters: _containers.ScalarMap[str, str]
    lineage: int
    is_current: bool
    format: int
    def __init__(self, leader: _Optional[str] = ..., leading: bool = ..., term: _Optional[int] = ..., active_epoch: _Optional[int] = ..., voters: _Optional[_Mapping[str, str]] = ..., lineage: _Optional[int] = ..., is_current: bool = ..., format: _Optional[int] = ...) -> None: ...
