"""Who calls the leader most. It is counted only while somebody asks, so it costs nothing else."""

import heapq
import math
from collections import Counter
from collections.abc import Mapping

from google.protobuf.message import Message

from fencepost_model.identity import Identity
from fencepost_proto import transitions_pb2 as pb
from fencepost_proto.sessions_pb2 import KeepAliveRequest, ReadRequest, Renewals, Traffic

WINDOW_S, IDLE_S = 1.0, 10.0
SHOWN = 20
MOST_NAMES = 4096
"""Of prefixes in one window. Later ones are counted together, as `OTHERS`."""
OTHERS = "(others)"

Name = tuple[str, str]
"""A tenant, and a caller or a prefix of its keys."""


class _Window:
    def __init__(self, began: float) -> None:
        self.began, self.seconds = began, 0.0
        self.callers: Counter[Name] = Counter()
        self.prefixes: Counter[Name] = Counter()


class TrafficMeter:
    def __init__(self) -> None:
        self.is_on = False
        self._asked_at = -math.inf
        self._open, self._last = _Window(0), _Window(0)

    def count(self, caller: Identity, request: Message) -> None:
        self._open.callers[caller.tenant, caller.name] += 1
        prefixes = self._open.prefixes
        for prefix in {"".join(key.partition("/")[:2]) for key in _keys_in(request)}:
            has_room = len(prefixes) < MOST_NAMES or (caller.tenant, prefix) in prefixes
            prefixes[caller.tenant, prefix if has_room else OTHERS] += 1

    def advance(self, now: float) -> None:
        if self.is_on and now - self._open.began >= WINDOW_S:
            self._open.seconds = now - self._open.began
            self._last, self._open = self._open, _Window(now)
            self.is_on = now - self._asked_at < IDLE_S

    def report(self, only_tenant: str, lines: Mapping[Name, int], now: float) -> Traffic:
        """For every tenant if `only_tenant` is empty."""
        if not self.is_on:
            self._open, self._last = _Window(now), _Window(now)
        self.is_on, self._asked_at, last = True, now, self._last
        tenants: Counter[Name] = Counter()
        for (tenant, _), calls in last.callers.items():
            tenants[tenant, ""] += calls

        def highest(counts: Mapping[Name, int], per: float) -> list[Traffic.Figure]:
            names = (name for name in counts if name[0] and only_tenant in ("", name[0]))
            return [
                Traffic.Figure(tenant=tenant, name=name, value=counts[tenant, name] / per)
                for tenant, name in heapq.nlargest(SHOWN, names, key=counts.__getitem__)
            ]

        return Traffic(
            is_measured=bool(last.seconds),
            tenants=highest(tenants, last.seconds),
            callers=highest(last.callers, last.seconds),
            prefixes=highest(last.prefixes, last.seconds),
            lines=highest(lines, 1),
        )


def _keys_in(request: Message) -> list[str]:
    match request:
        case pb.Request():
            return [step.key for step in pb.Transition.FromString(request.body).steps]
        case KeepAliveRequest():
            return [request.guard.key]
        case Renewals():
            return [guard.key for guard in request.guards]
        case ReadRequest():
            return list(request.keys)
    key = getattr(request, "key", "") or getattr(request, "prefix", "")
    return [key] if key else []
