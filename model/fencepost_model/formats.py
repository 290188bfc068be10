"""What this release can read and do. A cluster switches on only what every voter advertises."""

from collections.abc import Collection, Iterable, Sequence

from fencepost_proto.admin_pb2 import Capabilities

FORMAT = 3
"""The newest form of the log, the state and snapshots.

`kinds.py` and `methods.py` say which steps and calls came with each.
"""
GRANTS_FORMAT = 2
"""The first with an event for each grant of a lease."""
KEEPERS_FORMAT = 3
"""The first in which a lease's row has its keepers and its longest TTL."""
WHOLE_FACT_QUOTA_FORMAT = 3
"""The first in which progress and obligations count towards the quota of facts."""
SEEN_REVISION_FORMAT = 3
"""The first in which a step may say when its generation was seen."""
GROWTH_FORMAT = 3
"""The first in which history grows, tenants have rates, and a full disk refuses growth."""
STORY_FORMAT = 3
"""The first in which an event says when, by whom and why."""
FOUNDING_FORMAT = 1
"""Of an empty state, before its voters have said what they all support."""

BACKUP_MARK = b"fencepost backup"
"""The last bytes of a backup file."""

FACTS = "facts"
RESIZE = "resize"
FEATURES = (FACTS, RESIZE)


def feature_for(format_: int) -> str:
    """A format's name as a feature, to gate a call on it or to hold it back. It is never stored."""
    return f"format-{format_}"


def with_formats(features: Iterable[str], format_: int) -> frozenset[str]:
    """The features, and the name of each format that a cluster switches on up to `format_`."""
    return frozenset([*features, *map(feature_for, range(FOUNDING_FORMAT + 1, format_ + 1))])


def supported_without(held_back: Collection[str]) -> Capabilities:
    """What this release can do, up to the first format that is held back."""
    later = range(FOUNDING_FORMAT + 1, FORMAT + 1)
    stop = next((each for each in later if feature_for(each) in held_back), FORMAT + 1)
    features = [name for name in FEATURES if name not in held_back]
    return Capabilities(formats=range(FOUNDING_FORMAT, stop), features=features)


def in_common(supported: Sequence[Capabilities]) -> tuple[int, list[str]]:
    """The newest format and all the features that each of these voters supports."""
    shared = set.intersection(*(set(each.formats) for each in supported))
    features = set.intersection(*(set(each.features) for each in supported))
    return max(shared, default=FOUNDING_FORMAT), sorted(features)


ALL_FEATURES = with_formats(FEATURES, FORMAT)


class TooNew(Exception):
    """The cluster or its data uses something that this voter does not understand."""


def require_format(found: int, where: str) -> None:
    if found > FORMAT:
        raise TooNew(
            f"{where} has format {found}, and this release reads up to {FORMAT}; upgrade fencepost"
        )
