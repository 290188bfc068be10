"""Results that come a page at a time."""

from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from fencepost_model.errors import InvalidRequest

Item = TypeVar("Item")


class Page(NamedTuple, Generic[Item]):
    items: Sequence[Item]
    resume_after: str
    revision: int | None = None


class Listing(Generic[Item]):
    """Use `async for` to go through it, or `await` it for a list."""

    def __init__(self, fetch: Callable[[str], Awaitable[Page[Item]]]) -> None:
        self._fetch = fetch
        self._revision: int | None = None

    @property
    def revision(self) -> int:
        """The first page's. A watch after it misses nothing that the listing lacks.

        Facts and obligations cannot be watched, so their listings have none.
        """
        if self._revision is None:
            raise InvalidRequest("only a listing of records has a revision, once a page is read")
        return self._revision

    async def __aiter__(self) -> AsyncIterator[Item]:
        page = await self._fetch("")
        self._revision = page.revision
        while True:
            for item in page.items:
                yield item
            if not page.resume_after:
                return
            page = await self._fetch(page.resume_after)

    def __await__(self) -> Generator[Any, None, list[Item]]:
        async def collect() -> list[Item]:
            return [item async for item in self]

        return collect().__await__()
