"""The client without `await`: the same one, run on a thread of its own."""

from __future__ import annotations

import asyncio
import builtins
import os
import threading
from collections.abc import AsyncIterable, Awaitable, Callable, Coroutine, Iterable, Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from fencepost.arguments import Duration, check_function, each_of, seconds
from fencepost.client import Client, Recovered, connect
from fencepost.dispatch import Stats
from fencepost.execution import unknown
from fencepost.facts import Fact, ObligationRecord, ObligationState
from fencepost.holding import Held, Lost
from fencepost.listing import Listing
from fencepost.request import Request, wire_of
from fencepost.results import Event, Outcome, Record
from fencepost.sealing import Keyring
from fencepost.steps import Guard, Step
from fencepost_model.errors import FencepostError, InvalidRequest, NotTransmitted, Unavailable

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Refusal = Callable[[str], FencepostError]


class _Loop:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._lock = threading.Lock()
        self.is_closed = False
        self._thread.start()

    def run(
        self, start: Callable[[], Awaitable[Result]], if_closed: Refusal = Unavailable
    ) -> Result:
        async def call() -> Result:
            return await start()

        if threading.current_thread() is self._thread:
            raise InvalidRequest("a blocking call cannot be made from the client's own thread")
        with self._lock:
            if self.is_closed:
                raise if_closed("the client is closed")
            future = asyncio.run_coroutine_threadsafe(call(), self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # if the caller was interrupted

    def iterate(self, source: AsyncIterable[Result]) -> Iterator[Result]:
        items = aiter(source)
        while (item := self.run(partial(anext, items, None))) is not None:
            yield item

    def close(self, last: Callable[[], Awaitable[None]]) -> None:
        async def drain() -> None:
            await last()
            if callers := asyncio.all_tasks() - {asyncio.current_task()}:
                await asyncio.wait(callers, timeout=1)  # each is told that the client is closed
            for straggler in callers:
                straggler.cancel()
            await self._loop.shutdown_asyncgens()

        with self._lock:
            if self.is_closed:
                return
            self.is_closed = True
        asyncio.run_coroutine_threadsafe(drain(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


def _blocking(
    method: Callable[Concatenate[Client, Arguments], Coroutine[Any, Any, Result]],
    if_closed: Refusal = Unavailable,
) -> Callable[Concatenate[BlockingClient, Arguments], Result]:
    @wraps(method)
    def call(self: BlockingClient, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return self._loop.run(lambda: method(self._client, *args, **kwargs), if_closed)

    return call


class BlockingLost:
    def __init__(self, loop: _Loop, lost: Lost) -> None:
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
    guard: Guard
    lost: BlockingLost


class BlockingListing(Generic[Result]):
    def __init__(self, loop: _Loop, listing: Listing[Result]) -> None:
        self._loop, self._listing = loop, listing

    @property
    def revision(self) -> int:
        return self._listing.revision

    def __iter__(self) -> Iterator[Result]:
        return self._loop.iterate(self._listing)


class BlockingClient:
    """Any number of threads may share it. See `Client` for each call."""

    def __init__(self, client: Client) -> None:
        self._client, self._loop = client, _Loop()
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
    lease = _blocking(Client.lease)
    keep_alive = _blocking(Client.keep_alive)
    release = _blocking(Client.release)
    bind = _blocking(Client.bind)
    fact = _blocking(Client.fact)
    progress = _blocking(Client.progress)
    set_progress = _blocking(Client.set_progress, NotTransmitted)
    observe = _blocking(Client.observe, NotTransmitted)
    settle = _blocking(Client.settle, NotTransmitted)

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
        def if_closed(why: str) -> FencepostError:
            error = NotTransmitted(why)
            return unknown(request, error) if wire_of(request).doubts else error

        return self._loop.run(lambda: self._client.execute(request, timeout), if_closed)

    def execute_many(
        self, requests: Iterable[Request], timeout: Duration | None = None
    ) -> builtins.list[Outcome | FencepostError]:
        listed = list(each_of(requests))  # here: a generator may be slow, or use this client
        return self._loop.run(lambda: self._client.execute_many(listed, timeout))

    def transition_many(
        self, transitions: Iterable[Step | Iterable[Step]], timeout: Duration | None = None
    ) -> builtins.list[Outcome | FencepostError]:
        listed = [
            list(each) if isinstance(each, Iterable) else each for each in each_of(transitions)
        ]
        return self._loop.run(lambda: self._client.transition_many(listed, timeout), NotTransmitted)

    def list(self, prefix: str = "") -> BlockingListing[Record]:
        return BlockingListing(self._loop, self._client.list(prefix))

    def facts(self, prefix: str = "") -> BlockingListing[Fact]:
        return BlockingListing(self._loop, self._client.facts(prefix))

    def obligations(
        self, state: ObligationState | None = None, older_than: Duration | None = None
    ) -> builtins.list[ObligationRecord]:
        """A whole list, as awaiting `Client.obligations` gives."""
        return self._loop.run(lambda: self._client.obligations(state, older_than))

    def watch(self, prefix: str = "", after: int | None = None) -> Iterator[Event]:
        return self._loop.iterate(self._client.watch(prefix, after))

    def modify(
        self,
        key: str,
        change: Callable[[bytes | None], bytes | None],
        *,
        owner: str,
        ttl: Duration = 10,
        wait: Duration | None = None,
    ) -> Outcome:
        """`change` runs on a worker thread, so that renewals go on while it does."""

        async def off_the_loop(payload: bytes | None) -> bytes | None:
            return await asyncio.to_thread(change, payload)

        check_function(change, "change")
        return self._loop.run(
            lambda: self._client.modify(key, off_the_loop, owner=owner, ttl=ttl, wait=wait)
        )

    def hold(
        self, key: str, owner: str, ttl: Duration, wait: Duration | None = None
    ) -> AbstractContextManager[BlockingHeld]:
        return self._holding(self._client.hold(key, owner, ttl, wait))

    def keep(self, guard: Guard, ttl: Duration) -> AbstractContextManager[BlockingHeld]:
        return self._holding(self._client.keep(guard, ttl))

    @contextmanager
    def _holding(self, holding: AbstractAsyncContextManager[Held]) -> Iterator[BlockingHeld]:
        held = self._loop.run(holding.__aenter__)
        try:
            yield BlockingHeld(held.guard, BlockingLost(self._loop, held.lost))
        finally:
            if not self._loop.is_closed:
                self._loop.run(lambda: holding.__aexit__(None, None, None))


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
