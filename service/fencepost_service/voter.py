"""A running voter: the replica, given a real clock, a network and threads for its disk."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress
from typing import NoReturn

from fencepost_model.errors import Failure
from fencepost_proto.admin_pb2 import LeaderChoice
from fencepost_proto.lanes_pb2 import Notice
from fencepost_proto.peer_pb2 import Frame
from fencepost_service import servers
from fencepost_service.admission import Admission
from fencepost_service.config import VoterConfig, name_of
from fencepost_service.full_history import FullHistoryLog
from fencepost_service.health import Health
from fencepost_service.lanes import Lanes
from fencepost_service.links import Links
from fencepost_service.metrics import Metrics, Sample
from fencepost_service.replica import Replica
from fencepost_service.roster import HANDOVER_S
from fencepost_service.status import Reporter
from fencepost_service.tls import Tls
from fencepost_service.transfers import Transfers
from fencepost_service.unary import Unary

logger = logging.getLogger(__name__)

TICK_S = 0.01
FOLLOWER_TICK_S = 0.04
QUICK_SYNC_S = 0.003
"""While the log syncs faster than this, it does so on the event loop: a thread would cost more."""
REVIEW_S = 0.5
READY_LAG_ENTRIES = 100


class Stopped(Exception):
    """The voter was asked to stop, and has."""


class Voter:
    def __init__(self, config: VoterConfig, tls: Tls, replica: Replica) -> None:
        self._config, self._tls, self._replica = config, tls, replica
        self._tasks = asyncio.TaskGroup()
        self._wake = asyncio.Event()
        self._inbox: list[tuple[str, Frame]] = []
        self._disk = ThreadPoolExecutor(2)  # one for the log, one for the state
        self._is_syncing = False
        self._last_sync_s = 0.0
        self._announced: tuple[object, ...] = ()
        self._metrics = Metrics(tls.cluster, config.name)
        self._health = Health()
        self._admission = Admission(tls, replica)
        self._full_history = FullHistoryLog()
        self._links = Links(config, tls, replica, self._tasks, self._deliver)
        self._lanes = Lanes(tls, replica, self._wake.set)
        self._transfers = Transfers(tls, replica, self._links, self._stop_with)
        self._reporter = Reporter(tls, replica, self._lanes, self._transfers)

    async def run(self, stop: asyncio.Event) -> NoReturn:
        """Raises Stopped, or whatever went wrong. Nothing is acknowledged after a failure."""
        config = self._config
        unary = Unary(self._replica, self._links, self._wake.set)
        clients = servers.for_clients(
            self._admission, self._lanes, unary, self._reporter, self._transfers, self._health
        )
        peers = servers.for_peers(self._links, unary, self._transfers)
        async with AsyncExitStack() as stack:
            stack.enter_context(self._disk)
            if config.metrics:
                stack.enter_context(self._metrics.served_at(config.metrics))
            for server, endpoint in ((peers, config.peers), (clients, config.clients)):
                servers.listen(server, endpoint.listen, self._tls)
                await server.start()
                stack.push_async_callback(server.stop, None)
            logger.info("serving clients on %s", config.clients.listen)
            try:
                async with self._tasks as tasks:
                    for job in (self._drive, self._tick, self._review, self._transfers.catch_up):
                        tasks.create_task(job())
                    await stop.wait()
                    await self._hand_over()
                    raise Stopped
            except ExceptionGroup as failures:
                raise failures.exceptions[0] from None
        raise AssertionError("unreachable")

    async def _drive(self) -> None:
        replica = self._replica
        while True:
            await self._wake.wait()
            self._wake.clear()
            inbox, self._inbox = self._inbox, []
            for peer, frame in inbox:
                for message in frame.messages:
                    replica.raft.receive(peer, message)
            if not replica.raft.office:
                await self._sync_and_send()  # before applying, which the leader is not waiting for
            now = time.monotonic()
            more = replica.advance(now)
            await self._sync_and_send()
            if flush := replica.begin_flush(now):
                self._tasks.create_task(self._flush(*flush))
            self._announce()
            if more:
                self._wake.set()
                await asyncio.sleep(0)

    async def _sync_and_send(self) -> None:
        log = self._replica.log
        await self._send()  # a leader's followers start on an entry while it syncs
        if log.needs_sync and not self._is_syncing:
            self._is_syncing = True
            if self._last_sync_s > QUICK_SYNC_S or not log.sync_only_appends:
                self._tasks.create_task(self._sync_on_thread())
            else:
                self._end_sync(_timed(log.begin_sync()))
                await self._send()

    async def _send(self) -> None:
        if messages := self._replica.raft.take_messages():
            for peer, message in messages:
                self._links.send(peer, message)
            await asyncio.sleep(0)  # the links write now, not after our next piece of work

    async def _sync_on_thread(self) -> None:
        self._end_sync(await self._on_disk(self._replica.log.begin_sync()))
        self._wake.set()

    def _end_sync(self, seconds: float) -> None:
        self._replica.log.end_sync()
        self._is_syncing, self._last_sync_s = False, seconds
        self._metrics.log_sync_seconds.observe(seconds)
        if len(self._replica.raft.members.voters) == 1:
            self._wake.set()  # no follower's answer will come to do it

    async def _flush(self, write: Callable[[], None], wants_digest: bool) -> None:
        await self._on_disk(write)
        self._replica.end_flush()
        if wants_digest:
            self._transfers.start_digest(self._tasks)
        self._wake.set()

    async def _on_disk(self, job: Callable[[], None]) -> float:
        return await asyncio.get_running_loop().run_in_executor(self._disk, _timed, job)

    def _deliver(self, peer: str, frame: Frame) -> None:
        self._inbox.append((peer, frame))
        self._wake.set()

    def _announce(self) -> None:
        replica = self._replica
        raft, epoch = replica.raft, replica.state.head.lifecycle.active.epoch
        news = (raft.leader, replica.is_serving, replica.log.term, epoch, raft.members.index)
        if news == self._announced:
            return
        if news[:1] != self._announced[:1]:
            logger.info("term %d: the leader is %s", news[2], name_of(raft.leader) or "unknown")
        self._announced = news
        members = raft.members.current.members
        self._lanes.announce(
            Notice(
                leader=name_of(raft.leader),
                leading=replica.is_serving,
                term=replica.log.term,
                active_epoch=epoch,
                voters={member.name: member.client_address for member in members},
                lineage=replica.state.head.lineage,
            )
        )

    async def _tick(self) -> None:
        while True:
            self._wake.set()
            await asyncio.sleep(TICK_S if self._replica.desk else FOLLOWER_TICK_S)

    async def _review(self) -> None:
        replica = self._replica
        while True:
            self._tls.reload()
            self._links.review()
            self._lanes.review()
            self._admission.review()
            self._reporter.sample()
            raft = replica.raft
            lag = raft.commit - replica.state.head.index
            is_caught_up = not raft.snapshot_wanted and lag < READY_LAG_ENTRIES
            is_ready = bool(raft.leader) and is_caught_up and replica.state.is_checked
            status, has_replayed = self._reporter.status(), self._reporter.has_replayed()
            self._metrics.publish(Sample(status, len(self._lanes.open), is_ready, has_replayed))
            self._health.set(is_ready)
            if has_replayed:
                self._full_history.review(replica.state.head)
            await asyncio.sleep(REVIEW_S)

    async def _hand_over(self) -> None:
        """Spare the clients an election's wait."""
        raft, desk = self._replica.raft, self._replica.desk
        if desk is None:
            return
        with suppress(Failure, TimeoutError):
            desk.roster.move(LeaderChoice(), time.monotonic())
            async with asyncio.timeout(HANDOVER_S):
                while raft.leader in (raft.me, ""):
                    await asyncio.sleep(TICK_S)

    def _stop_with(self, error: Exception) -> None:
        async def fail() -> None:
            raise error

        self._tasks.create_task(fail())


def _timed(job: Callable[[], None]) -> float:
    began = time.monotonic()
    job()
    return time.monotonic() - began
