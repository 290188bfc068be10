"""A fixed number of lanes, spread over the voters.

Calls use one lane at the leader, because one large frame costs less than several small ones. The
others are there to hear of a new leader, to be warm when it is their turn, and to carry watches.
"""

import asyncio
from contextlib import suppress
from typing import Protocol

import grpc

from fencepost._process import clock
from fencepost._transport.lane import ClientLane
from fencepost.config import Config
from fencepost.config.greeting import find_cluster, is_denial_ours, objection_to
from fencepost_model.errors import PermissionDenied, Unavailable
from fencepost_model.formats import FORMAT
from fencepost_model.identity import Identity
from fencepost_proto.lanes_pb2 import Calls, Notice, Replies

REOPEN_S = 0.1
SHUN_S = 1.0
"""A voter that failed is the last choice for this long."""
SEARCH_S = 0.5
"""Without a leader, a lane moves this often to a voter that has none."""
SETUP_S = (2.0, 6.0, 12.0)
"""The time for a lane to open: longer after each that ran out, as a name lookup may be slow."""
RELOAD_S = 0.5
"""How often a client that is in use reads its certificate's file, to see if it was renewed."""


class Traffic(Protocol):
    def next_frame(self, lane: ClientLane) -> Calls | None: ...
    def on_replies(self, lane: ClientLane, frame: Replies) -> None: ...
    def on_leader(self, lane: ClientLane) -> None: ...
    def on_closed(self, lane: ClientLane) -> None: ...
    def unanswered_bytes(self) -> int: ...
    def keep_ticking(self) -> None: ...


class _Unfit(Exception):
    """What answered on a lane must not be used, for this reason."""


class Pool:
    def __init__(self, config: Config, size: int, traffic: Traffic) -> None:
        self.leading: ClientLane | None = None
        self.active_epoch = 0
        self.format = FORMAT
        """The cluster's, as its last leader said. 0 from voters of release 0.2.0."""
        self.setups = 0
        self.is_searching = True
        """No lane is at the leader of the newest term that we have heard of."""
        self._problem = "no voter has answered"
        self.is_disputed = False
        """Some voter that we hear was restored apart from another."""
        self.denial = ""
        """Why the cluster refuses our certificate, if it does."""
        self.lapse = ""
        """Says that our certificate has expired, while no next one is on the disk."""
        self._config, self._size, self._traffic = config, size, traffic
        self._identity = config.identity
        self._lanes: list[ClientLane] = []
        self._trusted: dict[ClientLane, Notice] = {}
        self._newest: Notice | None = None
        self._tasks: dict[asyncio.Task[None], None] = {}  # as a set, but in order
        self._learned: dict[str, str] = {}
        self._failures: dict[str, tuple[int, float]] = {}
        self._refusals: dict[str, str] = {}
        """By address: why what answers there is unfit, or why it refuses us."""
        self._denied_at: set[str] = set()
        self._lineage = 0
        """Of the latest restore that we have seen. Data from before it is never used again."""
        self._wanted = ""
        self._search_at = self._reload_at = 0.0
        self._setup_s = SETUP_S[0]

    @property
    def identity(self) -> Identity:
        """Who we are to the cluster. For anyone else's certificate, the first lane says so."""
        if self._identity is None:
            raise Unavailable("the client has not connected yet, so it does not know its tenant")
        return self._identity

    @property
    def open_lanes(self) -> list[ClientLane]:
        return [lane for lane in self._lanes if lane.notice]

    @property
    def current_lanes(self) -> list[ClientLane]:
        """Those whose voters would serve a subscription that is up to date."""
        return [lane for lane, notice in self._trusted.items() if notice.is_current]

    @property
    def is_split(self) -> bool:
        """No voter that we hear is trusted, so no election will help."""
        return self.is_disputed and not self._trusted

    @property
    def why_no_leader(self) -> str:
        if self.is_disputed:
            return "the voters belong to different restores; see `fencepost status`"
        return "; ".join(dict.fromkeys([*self._refusals.values(), self._problem]))

    @property
    def _is_misdirected(self) -> bool:
        """Something that cannot be used answers at each of the file's addresses."""
        return not self._trusted and self._refusals.keys() >= set(self._config.voters.values())

    async def open(self, timeout: float) -> None:
        """Returns once every lane is open, and one of them is at the leader."""
        deadline = clock.now() + timeout
        if self._config.cluster is None:
            await find_cluster(self._config, timeout)
        self.keep_open()
        while not (self.leading and len(self.open_lanes) >= self._size):
            if refusal := self.denial or self.lapse:
                raise PermissionDenied(refusal)
            if self.is_split or self._is_misdirected:
                raise Unavailable(self.why_no_leader)
            if clock.now() >= deadline:
                why = self.why_no_leader + ("" if self.setups else self._config.suspicion)
                raise Unavailable(f"no quorum within {timeout:g} s: {why}")
            await asyncio.sleep(clock.POLL_S)

    def keep_open(self) -> None:
        """Starts a task for each lane, and again for any that the program has cancelled."""
        while len(self._tasks) < self._size:
            self._start()

    async def close(self) -> None:
        tasks = list(self._tasks)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def tick(self, *, has_calls: bool, watching: ClientLane | None) -> None:
        awaited = ([self.leading] if self.leading else self.open_lanes) if has_calls else []
        if watching and watching not in awaited:
            awaited.append(watching)
        for lane in awaited:
            lane.expect_word(self._traffic.unanswered_bytes)
        if self.is_searching:
            self._search()
        if clock.now() >= self._reload_at:
            self._reload_at = clock.now() + RELOAD_S
            self._move_to_newest_certificate()

    def _start(self, predecessor: ClientLane | None = None) -> None:
        self._tasks[task := asyncio.create_task(self._run_lanes(predecessor))] = None
        task.add_done_callback(self._tasks.pop)

    def _move_to_newest_certificate(self) -> None:
        """Voters close a lane when its certificate ends, and would close all of ours at once."""
        newest = self._config.newest_certificate()
        if len(self._tasks) == self._size:  # no lane is being replaced
            for lane in self.open_lanes:
                if lane.certificate != newest:
                    self._start(predecessor=lane)

    def _search(self) -> None:
        now, newest = clock.now(), self._newest
        if newest is None or now < self._search_at:
            return
        unvisited = [voter for voter in self._voters() if not self._lanes_at(voter)]
        if unvisited and (newest.leader in unvisited or not newest.leader):
            self._wanted = newest.leader or min(unvisited, key=self._last_failure)
            self._search_at = now + SEARCH_S
            max(self.open_lanes, key=lambda lane: self._lanes_at(lane.voter)).close()

    async def _run_lanes(self, predecessor: ClientLane | None) -> None:
        """A predecessor serves until its successor is open, as the voter may refuse that."""
        # A cancelled task keeps its traceback, whose frames would keep the connection open.
        with suppress(asyncio.CancelledError):
            if predecessor is None or (await self._run_lane(predecessor.voter, predecessor)).notice:
                await self._keep_open()

    async def _keep_open(self) -> None:
        # A gRPC call that fails just as we are cancelled raises its own error instead.
        while (task := asyncio.current_task()) and not task.cancelling():
            voter, self._wanted = self._wanted or self._least_used(), ""
            lane = await self._run_lane(voter)
            count = self._failures.get(voter, (0, 0.0))[0]
            self._failures[voter] = count + (not lane.notice), clock.now()
            if not lane.notice and not self._is_fresh(self._least_used()):
                await asyncio.sleep(REOPEN_S)

    async def _run_lane(self, voter: str, predecessor: ClientLane | None = None) -> ClientLane:
        """Returns the lane once it has ended."""
        address = predecessor.address if predecessor else self._address(voter)
        certificate, setup_s = self._config.newest_certificate(), self._setup_s
        lane = ClientLane(voter, address, certificate, self._traffic.next_frame, self._on_frame)
        lane.replaces = predecessor.task if predecessor else None
        self._lanes.append(lane)
        try:
            async with self._config.channel_to(voter, address) as channel:
                self.lapse = ""
                await lane.run(channel, setup_s, self._config.tenant)
        except grpc.aio.AioRpcError as error:
            self._problem = f"{voter}: {error.details()}"
            if error.code() is grpc.StatusCode.PERMISSION_DENIED and not lane.notice:
                self._note_denial(lane, error.details() or "the certificate is refused")
        except TimeoutError:
            self._problem = f"{voter} does not answer"
            self._setup_s = max(self._setup_s, _longer_than(setup_s))
        except _Unfit as objection:
            self._problem = self._refusals[address] = f"{voter}: {objection}"
        except PermissionDenied as expiry:
            self._problem = self.lapse = str(expiry)
            self.denial = ""  # it may have been of just that
        finally:
            self._lanes.remove(lane)
            self._traffic.on_closed(lane)
            self._choose_leading()
        return lane

    def _note_denial(self, lane: ClientLane, why: str) -> None:
        self._refusals[lane.address] = f"{lane.voter}: {why}"
        self._denied_at.add(lane.address)
        if is_denial_ours(self._config, len(self._denied_at)) and not self.open_lanes:
            self.denial = why

    def _on_frame(self, lane: ClientLane, frame: Replies) -> None:
        if lane.notice is None:
            self._admit(lane, frame)
        elif lane.notice.lineage < self._lineage:
            return  # it is being closed
        self._traffic.on_replies(lane, frame)
        if frame.HasField("notice"):
            lane.notice = frame.notice
            self._choose_leading()
        # Until every lane is open, we may not have heard the voters that have outvoted this one.
        if frame.tags or len(self.open_lanes) >= self._size:
            self._leave_older_lineages()

    def _admit(self, lane: ClientLane, first: Replies) -> None:
        if objection := objection_to(self._config, first.caller.cluster):
            raise _Unfit(objection)
        if first.notice.lineage < self._lineage:
            raise _Unfit("its data is from before a restore that this client has seen")
        if self._config.tenant not in (None, first.caller.tenant):
            raise _Unfit("its release lets nobody look into another tenant")
        self._identity = self._identity or Identity.from_wire(first.caller)
        if first.caller.tenant != self._identity.tenant:
            raise _Unfit("the certificate is now another tenant's; connect again")
        self.setups += 1
        self.denial = ""
        for address in (lane.address, *self._denied_at):
            self._refusals.pop(address, None)
        self._denied_at.clear()
        self._setup_s = _longer_than(clock.now() - lane.began)
        if lane.replaces:
            lane.replaces.cancel()

    def _leave_older_lineages(self) -> None:
        """Only a voter that leads or is current shows that its restore has taken effect."""
        for notice in self._trusted.values():
            if notice.lineage > self._lineage and (notice.leading or notice.is_current):
                self._lineage = notice.lineage
                for lane in self._lanes:
                    if lane.notice and lane.notice.lineage < self._lineage:
                        lane.close()
                self._choose_leading()

    def _choose_leading(self) -> None:
        self._trusted = trusted = self._trusted_notices()
        self._newest = max(trusted.values(), key=_recency, default=None)
        best, term = None, -1
        for lane in sorted(trusted, key=lambda lane: lane is not self.leading):
            if trusted[lane].leading and trusted[lane].term > term:
                best, term = lane, trusted[lane].term
        if newest := self._newest:
            self._learned = {name: newest.voters[name] for name in sorted(newest.voters) if name}
        self.is_searching = newest is None or term < newest.term
        if self.is_searching:
            self._traffic.keep_ticking()
        self.is_disputed = len(trusted) < len(self.open_lanes)
        if best is None and trusted:
            self._problem = "no voter that can be reached has a majority behind it"
        if best:  # a new leader's word replaces the last one's, which may be of another restore
            known = self.active_epoch if best is self.leading else 0
            self.active_epoch = max(known, trusted[best].active_epoch)
            self.format = trusted[best].format
        if best is not self.leading:
            self.leading = best
            if best:
                self._traffic.on_leader(best)

    def _trusted_notices(self) -> dict[ClientLane, Notice]:
        """All but those of voters that were restored apart from another that we hear.

        A cluster that counts that other among its voters has outvoted it, and is still trusted.
        """
        notices = {
            lane: lane.notice
            for lane in self._lanes
            if lane.notice and lane.notice.lineage >= self._lineage
        }
        lineages = {lane.voter: notice.lineage for lane, notice in notices.items()}
        return {
            lane: notice
            for lane, notice in notices.items()
            if all(
                voter in notice.voters or lineage == lineages[lane.voter]
                for voter, lineage in lineages.items()
            )
        }

    def _voters(self) -> list[str]:
        return list(self._config.voters | self._learned)

    def _address(self, voter: str) -> str:
        """The file's address and the cluster's own take turns, since either may be out of date."""
        known = [found[voter] for found in (self._config.voters, self._learned) if voter in found]
        return known[self._failures.get(voter, (0, 0.0))[0] % len(known)] if known else ""

    def _least_used(self) -> str:
        return min(
            self._voters(),
            key=lambda v: (not self._is_fresh(v), self._lanes_at(v), self._last_failure(v)),
        )

    def _lanes_at(self, voter: str) -> int:
        return sum(lane.voter == voter for lane in self._lanes)

    def _last_failure(self, voter: str) -> float:
        return self._failures.get(voter, (0, -SHUN_S))[1]

    def _is_fresh(self, voter: str) -> bool:
        return self._last_failure(voter) <= clock.now() - SHUN_S


def _recency(notice: Notice) -> tuple[int, bool, bool]:
    return notice.term, notice.leading, bool(notice.leader)


def _longer_than(seconds: float) -> float:
    return next((limit for limit in SETUP_S if limit > seconds), SETUP_S[-1])
