"""What a client may do after `fork`, which copies gRPC's state but not its threads."""

import gc
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar
from weakref import WeakKeyDictionary

from fencepost_model.errors import InvalidRequest

Part = TypeVar("Part")

GRPC_STOP_S = 1.0
"""How long the first fork after a client's close waits for gRPC's threads to end."""

generation = 0
"""How many forks lie between this process and the one that imported fencepost."""

_grpc_may_run = _may_wait_for_grpc = _has_inherited_grpc = False
_open_parts: WeakKeyDictionary[object, Callable[..., None]] = WeakKeyDictionary()
_inherited_parts: list[object] = []


def refusal() -> InvalidRequest:
    return InvalidRequest(
        "this process is a fork of one that was using gRPC, which cannot work in it; connect"
        " only after the fork (under gunicorn, in `post_fork` or without --preload), or give"
        " multiprocessing the 'spawn' or 'forkserver' start method"
    )


def before_connecting() -> None:
    global _grpc_may_run, _may_wait_for_grpc
    if _has_inherited_grpc:
        raise refusal()
    # gRPC's own fork handlers crash children that never use it. It reads this at its first use.
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    _grpc_may_run = _may_wait_for_grpc = True


def opened(part: Part, in_child: Callable[[Part], None] = lambda _: None) -> None:
    """Until `closed`, a forked child calls `in_child` on its copy, and never frees it."""
    _open_parts[part] = in_child


def closed(part: object) -> None:
    _open_parts.pop(part, None)


def _before_fork() -> None:
    """gRPC stops a moment after its last channel is freed. A child can then start it afresh."""
    global _grpc_may_run, _may_wait_for_grpc
    if _open_parts or not _grpc_may_run:
        return
    if _may_wait_for_grpc:
        _may_wait_for_grpc, give_up_at = False, time.monotonic() + GRPC_STOP_S
        gc.collect()
        while _grpc_has_threads() and time.monotonic() < give_up_at:
            time.sleep(0.005)
    _grpc_may_run = _grpc_has_threads()


def _grpc_has_threads() -> bool:
    for thread in Path("/proc/self/task").glob("*"):
        with suppress(OSError):  # it has just ended
            if (thread / "comm").read_text().startswith(("grpc", "event_engine", "lifeguard")):
                return True
    return False


def _after_fork_in_child() -> None:
    global generation, _has_inherited_grpc
    generation += 1
    _has_inherited_grpc = _grpc_may_run
    for part, in_child in list(_open_parts.items()):
        in_child(part)
        _inherited_parts.append(part)  # freeing a channel would wait for gRPC's threads
    _open_parts.clear()


if hasattr(os, "register_at_fork"):  # a system without `fork` has nothing to fear
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork_in_child)
