"""An event loop on a thread of its own, for callers that cannot `await`."""

import asyncio
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, contextmanager, suppress
from typing import TypeVar

from fencepost._process import forks
from fencepost_model.errors import FencepostError, InvalidRequest, Unavailable

Result = TypeVar("Result")
Refusal = Callable[[str], FencepostError]


class LoopThread:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._lock = threading.Lock()
        self._is_closed = False
        self._fork_generation = forks.generation
        self._thread.start()

    @property
    def is_running(self) -> bool:
        """The thread is gone in a forked child, and once the interpreter is exiting."""
        is_inherited = self._fork_generation != forks.generation
        return not (self._is_closed or is_inherited or sys.is_finalizing())

    def run(
        self, start: Callable[[], Awaitable[Result]], if_closed: Refusal = Unavailable
    ) -> Result:
        future = self._submit(start, if_closed)
        try:
            return future.result()
        finally:
            future.cancel()  # if the caller was interrupted

    @contextmanager
    def entered(self, block: AbstractAsyncContextManager[Result]) -> Iterator[Result]:
        """Leaving it goes on even if the caller is interrupted."""
        result = self.run(block.__aenter__)
        try:
            yield result
        finally:
            if self.is_running:
                with suppress(Unavailable):  # another thread has just closed the client
                    self._submit(lambda: block.__aexit__(None, None, None), Unavailable).result()

    def close(self, last: Callable[[], Awaitable[None]]) -> None:
        async def drain() -> None:
            await last()
            if callers := asyncio.all_tasks() - {asyncio.current_task()}:
                await asyncio.wait(callers, timeout=1)  # each is told that the client is closed
            for straggler in callers:
                straggler.cancel()
            await self._loop.shutdown_asyncgens()

        if not self.is_running:
            return
        with self._lock:
            if self._is_closed:
                return
            self._is_closed = True
        asyncio.run_coroutine_threadsafe(drain(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _submit(self, start: Callable[[], Awaitable[Result]], if_closed: Refusal) -> Future[Result]:
        async def call() -> Result:
            return await start()

        if self._fork_generation != forks.generation:
            raise forks.refusal()
        if threading.current_thread() is self._thread:
            raise InvalidRequest("a blocking call cannot be made from the client's own thread")
        with self._lock:
            if not self.is_running:
                raise if_closed("the client is closed")
            return asyncio.run_coroutine_threadsafe(call(), self._loop)
