"""The client without `await`: the same one, run on a thread of its own."""

from __future__ import annotations

import asyncio
import builtins
import os
import sys
from collections.abc import (
    Awaitable,
    Callable,
    Coroutine,
    Generator,
    ItemsView,
    Iterable,
    Iterator,
    Mapping,
    MutableMapping,
    ValuesView,
)
from contextlib import AbstractAsyncContextManager, AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from fencepost._process.loop_thread import LoopThread, Refusal
from fencepost._transport.execution import unknown
from fencepost.arguments import Duration, check_function, each_of, seconds
from fencepost.client import Client, Recovered, connect, replacing
from fencepost.facts import Fact, ObligationRecord, ObligationState
from fencepost.holding import Held, Lost
from fencepost.listing import Cursor, Listing
from fencepost.mirror import Mirror
from fencepost.request import Request, wire_of
from fencepost.results import Event, Lease, Outcome, Record, Stats
from fencepost.sealing import Keyring
from fencepost.steps import Guard, Step
from fencepost.watch import Watch
from fencepost_model.errors import FencepostError, NotTransmitted, Unavailable

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Item = TypeVar("Item")

BULK_BYTES = 32 * 1024 * 1024
"""A `_many` call draws this much from its iterable, runs that, and then draws more."""
_STEP_BYTES = 400  # in memory, roughly


def _blocking(
    method: Callable[Concatenate[Client, Arguments], Coroutine[Any, Any, Result]],
    if_closed: Refusal = Unavailable,
) -> Callable[Concatenate[BlockingClient, Arguments], Result]:
    @wraps(method)
    def call(self: BlockingClient, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return self._loop.run(lambda: method(self._client, *args, **kwargs), if_closed)

    return call


def _holding(
    method: Callable[Concatenate[Client, Arguments], AbstractAsyncContextManager[Held]],
) -> Callable[Concatenate[BlockingClient, Arguments], AbstractContextManager[BlockingHeld]]:
    @wraps(method)
    def call(
        self: BlockingClient, /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> AbstractContextManager[BlockingHeld]:
        return _held(self._loop, method(self._client, *args, **kwargs))

    return call


@contextmanager
def _held(loop: LoopThread, holding: AbstractAsyncContextManager[Held]) -> Iterator[BlockingHeld]:
    with loop.entered(holding) as held:
        yield BlockingHeld(held.guard, BlockingLost(loop, held.lost))


class BlockingLost:
    """As `Lost`, for the blocking client."""

    def __init__(self, loop: LoopThread, lost: Lost) -> None:
        self._loop, self._lost = loop, lost

    def is_set(self) -> bool:
        return self._lost.is_set()

    def time_left(self) -> float:
        return self._lost.time_left()

    def wait(self, timeout: Duration | None = None) -> bool:
        """As `threading.Event.wait`."""
        limit = None if timeout is None else seconds(timeout, "timeout")
        with suppress(TimeoutError):
            if not self.is_set():
                self._loop.run(lambda: asyncio.wait_for(self._lost.wait(), limit))
        return self.is_set()


@dataclass(frozen=True, slots=True)
class BlockingHeld:
    """As `Held`, for the blocking client."""

    guard: Guard
    lost: BlockingLost

    def linger(self) -> None:
        Held(self.guard, self.lost._lost).linger()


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


class BlockingClient:
    """`Client` without `await`. Any number of threads may share it."""

    def __init__(self, client: Client) -> None:
        self._client, self._loop = client, LoopThread()
        try:
            self._loop.run(client.__aenter__)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._loop.close(partial(self._client.__aexit__, failure))

    def close(self) -> None:
        self._loop.close(self._client.close)

    transition = _blocking(Client.transition, NotTransmitted)
    status = _blocking(Client.status)
    void = _blocking(Client.void)
    history = _blocking(Client.history)
    get = _blocking(Client.get)
    put = _blocking(Client.put, NotTransmitted)
    delete = _blocking(Client.delete, NotTransmitted)
    count = _blocking(Client.count)
    lease = _blocking(Client.lease)
    keep_alive = _blocking(Client.keep_alive)
    release = _blocking(Client.release)
    bind = _blocking(Client.bind)
    fact = _blocking(Client.fact)
    progress = _blocking(Client.progress)
    set_progress = _blocking(Client.set_progress, NotTransmitted)
    observe = _blocking(Client.observe, NotTransmitted)
    settle = _blocking(Client.settle, NotTransmitted)
    hold = _holding(Client.hold)
    hold_slot = _holding(Client.hold_slot)
    keep = _holding(Client.keep)

    @property
    def ready(self) -> bool:
        return self._client.ready

    @property
    def recovered(self) -> builtins.list[Recovered]:
        return self._client.recovered

    @property
    def cancelled(self) -> builtins.list[Request]:
        return self._client.cancelled

    def stats(self) -> Stats:
        return self._client.stats()

    def prepare(self, *steps: Step, version: int = 2) -> Request:
        return self._client.prepare(*steps, version=version)

    def execute(self, request: Request, timeout: Duration | None = None) -> Outcome:
        return self._loop.run(
            lambda: self._client.execute(request, timeout), partial(_unsent, request)
        )

    def execute_many(
        self, requests: Iterable[Request], timeout: Duration | None = None
    ) -> builtins.list[Outcome | FencepostError]:
        run = partial(self._client.execute_many, timeout=timeout)
        return self._in_batches(run, each_of(requests), Unavailable)

    def transition_many(
        self, transitions: Iterable[Step | Iterable[Step]], timeout: Duration | None = None
    ) -> builtins.list[Outcome | FencepostError]:
        listed = (
            list(each) if isinstance(each, Iterable) else each for each in each_of(transitions)
        )
        run = partial(self._client.transition_many, timeout=timeout)
        return self._in_batches(run, listed, NotTransmitted)

    def list(self, prefix: str = "", owner: str | None = None) -> BlockingListing[Record]:
        return BlockingListing(self._loop, self._client.list(prefix, owner))

    def leases(
        self, prefix: str = "", owner: str | None = None, under: str | None = None
    ) -> BlockingListing[Lease]:
        return BlockingListing(self._loop, self._client.leases(prefix, owner, under))

    def facts(self, prefix: str = "") -> BlockingListing[Fact]:
        return BlockingListing(self._loop, self._client.facts(prefix))

    def obligations(
        self, state: ObligationState | None = None, older_than: Duration | None = None
    ) -> builtins.list[ObligationRecord]:
        """A whole list, as awaiting `Client.obligations` gives."""
        return self._loop.run(lambda: self._client.obligations(state, older_than))

    def watch(
        self,
        prefix: str = "",
        after: int | None = None,
        leases: bool = False,
        timeout: Duration | None = None,
    ) -> BlockingWatch:
        return BlockingWatch(self._loop, self._client.watch(prefix, after, leases, timeout))

    @contextmanager
    def mirror(self, prefix: str = "") -> Iterator[BlockingMirror]:
        with self._loop.entered(self._client.mirror(prefix)) as mirror:
            yield BlockingMirror(self._loop, mirror)

    def modify(
        self,
        key: str,
        change: Callable[[bytes | None], bytes | None],
        *,
        owner: str,
        ttl: Duration = 10,
        wait: Duration | None = None,
    ) -> Outcome:
        """`change` runs on the caller's thread, and renewals go on while it does."""
        check_function(change, "change")
        with self.hold(key, owner, ttl, wait) as held:
            record = self.get(key)
            payload = change(record.payload if record else None)
            return self.transition(replacing(record, payload, held.guard))

    def _in_batches(
        self,
        run: Callable[[builtins.list[Item]], Awaitable[builtins.list[Outcome | FencepostError]]],
        items: Iterator[Item],
        if_closed: Refusal,
    ) -> builtins.list[Outcome | FencepostError]:
        """Items are drawn on the caller's thread: a generator may be slow, or use this client."""
        results = self._loop.run(partial(run, _draw(items)), if_closed)
        while batch := _draw(items):
            try:
                results += self._loop.run(partial(run, batch))
            except Unavailable as closed:  # one error for all would deny what has run
                results += [_unsent(item, str(closed)) for item in batch]
        return results


def _draw(items: Iterator[Item]) -> list[Item]:
    batch, size = [], 0
    for item in items:
        batch.append(item)
        steps = item.steps if isinstance(item, Request) else item
        for step in steps if isinstance(steps, list | tuple) else [steps]:
            mutation = getattr(step, "mutation", None)  # it is not checked yet
            size += _STEP_BYTES + sys.getsizeof(getattr(mutation, "payload", None))
        if size >= BULK_BYTES:
            break
    return batch


def _unsent(item: object, why: str) -> FencepostError:
    error = NotTransmitted(why)
    return unknown(item, error) if isinstance(item, Request) and wire_of(item).doubts else error


def connect_sync(
    config: str | os.PathLike[str],
    *,
    lanes: int = 4,
    queue: int = 4096,
    timeout: Duration = 10,
    journal: str | os.PathLike[str] | None = None,
    keyring: Keyring | None = None,
) -> BlockingClient:
    """A connected client, to use with `with` or to `close`."""
    return BlockingClient(
        connect(config, lanes=lanes, queue=queue, timeout=timeout, journal=journal, keyring=keyring)
    )
