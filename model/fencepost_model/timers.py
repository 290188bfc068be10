"""When records are due: an index for each queue, in order of time, and each queue's counts."""

from collections.abc import Iterator
from typing import NamedTuple

from fencepost_model.store import Context, key_of
from fencepost_proto.state_pb2 import Mark, QueueCounts, Session, Timer

TAKEN = 2**64 - 1
"""In place of a due time, while a taker has the job. It sorts last."""
FIRST_BACK_OFF_US, LONGEST_BACK_OFF_US = 1_000_000, 60_000_000
_NUMBER_LENGTH = 16
_MARK = Mark()


class Row(NamedTuple):
    """Of the index."""

    queue_prefix: str
    due_us: int
    key: str

    @classmethod
    def at(cls, path: str) -> "Row":
        start = path.index("\0") + 1
        due_us = int(path[start : start + _NUMBER_LENGTH], 16)
        return cls(path[:start], due_us, path[start + 2 * _NUMBER_LENGTH :])


def prefix_of(context: Context, queue: str) -> str:
    return f"{context.tenant}/{queue}\0"


def row_path(context: Context, key: str, timer: Timer) -> str:
    return f"{context.tenant}/{timer.queue}\0{timer.due_us:016x}{timer.revision:016x}{key}"


def rows_of(context: Context, queue: str, after: str = "") -> Iterator[tuple[str, Row]]:
    """Each with its place, which is what `after` takes."""
    prefix = prefix_of(context, queue)
    for path, _ in context.store.timers.scan(prefix, prefix + after):
        yield path.removeprefix(prefix), Row.at(path)


def start(context: Context, path: str, session: Session, queue: str, after_ms: int) -> None:
    """In place of any timer that the record had."""
    timer, before = session.timer, session.timer.queue
    if before != queue:
        stop(context, path, session)
        timer = session.timer
        _count(context, queue, records=1)
    _move(context, path, timer, queue, context.now_us + after_ms * 1000)
    timer.attempts = 0


def stop(context: Context, path: str, session: Session) -> None:
    if (timer := session.timer).queue:
        context.store.timers.delete(row_path(context, key_of(path), timer))
        _count(context, timer.queue, records=-1, taken=-(timer.due_us == TAKEN))
        session.ClearField("timer")


def reschedule(context: Context, path: str, session: Session, queue: str, after_ms: int) -> None:
    attempts = session.timer.attempts
    start(context, path, session, queue, after_ms)
    session.timer.attempts = attempts


def take(context: Context, path: str, session: Session) -> None:
    timer = session.timer
    _move(context, path, timer, timer.queue, TAKEN)
    timer.attempts = min(timer.attempts + 1, 2**32 - 1)


def back_off(context: Context, path: str, session: Session) -> None:
    """A taker's lease is ending. If its job is neither done nor reset, that is due again."""
    if (timer := session.timer).due_us == TAKEN:
        pause_us = min(FIRST_BACK_OFF_US << min(timer.attempts - 1, 16), LONGEST_BACK_OFF_US)
        ended_us = min(context.now_us, session.lease_expires_us)
        _move(context, path, timer, timer.queue, ended_us + pause_us)


def _move(context: Context, path: str, timer: Timer, queue: str, due_us: int) -> None:
    key = key_of(path)
    if timer.queue:
        context.store.timers.delete(row_path(context, key, timer))
    if taken := (due_us == TAKEN) - (timer.due_us == TAKEN):
        _count(context, queue, taken=taken)
    timer.queue, timer.due_us, timer.revision = queue, due_us, context.store.head.revision
    context.store.timers.put(row_path(context, key, timer), _MARK)


def _count(context: Context, queue: str, records: int = 0, taken: int = 0) -> None:
    queues, path = context.store.queues, context.path(queue)
    counts = queues.get(path) or QueueCounts()
    counts.records += records
    counts.taken += taken
    if counts.records:
        queues.put(path, counts)
    else:
        queues.delete(path)
