"""The cluster that the `fencepost_cluster` fixture gives to a test."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from fencepost_bench.cluster import founded
from fencepost_testing.report import Report
from fencepost_testing.voters import Voters

LONGEST_ADVANCE = timedelta(days=3650)
SETTLE_S = 60.0
POLL_S = 0.01


class LocalCluster:
    """Three voters. Each method blocks until the cluster serves, in sync and async tests alike."""

    def __init__(self, voters: Voters) -> None:
        self.client_config = voters.client_file
        """The file for `fencepost.connect`, of the tenant `default`."""
        self.admin_config = voters.admin_file
        """The file for `fencepost.admin.connect`."""
        self._voters = voters
        self._lock = threading.Lock()  # a test may call from several threads
        self._is_in_outage = False
        voters.start()
        self._settle()

    def advance(self, seconds: float | timedelta) -> None:
        """Move cluster time on at once, so that leases and records expire without a wait."""
        amount_s = seconds.total_seconds() if isinstance(seconds, timedelta) else seconds
        if not isinstance(amount_s, int | float):
            raise TypeError(f"advance takes seconds or a timedelta, not a {type(seconds).__name__}")
        if not 0 <= amount_s <= LONGEST_ADVANCE.total_seconds():
            raise ValueError(f"time moves on by 0 to {LONGEST_ADVANCE.days} days, not by {seconds}")
        with self._lock:
            self._refuse_in_outage("advance")
            self._settle(self._settle().now_us + round(amount_s * 1_000_000))

    def kill_leader(self) -> None:
        """Kill the leader with SIGKILL, and start it again."""
        with self._lock:
            self._refuse_in_outage("kill_leader")
            leader = self._settle().leader
            self._voters.kill(leader)
            self._voters.start(leader)
            self._settle()

    @contextmanager
    def outage(self) -> Iterator[None]:
        """The cluster has no quorum inside the block, and serves again after it."""
        with self._lock:
            self._refuse_in_outage("outage")
            leader = self._settle().leader
            # One follower stays, to delete the files if the tests are killed meanwhile.
            follower = next(name for name in self._voters.names if name != leader)
            self._voters.kill(leader, follower)
            self._is_in_outage = True
        try:
            yield
        finally:
            with self._lock:
                self._is_in_outage = False
                self._voters.start(leader, follower)
                self._settle()

    def _refuse_in_outage(self, method: str) -> None:
        if self._is_in_outage:
            raise RuntimeError(f"{method}() needs a leader, and there is none inside outage()")

    def _settle(self, target_us: int = 0) -> Report:
        """Waits until all follow one leader that has reached the time, and returns its report."""
        deadline = time.monotonic() + SETTLE_S
        while True:
            reports = [self._voters.ask(name, target_us) for name in self._voters.names]
            for leader in reports:
                all_follow = all(each.is_ready and each.leader == leader.leader for each in reports)
                if leader.is_serving and all_follow and leader.now_us >= target_us:
                    return leader
            if time.monotonic() > deadline:
                raise TimeoutError(f"the voters did not settle within {SETTLE_S:g} s: {reports}")
            time.sleep(POLL_S)


@contextmanager
def running() -> Iterator[LocalCluster]:
    """A new cluster that is ready for use. Its processes and files end with the block."""
    with founded(kind=Voters) as voters:
        assert isinstance(voters, Voters)
        yield LocalCluster(voters)
