"""Results that come a page at a time."""

import sys
from abc import abstractmethod
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterable
from itertools import islice
from typing import Any, Generic, NamedTuple, TypeVar

from fencepost._process.shared_task import SharedTask
from fencepost_model.errors import InvalidRequest

Item = TypeVar("Item")


class Page(NamedTuple):
    items: Iterable[Any]
    """As they came from the voter."""
    resume_after: str | None
    """What to ask for the next page with. None on the last."""
    revision: int | None = None


class Cursor(AsyncGenerator[Item, None]):
    """Goes through pages. Unlike a generator, it goes on after a read that failed or timed out.

    A generator would end there, in silence, as if there were nothing more.
    """

    def __init__(self) -> None:
        self._items: deque[Any] = deque()
        self._has_ended = False

    @property
    def _has_item(self) -> bool:
        return bool(self._items)

    @abstractmethod
    def _take(self) -> Item:
        """The next item, if `_has_item`."""

    @abstractmethod
    async def _fill(self) -> None:
        """Waits until there is an item, or there will be no more."""

    async def __anext__(self) -> Item:
        if not self._items:
            await self._fill()
        if not self._items:
            raise StopAsyncIteration
        return self._take()

    async def asend(self, value: None) -> Item:
        return await anext(self)

    async def athrow(self, error: Any, *_: Any) -> Item:
        """Ends it. `aclose` comes here."""
        self._end()
        raise error

    def _end(self) -> None:
        self._has_ended = True
        self._items.clear()


class _ListingCursor(Cursor[Item]):
    def __init__(
        self, fetch: Callable[[str], Awaitable[Page]], convert: Callable[[Any], Item], limit: int
    ) -> None:
        super().__init__()
        self._fetch, self._convert, self._after, self._left = fetch, convert, "", limit
        self._fetching = SharedTask()

    def _take(self) -> Item:
        return self._convert(self._items.popleft())

    async def _fill(self) -> None:
        while not (self._items or self._has_ended):
            await self._fetching.join(self._fetch_page)

    def _end(self) -> None:
        super()._end()
        self._fetching.cancel()

    async def _fetch_page(self) -> None:
        page = await self._fetch(self._after)
        self._items.extend(islice(page.items, self._left))
        self._left -= len(self._items)
        self._after = page.resume_after or ""
        self._has_ended = page.resume_after is None or not self._left


class Listing(Generic[Item]):
    """Results that come in pages. Use `async for` to go through it, or `await` it for a list."""

    def __init__(
        self,
        fetch: Callable[[str], Awaitable[Page]],
        convert: Callable[[Any], Item] = lambda item: item,
        limit: int = sys.maxsize,
    ) -> None:
        self._fetch, self._convert, self._limit = fetch, convert, limit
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
        return _ListingCursor(self._fetch_and_note_revision, self._convert, self._limit)

    def __await__(self) -> Generator[Any, None, list[Item]]:
        async def collect() -> list[Item]:
            return [item async for item in self]

        return collect().__await__()

    async def _fetch_and_note_revision(self, after: str) -> Page:
        page = await self._fetch(after)
        if not after:
            self._revision = page.revision
        return page
