"""Queues: taking a record that is due, and what a queue holds."""

from itertools import chain, islice, takewhile

from fencepost_model import lease_actions, reads, records, sessions, timers
from fencepost_model.limits import PAGE_ROWS
from fencepost_model.paging import page_of
from fencepost_model.store import Context, StepState, key_of
from fencepost_proto.sessions_pb2 import (
    Job,
    Queue,
    QueuePage,
    QueueQuery,
    Record,
    RecordPage,
    TakeRequest,
)
from fencepost_proto.state_pb2 import Session
from fencepost_proto.transitions_pb2 import Step

_QUEUE_ROWS = 8
"""Looking at one more queue costs as much as counting this many records does."""
_NO_STEP = Step()


def is_due(context: Context, session: Session, queue: str) -> bool:
    timer = session.timer
    is_there = timer.queue == queue and records.generation_of(context, session)
    return bool(is_there) and timer.due_us <= context.now_us


def take(context: Context, request: TakeRequest) -> Job:
    """The leader chose the key, and a write may have come in between. Then there is no job."""
    session = context.store.sessions.get(path := context.path(request.key))
    if not (session and is_due(context, session, request.queue)) or reads.obstacle(context, path):
        return Job()
    context.store.head.revision += 1
    state = StepState(_NO_STEP, path, session, request.owner, 0, request.keeper, keeps=True)
    lease_actions.grant(context, state, request.ttl_ms)
    session.is_a_takers = True
    timers.take(context, path, session)
    sessions.save(context, path, session)
    return Job(record=records.live_record(context, path, session), fence=state.fence)


def list_jobs(context: Context, query: QueueQuery) -> RecordPage:
    def show(_place: str, row: timers.Row) -> Record | None:
        return reads.record_of(context, row.key)

    found, resume = page_of(timers.rows_of(context, query.queue, query.after), show)
    return RecordPage(records=found, resume_after=resume, revision=context.store.head.revision)


def list_queues(context: Context, query: QueueQuery) -> QueuePage:
    """A page may end within a queue that has many records due. The next goes on from there."""
    name, _, place = query.after.partition("\0")
    queues, first = context.store.queues, context.path(name)
    unfinished = [(first, counts)] if place and (counts := queues.get(first)) else []
    page, rows_left = QueuePage(), PAGE_ROWS
    for path, counts in chain(unfinished, queues.scan(context.path(""), first)):
        rows = timers.rows_of(context, key_of(path), place if path == first else "")
        due = list(
            takewhile(lambda each: each[1].due_us <= context.now_us, islice(rows, rows_left))
        )
        queue = Queue(name=key_of(path), records=counts.records, taken=counts.taken, due=len(due))
        queue.late_by_ms = (context.now_us - due[0][1].due_us) // 1000 if due else 0
        page.queues.append(queue)
        if len(due) == rows_left:
            page.resume_after = f"{queue.name}\0{due[-1][0]}"
            break
        if (rows_left := rows_left - len(due) - _QUEUE_ROWS) <= 0:
            page.resume_after = queue.name
            break
    return page
