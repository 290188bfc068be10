"""One level of a tenant's keys, as a file manager shows a folder."""

from fencepost_model import leases, records
from fencepost_model.paging import PAGE_BYTES
from fencepost_model.store import Context, key_of
from fencepost_proto.sessions_pb2 import Folder, ListRequest
from fencepost_proto.state_pb2 import Session

ENTRIES = 100
PREVIEW_BYTES = 128
_ROW_BYTES = 256  # so that rows which show nothing end a page too
_LAST_CHARACTER = chr(0x10FFFF)


def browse(context: Context, request: ListRequest) -> Folder:
    """It skips over each folder, so a page costs the same however many keys there are."""
    prefix, after, page = context.path(request.prefix), context.path(request.after), Folder()
    sessions = context.store.sessions
    rows, read_bytes = sessions.scan(prefix, after), 0
    while len(page.entries) < ENTRIES and read_bytes < PAGE_BYTES:
        if (row := next(rows, None)) is None:
            return page
        after, session = row
        if (end := after.find("/", len(prefix))) < 0:
            read_bytes += _ROW_BYTES + _add_key(context, page, after, session)
        else:
            page.entries.add(key=key_of(after[: end + 1]), is_folder=True)
            after = max(after, after[: end + 1] + _LAST_CHARACTER)
            rows = sessions.scan(prefix, after)
    page.resume_after = key_of(after)
    return page


def _add_key(context: Context, page: Folder, path: str, session: Session) -> int:
    """Returns the size of the whole payload, which had to be read."""
    lease, record = leases.describe(context, session), records.live_record(context, path, session)
    size = len(record.payload) if record else 0
    if record:
        record.payload = record.payload[:PREVIEW_BYTES]
    if record or lease.fence:
        page.entries.add(key=key_of(path), record=record, lease=lease if lease.fence else None)
    return size
