"""Logging what admins do, with the name in their certificate."""

import logging
from collections.abc import Callable
from hashlib import sha256
from typing import Any

from google.protobuf import text_format

from fencepost_model.identity import Identity, Role
from fencepost_model.methods import role_of_visitor
from fencepost_proto import lanes_pb2 as methods
from fencepost_proto.admin_pb2 import TenantQuota
from fencepost_proto.errors_pb2 import OUTCOME_UNKNOWN, Done
from fencepost_service.core.calls import Caller

logger = logging.getLogger(__name__)

_ACTIONS: dict[int, str] = {
    methods.ADVANCE: "advance history",
    methods.RESIZE: "resize history",
    methods.SET_QUOTA: "set a quota of facts",
    methods.LIMIT_TENANT: "limit a tenant",
    methods.REVOKE: "revoke a certificate",
    methods.NOTE_BACKUP: "take a backup",
    methods.CHANGE_MEMBERS: "change members",
    methods.MOVE_LEADER: "move the leader",
    methods.RELEASE: "break a lease",
}
_NO_READS = methods.UNSUBSCRIBE, methods.WATCH_PROGRESS, methods.GET_HISTORY
REPEAT_US = 60_000_000
"""A read that is made again within this time, as by a console, is logged once."""
MOST_REMEMBERED = 1024
DETAIL_CHARACTERS = 2048


def log_action(admin: str, action: str) -> None:
    logger.info("admin action: %s", action, extra={"admin": admin})


def logged(caller: Caller, method: int, request: Any) -> Caller:
    """A caller that logs this call once it has taken effect, if it is of a kind that has any."""
    only_looks = method == methods.LIMIT_TENANT and not any(
        map(request.HasField, ("keys", "record_bytes", "writes_per_second"))
    )
    if only_looks or method not in _ACTIONS:
        return caller
    return _Logged(caller, method, _describe(_ACTIONS[method], caller.identity, request))


class Visits:
    """Logs what admins read in a tenant."""

    def __init__(self, clock_us: Callable[[], int]) -> None:
        self._clock_us = clock_us
        self._logged: set[tuple[str, str, int, bytes]] = set()
        self._period = 0

    def note(self, admin: Identity, method: int, request: Any) -> None:
        is_in_tenant = admin.tenant and role_of_visitor(method) is Role.READER
        if method in _NO_READS or not (is_in_tenant or method == methods.GET_TRAFFIC):
            return
        period = self._clock_us() // REPEAT_US
        if period != self._period or len(self._logged) >= MOST_REMEMBERED:
            self._period, self._logged = period, set()
        act = admin.name, admin.tenant, method, sha256(request.SerializeToString()).digest()
        if act not in self._logged:
            self._logged.add(act)
            call = methods.Method.Name(method).lower()
            log_action(admin.name, _describe(f"read with {call}", admin, request))


def _describe(action: str, admin: Identity, request: Any) -> str:
    details = text_format.MessageToString(request, as_one_line=True)
    if (more := len(details) - DETAIL_CHARACTERS) > 0:
        details = f"{details[:DETAIL_CHARACTERS]}, and {more:,} more characters"
    return f"{action}{admin.tenant and f' in the tenant {admin.tenant}'} ({details})"


class _Logged:
    is_backlogged = False  # these replies are small

    def __init__(self, caller: Caller, method: int, action: str) -> None:
        self.identity, self.queue = caller.identity, caller.queue
        self._caller, self._method, self._action = caller, method, action

    def reply(self, tag: int, data: bytes) -> None:
        code = Done.FromString(data).error.code
        if code == OUTCOME_UNKNOWN:
            log_action(self.identity.name, f"{self._action}, with an unknown outcome")
        elif not code and self._has_had_effect(data):
            log_action(self.identity.name, self._action)
        self._caller.reply(tag, data)

    def _has_had_effect(self, reply: bytes) -> bool:
        if self._method == methods.RELEASE:
            return Done.FromString(reply).was_held
        return self._method != methods.LIMIT_TENANT or TenantQuota.FromString(reply).is_counted
