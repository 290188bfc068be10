"""What each phase is held to."""

from collections import Counter

from fencepost_bench.figures import MB, Figure, Figures, exactly
from fencepost_bench.measuring import percentile_ms
from fencepost_bench.report import Counts

PHASES = 18


def figures(counts: Counts) -> Figures:
    phases = counts["phases"]
    yield exactly("phases", len(phases), PHASES)
    yield exactly("elections", sum(phase["elections"] for phase in phases.values()), 0)
    yield exactly("leases lost", max(phase["leases_lost"] for phase in phases.values()), 0)
    latencies = sum((Counter(phase["latency_us"]) for phase in phases.values()), Counter[str]())
    yield Figure("the quiet tenant's p99, ms", percentile_ms(latencies, 0.99), most=100)
    for name, phase in phases.items():
        worst = f"worst {percentile_ms(phase['latency_us'], 1):,.0f}"
        yield Figure(f"  beside {name}", percentile_ms(phase["latency_us"], 0.99), note=worst)
    for part in (_of_history, _of_hardware, _of_crowds, _of_loads):
        yield from part(phases)


def _of_history(phases: Counts) -> Figures:
    grown, near = phases["flat out"], phases["near the limit"]
    yield Figure("writes flat out", grown["writes"], least=5_000_000)
    yield Figure("a second", grown["writes"] / grown["writing_s"])
    yield Figure("a second near the limit", near["writes"] / near["writing_s"])
    stop_s = max(grown["longest_stop_s"], near["longest_stop_s"])
    yield Figure("whole seconds in a row with no write", stop_s, most=4)
    by_the_guide = 130 * grown["receipts"] + (128 + 200) * grown["records"] + 100 * MB
    note = f"{grown['disk_bytes'] / MB:,.0f} MB"
    share = 100 * grown["disk_bytes"] / (2 * by_the_guide)
    yield Figure("peak data folder, % of what the guide allows", share, most=100, note=note)
    yield Figure("peak memory of a voter, MB", grown["voter_bytes"] / MB, most=300)
    yield Figure("slots that history took", grown["slots"], least=9)
    yield Figure("receipts once it has shrunk", phases["shrinking"]["receipts"], most=8 * 131_072)


def _of_hardware(phases: Counts) -> Figures:
    if disks := phases.get("full disks"):
        yield Figure("the fullest that a disk got, %", 100 * disks["fullest_share"], most=99)
    yield Figure("1 MiB over 8 Mbit/s, s", phases["a slow link"]["put_s"], most=10)
    yield Figure("a voter 300 ms away votes again, s", phases["a far voter"]["votes_s"], most=30)


def _of_crowds(phases: Counts) -> Figures:
    watched = phases["a watched follower is killed"]
    yield exactly("watches that went on", watched["went_on"], 400)
    yield Figure("writes a second meanwhile", watched["writes"] / watched["seconds"])
    slots, lanes = phases["slots"], phases["lanes"]
    yield Figure("1,024 callers take 1,024 slots, s", slots["many_s"])
    yield Figure("for each, over that with 128", slots["many_s"] / slots["few_s"] / 8, most=1.5)
    for name in ("killed waiters", "frozen waiters"):
        yield Figure(f"a key is idle behind {name}, s", phases[name]["idle_s"], most=3)
    yield Figure("lanes that one tenant opened", lanes["opened"], most=lanes["tried"] - 1)


def _of_loads(phases: Counts) -> Figures:
    expiring, rate = phases["expiring together"], phases["a tenant's rate"]
    yield exactly("records that expire together", expiring["records"], 200_000)
    yield Figure("another tenant's waiter is late by, s", expiring["late_s"], most=1)
    yield Figure("all are deleted after, s", expiring["deleted_s"])
    for name in ("short-lived parents", "parents flat out"):
        yield Figure(f"{name}: children are gone after, s", phases[name]["gone_s"], most=2)
    for name in ("bulk transitions", "counting"):
        worst_ms = percentile_ms(phases[name]["read_latency_us"], 1)
        yield Figure(f"the worst get beside {name}, ms", worst_ms, most=200)
    yield Figure(
        "oversized calls are refused in, s", phases["oversized calls"]["refused_s"], most=1
    )
    copied = phases["oversized calls"]["client_bytes"] / MB
    yield Figure("the client's memory for that, MB", copied, most=50)
    per_s = rate["writes"] / rate["writing_s"]
    yield Figure("writes a second under a rate of 200", per_s, least=180, most=210)
