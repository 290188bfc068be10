"""A follower whose snapshot is slow, under writes that would fill the leader's pinned log."""

from contextlib import contextmanager
from dataclasses import replace
from itertools import count

import pytest

from fencepost_model.identity import Identity, Role
from fencepost_proto import errors_pb2 as errors
from fencepost_proto import lanes_pb2 as methods
from fencepost_proto import transitions_pb2 as pb
from fencepost_proto.sessions_pb2 import KeepAliveRequest
from fencepost_service.core import catch_up
from tests.simulator import disks
from tests.simulator.run import founded

PINNED_BYTES = 128 * 1024
PAYLOAD_BYTES = 4096
TTL_MS = 1000
PAUSE_S = 0.05
"""Between a writer's calls. Unslowed, it fills the pinned log in about two seconds."""
SNAPSHOT_S = 5.0


class Caller:
    """Makes one call after another at the leader, and notes how long each took."""

    is_backlogged, queue = False, "one lane"
    identity = Identity("sim", Role.CLIENT, "t", "caller")

    def __init__(self, world, method, requests):
        self.world, self.method, self.requests = world, method, requests
        self.replies, self.waits = [], []
        self._ask()

    def reply(self, _tag, data):
        assert not errors.Done.FromString(data).error.code
        self.replies.append(data)
        self.waits.append(self.world.now - self._asked_at)
        self.world.after(PAUSE_S, self._ask)

    def _ask(self):
        if request := next(self.requests, None):
            self._asked_at = self.world.now
            self.world.leader().submit(self, 0, self.method, request.SerializeToString())


def create(number):
    step = pb.Step(key=f"k{number}", lease=pb.ACQUIRE, owner="o", lease_ttl_ms=TTL_MS)
    step.mutation, step.payload = pb.CREATE, number.to_bytes(PAYLOAD_BYTES)
    body = pb.Transition(steps=[step]).SerializeToString()
    return pb.Request(id=b"%016d" % number, body=body)


class Scene:
    """A writer and a lease's holder go on while a follower is away, and then it starts again."""

    def __init__(self, world, snapshot_s, away_s):
        self.world = world
        assert world.run(10, lambda: world.oracle.state.head.format > 1 and world.leader())
        self.leader = world.leader()
        self.follower = next(v for v in world.voters.values() if v is not self.leader)
        self.follower.crash(restart_after=None)
        self._slow_down_snapshots(snapshot_s)
        self.holder = self._hold_a_lease()
        self.writer = Caller(world, methods.EXECUTE, map(create, count(1)))
        world.run(away_s)
        self.follower.start()

    @property
    def status(self):
        return self.leader.replica.status()

    def has_caught_up(self):
        log = self.leader.log
        assert log.bytes_after(log.first_index) < 1.5 * PINNED_BYTES  # it is trimmed at a flush
        is_level = self.follower.replica.head.index >= self.leader.replica.head.index - 2
        return is_level and not self.status.slowed_for

    def writes_freely(self):
        self.world.run(3)
        return max(self.writer.waits[-20:]) < PAUSE_S

    def _hold_a_lease(self):
        acquirer = Caller(self.world, methods.EXECUTE, iter([create(0)]))
        assert self.world.run(1, lambda: acquirer.replies)
        fence = pb.Outcome.FromString(acquirer.replies[0]).fences[0]
        renewal = KeepAliveRequest(guard=pb.Guard(key="k0", owner="o", fence=fence), ttl_ms=TTL_MS)
        return Caller(self.world, methods.KEEP_ALIVE, (renewal for _ in count()))

    def _slow_down_snapshots(self, seconds):
        follower, install = self.follower, self.follower._install

        def install_when_free(image):
            if not follower.replica.disk.is_flushing:
                install(image)
            else:
                follower._later(0.01, install_when_free, image)

        follower._install = lambda image: follower._later(seconds, install_when_free, image)


@pytest.fixture(autouse=True)
def a_limit_that_does_not_grow_with_the_state(monkeypatch):
    monkeypatch.setattr(catch_up, "STATE_SHARE", 0)


@contextmanager
def scene(snapshot_s=SNAPSHOT_S, away_s=3, slowed_bytes_per_s=PINNED_BYTES / 2):
    with founded(seed=1, voters=3, start_empty=True) as world:
        world.settings = replace(
            world.settings,
            pinned_log_bytes=PINNED_BYTES,
            slowed_bytes_per_s=slowed_bytes_per_s,
            flush_s=0.1,  # so that a snapshot lacks little of the pinned log, as at full size
        )
        disks.finish_founding(world)
        assert world.run(5, lambda: all(voter.replica for voter in world.voters.values()))
        yield Scene(world, snapshot_s, away_s)


@pytest.mark.parametrize("away_s", [3, catch_up.AWAY_S + 2])
def test_writers_are_slowed_until_one_slow_snapshot_is_enough_and_renewals_are_not(away_s):
    with scene(away_s=away_s) as it:
        assert it.world.run(SNAPSHOT_S, lambda: it.status.slowed_for == [it.follower.name])
        assert it.world.run(2 * SNAPSHOT_S, it.has_caught_up)
        assert it.world.tally["snapshots"] == 1
        assert max(it.holder.waits) < PAUSE_S < max(it.writer.waits)
        assert it.writes_freely() and len(it.world.oracle.leaders) == 1


def test_without_the_slowing_it_fetches_one_snapshot_after_another():
    with scene(slowed_bytes_per_s=1e12) as it:
        assert not it.world.run(3.5 * SNAPSHOT_S, it.has_caught_up)
        assert it.world.tally["snapshots"] == 3


def test_a_follower_that_dies_slows_nobody():
    with scene() as it:
        assert it.world.run(SNAPSHOT_S, lambda: it.status.slowed_for)
        it.follower.crash(restart_after=None)
        assert it.writes_freely() and not it.status.slowed_for
        it.world.run(catch_up.AWAY_S)
        log = it.leader.log
        assert log.bytes_after(log.first_index) < PINNED_BYTES / 2


def test_a_follower_that_gets_nowhere_is_given_up_on_and_later_tried_again(monkeypatch):
    monkeypatch.setattr(catch_up, "RETRY_S", 5)
    monkeypatch.setattr(catch_up, "SLOWEST_SHARE", 0.25)
    with scene(snapshot_s=1000) as it:
        assert it.world.run(60, lambda: it.status.given_up_on == [it.follower.name])
        assert it.writes_freely() and not it.status.slowed_for
        assert it.world.run(5, lambda: it.status.slowed_for)
