"""Looking at a cluster: status, capabilities and verify."""

from contextlib import suppress
from math import ceil
from typing import Any

import typer

import fencepost as fp
from fencepost import admin, diagnosis
from fencepost.config import Config
from fencepost.results import history_from_wire
from fencepost.status import ClusterStatus, VoterReport, cluster_status
from fencepost_cli.display import print_table, progress_bar
from fencepost_cli.history import describe
from fencepost_cli.terminal import (
    AsJson,
    ConfigFile,
    Timeout,
    asynchronous,
    complain,
    print_json,
    say,
    show_time,
)

app = typer.Typer()

QUORUM_TIMEOUT_S = 3.0
_COPIED = (
    *("role", "term", "applied_index", "disk_bytes", "disk_free_bytes"),
    *("lane_setups", "snapshots_installed", "certificate_expires", "lineage", "activity"),
    "snapshot_needs_bytes",
)


@app.command()
@asynchronous
async def status(config: ConfigFile, as_json: AsJson = False) -> None:
    """Show the voters, the history and any warnings.

    Exits 0 only if the voters are one cluster that can commit.
    """
    found = await cluster_status(settings := Config(config))
    can_commit = False
    if found.leader and not found.disagreement:
        with suppress(fp.Unavailable):  # a read proves that a majority still follows the leader
            async with fp.connect(config, timeout=QUORUM_TIMEOUT_S) as client:
                can_commit = bool(await client.history(QUORUM_TIMEOUT_S))
    report = report_on(found, settings, can_commit=can_commit)
    if as_json:
        print_json(report)
    else:
        _print_status(report, found.newest.receipts_per_second if found.newest else 0)
    if found.disagreement:
        raise fp.Unavailable(found.disagreement)
    if not can_commit:
        foreign = [voter.problem for voter in found.voters if voter.is_foreign]
        complain("; ".join(foreign) or diagnosis.why_it_cannot_commit(found))
        raise typer.Exit(1)


def report_on(found: ClusterStatus, settings: Config, *, can_commit: bool) -> dict[str, Any]:
    newest = found.newest
    history = history_from_wire(newest.history) if newest else None
    rate = newest.receipts_per_second if newest else 0
    return {
        "leader": found.leader.name if found.leader and can_commit else None,
        "can_commit": can_commit,
        "lineages_agree": not found.disagreement,
        "voters": [_voter(voter, newest.applied_index if newest else 0) for voter in found.voters],
        "history": history,
        "sustained_rate": history.limits.sustained_rate if history else None,
        "history_is_full": diagnosis.is_full(history) if history else None,
        "seconds_until_history_is_full": history and diagnosis.seconds_until_full(history, rate),
        "blocking_obligations": newest.blocking_obligations if newest else None,
        "format": newest.active.formats[0] if newest else None,
        "format_switch": diagnosis.format_switch(found),
        "writers_slowed_for": list(newest.slowed_for) if newest else [],
        "tenants_slowed": newest.tenants_slowed if newest else 0,
        "short_of_room": list(newest.short_of_room) if newest else [],
        "grace_seconds": newest.grace_left_ms / 1000 if newest else None,
        "backed_up_at": (newest.backed_up_at or None) if newest else None,
        "problems": diagnosis.problems(found),
        "warnings": diagnosis.warnings(found, settings),
    }


@app.command()
@asynchronous
async def capabilities(config: ConfigFile, as_json: AsJson = False) -> None:
    """Show what each voter supports, and what the cluster has switched on."""
    found = await cluster_status(Config(config))
    if found.newest is None:
        raise fp.Unavailable(f"no voter answers: {found.voters[0].problem}")
    active = found.newest.active
    voters: list[dict[str, Any]] = [
        {"name": voter.name, "reachable": bool(voter.status)} for voter in found.voters
    ]
    for entry, voter in zip(voters, found.voters, strict=True):
        if voter.status:
            entry["formats"] = list(voter.status.supported.formats)
            entry["features"] = list(voter.status.supported.features)
            entry["probes"] = [
                {
                    name: getattr(probe, name)
                    for name in ("name", "supported", "necessary", "detail")
                }
                for probe in voter.status.probes
            ]
    if as_json:
        switched_on = {"format": active.formats[0], "features": list(active.features)}
        print_json({"active": switched_on, "voters": voters})
        return
    say(f"Active: format {active.formats[0]}; features: {', '.join(active.features) or 'none'}")
    for entry in voters:
        if not entry["reachable"]:
            say(f"{entry['name']}: unreachable")
            continue
        say(f"{entry['name']}: formats {entry['formats']}; features {entry['features']}")
        for probe in entry["probes"]:
            verdict = "yes" if probe["supported"] else "no, and worked around"
            say(f"  {probe['name']}: {verdict} ({probe['detail']})")


@app.command()
@asynchronous
async def verify(config: ConfigFile, timeout: Timeout = 10, as_json: AsJson = False) -> None:
    """Compare all voters' states at one log index. Exits 0 only if they are equal."""
    with progress_bar() as bar:
        bar.add_task("Digesting", total=None)
        async with admin.connect(config, timeout) as cluster:
            result = await cluster.verify()
    if as_json:
        print_json({"equal": result.is_equal, "index": result.index, "digests": result.digests})
    else:
        for name, digest in result.digests.items():
            say(f"{name}  {digest or 'no answer'}")
    if not result.is_equal:
        complain("not every voter gave the same digest; start or replace the odd one out")
        raise typer.Exit(1)
    if not as_json:
        say(f"All equal at index {result.index}.")


def _voter(voter: VoterReport, newest_index: int) -> dict[str, Any]:
    entry = {"name": voter.name, "address": voter.address, "reachable": bool(voter.status)}
    if (told := voter.status) is None:
        return entry | {"applied_index": None, "problem": voter.problem, "empty": voter.is_empty}
    lag = max(0, newest_index - told.applied_index)
    return entry | {name: getattr(told, name) for name in _COPIED} | {"lag": lag}


def _print_status(report: dict[str, Any], rate: float) -> None:
    rows = []
    for voter in report["voters"]:
        role = voter.get("role", "empty" if voter.get("empty") else "unreachable")
        row = [voter["name"], voter["address"], role]
        if voter["reachable"]:
            used, free = voter["disk_bytes"] / 1e6, voter["disk_free_bytes"] / 1e9
            disk = f"{used:,.1f} MB, {free:,.1f} GB free"
            row += [str(voter["applied_index"]), str(voter["lag"]), disk]
        rows.append(row)
    print_table(["VOTER", "ADDRESS", "ROLE", "APPLIED", "LAG", "DISK"], rows)
    for problem in report["problems"]:
        say(problem)
    for name in report["writers_slowed_for"]:
        say(f"Writers are slowed until {name} has caught up.")
    if report["history"]:
        describe(report["history"])
        left = report["seconds_until_history_is_full"]
        if report["history_is_full"]:
            advice = diagnosis.advice_when_full(report["history"])
            say(f"History is full, so transitions fail: {advice}.")
        else:
            outlook = "does not fill" if left is None else f"is full in about {ceil(left):,} s"
            say(f"At the present {rate:,.0f} a second, history {outlook}.")
        say(f"Blocking obligations: {report['blocking_obligations']}.")
    if backed_up_at := report["backed_up_at"]:
        say(f"Last backup: {show_time(backed_up_at)}.")
    if switch := report["format_switch"]:
        voters = ", ".join(f"{name} ({why})" for name, why in switch.waits_for.items())
        say(f"The switch to format {switch.to} waits for {voters or 'the leader'}.")
    for warning in report["warnings"]:
        say(f"Warning: {warning}.")
