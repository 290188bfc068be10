"""Logging what admins do, with the name in their certificate. The leader does it."""

import logging
from typing import Any

from google.protobuf import text_format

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
}


def log_action(admin: str, action: str) -> None:
    logger.info("admin action: %s", action, extra={"admin": admin})


def logged(caller: Caller, method: int, request: Any) -> Caller:
    """A caller that logs this call once it has taken effect, if it is of a kind that has any."""
    only_looks = method == methods.LIMIT_TENANT and not any(
        map(request.HasField, ("keys", "record_bytes", "writes_per_second"))
    )
    if only_looks or method not in _ACTIONS:
        return caller
    details = text_format.MessageToString(request, as_one_line=True)
    return _Logged(caller, method, f"{_ACTIONS[method]} ({details})")


class _Logged:
    is_backlogged = False  # these replies are small

    def __init__(self, caller: Caller, method: int, action: str) -> None:
        self.identity, self.queue = caller.identity, caller.queue
        self._caller, self._method, self._action = caller, method, action

    def reply(self, tag: int, data: bytes) -> None:
        code = Done.FromString(data).error.code
        if code == OUTCOME_UNKNOWN:
            log_action(self.identity.name, f"{self._action}, with an unknown outcome")
        elif not code and not self._is_unfinished(data):
            log_action(self.identity.name, self._action)
        self._caller.reply(tag, data)

    def _is_unfinished(self, reply: bytes) -> bool:
        return self._method == methods.LIMIT_TENANT and not TenantQuota.FromString(reply).is_counted
