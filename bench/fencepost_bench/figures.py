"""A figure of a report with its target, and the figures that several runs work out alike."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median

from fencepost_bench.measuring import percentile_ms
from fencepost_bench.report import Counts

MB = 1e6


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
        if self.least > -math.inf and self.most < math.inf:
            return f"{self.least:,.10g} to {self.most:,.10g}"
        if self.least > -math.inf:
            return f">= {self.least:,.10g}"
        return f"<= {self.most:,.10g}" if self.most < math.inf else ""


Figures = Iterator[Figure]


def exactly(name: str, value: float, target: float) -> Figure:
    return Figure(name, value, target, target)


def latency_figures(
    counts: Counts, calls: int, p99: float = math.inf, p999: float = math.inf
) -> Figures:
    histogram = counts["latency_us"]
    yield exactly("calls without a latency", calls - sum(histogram.values()), 0)
    yield exactly("calls off the timeline", calls - sum(n for n, _ in counts["timeline"]), 0)
    yield Figure("median latency, ms", percentile_ms(histogram, 0.5))
    yield Figure("p99, ms", percentile_ms(histogram, 0.99), most=p99)
    yield Figure("p99.9, ms", percentile_ms(histogram, 0.999), most=p999)
    yield Figure("worst latency, ms", percentile_ms(histogram, 1))


def rate_of(counts: Counts, of: str = "transitions") -> float:
    return float(counts[of] / counts["seconds"])


def rate_over_turns(name: str, samples: list[Counts], of: str) -> Figure:
    rates = [rate_of(sample, of) for sample in samples]
    return Figure(name, median(rates), note=f"{min(rates):,.0f} to {max(rates):,.0f}")


def enough_turns(series: list[list[Counts]]) -> Figures:
    """Each series is the samples of one job on one store."""
    yield Figure("rounds", min(map(len, series)), least=5)
    yield Figure("shortest turn, s", min(s["seconds"] for each in series for s in each), least=3)
