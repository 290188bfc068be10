from fencepost_proto import admin_pb2 as _admin_pb2
from fencepost_proto import history_pb2 as _history_pb2
from fencepost_proto import lanes_pb2 as _lanes_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Standing(_message.Message):
    __slots__ = ("is_ready", "is_stopping", "is_resting")
    IS_READY_FIELD_NUMBER: _ClassVar[int]
    IS_STOPPING_FIELD_NUMBER: _ClassVar[int]
    IS_RESTING_FIELD_NUMBER: _ClassVar[int]
    is_ready: bool
    is_stopping: bool
    is_resting: bool
    def __init__(self, is_ready: bool = ..., is_stopping: bool = ..., is_resting: bool = ...) -> None: ...

class Hello(_message.Message):
    __slots__ = ("id", "to", "peer_address", "lineage", "profile", "supported", "incarnations", "cluster", "has_committed", "takes_pieces")
    class IncarnationsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bytes
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    TO_FIELD_NUMBER: _ClassVar[int]
    PEER_ADDRESS_FIELD_NUMBER: _ClassVar[int]
    LINEAGE_FIELD_NUMBER: _ClassVar[int]
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    SUPPORTED_FIELD_NUMBER: _ClassVar[int]
    INCARNATIONS_FIELD_NUMBER: _ClassVar[int]
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    HAS_COMMITTED_FIELD_NUMBER: _ClassVar[int]
    TAKES_PIECES_FIELD_NUMBER: _ClassVar[int]
    id: str
    to: str
    peer_address: str
    lineage: int
    profile: _history_pb2.Profile
    supported: _admin_pb2.Capabilities
    incarnations: _containers.ScalarMap[str, bytes]
    cluster: str
    has_committed: bool
    takes_pieces: bool
    def __init__(self, id: _Optional[str] = ..., to: _Optional[str] = ..., peer_address: _Optional[str] = ..., lineage: _Optional[int] = ..., profile: _Optional[_Union[_history_pb2.Profile, _Mapping]] = ..., supported: _Optional[_Union[_admin_pb2.Capabilities, _Mapping]] = ..., incarnations: _Optional[_Mapping[str, bytes]] = ..., cluster: _Optional[str] = ..., has_committed: bool = ..., takes_pieces: bool = ...) -> None: ...

class JoinRequest(_message.Message):
    __slots__ = ("hello", "listed", "ballot")
    HELLO_FIELD_NUMBER: _ClassVar[int]
    LISTED_FIELD_NUMBER: _ClassVar[int]
    BALLOT_FIELD_NUMBER: _ClassVar[int]
    hello: Hello
    listed: _containers.RepeatedCompositeFieldContainer[_admin_pb2.Member]
    ballot: int
    def __init__(self, hello: _Optional[_Union[Hello, _Mapping]] = ..., listed: _Optional[_Iterable[_Union[_admin_pb2.Member, _Mapping]]] = ..., ballot: _Optional[int] = ...) -> None: ...

class JoinReply(_message.Message):
    __slots__ = ("name", "problem", "is_founded", "ballot", "id", "clock_us", "supported", "member", "lineage", "has_place", "id_is_spent")
    NAME_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    IS_FOUNDED_FIELD_NUMBER: _ClassVar[int]
    BALLOT_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    CLOCK_US_FIELD_NUMBER: _ClassVar[int]
    SUPPORTED_FIELD_NUMBER: _ClassVar[int]
    MEMBER_FIELD_NUMBER: _ClassVar[int]
    LINEAGE_FIELD_NUMBER: _ClassVar[int]
    HAS_PLACE_FIELD_NUMBER: _ClassVar[int]
    ID_IS_SPENT_FIELD_NUMBER: _ClassVar[int]
    name: str
    problem: str
    is_founded: bool
    ballot: int
    id: str
    clock_us: int
    supported: _admin_pb2.Capabilities
    member: _admin_pb2.Member
    lineage: int
    has_place: bool
    id_is_spent: bool
    def __init__(self, name: _Optional[str] = ..., problem: _Optional[str] = ..., is_founded: bool = ..., ballot: _Optional[int] = ..., id: _Optional[str] = ..., clock_us: _Optional[int] = ..., supported: _Optional[_Union[_admin_pb2.Capabilities, _Mapping]] = ..., member: _Optional[_Union[_admin_pb2.Member, _Mapping]] = ..., lineage: _Optional[int] = ..., has_place: bool = ..., id_is_spent: bool = ...) -> None: ...

class Refusal(_message.Message):
    __slots__ = ("reason", "final")
    REASON_FIELD_NUMBER: _ClassVar[int]
    FINAL_FIELD_NUMBER: _ClassVar[int]
    reason: str
    final: bool
    def __init__(self, reason: _Optional[str] = ..., final: bool = ...) -> None: ...

class Frame(_message.Message):
    __slots__ = ("hello", "refusal", "messages", "piece", "is_last_piece")
    HELLO_FIELD_NUMBER: _ClassVar[int]
    REFUSAL_FIELD_NUMBER: _ClassVar[int]
    MESSAGES_FIELD_NUMBER: _ClassVar[int]
    PIECE_FIELD_NUMBER: _ClassVar[int]
    IS_LAST_PIECE_FIELD_NUMBER: _ClassVar[int]
    hello: Hello
    refusal: Refusal
    messages: _containers.RepeatedCompositeFieldContainer[Message]
    piece: bytes
    is_last_piece: bool
    def __init__(self, hello: _Optional[_Union[Hello, _Mapping]] = ..., refusal: _Optional[_Union[Refusal, _Mapping]] = ..., messages: _Optional[_Iterable[_Union[Message, _Mapping]]] = ..., piece: _Optional[bytes] = ..., is_last_piece: bool = ...) -> None: ...

class Message(_message.Message):
    __slots__ = ("kind", "term", "round", "index", "log_term", "commit", "terms", "bodies", "needs_snapshot", "matched", "unapplied_bytes", "is_watched", "spare_bytes")
    class Kind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        KIND_UNSPECIFIED: _ClassVar[Message.Kind]
        APPEND: _ClassVar[Message.Kind]
        PROBE: _ClassVar[Message.Kind]
        ACCEPTED: _ClassVar[Message.Kind]
        REJECTED: _ClassVar[Message.Kind]
        PROBED: _ClassVar[Message.Kind]
        PRE_VOTE: _ClassVar[Message.Kind]
        PRE_VOTED: _ClassVar[Message.Kind]
        VOTE: _ClassVar[Message.Kind]
        VOTED: _ClassVar[Message.Kind]
        TAKE_OVER: _ClassVar[Message.Kind]
        OUTDATED: _ClassVar[Message.Kind]
        ARRIVING: _ClassVar[Message.Kind]
    KIND_UNSPECIFIED: Message.Kind
    APPEND: Message.Kind
    PROBE: Message.Kind
    ACCEPTED: Message.Kind
    REJECTED: Message.Kind
    PROBED: Message.Kind
    PRE_VOTE: Message.Kind
    PRE_VOTED: Message.Kind
    VOTE: Message.Kind
    VOTED: Message.Kind
    TAKE_OVER: Message.Kind
    OUTDATED: Message.Kind
    ARRIVING: Message.Kind
    KIND_FIELD_NUMBER: _ClassVar[int]
    TERM_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    LOG_TERM_FIELD_NUMBER: _ClassVar[int]
    COMMIT_FIELD_NUMBER: _ClassVar[int]
    TERMS_FIELD_NUMBER: _ClassVar[int]
    BODIES_FIELD_NUMBER: _ClassVar[int]
    NEEDS_SNAPSHOT_FIELD_NUMBER: _ClassVar[int]
    MATCHED_FIELD_NUMBER: _ClassVar[int]
    UNAPPLIED_BYTES_FIELD_NUMBER: _ClassVar[int]
    IS_WATCHED_FIELD_NUMBER: _ClassVar[int]
    SPARE_BYTES_FIELD_NUMBER: _ClassVar[int]
    kind: Message.Kind
    term: int
    round: int
    index: int
    log_term: int
    commit: int
    terms: _containers.RepeatedScalarFieldContainer[int]
    bodies: _containers.RepeatedScalarFieldContainer[bytes]
    needs_snapshot: bool
    matched: int
    unapplied_bytes: int
    is_watched: bool
    spare_bytes: int
    def __init__(self, kind: _Optional[_Union[Message.Kind, str]] = ..., term: _Optional[int] = ..., round: _Optional[int] = ..., index: _Optional[int] = ..., log_term: _Optional[int] = ..., commit: _Optional[int] = ..., terms: _Optional[_Iterable[int]] = ..., bodies: _Optional[_Iterable[bytes]] = ..., needs_snapshot: bool = ..., matched: _Optional[int] = ..., unapplied_bytes: _Optional[int] = ..., is_watched: bool = ..., spare_bytes: _Optional[int] = ...) -> None: ...

class Forwarded(_message.Message):
    __slots__ = ("method", "request", "caller", "names")
    METHOD_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    NAMES_FIELD_NUMBER: _ClassVar[int]
    method: _lanes_pb2.Method
    request: bytes
    caller: _lanes_pb2.Caller
    names: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, method: _Optional[_Union[_lanes_pb2.Method, str]] = ..., request: _Optional[bytes] = ..., caller: _Optional[_Union[_lanes_pb2.Caller, _Mapping]] = ..., names: _Optional[_Iterable[str]] = ...) -> None: ...

class ForwardedReply(_message.Message):
    __slots__ = ("reply",)
    REPLY_FIELD_NUMBER: _ClassVar[int]
    reply: bytes
    def __init__(self, reply: _Optional[bytes] = ...) -> None: ...
