"""`fencepost history ...`"""

from typing import Annotated, Any

import typer

import fencepost as fp
from fencepost import admin
from fencepost_cli.terminal import (
    AsJson,
    ConfigFile,
    Timeout,
    asynchronous,
    duration,
    print_json,
    say,
    size,
)

app = typer.Typer(name="history", help="Maintain and resize the history of receipts.")


@app.command()
@asynchronous
async def advance(config: ConfigFile, timeout: Timeout = 10, as_json: AsJson = False) -> None:
    """Take one maintenance step, if one is due."""
    async with admin.connect(config, timeout) as cluster:
        before = await cluster.history()
        after = await cluster.advance(before.generation)
    if as_json:
        print_json(after)
        return
    say("No step was due." if after.generation == before.generation else "Took one step.")
    describe(after)


@app.command()
@asynchronous
async def resize(
    config: ConfigFile,
    history_bytes: Annotated[int | None, size("What history may grow to; 0 fixes it.")] = None,
    event_bytes: Annotated[int | None, size("How much to keep for watches and `log`.")] = None,
    epoch_capacity: Annotated[int | None, typer.Option(help="Receipts per epoch.")] = None,
    epochs: Annotated[int | None, typer.Option(help="A fixed number of slots.")] = None,
    retention: Annotated[float | None, duration("The least time to replay an outcome.")] = None,
    reclaim_batch: Annotated[int | None, typer.Option(help="Rows per step.")] = None,
    tenant_share: Annotated[
        int | None, typer.Option(help="The percentage of each epoch open to one tenant.")
    ] = None,
    maintenance: Annotated[str | None, typer.Option(help="auto or manual.")] = None,
    timeout: Timeout = 10,
    as_json: AsJson = False,
) -> None:
    """Change the limits in force. A full epoch stays full: add a slot to go on at once."""
    given = {
        "history_bytes": history_bytes,
        "event_bytes": event_bytes,
        "epoch_capacity": epoch_capacity,
        "epochs": epochs,
        "retention": retention,
        "reclaim_batch": reclaim_batch,
        "tenant_share": tenant_share,
        "maintenance": maintenance and maintenance.strip().lower(),
    }
    changes: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if not changes:
        raise fp.InvalidRequest("name a limit to change, such as --history-bytes 4GiB")
    async with admin.connect(config, timeout) as cluster:
        history = await cluster.resize(**changes)
    if as_json:
        print_json(history)
    else:
        describe(history)


def describe(history: fp.History) -> None:
    limits = history.limits
    if not history.active_epoch:
        say("V2 starts once every voter has been up with the same profile.")
        return
    say(
        f"Epoch {history.active_epoch} holds {history.active_entries:,} receipts;"
        f" {history.bound_entries:,} are stored in all, with room for {history.room:,} more."
        f" Retired through epoch {history.retired_through};"
        f" {history.reclaim_remaining:,} rows to reclaim. V1 holds {history.v1_entries:,}."
    )
    extent = f"History has {limits.epochs} slots of {limits.epoch_capacity:,} receipts"
    if history.history_bytes:
        used, most = history.used_bytes / 1e6, history.history_bytes / 1e6
        extent = f"History takes {used:,.1f} MB, and may grow to {most:,.1f} MB"
    say(
        f"{extent}. With receipts kept {limits.retention:g} s, that sustains"
        f" {limits.sustained_rate:,.0f} transitions a second. Maintenance is {limits.maintenance}."
    )
    if history.event_bytes:
        say(f"The last {history.event_bytes / 1e6:,.1f} MB of events are kept.")
