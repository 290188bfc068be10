"""The targets, and each run's figures worked out from its raw counts."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import median

from fencepost_bench.measuring import percentile_ms
from fencepost_bench.report import Counts, Report

MB = 1e6
FAILOVER_SLACK_S = 1.0
"""How long after the next commit a lane's set-up still belongs to a failover."""


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    least: float = -math.inf
    most: float = math.inf
    note: str = ""

    @property
    def is_met(self) -> bool:
        return self.least <= self.value <= self.most

    @property
    def target(self) -> str:
        if self.least == self.most:
            return f"= {self.least:,.10g}"
        if self.least > -math.inf:
            return f">= {self.least:,.10g}"
        return f"<= {self.most:,.10g}" if self.most < math.inf else ""


def figures(report: Report) -> list[Figure]:
    return list(_FIGURES[report.run](report.counts))


def objections(report: Report) -> list[str]:
    """Why a report does not pass; empty if it does."""
    if report.digest != report.computed_digest():
        return ["its digest does not match its content"]
    if not report.counts:
        return ["the run was cut short"]
    try:
        missed = [f"missed: {figure.name}" for figure in figures(report) if not figure.is_met]
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        return [f"its counts are not those of a {report.run} run ({error!r})"]
    if report.scale != 1:
        return [f"the run was scaled to {report.scale:g}"]
    if not report.commit or report.commit.endswith("-dirty"):
        missed.append("it is not of a commit: the checkout had changes")
    if report.hardware.get("filesystem") in ("tmpfs", "ramfs"):
        missed.append(
            "its data was in memory, where a sync does nothing; choose a disk with --data"
        )
    return missed


def _exactly(name: str, value: float, target: float) -> Figure:
    return Figure(name, value, target, target)


def _latency(
    counts: Counts, calls: int, p99: float = math.inf, p999: float = math.inf
) -> Iterator[Figure]:
    histogram = counts["latency_us"]
    yield _exactly("calls without a latency", calls - sum(histogram.values()), 0)
    yield _exactly("calls off the timeline", calls - sum(n for n, _ in counts["timeline"]), 0)
    yield Figure("median latency, ms", percentile_ms(histogram, 0.5))
    yield Figure("p99, ms", percentile_ms(histogram, 0.99), most=p99)
    yield Figure("p99.9, ms", percentile_ms(histogram, 0.999), most=p999)
    yield Figure("worst latency, ms", percentile_ms(histogram, 1))


def _rate(counts: Counts, of: str = "transitions") -> float:
    return float(counts[of] / counts["seconds"])


def _capacity(counts: Counts) -> Iterator[Figure]:
    yield _exactly("transitions", counts["transitions"], 131_072)
    yield Figure(f"a second, with {counts['callers']} callers", _rate(counts), least=5000)
    yield from _latency(counts, counts["transitions"])
    yield _exactly("reclaim batches", counts["reclaim_batches"], 128)
    yield Figure("peak memory of a voter, MB", counts["voter_bytes"] / MB, most=200)
    yield Figure("peak data folder, MB", counts["disk_bytes"] / MB)


def _release(counts: Counts) -> Iterator[Figure]:
    updates = sum(phase["transitions"] for phase in counts["phases"])
    yield _exactly("transitions", counts["creates"] + updates, 1_010_000)
    yield _exactly("receipts", counts["receipts"], 1_010_000)
    yield _exactly("sessions read back", counts["read_back"], 50_000)
    for phase, (rate, seconds) in zip(counts["phases"], ((500, 1800), (1000, 60)), strict=True):
        histogram = phase["latency_us"]
        yield _exactly(f"at {rate} a second: calls", sum(histogram.values()), rate * seconds)
        yield Figure(f"at {rate} a second: % of the rate", 100 * _rate(phase) / rate, least=99.9)
        yield Figure(f"at {rate} a second: p99, ms", percentile_ms(histogram, 0.99))
        yield Figure(f"at {rate} a second: p99.9, ms", percentile_ms(histogram, 0.999))
    yield from _latency(counts, updates, p99=25, p999=100)
    yield _exactly("rotations", counts["rotations"], 7)
    yield _exactly("snapshots under load", len(counts["snapshots"]), 3)
    yield _exactly("unplanned elections", counts["elections"], 0)
    yield Figure("retries of the same ID under load", counts["retries_under_load"])
    yield Figure("the same in all, the restart included", counts["retries_in_all"])
    yield Figure("prepared again at a rotation", counts["prepared_again"])
    yield Figure("peak memory of all voters, MB", counts["all_voters_bytes"] / MB, most=600)
    yield Figure("data folder, MB", counts["database_bytes"] / MB)
    yield Figure("snapshot, MB", counts["snapshot_bytes"] / MB)
    fullest = max(counts["peak_disk_bytes"], counts["database_bytes"] + counts["snapshot_bytes"])
    yield Figure("bytes a receipt, with log and snapshot", fullest / counts["receipts"], most=400)
    yield Figure("from killing all to a commit, s", counts["restart_seconds"], most=5)


def _attach(counts: Counts) -> Iterator[Figure]:
    yield _exactly("attaches", counts["transitions"], 960_000)
    yield _exactly("actors", counts["actors"], 1000)
    yield Figure("a second", _rate(counts), least=4000)
    yield from _latency(counts, counts["transitions"])
    killed, back = counts["failover"]
    yield Figure("failover, s", back - killed)
    stray = [at for at in counts["setups_at"] if not killed <= at <= back + FAILOVER_SLACK_S]
    yield _exactly("set-ups outside the failover", len(stray), 0)
    yield _exactly("records read back", counts["read_back"], 100_000)
    yield Figure("peak memory of a voter, MB", counts["voter_bytes"] / MB)


def _compare(counts: Counts) -> Iterator[Figure]:
    yield from _each_job(jobs := counts["samples"])

    def rate(job: str, store: str, of: str = "operations") -> float:
        return _median_rate(jobs[job][store], of)

    def latency_ratio(job: str, which: str) -> float:
        ours, theirs = (median(s[which] for s in jobs[job][each]) for each in ("fencepost", "etcd"))
        return float(ours / theirs)

    for ours, theirs, least in (
        ("write-64", "write-64", 3),
        ("write-1024", "write-1024", 5),
        ("write-1024", "packed", 0.8),
        ("read-64", "read-64", 4),
        ("clients-200", "clients-200", 2),
        ("watches-1024", "watches-1024", 3),
    ):
        ratio = rate(ours, "fencepost") / rate(theirs, "etcd")
        yield Figure(f"{ours} over etcd's {theirs}", ratio, least=least)
    yield Figure("watches-1024: p99 over etcd's", latency_ratio("watches-1024", "p99_ms"), most=1)
    events = rate("fan-out-50", "fencepost", "events") / rate("fan-out-50", "etcd", "events")
    yield Figure("fan-out-50: events over etcd's", events, least=6)
    for store, share in (("fencepost", 85), ("etcd", -math.inf)):
        kept = 100 * rate("idle-5000", store) / rate("write-64", store)
        yield Figure(f"idle-5000, {store}, % of its write-64", kept, least=share)
    yield Figure(
        "a lone caller's median over etcd's", latency_ratio("write-1", "median_ms"), most=1
    )


def _compare_native(counts: Counts) -> Iterator[Figure]:
    yield from _each_job(jobs := counts["samples"])
    targets = {"write-1": -math.inf, "write-64": 1, "write-1024": 2, "clients-200": 1}
    for job, least in targets.items():
        ours, theirs = _median_rate(jobs[job]["fencepost"]), _median_rate(jobs[job]["etcd"])
        yield Figure(f"{job} over etcd's", ours / theirs, least=least)


def _median_rate(samples: list[Counts], of: str = "operations") -> float:
    return median(_rate(sample, of) for sample in samples)


def _each_job(jobs: Counts) -> Iterator[Figure]:
    for job, stores in jobs.items():
        for store, samples in stores.items():
            yield from _turns(f"{job}, {store}", samples)
    series = [samples for stores in jobs.values() for samples in stores.values()]
    yield Figure("rounds", min(map(len, series)), least=5)
    yield Figure("shortest turn, s", min(s["seconds"] for each in series for s in each), least=3)


def _turns(name: str, samples: list[Counts]) -> Iterator[Figure]:
    """The medians of one job on one store."""
    rates = [_rate(sample, "operations") for sample in samples]
    yield Figure(f"{name}, a second", median(rates), note=f"{min(rates):,.0f} to {max(rates):,.0f}")
    if events := _median_rate(samples, "events"):
        yield Figure(f"{name}, events a second", events)
    middle, p99 = (median(sample[which] for sample in samples) for which in ("median_ms", "p99_ms"))
    yield Figure(f"{name}, p99, ms", p99, note=f"median {middle:.2f}")
    driver, members = (
        median(_rate(sample, f"{whose}_cpu_seconds") for sample in samples)
        for whose in ("driver", "store")
    )
    cost = median(1e6 * sample["leader_cpu_seconds"] / sample["operations"] for sample in samples)
    note = f"cores: driver {driver:.2f}, all members {members:.2f}"
    yield Figure(f"{name}, leader's CPU per call, µs", cost, note=note)


def _growth(counts: Counts) -> Iterator[Figure]:
    small, large = counts["sizes"]
    yield _exactly("sessions", large["sessions"], 500_000)
    yield _exactly("receipts", large["receipts"], 10_000_000)
    yield _exactly("sessions at a tenth", small["sessions"], 50_000)
    yield _exactly("receipts at a tenth", small["receipts"], 1_000_000)
    for name, size in (("a tenth", small), ("full size", large)):
        yield Figure(f"a second at {name}", _rate(size))
        yield Figure(f"peak memory of a voter at {name}, MB", size["voter_bytes"] / MB)
        yield Figure(f"data folder at {name}, MB", size["disk_bytes"] / MB)
    yield Figure("rate, % of that at a tenth", 100 * _rate(large) / _rate(small), least=60)
    yield Figure("memory over that at a tenth", large["voter_bytes"] / small["voter_bytes"], most=2)
    yield Figure("elections", counts["elections"])


def _leases(counts: Counts) -> Iterator[Figure]:
    yield _exactly("leases kept", counts["leases"], 50_000)
    yield _exactly("lost", counts["lost"], 0)
    yield _exactly("TTL, s", counts["ttl"], 30)
    yield _exactly("updates", counts["transitions"], 60_000)
    yield _exactly("records read back", counts["read_back"], 50_000)
    yield Figure("updates a second", _rate(counts), least=990)
    yield from _latency(counts, counts["transitions"])
    yield Figure("from the kill to holding all, s", counts["takeover_seconds"])
    yield _exactly("elections", counts["elections"], 0)
    yield Figure("peak memory of a voter, MB", counts["voter_bytes"] / MB)


def _fleet(counts: Counts) -> Iterator[Figure]:
    yield _exactly("small pods with 5,000 children", counts["children"].count(5000), 10)
    yield _exactly("children of the large pod", counts["large_children"], 50_000)
    yield _exactly("records read back", counts["read_back"], 50_000)
    yield Figure("the rival's tries", counts["rival_tries"], least=1000)
    yield _exactly("the rival's wins", counts["rival_wins"], 0)
    transfer, write = median(counts["transfer_seconds"]), median(counts["lone_write_seconds"])
    yield Figure("median transfer of the large pod, ms", 1000 * transfer)
    yield Figure("median lone write, ms", 1000 * write)
    yield Figure("a transfer, in lone writes", transfer / write, most=5)
    thirds = math.ceil(counts["renewal_seconds"] / (counts["ttl"] / 3))
    most_renewals = max(counts["renewals"])
    note = f"{most_renewals} in {counts['renewal_seconds']:.1f} s"
    yield Figure("a pod's renewals per third of a TTL", most_renewals / thirds, most=1, note=note)
    yield from _fleet_updates(counts["phases"])
    yield Figure("clean-up of an ended parent, s", counts["phases"]["clean-up"]["seconds"])
    yield _exactly("children that the standby holds", counts["standby_children"], 50_000)
    yield Figure("from the TTL's end to holding the parent, s", counts["parent_taken_seconds"])
    yield Figure("from the TTL's end to holding all, s", counts["takeover_seconds"], most=5)
    yield _exactly("elections", counts["elections"], 0)


def _fleet_updates(phases: Counts) -> Iterator[Figure]:
    p99 = {name: percentile_ms(phase["latency_us"], 0.99) for name, phase in phases.items()}
    untimed = sum(
        each["transitions"] - sum(each["latency_us"].values()) for each in phases.values()
    )
    yield _exactly("updates without a latency", untimed, 0)
    judged = ("holding", "draining", "clean-up")
    slowest = min(_rate(phases[name]) for name in ("baseline", *judged))
    yield Figure("updates a second, in the slowest phase", slowest, least=990)
    for name in ("baseline", *judged, "takeover"):
        yield Figure(f"{name}: p99, ms", p99[name])
    for name in judged:
        yield Figure(f"{name}: p99 over the baseline's", p99[name] / p99["baseline"], most=2)


def _locks(counts: Counts) -> Iterator[Figure]:
    waiters, rates, series = counts["waiters"], {}, []
    yield _exactly("few waiters", waiters["few"], 4)
    yield _exactly("many waiters", waiters["many"], 2000)
    for size, stores in counts["lines"].items():
        for store, line in stores.items():
            series.append(line["samples"])
            each = [_rate(sample, "grants") for sample in line["samples"]]
            rates[size, store], note = median(each), f"{min(each):,.0f} to {max(each):,.0f}"
            yield Figure(f"among {size}, {store}, grants a second", median(each), note=note)
    yield Figure("rounds", min(map(len, series)), least=5)
    yield Figure("shortest turn, s", min(s["seconds"] for each in series for s in each), least=3)
    out_of_order = sum(stores["fencepost"]["out_of_order"] for stores in counts["lines"].values())
    yield _exactly("grants out of order", out_of_order, 0)
    share = 100 * rates["many", "fencepost"] / rates["few", "fencepost"]
    yield Figure("rate among many, % of that among few", share, least=80)
    for size in waiters:
        ratio = rates[size, "fencepost"] / rates[size, "etcd"]
        yield Figure(f"among {size}, rate over etcd's", ratio, least=1)


def _faults(counts: Counts) -> Iterator[Figure]:
    yield Figure("seconds", counts["seconds"], least=600)
    yield Figure("faults", len(counts["faults"]), least=100)
    lost_disks = sum(kind.endswith("disk") for kind, _, _ in counts["faults"])
    yield Figure("of which lost disks", lost_disks, least=1)
    yield Figure("calls checked", counts["calls"], least=1)
    yield Figure("with an unknown outcome", counts["unknown"])
    yield Figure("made through the Rust client", counts.get("rust_calls", 0))
    for kind in ("AcquireUnder", "Transfer", "no lease", "Put", "Remove"):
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
    ):
        yield Figure(name, counts.get(count, 0), least=1)
    failovers = counts["failover_seconds"]
    yield Figure("leaders killed or frozen", len(failovers), least=1)
    yield Figure("median time to the next commit, s", median(failovers or [0]), most=1)
    yield Figure("worst time to the next commit, s", max(failovers, default=0), most=3)


def _disks(counts: Counts) -> Iterator[Figure]:
    yield _exactly("sessions read back", counts["read_back"], 50_000)
    yield _exactly("disks lost", len(counts["faults"]), 3)
    for number, (kind, began, ended) in enumerate(counts["faults"], start=1):
        yield Figure(f"voter-{number} votes again, s", ended - began, most=30, note=f"a {kind}")
    yield Figure("writes a second meanwhile", _rate(counts, "transitions"))
    yield from _latency(counts, counts["transitions"])


def _heavy(counts: Counts) -> Iterator[Figure]:
    phases, catch_up, quiet = counts["phases"], counts["catch_up"], counts["quiet_revisions"]
    yield Figure("large records, MB", counts["data_bytes"] / MB, least=1500)
    yield Figure("filling them, MB a second", counts["data_bytes"] / MB / phases["fill"]["seconds"])
    slowing = "with writers slowed" if catch_up["was_slowed"] else ""
    yield Figure("a restarted follower catches up, s", catch_up["seconds"], note=slowing)
    yield _exactly("snapshots that it takes", catch_up["snapshots"], 1)
    yield Figure("worst write meanwhile, ms", percentile_ms(phases["catch-up"]["latency_us"], 1))
    yield Figure("from killing every voter to the next commit, s", counts["restart_s"], most=5)
    few, many = (_rate(phases[f"{size} large calls"], "calls") for size in ("few", "many"))
    yield Figure("1 MiB calls a second, few callers", few)
    yield Figure("the same with 256, % of that", 100 * many / few, least=80)
    waited_ms = percentile_ms(phases["many large calls"]["latency_us"], 1)
    yield Figure("the longest that one of those waits, s", waited_ms / 1000)
    yield _exactly("those that run out of time", counts["late_large_calls"], 0)
    yield _exactly("the quiet watch has a gap or a repeat", quiet["seen"] != quiet["written"], 0)
    yield Figure("records mirrored", counts["mirrored"], least=200_000)
    yield Figure("mirror is current, with load elsewhere, s", counts["mirror_s"]["elsewhere"])
    yield Figure("the same with load on its prefix, s", counts["mirror_s"]["own"])
    yield _exactly("elections", sum(phase["elections"] for phase in phases.values()), 0)
    yield _exactly("leases lost", sum(phase["leases_lost"] for phase in phases.values()), 0)
    yield Figure("peak data folder, MB", max(phase["disk_bytes"] for phase in phases.values()) / MB)
    share = max(phase["disk_bytes"] / _disk_by_the_guide(phase) for phase in phases.values())
    yield Figure("at most, % of what the sizing guide allows", 100 * share, most=100)
    yield Figure("peak memory of a voter, MB", max(p["voter_bytes"] for p in phases.values()) / MB)


def _disk_by_the_guide(phase: Counts) -> float:
    """The sum in the manual's section on sizing."""
    state: float = phase["record_bytes"] + 200 * phase["records"] + 130 * phase["receipts"]
    state += 100 * MB
    pinned_log = max(256 * 2**20, state / 8)
    return 2 * state + 3 * pinned_log


_FIGURES: dict[str, Callable[[Counts], Iterator[Figure]]] = {
    "capacity": _capacity,
    "release": _release,
    "attach": _attach,
    "compare": _compare,
    "compare-native": _compare_native,
    "growth": _growth,
    "leases": _leases,
    "fleet": _fleet,
    "locks": _locks,
    "faults": _faults,
    "heavy": _heavy,
    "disks": _disks,
}
