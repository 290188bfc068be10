"""Noticing gevent and eventlet, under which gRPC's poller would block every other green thread."""

import sys

from fencepost_model.errors import InvalidRequest


def refuse_if_patched() -> None:
    """Neither library is imported here: one that has patched the program is loaded already."""
    gevent, eventlet = sys.modules.get("gevent.monkey"), sys.modules.get("eventlet.patcher")
    if gevent and any(map(gevent.is_module_patched, ("threading", "select"))):
        raise _refusal("gevent")
    if eventlet and eventlet.is_monkey_patched("thread"):
        raise _refusal("eventlet")


def _refusal(library: str) -> InvalidRequest:
    return InvalidRequest(
        f"{library} has patched this program, and gRPC cannot run on green threads; use fencepost"
        " in a process that is not patched (under gunicorn, with `--worker-class gthread`)"
    )
