"""The two clocks that a client reads. Neither is the wall clock."""

import time

now = time.monotonic
"""For deadlines."""

_LEASE_CLOCK = getattr(time, "CLOCK_BOOTTIME", getattr(time, "CLOCK_MONOTONIC", None))
"""None on Windows, whose monotonic clock is of that kind already."""


def lease_now() -> float:
    """Goes on while the machine is suspended, as Linux's plain monotonic clock does not."""
    return time.monotonic() if _LEASE_CLOCK is None else time.clock_gettime(_LEASE_CLOCK)
