"""Scripted foundings and lost disks, and proof that the simulator notices each broken rule."""

from contextlib import contextmanager
from dataclasses import replace

import pytest

from fencepost_proto.peer_pb2 import JoinReply
from fencepost_service.core.empty import EmptyVoter
from fencepost_service.core.membership import MemberChanges
from tests.simulator import disks
from tests.simulator.clients import Operator
from tests.simulator.empty import Joining
from tests.simulator.run import LOSES_DISKS, founded
from tests.simulator.seeds import assert_fails
from tests.simulator.test_simulator import acquire
from tests.simulator.voter import Voter

SEEDS = range(LOSES_DISKS, 300, 3)


@contextmanager
def running():
    """Three voters that started empty, and have acknowledged a write."""
    with founded(seed=1, voters=3, start_empty=True) as world:
        world.run(0.1)
        disks.found(world)
        assert world.run(5, lambda: all_vote(world))
        acquire(world, ttl_ms=600_000)
        yield world


def all_vote(world):
    members = world.oracle.state.head.membership.members
    is_whole = disks.are_all_members(world) and all(member.voting for member in members)
    return is_whole and world.leader()


def lose_disk(voter):
    lost = voter.disk
    voter.swap_disk(voter.new_disk(), restart_after=0)
    return lost


def test_empty_voters_never_found_a_cluster_by_themselves():
    with founded(seed=1, voters=3, start_empty=True) as world:
        assert not world.run(10, lambda: world.tally["foundings"])
        assert world.voters["v2"].joining.voter.waits_for() == "`fencepost found`"


@pytest.mark.parametrize("cut_off_ms", range(0, 32, 4))
def test_a_found_that_is_cut_off_can_be_run_again_and_twice_at_once(cut_off_ms):
    with founded(seed=cut_off_ms, voters=3, start_empty=True) as world:
        world.run(0.1)
        disks.found(world, cut_off_after=cut_off_ms / 1000)
        for _ in range(3):
            world.run(0.1)
            disks.found(world)
            disks.found(world)
        assert world.run(5, lambda: all_vote(world)) and world.tally["foundings"] == 1


def test_each_disk_can_be_lost_in_turn_and_an_old_one_is_refused():
    with running() as world:
        for voter in world.voters.values():
            lost = lose_disk(voter)
            assert world.run(5, lambda: all_vote(world))
        assert world.leader().replica.disk.state.sessions.get("t/k")
        voter.swap_disk(lost, restart_after=0)
        assert world.run(2, lambda: lost.is_refused)


def test_a_majority_of_empty_voters_waits_and_says_how_to_go_on():
    with running() as world:
        first, second, _ = world.voters.values()
        lost = lose_disk(first)
        lose_disk(second)
        world.run(3)
        disks.found(world)
        assert not world.run(10, world.leader) and world.tally["foundings"] == 1
        advice = second.joining.voter.waits_for()
        assert "v1 and v2 have lost" in advice and "backup FILE --voter v3" in advice
        first.swap_disk(lost, restart_after=0)
        assert world.run(10, lambda: all_vote(world))
        assert world.leader().replica.disk.state.sessions.get("t/k")


@pytest.mark.parametrize("loss_after_ms", range(0, 400, 50))
def test_a_running_voter_is_replaced_through_the_loss_of_any_other_disk(loss_after_ms):
    with running() as world:
        voters = list(world.voters.values())
        old, unlucky = voters[loss_after_ms % 3], voters[loss_after_ms % 3 - 1]
        first_disk, operator = unlucky.disk, Operator(world)
        operator.is_running = False
        operator.loop.start(operator.replace(old))
        world.after(loss_after_ms / 1000, lose_disk, unlucky)

        def is_replaced():
            members = world.oracle.state.head.membership.members
            voting = {world.host_of(member.id) for member in members if member.voting}
            assert len({member.name for member in members}) == 3, "removed before its successor"
            return len(members) == len(voting - {old, None}) == 3

        assert world.run(10, lambda: is_replaced() and unlucky.disk is not first_disk)
        assert world.run(5, world.leader) and world.leader().replica.disk.state.sessions.get("t/k")


def a_wrong_disk_can_be_put_right_while_another_voter_is_down():
    with running() as world:
        down, mistaken = (voter for voter in world.voters.values() if voter is not world.leader())
        mistaken.crash(restart_after=None)
        for _ in range(6):  # the leader goes on with the third, and stops counting on this one
            world.run(0.2)
        down.crash(restart_after=None)
        right = lose_disk(mistaken)
        world.run(2)
        mistaken.swap_disk(right, restart_after=0)
        return world.run(10, world.leader)


def test_a_place_is_taken_over_only_while_the_others_have_a_quorum(monkeypatch):
    assert a_wrong_disk_can_be_put_right_while_another_voter_is_down()
    monkeypatch.setattr(MemberChanges, "_check_quorum_without", lambda *_: None)
    assert not a_wrong_disk_can_be_put_right_while_another_voter_is_down()


def test_with_an_empty_voter_that_keeps_its_id_a_seed_fails(monkeypatch):
    monkeypatch.setattr(EmptyVoter, "_new_id", lambda voter: f"{voter.name}#same")
    monkeypatch.setattr(Voter, "_claim", lambda *_: None)
    assert_fails(5, "two entries|two leaders|contradicts|Forgotten", SEEDS)


def test_with_an_empty_voter_that_votes_at_once_a_seed_fails(monkeypatch):
    rejoin = MemberChanges._swap_in

    def rejoin_as_voter(changes, new, now):
        def propose(membership):
            membership.members[-1].voting = True
            type(changes._raft).propose_members(changes._raft, membership)

        with monkeypatch.context() as patch:
            patch.setattr(changes._raft, "propose_members", propose)
            rejoin(changes, new, now)

    monkeypatch.setattr(MemberChanges, "_swap_in", rejoin_as_voter)
    assert_fails(5, "one voter changes at a time", SEEDS)


def test_with_a_found_that_overlooks_a_voter_with_data_a_seed_fails(monkeypatch):
    ask = Joining.ask

    async def ask_overlooking(joining, peer, request):
        reply = await ask(joining, peer, request)
        if reply.is_founded and joining.foundings:
            return JoinReply(name=peer.name, id=f"{peer.name}#x", supported=request.hello.supported)
        return reply

    monkeypatch.setattr(Joining, "ask", ask_overlooking)
    assert_fails(53, "two clusters were founded", SEEDS)


def test_an_empty_voter_whose_file_lacks_the_leader_says_so():
    with running() as world:
        stale = next(voter for voter in world.voters.values() if voter is not world.leader())
        whole = world.settings
        listed = [member for member in whole.listed if member.name != world.leader().name]
        world.settings = replace(whole, listed=listed)
        lose_disk(stale)
        assert world.run(2, lambda: stale.joining and "new file" in stale.joining.voter.waits_for())
        world.settings = whole
        stale.crash(restart_after=0)
        assert world.run(5, lambda: all_vote(world))
