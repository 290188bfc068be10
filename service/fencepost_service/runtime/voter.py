"""A running voter: the replica, given a real clock, a network and threads for its disk."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress
from typing import NoReturn

from fencepost_proto.peer_pb2 import Frame
from fencepost_service.config import VoterConfig
from fencepost_service.core.census import Census, QueueCensus
from fencepost_service.core.disk import Flush
from fencepost_service.core.replica import Replica
from fencepost_service.rpc.admission import Admission
from fencepost_service.rpc.health import Health
from fencepost_service.rpc.lanes import Lanes
from fencepost_service.rpc.links import Links
from fencepost_service.rpc.tls import Tls
from fencepost_service.rpc.unary import Unary
from fencepost_service.runtime import servers
from fencepost_service.runtime.catch_up_log import CatchUpLog
from fencepost_service.runtime.metrics import Metrics
from fencepost_service.runtime.series import Sample
from fencepost_service.runtime.shortages import ShortageLog
from fencepost_service.runtime.status import Reporter
from fencepost_service.runtime.stopping import Stopping
from fencepost_service.runtime.transfers import Transfers
from fencepost_storage import room
from fencepost_storage.folder import Folder

logger = logging.getLogger(__name__)

TICK_S = 0.01
RESTING_TICK_S = 0.04
"""For a follower, and for a leader that has had no call or change for `REST_AFTER_S`."""
REST_AFTER_S = 0.25
QUICK_SYNC_S = 0.003
"""While the log syncs faster than this, it does so on the event loop: a thread would cost more."""
LONG_WORK_S, BREATH_S, BREATHS = 0.008, 0.001, 4
REVIEW_S = 0.5
CENSUS_SLICE_S, CENSUS_REST_S = 0.025, 5.0


class Stopped(Exception):
    """The voter was asked to stop, and has."""


class Voter:
    def __init__(self, config: VoterConfig, tls: Tls, folder: Folder, replica: Replica) -> None:
        self._config, self._tls, self._folder, self._replica = config, tls, folder, replica
        self._tasks = asyncio.TaskGroup()
        self._wake = asyncio.Event()
        self._inbox: list[tuple[str, Frame]] = []
        self._disk = ThreadPoolExecutor(2)  # one for the log, one for the state
        self._last_sync_s = 0.0
        self._calls = 0
        self._metrics = Metrics(tls.cluster, config.name)
        self._health = Health()
        self._census, self._queue_census = Census(), QueueCensus()
        self._admission = Admission(tls, replica.revocations)
        self._shortages = ShortageLog()
        self._catch_up_log = CatchUpLog()
        self._links = Links(config.settings, tls, replica, self._tasks, self._deliver)
        self._lanes = Lanes(tls, replica, self._metrics.calls, self._on_calls)
        self._transfers = Transfers(tls, folder, replica, self._links, self._stop_with)
        self._stopping = Stopping(replica, self._links, lambda: self._reporter.is_ready)
        self._reporter = Reporter(
            tls, folder, replica, self._lanes, self._transfers, self._stopping
        )
        replica.revocations.on_change = self._review_callers

    async def run(self, stop: asyncio.Event) -> NoReturn:
        """Raises Stopped, or whatever went wrong. Nothing is acknowledged after a failure."""
        config = self._config
        unary = Unary(self._replica, self._links, self._metrics.calls, self._on_calls)
        clients = servers.for_clients(
            self._admission, self._lanes, unary, self._reporter, self._transfers, self._health
        )
        peers = servers.for_peers(
            self._replica, self._links, unary, self._transfers, self._stopping
        )
        async with AsyncExitStack() as stack:
            stack.enter_context(self._disk)
            if config.metrics:
                stack.enter_context(self._metrics.served_at(config.metrics))
            for server, address in ((peers, config.peers_listen), (clients, config.clients_listen)):
                await stack.enter_async_context(servers.running(server, address, self._tls))
            logger.info("serving clients on %s", config.clients_listen)
            try:
                async with self._tasks as tasks:
                    for job in (self._drive, self._tick, self._review):
                        tasks.create_task(job())
                    for census in (self._census, self._queue_census):
                        tasks.create_task(self._take(census))
                    tasks.create_task(self._transfers.catch_up())
                    tasks.create_task(self._transfers.check_rest())
                    await stop.wait()
                    if config.keeps_quorum:
                        await self._stopping.wait_until_spare()
                    await self._hand_over()
                    raise Stopped
            except ExceptionGroup as failures:
                raise failures.exceptions[0] from None
        raise AssertionError("unreachable")

    async def _drive(self) -> None:
        replica, worked_s = self._replica, 0.0
        while True:
            await self._wake.wait()
            self._wake.clear()
            self._read_inbox()
            if replica.leader != replica.id:
                await self._sync_and_send()  # before applying, which the leader is not waiting for
            now = time.monotonic()
            more = replica.advance(now)
            await self._sync_and_send()
            if flush := replica.disk.begin_flush(now):
                self._tasks.create_task(self._flush(flush, replica.head.index))
            self._announce()
            if more:
                self._wake.set()
            worked_s += time.monotonic() - now
            if worked_s >= LONG_WORK_S:
                worked_s = 0.0
                await self._breathe()
            elif more:
                await asyncio.sleep(0)
            else:
                worked_s = 0.0

    def _read_inbox(self) -> None:
        inbox, self._inbox = self._inbox, []
        for peer, frame in inbox:
            for message in frame.messages[:]:
                self._replica.receive(peer, message)

    async def _breathe(self) -> None:
        """Between long pieces of work, reads are confirmed and answered, and the streams drain.

        A message takes several passes of the event loop. If each pass were long, messages would
        come faster than they are read. Short passes need a real sleep now and then too: under an
        unbroken run of them, gRPC's threads can deliver nothing for longer than an election takes.
        """
        for _ in range(BREATHS):
            await asyncio.sleep(BREATH_S)
            self._read_inbox()
            is_awaited = self._replica.serve_reads(time.monotonic())
            await self._sync_and_send()
            if not is_awaited:
                return

    async def _sync_and_send(self) -> None:
        await self._send()  # a leader's followers start on an entry while it syncs
        if sync := self._replica.disk.begin_sync():
            if sync.only_appends and self._last_sync_s <= QUICK_SYNC_S:
                self._end_sync(_timed(sync.write))
                await self._send()
            else:
                self._tasks.create_task(self._sync_on_thread(sync.write))

    async def _send(self) -> None:
        if messages := self._replica.take_messages():
            for peer, message in messages:
                self._links.send(peer, message)
            await asyncio.sleep(0)  # the links write now, not after our next piece of work

    async def _sync_on_thread(self, write: Callable[[], None]) -> None:
        self._end_sync(await self._on_disk(write))
        self._wake.set()

    def _end_sync(self, seconds: float) -> None:
        self._last_sync_s = seconds
        self._metrics.log_sync_seconds.observe(seconds)
        self._replica.disk.end_sync()
        if self._replica.is_sole_voter:  # so no follower's answer will wake it
            self._wake.set()

    async def _flush(self, flush: Flush, index: int) -> None:
        await self._on_disk(flush.write)
        if flush.wants_digest:  # before `end_flush` lets the next flush change the file
            await self._transfers.start_digest(self._tasks, index)
        self._replica.disk.end_flush()
        self._wake.set()

    async def _on_disk(self, job: Callable[[], None]) -> float:
        return await asyncio.get_running_loop().run_in_executor(self._disk, _timed, job)

    def _deliver(self, peer: str, frame: Frame) -> None:
        self._inbox.append((peer, frame))
        self._wake.set()

    def _announce(self) -> None:
        before, notice = self._lanes.notice, self._replica.notice()
        if notice is not before:
            if notice.leader != before.leader:
                logger.info("term %d: the leader is %s", notice.term, notice.leader or "unknown")
            self._lanes.announce(notice)

    def _on_calls(self) -> None:
        self._calls += 1
        self._wake.set()

    async def _tick(self) -> None:
        replica, seen, rest_at = self._replica, (0, 0), 0.0
        while True:
            replica.disk.note_free_bytes(room.spare_bytes(self._folder.path))
            self._wake.set()
            if seen != (seen := (self._calls, replica.head.revision)):
                rest_at = time.monotonic() + REST_AFTER_S
            is_busy = replica.leader == replica.id and time.monotonic() < rest_at
            await asyncio.sleep(TICK_S if is_busy else RESTING_TICK_S)

    async def _review(self) -> None:
        replica = self._replica
        while True:
            self._tls.reload()
            self._links.review()
            self._review_callers()
            self._reporter.sample()
            status, is_ready = self._reporter.status(), self._reporter.is_ready
            sample = Sample(
                status=status,
                is_ready=is_ready,
                has_replayed=replica.has_replayed,
                lanes=len(self._lanes.open),
                watches=replica.watches.count,
                waiters=replica.waiter_count,
                counts=self._census.counts,
                queues=self._queue_census.queues,
            )
            self._metrics.publish(sample)
            self._health.set(is_ready)
            self._catch_up_log.review(status, time.monotonic())
            if replica.has_replayed:
                self._shortages.review(replica.head, status)
            await asyncio.sleep(REVIEW_S)

    def _review_callers(self) -> None:
        self._lanes.review()
        self._admission.review()

    async def _take(self, census: Census | QueueCensus) -> None:
        while True:
            is_done = self._replica.is_ready and census.count_slice(self._replica.disk.state)
            await asyncio.sleep(CENSUS_REST_S if is_done else CENSUS_SLICE_S)

    async def _hand_over(self) -> None:
        """Spare the clients an election's wait."""
        replica = self._replica
        if replica.hand_over(time.monotonic()):
            with suppress(TimeoutError):
                async with asyncio.timeout(self._config.settings.timing.silence_s):
                    while replica.leader in (replica.id, ""):
                        await asyncio.sleep(TICK_S)

    def _stop_with(self, error: Exception) -> None:
        async def fail() -> None:
            raise error

        self._tasks.create_task(fail())


def _timed(job: Callable[[], None]) -> float:
    began = time.monotonic()
    job()
    return time.monotonic() - began
