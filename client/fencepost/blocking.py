"""The client without `await`: the same one, run on a thread of its own."""

from __future__ import annotations

import builtins
import os
import sys
from collections.abc import (
    Awaitable,
    Callable,
    Coroutine,
    Iterable,
    Iterator,
)
from contextlib import AbstractAsyncContextManager, AbstractContextManager, contextmanager
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from fencepost._process.loop_thread import LoopThread, Refusal
from fencepost._transport.execution import unknown
from fencepost.arguments import Duration, check_function, each_of
from fencepost.blocking_results import (
    BlockingHeld,
    BlockingJob,
    BlockingListing,
    BlockingLock,
    BlockingLost,
    BlockingMirror,
    BlockingWatch,
)
from fencepost.blocking_shards import BlockingMember, BlockingShard, on_a_thread
from fencepost.client import Client, Recovered, connect, replacing
from fencepost.config import Source
from fencepost.facts import Fact, ObligationRecord, ObligationState
from fencepost.holding import Held
from fencepost.request import Request, wire_of
from fencepost.results import Lease, Outcome, Record, Stats
from fencepost.sealing import Keyring
from fencepost.shards import Routes
from fencepost.steps import Step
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
    delete_all = _blocking(Client.delete_all, NotTransmitted)
    add = _blocking(Client.add, NotTransmitted)
    enqueue = _blocking(Client.enqueue, NotTransmitted)
    read = _blocking(Client.read)
    find = _blocking(Client.find)
    queues = _blocking(Client.queues)
    count = _blocking(Client.count)
    lease = _blocking(Client.lease)
    keep_alive = _blocking(Client.keep_alive)
    release = _blocking(Client.release)
    break_lease = _blocking(Client.break_lease)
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

    def list(
        self,
        prefix: str = "",
        owner: str | None = None,
        *,
        tag: tuple[str, str] | None = None,
        after: str | None = None,
        limit: int | None = None,
        timeout: Duration | None = None,
    ) -> BlockingListing[Record]:
        listing = self._client.list(
            prefix, owner, tag=tag, after=after, limit=limit, timeout=timeout
        )
        return BlockingListing(self._loop, listing)

    def acquire(
        self,
        key: str,
        owner: str,
        ttl: Duration,
        wait: Duration | None = None,
        publish: bytes | None = None,
    ) -> BlockingLock:
        lock = self._loop.run(lambda: self._client.acquire(key, owner, ttl, wait, publish))
        return BlockingLock(lock.guard, BlockingLost(self._loop, lock.lost), lock)

    def jobs(self, queue: str) -> BlockingListing[Record]:
        return BlockingListing(self._loop, self._client.jobs(queue))

    @contextmanager
    def take(
        self, queue: str, owner: str, ttl: Duration, wait: Duration | None = None
    ) -> Iterator[BlockingJob]:
        with self._loop.entered(self._client.take(queue, owner, ttl, wait)) as job:
            yield BlockingJob(job.guard, BlockingLost(self._loop, job.lost), job.record, job)

    @contextmanager
    def assign(
        self,
        group: str,
        name: str,
        shards: int,
        ttl: Duration,
        publish: bytes = b"",
        work: Callable[[BlockingShard], object] | None = None,
    ) -> Iterator[BlockingMember]:
        """`work` runs on a thread for each shard. If it fails, the member leaves at once."""
        if work is not None:
            check_function(work, "work")
        threaded = None if work is None else partial(on_a_thread, self._loop, work)
        joining = self._client.assign(group, name, shards, ttl, publish, threaded)
        with self._loop.entered(joining) as member:
            yield BlockingMember(self._loop, member)
        member._raise_failure()

    def routes(self, group: str) -> AbstractContextManager[Routes]:
        return self._loop.entered(self._client.routes(group))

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
        exact: bool = False,
    ) -> BlockingWatch:
        return BlockingWatch(self._loop, self._client.watch(prefix, after, leases, timeout, exact))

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
    config: Source = None,
    *,
    lanes: int = 4,
    queue: int = 4096,
    timeout: Duration = 10,
    journal: str | os.PathLike[str] | None = None,
    keyring: Keyring | None = None,
    tenant: str | None = None,
) -> BlockingClient:
    """A connected client, to use with `with` or to `close`."""
    return BlockingClient(
        connect(
            config,
            lanes=lanes,
            queue=queue,
            timeout=timeout,
            journal=journal,
            keyring=keyring,
            tenant=tenant,
        )
    )
