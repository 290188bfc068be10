"""fencepost beside etcd: the same job, from the same driver, in turns."""

import asyncio
import time
from collections.abc import Sequence
from pathlib import Path

import psutil
from rich.console import Console
from rich.progress import track

import fencepost as fp
from fencepost_bench import etcd, workload
from fencepost_bench.cluster import expect, founded
from fencepost_bench.measuring import Latencies, percentile_ms
from fencepost_bench.report import Counts
from fencepost_bench.workload import Session

ROUNDS, SECONDS, SESSIONS, PACKED = 5, 3.0, 8192, 64
JOBS = {
    "write-1": (1, 1),
    "write-64": (64, 1),
    "write-1024": (1024, 1),
    "packed": (1024 // PACKED, PACKED),
    "read-64": (64, 1),
}
"""Callers, and sessions per call."""


class _Fencepost:
    def __init__(self, client: fp.Client, pids: list[int]) -> None:
        self._client, self.pids = client, pids

    async def write(self, sessions: Sequence[Session]) -> None:
        if len(sessions) > 1:
            await workload.write_each(self._client, sessions, renew=False)
        else:
            sessions[0].took(await self._client.transition(sessions[0].next_step(renew=False)))

    async def read(self, session: Session) -> None:
        record = await self._client.get(session.key)
        expect(record and record.generation == session.generation, "a read sees the latest write")


async def run(scale: float, parent: Path | None, etcd_program: Path) -> Counts:
    rounds = ROUNDS if scale == 1 else 1
    samples: dict[str, dict[str, list[Counts]]] = {job: {} for job in JOBS}
    with founded("--epochs", 64, parent=parent) as cluster:
        cluster.start()
        await cluster.settled()
        async with (
            fp.connect(cluster.client_file) as client,
            etcd.running(etcd_program, cluster) as rival,
        ):
            stores: dict[str, _Fencepost | etcd.Etcd] = {
                "fencepost": _Fencepost(client, [each.pid for each in cluster.processes.values()]),
                "etcd": rival,
            }
            sessions = {name: workload.make_sessions(SESSIONS) for name in stores}
            for name, store in stores.items():
                for at in range(0, SESSIONS, PACKED):
                    await store.write(sessions[name][at : at + PACKED])
            turns = [(job, n) for n in range(rounds) for job in JOBS]
            bar = track(turns, "Comparing", console=Console(stderr=True), auto_refresh=False)
            for job, number in bar:
                for name in sorted(stores, reverse=bool(number % 2)):
                    sample = await _measure(stores[name], job, sessions[name], SECONDS * scale)
                    samples[job].setdefault(name, []).append(sample)
                    await asyncio.sleep(2 * scale)  # what a store has put off is not the next one's
        return {"settings": cluster.settings(), "etcd_version": rival.version, "samples": samples}


async def _measure(
    store: _Fencepost | etcd.Etcd, job: str, sessions: list[Session], seconds: float
) -> Counts:
    callers, size = JOBS[job]
    latencies, driver_before, store_before = Latencies(), time.process_time(), _cpu_seconds(store)

    async def call(own: list[Session]) -> None:
        at = 0
        while (began := time.monotonic()) < latencies.began + seconds or not at:
            group = own[at % len(own) : at % len(own) + size]
            await (store.read(group[0]) if job.startswith("read") else store.write(group))
            latencies.add(began)
            at += size

    await asyncio.gather(*(call(sessions[number::callers]) for number in range(callers)))
    return {
        "operations": latencies.count * size,
        "seconds": time.monotonic() - latencies.began,
        "driver_cpu_seconds": time.process_time() - driver_before,
        "store_cpu_seconds": _cpu_seconds(store) - store_before,
        "median_ms": percentile_ms(latencies.histogram(), 0.5),
    }


def _cpu_seconds(store: _Fencepost | etcd.Etcd) -> float:
    times = [psutil.Process(pid).cpu_times() for pid in store.pids]
    return sum(each.user + each.system for each in times)
