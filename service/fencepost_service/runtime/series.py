"""The metrics that a voter reports. No label has more than a few dozen values."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from fencepost_model import lifecycle
from fencepost_proto.admin_pb2 import VoterStatus
from fencepost_proto.errors_pb2 import Code
from fencepost_proto.lanes_pb2 import Method
from fencepost_service.core.census import Counts, QueueFigures
from fencepost_service.rpc.call_stats import BUCKETS_S, CallStats

MOST_TENANTS = 20
"""Of each kind of quota, only the fullest are reported."""


@dataclass(frozen=True)
class Sample:
    """What the event loop hands to the threads that answer monitors."""

    status: VoterStatus
    is_ready: bool
    has_replayed: bool
    """The state is no older than it was before the voter started."""
    lanes: int
    watches: int
    waiters: int
    counts: Counts | None
    queues: list[QueueFigures]


def of_the_voter(sample: Sample) -> Iterator[Metric]:
    status = sample.status
    for name, meaning, value in (
        ("is_leader", "1 on the leader", status.role == "leader"),
        ("is_voting", "1 unless it is still joining", status.role != "learner"),
        ("has_leader", "1 if this voter knows a live leader", bool(status.leader)),
        ("members", "Voters that the cluster should have", len(status.membership.members)),
        ("term", "The Raft term", status.term),
        ("applied_index", "The last log entry applied", status.applied_index),
        ("writers_slowed", "1 while it slows writers for a follower", bool(status.slowed_for)),
        ("lanes", "Open client lanes", sample.lanes),
        ("watches", "Watches that this voter serves", sample.watches),
        ("waiters", "Callers in line for a lease or a job, at the leader", sample.waiters),
        ("disk_bytes", "The size of the data folder", status.disk_bytes),
        ("disk_free_bytes", "Free space on its disk", status.disk_free_bytes),
        ("snapshot_needs_bytes", "Free space that a snapshot needs", status.snapshot_needs_bytes),
        ("disk_is_short", "1 while nothing may grow for it", status.name in status.short_of_room),
        ("tenants_slowed", "For history, which is near its limit", status.tenants_slowed),
        ("certificate_expiry_seconds", "Unix time of expiry", status.certificate_expires),
        ("certificate_warning_seconds", "Unix time to renew by", status.certificate_warning),
    ):
        yield GaugeMetricFamily(f"fencepost_{name}", meaning, value)
    for name, meaning, value in (
        ("lane_setups", "Lanes opened", status.lane_setups),
        ("snapshots_installed", "Snapshots installed", status.snapshots_installed),
    ):
        yield CounterMetricFamily(f"fencepost_{name}", meaning, value)


def of_the_state(sample: Sample) -> Iterator[Metric]:
    status, history = sample.status, sample.status.history
    sustained = lifecycle.sustained_rate(history.limits, history.history_bytes)
    for name, meaning, value in (
        ("revision", "The cluster-wide revision", status.revision),
        ("active_epoch", "The epoch that takes receipts", history.active_epoch),
        ("epoch_entries", "Receipts in the active epoch", history.active_entries),
        ("epoch_capacity", "Receipts per epoch", history.limits.epoch_capacity),
        ("receipts", "V2 receipts stored", history.bound_entries),
        ("history_room", "Receipts that fit before an epoch must be reclaimed", history.room),
        ("history_bytes", "The size of history", history.used_bytes),
        ("history_limit_bytes", "What it may grow to; 0 if it is fixed", history.history_bytes),
        ("sustained_rate", "Transitions a second that history can take for good", sustained),
        ("v1_receipts", "V1 receipts stored", history.v1_entries),
        ("blocking_obligations", "Obligations that block a key", status.blocking_obligations),
        ("grace_seconds", "Left of a restore's grace", status.grace_left_ms / 1000),
    ):
        yield GaugeMetricFamily(f"fencepost_{name}", meaning, value)
    if status.HasField("backed_up_at"):
        meaning = "Unix time of the last backup; 0 if none was taken"
        yield GaugeMetricFamily("fencepost_last_backup_seconds", meaning, status.backed_up_at)
    if counts := sample.counts:
        yield GaugeMetricFamily("fencepost_records", "Records, as last counted", counts.records)
        yield GaugeMetricFamily("fencepost_leases", "Leases, as last counted", counts.leases)
    ever_bound = history.bound_entries + history.reclaimed_entries
    yield CounterMetricFamily("fencepost_transitions", "V2 receipts bound", ever_bound)
    yield from _of_the_quotas(status)
    yield from _of_the_queues(sample.queues)


def of_the_calls(calls: CallStats) -> Iterator[Metric]:
    """The event loop goes on counting meanwhile, so each part is copied before it is read."""
    bounds = [*(str(float(bound)) for bound in BUCKETS_S), "+Inf"]
    latency = HistogramMetricFamily(
        "fencepost_call_seconds", "From a call's arrival to its reply", labels=["method"]
    )
    for method, buckets in calls.buckets.items():
        if any(counts := list(buckets)):
            totals = list(zip(bounds, accumulate(counts), strict=True))
            latency.add_metric([Method.Name(method).lower()], totals, calls.seconds[method])
    yield latency
    errors = dict(calls.errors)
    rejections = CounterMetricFamily("fencepost_rejections", "Calls that failed", labels=["kind"])
    for kind, code in Code.items():
        if code:  # each starts at 0, so that `rate` sees its first
            rejections.add_metric([kind.lower()], errors.get(code, 0))
    yield rejections


def _of_the_queues(queues: list[QueueFigures]) -> Iterator[Metric]:
    for name, meaning, figure in (
        ("records", "Records in the queue: waiting, due or taken", "records"),
        ("taken", "Jobs that takers have", "taken"),
        ("late_seconds", "How long its oldest untaken record has been due", "late_by_s"),
    ):
        family = GaugeMetricFamily(f"fencepost_queue_{name}", meaning, labels=["tenant", "queue"])
        for queue in queues:
            family.add_metric([queue.tenant, queue.name], getattr(queue, figure))
        yield family


def _of_the_quotas(status: VoterStatus) -> Iterator[Metric]:
    uses = {
        "fact": [(each.tenant, each.used_bytes, each.limit_bytes) for each in status.quotas],
        "key": [
            (each.tenant, each.keys, each.most_keys)
            for each in status.tenant_quotas
            if each.HasField("most_keys")
        ],
        "record": [
            (each.tenant, each.record_bytes, each.most_record_bytes)
            for each in status.tenant_quotas
            if each.HasField("most_record_bytes")
        ],
    }
    for kind, tenants in uses.items():
        family = GaugeMetricFamily(f"fencepost_{kind}_quota_ratio", "Quota used", labels=["tenant"])
        ratios = [(used / max(limit, 1), tenant) for tenant, used, limit in tenants]
        for ratio, tenant in heapq.nlargest(MOST_TENANTS, ratios):
            family.add_metric([tenant], ratio)
        yield family
