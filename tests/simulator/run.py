"""One run: found a cluster, put it through a storm, let it recover, and check the result."""

import math
import tempfile
import traceback
from collections import Counter
from contextlib import closing, contextmanager
from itertools import permutations
from pathlib import Path
from random import Random

from fencepost_model import formats
from fencepost_model.limits import RECEIPT_BYTES
from fencepost_proto.history_pb2 import Profile
from fencepost_service.core.identities import Identities
from fencepost_service.core.settings import Settings
from tests.simulator import disks, restores
from tests.simulator.clients import Application, Operator, Rival
from tests.simulator.loop import simulated_clocks
from tests.simulator.pods import Fleet
from tests.simulator.workers import Worker
from tests.simulator.world import World, entry

STORM_S = 4.0
RECOVERY_S = 30.0
CALM_VOTERS = 6
"""In one seed of eight only the clients are struck, so that cluster time keeps up with theirs."""
ONLY_CRASHES = 2
"""In another only leaders crash, and no waiter is ever away for long enough to lose its place."""
HELD_BACK = 4
"""In one seed of five the cluster switches to the newest format in the middle of the faults."""
LOSES_DISKS = 2
"""In one seed of three the voters are founded in a storm, and lose disks."""
RESTORES = 7
"""In one seed of ten the cluster is restored, and old voters and old disks come back."""
WORKS = (0, 1, 2)
"""In three seeds of seven, workers set timers and take jobs."""
SHARES = (3, 4)
"""In two others, pods share shards. Two of them have one name."""
MEMORY = Path("/dev/shm")  # a sync there costs nothing, and crashes are simulated anyway


@contextmanager
def founded(seed, voters, start_empty=False, kind=World):
    random = Random(seed)
    profile = Profile(
        epoch_capacity=random.randint(4, 10),
        epochs=random.randint(2, 3),
        reclaim_batch=random.randint(2, 5),
        retention_ms=random.choice((50, 300)),
        tenant_share=random.choice((70, 100)),
    )
    settings = Settings(
        name="",
        profile=profile,
        supported=formats.supported_without(()),
        log_keep_bytes=random.choice((0, 500)),
        identities=Identities("sim"),
        listed=[entry(f"v{number + 1}") for number in range(voters)],
        flush_s=0.5,
        history_bytes=random.choice((0, 0, 40, 120)) * RECEIPT_BYTES,
    )
    with (
        simulated_clocks(random),
        tempfile.TemporaryDirectory(dir=MEMORY if MEMORY.is_dir() else None) as folder,
        closing(kind(seed, Path(folder), settings)) as world,
    ):
        if not start_empty:
            disks.finish_founding(world)
            assert world.run(5, lambda: all(voter.replica for voter in world.voters.values()))
        yield world


def run(seed):
    if seed % 10 == RESTORES:
        with founded(seed, 3, start_empty=True, kind=restores.RestoredWorld) as world:
            return restores.run(world)
    with founded(seed, 5 if seed % 4 == 3 else 3, start_empty=True) as world:
        if seed % 5 == HELD_BACK:
            held_back = [formats.feature_for(world.random.choice((2, 3, 3)))]
            world.voters["v1"].own_settings["supported"] = formats.supported_without(held_back)
        if seed % 3 == LOSES_DISKS:
            _found_in_a_storm(world)
        disks.finish_founding(world)
        if seed % 5 == HELD_BACK:
            world.after(world.random.uniform(1, STORM_S), _upgrade, world.voters["v1"])
        history = world.oracle.state.head.lifecycle
        assert _recovers(world, lambda: history.active.epoch), "V2 never started"
        world.oracle.lines.are_kept = seed % 8 == ONLY_CRASHES
        clients = [Application(world, f"pod-{n}", tenant) for n, tenant in enumerate("xxy")]
        rivals = [Rival(world, "x")] if seed % 5 != HELD_BACK else []  # who must wait for keepers
        workers = [Worker(world, f"worker-{n}") for n in range(2 * (seed % 7 in WORKS))]
        fleet = Fleet(world, "abb" if seed % 7 in SHARES else "")
        operator = Operator(world) if seed % 2 else None
        world.is_stormy, calm_at = seed % 8 != ONLY_CRASHES, world.now + STORM_S
        while world.now < calm_at:
            world.run(world.random.uniform(0.1, 0.9))
            if seed % 8 == ONLY_CRASHES:
                _crash_leader(world)
                continue
            if seed % 8 == CALM_VOTERS or world.random.random() < 0.25:
                _strike_client(world, world.random.choice(clients + rivals + workers + fleet.pods))
            if seed % 8 != CALM_VOTERS:
                _strike(world, may_found=not operator)

        world.is_stormy = False
        world.blocked.clear()
        world.bytes_per_s = math.inf
        if operator:
            operator.is_running = False
        before = [client.completed for client in clients]

        def all_have_progressed():
            served = all(c.completed > n for c, n in zip(clients, before, strict=True))
            return served and history.reclaimed and world.oracle.state.head.format == formats.FORMAT

        assert _recovers(world, all_have_progressed), "no progress once the faults stopped"
        for client in clients + rivals:
            client.is_running = False
        for each in (*workers, fleet):
            each.is_calm = True
        if fleet.pods:
            assert _recovers(world, fleet.is_at_rest), "the group never came to rest"
        assert _recovers(world, lambda: not world.oracle.promises.due_us), "a job was never done"
        for worker in workers:
            worker.is_running = False
        assert _recovers(world, lambda: not any(client.watcher.expected() for client in clients)), (
            "a watch never caught up"
        )
        # The leader's ticks keep the log moving, so all are level only for moments.
        assert _recovers(world, lambda: _have_converged(world), every=0.007), (
            "a voter never caught up"
        )
        assert not world.unhandled, world.unhandled
        world.fingerprint = world.oracle.check_end(_members(world))
        world.tally.update(elections=len(world.oracle.leaders), reclaims=history.reclaimed)
        return world


def attempt(seed):
    try:
        return seed, run(seed).tally, None
    except Exception:
        return seed, Counter(), traceback.format_exc()


def _upgrade(voter):
    del voter.own_settings["supported"]
    voter.crash(restart_after=0)


def _found_in_a_storm(world):
    world.is_stormy = world.loses_disks = True
    for _ in range(world.random.randint(1, 8)):
        world.run(0.1)
        world.after(world.random.uniform(0, 0.1), disks.found, world)
        world.after(world.random.uniform(0, 0.2), _strike, world, True)
    world.run(0.2)
    world.is_stormy = False
    world.run(1.6)  # the longest fault


def _recovers(world, until, every=0.1):
    for _ in range(round(RECOVERY_S)):
        if world.run(1, until, every):
            return True
        disks.mend(world)
    return False


def _crash_leader(world):
    if (leader := world.leader()) and world.random.random() < 0.4:
        world.tally["faults"] += 1
        leader.crash(restart_after=world.random.uniform(0, 0.3))


def _strike_client(world, client):
    seconds = world.random.uniform(0.2, 3.2)
    world.tally["faults"] += 1
    if world.random.random() < 0.5:
        client.loop.pause(seconds)
    else:
        client.network.silent_until = world.now + seconds


def _strike(world, may_found):
    random, everyone = world.random, list(world.voters.values())
    victim = random.choice((world.leader(), None)) or random.choice(everyone)
    links, seconds = list(permutations(world.voters, 2)), random.uniform(0.2, 1.6)
    kind = random.choice(
        ("crash", "crash", "pause", "isolation", "isolation", "one-way", "split", "reset", "power")
    )
    world.tally["faults"] += 1
    cut = []
    if world.loses_disks and random.random() < 0.4:
        disks.strike(world, victim, may_found)
        return
    if random.random() < 0.15:
        _make_scarce(world, victim, seconds)
    elif kind == "crash":
        victim.crash(restart_after=seconds)
    elif kind == "power":
        for voter in everyone:
            voter.crash(restart_after=random.uniform(0, 0.3))
    elif kind == "pause":
        victim.pause(seconds)
    elif kind == "isolation":
        cut = [link for link in links if victim.host in link]
    elif kind == "one-way":
        side = random.randrange(2)
        cut = [link for link in links if link[side] == victim.host]
    elif kind == "split":
        cut = [link for link in links if random.random() < 0.4]
    for link in links if kind == "reset" else cut:
        if random.random() < 0.7:
            world.reset_link(*link)
    world.blocked.update(cut)
    world.after(seconds, world.blocked.difference_update, cut)


def _make_scarce(world, victim, seconds):
    """Every link is slow for a while, or one disk is nearly full."""
    if world.random.random() < 0.5:
        world.bytes_per_s = 20_000
        world.after(seconds, setattr, world, "bytes_per_s", math.inf)
    else:
        victim.short_of_room_until = world.now + seconds


def _members(world):
    return [world.host_of(member.id) for member in world.oracle.state.head.membership.members]


def _have_converged(world):
    head = world.oracle.state.head
    if not disks.are_all_members(world) or not all(each.voting for each in head.membership.members):
        return False
    replicas = [voter.replica for voter in _members(world)]
    return all(r and r.head.index == head.index and not r.disk.is_flushing for r in replicas)
