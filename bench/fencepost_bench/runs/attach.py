"""An attach storm: two-key transitions from several processes, with the leader killed once."""

import asyncio
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import uvloop

import fencepost as fp
from fencepost import admin
from fencepost_bench import workload
from fencepost_bench.figures import (
    MB,
    Figure,
    Figures,
    exactly,
    latency_figures,
    rate_of,
)
from fencepost_bench.measuring import Latencies, showing, watching
from fencepost_bench.report import Counts
from fencepost_bench.workload import Session
from fencepost_testing.harness.expectations import expect
from fencepost_testing.harness.processes import founded

SESSIONS, ACTORS, ATTACHES, PROCESSES = 50_000, 1000, 960_000, 2
FAILOVER_SLACK_S = 1.0
"""How long after the next commit a lane's set-up still belongs to a failover."""


@dataclass
class _Share:
    """What one client process did."""

    pairs: list[tuple[Session, Session]]
    latencies: Latencies
    ended: float
    setups_at: list[float]


async def run(scale: float, parent: Path | None) -> Counts:
    count, attaches = round(SESSIONS * scale), round(ATTACHES * scale)
    sessions, index = workload.make_sessions(count), workload.make_sessions(count, "ip/")
    pairs = list(zip(sessions, index, strict=True))
    with (
        founded(parent=parent) as cluster,
        ProcessPoolExecutor(PROCESSES, multiprocessing.get_context("spawn")) as processes,
    ):
        cluster.start()
        await cluster.settled()
        async with fp.connect(cluster.client_file) as client, watching(cluster) as peaks:
            created = await client.transition_many(_steps(*pair) for pair in pairs)
            for pair, outcome in zip(pairs, created, strict=True):
                _took(pair, outcome)

            latencies = Latencies()
            jobs = [
                processes.submit(
                    _attach_all, cluster.client_file, pairs[n::PROCESSES], attaches // PROCESSES
                )
                for n in range(PROCESSES)
            ]
            killed_at = back_at = 0.0
            async with showing("Attaching", attaches, latencies):
                while not all(job.done() for job in jobs):
                    latencies.count = (await client.history()).bound_entries - count
                    if not killed_at and latencies.count >= attaches // 2:
                        leader, killed_at = await cluster.leader(), time.monotonic()
                        cluster.kill(leader)
                        await client.history()
                        back_at = time.monotonic()
                        cluster.start(leader)
                    await asyncio.sleep(0.1)
            shares = [job.result() for job in jobs]
            expect(killed_at, "the leader was killed during the run")

            done = [pair for share in shares for pair in share.pairs]
            read = await workload.read_back(client, "", [each for pair in done for each in pair])
            await cluster.settled()
            async with admin.connect(cluster.admin_file) as operator:
                expect((await operator.verify()).is_equal, "the voters' states are equal")
        settings = cluster.settings()
    total = Latencies.merged([share.latencies for share in shares])
    return {
        "settings": settings,
        "sessions": count,
        "actors": min(ACTORS, count),
        "processes": PROCESSES,
        "transitions": total.count,
        "seconds": max(share.ended for share in shares) - total.began,
        "latency_us": total.histogram(),
        "timeline": total.timeline(),
        "failover": [killed_at - total.began, back_at - total.began],
        "setups_at": [at - total.began for share in shares for at in share.setups_at],
        "read_back": read,
        "voter_bytes": peaks.voter_bytes,
    }


def _attach_all(config: Path, pairs: list[tuple[Session, Session]], count: int) -> _Share:
    return uvloop.run(_run_actors(config, pairs, count))


async def _run_actors(config: Path, pairs: list[tuple[Session, Session]], count: int) -> _Share:
    actors = min(ACTORS // PROCESSES, len(pairs))
    async with fp.connect(config) as client:
        latencies, setups_at, setups = Latencies(), [], client.stats().setups

        async def act(number: int) -> None:
            own = pairs[number::actors]
            for turn in range(len(range(number, count, actors))):
                pair, began = own[turn % len(own)], time.monotonic()
                _took(pair, await client.transition(*_steps(*pair)))
                latencies.add(began)

        everyone = asyncio.gather(*map(act, range(actors)))
        while not everyone.done():
            await asyncio.wait([everyone], timeout=0.05)
            setups_at += [time.monotonic()] * (client.stats().setups - setups)
            setups = client.stats().setups
        everyone.result()
    return _Share(pairs, latencies, time.monotonic(), setups_at)


def _steps(session: Session, entry: Session) -> tuple[fp.Step, fp.Step]:
    return session.next_step(), entry.next_step()


def _took(pair: tuple[Session, Session], outcome: fp.Outcome | fp.FencepostError) -> None:
    session, entry = pair
    session.took(outcome)
    assert isinstance(outcome, fp.Outcome)
    entry.guard, entry.generation = outcome.steps[1].guard, entry.generation + 1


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
