"""One form in bytes for a message with maps, on every back end of protobuf.

Protobuf's own "deterministic" form differs between back ends in the order of a map's entries.
Voters of every release compare digests of this form, so it must never change.
"""

from google.protobuf.message import Message


def map_order(key: str) -> bytes:
    """The order of upb, protobuf's default back end: by bytes, but `a-b` comes before `a`."""
    return key.encode() + b"\xff"  # above every byte of UTF-8


def serialise(message: Message) -> bytes:
    """Fields by number, and then unknown ones. Maps must be from strings to scalars."""
    kind, parts = type(message), []
    unknown = kind()
    unknown.CopyFrom(message)
    for field, value in message.ListFields():
        unknown.ClearField(field.name)
        if field.message_type is None:
            parts.append(kind(**{field.name: value}).SerializeToString())
        elif field.message_type.GetOptions().map_entry:
            for key in sorted(value, key=map_order):
                parts.append(kind(**{field.name: {key: value[key]}}).SerializeToString())
        elif not isinstance(value, Message):  # repeated; protobuf 5 has no `is_repeated`
            parts += [_nested(kind(**{field.name: [inner]}), inner) for inner in value]
        else:
            parts.append(_nested(kind(**{field.name: value}), value))
    return b"".join(parts) + unknown.SerializeToString()


def _nested(outer: Message, inner: Message) -> bytes:
    """`outer` holds only `inner`, whose tag and length are the same in any order."""
    tag_and_length = outer.SerializeToString()[: outer.ByteSize() - inner.ByteSize()]
    return tag_and_length + serialise(inner)
