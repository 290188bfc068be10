"""An asyncio event loop on simulated time: one client's process, with a clock of its own."""

import asyncio
from collections import deque
from contextlib import contextmanager
from contextvars import copy_context
from unittest import mock

from fencepost import request
from fencepost._process import clock
from fencepost._transport import feed


@contextmanager
def simulated_clocks(random):
    """While this lasts, the client reads the running loop's clock, and its chance is seeded."""

    def now():
        return asyncio.get_running_loop().time()

    with (
        mock.patch.multiple(clock, now=now, lease_now=now),
        mock.patch.object(request, "new_nonce", lambda: random.randbytes(16)),
        mock.patch.object(feed, "choice", random.choice),
    ):
        yield


class Callback:
    """What `call_soon` and `call_later` return. Unlike asyncio's, it lets an exception through."""

    __slots__ = ("arguments", "context", "function")

    def __init__(self, function, arguments, context):
        self.function, self.arguments = function, arguments
        self.context = copy_context() if context is None else context

    def cancel(self):
        self.function = None


class Loop(asyncio.AbstractEventLoop):
    def __init__(self, world, rate):
        self.world, self.rate = world, rate
        self.is_paused = self._is_running = False
        self._offset = world.random.uniform(0, 1e4)
        self._ready = deque()
        self._tasks = []

    def start(self, coroutine):
        """Its failure, which nobody awaits, fails the run."""
        task = self.call(self.create_task, coroutine)
        task.add_done_callback(lambda _: task.cancelled() or task.result())

    def call(self, function, *arguments):
        """Runs a function now, by this loop's clock, even while the process is paused."""
        outer = asyncio._get_running_loop()
        asyncio._set_running_loop(self)
        try:
            return function(*arguments)
        finally:
            asyncio._set_running_loop(outer)

    def pause(self, seconds):
        self.is_paused = True
        self.world.after(seconds, self._resume)

    def kill(self):
        """Lets every task unwind, so that none is left for the garbage collector to complain of."""
        self.is_paused = False
        while running := [task for task in self._tasks if not task.done()]:
            for task in running:
                task.cancel()
            try:
                self._run_ready()
            except Exception:  # a run that has failed may fail again as it unwinds
                self.kill()
                raise
        self.is_paused = True

    def time(self):
        return self._offset + self.world.now * self.rate

    def call_soon(self, function, *arguments, context=None):
        if not (self._ready or self._is_running):
            self.world.after(0, self._run_ready)
        self._ready.append(callback := Callback(function, arguments, context))
        return callback

    def call_later(self, delay, function, *arguments, context=None):
        callback = Callback(function, arguments, context)
        # Never no time at all, or a wait for what rounding has left of a deadline would spin.
        self.world.after(max(delay / self.rate, 1e-6), self._fire, callback)
        return callback

    def call_at(self, when, function, *arguments, context=None):
        return self.call_later(when - self.time(), function, *arguments, context=context)

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, coroutine, **options):
        self._tasks.append(task := asyncio.Task(coroutine, loop=self, **options))
        return task

    def get_debug(self):
        return False

    def call_exception_handler(self, context):
        self.world.unhandled.append(context)

    def _fire(self, callback):
        if callback.function:
            self._ready.append(callback)
            self._run_ready()

    def _resume(self):
        self.is_paused = False
        self._run_ready()

    def _run_ready(self):
        if not self.is_paused:
            self.call(self._drain)

    def _drain(self):
        ready, self._is_running = self._ready, True
        try:
            while ready:
                if (callback := ready.popleft()).function:
                    callback.context.run(callback.function, *callback.arguments)
        finally:
            self._is_running = False
