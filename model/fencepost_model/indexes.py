"""The indexes of records' unique values and tags.

A row stays until its record is deleted. One whose record has ended counts as absent meanwhile.
"""

from collections.abc import Iterator, Mapping

from fencepost_model import pools
from fencepost_model.store import Context, key_of
from fencepost_proto.sessions_pb2 import Record
from fencepost_proto.state_pb2 import Claim, Mark

_MARK = Mark()


def claimant(context: Context, name: str, value: str) -> str | None:
    """The key of the record that was last given a unique value."""
    claim = context.store.claims.get(_claim_path(context, name, value))
    return claim.key if claim else None


def tagged(context: Context, name: str, value: str, key_prefix: str, after: str) -> Iterator[str]:
    """Keys, in order."""
    prefix = _tag_prefix(context, name, value)
    for path, _ in context.store.tags.scan(prefix + key_prefix, prefix + after):
        yield path.removeprefix(prefix)


def set_unique(context: Context, path: str, record: Record, unique: Mapping[str, str]) -> None:
    claims, key = context.store.claims, key_of(path)
    before = {each.name: each.value for each in record.unique}
    if before == unique:
        return
    for name, value in before.items():
        # An earlier step, or a record that was made after this one had ended, may have it now.
        if unique.get(name) != value and claimant(context, name, value) == key:
            claims.delete(_claim_path(context, name, value))
            pools.note_freed(context, name, value)
    del record.unique[:]
    for name, value in unique.items():
        record.unique.add(name=name, value=value)
        if before.get(name) != value:
            claims.put(_claim_path(context, name, value), Claim(key=key))
            pools.note_taken(context, name, value)


def set_tags(context: Context, path: str, record: Record, tags: Mapping[str, str]) -> None:
    rows, key = context.store.tags, key_of(path)
    before = {each.name: each.value for each in record.tags}
    if before == tags:
        return
    for name, value in before.items():
        if tags.get(name) != value:
            rows.delete(_tag_prefix(context, name, value) + key)
    del record.tags[:]
    for name, value in tags.items():
        record.tags.add(name=name, value=value)
        if before.get(name) != value:
            rows.put(_tag_prefix(context, name, value) + key, _MARK)


def _claim_path(context: Context, name: str, value: str) -> str:
    return f"{context.tenant}/{name}\0{value}"


def _tag_prefix(context: Context, name: str, value: str) -> str:
    """The length keeps the value apart from the key that follows it."""
    return f"{context.tenant}/{name}\0{len(value):03x}{value}"
