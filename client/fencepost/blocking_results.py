"""What the blocking client gives back: each wraps what the asyncio client does."""

from __future__ import annotations

import asyncio
from collections.abc import (
    Generator,
    ItemsView,
    Iterator,
    Mapping,
    MutableMapping,
    ValuesView,
)
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, TypeVar

from fencepost._process.loop_thread import LoopThread
from fencepost.arguments import Duration, seconds
from fencepost.holding import Held, Lock, Lost
from fencepost.jobs import Job
from fencepost.listing import Cursor, Listing
from fencepost.mirror import Mirror
from fencepost.results import Event, Outcome, Record
from fencepost.steps import Guard, Step
from fencepost.watch import Watch
from fencepost_model.errors import NotTransmitted

Result = TypeVar("Result")


class BlockingFlag:
    """A flag of the client's, which any thread may read or wait for."""

    def __init__(self, loop: LoopThread, flag: Lost | asyncio.Event) -> None:
        self._loop, self._flag = loop, flag

    def is_set(self) -> bool:
        """As `threading.Event.is_set`."""
        return self._flag.is_set()

    def wait(self, timeout: Duration | None = None) -> bool:
        """As `threading.Event.wait`."""
        limit = None if timeout is None else seconds(timeout, "timeout")
        with suppress(TimeoutError):
            if not self.is_set():
                self._loop.run(lambda: asyncio.wait_for(self._flag.wait(), limit))
        return self.is_set()


class BlockingLost(BlockingFlag):
    """As `Lost`, for the blocking client."""

    def __init__(self, loop: LoopThread, lost: Lost) -> None:
        super().__init__(loop, lost)
        self._lost = lost

    def time_left(self) -> float:
        return self._lost.time_left()


@dataclass(frozen=True, slots=True)
class BlockingHeld:
    """As `Held`, for the blocking client."""

    guard: Guard
    lost: BlockingLost

    def linger(self) -> None:
        Held(self.guard, self.lost._lost).linger()


@dataclass(frozen=True, slots=True)
class BlockingLock(BlockingHeld):
    """As `Lock`, for the blocking client."""

    _lock: Lock = field(repr=False)

    def release(self, timeout: Duration | None = None) -> bool:
        return self.lost._loop.run(lambda: self._lock.release(timeout))


@dataclass(frozen=True, slots=True)
class BlockingJob(BlockingHeld):
    """As `Job`, for the blocking client."""

    record: Record
    _job: Job = field(repr=False)

    @property
    def attempts(self) -> int:
        return self._job.attempts

    def done(self, *steps: Step, timeout: Duration | None = None) -> Outcome:
        return self.lost._loop.run(lambda: self._job.done(*steps, timeout=timeout), NotTransmitted)

    def again(self, after: Duration, *steps: Step, timeout: Duration | None = None) -> Outcome:
        again = partial(self._job.again, after, *steps, timeout=timeout)
        return self.lost._loop.run(again, NotTransmitted)


class BlockingCursor(Generator[Result, None, None]):
    """Like `Cursor`, it goes on after a read that failed, timed out or was interrupted."""

    def __init__(self, loop: LoopThread, cursor: Cursor[Result]) -> None:
        self._loop, self._cursor = loop, cursor
        self._has_ended = False

    def send(self, value: None) -> Result:
        if not (self._has_ended or self._cursor._has_item):
            self._loop.run(self._cursor._fill)
        if self._has_ended or not self._cursor._has_item:
            raise StopIteration
        return self._cursor._take()

    def throw(self, error: Any, *_: Any) -> Result:
        """Ends it. `close` comes here."""
        self._has_ended = True
        raise error


class BlockingWatch(BlockingCursor[Event]):
    """As `Watch`, for a plain `for` loop. `close` ends it."""

    def __init__(self, loop: LoopThread, watch: Watch) -> None:
        super().__init__(loop, watch)
        self._watch = watch

    def started(self) -> int:
        return self._loop.run(self._watch.started)

    def throw(self, error: Any, *_: Any) -> Event:
        self._watch._unsubscribe()
        return super().throw(error)


class BlockingListing(Generic[Result]):
    """As `Listing`, for a plain `for` loop."""

    def __init__(self, loop: LoopThread, listing: Listing[Result]) -> None:
        self._loop, self._listing = loop, listing

    @property
    def revision(self) -> int:
        return self._listing.revision

    def __iter__(self) -> Iterator[Result]:
        return BlockingCursor(self._loop, self._listing.__aiter__())


class BlockingMirror(Mapping[str, Record]):
    """`Mirror` without `await`. It may change between two reads, so use `snapshot` for several."""

    def __init__(self, loop: LoopThread, mirror: Mirror) -> None:
        self._loop, self._mirror = loop, mirror

    @property
    def revision(self) -> int:
        return self._mirror.revision

    @property
    def is_current(self) -> bool:
        return self._mirror.is_current

    def snapshot(self) -> MutableMapping[str, Record]:
        return self._mirror.snapshot()

    def reach(self, revision: int, timeout: Duration | None = None) -> None:
        self._loop.run(lambda: self._mirror.reach(revision, timeout))

    def changed(self, after: int | None = None, timeout: Duration | None = None) -> None:
        self._loop.run(lambda: self._mirror.changed(after, timeout))

    def __getitem__(self, key: str) -> Record:
        return self._mirror[key]

    def __contains__(self, key: object) -> bool:
        return key in self._mirror

    def __len__(self) -> int:
        return len(self._mirror)

    def __iter__(self) -> Iterator[str]:
        return iter(self._mirror)

    def items(self) -> ItemsView[str, Record]:
        return self._mirror.items()

    def values(self) -> ValuesView[Record]:
        return self._mirror.values()
