"""A local copy of the records under a prefix, which keeps itself up to date."""

import asyncio
import math
import threading
from collections.abc import (
    AsyncIterator,
    Callable,
    ItemsView,
    Iterator,
    Mapping,
    ValuesView,
)
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from typing import Protocol

from fencepost.arguments import Duration, seconds, wrong_type
from fencepost.results import Event, EventKind, Record
from fencepost_model.errors import FencepostError, Overloaded, Unavailable, WatchGap

RETRY_S = 0.1
_OF_RECORDS = (EventKind.PUT, EventKind.DELETE, EventKind.EXPIRE)


class Source(Protocol):
    """The records under one prefix, and their events. Each page comes with its revision."""

    def is_reachable(self) -> bool: ...
    def is_open(self) -> bool: ...
    def pages(self) -> AsyncIterator[tuple[list[Record], int]]: ...
    async def subscribe(self) -> int:
        """Starts the events afresh, from the revision that it returns."""

    def unsubscribe(self) -> None: ...
    async def next_events(self) -> tuple[list[Event], int]: ...
    def hurry(self) -> AbstractContextManager[None]:
        """While this lasts, changes elsewhere soon bring a page too, without events."""


class Mirror(Mapping[str, Record]):
    """A read-only mapping from key to `Record`. It shows whole revisions, and never goes back.

    It changes only at an `await`. Iterating gives what it held when the iteration began.
    """

    def __init__(self, source: Source) -> None:
        self._source = source
        self._records: dict[str, Record] = {}
        self._revision = self._changed_at = self._seen_at = 0
        self._lock = threading.Lock()  # a blocking client's threads read while its loop writes
        self._news = asyncio.Event()
        self._is_following = False
        self._failure: FencepostError | None = None

    @property
    def revision(self) -> int:
        """The records are as they were at this revision."""
        return self._revision

    @property
    def is_current(self) -> bool:
        """False while it cannot follow the cluster. It then keeps showing its last revision."""
        return self._is_following and self._source.is_reachable()

    def snapshot(self) -> dict[str, Record]:
        """A copy, all of one revision."""
        with self._lock:
            self._seen_at = self._revision
            return dict(self._records)

    async def reach(self, revision: int, timeout: Duration | None = None) -> None:
        """Waits until it shows this revision or a later one, such as that of your own write."""
        if not isinstance(revision, int):
            raise wrong_type()
        async with _within(timeout):
            with self._source.hurry():
                await self._wait_until(lambda: self._revision >= revision)

    async def changed(self, after: int | None = None, timeout: Duration | None = None) -> None:
        """Waits until its records change after a revision: by default, the last that was read."""
        seen_at = self._seen_at if after is None else after
        async with _within(timeout):
            await self._wait_until(lambda: self._changed_at > seen_at)

    def __getitem__(self, key: str) -> Record:
        with self._lock:
            self._seen_at = self._revision
            return self._records[key]

    def __len__(self) -> int:
        with self._lock:
            self._seen_at = self._revision
            return len(self._records)

    def __iter__(self) -> Iterator[str]:
        return iter(self.snapshot())

    def items(self) -> ItemsView[str, Record]:
        """The keys and records, all of one revision."""
        return self.snapshot().items()

    def values(self) -> ValuesView[Record]:
        """The records, all of one revision."""
        return self.snapshot().values()

    async def _start(self) -> None:
        try:
            await self._list()
        except BaseException:
            self._source.unsubscribe()
            raise
        self._seen_at = self._revision
        self._task = asyncio.create_task(self._follow())
        self._task.add_done_callback(lambda _: self._fail(Unavailable("the mirror is closed")))

    def _stop(self) -> None:
        self._is_following = False
        self._task.cancel()
        self._source.unsubscribe()

    async def _follow(self) -> None:
        has_gap = False
        while self._source.is_open():
            try:
                if has_gap:
                    await self._list()
                    has_gap = False
                self._apply(*await self._source.next_events())
                self._is_following = True
            except (WatchGap, Unavailable, Overloaded) as error:
                self._is_following = False
                has_gap |= isinstance(error, WatchGap)
                await asyncio.sleep(RETRY_S)
            except FencepostError as error:
                return self._fail(error)
        return None

    async def _list(self) -> None:
        while True:
            with suppress(WatchGap):
                records, reached = await _read_one_revision(self._source)
                break
        if reached >= self._revision:
            with self._lock:
                if records != self._records:
                    self._records, self._changed_at = records, reached
                self._revision = reached
        self._is_following = True
        self._tell_waiters()

    def _apply(self, events: list[Event], revision: int) -> None:
        if revision > self._revision:
            with self._lock:
                news = [event for event in events if event.revision > self._revision]
                self._changed_at = _fold(news, self._records) or self._changed_at
                self._revision = revision
            self._tell_waiters()

    def _fail(self, error: FencepostError) -> None:
        self._is_following, self._failure = False, self._failure or error
        self._tell_waiters()

    def _tell_waiters(self) -> None:
        self._news.set()
        self._news = asyncio.Event()

    async def _wait_until(self, holds: Callable[[], bool]) -> None:
        while not holds():
            if self._failure:
                raise self._failure
            await self._news.wait()
        self._seen_at = self._revision


async def _read_one_revision(source: Source) -> tuple[dict[str, Record], int]:
    """Each page is of its own moment. The events since before the first bring all to one revision.

    They are read as they come, as the cluster may not keep them for as long as a listing takes.
    """
    records: dict[str, Record] = {}
    changes: dict[str, Record | None] = {}
    reached, listed_at = await source.subscribe(), math.inf
    revisions = []

    async def follow() -> None:
        nonlocal reached
        while reached < listed_at:
            events, reached = await source.next_events()
            changes.update({each.key: each.record for each in events if each.kind in _OF_RECORDS})

    following = asyncio.create_task(follow())
    try:
        async for page, revision in source.pages():
            records.update({record.key: replace(record, time_left=None) for record in page})
            revisions.append(revision)
            if following.done():
                following.result()
        listed_at = revisions[-1]
        if reached < listed_at:
            with source.hurry():
                await following
    finally:
        following.cancel()
        await asyncio.gather(following, return_exceptions=True)
    return {key: record for key, record in (records | changes).items() if record}, reached


def _fold(events: list[Event], records: dict[str, Record]) -> int:
    """Returns the revision of the last that changed a record, or 0."""
    changed_at = 0
    for event in events:
        if event.record:
            records[event.key], changed_at = event.record, event.revision
        elif event.kind in _OF_RECORDS and event.key in records:
            del records[event.key]
            changed_at = event.revision
    return changed_at


def _within(timeout: Duration | None) -> asyncio.Timeout:
    return asyncio.timeout(None if timeout is None else seconds(timeout, "timeout"))
