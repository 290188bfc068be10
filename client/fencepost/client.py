"""The asyncio client."""

from __future__ import annotations

import asyncio
import builtins
import inspect
import os
import string
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

from fencepost import encoding, facts, request, results
from fencepost._leases.acquirer import Acquirer
from fencepost._leases.renewer import Renewer
from fencepost._leases.taking import Taking
from fencepost._process.shutdown import CLOSING_S
from fencepost._sharing.seat import Seat
from fencepost._sharing.tenure import Work
from fencepost._transport.bulk import Bulk
from fencepost._transport.calls import Room
from fencepost._transport.dispatch import Dispatcher
from fencepost._transport.execution import Executor
from fencepost._transport.journal import Journal
from fencepost._transport.reading import Prefix, RecordReader
from fencepost.arguments import (
    Duration,
    build,
    check_function,
    optional,
    path_of,
    seconds,
    ttl_ms,
    wrong_type,
)
from fencepost.config import Config, Source
from fencepost.encoding import attribute
from fencepost.errors import OutcomeUnknown
from fencepost.facts import Binding, Fact, Obligation, ObligationRecord, ObligationState, Progress
from fencepost.groups import MEMBERS, prefix_of
from fencepost.holding import Held, Lock
from fencepost.jobs import Job, queues_from
from fencepost.listing import Listing, Page
from fencepost.member import Member
from fencepost.mirror import Mirror
from fencepost.request import Request
from fencepost.results import History, Lease, Outcome, Queue, Receipt, Record, Stats
from fencepost.sealing import Keyring, seal_step
from fencepost.shards import Routes, check_count
from fencepost.steps import (
    Acquire,
    Add,
    Create,
    Delete,
    Due,
    Guard,
    Mutation,
    Put,
    Remove,
    Step,
    Update,
    guard_to_wire,
    with_plain_generation,
)
from fencepost.watch import Watch
from fencepost_model.errors import FencepostError, InvalidRequest, Unavailable
from fencepost_model.formats import SEEN_REVISION_FORMAT
from fencepost_model.limits import PAGE_ROWS, SLOTS
from fencepost_proto import facts_pb2, history_pb2, sessions_pb2, transitions_pb2
from fencepost_proto import lanes_pb2 as methods
from fencepost_proto.errors_pb2 import Done

MOST_LANES = 64
BROKEN_POLL_S = 0.1

Change = Callable[[bytes | None], Awaitable[bytes | None] | bytes | None]


@dataclass(frozen=True, slots=True)
class Recovered:
    """A request that the journal held at start, and what has become of it."""

    request: Request
    state: results.ReceiptState
    outcome: Outcome | FencepostError | None


def connect(
    config: Source = None,
    *,
    lanes: int = 4,
    queue: int = 4096,
    timeout: Duration = 10,
    journal: str | os.PathLike[str] | None = None,
    keyring: Keyring | None = None,
    tenant: str | None = None,
) -> Client:
    """A client to use with `async with`, or to `await` and later `close`.

    `config` is a file's path or `Settings`; without it, the environment says. With `tenant`, an
    admin may read that tenant and break its leases.
    """
    if not (isinstance(lanes, int) and 1 <= lanes <= MOST_LANES):
        raise InvalidRequest(f"lanes is 1 to {MOST_LANES}")
    if not (isinstance(queue, int) and queue >= 1):
        raise InvalidRequest("queue is 1 or more")
    if not isinstance(keyring, Keyring | None):
        raise InvalidRequest(f"keyring is a Keyring, not a {type(keyring).__name__}")
    journal_path = None if journal is None else path_of(journal, "journal")
    settings = Config(config, tenant)
    dispatcher = Dispatcher(settings, lanes, queue, seconds(timeout, "timeout"))
    return Client(dispatcher, journal_path, keyring)


class Client:
    """The asyncio client. It belongs to one event loop, whose tasks may all share it."""

    def __init__(
        self, dispatcher: Dispatcher, journal: Path | None, keyring: Keyring | None
    ) -> None:
        self.recovered: list[Recovered] = []
        """The requests that the journal held at start, and what has become of each."""
        self._dispatcher = dispatcher
        self._journal_path, self._keyring = journal, keyring
        self._ask = dispatcher.ask
        self._renewer = Renewer(dispatcher)
        self._executor = Executor(dispatcher, self._renewer)
        self._acquirer = Acquirer(dispatcher, self._renewer, self.prepare)
        self._holders: dict[Held | Member, asyncio.Task[Any] | None] = {}
        self._reader = RecordReader(dispatcher, keyring)

    async def __aenter__(self) -> Self:
        if self._dispatcher.is_open:
            self._dispatcher.home.check_caller()
            return self
        try:
            await self._dispatcher.open()
            if self._journal_path:
                await self._recover(Journal(self._journal_path, self._dispatcher.pool.identity))
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure:
            self.recovered = []  # they may not have been seen to, so the journal keeps them
        await self.close()

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def close(self) -> None:
        """Disconnect. Releases that have begun get a moment to finish; other leases run out."""
        if self._dispatcher.home.is_inherited:
            return  # the lanes and the journal are the parent process's
        self._dispatcher.home.check_caller()
        try:
            await self._let_cancelled_holders_leave()
        finally:
            self._renewer.close()
            await self._dispatcher.close()
            for recovered in self.recovered:  # kept until now, in case we crashed again
                self._executor.settled(recovered.request)
            await self._executor.close()

    @property
    def ready(self) -> bool:
        """Whether a lane is open to a leader that serves."""
        return self._dispatcher.is_ready

    @property
    def cancelled(self) -> builtins.list[Request]:
        """The latest requests whose callers were cancelled. `void` says what became of each."""
        return list(self._executor.cancelled)

    def stats(self) -> Stats:
        """Counts of this client's lanes, calls and retries."""
        return self._dispatcher.stats()

    # Transitions

    def prepare(self, *steps: Step, version: int = 2) -> Request:
        """Make steps into a request with an ID of its own. Nothing is sent."""
        if version not in (1, 2):
            raise InvalidRequest("the version is 1 or 2")
        encoding.check_sizes(steps)
        if version == 1 or self._dispatcher.pool.format < SEEN_REVISION_FORMAT:
            steps = tuple(map(with_plain_generation, steps))
        if keyring := self._keyring:
            tenant = self._dispatcher.pool.identity.tenant
            steps = tuple(seal_step(keyring, tenant, step) for step in steps)
        epoch = self._executor.epoch if version == 2 else None
        return request.prepare(encoding.encode(steps), steps, epoch)

    async def execute(self, request: Request, timeout: Duration | None = None) -> Outcome:
        """Run a request, or get its first outcome. Retries keep its ID."""
        deadline = self._dispatcher.deadline(timeout)
        outcome = await self._executor.execute(request, deadline, Room.SHARED)
        return results.outcome_from_wire(request, outcome)

    async def transition(self, *steps: Step, timeout: Duration | None = None) -> Outcome:
        """Prepare and execute, through any rotation of epochs."""
        prepared, deadline = self.prepare(*steps), self._dispatcher.deadline(timeout)
        outcome = await self._executor.execute(prepared, deadline, Room.SHARED, may_renumber=True)
        return results.outcome_from_wire(prepared, outcome)

    async def execute_many(
        self, requests: Iterable[Request], timeout: Duration | None = None
    ) -> builtins.list[Outcome | FencepostError]:
        """Execute requests, for an outcome or an error each. A timeout runs from admission."""

        def checked(each: Request) -> Request:
            request.wire_of(each)
            return each

        return await Bulk(self._executor, checked, timeout, may_renumber=False).run(requests)

    async def transition_many(
        self, transitions: Iterable[Step | Iterable[Step]], timeout: Duration | None = None
    ) -> builtins.list[Outcome | FencepostError]:
        """As `execute_many`, for transitions: each is a step or a sequence of steps."""

        def prepare(steps: Step | Iterable[Step]) -> Request:
            return self.prepare(*steps) if isinstance(steps, Iterable) else self.prepare(steps)

        return await Bulk(self._executor, prepare, timeout, may_renumber=True).run(transitions)

    async def status(self, request: Request, timeout: Duration | None = None) -> Receipt:
        """What became of a request. NOT_FOUND is no proof: it may still be on its way."""
        return await self._receipt(methods.GET_RECEIPT, request, timeout)

    async def void(self, request: Request, timeout: Duration | None = None) -> Receipt:
        """Bar a request from running, if it could run now, and say what became of it.

        Only `never_ran` proves that it did not run and never will. A RETIRED request may have
        run, and one whose epoch has not opened is not barred.
        """
        receipt = await self._receipt(methods.VOID, request, timeout)
        if receipt.never_ran or receipt.state is results.ReceiptState.RECORDED:
            self._executor.settled(request)
        elif journal := self._executor.journal:
            journal.remove(request)
        return receipt

    async def history(self, timeout: Duration | None = None) -> History:
        """The state and the limits of the cluster's history of receipts."""
        query = history_pb2.HistoryRequest()
        reply = await self._ask(methods.GET_HISTORY, query, history_pb2.History, timeout)
        return results.history_from_wire(reply)

    # Records

    async def get(self, key: str, timeout: Duration | None = None) -> Record | None:
        """The key's record, or None if it has none."""
        query = build(sessions_pb2.Key, key=key)
        reply = await self._ask(methods.GET_RECORD, query, sessions_pb2.RecordReply, timeout)
        return self._reader.record(reply.record) if reply.HasField("record") else None

    async def put(
        self,
        key: str,
        payload: bytes,
        if_revision: int | None = None,
        ttl: Duration | None = None,
        timeout: Duration | None = None,
    ) -> Outcome:
        """Create or replace the record of a key that nobody holds, exactly once."""
        return await self.transition(
            Step(key, None, Put(payload, if_revision, ttl)), timeout=timeout
        )

    async def delete(
        self, key: str, if_revision: int | None = None, timeout: Duration | None = None
    ) -> Outcome:
        """Delete the record, if there is one, of a key that nobody holds, exactly once."""
        return await self.transition(Step(key, None, Remove(if_revision)), timeout=timeout)

    async def delete_all(self, prefix: str, timeout: Duration | None = None) -> int:
        """Delete the records under a prefix that nobody holds, in slices. Returns how many."""
        removing, total = build(transitions_pb2.RemoveAll, prefix=prefix), 0
        while True:
            outcome = await self._act(timeout, remove_all=removing)
            total, removing.after = total + outcome.removed, outcome.resume_after
            if not outcome.resume_after:
                return total

    async def add(
        self,
        key: str,
        amount: int,
        least: int | None = None,
        most: int | None = None,
        ttl: Duration | None = None,
        timeout: Duration | None = None,
    ) -> int:
        """Change the counter of a key that nobody holds, exactly once. Returns its new value."""
        step = Step(key, None, Add(amount, least, most, ttl))
        return (await self.transition(step, timeout=timeout)).steps[0].value or 0

    async def read(
        self, *keys: str, timeout: Duration | None = None
    ) -> builtins.list[Record | None]:
        """The record of each of up to 1,024 keys, or None, all as of one revision."""
        return await self._reader.read(keys, timeout)

    async def find(self, name: str, value: str, timeout: Duration | None = None) -> Record | None:
        """The record that has this unique value, or None."""
        query = attribute((name, value), "a unique value")
        reply = await self._ask(methods.FIND_RECORD, query, sessions_pb2.RecordReply, timeout)
        return self._reader.record(reply.record) if reply.HasField("record") else None

    def list(
        self,
        prefix: str = "",
        owner: str | None = None,
        *,
        tag: tuple[str, str] | None = None,
        after: str | None = None,
        limit: int | None = None,
        timeout: Duration | None = None,
    ) -> Listing[Record]:
        """Records in order of key: all, one last writer's, or those with a tag.

        It starts after the key `after`. Each page is current when it is read.
        """
        if limit is not None and not (type(limit) is int and limit >= 0):
            raise InvalidRequest("limit is a whole number from 0")
        most = sys.maxsize if limit is None else min(limit, sys.maxsize)

        async def fetch(resume_after: str) -> Page:
            query = _query(prefix, owner, tag, after=after, limit=limit and min(limit, PAGE_ROWS))
            return await self._reader.records_page(query, resume_after, timeout)

        return Listing(fetch, self._reader.record, most)

    async def count(
        self, prefix: str = "", owner: str | None = None, *, tag: tuple[str, str] | None = None
    ) -> int:
        """How many records `list` would give, without sending them."""
        total, query = 0, _query(prefix, owner, tag)
        while True:
            page = await self._ask(methods.COUNT_RECORDS, query, sessions_pb2.CountPage)
            total, query.after = total + page.count, page.resume_after
            if not page.resume_after:
                return total

    def watch(
        self,
        prefix: str = "",
        after: int | None = None,
        leases: bool = False,
        timeout: Duration | None = None,
        exact: bool = False,
    ) -> Watch:
        """Every change after a revision, or from now on, once and in order; or WatchGap.

        With `leases`, it gives LEASE_GRANTED too. With `exact`, the prefix is one whole key. A read
        that waits longer than `timeout` raises TimeoutError, and the watch goes on.
        """
        limit = None if timeout is None else seconds(timeout, "timeout")
        subscription = self._reader.subscription(prefix, after, leases=leases, exact=exact)
        return Watch(subscription, self._reader.event, limit)

    @asynccontextmanager
    async def mirror(self, prefix: str = "") -> AsyncIterator[Mirror]:
        """A mapping of the records under the prefix, which follows them while the block lasts."""
        mirror = Mirror(Prefix(self._reader, prefix))
        await mirror._start()
        try:
            yield mirror
        finally:
            mirror._stop()

    async def modify(
        self,
        key: str,
        change: Change,
        *,
        owner: str,
        ttl: Duration = 10,
        wait: Duration | None = None,
    ) -> Outcome:
        """Hold the key, call `change` once on its payload, and write what that returns.

        None stands for no record, both ways.
        """
        check_function(change, "change")
        async with self.hold(key, owner, ttl, wait) as held:
            record = await self.get(key)
            payload = change(record.payload if record else None)
            if inspect.isawaitable(payload):
                payload = await payload
            return await self.transition(replacing(record, payload, held.guard))

    # Leases

    async def lease(self, key: str, timeout: Duration | None = None) -> Lease | None:
        """The key's live lease, or None if it has none."""
        query = build(sessions_pb2.Key, key=key)
        reply = await self._ask(methods.GET_LEASE, query, sessions_pb2.LeaseReply, timeout)
        return results.lease_from_wire(reply, key) if reply.fence else None

    def leases(
        self, prefix: str = "", owner: str | None = None, under: str | None = None
    ) -> Listing[Lease]:
        """Live leases in order of key. `under` is a parent's key, and gives only its children."""

        async def fetch(after: str) -> Page:
            filters = optional(owner=owner, under=under)
            query = build(sessions_pb2.LeaseQuery, prefix=prefix, after=after, **filters)
            page = await self._ask(methods.LIST_LEASES, query, sessions_pb2.LeasePage)
            return Page(page.leases, page.resume_after or None, page.revision)

        return Listing(fetch, results.lease_from_wire)

    async def keep_alive(
        self, guard: Guard, ttl: Duration, timeout: Duration | None = None
    ) -> Lease:
        """Extend the guard's lease, or raise StaleFence. Safe to repeat; uses no history."""
        renewal = sessions_pb2.KeepAliveRequest(guard=guard_to_wire(guard), ttl_ms=ttl_ms(ttl))
        reply = await self._ask(
            methods.KEEP_ALIVE, renewal, sessions_pb2.LeaseReply, timeout, Room.RESERVED
        )
        return results.lease_from_wire(reply, guard.key)

    async def release(self, guard: Guard, timeout: Duration | None = None) -> bool:
        """End the guard's lease if it still lives. Safe to repeat; uses no history.

        True means that the lease was still held, so nobody else has had the key meanwhile.
        """
        was_kept = isinstance(guard, Guard) and self._renewer.counts_on(guard)
        releasing = self._renewer.release(guard, timeout)
        await asyncio.shield(releasing)
        reply = self._dispatcher.answer_to(releasing, Done)
        may_have_been_us = releasing.in_doubt or not reply.HasField("was_held")
        return reply.was_held or (was_kept and may_have_been_us)

    async def break_lease(self, guard: Guard, timeout: Duration | None = None) -> bool:
        """End another's lease, and wait until its keeper has heard or its time has run out.

        False if that lease had ended already. `timeout` is for each call, not for the wait.
        """
        breaking = self._renewer.release(guard, timeout, breaks=True)
        await asyncio.shield(breaking)
        was_there = self._dispatcher.answer_to(breaking, Done).was_held
        broken = guard, Guard(guard.key, "", guard.fence)
        while (lease := await self.lease(guard.key, timeout)) and lease.guard in broken:
            was_there = True
            await asyncio.sleep(BROKEN_POLL_S)
        return was_there or breaking.in_doubt

    async def acquire(
        self,
        key: str,
        owner: str,
        ttl: Duration,
        wait: Duration | None = None,
        publish: bytes | None = None,
    ) -> Lock:
        """As `hold`, with no block: the lease is kept alive until it is released."""
        held = await self._acquirer.win(key, 0, Acquire(owner, ttl), wait, publish)
        return Lock(held.guard, held.lost, self.release)

    def hold(
        self,
        key: str,
        owner: str,
        ttl: Duration,
        wait: Duration | None = None,
        publish: bytes | None = None,
    ) -> AbstractAsyncContextManager[Held]:
        """Wait in line for the key, keep its lease alive, and release it. LeaseHeld after `wait`.

        `publish` is put as an ephemeral record, in the step that acquires the key.
        """
        win = partial(self._acquirer.win, key, 0, Acquire(owner, ttl), wait, publish)
        return self._holding(win, ttl)

    def hold_slot(
        self,
        prefix: str,
        slots: int,
        owner: str,
        ttl: Duration,
        wait: Duration | None = None,
        publish: bytes | None = None,
    ) -> AbstractAsyncContextManager[Held]:
        """A semaphore: `hold` for one of the keys `prefix + "0"` to `prefix + str(slots - 1)`."""
        if not (type(slots) is int and 1 <= slots <= SLOTS):
            raise InvalidRequest(f"slots is a whole number from 1 to {SLOTS}")
        if isinstance(prefix, str) and prefix.endswith(tuple(string.digits)):
            raise InvalidRequest(
                "a prefix of slots does not end in a digit, or two semaphores could share a key"
                " (`a1` and slot 10 with `a11` and slot 0); end it with `/`"
            )
        win = partial(self._acquirer.win, prefix, slots, Acquire(owner, ttl), wait, publish)
        return self._holding(win, ttl)

    def keep(self, guard: Guard, ttl: Duration) -> AbstractAsyncContextManager[Held]:
        """Keep alive a lease that is already won, and release it at the end, as `hold` does."""
        return self._holding(lambda: self._renewer.keep(guard, ttl_ms(ttl)), ttl)

    # Shards

    @asynccontextmanager
    async def assign(
        self,
        group: str,
        name: str,
        shards: int,
        ttl: Duration,
        publish: bytes = b"",
        work: Work | None = None,
    ) -> AsyncIterator[Member]:
        """Join a group, and hold a fair share of its shards. Leaving hands them to the others.

        `work` runs for each shard that is gained. If it fails, the block raises its error.
        """
        prefix, lease = prefix_of(group), Acquire(name, ttl)
        check_count(shards)
        if work is not None:
            check_function(work, "work")
        self.prepare(Step(f"{prefix}{MEMBERS}{name}", lease, Put(publish)))  # refuses bad input
        await self.read()  # or Unsupported, until the cluster has all that a group needs
        calls = self._renewer, self._acquirer, self.transition, self.void
        seat = Seat(*calls, prefix, name, shards, seconds(ttl, "a TTL"), publish)
        async with self.mirror(prefix) as mirror:
            member = Member(seat, mirror, work)
            self._holders[member] = asyncio.current_task()
            try:
                async with member._belonging(self._dispatcher.timeout):
                    yield member
            finally:
                del self._holders[member]

    @asynccontextmanager
    async def routes(self, group: str) -> AsyncIterator[Routes]:
        """Who has each key's shard in a group, for as long as the block lasts."""
        async with self.mirror(prefix := prefix_of(group)) as mirror:
            yield Routes(mirror, prefix)

    # Queues

    async def enqueue(
        self, queue: str, payload: bytes, after: Duration = 0, timeout: Duration | None = None
    ) -> Outcome:
        """Write a record that is due in the queue. Its new key is `outcome.guard.key`."""
        key, job = f"{queue}/{request.new_nonce().hex()}", Create(payload, due=Due(queue, after))
        return await self.transition(Step(key, None, job), timeout=timeout)

    @asynccontextmanager
    async def take(
        self, queue: str, owner: str, ttl: Duration, wait: Duration | None = None
    ) -> AsyncIterator[Job]:
        """Wait in line for the record that has been due longest, and hold its key.

        It raises TimeoutError after `wait`.
        """
        taking = Taking(self._dispatcher, self._renewer, queue, owner, ttl)
        async with self._holding(partial(taking.win, wait), ttl) as held:
            yield Job(held.guard, held.lost, self._reader.record(taking.record), self.transition)

    async def queues(self, timeout: Duration | None = None) -> builtins.list[Queue]:
        """Each queue that has a record, in order of name."""
        query, parts = sessions_pb2.QueueQuery(), builtins.list[sessions_pb2.Queue]()
        while True:
            page = await self._ask(methods.LIST_QUEUES, query, sessions_pb2.QueuePage, timeout)
            parts += page.queues
            query.after = page.resume_after
            if not page.resume_after:
                return queues_from(parts)

    def jobs(self, queue: str) -> Listing[Record]:
        """A queue's records in the order in which they are due, and then those that are taken."""

        async def fetch(after: str) -> Page:
            query = build(sessions_pb2.QueueQuery, queue=queue, after=after)
            page = await self._ask(methods.LIST_JOBS, query, sessions_pb2.RecordPage)
            return Page(page.records, page.resume_after or None, page.revision)

        return Listing(fetch, self._reader.record)

    # Facts and obligations

    async def bind(
        self,
        name: str,
        content: bytes,
        requires: Mapping[str, bytes] | None = None,
        guard: Guard | None = None,
        timeout: Duration | None = None,
    ) -> Binding:
        """Bind a name for good. With a guard, only that lease's live holder may."""
        try:
            required = sorted(dict(requires or {}).items())
        except (TypeError, ValueError):
            raise wrong_type() from None
        binding = build(
            facts_pb2.BindRequest,
            name=name,
            content=content,
            requires=[build(facts_pb2.Requirement, name=n, digest=d) for n, d in required],
            attempt=request.new_nonce(),
            **optional(guard=None if guard is None else guard_to_wire(guard)),
        )
        reply = await self._ask(methods.BIND, binding, facts_pb2.Binding, timeout)
        return Binding(reply.created, reply.digest)

    async def fact(self, name: str, timeout: Duration | None = None) -> Fact | None:
        """The fact with this name, or None if there is none."""
        query = build(facts_pb2.Name, name=name)
        reply = await self._ask(methods.GET_FACT, query, facts_pb2.FactReply, timeout)
        return facts.fact_from_wire(reply.fact) if reply.HasField("fact") else None

    def facts(self, prefix: str = "") -> Listing[Fact]:
        """The facts whose names start with `prefix`."""

        async def fetch(after: str) -> Page:
            query = build(sessions_pb2.ListRequest, prefix=prefix, after=after)
            page = await self._ask(methods.LIST_FACTS, query, facts_pb2.FactPage)
            return Page(page.facts, page.resume_after or None)

        return Listing(fetch, facts.fact_from_wire)

    async def progress(self, operation: str, timeout: Duration | None = None) -> Progress:
        """An operation's progress, as `set_progress` last wrote it."""
        query = build(facts_pb2.Name, name=operation)
        reply = await self._ask(methods.GET_PROGRESS, query, facts_pb2.Progress, timeout)
        return Progress(reply.value, reply.version)

    async def set_progress(
        self, operation: str, value: bytes, expected_version: int, timeout: Duration | None = None
    ) -> Progress:
        """Replace an operation's progress. StaleVersion unless it is at `expected_version`."""
        action = build(
            transitions_pb2.SetProgress,
            operation=operation,
            value=value,
            expected_version=expected_version,
        )
        return Progress(value, (await self._act(timeout, set_progress=action)).version)

    def obligations(
        self, state: ObligationState | None = None, older_than: Duration | None = None
    ) -> Listing[ObligationRecord]:
        """The obligations: all, or only those in `state` or declared `older_than` ago."""

        async def fetch(after: str) -> Page:
            query = build(
                facts_pb2.ObligationQuery,
                older_than_ms=round(min(seconds(older_than or 0, "older_than"), 1e12) * 1000),
                after=after,
                **optional(state=None if state is None else facts.state_to_wire(state)),
            )
            page = await self._ask(methods.LIST_OBLIGATIONS, query, facts_pb2.ObligationPage)
            found = [facts.record_from_wire(each, page.now_us) for each in page.obligations]
            return Page(found, page.resume_after or None)

        return Listing(fetch)

    async def observe(
        self, obligation: Obligation, evidence: bytes, timeout: Duration | None = None
    ) -> ObligationRecord:
        """Record one look at the outside system for an obligation, with its evidence."""
        action = build(
            transitions_pb2.Observe,
            obligation=facts.obligation_to_wire(obligation),
            evidence=evidence,
        )
        return facts.record_from_wire((await self._act(timeout, observe=action)).obligation)

    async def settle(
        self,
        obligation: Obligation,
        state: ObligationState,
        evidence: bytes,
        successor: Obligation | None = None,
        guard: Guard | None = None,
        timeout: Duration | None = None,
    ) -> ObligationRecord:
        """Settle an obligation. Its holder, with `guard`, may say APPLIED; reconcilers the rest."""
        proof = None if guard is None else guard_to_wire(guard)
        heir = None if successor is None else facts.obligation_to_wire(successor)
        action = build(
            transitions_pb2.Settle,
            obligation=facts.obligation_to_wire(obligation, proof.key if proof else ""),
            state=facts.state_to_wire(state),
            evidence=evidence,
            expected_version=obligation.version if isinstance(obligation, ObligationRecord) else 0,
            **optional(successor=heir, guard=proof),
        )
        return facts.record_from_wire((await self._act(timeout, settle=action)).obligation)

    async def _act(self, timeout: Duration | None, **action: object) -> transitions_pb2.Outcome:
        transition = build(transitions_pb2.Transition, **action)
        prepared = request.prepare(transition, (), self._executor.epoch)
        deadline = self._dispatcher.deadline(timeout)
        return await self._executor.execute(prepared, deadline, Room.SHARED, may_renumber=True)

    async def _receipt(
        self, method: methods.Method, about: Request, timeout: Duration | None
    ) -> Receipt:
        query = transitions_pb2.Request.FromString(request.wire_of(about).data)
        reply = await self._ask(method, query, transitions_pb2.Receipt, timeout)
        return results.receipt_from_wire(about, reply)

    @asynccontextmanager
    async def _holding(
        self, win: Callable[[], Awaitable[Held]], ttl: Duration
    ) -> AsyncIterator[Held]:
        held = await win()
        self._holders[held] = asyncio.current_task()
        try:
            yield held
        finally:
            del self._holders[held]
            patience = min(seconds(ttl, "a TTL"), self._dispatcher.timeout)
            with suppress(FencepostError):  # then it runs out by itself
                if not held.lost._has_ended:
                    await self.release(held.guard, patience)

    async def _let_cancelled_holders_leave(self) -> None:
        """At a program's end, the task that closes is cancelled together with those that hold."""
        holders = set(self._holders.values()) - {asyncio.current_task()}
        if leaving := [task for task in holders if task and task.cancelling()]:
            await asyncio.wait(leaving, timeout=CLOSING_S)

    async def _recover(self, journal: Journal) -> None:
        """Finish what the last process began. Fences reject whatever has since gone stale."""
        self._executor.journal = journal
        unjournalled, recovered = Executor(self._dispatcher, self._renewer), []
        for left in journal.left_over:
            try:
                await unjournalled.execute(left, self._dispatcher.deadline(None), Room.SHARED)
            except OutcomeUnknown as error:
                raise Unavailable(f"the journal could not be settled: {error}") from None
            except FencepostError:
                pass  # the receipt says which
            receipt = await self.status(left)
            recovered.append(Recovered(left, receipt.state, receipt.outcome))
        self.recovered = recovered


def _query(
    prefix: str, owner: str | None, tag: tuple[str, str] | None, **more: object
) -> sessions_pb2.ListRequest:
    filters = optional(owner=owner, tag=None if tag is None else attribute(tag, "a tag"), **more)
    return build(sessions_pb2.ListRequest, prefix=prefix, **filters)


def replacing(record: Record | None, payload: bytes | None, guard: Guard) -> Step:
    """The step that puts a payload in a record's place. None stands for no record."""
    mutation: Mutation | None
    if payload is None:
        mutation = Delete(record.generation) if record else None
    else:
        mutation = Update(payload, record.generation) if record else Create(payload)
    return Step(guard.key, guard, mutation)
