"""Time, and the links between voters."""

import heapq
from collections import Counter
from contextlib import ExitStack
from itertools import count
from random import Random

from fencepost_model.identity import name_of
from fencepost_proto.admin_pb2 import Capabilities, Member
from tests.simulator.oracle import Oracle
from tests.simulator.voter import Voter


class World:
    def __init__(self, seed, folder, settings, head):
        self.random = Random(seed)
        self.folder, self.settings, self.founding_head = folder, settings, head
        self.now = 0.0
        self.is_stormy = False
        self.tally = Counter()
        self.blocked = set()  # (source, target)
        self.programs = []
        self.held_back, self.held_format = None, 1  # a voter, and the newest that it offers
        self.unhandled = []  # what asyncio would have logged
        self._events, self._order = [], count()
        self._link_free_at, self._link_resets = Counter(), Counter()
        self.oracle = self.first_oracle(head)
        self.disks = []
        """Those that are lost too."""
        start = None if settings.listed else head
        self.voters = {each.name: Voter(self, each.name, start) for each in head.membership.members}

    def first_oracle(self, head):
        return Oracle(self, head)

    def on_founded(self, head):
        """Of what was lost before, only the founder's disk may come back: never a majority."""
        assert not self.oracle.leaders, "two clusters were founded"
        self.oracle.close()
        self.oracle = Oracle(self, head)
        in_use = [voter.disk for voter in self.voters.values()]
        self.disks = [disk for disk in self.disks if disk in in_use or disk.name == "v1"]
        self.tally["foundings"] += 1

    def after(self, delay, action, *arguments):
        heapq.heappush(self._events, (self.now + delay, next(self._order), action, arguments))

    def run(self, seconds, until=lambda: False):
        """True if `until` came to hold in time."""
        end = self.now + seconds
        while not until():
            if self.now >= end:
                return False
            pause = min(end, self.now + 0.1)
            while self._events and self._events[0][0] <= pause:
                self.now, _, action, arguments = heapq.heappop(self._events)
                action(*arguments)
            self.now = pause
        return True

    def clock_us(self):
        """What a wall clock that is right reads."""
        return round((1e6 + self.now) * 1e6)

    def chance(self, probability):
        """Of a small mishap, which happens only while the storm lasts."""
        return self.is_stormy and self.random.random() < probability

    def clock_rate(self):
        """As far apart as the manual allows."""
        return self.random.choice((0.995, 1.005, self.random.uniform(0.995, 1.005)))

    def delay(self):
        return self.random.uniform(0, 0.4 if self.chance(0.02) else 0.005)

    def send(self, source, target, message):
        link = name_of(source), name_of(target)
        if link not in self.blocked and link[1] in self.voters:
            self._link_free_at[link] = max(self._link_free_at[link], self.now + self.delay()) + 1e-9
            wait = self._link_free_at[link] - self.now
            self.after(wait, self._deliver, link, self._link_resets[link], source, target, message)

    def connects(self, one, other):
        return self.blocked.isdisjoint([(one.name, other.name), (other.name, one.name)])

    def reset_link(self, source, target):
        self._link_resets[source, target] += 1

    def supported_by(self, voter):
        supported = self.settings.supported
        if name_of(voter) == self.held_back:
            return Capabilities(formats=range(1, self.held_format + 1), features=supported.features)
        return supported

    def leader(self):
        serving = [v for v in self.voters.values() if v.replica and v.replica.is_serving]
        return max(serving, key=lambda voter: voter.replica.notice().term, default=None)

    def close(self):
        with ExitStack() as closing:  # last first, and each even if another fails
            closing.callback(self.oracle.close)
            for voter in self.voters.values():
                closing.callback(voter.crash, restart_after=None)
            for program in self.programs:
                program.dispatcher.is_open = program.is_running = False
                closing.callback(program.loop.kill)

    def _deliver(self, link, resets, source, target, message):
        if resets == self._link_resets[link]:
            self.voters[link[1]].receive(source, target, message)


def member(id_):
    return Member(id=id_, name=id_, client_address=f"{id_}:1", peer_address=f"{id_}:2", voting=True)
