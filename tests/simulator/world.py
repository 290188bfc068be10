"""Time, and the links between voters."""

import heapq
import math
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import count
from random import Random

from fencepost_model import cluster
from fencepost_proto.admin_pb2 import Member, Membership
from fencepost_proto.peer_pb2 import Message
from tests.simulator.oracle import Oracle
from tests.simulator.voter import Voter

PIECE_S = 0.1


class World:
    def __init__(self, seed, folder, settings):
        self.random = Random(seed)
        self.folder, self.settings = folder, settings
        """Each voter reads these when it starts."""
        self.now = 0.0
        self.is_stormy = self.loses_disks = False
        self.tally = Counter()
        self.blocked = set()  # (source, target)
        self.bytes_per_s = math.inf  # of each link
        self.programs = []
        self.unhandled = []  # what asyncio would have logged
        self._events, self._order = [], count()
        self._link_free_at, self._link_resets = Counter(), Counter()
        self.oracle = self.new_oracle(cluster.founding_head("sim", Membership()))
        self.disks = []
        """Those that are lost too."""
        self.voters = {each.name: Voter(self, each.name) for each in settings.listed}
        """By host."""

    def new_oracle(self, head):
        return Oracle(self, head)

    def on_founded(self, head):
        """Of what was lost before, only the founder's disk may come back: never a majority."""
        assert not self.oracle.leaders, "two clusters were founded"
        self.oracle.close()
        self.oracle = self.new_oracle(head)
        in_use = [voter.disk for voter in self.voters.values()]
        self.disks = [disk for disk in self.disks if disk in in_use or disk.host == "v1"]
        self.tally["foundings"] += 1

    def listed_with(self, new):
        return [*(each for each in self.settings.listed if each.name != new.name), new]

    def list_in_files(self, new):
        self.settings = replace(self.settings, listed=self.listed_with(new))
        self.at(new.peer_address).own_settings.pop("listed", None)

    def at(self, address):
        return self.voters[address.partition(":")[0]]

    def host_of(self, member_id):
        return next((each for each in self.voters.values() if each.id == member_id), None)

    def after(self, delay, action, *arguments):
        heapq.heappush(self._events, (self.now + delay, next(self._order), action, arguments))

    def run(self, seconds, until=lambda: False, every=0.1):
        """True if `until` came to hold in time."""
        end = self.now + seconds
        while not until():
            if self.now >= end:
                return False
            pause = min(end, self.now + every)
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
        link = source.host, target.host
        if link in self.blocked:
            return
        begins_at = max(self._link_free_at[link], self.now + self.delay()) + 1e-9
        seconds = message.ByteSize() / self.bytes_per_s
        self._link_free_at[link] = begins_at + seconds
        deliver = partial(self._deliver, link, self._link_resets[link], source.id, target.id)
        for piece in range(1, math.ceil(seconds / PIECE_S)) if message.bodies else ():
            heartbeat = Message(kind=Message.ARRIVING, term=message.term)
            self.after(begins_at + piece * PIECE_S - self.now, deliver, heartbeat)
            self.tally["pieces"] += 1
        self.after(begins_at + seconds - self.now, deliver, message)

    def connects(self, one, other):
        return self.blocked.isdisjoint([(one.host, other.host), (other.host, one.host)])

    def reset_link(self, source, target):
        self._link_resets[source, target] += 1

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


def entry(name, host=None):
    """A voter's, in a file."""
    return Member(name=name, client_address=f"{host or name}:1", peer_address=f"{host or name}:2")
