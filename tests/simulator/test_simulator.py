"""A few seeds, scripted runs, and proof that the simulator can fail. `make simulate` runs more."""

import asyncio
import math
import sys

import pytest

import fencepost as fp
from fencepost._leases import renewer
from fencepost._transport import subscription
from fencepost._transport.calls import PendingCall
from fencepost._transport.subscription import RevisionReader, Subscription
from fencepost.mirror import Mirror
from fencepost_model import leases, quotas, records
from fencepost_model.identity import Identity, Role
from fencepost_proto import errors_pb2 as errors
from fencepost_proto import lanes_pb2 as methods
from fencepost_proto import transitions_pb2 as pb
from fencepost_proto.admin_pb2 import LeaderChoice, MemberChange
from fencepost_proto.sessions_pb2 import KeepAliveRequest, Key
from fencepost_service.core import turns
from fencepost_service.core.following import Following
from fencepost_service.core.reads import Reads
from fencepost_service.core.watches import Watches
from fencepost_storage.log import Log
from fencepost_storage.receipts import ReceiptTable
from fencepost_storage.witness import Witness
from tests import support
from tests.simulator.clients import Application
from tests.simulator.run import attempt, founded, run
from tests.simulator.seeds import assert_fails
from tests.simulator.world import World


class Asker:
    is_backlogged, queue = False, "asker"

    def __init__(self, role=Role.CLIENT):
        self.identity, self.replies = Identity("sim", role, "t", "asker"), []

    def ask(self, voter, method, request):
        voter.submit(self, 0, method, request.SerializeToString())

    def reply(self, _tag, data):
        self.replies.append(data)


def acquire(world, ttl_ms):
    assert world.run(10, lambda: world.oracle.state.head.lifecycle.active.epoch)
    body = pb.Transition(steps=[pb.Step(key="k", lease=pb.ACQUIRE, owner="o", lease_ttl_ms=ttl_ms)])
    asker = Asker()
    asker.ask(
        world.leader(), methods.EXECUTE, pb.Request(id=b"1" * 16, body=body.SerializeToString())
    )
    assert world.run(1, lambda: asker.replies)
    return pb.Guard(key="k", owner="o", fence=pb.Outcome.FromString(asker.replies[0]).fences[0])


def play(world, script, seconds):
    """One program does only what the script says, under the oracle's eye."""
    assert world.run(10, lambda: world.oracle.state.head.lifecycle.active.epoch)
    program = Application(world, "pod", "x")
    program.begin = lambda: program.loop.start(script(program))
    world.run(seconds)


def first_failure(seeds=60):
    return next(failure for seed in range(seeds) if (failure := attempt(seed)[2]))


def test_a_world_whose_tasks_fail_as_they_unwind_leaves_none_behind():
    async def fail_when_cancelled():
        try:
            await asyncio.Event().wait()
        finally:
            raise AssertionError("as it unwinds")

    with pytest.raises(AssertionError, match="as it unwinds"), founded(0, 3) as world:
        loops = [Application(world, f"pod-{n}", "x").loop for n in range(2)]
        for loop in loops * 2:
            loop.start(fail_when_cancelled())
        world.run(1)
    assert not any(asyncio.all_tasks(loop) for loop in loops)


@pytest.mark.parametrize("seed", range(4))
def test_a_seed_is_clean(seed):
    assert run(seed).tally["transitions"]


def test_a_seed_replays_exactly_in_another_process():
    source = "from tests.simulator.run import run; print(run(3).fingerprint)"
    elsewhere = asyncio.run(support.run(sys.executable, "-c", source, cwd=support.ROOT))
    assert elsewhere.out.strip() == run(3).fingerprint != run(11).fingerprint


def a_woken_leader_answers(method, make_request):
    with founded(seed=1, voters=3) as world:
        guard, frozen = acquire(world, ttl_ms=60_000), world.leader()
        world.blocked.update((other, frozen.host) for other in world.voters)
        frozen.pause(3)
        assert world.run(2.5, lambda: world.leader() is not frozen)
        asker = Asker()
        asker.ask(frozen, method, make_request(guard))
        assert world.run(10, lambda: asker.replies)
        world.blocked.clear()
        world.run(2)
        assert world.oracle.state.sessions.get("t/k").fence == guard.fence
        return errors.Done.FromString(asker.replies[0]).error.code


@pytest.mark.parametrize(
    ("method", "make_request", "code"),
    [
        (methods.GET_LEASE, lambda _: Key(key="k"), errors.NOT_LEADER),
        (methods.KEEP_ALIVE, lambda g: KeepAliveRequest(guard=g, ttl_ms=1), errors.OUTCOME_UNKNOWN),
        (methods.RELEASE, lambda guard: guard, errors.OUTCOME_UNKNOWN),
    ],
)
def test_a_leader_that_wakes_neither_reads_nor_confirms_nor_ends_a_lease(
    method, make_request, code
):
    assert a_woken_leader_answers(method, make_request) == code


@pytest.mark.parametrize("by", ["crash", "handover"])
def test_an_abandoned_lease_expires_though_leaders_change_faster_than_its_ttl(by):
    with founded(seed=2, voters=3) as world:
        acquire(world, ttl_ms=3000)
        began = world.now
        while world.oracle.state.sessions.get("t/k"):
            assert world.now < began + 60 and world.run(10, world.leader)
            if by == "crash":
                world.run(0.5)
                world.leader().crash(restart_after=0.1)
            else:
                Asker(Role.ADMIN).ask(world.leader(), methods.MOVE_LEADER, LeaderChoice())
                world.run(0.2)
        assert world.now - began >= 2.9 and len(world.oracle.leaders) > 5


def test_without_the_read_barrier_a_woken_leader_answers(monkeypatch):
    monkeypatch.setattr(Reads, "_is_confirmed", lambda *_: True)
    assert a_woken_leader_answers(methods.GET_LEASE, lambda _: Key(key="k")) == 0


def test_without_the_receipt_look_up_a_seed_fails(monkeypatch):
    monkeypatch.setattr(ReceiptTable, "find", lambda *_: None)
    failure = first_failure()
    assert "one ID had two outcomes" in failure or "lost receipts" in failure or "UNIQUE" in failure


def test_without_the_sync_a_seed_fails(monkeypatch):
    begin_sync = Log.begin_sync

    def sync_late(log):
        unsynced = vars(log).setdefault("unsynced", [])
        unsynced.append(begin_sync(log))
        return lambda: len(unsynced) > 3 and unsynced.pop(0)()

    monkeypatch.setattr(Log, "begin_sync", sync_late)
    monkeypatch.setattr(Witness, "saw", lambda *_: None)
    failure = first_failure()
    assert any(
        sign in failure for sign in ("two entries", "two leaders", "contradicts", "Forgotten")
    ), failure


def test_with_leases_that_end_early_a_seed_fails(monkeypatch):
    extend = leases.extend
    monkeypatch.setattr(leases, "extend", lambda context, row, ttl: extend(context, row, ttl // 2))
    assert_fails(1, "two holders at once")


def test_without_the_doubt_flag_a_seed_fails(monkeypatch):
    monkeypatch.setattr(PendingCall, "in_doubt", property(lambda _: False, lambda *_: None))
    assert_fails(0, "a ruled-out request ran")


def a_holder_with_a_slow_clock_is_cut_off(monkeypatch):
    async def script(program):
        async with program.client.hold("lock", "pod", ttl=60) as held:
            program.oracle.holds("x", held, program.loop)
            program.network.silent_until = math.inf
            await asyncio.Event().wait()

    monkeypatch.setattr(World, "clock_rate", lambda _: 1.005)
    with founded(seed=1, voters=1) as world:
        monkeypatch.setattr(World, "clock_rate", lambda _: 0.995)
        play(world, script, seconds=62)
        assert world.tally["holds"] == 1


def test_without_the_margin_for_clocks_a_lease_ends_before_it_is_lost(monkeypatch):
    a_holder_with_a_slow_clock_is_cut_off(monkeypatch)
    monkeypatch.setattr(renewer, "TRUSTED_SHARE", 1.0)
    with pytest.raises(AssertionError, match="a lease ended before `lost`"):
        a_holder_with_a_slow_clock_is_cut_off(monkeypatch)


def test_without_its_resume_point_a_watch_fails_a_seed(monkeypatch):
    suspend = Subscription.suspend

    def forget(watch):
        suspend(watch)
        watch._after = None

    monkeypatch.setattr(Subscription, "suspend", forget)
    assert_fails(1, "a watch has a gap")


def test_with_progress_that_counts_for_a_watch_that_is_behind_a_seed_fails(monkeypatch):
    monkeypatch.setattr(
        Subscription, "_is_following", property(lambda _: True, lambda *_: None), False
    )
    assert_fails(38, "a watch has a gap")


def test_with_watches_that_start_from_what_a_follower_has_a_seed_fails(monkeypatch):
    read = RevisionReader.read

    async def read_locally(reader, leases):
        return reader._dispatcher.feed.progress or await read(reader, leases)

    monkeypatch.setattr(RevisionReader, "read", read_locally)
    monkeypatch.setattr(subscription, "WatchGap", fp.Unavailable)
    assert_fails(0, "a stale start")


def test_with_watches_that_skip_what_a_snapshot_holds_a_seed_fails(monkeypatch):
    monkeypatch.setattr(Watches, "adopt", lambda watches, state: setattr(watches, "_state", state))
    assert_fails(1083, "a watch has a gap", range(2000))


def a_watch_outlives_its_followers(trouble):
    with founded(seed=1, voters=3) as world:
        acquire(world, ttl_ms=1000)
        program = Application(world, "pod", "x", lanes=3)
        assert world.run(5, lambda: program.dispatcher.feed.lane and program.completed)
        follower = world.voters[program.dispatcher.feed.lane.voter]
        assert follower is not world.leader()
        trouble(world, follower)
        world.run(1)
        program.is_running = False
        return world.run(5, lambda: not program.watcher.expected())


def cut_off(world, voter):
    world.blocked.update((other, voter.host) for other in world.voters)


def freeze(_world, voter):
    voter.pause(60)


def stop_applying(_world, voter):
    voter.replica._apply_slice = lambda _now: False


@pytest.mark.parametrize("trouble", [cut_off, freeze, stop_applying])
def test_a_watch_moves_on_from_a_follower_in_trouble(trouble):
    assert a_watch_outlives_its_followers(trouble)


@pytest.mark.parametrize("trouble", [cut_off, stop_applying])
def test_a_watch_is_stuck_at_a_follower_that_does_not_say_that_it_is_stale(trouble, monkeypatch):
    monkeypatch.setattr(Following, "keeps_up", lambda *_: True)
    assert not a_watch_outlives_its_followers(trouble)


def a_parent_is_transferred_and_its_child_listed():
    async def script(program):
        transition = program.client.transition
        parent = (await transition(fp.Step("a", fp.Acquire("pod", 9)))).guard
        await transition(fp.Step("b", fp.AcquireUnder(parent)))
        await transition(fp.Step("a", fp.Transfer(parent, "heir", 9)))
        await program.leases("a")

    with founded(seed=1, voters=3) as world:
        play(world, script, seconds=2)
        assert world.tally["transfers"] == 1


def test_children_that_keep_their_fence_in_a_transfer_are_noticed(monkeypatch):
    a_parent_is_transferred_and_its_child_listed()
    monkeypatch.setattr(leases, "fence_of", lambda session, _source: session.fence)
    with pytest.raises(AssertionError, match="a lease was listed after its end"):
        a_parent_is_transferred_and_its_child_listed()


def test_with_children_that_outlive_their_parent_a_seed_fails(monkeypatch):
    source_of = leases.source_of

    def parent_even_if_expired(context, session):
        parent = session.parent_path and context.store.sessions.get(session.parent_path)
        return parent if parent and parent.has_children else source_of(context, session)

    monkeypatch.setattr(leases, "source_of", parent_even_if_expired)
    assert_fails(2, "a stale guard was accepted")


def test_with_ephemeral_records_that_wait_for_their_event_a_seed_fails(monkeypatch):
    generation_of = records.generation_of

    def ignoring_the_lease(context, session):
        record = session.record
        return record.generation if record.ephemeral else generation_of(context, session)

    monkeypatch.setattr(records, "generation_of", ignoring_the_lease)
    assert_fails(2, "an ephemeral record outlived its lease")


def test_with_a_mirror_that_drops_an_event_a_seed_fails(monkeypatch):
    apply = Mirror._apply
    monkeypatch.setattr(Mirror, "_apply", lambda self, events, to: apply(self, events[:-1], to))
    assert_fails(0, "wrong mirror")


def test_with_a_leader_that_does_not_wait_for_tickets_a_seed_fails(monkeypatch):
    monkeypatch.setattr(turns.Turns, "_is_held_back", lambda *_: False)
    assert_fails(10, "a waiter was overtaken")


def test_without_the_quota_check_a_seed_fails(monkeypatch):
    monkeypatch.setattr(quotas, "check", lambda *_: None)
    assert_fails(9, "a tenant passed its quota")


def test_a_leader_whose_disk_hangs_gives_up_the_lead():
    with founded(seed=1, voters=3) as world:
        acquire(world, ttl_ms=1000)
        stuck = world.leader()
        stuck.replica.disk.begin_sync = lambda: None
        assert world.run(10, lambda: world.leader() not in (stuck, None))


def test_a_new_leader_does_not_take_a_dead_voter_for_a_live_one():
    with founded(seed=1, voters=3) as world:
        acquire(world, ttl_ms=1000)
        (dead := world.leader()).crash(restart_after=None)
        assert world.run(10, world.leader)
        (other,) = {each.id for each in world.voters.values()} - {dead.id, world.leader().id}
        asker = Asker(Role.ADMIN)
        for _ in range(15):
            asker.ask(world.leader(), methods.CHANGE_MEMBERS, MemberChange(remove=other))
            world.run(0.1)
        assert any(b"lose the quorum" in reply for reply in asker.replies)
        assert len(world.leader().replica.members.members) == 3
