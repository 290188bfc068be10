"""The commands of `fencepost-bench`."""

import gc
import os
import signal
import sys
from collections.abc import Callable, Coroutine
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import gettempdir
from typing import Annotated

os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # read at import

import msgspec
import typer
import uvloop
from rich.console import Console
from rich.table import Table

from fencepost import FencepostError
from fencepost_bench import report, verdicts
from fencepost_bench.peers.etcd import caps_calls
from fencepost_bench.report import Counts, Report
from fencepost_bench.runs import compare, demo, faults, gateways, locks, native_compare, sessions
from fencepost_bench.runs.catalogue import PLAIN_RUNS
from fencepost_testing.harness.expectations import CheckFailed

app = typer.Typer(
    help="Checked workloads on real voter processes. Each starts and stops its own, on loopback.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    add_completion=False,
)

Run = Callable[[float, Path | None], Coroutine[None, None, Counts]]
Scale = Annotated[
    float,
    typer.Option(min=0.002, max=1, help="Below 1: a short form, checked but held to no target."),
]
Out = Annotated[Path, typer.Option(help="The folder for the report and its plot.")]
Data = Annotated[
    Path | None,
    typer.Option(exists=True, help="A folder on the disk to test.  [default: the temporary one]"),
]
Etcd = Annotated[Path, typer.Option(exists=True, dir_okay=False, help="The etcd program.")]
Driver = Annotated[
    Path | None,
    typer.Option(exists=True, dir_okay=False, help="The `driver` that `make native` builds."),
]
Caller = Annotated[
    Path | None,
    typer.Option(exists=True, dir_okay=False, help="The `caller` that `make native` builds."),
]
REPORTS = Path("reports")
OLD_ETCD = (
    "this etcd has no --max-concurrent-streams, so a connection takes only 250 calls at once. "
    "Measure beside a newer one, such as 3.5.16"
)


@app.command("demo")
def run_demo(
    gateway: Annotated[
        list[str] | None, typer.Argument(help="A command that runs one pod.")
    ] = None,
) -> None:
    """Show in one screen what fencepost promises or, given a gateway, what that makes of it."""
    uvloop.run(gateways.run(gateway) if gateway else demo.run())


def _add_command(name: str, run: Run, help_: str | None) -> None:
    @app.command(name, help=help_)
    def command(scale: Scale = 1, out: Out = REPORTS, data: Data = None) -> None:
        _perform(name, run, scale, out, data)


for _name, _module in PLAIN_RUNS.items():
    _add_command(_name, _module.run, _module.__doc__)


@app.command("compare", help=compare.__doc__)
def run_compare(
    etcd: Etcd, scale: Scale = 1, out: Out = REPORTS, data: Data = None, native: Driver = None
) -> None:
    if native:
        if caps_calls(etcd):
            raise CheckFailed(OLD_ETCD)
        run = partial(native_compare.run, etcd_program=etcd.absolute(), program=native.absolute())
        _perform("compare-native", run, scale, out, data)
    else:
        if caps_calls(etcd):  # gRPC for Python queues the calls past the cap, so the jobs still run
            print(f"fencepost-bench: warning: {OLD_ETCD}", file=sys.stderr)
        _perform("compare", partial(compare.run, etcd_program=etcd.absolute()), scale, out, data)


@app.command("locks", help=locks.__doc__)
def run_locks(etcd: Etcd, scale: Scale = 1, out: Out = REPORTS, data: Data = None) -> None:
    if caps_calls(etcd):
        raise CheckFailed(OLD_ETCD)
    _perform("locks", partial(locks.run, etcd_program=etcd.absolute()), scale, out, data)


@app.command("sessions", help=sessions.__doc__)
def run_sessions(etcd: Etcd, scale: Scale = 1, out: Out = REPORTS, data: Data = None) -> None:
    _perform("sessions", partial(sessions.run, etcd_program=etcd.absolute()), scale, out, data)


@app.command("faults", help=faults.__doc__)
def run_faults(
    seed: Annotated[int, typer.Option(help="Chooses the faults and the calls.")] = 0,
    scale: Scale = 1,
    out: Out = REPORTS,
    data: Data = None,
    native: Caller = None,
) -> None:
    run = partial(faults.run, seed=seed, rust_caller=native and native.absolute())
    _perform("faults", run, scale, out, data)


@app.command()
def check(file: Annotated[Path, typer.Argument(metavar="REPORT")]) -> None:
    """Work out a report's verdict afresh from its raw counts."""
    try:
        loaded = report.load(file)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise CheckFailed(f"{file} is not a report: {error}") from None
    _judge(loaded)
    _show(loaded)
    print("The report passes.")


def _perform(name: str, run: Run, scale: float, out: Path, data: Path | None) -> None:
    result, file = report.begin(name, scale, data or Path(gettempdir())), out / f"{name}.json"
    result.save(file)  # without counts, so that a run that is cut short leaves no older pass
    gc.freeze()
    gc.set_threshold(50_000)  # a collection would stall the driver, and count as latency
    result.counts = uvloop.run(run(scale, data))
    result.save(file)
    about_the_plot = _plot(result, file.with_suffix(".png"))
    _show(result)
    if scale == 1:
        _judge(result)
    print(f"Every check passed. The report is {file}, {about_the_plot}.")


def _plot(result: Report, path: Path) -> str:
    """Draws the plot if the `plots` extra is installed, and says what it did."""
    if not find_spec("matplotlib"):
        path.unlink(missing_ok=True)  # it would show an earlier run
        return "with no plot: drawing one needs matplotlib, from the `plots` extra"
    from fencepost_bench import plots

    plots.draw(result, path)
    return "with a plot beside it"


def _judge(result: Report) -> None:
    if objections := verdicts.objections(result):
        raise CheckFailed("; ".join(objections))


def _show(result: Report) -> None:
    table = Table("FIGURE", "VALUE", "TARGET", "", box=None)
    for figure in verdicts.figures(result):
        value = f"{figure.value:,.0f}" if figure.value >= 1000 else f"{figure.value:.4g}"
        target = figure.target if result.scale == 1 else ""
        table.add_row(
            figure.name, value, target, "MISSED" if target and not figure.is_met else figure.note
        )
    Console(width=120, markup=False).print(table)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the voters are stopped
    try:
        app(prog_name="fencepost-bench")
    except (CheckFailed, FencepostError, OSError) as error:
        sys.exit(f"fencepost-bench: {error}")
