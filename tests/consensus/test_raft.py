"""What we add to the engine: pre-vote, stepping down, flow control and membership."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fencepost_consensus.followers import WINDOW_BYTES
from fencepost_consensus.raft import Forgotten
from fencepost_proto.admin_pb2 import Member, Membership
from fencepost_proto.peer_pb2 import Message
from tests.consensus.stage import Stage


def test_a_voter_that_rejoins_does_not_unseat_a_healthy_leader(tmp_path):
    stage = Stage(tmp_path)
    leader = stage.elect("a", "bc")
    for _ in range(100):
        stage.talk("ab")
        asks = stage.says("c") or []
        for peer, ask in asks:
            assert not [m for m in stage.hears(peer, "c", ask) if m.kind == Message.PRE_VOTED]
    assert stage.rafts["c"].role == "candidate"
    stage.talk("abc", rounds=20)
    assert leader.as_leader and {log.term for log in stage.logs.values()} == {1}
    assert stage.rafts["c"].leader == "a"


def test_a_leader_steps_down_when_it_loses_its_majority(tmp_path):
    stage = Stage(tmp_path)
    leader = stage.elect("a", "bc")
    stage.talk("a", rounds=80)
    assert leader.as_leader
    stage.talk("a", rounds=30)
    assert not leader.as_leader


def test_a_deposed_leader_confirms_no_read_and_is_told_of_the_newer_term(tmp_path):
    stage = Stage(tmp_path)
    old = stage.elect("a", "bc").as_leader
    stage.elect("b", "c")
    wanted = old.request_round()
    stage.talk("ac")
    assert old.confirmed_round() < wanted
    assert not stage.rafts["a"].as_leader


def test_what_is_in_flight_to_a_silent_follower_is_bounded(tmp_path):
    stage = Stage(tmp_path)
    leader, sent = stage.elect("a", "bc"), 0
    for _ in range(40):
        leader.propose(bytes(256 * 1024))
        stage.now += 0.011
        sent += sum(message.ByteSize() for peer, message in stage.says("a") if peer == "c")
    assert WINDOW_BYTES <= sent < WINDOW_BYTES + 600_000
    stage.talk("abc", rounds=60)
    assert stage.logs["c"].last_index == stage.logs["a"].last_index


def test_the_spare_follower_gets_fewer_messages_until_the_majority_is_late(tmp_path):
    stage = Stage(tmp_path)
    leader = stage.elect("a", "bc")

    def sent_to_c(b_answers):
        sent = 0
        for _ in range(20):
            leader.propose(b"command")
            stage.now += 0.011
            for peer, message in stage.says("a"):
                sent += peer == "c"
                if peer == "b" and b_answers:
                    for answer in stage.hears("b", "a", message):
                        leader.receive("b", answer)
        return sent

    assert 0 < sent_to_c(b_answers=True) <= 5
    assert sent_to_c(b_answers=False) >= 19


def test_one_change_of_members_at_a_time_and_an_uncommitted_one_is_undone(tmp_path):
    stage = Stage(tmp_path)
    leader = stage.elect("a", "bc")
    leader.propose_members(Membership(members=[*stage.membership.members, Member(id="d")]))
    assert leader.members.learners == ["d"] and not leader.may_change_members
    stage.elect("b", "c")
    stage.talk("abc", rounds=30)
    assert leader.members.learners == []


numbers = st.integers(0, 4) | st.integers(0, 2**64 - 1)
messages = st.builds(
    Message,
    kind=st.integers(0, 12),
    term=numbers,
    round=numbers,
    index=numbers,
    log_term=numbers,
    terms=st.lists(numbers, max_size=2),
    bodies=st.lists(st.binary(max_size=4), max_size=2),
    needs_snapshot=st.booleans(),
)


@settings(max_examples=40)
@given(st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from("cz"), messages), max_size=12))
def test_wild_messages_crash_nothing(tmp_path_factory, script):
    stage = Stage(tmp_path_factory.mktemp("stage"))
    stage.elect("a", "b")
    for target, source, message in script:
        stage.hears(target, source, message)
        assert stage.rafts[target].commit <= stage.logs[target].last_index


def test_a_follower_that_lacks_what_it_acknowledged_stops(tmp_path):
    stage = Stage(tmp_path)
    stage.elect("a", "bc")
    stage.logs["c"].truncate_after(1)
    stage.start("c")
    with pytest.raises(Forgotten):
        stage.talk("abc", rounds=20)
