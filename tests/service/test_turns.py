"""The leader's lines of waiters, on a real state and a clock that the test moves."""

from random import Random

import pytest

import fencepost as fp
from fencepost.steps import guard_to_wire
from fencepost_model import machine
from fencepost_model.identity import Identity, Role
from fencepost_proto import lanes_pb2 as methods
from fencepost_proto.sessions_pb2 import Turn, TurnRequest
from fencepost_service.core import turns
from fencepost_service.core.calls import Call
from tests.model.rules import Rules


class Lane:
    identity = Identity("test", Role.CLIENT, "t", "client")

    def __init__(self):
        self.queue, self.replies = self, []

    def reply(self, tag, data):
        self.replies.append((tag, Turn.FromString(data)))


class Leader:
    def __init__(self, folder, monkeypatch):
        self.rules, self.now, self.calls = Rules(folder, format_=2), 0.0, 0
        self.turns, apply = turns.Turns(self.rules.state, term=2), machine.apply

        def apply_and_tell(*arguments):
            replies, events = apply(*arguments)
            self.turns.on_events(events)
            return replies, events

        monkeypatch.setattr(machine, "apply", apply_and_tell)
        self.passes(turns.RETURN_S + 0.1)

    def passes(self, seconds):
        for _ in range(round(seconds / 0.05) + 1):
            while self.turns.advance(self.now):
                pass
            self.now += 0.05
        self.now -= 0.05

    def ask(self, lane, request):
        self.calls += 1
        self.turns.take(Call(lane, self.calls, methods.TAKE_TURN, b"", request))

    def wait_in_line(self, lane, key):
        self.ask(lane, request := TurnRequest(key=key, owner="waiter", patient=True))
        request.ticket = lane.replies[-1][1].ticket
        self.ask(lane, request)

    def acquire(self, key, owner="o"):
        outcome = self.rules.run(fp.Step(key, fp.Acquire(owner, 3600)))
        return fp.Guard(key, owner, outcome.revision)

    def release(self, guard):
        self.rules.apply(methods.RELEASE, guard_to_wire(guard))
        self.passes(0)


@pytest.fixture
def leader(tmp_path, monkeypatch):
    return Leader(tmp_path, monkeypatch)


def has_turn(lane):
    return lane.replies[-1][1].granted


def test_a_waiter_for_a_child_has_its_turn_when_the_parent_ends_and_before_the_clean_up(leader):
    parent, lane = leader.acquire("pod"), Lane()
    leader.rules.run(fp.Step("child", fp.AcquireUnder(parent)))
    leader.wait_in_line(lane, "child")
    assert not has_turn(lane)
    leader.release(parent)
    assert has_turn(lane) and leader.rules.state.head.ended_parents


@pytest.mark.parametrize("seed", range(3))
def test_any_calls_with_any_tickets_get_one_answer_each_and_leave_nothing_behind(leader, seed):
    random, lanes, guards = Random(seed), [Lane(), Lane()], []
    for _ in range(3000):
        lane, key, roll = random.choice(lanes), random.choice(("s", "s0", "s1")), random.random()
        if roll < 0.7:
            ticket = random.choice((0, 1, *[leader.turns._last_ticket + n for n in range(-3, 2)]))
            slots, leave = random.choice((0, 0, 2)), random.random() < 0.2
            leader.ask(
                lane, TurnRequest(key=key, slots=slots, owner="a", ticket=ticket, leave=leave)
            )
        elif roll < 0.78:
            guards.append(leader.acquire(key, random.choice("ab")))
        elif roll < 0.84 and guards:
            leader.release(guards.pop(0))
        else:
            leader.passes(random.choice((0.05, 0.3, 1)))
    leader.passes(5)
    tags = [tag for lane in lanes for tag, _ in lane.replies]
    assert sorted(tags) == list(range(1, leader.calls + 1))
    assert not (leader.turns.waiter_count or leader.turns._promises)


@pytest.mark.parametrize("processes", [1, 30])
def test_dead_waiters_cost_one_wait_in_all(tmp_path, monkeypatch, processes):
    leader, alive = Leader(tmp_path, monkeypatch), Lane()
    guard = leader.acquire("k")
    for lane in [Lane() for _ in range(processes)] * (30 // processes) + [alive]:
        leader.wait_in_line(lane, "k")
    leader.rules.apply(methods.RELEASE, guard_to_wire(guard))
    freed_at, answered = leader.now, len(alive.replies)
    while not (turn := alive.replies[-1][1]).granted:
        if len(alive.replies) > answered:
            answered = len(alive.replies)
            leader.ask(
                alive, TurnRequest(key="k", owner="waiter", patient=True, ticket=turn.ticket)
            )
        leader.passes(0.05)
        assert leader.now < freed_at + 2.1


def test_each_slot_is_looked_at_once_and_a_freed_one_again(tmp_path, monkeypatch):
    leader, looks = Leader(tmp_path, monkeypatch), []
    obstacle = turns.reads.obstacle
    monkeypatch.setattr(turns.reads, "obstacle", lambda *at: looks.append(at) or obstacle(*at))

    def take_a_slot():
        leader.ask(lane := Lane(), TurnRequest(key="s/", slots=200, owner="o"))
        return leader.acquire(lane.replies[-1][1].key)

    guards = [take_a_slot() for _ in range(200)]
    assert [each.key for each in guards] == [f"s/{n}" for n in range(200)] and len(looks) == 200
    leader.rules.apply(methods.RELEASE, guard_to_wire(guards[7]))
    leader.passes(0.05)
    assert take_a_slot().key == "s/7"


def test_a_waiter_gets_a_key_that_has_run_out_before_its_event_comes(tmp_path, monkeypatch):
    leader, lane = Leader(tmp_path, monkeypatch), Lane()
    leader.rules.run(fp.Step("k", fp.Acquire("gone", 1)))
    leader.wait_in_line(lane, "k")
    leader.rules.wait(1)
    leader.passes(1.1)
    assert lane.replies[-1][1].granted
