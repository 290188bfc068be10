"""Work that goes on beside a block of a run: in tasks, or in a process of its own."""

import asyncio
import gc
import multiprocessing
import os
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, Generic, TypeVar

import uvloop

from fencepost_testing.harness.expectations import CheckFailed

Subject = TypeVar("Subject")
Result = TypeVar("Result")
Opener = Callable[..., AbstractAsyncContextManager[Subject]]


@asynccontextmanager
async def in_tasks(*work: Coroutine[Any, Any, None]) -> AsyncIterator[list[asyncio.Task[None]]]:
    """They are cancelled when the block ends, and one that had failed raises its error then."""
    tasks = [asyncio.create_task(each) for each in work]
    try:
        yield tasks
    finally:
        for task in tasks:
            task.cancel()
        for ending in await asyncio.gather(*tasks, return_exceptions=True):
            if isinstance(ending, Exception):
                raise ending


class Remote(Generic[Subject]):
    """An object in another process."""

    def __init__(self, pipe: Connection, process: BaseProcess) -> None:
        self._pipe, self._process = pipe, process

    def kill(self) -> None:
        self._process.kill()

    def freeze(self) -> None:
        assert self._process.pid
        os.kill(self._process.pid, signal.SIGSTOP)

    def thaw(self) -> None:
        assert self._process.pid
        os.kill(self._process.pid, signal.SIGCONT)

    async def call(self, function: Callable[..., Awaitable[Result]], *arguments: object) -> Result:
        """Runs `function(the object, *arguments)` there."""
        self._pipe.send((function, arguments))
        try:
            result: Result = await asyncio.to_thread(self._pipe.recv)
        except EOFError:
            raise CheckFailed(f"a client's process ended in {function.__name__}") from None
        return result


@contextmanager
def in_a_process(opener: Opener[Subject], *arguments: object) -> Iterator[Remote[Subject]]:
    """The process stays inside `opener(*arguments)` until it is killed, as the block ends."""
    spawner = multiprocessing.get_context("spawn")
    ours, theirs = spawner.Pipe()
    process = spawner.Process(target=_serve, args=(theirs, opener, *arguments))
    process.start()
    theirs.close()
    try:
        yield Remote(ours, process)
    finally:
        process.kill()
        process.join()


def _serve(pipe: Connection, opener: Opener[object], *arguments: object) -> None:
    async def answer_calls() -> None:
        async with opener(*arguments) as subject:
            gc.freeze()
            while True:
                function, given = await asyncio.to_thread(pipe.recv)
                pipe.send(await function(subject, *given))

    with suppress(EOFError):  # the driver has gone
        uvloop.run(answer_calls())
