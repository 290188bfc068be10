"""Queues from a shell."""

import tempfile
from typing import Annotated

import typer

import fencepost as fp
from fencepost_cli.display import print_table
from fencepost_cli.running import WAIT_EXIT, run_under
from fencepost_cli.sessions import Owner, default_owner
from fencepost_cli.terminal import (
    AsJson,
    ConfigFile,
    TakesText,
    Tenant,
    Timeout,
    asynchronous,
    complain,
    duration,
    print_json,
    printable,
    read_value,
    say,
)

app = typer.Typer()


@app.command(cls=TakesText)
@asynchronous
async def enqueue(
    config: ConfigFile,
    queue: str,
    value: Annotated[str | None, typer.Argument(help="Standard input if absent or '-'.")] = None,
    after: Annotated[float, duration("It is due after this long.")] = 0,
    timeout: Timeout = 10,
    as_json: AsJson = False,
) -> None:
    """Put a job in a queue, and print its key."""
    payload = read_value(value)
    async with fp.connect(config, timeout=timeout) as client:
        outcome = await client.enqueue(queue, payload, after)
    if as_json:
        print_json({"key": outcome.guard.key, "revision": outcome.revision})
    else:
        say(outcome.guard.key)


@app.command()
@asynchronous
async def take(
    config: ConfigFile,
    queue: str,
    command: Annotated[list[str], typer.Argument(help="After `--`.")],
    ttl: Annotated[float, duration("The lease's TTL.")] = 10,
    owner: Owner = None,
    wait: Annotated[float | None, duration("Give up after this.  [default: never]")] = None,
    timeout: Timeout = 10,
) -> None:
    """Run a command for the next job, with the payload as its input. Exit 0 makes the job done.

    Exits with the command's status; 75 if no job came; 76 if the lease was lost.
    """
    try:
        async with (
            fp.connect(config, timeout=timeout) as client,
            client.take(queue, owner or default_owner(), ttl, wait) as job,
        ):
            with tempfile.TemporaryFile() as stdin:
                stdin.write(job.record.payload)
                stdin.seek(0)
                exit_status = await run_under(job, ttl, command, stdin)
            if not exit_status:
                await job.done()
    except TimeoutError:
        complain("no job is due; try again, or --wait longer")
        exit_status = WAIT_EXIT
    except fp.RevisionMismatch:
        complain("the job was replaced or removed while the command ran, and is left as it is")
        exit_status = 1
    raise typer.Exit(exit_status)


@app.command(cls=TakesText)
@asynchronous
async def queues(
    config: ConfigFile,
    queue: Annotated[str | None, typer.Argument(help="List this one's jobs instead.")] = None,
    tenant: Tenant = None,
    timeout: Timeout = 10,
    as_json: AsJson = False,
) -> None:
    """Show how many records each queue has that are waiting, due and taken."""
    async with fp.connect(config, timeout=timeout, tenant=tenant) as client:
        if queue is not None:
            async for job in client.jobs(queue):
                _show_job(job, as_json)
            return
        found = await client.queues()
    if as_json:
        print_json(found)
        return
    rows = [
        [
            each.name,
            f"{each.waiting:,}",
            f"{each.due:,}",
            f"{each.taken:,}",
            f"{each.late_by:.1f} s",
        ]
        for each in found
    ]
    print_table(["QUEUE", "WAITING", "DUE", "TAKEN", "LATE BY"], rows)


def _show_job(job: fp.Record, as_json: bool) -> None:
    if as_json:
        print_json(job)
        return
    when = f"due in {job.due.after:.1f} s" if job.due and job.due.after else "due or taken"
    print(printable(job.key), when, f"{job.attempts} attempts", sep="\t")
