"""HTTP for monitors: /livez, /readyz and Prometheus's /metrics."""

import socket
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import CollectorRegistry, Histogram, Info, ProcessCollector, make_wsgi_app
from prometheus_client.core import GaugeMetricFamily, Metric

from fencepost_model.identity import split_address
from fencepost_service.rpc.call_stats import CallStats
from fencepost_service.runtime import series
from fencepost_service.runtime.series import Sample

STALE_S = 5.0
"""The event loop publishes several times a second. If it has not for this long, it is stuck."""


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
        self.calls = CallStats()
        self._sample: Sample | None = None
        self._waits_for = ""
        self._published_at = time.monotonic()
        self._registry.register(self)
        self._prometheus = make_wsgi_app(self._registry)

    def publish(self, sample: Sample) -> None:
        self._sample, self._published_at = sample, time.monotonic()

    def publish_empty(self, waits_for: str) -> None:
        self._waits_for, self._published_at = waits_for, time.monotonic()

    def collect(self) -> Iterator[Metric]:
        meaning = "1 while it has no data, and waits to be founded or to join"
        yield GaugeMetricFamily("fencepost_is_empty", meaning, bool(self._waits_for))
        if sample := self._sample:
            yield from series.of_the_voter(sample)
            yield from series.of_the_calls(self.calls)
            if sample.has_replayed:
                yield from series.of_the_state(sample)

    @contextmanager
    def served_at(self, address: str) -> Iterator[None]:
        host, port = split_address(address)
        kind = _Ipv6Server if host.startswith("[") else _Server
        try:
            server = make_server(host.strip("[]"), port, self._respond, kind, _QuietHandler)
        except OSError as error:
            raise OSError(
                f"cannot listen for metrics on {address}: {error.strerror}; change the voter's file"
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
        why = f"It is empty, and waits for {self._waits_for}.\n" if self._waits_for else ""
        return [f"{status}\n{why}".encode()]


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True


class _Ipv6Server(_Server):
    address_family = socket.AF_INET6


class _QuietHandler(WSGIRequestHandler):
    timeout = 5

    def log_message(self, format: str, *args: object) -> None:
        """A line per scrape would drown the log."""
