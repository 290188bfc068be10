"""A cluster is restored while its clients run, and then its old voters or its old disks come back.

The operator does as the manual says, except that voters which it has named as gone do return.
"""

import asyncio
from contextlib import closing, suppress
from dataclasses import replace

import fencepost as fp
from fencepost_model.identity import Identity, Role
from fencepost_proto.admin_pb2 import FoundRequest
from fencepost_storage.schema import SESSIONS
from fencepost_storage.tables import Reader, Table
from tests.simulator import disks
from tests.simulator.clients import Program
from tests.simulator.leases import Lines
from tests.simulator.voter import Voter
from tests.simulator.world import World, entry
from tests.storage.copying import copy_state

TTL_S, LEAST_GRACE_MS, DAY_S = 3.0, 200, 86_400
PATIENCE_S = 20.0


class Holders:
    """The oracle of a world with several lineages. It judges by what the clients are told."""

    def __init__(self, world):
        self.lines, self.lineage = Lines(), 0
        self._world, self._latest = world, None

    def holds(self, program, held):
        if self._latest:
            other, theirs = self._latest
            assert other.loop.call(theirs.lost.is_set), "two clusters granted one key"
            assert held.guard.fence > theirs.guard.fence, "a fence went back"
        self._latest = program, held
        self._world.tally["holds"] += 1

    def observe(self, _voter):
        pass

    def close(self):
        pass


class RestoredWorld(World):
    def new_oracle(self, _head):
        return Holders(self)

    def on_founded(self, head):
        assert head.lineage > self.oracle.lineage, "a lineage went back"
        self.oracle.lineage = head.lineage
        self.tally["foundings"] += 1


class Holder(Program):
    def __init__(self, world, name):
        super().__init__(world, Identity("sim", Role.CLIENT, "x", name), lanes=5)
        self.network.voters = {host: f"{host}:1" for host in world.voters}
        self.client, self.name, self.fence = fp.Client(self.dispatcher, None, None), name, 0
        self.is_holding = False

    def begin(self):
        self.repeat(self.take_turn)

    async def take_turn(self):
        await asyncio.sleep(self.random.uniform(0.05, 0.3))
        with suppress(fp.Rejected):
            async with self.client.hold("lock", self.name, TTL_S, wait=1) as held:
                self.oracle.holds(self, held)
                self.fence, self.is_holding = held.guard.fence, True
                with suppress(TimeoutError):
                    await asyncio.wait_for(held.lost.wait(), self.random.uniform(0.3, TTL_S))
                self.is_holding = False


def run(world):
    random = world.random
    world.run(0.1)
    disks.found(world)
    assert world.run(PATIENCE_S, world.leader)
    for name in ("v4", "v5"):
        world.voters[name] = Voter(world, name)
        world.voters[name].disk.is_refused = True  # so that it does not start yet
    holders = [Holder(world, f"pod-{n}") for n in range(2)]
    backup = _back_up(world)
    world.run(random.uniform(0, 2))
    for holder in holders if random.random() < 0.5 else ():
        if holder.is_holding:  # it cannot hear that its lease has ended
            holder.network.silent_until = world.now + 2 * TTL_S
    random.choice((_onto_new_hosts, _twice_and_back))(world, backup, holders)
    assert not world.unhandled, world.unhandled
    return world


def _back_up(world):
    """While the lock is held, so that the backup knows its TTL."""

    def has_saved_a_lease():
        leader = world.leader()
        if leader:
            backup.unlink(missing_ok=True)
            copy_state(leader.folder.state_path, backup)
        return leader and _has_lease(backup)

    backup = world.folder / "backup"
    assert world.run(PATIENCE_S, has_saved_a_lease)
    return backup


def _has_lease(backup):
    with closing(Reader(backup)) as reader:
        return any(row.fence for _, row in Table(SESSIONS, reader).scan("", ""))


def _onto_new_hosts(world, backup, holders):
    """v2 and v3 are given up for lost, though they may only be out of the operator's reach."""
    old = [world.voters["v2"], world.voters["v3"]]
    for voter in old:
        voter.own_settings["listed"] = world.settings.listed
    world.settings = replace(world.settings, listed=[entry(name) for name in ("v1", "v4", "v5")])
    new = [world.voters[each.name] for each in world.settings.listed]
    cut = {(one.name, other.name) for one in old for other in new}
    world.blocked |= cut if world.random.random() < 0.7 else set()
    _empty(world, new)

    if not _restore(world, backup):
        for voter in old:
            voter.crash(restart_after=None)
        _empty(world, new)  # v1 may have joined them
        assert _restore(world, backup, gone=["v2", "v3"]), "a sound restore was refused"
        _all_are_served(world, holders)
        world.blocked.clear()
        for voter in old:
            voter.start()
    stray = Holder(world, "stray")
    stray.network.reaches = {voter.name for voter in old}
    world.run(2 * TTL_S)

    world.blocked |= cut  # they must not need to be told again
    for voter in old:
        voter.disk.is_refused = False
        voter.crash(restart_after=0)
    world.run(2 * TTL_S)
    world.tally["returns of old voters"] += 1


def _twice_and_back(world, backup, holders):
    """The first restore meets a clock that is wrong. In the end, the first disks are put back."""
    voters = [world.voters[each.name] for each in world.settings.listed]
    first_disks = [voter.disk for voter in voters]
    _empty(world, voters)
    wrong = world.random.choice(voters)
    wrong.wall_clock_error_s = world.random.choice((DAY_S, DAY_S, -DAY_S, 12, -12))
    if not _restore(world, backup):
        wrong.wall_clock_error_s = 0
        assert _restore(world, backup), "a sound restore was refused"
    _all_are_served(world, holders)

    wrong.wall_clock_error_s = 0
    _empty(world, voters)
    assert _restore(world, backup), "a sound restore was refused"
    _all_are_served(world, holders)

    for voter, disk in zip(voters, first_disks, strict=True):
        voter.swap_disk(disk, restart_after=world.random.uniform(0, 0.5))
    world.run(3 * TTL_S)
    world.tally["returns of old disks"] += 1


def _empty(world, voters):
    for voter in voters:
        voter.swap_disk(voter.new_disk(), restart_after=0)
    world.run(0.1)


def _restore(world, backup, gone=()):
    """False if it is refused."""
    founder, before = world.voters["v1"].joining, world.tally["foundings"]
    if not founder:
        return False
    order = FoundRequest(
        from_backup=True, grace_ms=LEAST_GRACE_MS, grace_covers_leases=True, gone=gone
    )
    founder.found(order=order, backup=backup)
    world.run(0.01)
    assert world.run(PATIENCE_S, lambda: not founder.foundings)
    is_done = world.tally["foundings"] > before
    world.tally["restores" if is_done else "refused restores"] += 1
    return is_done


def _all_are_served(world, holders):
    def have_held():
        return all(holder.fence > world.oracle.lineage for holder in holders)

    assert world.run(3 * PATIENCE_S, have_held), "a client was never served after a restore"
