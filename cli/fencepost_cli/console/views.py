"""What the console's page asks for. Each answer is bounded, however much the cluster holds.

Fences and revisions go as text, since JavaScript rounds large numbers.
"""

import asyncio
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import fencepost as fp
from fencepost import diagnosis
from fencepost.config import Config
from fencepost.groups import MOST_SHARDS, Group, prefix_of
from fencepost.inspection import Inspector
from fencepost.status import cluster_status
from fencepost_cli.sessions import content_of
from fencepost_cli.status import QUORUM_TIMEOUT_S, report_on
from fencepost_cli.story import story_of
from fencepost_cli.terminal import plain, printable, show_bytes

Query = dict[str, str]
View = dict[str, object]

MOST_CHILDREN, MOST_LINES, MOST_QUEUES = 100, 200, 200
SHOWN_BYTES = 16 * 1024
MOST_MIRRORS = 4


class Views:
    def __init__(self, config: Path, tenant: str | None) -> None:
        self._path, self._config, self._tenant = config, Config(config, tenant), tenant
        self._inspectors: dict[str | None, Inspector] = {}  # by tenant
        self._mirrors: dict[tuple[Inspector, str], tuple[fp.Mirror, AsyncExitStack]] = {}
        self._opening = asyncio.Lock()

    async def aclose(self) -> None:
        for _, stack in self._mirrors.values():
            await stack.aclose()
        for inspector in self._inspectors.values():
            await inspector.client.close()

    async def cluster(self, _query: Query) -> View:
        found, can_commit, who = await cluster_status(self._config), False, None
        if found.leader and not found.disagreement:
            with suppress(fp.Unavailable):
                inspector = await self._inspector({})
                can_commit, who = bool(await inspector.client.history()), inspector.identity
        report: View = plain(report_on(found, self._config, can_commit=can_commit))
        return report | {
            "name": self._config.cluster,
            "caller": who and {"name": who.name, "role": who.role, "tenant": who.tenant},
            "why_not": None
            if can_commit
            else found.disagreement or diagnosis.why_it_cannot_commit(found),
            "writes_per_second": found.newest.receipts_per_second if found.newest else 0,
        }

    async def keys(self, query: Query) -> View:
        inspector = await self._in_tenant(query)
        entries, resume_after = await inspector.browse(
            query.get("prefix", ""), query.get("after", "")
        )
        rows = [
            _key(entry.key)
            | {
                "is_folder": entry.is_folder,
                "record": entry.record and _record(entry.record),
                "lease": entry.lease and _lease(entry.lease),
            }
            for entry in entries
        ]
        return {"entries": rows, "resume_after": resume_after}

    async def key(self, query: Query) -> View:
        inspector, key = await self._in_tenant(query), query.get("key", "")
        client, children = inspector.client, list[View]()
        record, lease, waiters = await asyncio.gather(
            client.get(key), client.lease(key), inspector.waiters(key)
        )
        async for child in client.leases(under=key):
            children.append(_key(child.key))
            if len(children) > MOST_CHILDREN:
                break
        return _key(key) | {
            "record": record and _record(record),
            "lease": lease and _lease(lease),
            "children": children[:MOST_CHILDREN],
            "has_more_children": len(children) > MOST_CHILDREN,
            "waiters": [printable(owner) for owner in waiters.owners],
            "waiter_count": waiters.count,
        }

    async def story(self, query: Query) -> View:
        story = await story_of(await self._in_tenant(query), query.get("key", ""))
        lines = [[line.when, printable(line.text)] for line in story.lines[-MOST_LINES:]]
        return {"reach": story.reach, "lines": lines, "count": len(story.lines)}

    async def break_lease(self, query: Query) -> View:
        """Only the lease that the user was asked about."""
        client = (await self._in_tenant(query)).client
        lease = await client.lease(query.get("key", ""))
        if lease is None or str(lease.fence) != query.get("fence"):
            raise fp.InvalidRequest("that lease has ended or changed hands, so nothing was broken")
        return {"was_broken": await client.break_lease(lease.guard)}

    async def shards(self, query: Query) -> View:
        inspector = await self._in_tenant(query)
        folders, _ = await inspector.browse("shards/", "")
        names = [entry.key.split("/")[1] for entry in folders if entry.is_folder]
        if not (name := query.get("group") or next(iter(names), "")):
            return {"groups": []}
        mirror = await self._mirror(inspector, prefix := prefix_of(name))
        group = Group(prefix, mirror.snapshot())
        owners = {number: printable(record.owner) for number, record in group.shards.items()}
        members = {printable(record.owner) for record in group.members.values()}
        return {
            "groups": names,
            "group": name,
            "members": sorted(members | {*owners.values()}),
            "owners": [owners.get(number) for number in range(min(group.count, MOST_SHARDS))],
            "is_current": mirror.is_current,
        }

    async def queues(self, query: Query) -> View:
        found = await (await self._in_tenant(query)).client.queues()
        found.sort(key=lambda queue: -queue.late_by)
        return {"queues": plain(found[:MOST_QUEUES]), "count": len(found)}

    async def _in_tenant(self, query: Query) -> Inspector:
        inspector = await self._inspector(query)
        if not inspector.identity.tenant:
            raise fp.InvalidRequest("an admin has no keys of its own; name a tenant, at the top")
        return inspector

    async def _inspector(self, query: Query) -> Inspector:
        tenant = query.get("tenant") or self._tenant
        if tenant not in self._inspectors:
            client = await fp.connect(self._path, lanes=3, timeout=QUORUM_TIMEOUT_S, tenant=tenant)
            if self._inspectors.setdefault(tenant, Inspector(client)).client is not client:
                await client.close()  # another request was quicker
        return self._inspectors[tenant]

    async def _mirror(self, inspector: Inspector, prefix: str) -> fp.Mirror:
        async with self._opening:
            if (inspector, prefix) not in self._mirrors:
                if len(self._mirrors) == MOST_MIRRORS:
                    await self._mirrors.pop(next(iter(self._mirrors)))[1].aclose()
                stack = AsyncExitStack()
                mirror = await stack.enter_async_context(inspector.client.mirror(prefix))
                self._mirrors[inspector, prefix] = mirror, stack
            return self._mirrors[inspector, prefix][0]


def _key(key: str) -> View:
    return {"key": key, "label": printable(key)}


def _record(record: fp.Record) -> View:
    content = content_of(record)
    return {
        "content": "\n".join(map(printable, show_bytes(content[:SHOWN_BYTES]).split("\n"))),
        "bytes": len(content),
        "is_cut": len(content) > SHOWN_BYTES,
        "generation": record.generation,
        "revision": str(record.revision),
        "owner": printable(record.owner),
        "ephemeral": record.ephemeral,
        "time_left": record.time_left,
        "unique": record.unique,
        "tags": record.tags,
        "due": plain(record.due),
    }


def _lease(lease: fp.Lease) -> View:
    return {
        "owner": printable(lease.owner),
        "fence": str(lease.fence),
        "time_left": lease.time_left,
        "parent": lease.parent and _key(lease.parent),
    }
