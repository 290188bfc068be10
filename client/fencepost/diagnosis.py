"""What is wrong with a cluster, and what to do about it, in plain words."""

import time
from dataclasses import dataclass
from math import ceil

from fencepost.config import Config
from fencepost.results import History
from fencepost.status import ClusterStatus, VoterReport, VoterStatus

WARN_AT_QUOTA = 0.8
_RAISE_LIMIT = "raise its limit with `fencepost history resize --history-bytes SIZE`"


@dataclass(frozen=True)
class FormatSwitch:
    to: int
    waits_for: dict[str, str]
    """By name, why each voter holds it up."""


def problems(found: ClusterStatus) -> list[str]:
    """What is amiss now, as sentences."""
    newest = found.newest
    sentences = [problem for voter in found.voters if (problem := _of_voter(voter, newest))]
    if newest and newest.grace_left_ms:
        sentences.append(
            f"The cluster was restored, and grants no lease for another"
            f" {ceil(newest.grace_left_ms / 1000):,} s, so that old holders notice. Wait."
        )
    if newest and newest.short_of_room:
        sentences.append(
            f"The disk of {', '.join(newest.short_of_room)} is nearly full, so nothing may grow."
            " Delete records, or enlarge it."
        )
    if newest and newest.tenants_slowed:
        sentences.append(
            "History is near its limit, or near what the disks can spare, so its busiest tenants"
            f" are slowed. Enlarge the disks, or {_RAISE_LIMIT}."
        )
    return sentences


def why_it_cannot_commit(found: ClusterStatus) -> str:
    answering = [voter for voter in found.voters if voter.status]
    if all(voter.is_empty for voter in found.voters):
        return "every voter is empty; run `fencepost found`, with --from if you have a backup"
    if 2 * len(answering) > len(found.voters):
        return (
            "the cluster cannot commit, though most of its voters answer; if that lasts, their logs"
            " say why they do not reach each other"
        )
    if any(voter.is_empty for voter in found.voters):
        return "the cluster cannot commit; see what its empty voters wait for"
    return "the cluster cannot commit; start a majority of its voters"


def warnings(found: ClusterStatus, config: Config) -> list[str]:
    """What will be amiss unless someone acts."""
    texts = _of_certificates(found, config)
    texts += [
        f"{voter.name} needs {status.snapshot_needs_bytes / 1e6:,.0f} MB free to make or take a"
        f" snapshot, and has {status.disk_free_bytes / 1e6:,.0f} MB; enlarge its disk"
        for voter in found.voters
        if (status := voter.status) and status.disk_free_bytes < status.snapshot_needs_bytes
    ]
    if newest := found.newest:
        texts += _of_quotas(newest)
        texts += [
            f"{name} does not catch up even with writers slowed; check its disk and link"
            for name in newest.given_up_on
        ]
    return texts


def format_switch(found: ClusterStatus) -> FormatSwitch | None:
    """The next format, if any voter's release has it."""
    if found.newest is None:
        return None
    wanted = found.newest.active.formats[0] + 1
    if not any(voter.status and voter.status.newest_format >= wanted for voter in found.voters):
        return None
    waits_for = {}
    for voter in found.voters:
        if voter.status is None:
            waits_for[voter.name] = "unreachable"
        elif wanted not in voter.status.supported.formats:
            has_it = voter.status.newest_format >= wanted
            waits_for[voter.name] = "held back" if has_it else "older release"
    return FormatSwitch(wanted, waits_for)


def seconds_until_full(history: History, rate: float) -> float | None:
    """At this many receipts a second. None if history is reclaimed as fast, or grows."""
    if history.history_bytes:  # it slows writers instead
        return None
    reclaim_rate = history.limits.sustained_rate if history.limits.maintenance == "auto" else 0
    return history.room / rate if rate > reclaim_rate else None


def is_full(history: History) -> bool:
    """Under manual maintenance, nothing moves on from a full epoch to a free slot."""
    if not history.active_epoch:
        return False
    if (
        history.limits.maintenance == "manual"
        and history.active_entries >= history.limits.epoch_capacity
    ):
        return True
    return history.room == 0


def advice_when_full(history: History) -> str:
    if history.history_bytes:
        return f"wait for the oldest epoch's retention to pass, or {_RAISE_LIMIT}"
    add_slots = (
        f"add slots with `fencepost history resize --epochs {history.limits.epochs + 1}` or more"
    )
    if history.limits.maintenance == "manual":
        return f"run `fencepost history advance`, and if no step is due, {add_slots}"
    return f"wait for the oldest epoch's retention to pass, or {add_slots}"


def _of_voter(voter: VoterReport, newest: VoterStatus | None) -> str:
    name, reason = voter.name, voter.problem.removeprefix(f"{voter.name}: ")
    if voter.is_foreign:
        return f"{voter.problem}."
    if voter.is_empty:
        return f"{name} {reason.removeprefix('it ')}."
    if voter.status is None:
        if_lost = " If its disk is lost, give it an empty one." if newest else ""
        return f"{name} does not answer ({reason}). Start it.{if_lost}"
    if voter.status.holds_back_stop:
        return f"{name} was told to stop, and waits until the others have a quorum without it."
    if voter.status.activity:
        return f"{name} is {voter.status.activity}."
    if voter.status.role == "learner":
        return f"{name} is joining, and votes once it has caught up."
    return ""


def _of_certificates(found: ClusterStatus, config: Config) -> list[str]:
    times = {
        voter.name: (status.certificate_warning, status.certificate_expires)
        for voter in found.voters
        if (status := voter.status)
    }
    caller, renew = "the caller", "have its issuer renew it"
    if config.identity:
        caller = config.identity.name
        renew = "run `fencepost cert renew`, or for the authority `fencepost cert rotate-ca`"
    times[caller] = config.warn_from, int(config.expires.timestamp())
    now = time.time()
    return [
        f"{name}'s certificate or its authority expires in {_span(end - now)}; {renew}"
        for name, (warn_from, end) in times.items()
        if now > warn_from
    ]


def _span(seconds: float) -> str:
    return f"{seconds / 86400:.1f} days" if seconds >= 86400 else f"{seconds / 60:,.0f} min"


def _of_quotas(status: VoterStatus) -> list[str]:
    texts = [
        f"tenant {quota.tenant}'s facts use {quota.used_bytes:,} of their quota of"
        f" {quota.limit_bytes:,} bytes; see `fencepost fact quota`"
        for quota in status.quotas
        if quota.used_bytes >= WARN_AT_QUOTA * quota.limit_bytes
    ]
    for quota in status.tenant_quotas:
        for unit, used, limit in (
            ("keys", quota.keys, "most_keys"),
            ("bytes of records", quota.record_bytes, "most_record_bytes"),
        ):
            if quota.HasField(limit) and used >= WARN_AT_QUOTA * (most := getattr(quota, limit)):
                texts.append(
                    f"tenant {quota.tenant} uses {used:,} of its {most:,} {unit};"
                    " see `fencepost quota`"
                )
    return texts
