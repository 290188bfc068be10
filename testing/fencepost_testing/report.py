"""What the fixture's voters say about themselves."""

import msgspec


class Report(msgspec.Struct):
    """A voter's answer to one line of its input."""

    leader: str = ""
    """The name of the voter that it follows, or its own."""
    is_serving: bool = False
    is_ready: bool = False
    """It has caught up, and every feature is switched on."""
    now_us: int = 0
    """Cluster time, as far as it has applied the log."""
