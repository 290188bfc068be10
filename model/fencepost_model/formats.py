"""What this release can read and do. A cluster switches on only what every voter advertises."""

from collections.abc import Iterable

FORMAT = 2
"""The newest form of the log, the state and snapshots.

In 2, receipts hold no English, and there are child leases, transfers and tenants' quotas.
"""
FOUNDING_FORMAT = 1
"""Every new folder starts here, so that a voter that joins can replay the log from its start."""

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


FORMAT_2 = feature_for(2)
ALL_FEATURES = with_formats(FEATURES, FORMAT)


class TooNew(Exception):
    """The cluster or its data uses something that this voter does not understand."""


def require_format(found: int, where: str) -> None:
    if found > FORMAT:
        raise TooNew(
            f"{where} has format {found}, and this release reads up to {FORMAT}; upgrade fencepost"
        )
