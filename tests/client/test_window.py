"""The window for writes, on a dispatcher whose leader and ticks the test plays."""

from types import SimpleNamespace

import pytest

import fencepost as fp
from fencepost._process import clock
from fencepost._transport import window
from fencepost._transport.calls import Room
from fencepost._transport.dispatch import Dispatcher
from fencepost_proto.lanes_pb2 import EXECUTE, GET_RECORD, KEEP_ALIVE, Replies
from fencepost_service.core.calls import OVERLOADED

MIB = 1024 * 1024


class Leader:
    """The dispatcher's one lane, and the voter at its end."""

    def __init__(self):
        self.now, self.unanswered = 0.0, []
        config = SimpleNamespace(identity=None)
        self.dispatcher = Dispatcher(config, lanes=1, queue=4096, timeout=10)
        self.dispatcher.is_open, self.dispatcher.pool.leading = True, self
        self.dispatcher.pool.tick = self.dispatcher.pool.keep_open = lambda **_: None
        self.dispatcher.keep_ticking = self.dispatcher.shutdown.post_sentinel = lambda: None

    def wake(self):
        pass

    def call(self, data=bytes(MIB), method=EXECUTE, room=Room.SHARED, timeout=10):
        return self.dispatcher.submit(method, data, self.now + timeout, room)

    def receive(self):
        requests = []
        while frame := self.dispatcher.next_frame(self):
            self.unanswered += frame.tags
            requests += frame.requests
        return requests

    def answer(self, reply=b""):
        tags, self.unanswered = self.unanswered, []
        self.dispatcher.on_replies(self, Replies(tags=tags, replies=[reply] * len(tags)))

    def tick(self, times=1):
        for _ in range(times):
            self.now += clock.TICK_S
            self.dispatcher._tick()


@pytest.fixture
def leader(monkeypatch):
    leader = Leader()
    monkeypatch.setattr(clock, "now", lambda: leader.now)
    return leader


async def test_writes_past_the_window_wait_and_go_once_each_in_order(leader):
    calls = [leader.call(bytes([number]) * MIB) for number in range(10)]
    for expected in ([0, 1, 2, 3], [4, 5, 6, 7], [8, 9]):
        assert [request[0] for request in leader.receive()] == expected
        leader.answer()
    assert [call.result() for call in calls] == [b""] * 10


async def test_reads_and_renewals_pass_the_writes_that_wait(leader):
    for _ in range(10):
        leader.call()
    leader.receive()
    leader.call(b"write")
    leader.call(b"read", GET_RECORD)
    leader.call(b"renewal", KEEP_ALIVE, Room.RESERVED)
    assert leader.receive() == [b"renewal", b"read"]


@pytest.mark.parametrize("size", [MIB // 16, MIB])
async def test_a_leader_with_no_room_is_sent_few_bytes_whatever_the_calls_size(leader, size):
    calls, sent, ticks = [leader.call(bytes(size)) for _ in range(100)], 0, 80
    for _ in range(ticks):
        sent += len(leader.receive()) * size
        leader.answer(OVERLOADED)
        leader.tick()
    resent = sent - window.WINDOW_BYTES
    assert abs(resent - ticks * window.REOPENED_BYTES_PER_TICK) <= 2 * size
    assert not any(call.done() for call in calls)


async def test_a_write_whose_answer_would_be_late_fails_unsent_and_later_ones_go_on(leader):
    for _ in range(8):
        leader.call()
    hurried, patient = leader.call(timeout=1.2), leader.call(b"patient")
    for _ in range(2):
        assert len(leader.receive()) == 4
        leader.tick(20)
        leader.answer()
    assert isinstance(leader.dispatcher.explain(hurried, fp.NotTransmitted), fp.Overloaded)
    assert hurried.result() is None and leader.receive() == [patient.data]


async def test_writes_that_expire_or_are_withdrawn_give_the_window_back(leader):
    calls = [leader.call(timeout=0.1) for _ in range(6)]
    leader.receive()
    assert leader.dispatcher.withdraw(calls[-1])
    leader.tick(5)
    assert [call.in_doubt for call in calls] == [True] * 4 + [False] * 2
    for _ in range(6):
        leader.call()
    assert len(leader.receive()) == 4
