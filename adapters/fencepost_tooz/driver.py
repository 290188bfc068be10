"""tooz's groups and elections.

A group is a record. A member is a lease with an ephemeral record of its capabilities, which the
coordinator's heartbeat renews. Joining writes the group's record too, so a delete cannot miss it.
"""

import logging
import math
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import wraps
from hashlib import sha256
from typing import Any, ParamSpec, TypeVar
from urllib.parse import quote, unquote

import tooz
from oslo_utils.netutils import SplitResult
from tooz import coordination, utils
from tooz.coordination import Capabilities, Characteristics, CoordinatorResult

import fencepost as fp
from fencepost_tooz.locks import Lock
from fencepost_tooz.names import as_tooz_errors, key_for, name_in

logger = logging.getLogger(__name__)

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

TTL_S = 30
LONGEST_OWNER = 128


def _as_result(call: Callable[Arguments, Result]) -> Callable[Arguments, CoordinatorResult[Result]]:
    """It runs at once, so calls take effect in the order in which they were made."""

    @wraps(call)
    def run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> CoordinatorResult[Result]:
        future: Future[Result] = Future()
        try:
            with as_tooz_errors():
                future.set_result(call(*args, **kwargs))
        except tooz.ToozError as error:
            future.set_exception(error)
        return CoordinatorResult(future)

    return run


def _ttl_in(options: dict[str, Any]) -> float:
    given = utils.collapse(options).get("timeout", TTL_S)
    with suppress(ValueError):
        if 0 < (ttl := float(given)) < math.inf:
            return ttl
    raise tooz.ToozError(f"timeout is a positive number of seconds, not {given!r}")


class Driver(coordination.CoordinationDriverCachedRunWatchers):
    """With no path in its URL, it takes its settings from the environment.

    `?timeout=SECONDS` is the TTL of its locks and memberships.
    """

    CHARACTERISTICS = (
        Characteristics.DISTRIBUTED_ACROSS_THREADS,
        Characteristics.DISTRIBUTED_ACROSS_PROCESSES,
        Characteristics.DISTRIBUTED_ACROSS_HOSTS,
        Characteristics.LINEARIZABLE,
    )

    def __init__(self, member_id: bytes, parsed_url: SplitResult, options: dict[str, Any]) -> None:
        super().__init__(member_id, parsed_url, options)
        self._url, self._id = parsed_url, utils.to_binary(member_id, "utf-8")
        self._ttl = _ttl_in(options)
        self._owner = quote(self._id)
        if not 0 < len(self._owner) <= LONGEST_OWNER:
            self._owner = sha256(self._id).hexdigest()
        self._connected: fp.BlockingClient | None = None
        self._memberships: dict[bytes, fp.Guard] = {}
        self._leaderships: dict[bytes, fp.BlockingLock] = {}

    @property
    def _client(self) -> fp.BlockingClient:
        if self._connected is None:
            raise tooz.ToozError("the coordinator has not been started")
        return self._connected

    def _start(self) -> None:
        if self._url.netloc:
            raise coordination.ToozConnectionError(
                "the URL names a client's file, not a host: fencepost:///path/to/client.toml"
            )
        try:
            self._connected = fp.connect_sync(unquote(self._url.path) or None)
        except fp.FencepostError as error:
            raise coordination.ToozConnectionError(str(error), error) from error

    def _stop(self) -> None:
        with suppress(tooz.ToozError):  # then they run out
            for group_id in list(self._leaderships):
                self.stand_down_group_leader(group_id)
        self._client.close()
        self._connected, self._memberships, self._leaderships = None, {}, {}

    @as_tooz_errors()
    def heartbeat(self) -> float:
        for group_id, guard in list(self._memberships.items()):
            try:
                self._client.keep_alive(guard, self._ttl)
            except fp.StaleFence:
                if self._memberships.get(group_id) == guard:
                    logger.warning("the membership of the group %r has lapsed", group_id)
                    self._memberships.pop(group_id, None)
                    self._joined_groups.discard(group_id)
        return self._ttl

    def get_lock(self, name: bytes) -> Lock:
        return Lock(name, lambda: self._client, self._owner, self._ttl)

    # Groups

    @_as_result
    def create_group(self, group_id: bytes) -> None:
        try:
            self._client.put(key_for("groups", group_id), b"", if_revision=0)
        except fp.RevisionMismatch:
            raise coordination.GroupAlreadyExist(group_id) from None

    @_as_result
    def get_groups(self) -> list[bytes]:
        return [name_in(record.key) for record in self._client.list(key_for("groups", ""))]

    @_as_result
    def delete_group(self, group_id: bytes) -> None:
        while True:
            group = self._group(group_id)
            if self._client.count(key_for("members", group_id, "")):
                raise coordination.GroupNotEmpty(group_id)
            with suppress(fp.RevisionMismatch):
                self._client.delete(group.key, group.revision)
                return

    @_as_result
    def join_group(self, group_id: bytes, capabilities: Capabilities | None = None) -> None:
        joining = fp.Step(
            key_for("members", group_id, self._id),
            fp.Acquire(self._owner, self._ttl),
            fp.Put(utils.dumps(capabilities), ephemeral=True),
        )
        while True:
            group = self._group(group_id)
            touch = fp.Step(group.key, None, fp.Put(b"", group.revision))
            try:
                self._memberships[group_id] = self._client.transition(joining, touch).guard
                break
            except fp.LeaseHeld:
                raise coordination.MemberAlreadyExist(group_id, self._id) from None
            except fp.RevisionMismatch:
                continue
        self._joined_groups.add(group_id)

    @_as_result
    def leave_group(self, group_id: bytes) -> None:
        self._joined_groups.discard(group_id)
        guard = self._memberships.pop(group_id, None) or self._membership(group_id)
        if not self._client.release(guard):
            raise coordination.MemberNotJoined(group_id, self._id)

    @_as_result
    def update_capabilities(self, group_id: bytes, capabilities: Capabilities) -> None:
        guard, put = self._membership(group_id), fp.Put(utils.dumps(capabilities), ephemeral=True)
        try:
            self._client.transition(fp.Step(guard.key, guard, put))
        except fp.StaleFence:
            raise coordination.MemberNotJoined(group_id, self._id) from None

    @_as_result
    def get_members(self, group_id: bytes) -> set[bytes]:
        return set(self._members(group_id))

    @_as_result
    def get_members_with_capabilities(self, group_id: bytes) -> dict[bytes, Capabilities | None]:
        return self._members(group_id)

    @_as_result
    def get_member_capabilities(self, group_id: bytes, member_id: bytes) -> Capabilities | None:
        return self._capabilities(group_id, member_id)

    @_as_result
    def get_member_info(self, group_id: bytes, member_id: bytes) -> dict[str, Any]:
        return {"capabilities": self._capabilities(group_id, member_id)}

    # Elections

    @_as_result
    def get_leader(self, group_id: bytes) -> Any:
        """None while there is none."""
        record = self._client.get(key_for("leaders", group_id))
        return record and record.payload

    @as_tooz_errors()
    def run_elect_coordinator(self) -> None:
        for group_id, hooks in list(self._hooks_elected_leader.items()):
            if (held := self._leaderships.get(group_id)) and not held.lost.is_set():
                continue
            self.stand_down_group_leader(group_id)
            key = key_for("leaders", group_id)
            try:
                held = self._client.acquire(key, self._owner, self._ttl, wait=0, publish=self._id)
            except fp.LeaseHeld:
                continue
            self._leaderships[group_id] = held
            hooks.run(coordination.LeaderElected(group_id, self._member_id))

    @as_tooz_errors()
    def stand_down_group_leader(self, group_id: bytes) -> bool:
        held = self._leaderships.pop(group_id, None)
        return held is not None and held.release()

    def run_watchers(self, timeout: float | None = None) -> list[Any]:
        results = super().run_watchers(timeout)
        self.run_elect_coordinator()
        return results

    def _group(self, group_id: bytes) -> fp.Record:
        if group := self._client.get(key_for("groups", group_id)):
            return group
        raise coordination.GroupNotCreated(group_id)

    def _members(self, group_id: bytes) -> dict[bytes, Capabilities | None]:
        self._group(group_id)
        records = self._client.list(key_for("members", group_id, ""))
        return {name_in(record.key): utils.loads(record.payload) for record in records}

    def _membership(self, group_id: bytes) -> fp.Guard:
        """Of our ID, whichever process joined with it."""
        if lease := self._client.lease(key_for("members", group_id, self._id)):
            return lease.guard
        raise coordination.MemberNotJoined(group_id, self._id)

    def _capabilities(self, group_id: bytes, member_id: bytes) -> Capabilities | None:
        if (record := self._client.get(key_for("members", group_id, member_id))) is None:
            raise coordination.MemberNotJoined(group_id, member_id)
        capabilities: Capabilities | None = utils.loads(record.payload)
        return capabilities
