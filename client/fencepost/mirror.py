"""A local copy of the records under a prefix, which keeps itself up to date."""

import asyncio
import math
import threading
from collections import UserDict
from collections.abc import (
    AsyncIterator,
    Callable,
    ItemsView,
    Iterator,
    Mapping,
    MutableMapping,
    ValuesView,
)
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from fencepost._process import forks
from fencepost.arguments import Duration, seconds, wrong_type
from fencepost.errors import BrokenSeal
from fencepost.results import Record
from fencepost_model.errors import FencepostError, Overloaded, Unavailable, WatchGap

RETRY_S = 0.1


@dataclass(frozen=True, slots=True)
class Unopened:
    """Stands for a record whose seal cannot be opened. Only reading its key raises."""

    key: str
    revision: int
    problem: str


Entry = Record | Unopened


class Change(NamedTuple):
    revision: int
    key: str
    entry: Entry | None
    """None if the record has gone."""


class Snapshot(UserDict[str, Record]):
    """A copy of a mirror. As there, a record that cannot be unsealed raises when it is read."""

    def __init__(self, entries: Mapping[str, Any] | None = None) -> None:
        self.data = dict(entries or {})

    def __getitem__(self, key: str) -> Record:
        return _opened(self.data[key])


class Source(Protocol):
    """The records under one prefix, and their changes. Each page comes with its revision."""

    def is_reachable(self) -> bool: ...
    def is_open(self) -> bool: ...
    def pages(self) -> AsyncIterator[tuple[list[Entry], int]]: ...
    async def subscribe(self) -> int:
        """Starts the changes afresh, from the revision that it returns."""

    def unsubscribe(self) -> None: ...
    async def next_changes(self) -> tuple[list[Change], int]: ...
    def hurry(self) -> AbstractContextManager[None]:
        """While this lasts, changes elsewhere soon bring a page too, an empty one."""


class Mirror(Mapping[str, Record]):
    """A read-only mapping from key to `Record`. It shows whole revisions, and never goes back.

    It changes only at an `await`. Iterating gives what it held when the iteration began.
    Reading it raises while the cluster refuses the client, and once the client is closed.
    """

    def __init__(self, source: Source) -> None:
        self._source = source
        self._records: dict[str, Entry] = {}
        self._revision = self._changed_at = self._seen_at = 0
        self._lock = threading.Lock()  # a blocking client's threads read while its loop writes
        self._news = asyncio.Event()
        self._is_following = self._is_left = False
        self._failure: FencepostError | None = None
        """Why it does not follow, unless that is an outage."""
        self._fork_generation = forks.generation

    @property
    def revision(self) -> int:
        """The records are as they were at this revision."""
        return self._revision

    @property
    def is_current(self) -> bool:
        """False while it cannot follow the cluster. It then keeps showing its last revision."""
        return self._is_following and self._source.is_reachable()

    def snapshot(self) -> MutableMapping[str, Record]:
        """A copy, all of one revision. It is a `dict`, unless a record cannot be unsealed."""
        self._check_is_alive()
        with self._lock:
            self._seen_at = self._revision
            copy = Snapshot(self._records)
        return copy if Unopened in map(type, copy.data.values()) else copy.data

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
        self._check_is_alive()
        with self._lock:
            self._seen_at = self._revision
            return _opened(self._records[key])

    def __contains__(self, key: object) -> bool:
        try:
            return super().__contains__(key)
        except BrokenSeal:
            return True

    def __len__(self) -> int:
        self._check_is_alive()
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

    def _check_is_alive(self) -> None:
        """What it holds would otherwise pass for the truth for ever."""
        if self._is_left:
            return
        if self._fork_generation != forks.generation:
            raise forks.refusal()
        if failure := self._failure:
            raise failure.with_traceback(None)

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
        self._is_following, self._is_left = False, True
        self._task.cancel()
        self._source.unsubscribe()

    async def _follow(self) -> None:
        has_gap = False
        while self._source.is_open():
            try:
                if has_gap:
                    await self._list()
                    has_gap = False
                self._apply(*await self._source.next_changes())
                self._is_following, self._failure = True, None
            except (WatchGap, Unavailable, Overloaded) as error:
                self._is_following = False
                has_gap |= isinstance(error, WatchGap)
                await asyncio.sleep(RETRY_S)
            except FencepostError as error:  # a refusal may pass, as when a certificate is renewed
                self._fail(error)
                await asyncio.sleep(RETRY_S)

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
        self._is_following, self._failure = True, None
        self._tell_waiters()

    def _apply(self, changes: list[Change], revision: int) -> None:
        if revision > self._revision:
            with self._lock:
                news = [change for change in changes if change.revision > self._revision]
                self._changed_at = _fold(news, self._records) or self._changed_at
                self._revision = revision
            self._tell_waiters()

    def _fail(self, error: FencepostError) -> None:
        self._is_following, self._failure = False, error
        self._tell_waiters()

    def _tell_waiters(self) -> None:
        self._news.set()
        self._news = asyncio.Event()

    async def _wait_until(self, holds: Callable[[], bool]) -> None:
        while not holds():
            if self._failure:
                raise self._failure.with_traceback(None)
            await self._news.wait()
        self._seen_at = self._revision


async def _read_one_revision(source: Source) -> tuple[dict[str, Entry], int]:
    """Each page is of its own moment. The events since before the first bring all to one revision.

    They are read as they come, as the cluster may not keep them for as long as a listing takes.
    """
    records: dict[str, Entry] = {}
    changes: dict[str, Entry | None] = {}
    reached, listed_at = await source.subscribe(), math.inf
    revisions = []

    async def follow() -> None:
        nonlocal reached
        while reached < listed_at:
            news, reached = await source.next_changes()
            changes.update({each.key: each.entry for each in news})

    following = asyncio.create_task(follow())
    try:
        async for page, revision in source.pages():
            records.update({entry.key: entry for entry in page})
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


def _fold(changes: list[Change], records: dict[str, Entry]) -> int:
    """Returns the revision of the last that changed a record, or 0."""
    changed_at = 0
    for revision, key, entry in changes:
        if entry:
            records[key], changed_at = entry, revision
        elif records.pop(key, None):
            changed_at = revision
    return changed_at


def _opened(entry: Entry) -> Record:
    if isinstance(entry, Unopened):
        raise BrokenSeal(entry.problem)
    return entry


def _within(timeout: Duration | None) -> asyncio.Timeout:
    return asyncio.timeout(None if timeout is None else seconds(timeout, "timeout"))
