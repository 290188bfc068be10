"""HTTP for monitors: /livez, /readyz and Prometheus's /metrics."""

import socket
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import CollectorRegistry, Histogram, Info, ProcessCollector, make_wsgi_app
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from fencepost_model import lifecycle
from fencepost_model.identity import split_address
from fencepost_proto.admin_pb2 import VoterStatus

STALE_S = 5.0
"""The event loop publishes several times a second. If it has not for this long, it is stuck."""


@dataclass(frozen=True)
class Sample:
    """What the event loop hands to the threads that answer monitors."""

    status: VoterStatus
    lanes: int
    is_ready: bool
    has_replayed: bool
    """The state is no older than it was before the voter started."""


class Metrics:
    """Leaves out what is not known yet: a zero or an old value would be taken for news."""

    def __init__(self, cluster: str, voter: str) -> None:
        self._registry = CollectorRegistry()
        self.log_sync_seconds = Histogram(
            "fencepost_log_sync_seconds",
            "Time to sync the log",
            buckets=(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1),
            registry=self._registry,
        )
        ProcessCollector(registry=self._registry)
        Info("fencepost_voter", "Which voter of which cluster", registry=self._registry).info(
            {"fencepost_cluster": cluster, "voter": voter}
        )
        self._sample: Sample | None = None
        self._published_at = time.monotonic()
        self._registry.register(self)
        self._prometheus = make_wsgi_app(self._registry)

    def publish(self, sample: Sample) -> None:
        self._sample, self._published_at = sample, time.monotonic()

    def collect(self) -> Iterator[Metric]:
        if sample := self._sample:
            yield from _of_the_voter(sample.status, sample.lanes)
            if sample.has_replayed:
                yield from _of_the_state(sample.status)

    @contextmanager
    def served_at(self, address: str) -> Iterator[None]:
        host, port = split_address(address)
        kind = _Ipv6Server if host.startswith("[") else _Server
        try:
            server = make_server(host.strip("[]"), port, self._respond, kind, _QuietHandler)
        except OSError as error:
            raise OSError(
                f"cannot listen for metrics on {address}: {error.strerror}; change `metrics`"
            ) from None
        with server:
            threading.Thread(target=server.serve_forever, args=(0.2,), daemon=True).start()
            try:
                yield
            finally:
                server.shutdown()

    def _respond(self, environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        if environ["PATH_INFO"] == "/metrics":
            body: Iterable[bytes] = self._prometheus(environ, start)
            return body
        is_live = time.monotonic() - self._published_at < STALE_S
        is_ready = self._sample is not None and self._sample.is_ready
        answers = {"/livez": is_live, "/readyz": is_live and is_ready}
        is_ok = answers.get(environ["PATH_INFO"])
        status = {True: "200 OK", False: "503 Service Unavailable", None: "404 Not Found"}[is_ok]
        start(status, [("Content-Type", "text/plain")])
        return [f"{status}\n".encode()]


def _of_the_voter(status: VoterStatus, lanes: int) -> Iterator[Metric]:
    for name, meaning, value in (
        ("is_leader", "1 on the leader", status.role == "leader"),
        ("has_leader", "1 if this voter knows a live leader", bool(status.leader)),
        ("term", "The Raft term", status.term),
        ("applied_index", "The last log entry applied", status.applied_index),
        ("writers_slowed", "1 while it slows writers for a follower", bool(status.slowed_for)),
        ("lanes", "Open client lanes", lanes),
        ("disk_bytes", "The size of the data folder", status.disk_bytes),
        ("disk_free_bytes", "Free space on its disk", status.disk_free_bytes),
        ("certificate_expiry_seconds", "Unix time of expiry", status.certificate_expires),
    ):
        yield GaugeMetricFamily(f"fencepost_{name}", meaning, value)
    for name, meaning, value in (
        ("lane_setups", "Lanes opened", status.lane_setups),
        ("snapshots_installed", "Snapshots installed", status.snapshots_installed),
    ):
        yield CounterMetricFamily(f"fencepost_{name}", meaning, value)


def _of_the_state(status: VoterStatus) -> Iterator[Metric]:
    history = status.history
    sustained = lifecycle.sustained_rate(history.limits)
    for name, meaning, value in (
        ("revision", "The cluster-wide revision", status.revision),
        ("active_epoch", "The epoch that takes receipts", history.active_epoch),
        ("epoch_entries", "Receipts in the active epoch", history.active_entries),
        ("epoch_capacity", "Receipts per epoch", history.limits.epoch_capacity),
        ("receipts", "V2 receipts stored", history.bound_entries),
        ("history_room", "Receipts that fit before an epoch must be reclaimed", history.room),
        ("sustained_rate", "Transitions a second that history can take for good", sustained),
        ("v1_receipts", "V1 receipts stored", history.v1_entries),
        ("blocking_obligations", "Obligations that block a key", status.blocking_obligations),
    ):
        yield GaugeMetricFamily(f"fencepost_{name}", meaning, value)
    ever_bound = history.bound_entries + history.reclaimed_entries
    yield CounterMetricFamily("fencepost_transitions", "V2 receipts bound", ever_bound)
    used = GaugeMetricFamily("fencepost_fact_quota_ratio", "Quota used", labels=["tenant"])
    for quota in status.quotas:
        used.add_metric([quota.tenant], quota.used_bytes / max(quota.limit_bytes, 1))
    yield used


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True


class _Ipv6Server(_Server):
    address_family = socket.AF_INET6


class _QuietHandler(WSGIRequestHandler):
    timeout = 5

    def log_message(self, format: str, *args: object) -> None:
        """A line per scrape would drown the log."""
