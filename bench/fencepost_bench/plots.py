"""A picture of each report."""

import math
from itertools import accumulate
from pathlib import Path
from statistics import median

from matplotlib.figure import Figure, FigureBase

from fencepost_bench.report import Counts, Report


def draw(report: Report, path: Path) -> None:
    figure = Figure(figsize=(9, 4.5), layout="constrained")
    figure.suptitle(f"fencepost-bench {report.run}")
    special = {
        "compare": _comparison,
        "compare-native": _comparison,
        "cost": _calls,
        "growth": _growth,
        "leases": _takeover,
        "fleet": _phases,
        "neighbours": _quiet_tenant,
        "locks": _grants,
        "sessions": _shapes,
        "heavy": _rates_by_phase,
    }
    special.get(report.run, _timeline)(figure, report.counts)
    figure.savefig(path, dpi=90)


def _timeline(figure: FigureBase, counts: Counts) -> None:
    rate, latency = figure.subplots(2, sharex=True)
    timeline = counts["timeline"][:-1] or counts["timeline"]  # the last second is cut short
    rate.plot([calls for calls, _ in timeline], linewidth=0.8)
    rate.set(ylabel="calls a second", ylim=(0, None))
    latency.plot([p99 or None for _, p99 in timeline], linewidth=0.8)
    latency.set(ylabel="p99, ms", yscale="log", xlabel="seconds")
    faults = counts.get("faults", []) + [("snapshot", *at) for at in counts.get("snapshots", [])]
    for number, kind in enumerate(sorted({kind for kind, _, _ in faults})):
        spans = [(began, ended) for each, began, ended in faults if each == kind]
        for span in spans:
            label = kind if span is spans[0] else None
            rate.axvspan(*span, color=f"C{number + 1}", alpha=0.3, linewidth=0, label=label)
    if faults:
        figure.legend(loc="outside right upper", fontsize="small")


def _takeover(figure: FigureBase, counts: Counts) -> None:
    halves = figure.add_gridspec(1, 2)
    _timeline(figure.add_subfigure(halves[0]), counts)
    axes = figure.add_subfigure(halves[1]).subplots()
    axes.plot([0, *accumulate(taken for taken, _ in counts["takeover_timeline"])])
    axes.set(ylabel="leases that the standby holds", xlabel="seconds since the kill")


def _phases(figure: FigureBase, counts: Counts) -> None:
    axes, at = figure.subplots(), 0
    for name, phase in (counts["phases"] | counts["sharing"]["phases"]).items():
        p99s = [p99 or math.nan for _, p99 in phase["timeline"]]
        axes.plot(range(at, at + len(p99s)), p99s, ".-", linewidth=0.8, label=name)
        at += len(p99s)
    axes.set(ylabel="updates' p99, ms", yscale="log", xlabel="seconds under load")
    figure.legend(loc="outside right upper", fontsize="small")


def _quiet_tenant(figure: FigureBase, counts: Counts) -> None:
    """Each phase has the same width, however long it took."""
    axes, phases = figure.subplots(), counts["phases"]
    for at, phase in enumerate(phases.values()):
        p99s = [p99 or math.nan for _, p99 in phase["timeline"]]
        places = [at + (second + 0.5) / len(p99s) for second in range(len(p99s))]
        axes.plot(places, p99s, ".-", color="C0", linewidth=0.6, markersize=2)
        axes.axvspan(at, at + 1, color="C7", alpha=0.15 * (at % 2), linewidth=0)
    labels = [f"{name} ({phase['seconds']:,.0f} s)" for name, phase in phases.items()]
    axes.set_xticks([at + 0.5 for at in range(len(phases))], labels, rotation=40, ha="right")
    axes.tick_params(axis="x", labelsize="small")
    axes.axhline(100, color="C3", linewidth=0.6)
    axes.set(ylabel="quiet tenant's p99 in each second, ms", yscale="log", xlim=(0, len(phases)))


def _rates_by_phase(figure: FigureBase, counts: Counts) -> None:
    (rate, disk), at = figure.subplots(2, sharex=True, height_ratios=(2, 1)), 0
    for name, phase in counts["phases"].items():
        calls = [count or math.nan for count, _ in phase["timeline"]] if phase["calls"] else []
        (line,) = rate.plot(range(at, at + len(calls)), calls, ".-", linewidth=0.8, label=name)
        seconds = math.ceil(phase["seconds"])
        disk.bar(at, phase["disk_bytes"] / 1e9, seconds, align="edge", color=line.get_color())
        at += seconds
    rate.set(ylabel="calls a second", yscale="log")
    disk.set(ylabel="peak folder, GB", xlabel="seconds")
    figure.legend(loc="outside right upper", fontsize="small")


def _comparison(figure: FigureBase, counts: Counts) -> None:
    _side_by_side(figure, counts["samples"], "operations")


def _grants(figure: FigureBase, counts: Counts) -> None:
    jobs = {
        f"{waiters:,} waiters": {
            store: line["samples"] for store, line in counts["lines"][size].items()
        }
        for size, waiters in counts["waiters"].items()
    }
    _side_by_side(figure, jobs, "grants")


def _shapes(figure: FigureBase, counts: Counts) -> None:
    axes, shapes = figure.subplots(), counts["samples"]
    rates = [median(s["operations"] / s["seconds"] for s in each) for each in shapes.values()]
    axes.bar_label(axes.barh(list(shapes), rates), fmt="{:,.0f}", padding=2, fontsize="small")
    axes.set(xlabel="a second", xlim=(0, 1.1 * max(rates)))
    axes.invert_yaxis()


def _side_by_side(figure: FigureBase, jobs: Counts, counted: str) -> None:
    axes = figure.subplots()
    stores = [
        name for name in ("fencepost", "etcd", "floor") if any(name in j for j in jobs.values())
    ]
    width = 0.8 / len(stores)
    for number, store in enumerate(stores):
        own = {at: job[store] for at, job in enumerate(jobs.values()) if store in job}
        rates = [[s[counted] / s["seconds"] for s in samples] for samples in own.values()]
        middles = [median(each) for each in rates]
        spread = [
            [median(each) - min(each) for each in rates],
            [max(each) - median(each) for each in rates],
        ]
        places = [at - 0.4 + (number + 0.5) * width for at in own]
        axes.bar(places, middles, width, yerr=spread, label=store)
    axes.set_xticks(range(len(jobs)), list(jobs), fontsize="small")
    axes.set_ylabel(f"{counted} a second")
    axes.legend()


def _calls(figure: FigureBase, counts: Counts) -> None:
    for axes, (callers, counted) in zip(figure.subplots(1, 2), counts.items(), strict=True):
        parties = [party for party in counted if party != "writes"]
        axes.bar(parties, [counted[party] / counted["writes"] for party in parties])
        axes.set(title=f"write-{callers}", ylabel="function calls for each write")


def _growth(figure: FigureBase, counts: Counts) -> None:
    rate, memory = figure.subplots(1, 2)
    sizes = counts["sizes"]
    labels = [f"{size['sessions']:,} sessions\n{size['receipts']:,} receipts" for size in sizes]
    rate.bar(labels, [size["transitions"] / size["seconds"] for size in sizes])
    rate.set_ylabel("transitions a second")
    memory.bar(labels, [size["voter_bytes"] / 1e6 for size in sizes])
    memory.set_ylabel("peak memory of a voter, MB")
