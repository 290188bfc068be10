"""The shapes of load that `compare` puts on each store."""

from dataclasses import dataclass

from fencepost_bench.workload import Session, make_sessions

SESSIONS, GROUPS, PACKED = 8192, 1024, 64
ROOT = "ue/"
GROUP_PREFIXES = tuple(f"{ROOT}{number:04}/" for number in range(GROUPS))
IDLE_PREFIXES = tuple(f"idle/{number:04}/" for number in range(5000))


@dataclass(frozen=True)
class Job:
    callers: int
    """Each has one call in flight."""
    clients: int = 1
    """The callers are dealt out among these."""
    sessions_per_call: int = 1
    is_reading: bool = False
    watched: tuple[str, ...] = ()
    """The prefix of each watch."""
    watching_clients: int = 0
    """The watches are dealt out among these, which make no calls."""


JOBS = {
    "write-1": Job(1),
    "read-64": Job(64, is_reading=True),
    "write-64": Job(64),
    "idle-5000": Job(64, watched=IDLE_PREFIXES, watching_clients=3),
    "watches-1024": Job(64, watched=GROUP_PREFIXES, watching_clients=3),
    "fan-out-50": Job(64, watched=(ROOT,) * 50, watching_clients=50),
    "clients-200": Job(200, clients=200),
    "write-1024": Job(1024),
    "packed": Job(1024 // PACKED, sessions_per_call=PACKED),
}
"""In the order of a round. Those that leave the most receipts behind come last."""


def grouped_sessions() -> list[Session]:
    """The sessions that callers use, with as many under each group's prefix."""
    return [
        Session(GROUP_PREFIXES[number % GROUPS] + scattered.key)
        for number, scattered in enumerate(make_sessions(SESSIONS, prefix=""))
    ]
