"""Rafts on real logs, with every message and sync under the test's control."""

from random import Random

from fencepost_consensus.raft import Raft
from fencepost_consensus.timing import Timing
from fencepost_proto.admin_pb2 import Member, Membership
from fencepost_storage import log as storage
from fencepost_storage.log import LogHeader


class Stage:
    def __init__(self, folder, names="abc"):
        self.membership = Membership(members=[Member(id=name, voting=True) for name in names])
        self.logs, self.rafts, self.now = {}, {}, 0.0
        for name in names:
            storage.create(folder / f"{name}.db", LogHeader(id=name), 1, 0)
            self.logs[name] = storage.Log(folder / f"{name}.db")
            self.start(name)

    def start(self, name, index=1, term=0):
        self.rafts[name] = Raft(
            name, self.logs[name], index, term, self.membership, Timing(), Random(name)
        )
        self.rafts[name].advance(self.now)

    def says(self, name, sync=True):
        """What the voter sends now, as (peer, message)."""
        self.rafts[name].advance(self.now)
        if sync:
            self.logs[name].sync()
            self.rafts[name].advance(self.now)
        return self.rafts[name].take_messages()

    def hears(self, name, peer, message):
        self.rafts[name].receive(peer, message)
        return [reply for _, reply in self.says(name)]

    def talk(self, names, rounds=4):
        """These voters exchange messages. What they send to the others is lost."""
        for _ in range(rounds):
            self.now += 0.011
            for name in names:
                for peer, message in self.says(name):
                    if peer in names:
                        self.rafts[peer].receive(name, message)

    def times_out(self, name):
        """Only this voter's clock runs, until it asks for pre-votes."""
        while not (asks := self.says(name)):
            self.now += 0.1
        return asks

    def campaigns(self, name, supporters):
        """Pre-votes are granted whatever the supporters think. Returns the requests for votes."""
        _, ask = self.times_out(name)[0]
        for peer in supporters:
            self.rafts[name].receive(peer, type(ask)(kind=ask.PRE_VOTED, term=ask.term))
        return dict(self.says(name))

    def elect(self, name, supporters):
        asks = self.campaigns(name, supporters)
        for peer in supporters:
            for vote in self.hears(peer, name, asks[peer]):
                self.rafts[name].receive(peer, vote)
        assert self.rafts[name].as_leader
        self.talk(name + supporters)
        return self.rafts[name]
