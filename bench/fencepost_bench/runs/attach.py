"""An attach storm: two-key transitions from several processes, with the leader killed once."""

import asyncio
import time
from contextlib import AsyncExitStack
from pathlib import Path
from typing import NamedTuple

import fencepost as fp
from fencepost_bench import workload
from fencepost_bench.background import in_a_process
from fencepost_bench.figures import MB, Figure, Figures, exactly, latency_figures, rate_of
from fencepost_bench.measuring import Latencies, showing, watching
from fencepost_bench.report import Counts
from fencepost_bench.workload import Session
from fencepost_testing.harness.expectations import expect
from fencepost_testing.harness.processes import serving

SESSIONS, ACTORS, ATTACHES, PROCESSES = 50_000, 1000, 960_000, 2
FAILOVER_SLACK_S = 1.0
"""How long after the next commit a lane's set-up still belongs to a failover."""


class _Pair(NamedTuple):
    """A session and its entry in an index, which are written together."""

    session: Session
    entry: Session

    def next_steps(self) -> tuple[fp.Step, fp.Step]:
        return self.session.next_step(), self.entry.next_step()

    async def write(self, client: fp.Client) -> None:
        self.took(await client.transition(*self.next_steps()))

    def took(self, outcome: fp.Outcome | fp.FencepostError) -> None:
        self.session.took(outcome)
        assert isinstance(outcome, fp.Outcome)
        self.entry.guard = outcome.steps[1].guard
        self.entry.generation += 1


class _Share(NamedTuple):
    """What one client process did."""

    pairs: list[_Pair]
    latencies: Latencies
    ended: float
    setups_at: list[float]


async def run(scale: float, parent: Path | None) -> Counts:
    count, attaches = round(SESSIONS * scale), round(ATTACHES * scale)
    pairs = list(map(_Pair, workload.make_sessions(count), workload.make_sessions(count, "ip/")))
    async with serving(parent=parent) as cluster, AsyncExitStack() as stack:
        processes = [
            stack.enter_context(in_a_process(fp.connect, cluster.client_file))
            for _ in range(PROCESSES)
        ]
        async with fp.connect(cluster.client_file) as client, watching(cluster) as peaks:
            created = await client.transition_many(pair.next_steps() for pair in pairs)
            for pair, outcome in zip(pairs, created, strict=True):
                pair.took(outcome)

            jobs = asyncio.gather(
                *(
                    process.call(_attach, pairs[n::PROCESSES], attaches // PROCESSES)
                    for n, process in enumerate(processes)
                )
            )
            progress, killed_at, back_at = Latencies(), 0.0, 0.0
            async with showing("Attaching", attaches, progress):
                while not jobs.done():
                    progress.count = (await client.history()).bound_entries - count
                    if not killed_at and progress.count >= attaches // 2:
                        leader, killed_at = await cluster.leader(), time.monotonic()
                        cluster.kill(leader)
                        await client.history()
                        back_at = time.monotonic()
                        cluster.start(leader)
                    await asyncio.sleep(0.1)
            shares = jobs.result()
            expect(killed_at, "the leader was killed during the run")

            done = [each for share in shares for pair in share.pairs for each in pair]
            read = await workload.read_back(client, "", done)
            await cluster.settled()
            await cluster.verify()
        settings = cluster.settings()
    total = Latencies.merged([share.latencies for share in shares])
    return total.counts() | {
        "settings": settings,
        "sessions": count,
        "actors": min(ACTORS, count),
        "processes": PROCESSES,
        "seconds": max(share.ended for share in shares) - total.began,
        "failover": [killed_at - total.began, back_at - total.began],
        "setups_at": [at - total.began for share in shares for at in share.setups_at],
        "read_back": read,
        "voter_bytes": peaks.voter_bytes,
    }


async def _attach(client: fp.Client, pairs: list[_Pair], count: int) -> _Share:
    latencies, setups_at, setups = Latencies(), [], client.stats().setups
    actors = asyncio.create_task(
        workload.write_closed_loop(client, pairs, count, ACTORS // PROCESSES, latencies)
    )
    while not actors.done():
        await asyncio.wait([actors], timeout=0.05)
        setups_at += [time.monotonic()] * (client.stats().setups - setups)
        setups = client.stats().setups
    actors.result()
    return _Share(pairs, latencies, time.monotonic(), setups_at)


def figures(counts: Counts) -> Figures:
    yield exactly("attaches", counts["transitions"], 960_000)
    yield exactly("actors", counts["actors"], 1000)
    yield Figure("a second", rate_of(counts), least=4000)
    yield from latency_figures(counts, counts["transitions"])
    killed, back = counts["failover"]
    yield Figure("failover, s", back - killed)
    stray = [at for at in counts["setups_at"] if not killed <= at <= back + FAILOVER_SLACK_S]
    yield exactly("set-ups outside the failover", len(stray), 0)
    yield exactly("records read back", counts["read_back"], 100_000)
    yield Figure("peak memory of a voter, MB", counts["voter_bytes"] / MB)
