"""Whether a report passes: what holds for every run, and then its own run's targets."""

from fencepost_bench.figures import Figure
from fencepost_bench.report import Report
from fencepost_bench.runs.catalogue import RUNS


def figures(report: Report) -> list[Figure]:
    return list(RUNS[report.run].figures(report.counts))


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
