"""Results that come a page at a time: listings, and the events of a watch."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterable
from typing import Any, Generic, NamedTuple, TypeVar

from fencepost_model.errors import InvalidRequest

Item = TypeVar("Item")


class Page(NamedTuple):
    items: Iterable[Any]
    """As they came from the voter."""
    resume_after: Any
    """What to ask for the next page with. None on the last."""
    revision: int | None = None


class Cursor(AsyncGenerator[Item, None]):
    """Goes through pages. Unlike a generator, it goes on after a read that failed or timed out.

    A generator would end there, in silence, as if there were nothing more.
    """

    def __init__(
        self,
        fetch: Callable[[Any], Awaitable[Page]],
        start_after: object,
        convert: Callable[[Any], Item],
        timeout: float | None = None,
    ) -> None:
        self._fetch, self._after, self._convert = fetch, start_after, convert
        self._timeout = timeout
        self._items: deque[Any] = deque()
        self._fetching: asyncio.Task[None] | None = None
        self._has_ended = False

    @property
    def has_item(self) -> bool:
        return bool(self._items)

    def take(self) -> Item:
        """The next item, if `has_item`."""
        return self._convert(self._items.popleft())

    async def fill(self) -> None:
        """Waits until there is an item, or there will be no more."""
        async with asyncio.timeout(self._timeout):
            while not (self._items or self._has_ended):
                if self._fetching is None or self._fetching.done():
                    self._fetching = asyncio.create_task(self._fetch_page())
                    self._fetching.add_done_callback(_dismiss_error)
                # A reader that gives up leaves the fetch running for the next one.
                await asyncio.wait([fetching := self._fetching])
                if not fetching.cancelled():
                    fetching.result()

    async def asend(self, value: None) -> Item:
        if not self._items:
            await self.fill()
        if not self._items:
            raise StopAsyncIteration
        return self.take()

    async def athrow(self, error: Any, *_: Any) -> Item:
        """Ends it. `aclose` comes here."""
        self._has_ended = True
        self._items.clear()
        if self._fetching:
            self._fetching.cancel()
        raise error

    async def _fetch_page(self) -> None:
        page = await self._fetch(self._after)
        self._items.extend(page.items)
        self._after, self._has_ended = page.resume_after, page.resume_after is None


class Listing(Generic[Item]):
    """Results that come in pages. Use `async for` to go through it, or `await` it for a list."""

    def __init__(
        self,
        fetch: Callable[[str], Awaitable[Page]],
        convert: Callable[[Any], Item] = lambda item: item,
    ) -> None:
        self._fetch, self._convert = fetch, convert
        self._revision: int | None = None

    @property
    def revision(self) -> int:
        """The first page's revision. A watch after it misses nothing that the listing lacks.

        Facts and obligations cannot be watched, so their listings have none.
        """
        if self._revision is None:
            raise InvalidRequest(
                "only a listing of records or leases has a revision, once a page is read"
            )
        return self._revision

    def __aiter__(self) -> Cursor[Item]:
        return Cursor(self._fetch_and_note_revision, "", self._convert)

    def __await__(self) -> Generator[Any, None, list[Item]]:
        async def collect() -> list[Item]:
            return [item async for item in self]

        return collect().__await__()

    async def _fetch_and_note_revision(self, after: str) -> Page:
        page = await self._fetch(after)
        if not after:
            self._revision = page.revision
        return page


def _dismiss_error(fetching: asyncio.Task[None]) -> None:
    """If no reader was waiting, asyncio need not log it: the next read fetches again."""
    if not fetching.cancelled():
        fetching.exception()
