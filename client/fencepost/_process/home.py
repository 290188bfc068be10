"""The process and the event loop that a client belongs to."""

import asyncio

from fencepost._process import forks
from fencepost_model.errors import InvalidRequest


class Home:
    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None  # while the client is open
        self._fork_generation: int | None = None

    @property
    def is_inherited(self) -> bool:
        """Whether the client was opened by the process that this one is a fork of."""
        return self._fork_generation not in (None, forks.generation)

    def enter(self, client: object) -> None:
        forks.before_connecting()
        self._loop, self._fork_generation = asyncio.get_running_loop(), forks.generation
        forks.opened(client)

    def leave(self, client: object) -> None:
        self._loop = None
        forks.closed(client)

    def check_caller(self) -> None:
        """Refuses a call from another process or event loop, which would wait for ever."""
        if self._loop and self._fork_generation != forks.generation:
            raise forks.refusal()
        if self._loop and asyncio.get_running_loop() is not self._loop:
            raise InvalidRequest(
                "the client belongs to the event loop that it connected on; connect on each loop,"
                " or share one from `connect_sync`"
            )
