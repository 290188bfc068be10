"""`fencepost fact ...` and `fencepost obligation ...`"""

import hashlib
from enum import StrEnum
from typing import Annotated

import typer

import fencepost as fp
from fencepost import admin
from fencepost_cli.display import print_table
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
    read_value,
    say,
    show_bytes,
    write_value,
)

app = typer.Typer(name="fact", help="Bind and read immutable facts, read progress, and set quotas.")
obligation_app = typer.Typer(name="obligation", help="List, observe and settle obligations.")


class State(StrEnum):
    OUTSTANDING = "outstanding"
    QUARANTINED = "quarantined"
    APPLIED = "applied"
    NOT_APPLIED = "not_applied"
    SUPERSEDED = "superseded"


Fingerprint = Annotated[str, typer.Argument(help="64 hex digits.")]
Evidence = Annotated[str, typer.Option(help="The SHA-256 of what you saw: 64 hex digits.")]
Key = Annotated[str, typer.Option(help="Needed only if several keys have this obligation.")]


@app.command(cls=TakesText)
@asynchronous
async def bind(
    config: ConfigFile,
    name: str,
    content: Annotated[str | None, typer.Argument(help="Standard input if absent or '-'.")] = None,
    requires: Annotated[list[str] | None, typer.Option(metavar="NAME=DIGEST")] = None,
    timeout: Timeout = 10,
    as_json: AsJson = False,
) -> None:
    """Bind a name to content, for good."""
    pairs = [each.rpartition("=") for each in requires or []]
    required = {other: _digest(digest, "a requirement's digest") for other, _, digest in pairs}
    async with fp.connect(config, timeout=timeout) as client:
        binding = await client.bind(name, read_value(content), required)
    if as_json:
        print_json(binding)
    else:
        say(f"{'created' if binding.created else 'bound already'} {binding.digest.hex()}")


@app.command(cls=TakesText)
@asynchronous
async def get(
    config: ConfigFile,
    name: str,
    tenant: Tenant = None,
    timeout: Timeout = 10,
    as_json: AsJson = False,
) -> None:
    """Print a fact's content. Exits 1 if there is none."""
    async with fp.connect(config, timeout=timeout, tenant=tenant) as client:
        fact = await client.fact(name)
    if fact is None:
        complain("no fact has that name")
        raise typer.Exit(1)
    if as_json:
        print_json(fact)
    else:
        write_value(fact.content)


@app.command("list", cls=TakesText)
@asynchronous
async def list_facts(
    config: ConfigFile,
    prefix: Annotated[str, typer.Argument()] = "",
    tenant: Tenant = None,
    timeout: Timeout = 10,
    as_json: AsJson = False,
) -> None:
    """Print each fact's digest and name, one to a line."""
    async with fp.connect(config, timeout=timeout, tenant=tenant) as client:
        async for fact in client.facts(prefix):
            if as_json:
                print_json(fact)
            else:
                say(f"{fact.digest.hex()}  {fact.name}")


@app.command(cls=TakesText)
@asynchronous
async def progress(
    config: ConfigFile,
    operation: str,
    tenant: Tenant = None,
    timeout: Timeout = 10,
    as_json: AsJson = False,
) -> None:
    """Print an operation's progress."""
    async with fp.connect(config, timeout=timeout, tenant=tenant) as client:
        found = await client.progress(operation)
    if as_json:
        print_json(found)
    else:
        say(f"version {found.version}: {show_bytes(found.value)}")


@app.command()
@asynchronous
async def quota(config: ConfigFile, tenant: str, limit_bytes: int, timeout: Timeout = 10) -> None:
    """Set how many bytes of facts a tenant may bind. For admins."""
    async with admin.connect(config, timeout) as cluster:
        await cluster.set_fact_quota(tenant, limit_bytes)
    say(f"Tenant {tenant} may bind {limit_bytes:,} bytes of facts.")


@obligation_app.command("list")
@asynchronous
async def list_obligations(
    config: ConfigFile,
    state: Annotated[State | None, typer.Option(case_sensitive=False)] = None,
    older_than: Annotated[float | None, duration("Only those declared this long ago.")] = None,
    tenant: Tenant = None,
    timeout: Timeout = 10,
    as_json: AsJson = False,
) -> None:
    """Show each obligation's key, state and age."""
    async with fp.connect(config, timeout=timeout, tenant=tenant) as client:
        found = await client.obligations(
            fp.ObligationState[state.name] if state else None, older_than
        )
    if as_json:
        for each in found:
            print_json(each)
        return
    rows = [
        [o.operation, o.step, o.fingerprint.hex(), o.key, o.state.name, f"{o.age:.0f} s"]
        for o in found
    ]
    print_table(["OPERATION", "STEP", "FINGERPRINT", "KEY", "STATE", "AGE"], rows)


@obligation_app.command(cls=TakesText)
@asynchronous
async def observe(
    config: ConfigFile,
    operation: str,
    step: str,
    fingerprint: Fingerprint,
    evidence: Evidence,
    key: Key = "",
    timeout: Timeout = 10,
) -> None:
    """Count one look at the outside system."""
    named = fp.Obligation(operation, step, _digest(fingerprint, "a fingerprint"), key)
    async with fp.connect(config, timeout=timeout) as client:
        record = await client.observe(named, _digest(evidence, "evidence"))
    say(f"{record.state.name}, observed {record.observations} times")


@obligation_app.command(cls=TakesText)
@asynchronous
async def settle(
    config: ConfigFile,
    operation: str,
    step: str,
    fingerprint: Fingerprint,
    state: Annotated[State, typer.Option(case_sensitive=False)],
    evidence: Evidence,
    key: Key = "",
    successor: Annotated[
        tuple[str, str, str] | None, typer.Option(metavar="OPERATION STEP FINGERPRINT")
    ] = None,
    timeout: Timeout = 10,
) -> None:
    """Say what became of an outside effect. For reconcilers."""
    named = fp.Obligation(operation, step, _digest(fingerprint, "a fingerprint"), key)
    following = successor and fp.Obligation(*successor[:2], _digest(successor[2], "a fingerprint"))
    async with fp.connect(config, timeout=timeout) as client:
        record = await client.settle(
            named, fp.ObligationState[state.name], _digest(evidence, "evidence"), following
        )
    say(record.state.name)


def _digest(text: str, what: str) -> bytes:
    try:
        digest = bytes.fromhex(text)
    except ValueError:
        digest = b""
    if len(digest) != hashlib.sha256().digest_size:
        raise fp.InvalidRequest(f"{what} is 64 hex digits")
    return digest
