"""Rate and memory as the data grows: at a tenth of the size, and then at all of it."""

import asyncio
from itertools import cycle, islice
from pathlib import Path

import fencepost as fp
from fencepost_bench import workload
from fencepost_bench.figures import MB, Figure, Figures, exactly, rate_of
from fencepost_bench.measuring import Latencies, showing, watching
from fencepost_bench.report import Counts
from fencepost_testing.harness.expectations import expect
from fencepost_testing.harness.processes import serving

SESSIONS, RECEIPTS = 500_000, 10_000_000
MEASURED, CALLERS = 500_000, 1024
_FILL_GROUP = 8192


async def run(scale: float, parent: Path | None) -> Counts:
    everyone, measured = workload.make_sessions(round(SESSIONS * scale)), round(MEASURED * scale)
    # A fixed size: a history that grows would slow the writers, to make its limit last the day.
    flags = ("--epochs", 8, "--epoch-capacity", round(RECEIPTS * scale / 7), "--retention", "1d")
    sizes, written = [], Latencies()
    async with serving(*flags, parent=parent) as cluster:
        term = await cluster.term()
        async with fp.connect(cluster.client_file, timeout=30) as client:
            for share in (0.1, 1):
                sessions = everyone[: round(len(everyone) * share)]
                target = round(RECEIPTS * scale * share)
                await _fill(client, sessions, target, written)
                latencies = Latencies()
                async with watching(cluster) as peaks, showing("Measuring", measured, latencies):
                    seconds = await workload.write_closed_loop(
                        client, sessions, measured, CALLERS, latencies
                    )
                written.count += measured
                sizes.append(
                    {
                        "sessions": len(sessions),
                        "receipts": target,
                        "transitions": measured,
                        "seconds": seconds,
                        "voter_bytes": peaks.voter_bytes,
                        "disk_bytes": peaks.disk_bytes,
                    }
                )
            expect((await client.history()).bound_entries == written.count, "each has a receipt")
            await workload.read_back(client, "ue/", everyone)
        elections = await cluster.term() - term
        return {"settings": cluster.settings(), "sizes": sizes, "elections": elections}


async def _fill(
    client: fp.Client, sessions: list[workload.Session], receipts: int, written: Latencies
) -> None:
    """Create the sessions, then make up the receipts with bare guards, which are cheapest."""
    async with showing("Filling", receipts - written.count, written):
        new = [session for session in sessions if session.guard is None]
        for group in workload.in_groups(new, _FILL_GROUP):
            await workload.write_each(client, group)
            written.count += len(group)
        steps = cycle([fp.Step(s.key, s.guard) for s in sessions[:1000] if s.guard])
        unclaimed = receipts - written.count

        async def check_guards() -> None:
            nonlocal unclaimed
            while count := min(unclaimed, _FILL_GROUP):
                unclaimed -= count
                outcomes = await client.transition_many(islice(steps, count))
                expect(all(isinstance(each, fp.Outcome) for each in outcomes), "the guards hold")
                written.count += count

        await asyncio.gather(check_guards(), check_guards())


def figures(counts: Counts) -> Figures:
    small, large = counts["sizes"]
    yield exactly("sessions", large["sessions"], 500_000)
    yield exactly("receipts", large["receipts"], 10_000_000)
    yield exactly("sessions at a tenth", small["sessions"], 50_000)
    yield exactly("receipts at a tenth", small["receipts"], 1_000_000)
    for name, size in (("a tenth", small), ("full size", large)):
        yield Figure(f"a second at {name}", rate_of(size))
        yield Figure(f"peak memory of a voter at {name}, MB", size["voter_bytes"] / MB)
        yield Figure(f"data folder at {name}, MB", size["disk_bytes"] / MB)
    yield Figure("rate, % of that at a tenth", 100 * rate_of(large) / rate_of(small), least=60)
    yield Figure("memory over that at a tenth", large["voter_bytes"] / small["voter_bytes"], most=2)
    yield Figure("elections", counts["elections"])
