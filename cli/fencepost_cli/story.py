"""`fencepost log`: a key's story, in lines that a person can read."""

import asyncio
import math
import time
from dataclasses import dataclass
from typing import Annotated

import typer

import fencepost as fp
from fencepost import EndReason, EventKind
from fencepost.inspection import Inspector, Past
from fencepost_cli.sessions import content_of, doubt_empty_tenant
from fencepost_cli.terminal import (
    AsJson,
    ConfigFile,
    TakesText,
    Tenant,
    Timeout,
    asynchronous,
    duration,
    print_json,
    say,
    say_aside,
    show_bytes,
    show_time,
)
from fencepost_cli.watching import describe_lease

app = typer.Typer()

PREVIEW_BYTES = 48
_ENDS = {
    EndReason.RELEASED: "released by {caller}",
    EndReason.EXPIRED: "it ran out, as it was not renewed in time",
    EndReason.TRANSFERRED: "handed over to the next holder by {caller}",
    EndReason.PARENT_ENDED: "its parent ended",
    EndReason.BROKEN: "broken by {caller}, up to a TTL before its key came free here",
    None: "why is not recorded",
}


@dataclass(frozen=True)
class Line:
    event: fp.Event
    text: str

    @property
    def when(self) -> str:
        return show_time(self.event.time, "milliseconds") if self.event.time else "time unknown"


@dataclass(frozen=True)
class Story:
    reach: str
    """Says how far back it goes."""
    lines: list[Line]
    lease: fp.Lease | None
    """The key's, at the end."""


@app.command(cls=TakesText)
@asynchronous
async def log(
    config: ConfigFile,
    key: str,
    since: Annotated[float | None, duration("Go back only this far.")] = None,
    tenant: Tenant = None,
    timeout: Timeout = 10,
    as_json: AsJson = False,
) -> None:
    """Tell who held and wrote a key, when, and why each lease ended."""
    async with fp.connect(config, timeout=timeout, tenant=tenant) as client:
        story = await story_of(Inspector(client), key)
        await doubt_empty_tenant(client, tenant)
    start = -math.inf if since is None else time.time() - since
    lines = [line for line in story.lines if (line.event.time or 0) >= start]
    if as_json:
        say_aside(story.reach)
        for line in lines:
            print_json(line.event)
        return
    say(story.reach)
    if left_out := len(story.lines) - len(lines):
        say(f"{left_out:,} from before {show_time(start)} are left out.")
    for line in lines:
        say(f"{line.when}  {line.text}")
    state = describe_lease(story.lease) if story.lease else "not leased"
    say(f"Now, at {show_time(time.time())}, it is {state}.")


async def story_of(inspector: Inspector, key: str) -> Story:
    """A child changes hands with its parent, and has no event of that. So the parents' are read."""
    past = await inspector.past(key)
    parents = {event.parent for event in past.events if event.parent}
    if (lease := await inspector.client.lease(key)) and lease.parent:
        parents.add(lease.parent)
    theirs = await asyncio.gather(*(inspector.past(each, only_leases=True) for each in parents))
    events = [event for each in (past, *theirs) for event in each.events]
    has_grant = any(event.kind is EventKind.LEASE_GRANTED for event in past.events)
    teller = _Teller(key, parent=lease.parent if lease and not has_grant else None)
    for event in sorted(events, key=lambda event: event.revision):
        teller.tell(event)
    if lease and not lease.parent:
        teller.left_parent(lease.fence)
    return Story(_reach_of(past), teller.lines, lease)


class _Teller:
    def __init__(self, key: str, parent: str | None) -> None:
        self.lines: list[Line] = []
        self._key, self._parent = key, parent
        self._has_parent_ended = False
        self._granted_at = 0  # the first line of the lease that is being told

    def tell(self, event: fp.Event) -> None:
        text = self._of_key(event) if event.key == self._key else self._of_parent(event)
        if text:
            self.lines.append(Line(event, text))

    def left_parent(self, fence: int) -> None:
        """A broken child leaves its parent with no event. So take back what came after that."""

        def came_after(event: fp.Event) -> bool:
            is_end = event.kind is EventKind.LEASE_ENDED
            return event.key != self._key and (is_end or (event.fence or 0) > fence)

        told = self.lines[self._granted_at :]
        self.lines[self._granted_at :] = [line for line in told if not came_after(line.event)]

    def _of_key(self, event: fp.Event) -> str:
        match event.kind:
            case EventKind.LEASE_GRANTED:
                self._parent, self._has_parent_ended = event.parent, False
                self._granted_at = len(self.lines)
                under = f", as a child of {event.parent}" if event.parent else ""
                return f"{_guard(event)} got the lease{under}{_asked_by(event)}"
            case EventKind.LEASE_ENDED:
                if event.reason is EndReason.BROKEN and event.fence:
                    self.left_parent(event.fence)
                self._parent, self._granted_at = None, len(self.lines)
                if self._has_parent_ended and event.reason is EndReason.PARENT_ENDED:
                    return ""  # it was told then
                return f"{_lease(event)} ended: {_why(event)}"
            case EventKind.PUT:
                return _of_write(event)
            case EventKind.DELETE:
                return f"the record was deleted{_asked_by(event)}"
        return "the record was dropped, as its time or its lease had ended"

    def _of_parent(self, event: fp.Event) -> str:
        if event.key != self._parent or self._has_parent_ended:
            return ""
        if event.kind is EventKind.LEASE_GRANTED:
            heir = f"{_guard(event)} took the lease over, as its parent {event.key} was handed over"
            return heir + _asked_by(event)
        if event.kind is EventKind.LEASE_ENDED and event.reason is not EndReason.TRANSFERRED:
            self._has_parent_ended = True
            ended = f"the lease of {event.owner} ended with its parent {event.key}"
            return f"{ended}. The parent's end: {_why(event)}"
        return ""


def _guard(event: fp.Event) -> str:
    return f"{event.owner} (fence {event.fence})"


def _lease(event: fp.Event) -> str:
    return f"the lease of {_guard(event)}" if event.owner else "the lease"


def _why(end: fp.Event) -> str:
    return _ENDS[end.reason].format(caller=_caller(end))


def _caller(event: fp.Event) -> str:
    return f"the caller '{event.caller}'" if event.caller else "an unknown caller"


def _asked_by(event: fp.Event) -> str:
    return f"; asked for by {_caller(event)}" if event.caller else ""


def _of_write(event: fp.Event) -> str:
    assert event.record
    record, content = event.record, content_of(event.record)
    shown = f'"{show_bytes(content[:PREVIEW_BYTES])}"'
    if len(content) > PREVIEW_BYTES:
        shown += f"... ({len(content):,} bytes)"
    if record.owner:
        return f"{record.owner} (fence {record.fence}) wrote {shown}{_asked_by(event)}"
    return f"{shown} was written without a lease{_asked_by(event)}"


def _reach_of(past: Past) -> str:
    if past.left_out:
        return f"{past.left_out:,} earlier events are left out; `fencepost watch --after` has them."
    if past.gap is None:
        return "No event has been dropped, so this is the key's whole story."
    since = show_time(past.gap.oldest_time) if past.gap.oldest_time else None
    return (
        f"Events are kept from {since or f'revision {past.gap.oldest}'} on; any earlier are gone."
    )
