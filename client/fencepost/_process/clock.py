"""The two clocks that a client reads, and how often. Neither is the wall clock."""

import time

TICK_S = 0.025
"""One timer serves every deadline: a timer per call could double the client's cost."""
POLL_S = 0.005
"""How often a client that is connecting or closing looks whether it has finished."""

now = time.monotonic
"""For deadlines."""

_LEASE_CLOCK = getattr(time, "CLOCK_BOOTTIME", getattr(time, "CLOCK_MONOTONIC", None))
"""None on Windows, whose monotonic clock is of that kind already."""


def lease_now() -> float:
    """Goes on while the machine is suspended, as Linux's plain monotonic clock does not."""
    return time.monotonic() if _LEASE_CLOCK is None else time.clock_gettime(_LEASE_CLOCK)
