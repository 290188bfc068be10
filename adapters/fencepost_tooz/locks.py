"""tooz's locks.

A writer holds the lock's key, and then waits until no reader is left. A reader holds a key of its
own, and then looks whether a writer has come. So of two that come at once, one sees the other.
"""

import math
import secrets
import threading
import time
from collections.abc import Callable

from tooz import locking, utils

import fencepost as fp
from fencepost_tooz.names import as_tooz_errors, key_for

READERS_POLL_S = 0.05


class Lock(locking.Lock):
    """The client renews it, whether or not the coordinator's heart beats."""

    def __init__(
        self, name: bytes, client: Callable[[], fp.BlockingClient], owner: str, ttl: float
    ) -> None:
        super().__init__(name)
        self._client, self._owner, self._ttl = client, owner, ttl
        self._key, self._readers = key_for("locks", name), key_for("readers", name) + "/"
        self._held: list[tuple[int, fp.BlockingLock]] = []  # each with the thread that took it
        self._changing = threading.Lock()

    @property
    def fence(self) -> int | None:
        """While it is held: a number that is higher for each later holder."""
        ours = self._ours()
        return ours[1].guard.fence if ours else None

    @as_tooz_errors()
    def acquire(
        self, blocking: bool | float = True, shared: bool = False, timeout: int | None = None
    ) -> bool:
        waits, limit = utils.convert_blocking(blocking, timeout)
        wait = limit if waits else 0
        try:
            held = self._read(wait) if shared else self._write(wait)
        except fp.LeaseHeld:
            return False
        with self._changing:
            self._held.append((threading.get_ident(), held))
        return True

    @as_tooz_errors()
    def release(self) -> bool:
        with self._changing:
            if ours := self._ours():
                self._held.remove(ours)
        return ours is not None and ours[1].release()

    def is_still_owner(self) -> bool:
        ours = self._ours()
        return ours is not None and not ours[1].lost.is_set()

    @as_tooz_errors()
    def break_(self) -> bool:
        """Returns once the holders have heard, so that nobody shares the lock with them."""
        client = self._client()
        leases = filter(None, [client.lease(self._key), *client.leases(self._readers)])
        return any([client.break_lease(lease.guard) for lease in leases])  # noqa: C419

    def _ours(self) -> tuple[int, fp.BlockingLock] | None:
        """This thread's hold, or else the oldest: one that was lost must not stand for the next."""
        held = list(self._held)
        own = [each for each in held if each[0] == threading.get_ident()]
        return next(iter(own[-1:] or held), None)

    def _write(self, wait: float | None) -> fp.BlockingLock:
        client, give_up_at = self._client(), math.inf if wait is None else time.monotonic() + wait
        held = client.acquire(self._key, self._owner, self._ttl, wait)
        try:
            while any(client.leases(self._readers)):
                if time.monotonic() >= give_up_at:
                    raise fp.LeaseHeld("it has readers")
                time.sleep(READERS_POLL_S)
            if held.lost.is_set():
                raise fp.Unavailable("the lock was lost while it waited for readers")
        except BaseException:
            held.release()
            raise
        return held

    def _read(self, wait: float | None) -> fp.BlockingLock:
        client, key = self._client(), self._readers + secrets.token_hex(8)
        held, has_writer = client.acquire(key, self._owner, self._ttl), True
        try:
            has_writer = client.lease(self._key) is not None
        finally:
            if has_writer:
                held.release()
        if not has_writer:
            return held
        with client.hold(self._key, self._owner, self._ttl, wait) as gate:  # in line with writers
            held = client.acquire(key, self._owner, self._ttl)
            if gate.lost.is_set():
                held.release()
                raise fp.Unavailable("the lock was lost while it was being taken")
        return held
