"""The changes under a prefix, one at a time."""

import asyncio
import weakref
from collections.abc import Callable

from fencepost._transport.subscription import Subscription
from fencepost.listing import Cursor
from fencepost.results import Event
from fencepost_proto import sessions_pb2 as pb


class Watch(Cursor[Event]):
    """Use `async for` to read its events. It ends with `aclose`, or when nothing refers to it."""

    def __init__(
        self,
        subscription: Subscription,
        convert: Callable[[pb.Event, bool], Event],
        timeout: float | None,
    ) -> None:
        super().__init__()
        self._subscription, self._convert, self._timeout = subscription, convert, timeout
        self._unsubscribe = weakref.finalize(self, subscription.abandon)

    async def started(self) -> int:
        """Starts the watch, unless a read has. It gives all changes after the revision returned."""
        async with asyncio.timeout(self._timeout):
            return await self._subscription.started()

    def _take(self) -> Event:
        items = self._items
        wire = items.popleft()
        return self._convert(wire, not items or items[0].revision != wire.revision)

    async def _fill(self) -> None:
        if self._timeout is None:  # even a timeout of None costs as much as the event does
            return await self._wait_for_events()
        async with asyncio.timeout(self._timeout):
            return await self._wait_for_events()

    async def _wait_for_events(self) -> None:
        subscription = self._subscription
        while not (self._items or subscription.is_closed):
            if (page := subscription.take_page()) is None:
                await subscription.wait()
            else:
                self._items.extend(page.events[:])

    def _end(self) -> None:
        super()._end()
        self._subscription.close()
