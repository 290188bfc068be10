"""Run a range of seeds on every core."""

import multiprocessing
import sys
from collections import Counter

import typer
from rich.progress import track

from tests.simulator.run import attempt


def main(first: int = 0, seeds: int = 100):
    tally, failed = Counter(), []
    # A worker grows by megabytes with each seed, so it is replaced after a hundred.
    with multiprocessing.get_context("spawn").Pool(maxtasksperchild=25) as pool:
        results = pool.imap_unordered(attempt, range(first, first + seeds), chunksize=4)
        for seed, counts, failure in track(results, "Simulating", total=seeds):
            tally += counts
            if failure:
                failed.append(seed)
                print(f"seed {seed} failed:\n{failure}", flush=True)
    print(", ".join(f"{count:,} {what}" for what, count in sorted(tally.items())))
    print(f"{seeds - len(failed):,} of {seeds:,} seeds are clean.", *sorted(failed))
    sys.exit(bool(failed))


if __name__ == "__main__":
    typer.run(main)
