"""Deleting all the records under a prefix that nobody holds, a slice at a time."""

from itertools import islice

from fencepost_model import lease_actions, leases, reads, records, sessions
from fencepost_model.store import Context, key_of
from fencepost_proto.sessions_pb2 import Event
from fencepost_proto.state_pb2 import Session
from fencepost_proto.transitions_pb2 import Outcome, RemoveAll

SLICE_ROWS = 256


def remove_all(context: Context, request: RemoveAll) -> Outcome:
    leases.check_free(context, Session())  # in a restore's grace, any key may have a holder
    store, removed = context.store, 0
    found = store.sessions.scan(context.path(request.prefix), context.path(request.after))
    store.head.revision += 1
    work, resume_after = 0, ""
    for path, session in list(islice(found, SLICE_ROWS)):
        work += 1 + 2 * len(session.record.unique) + len(session.record.tags)
        if records.generation_of(context, session) and not reads.obstacle(context, path):
            if session.fence:  # it has ended
                lease_actions.lapse(context, path, session)
            records.drop(context, path, session, Event.DELETE)
            sessions.save(context, path, session)
            removed += 1
        if work >= SLICE_ROWS:
            resume_after = key_of(path)
            break
    return Outcome(revision=store.head.revision, removed=removed, resume_after=resume_after)
