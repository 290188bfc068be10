"""Each guard has a scenario that passes with it, and fails with the engine's own behaviour."""

import pickle

import pysyncobj.pickle
import pytest

from fencepost_consensus import engine, guards
from fencepost_consensus.outbox import Outbox
from fencepost_proto.peer_pb2 import Message
from tests.consensus.stage import Stage


def append(term, after, after_term, terms, commit=1):
    bodies = [b"\x10x"] * len(terms)
    return Message(
        kind=Message.APPEND,
        term=term,
        index=after,
        log_term=after_term,
        terms=terms,
        bodies=bodies,
        commit=commit,
    )


def a_stale_tail_is_not_committed(stage):
    stage.hears("c", "a", append(1, 1, 0, [1, 1]))
    stage.hears("c", "b", Message(kind=Message.PROBE, term=2, commit=3))
    stage.hears("c", "b", append(2, 1, 0, [], commit=3))
    assert stage.rafts["c"].commit == 1


def a_follower_far_off_course_is_back_within_a_few_round_trips(stage):
    stage.hears("c", "a", append(1, 1, 0, [1] * 50))
    stage.hears("b", "a", append(2, 1, 0, [2] * 50))
    stage.elect("b", "a")
    stage.now += 0.1
    stage.talk("abc", rounds=6)
    assert stage.logs["c"].term_at(2) == 2


def a_late_append_erases_nothing(stage):
    stage.hears("c", "a", append(1, 1, 0, [1, 1, 1]))
    stage.hears("c", "a", append(1, 1, 0, [1]))
    assert stage.logs["c"].last_index == 4


def an_acknowledgement_from_an_older_term_commits_nothing(stage):
    stage.hears("a", "b", append(1, 1, 0, []))
    leader = stage.elect("a", "b")
    index = leader.propose(b"x")
    stage.says("a")
    stage.hears("a", "c", Message(kind=Message.ACCEPTED, term=1, index=index))
    assert leader.commit < index


def a_repeated_vote_counts_once(stage):
    asks = stage.campaigns("a", "bc")
    (vote,) = stage.hears("b", "a", asks["b"])
    stage.hears("a", "b", vote)
    stage.hears("a", "b", vote)
    assert not stage.rafts["a"].as_leader


def a_leader_does_not_count_its_own_unsynced_entry(stage):
    leader = stage.elect("a", "b")
    leader.propose(b"synced")
    stage.logs["a"].sync()
    index = leader.propose(b"not yet")
    stage.now += 0.02
    for answer in stage.hears("b", "a", dict(stage.says("a", sync=False))["b"]):
        leader.receive("b", answer)
    stage.says("a", sync=False)
    assert leader.commit < index
    stage.says("a")
    assert leader.commit == index


def a_restart_keeps_the_entries_beyond_the_state(stage):
    stage.hears("c", "a", append(1, 1, 0, [1, 1, 1]))
    stage.start("c", index=2, term=1)
    assert stage.logs["c"].last_index == 4


def a_snapshot_that_the_log_has_passed_is_not_installed(stage):
    stage.hears("c", "a", append(1, 1, 0, [1, 1, 1], commit=4))
    assert stage.rafts["c"].wants_state_at(5)
    assert not stage.rafts["c"].wants_state_at(3)


def nothing_is_promised_before_it_is_synced(stage):
    stage.rafts["c"].receive("a", append(1, 1, 0, [1]))
    stage.rafts["c"].receive("b", Message(kind=Message.VOTE, term=2, index=2, log_term=1))
    assert not stage.says("c", sync=False)
    assert [message.kind for _, message in stage.says("c")] == [Message.ACCEPTED, Message.VOTED]


UNGUARDED = {
    a_stale_tail_is_not_committed: (guards, "verified_commit", lambda commit, _: commit),
    a_follower_far_off_course_is_back_within_a_few_round_trips: (
        *(guards, "resume_after"),
        lambda _, rejected: rejected.index - 1,
    ),
    a_late_append_erases_nothing: (guards, "entries_already_held", lambda *_: 0),
    an_acknowledgement_from_an_older_term_commits_nothing: (
        *(guards, "is_of_this_term"),
        lambda *_: True,
    ),
    a_repeated_vote_counts_once: (guards, "is_new_vote", lambda *_: True),
    a_leader_does_not_count_its_own_unsynced_entry: (
        *(guards, "durable_commit"),
        lambda _log, counted, _before: counted,
    ),
    a_restart_keeps_the_entries_beyond_the_state: (
        *(guards, "align_with_state"),
        lambda log, index, term: index == log.first_index or log.restart_at(index, term),
    ),
    a_snapshot_that_the_log_has_passed_is_not_installed: (
        *(guards, "snapshot_is_news"),
        lambda *_: True,
    ),
    nothing_is_promised_before_it_is_synced: (Outbox, "after_sync", Outbox.at_once),
}

FAILING_CHECK = {
    a_stale_tail_is_not_committed: ('stage.rafts["c"].commit == 1', "3 == 1"),
    a_follower_far_off_course_is_back_within_a_few_round_trips: (
        'stage.logs["c"].term_at(2) == 2',
        "1 == 2",
    ),
    a_late_append_erases_nothing: ('stage.logs["c"].last_index == 4', "2 == 4"),
    an_acknowledgement_from_an_older_term_commits_nothing: ("leader.commit < index", "3 < 3"),
    a_repeated_vote_counts_once: ('not stage.rafts["a"].as_leader', "not <.*Leader"),
    a_leader_does_not_count_its_own_unsynced_entry: ("leader.commit < index", "4 < 4"),
    a_restart_keeps_the_entries_beyond_the_state: ('stage.logs["c"].last_index == 4', "2 == 4"),
    a_snapshot_that_the_log_has_passed_is_not_installed: (
        'not stage.rafts["c"].wants_state_at(3)',
        "not True",
    ),
    nothing_is_promised_before_it_is_synced: ('not stage.says("c", sync=False)', r"not \[\('a'"),
}
"""The scenario's own assertion that fails without the guard, and the values that it finds."""


@pytest.fixture(params=UNGUARDED, ids=lambda scenario: scenario.__name__)
def scenario(request):
    return request.param


@pytest.fixture
def stage(tmp_path, scenario):
    return Stage(tmp_path, "abcde" if scenario is a_repeated_vote_counts_once else "abc")


def test_with_its_guard(scenario, stage):
    scenario(stage)


def test_fails_without_its_guard(scenario, stage, monkeypatch):
    monkeypatch.setattr(*UNGUARDED[scenario])
    check, values = FAILING_CHECK[scenario]
    with pytest.raises(AssertionError, match=f"^assert {values}") as failure:
        scenario(stage)
    assert str(failure.traceback[-1].statement).strip() == f"assert {check}"


def test_every_guard_has_a_scenario():
    defined = {
        name
        for name, it in vars(guards).items()
        if getattr(it, "__module__", "") == guards.__name__
    }
    assert defined == {name for owner, name, _ in UNGUARDED.values() if owner is guards}


def test_the_engine_is_the_version_that_the_guards_were_written_for():
    assert (engine.VERSION, engine.missing_internals()) == (engine.PINNED_VERSION, [])


def test_no_entry_is_unpickled_or_split_whatever_it_holds(tmp_path, monkeypatch):
    for module in (pickle, pysyncobj.pickle):
        monkeypatch.setattr(module, "loads", None)
        monkeypatch.setattr(module, "dumps", None)
    stage = Stage(tmp_path)
    leader = stage.elect("a", "bc")
    for body in (b"\x00pickle", b"\x02pickle", b"\x03pickle", bytes(3 << 20)):
        stage.logs["a"].append(leader.as_leader.term, body)
    stage.talk("abc", rounds=20)
    assert [raft.commit for raft in stage.rafts.values()] == [6, 6, 6]
    assert stage.logs["c"].body(6) == bytes(3 << 20)
