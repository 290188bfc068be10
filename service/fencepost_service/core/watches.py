"""The watches that one voter serves, from what it has applied.

Most of them follow: they are given each event soon after it is applied. One that starts in the
past, or whose caller has stopped reading, catches up from the event log and then follows too. So
the voter holds no events for any of them.

No watch starts or catches up unless the voter is current, since its caller may have been revoked.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from fencepost_model import events
from fencepost_model.errors import fail
from fencepost_model.store import Change
from fencepost_proto import errors_pb2 as errors
from fencepost_proto.lanes_pb2 import SUBSCRIBE, UNSUBSCRIBE
from fencepost_proto.sessions_pb2 import EventPage
from fencepost_service.core.calls import Call, Caller
from fencepost_service.core.cohorts import END_OF_KEY, Cohort, Watcher
from fencepost_service.core.places import Places
from fencepost_storage.state import State

MOST_WATCHES = 131_072
MOST_PER_LANE = 16_384
POLL_S = 1.0
"""How long a poll waits for an event."""

PAUSE_PER_CALLER_S, LONGEST_PAUSE_S = 0.001, 0.1
"""After events went to many callers, the next ones gather: a frame costs far more than an event."""
GATHERED_BYTES = 256 * 1024
"""This many end the pause."""

_VOTER_IS_FULL = fail(
    errors.OVERLOADED,
    f"a voter serves {MOST_WATCHES:,} watches, and a tenant may take half of what the others leave",
).reply()
_LANE_IS_FULL = fail(errors.OVERLOADED, f"a client has at most {MOST_PER_LANE:,} watches").reply()


@dataclass(slots=True)
class _CatchUp:
    """One tenant's watches that are behind. Each pass through the event log serves many."""

    reading: Cohort = field(default_factory=Cohort)
    waiting: dict[Caller, Cohort] = field(default_factory=dict)
    """For the next pass at which their caller has room."""

    def start_pass(self) -> None:
        for caller, cohort in list(self.waiting.items()):
            if not (cohort and caller.is_backlogged):
                self.reading.revision = 0
                for watch in self.waiting.pop(caller):
                    self.reading.add(watch)


class Watches:
    def __init__(self, state: State, is_current: Callable[[], bool]) -> None:
        self._state, self._is_current = state, is_current
        self._places = Places(MOST_WATCHES)
        self._subscriptions: dict[Caller, dict[int, Watcher]] = {}  # by tag
        self._polls: deque[tuple[float, Watcher]] = deque()  # with the time that each is due
        self._catch_ups: dict[str, _CatchUp] = {}  # by tenant, in the order of their turns
        self._following = Cohort(state.head.revision)
        self._gathered: list[Change] = []
        self._publish_at = 0.0
        self._published_bytes = state.head.event_bytes

    @property
    def count(self) -> int:
        return self._places.taken

    @property
    def has_subscriptions(self) -> bool:
        return bool(self._subscriptions)

    def accept(self, call: Call) -> None:
        """A call that starts or ends a subscription, or asks how far the caller's have come."""
        if call.method == SUBSCRIBE:
            self._subscribe(call)
        elif call.method == UNSUBSCRIBE:
            self._unsubscribe(call.caller, call.tag)
            call.reply(b"")
        else:
            call.reply(events.empty_page(self._following.revision))

    def poll(self, call: Call, now: float) -> None:
        if watch := self._start(call, is_poll=True):
            self._polls.append((now + POLL_S, watch))

    def forget(self, caller: Caller) -> None:
        for watch in list(self._subscriptions.get(caller, {}).values()):
            self._end(watch)

    def on_events(self, changes: list[Change]) -> None:
        self._gathered += changes

    def adopt(self, state: State) -> None:
        """Go on from a snapshot. What it has skipped is in its event log."""
        self._publish()
        for watch in self._following:
            self._set_back(watch)
        self._state, self._following = state, Cohort(state.head.revision)
        self._published_bytes = state.head.event_bytes

    def advance(self, now: float) -> bool:
        """True if there is more to do at once."""
        head = self._state.head
        if head.revision > self._following.revision and (
            now >= self._publish_at or head.event_bytes - self._published_bytes >= GATHERED_BYTES
        ):
            self._publish_at = now + min(self._publish() * PAUSE_PER_CALLER_S, LONGEST_PAUSE_S)
        while self._polls and self._polls[0][0] <= now:
            _, poll = self._polls.popleft()
            if poll.cohort is not None:
                self._end(poll)
                poll.reply(events.empty_page(poll.after))
        return bool(self._catch_ups) and self._is_current() and self._give_a_turn()

    def _subscribe(self, call: Call) -> None:
        self._unsubscribe(call.caller, call.tag)
        if len(self._subscriptions.get(call.caller, ())) >= MOST_PER_LANE:
            call.reply(_LANE_IS_FULL)
        elif watch := self._start(call, is_poll=False):
            self._subscriptions.setdefault(call.caller, {})[call.tag] = watch

    def _unsubscribe(self, caller: Caller, tag: int) -> None:
        if watch := self._subscriptions.get(caller, {}).get(tag):
            self._end(watch)

    def _start(self, call: Call, is_poll: bool) -> Watcher | None:
        tenant, request = call.caller.identity.tenant, call.request
        if not self._places.take(tenant):
            call.reply(_VOTER_IS_FULL)
            return None
        prefix = f"{tenant}/{request.prefix}{END_OF_KEY if request.exact else ''}"
        watch = Watcher(call.caller, call.tag, prefix, request.leases, request.after, is_poll)
        if watch.after >= self._following.revision and self._is_current():
            self._follow(watch)
        else:
            self._set_back(watch)
        return watch

    def _follow(self, watch: Watcher) -> None:
        self._following.add(watch)
        self._report(watch)

    def _set_back(self, watch: Watcher) -> None:
        caller = watch.caller
        catch_up = self._catch_ups.setdefault(caller.identity.tenant, _CatchUp())
        catch_up.waiting.setdefault(caller, Cohort()).add(watch)
        self._report(watch)

    def _report(self, watch: Watcher) -> None:
        if not watch.is_poll:
            status = EventPage(revision=watch.after, is_following=watch.cohort is self._following)
            watch.reply(status.SerializeToString())

    def _end(self, watch: Watcher) -> None:
        assert watch.cohort is not None
        watch.cohort.remove(watch)
        self._places.give_back(watch.caller.identity.tenant)
        if not watch.is_poll:
            del self._subscriptions[watch.caller][watch.tag]
            if not self._subscriptions[watch.caller]:
                del self._subscriptions[watch.caller]

    def _publish(self) -> int:
        """Returns how many callers were given events."""
        head, changes, self._gathered = self._state.head, self._gathered, []
        self._published_bytes = head.event_bytes
        return self._move_on(self._following, changes, head.revision)

    def _give_a_turn(self) -> bool:
        """To the next tenant that has watches to catch up, and room. False if there is none."""
        for tenant, catch_up in self._catch_ups.items():
            if not catch_up.reading:
                catch_up.start_pass()
            if catch_up.reading or not catch_up.waiting:
                del self._catch_ups[tenant]
                if catch_up.reading:
                    self._catch_ups[tenant] = catch_up
                    self._read_on(catch_up.reading)
                return True
        return False

    def _read_on(self, cohort: Cohort) -> None:
        cohort.revision = max(cohort.revision, min(watch.after for watch in cohort))
        stretch = events.read_after(self._state, cohort.revision)
        if stretch.after > cohort.revision:
            for watch in cohort:
                if watch.after < stretch.after:
                    self._end(watch)
                    watch.reply(events.gap_after(watch.after, stretch))
        self._move_on(cohort, stretch.changes, stretch.reached)
        if stretch.reached == self._state.head.revision:
            for watch in cohort:
                self._follow(watch)

    def _move_on(self, cohort: Cohort, changes: list[Change], reached: int) -> int:
        """Gives a cohort all its events up to `reached`. Returns how many callers had any."""
        callers = set()
        for watches, found in cohort.match(changes) if cohort else ():
            shared: dict[tuple[bool, int], list[bytes]] = {}
            for watch in watches:
                if watch.caller.is_backlogged:
                    self._set_back(watch)
                    continue
                wanted = watch.leases, max(watch.after, cohort.revision)
                if wanted not in shared:
                    shared[wanted] = events.pages(found, *wanted, reached)
                if pages := shared[wanted]:
                    callers.add(watch.caller)
                    self._give(watch, pages)
        cohort.revision = reached
        return len(callers)

    def _give(self, watch: Watcher, pages: list[bytes]) -> None:
        if watch.is_poll:
            self._end(watch)
            watch.reply(pages[0])
        else:
            for page in pages:
                watch.reply(page)
