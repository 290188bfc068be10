"""A group as it is stored, and the plan that every member works out from that."""

from collections.abc import Mapping

from fencepost.results import Record
from fencepost_model.errors import InvalidRequest

MOST_SHARDS = 65_536
COUNT, MEMBERS = "count", "members/"
"""After the group's prefix. A shard's key has just its number there."""
HOLDER = "member"
"""A tag of each shard's record: its holder's own fence, which tells apart two runs of one name."""


def prefix_of(group: str) -> str:
    if not (isinstance(group, str) and group and "/" not in group):
        raise InvalidRequest("a group's name is a text, not empty and without `/`")
    return f"shards/{group}/"


class Group:
    """All of one revision. Members are known by the fences of their own leases."""

    def __init__(self, prefix: str, records: Mapping[str, Record]) -> None:
        self.counter = records.get(prefix + COUNT)
        self.count = self.counter.value or 0 if self.counter else 0
        self.members: dict[int, Record] = {}
        self.shards: dict[int, Record] = {}
        """Those that are held."""
        for key, record in records.items():
            if not record.ephemeral:
                continue
            if (name := key.removeprefix(prefix)).startswith(MEMBERS):
                self.members[record.fence] = record
            elif name.isdecimal() and record.tags.get(HOLDER, "").isdecimal():
                self.shards[int(name)] = record
        self.holders = {number: int(each.tags[HOLDER]) for number, each in self.shards.items()}

    def plan(self) -> dict[int, int]:
        """The member that each shard is to go to, if it is to go anywhere."""
        return plan(self.count, sorted(self.members), self.holders)


def plan(count: int, members: list[int], holders: Mapping[int, int]) -> dict[int, int]:
    """The fewest moves that balance the group. Making some of them changes none of the others.

    So members that see different moments of one rebalancing agree on what is left of it.
    """
    if not members:
        return {}
    held: dict[int, list[int]] = {member: [] for member in members}
    loose: list[int] = []  # free, or of a member that has gone
    for number in range(count):
        held.get(holders.get(number, 0), loose).append(number)
    share, extra = divmod(count, len(members))
    favoured = set(sorted(members, key=lambda member: len(held[member]) <= share)[:extra])
    takers = []
    for member, own in held.items():
        quota = share + (member in favoured)
        loose += own[quota:]
        takers += [member] * (quota - len(own))
    return dict(zip(sorted(loose), takers, strict=True))
