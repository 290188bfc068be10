"""Messages that are close enough to a voter's state to reach its handlers, in any order."""

from collections import Counter
from random import Random

from fencepost_consensus.engine import Engine
from fencepost_consensus.leader import Leader
from fencepost_consensus.log import COMMANDS
from fencepost_consensus.raft import Forgotten, Raft, _is_well_formed
from fencepost_proto.peer_pb2 import Message
from tests.consensus.stage import Stage

SEEDS = 60
MESSAGES_PER_SEED = 40
CONTRADICTION = "the leader's log contradicts a committed entry"
HANDLERS = {
    Raft: ("_on_pre_vote", "_on_pre_voted", "_on_append", "_campaign"),
    Leader: ("on_answer",),
    Engine: ("on_entries", "on_commit", "on_vote_request", "on_vote", "on_accepted", "on_rejected"),
}
TO_A_ROLE = {
    "leader": [Message.ACCEPTED, Message.REJECTED, Message.PROBED],
    "candidate": [Message.PRE_VOTED, Message.VOTED],
    "follower": [Message.APPEND, Message.PROBE, Message.TAKE_OVER],
}


def plausible_message(random, raft, log):
    def near(number):
        if random.random() < 0.02:
            return random.getrandbits(64)
        return max(0, number + random.choice([-1, 0, 0, 0, 0, 1]))

    kind = random.choice(random.choice([TO_A_ROLE[raft.role], Message.Kind.values()]))
    term = near(log.term + 1 if kind in (Message.PRE_VOTE, Message.PRE_VOTED) else log.term)
    entries = random.randint(0, 2) if kind == Message.APPEND else 0
    return Message(
        kind=kind,
        term=term,
        round=near(raft.as_leader.request_round() - 1 if raft.as_leader else 0),
        index=near(log.last_index),
        log_term=near(log.term_at(log.last_index)),
        commit=near(raft.commit),
        matched=near(raft.commit - 1),
        terms=[term] * entries,
        bodies=[COMMANDS + random.randbytes(2)] * entries,
        needs_snapshot=random.random() < 0.2,
    )


def counting(reached, name, handler):
    def counted(*arguments):
        reached[name] += 1
        return handler(*arguments)

    return counted


def deliver_messages(stage, random):
    """Yields each message once a voter has had it. Ends if one stops as it should on a lie."""
    for _ in range(MESSAGES_PER_SEED):
        target, source = random.sample("abc", 2)
        raft, log = stage.rafts[target], stage.logs[target]
        message, commit, term = plausible_message(random, raft, log), raft.commit, log.term
        try:
            stage.hears(target, "stranger" if random.random() < 0.05 else source, message)
        except Forgotten:
            assert message.matched > log.last_index
            return
        except AssertionError as error:
            assert str(error) == CONTRADICTION and message.index < commit
            return
        assert commit <= raft.commit <= log.last_index and log.term >= term
        yield message


def test_generated_messages_crash_nothing(tmp_path_factory, monkeypatch):
    reached, delivered = Counter(), []
    for seed in range(SEEDS):
        print("seed", seed)
        stage = Stage(tmp_path_factory.mktemp("stage"))
        stage.elect("a", "bc")
        with monkeypatch.context() as patch:  # only now, so that the election is not counted
            for owner, names in HANDLERS.items():
                for name in names:
                    patch.setattr(owner, name, counting(reached, name, getattr(owner, name)))
            delivered += deliver_messages(stage, Random(seed))
    assert sum(map(_is_well_formed, delivered)) >= 0.8 * SEEDS * MESSAGES_PER_SEED
    assert not [name for names in HANDLERS.values() for name in names if reached[name] < 10]
