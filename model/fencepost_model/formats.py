"""What this release can read and do. A cluster switches on only what every voter advertises."""

FORMAT = 1
"""The form of the log, the state and snapshots."""

BACKUP_MARK = b"fencepost backup"
"""The last bytes of a backup file."""

FACTS = "facts"
RESIZE = "resize"
FEATURES = (FACTS, RESIZE)


class TooNew(Exception):
    """The cluster or its data uses something that this voter does not understand."""


def require_format(found: int, where: str) -> None:
    if found > FORMAT:
        raise TooNew(
            f"{where} has format {found}, and this release reads up to {FORMAT}; upgrade fencepost"
        )
