"""Founding a cluster once, however often the job runs.

A ConfigMap records the founding. No release owns it, so it outlives the volumes, a rollback and an
uninstall. Empty voters beside such a record have lost their data, and are left as they are.
"""

import asyncio

import msgspec

from fencepost import InvalidRequest, Unavailable, admin
from fencepost.config import Config
from fencepost.status import cluster_status
from fencepost_cli.chart.release import Release
from fencepost_cli.terminal import Narrator, say

RETRY_S = 1.0


class Order(msgspec.Struct):
    """The chart's `found` values."""

    again: str = ""
    backup: str = ""
    grace: float | None = None
    gone: list[str] = []
    may_found: bool = True


class Record(msgspec.Struct):
    lineage: int | None = None
    """The cluster's. None until the first founding has been seen."""
    attempt: Order | None = None
    """Written before a founding, so that a job which was cut off knows its own work."""
    done: list[Order] = []
    refused: list[str] = []
    """Words of consent that came while the voters had data. They must not take effect later."""

    def allows(self, order: Order) -> bool:
        is_consent = self._is_new(order.again) and order.again not in self.refused
        return self.lineage is None or is_consent

    def has_done(self, order: Order) -> bool:
        is_restored = order.backup in ("", *(each.backup for each in self.done))
        return is_restored and not self._is_new(order.again)

    def note(self, lineage: int) -> None:
        if self.attempt:
            self.done.append(self.attempt)
        self.lineage, self.attempt = lineage, None

    def _is_new(self, again: str) -> bool:
        return again not in ("", *(each.again for each in self.done))


async def found_once(release: Release, order: Order) -> None:
    """Waits for as long as it takes. Raises InvalidRequest if the order cannot be carried out."""
    narrator = Narrator()
    while True:
        try:
            if await _is_done(release, order):
                break
        except Unavailable as error:
            narrator.say(f"Waiting: {error}")
        await asyncio.sleep(RETRY_S)
    say("The cluster is founded.")


async def _is_done(release: Release, order: Order) -> bool:
    """Takes the next step, if there is one."""
    name, voters = f"{release.name}-founded", await release.stateful_set()
    stored = await release.api.get("configmaps", name) or {"metadata": {"name": name}}
    record = msgspec.json.decode(stored.get("data", {}).get("record", "{}"), type=Record)

    async def save() -> None:
        data = {"record": msgspec.json.encode(record).decode()}
        await release.api.save("configmaps", stored | {"data": data})

    found = await cluster_status(Config(release.config))
    if found.disagreement:
        raise Unavailable(found.disagreement)
    if found.newest:
        if record.lineage != found.newest.lineage:
            record.note(found.newest.lineage)
            await save()
            return False
        if not record.has_done(order):
            if record.allows(order):
                record.refused.append(order.again)
                await save()
            raise InvalidRequest(
                "the voters have data, so nothing was founded or restored. To replace it, delete"
                " every voter's claim and then give found.again a new word. To keep it, clear"
                " found.from and found.again"
            )
        return True

    if silent := [voter.problem for voter in found.voters if not voter.is_empty]:
        raise Unavailable("; ".join(silent))
    if not record.allows(order):
        raise InvalidRequest(
            f"every voter is empty, but the ConfigMap {name} says that this cluster was founded"
            " before, so nothing was founded. Bring its volumes back. If they are lost, set"
            " found.again to a word that it has never had, and found.from to a backup"
        )
    if not order.may_found:
        raise Unavailable("every voter is empty, and found.enabled is false")
    if voters["status"].get("updatedReplicas") != voters["spec"]["replicas"]:
        raise Unavailable("some voters still have the settings of an earlier revision")
    record.attempt = order
    await save()
    await admin.found(release.config, order.backup or None, grace=order.grace, gone=order.gone)
    return False
