"""Kill, freeze, cut off and wipe real voters under contending clients, and check every call."""

import asyncio
import json
import math
import signal
import sys
import time
from collections import Counter
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from random import Random
from statistics import median

import fencepost as fp
from fencepost import admin
from fencepost.results import history_from_wire
from fencepost_bench.checking.invariants import Calls, check_history_fits
from fencepost_bench.checking.recording import Recorder
from fencepost_bench.checking.witnesses import RECONNECT_S, LimitedTenant, Witnesses
from fencepost_bench.figures import Figure, Figures
from fencepost_bench.measuring import Latencies, showing
from fencepost_bench.peers import native
from fencepost_bench.report import Counts
from fencepost_testing.harness import proxy
from fencepost_testing.harness.expectations import expect
from fencepost_testing.harness.processes import Cluster, founded
from fencepost_testing.harness.proxy import CLIENTS, Mode, Network

SECONDS, CLIENT_COUNT, CALLERS_PER_CLIENT = 600, 3, 3
RUST_CLIENT_COUNT = 2
"""These join the others, and also watch, if the run is given the Rust caller."""
KINDS = (
    *("kill leader", "freeze leader") * 2,
    *("kill follower", "freeze follower", "kill all", "partition", "one-way partition"),
    *("black hole", "dropped replies", "lost disk", "slow links"),
)
KINDS_THAT_KEEP_ORDER = ("kill leader", "kill follower", "freeze follower")
"""The others can cut a waiter off without its knowing, so that it seems to have vanished."""
SLOW_FAILOVER_S, LEAD_UP_S = 2.0, 5.0
"""A slower failover prints the voters' logs, from this long before its fault."""
_PROFILE = (
    "--epoch-capacity",
    1000,
    "--history-bytes",
    "1MB",
    "--reclaim-batch",
    100,
    "--retention",
    "5s",
)


async def run(
    scale: float, parent: Path | None, seed: int, rust_caller: Path | None = None
) -> Counts:
    random, recorder = Random(seed), Recorder()
    with founded("--shared", *_PROFILE, parent=parent) as cluster:
        with cluster.editing("voters") as voters:
            voters["log_keep_bytes"] = 16_384  # so that a voter that was away needs a snapshot
        LimitedTenant.issue_certificate(cluster)
        async with proxy.in_front_of(cluster) as network, AsyncExitStack() as stack:
            cluster.start()
            await admin.found(cluster.admin_file)
            await cluster.settled()
            prober, *clients = [
                await stack.enter_async_context(fp.connect(cluster.client_file))
                for _ in range(1 + CLIENT_COUNT)
            ]
            witnesses = await Witnesses.connected(cluster, stack, Random(random.random()))
            in_rust = []
            if rust_caller:
                for _ in range(RUST_CLIENT_COUNT):
                    connecting = native.connect(rust_caller, cluster.client_file)
                    in_rust.append(await stack.enter_async_context(connecting))
                    witnesses.add(in_rust[-1])
            callers = asyncio.gather(
                *(
                    recorder.contend(client, Random(random.random()))
                    for client in (clients + in_rust) * CALLERS_PER_CLIENT
                )
            )
            saboteur = _Saboteur(cluster, network, prober, random, recorder.latencies.began)
            try:
                async with witnesses.following():
                    await saboteur.run(SECONDS * scale)
            finally:
                recorder.is_running = False
                await callers
            seconds = time.monotonic() - recorder.latencies.began
            await recorder.read_everything(prober)
            await witnesses.catch_up()
            await cluster.verify()
            epoch = (await prober.history()).active_epoch
        settings = cluster.settings()
    recorder.check()
    calls = [call for history in recorder.histories.values() for call in history]
    began = recorder.latencies.began
    excused = [
        (began + start, began + end + RECONNECT_S)
        for kind, start, end in saboteur.faults
        if kind not in KINDS_THAT_KEEP_ORDER
    ]
    return {
        **witnesses.check(calls, excused),
        "steps": _successful_steps(calls),
        "settings": settings,
        "seed": seed,
        "seconds": seconds,
        "faults": saboteur.faults,
        "failover_seconds": saboteur.failovers,
        "calls": len(calls),
        "rust_calls": sum(client.answered for client in in_rust),
        "unknown": sum(call.returned == math.inf for call in calls),
        "epochs": epoch,
        "timeline": recorder.latencies.timeline(),
    }


def _successful_steps(calls: Calls) -> dict[str, int]:
    """How many there were of each lease action and of each mutation."""
    kinds: Counter[str] = Counter()
    for action in (call.action for call in calls if isinstance(call.action.result, fp.Outcome)):
        for step in action.steps:
            unleased = "Check" if isinstance(step, fp.Check) else "no lease"
            kinds[type(step.lease).__name__ if step.lease else unleased] += 1
            kinds[type(step.mutation).__name__ if step.mutation else "no mutation"] += 1
    return dict(kinds)


class _Saboteur:
    def __init__(
        self, cluster: Cluster, network: Network, prober: fp.Client, random: Random, began: float
    ) -> None:
        self.faults: list[tuple[str, float, float]] = []
        self.failovers: list[float] = []
        self._cluster, self._network, self._prober = cluster, network, prober
        self._random, self._began = random, began

    async def run(self, seconds: float) -> None:
        kinds: list[str] = []
        elapsed, ends_at = Latencies(), time.monotonic() + seconds
        async with showing("Injecting faults", round(seconds), elapsed):
            while time.monotonic() < ends_at:
                await asyncio.sleep(self._random.uniform(0.5, 1.5))
                kinds = kinds or self._random.sample(KINDS, len(KINDS))
                await self._inject(kinds.pop())
                elapsed.count = round(time.monotonic() - elapsed.began)

    async def _inject(self, kind: str) -> None:
        cluster, random = self._cluster, self._random
        leader = await cluster.leader()
        follower = random.choice([name for name in cluster.names if name != leader])
        anyone = random.choice((leader, leader, follower))
        began = time.monotonic()
        match kind.split():
            case "kill", "all":
                cluster.kill()
            case "kill", who:
                cluster.kill(leader if who == "leader" else follower)
            case "freeze", who:
                cluster.signal(signal.SIGSTOP, leader if who == "leader" else follower)
            case ["partition"]:
                self._network.isolate(anyone, Mode.CUT)
            case "one-way", _:
                outgoing = random.randrange(2)
                for ends, link in self._network.links.items():
                    if ends[outgoing] == anyone and CLIENTS not in ends:
                        link.set(Mode.SILENT)
            case "lost", _:
                cluster.lose_disk(anyone)
            case "slow", _:
                for link in self._network.between_voters():
                    link.delay_s, link.bytes_per_s = 0.05, 200_000
            case "black", _:
                self._network.isolate(anyone, Mode.SILENT, from_clients=True)
            case _:
                self._network.links[CLIENTS, leader].set(Mode.ONE_WAY)
        if kind.endswith("leader"):
            await self._time_failover(f"{kind} ({leader})", began)
        await asyncio.sleep(max(0, began + random.uniform(1, 3) - time.monotonic()))

        self._network.heal()
        cluster.signal(signal.SIGCONT)
        for name in cluster.names:
            if not cluster.is_running(name):
                was_killed = cluster.processes[name].returncode == -signal.SIGKILL
                expect(was_killed, f"{name} stays up; its log ends:\n{cluster.log(name)[-2000:]}")
                cluster.start(name)
        self.faults.append((kind, began - self._began, time.monotonic() - self._began))
        newest = (await cluster.settled()).newest
        assert newest
        check_history_fits(history_from_wire(newest.history))

    async def _time_failover(self, fault: str, began: float) -> None:
        try:
            await self._prober.transition(fp.Step("probe", fp.Acquire("prober", 1), release=True))
        finally:
            self.failovers.append(seconds := time.monotonic() - began)
            if seconds > SLOW_FAILOVER_S:
                heading = f"No commit for {seconds:.2f} s after {fault}. The voters logged:"
                lines = logged_around(self._cluster, time.time() - seconds)
                print(heading, *lines, sep="\n", file=sys.stderr)


def logged_around(cluster: Cluster, fault_at: float) -> list[str]:
    """Every voter's lines since the lead-up to a fault, in order, timed from the fault."""
    lines = [line for name in cluster.names for line in cluster.log(name).splitlines()]
    entries = []
    for line in lines:
        with suppress(json.JSONDecodeError):  # gRPC's own, or one that a kill cut short
            entries.append(json.loads(line))
    return [
        f"{entry['time'] - fault_at:+7.3f} s {entry['voter']}: {entry['message']}"
        for entry in sorted(entries, key=lambda entry: entry["time"])
        if entry["time"] >= fault_at - LEAD_UP_S
    ]


def figures(counts: Counts) -> Figures:
    yield Figure("seconds", counts["seconds"], least=600)
    yield Figure("faults", len(counts["faults"]), least=100)
    lost_disks = sum(kind.endswith("disk") for kind, _, _ in counts["faults"])
    yield Figure("of which lost disks", lost_disks, least=1)
    yield Figure("calls checked", counts["calls"], least=1)
    yield Figure("with an unknown outcome", counts["unknown"])
    yield Figure("made through the Rust client", counts.get("rust_calls", 0))
    for kind in ("AcquireUnder", "Under", "Check", "Transfer", "no lease", "Put", "Remove"):
        yield Figure(f"successful steps with {kind}", counts["steps"].get(kind, 0), least=1)
    for name, count in (
        ("events checked", "events"),
        ("events compared between watches", "events_compared"),
        ("watches started right after a write", "watch_starts"),
        ("children and ephemeral records read", "dependents_read"),
        ("views of a mirror checked", "mirror_views"),
        ("waits for a lock checked", "lock_waits"),
        ("takeovers of a kept lease checked", "takeovers"),
        ("waits for a slot checked", "slot_waits"),
        ("writes that a quota refused", "quota_refusals"),
        ("adds to a counter checked", "adds"),
        ("values of a pool checked", "values_picked"),
        ("spells of work on a shard checked", "shard_spells"),
        ("jobs done", "jobs_done"),
        ("firings that a reset beat", "firings_beaten"),
    ):
        yield Figure(name, counts.get(count, 0), least=1)
    failovers = counts["failover_seconds"]
    yield Figure("leaders killed or frozen", len(failovers), least=1)
    yield Figure("median time to the next commit, s", median(failovers or [0]), most=1)
    yield Figure("worst time to the next commit, s", max(failovers, default=0), most=3)
