"""A local copy of the records under a prefix, which keeps itself up to date."""

import asyncio
import threading
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    ItemsView,
    Iterator,
    Mapping,
    ValuesView,
)
from contextlib import suppress
from dataclasses import replace
from typing import Protocol

from fencepost.arguments import Duration, seconds, wrong_type
from fencepost.results import Event, EventKind, Record
from fencepost_model.errors import FencepostError, Overloaded, Unavailable, WatchGap

RETRY_S = 0.1


class Source(Protocol):
    """The records under one prefix, a page at a time. Each page comes with its revision."""

    def is_reachable(self) -> bool: ...
    def is_open(self) -> bool: ...
    def pages(self) -> AsyncIterator[tuple[list[Record], int]]: ...
    def events_after(self, revision: int) -> Awaitable[tuple[list[Event], int]]: ...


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
            if self._revision < revision and self._is_following:
                with suppress(FencepostError):  # a change elsewhere wakes no watch of ours
                    self._apply(*await self._source.events_after(self._revision))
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
        await self._list()
        self._seen_at = self._revision
        self._task = asyncio.create_task(self._follow())
        self._task.add_done_callback(lambda _: self._fail(Unavailable("the mirror is closed")))

    def _stop(self) -> None:
        self._is_following = False
        self._task.cancel()

    async def _follow(self) -> None:
        has_gap = False
        while self._source.is_open():
            try:
                if has_gap:
                    await self._list()
                    has_gap = False
                self._apply(*await self._source.events_after(self._revision))
                self._is_following = True
            except (WatchGap, Unavailable, Overloaded) as error:
                self._is_following = False
                has_gap |= isinstance(error, WatchGap)
                await asyncio.sleep(RETRY_S)
            except FencepostError as error:
                return self._fail(error)
        return None

    async def _list(self) -> None:
        """Each page is of its own moment. The events since the first bring all to one revision."""
        while True:
            records: dict[str, Record] = {}
            revisions = []
            async for page, revision in self._source.pages():
                records.update({record.key: replace(record, time_left=None) for record in page})
                revisions.append(revision)
            reached = revisions[0]
            with suppress(WatchGap):
                while reached < revisions[-1]:
                    events, reached = await self._source.events_after(reached)
                    _fold(events, records)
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


def _fold(events: list[Event], records: dict[str, Record]) -> int:
    """Returns the revision of the last that changed a record, or 0."""
    changed_at = 0
    for event in events:
        if event.record:
            records[event.key], changed_at = event.record, event.revision
        elif event.kind in (EventKind.DELETE, EventKind.EXPIRE) and event.key in records:
            del records[event.key]
            changed_at = event.revision
    return changed_at


def _within(timeout: Duration | None) -> asyncio.Timeout:
    return asyncio.timeout(None if timeout is None else seconds(timeout, "timeout"))
