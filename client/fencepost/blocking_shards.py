"""A member of a group on the blocking client, whose work runs on threads."""

import asyncio
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass

from fencepost._process.loop_thread import LoopThread
from fencepost.blocking_results import BlockingFlag, BlockingLost
from fencepost.member import Member
from fencepost.shards import MemberStats, Shard
from fencepost.steps import Guard


@dataclass(frozen=True, slots=True)
class BlockingShard:
    """As `Shard`, for the blocking client. Its work returns once `leaving` is set."""

    number: int
    guard: Guard
    lost: BlockingLost
    leaving: BlockingFlag


class BlockingMember:
    """As `Member`, for the blocking client."""

    def __init__(self, loop: LoopThread, member: Member) -> None:
        self._loop, self._member = loop, member

    @property
    def shards(self) -> Mapping[int, BlockingShard]:
        return {n: _blocking(self._loop, shard) for n, shard in self._member.shards.items()}

    def shard_for(self, key: str) -> BlockingShard | None:
        shard = self._member.shard_for(key)
        return _blocking(self._loop, shard) if shard else None

    def stats(self) -> MemberStats:
        return self._member.stats()


async def on_a_thread(
    loop: LoopThread, work: Callable[[BlockingShard], object], shard: Shard
) -> None:
    """A thread cannot be cancelled, so this ends only when that has."""
    result: Future[object] = Future()

    def run() -> None:
        try:
            result.set_result(work(_blocking(loop, shard)))
        except BaseException as error:
            result.set_exception(error)

    threading.Thread(target=run, name=f"shard-{shard.number}", daemon=True).start()
    ending = asyncio.wrap_future(result)
    while not ending.done():
        with suppress(asyncio.CancelledError):
            await asyncio.wait([ending])
    ending.result()


def _blocking(loop: LoopThread, shard: Shard) -> BlockingShard:
    flags = BlockingLost(loop, shard.lost), BlockingFlag(loop, shard.leaving)
    return BlockingShard(shard.number, shard.guard, *flags)
