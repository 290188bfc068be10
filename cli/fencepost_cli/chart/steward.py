"""Bringing the voters to what the StatefulSet asks for, one safe step at a time.

Kubernetes' own rolling update takes a pod while another is down, and knows nothing of members. So
the StatefulSet only makes pods, and the steward decides when one is replaced. It keeps no state.
"""

import asyncio
from dataclasses import dataclass
from http import HTTPStatus

from aiohttp import web

from fencepost import FencepostError, admin
from fencepost.config import Config
from fencepost.status import ClusterStatus, VoterStatus, cluster_status
from fencepost_cli.chart.kubernetes import Object
from fencepost_cli.chart.release import Release
from fencepost_cli.terminal import Narrator

BUSY_S, RESTING_S = 1.0, 5.0
DONE = "Every voter is up to date, and ready."


@dataclass(frozen=True)
class Pod:
    name: str
    stored: Object
    is_outdated: bool
    status: VoterStatus | None
    """None if it is empty, is no member, or does not answer."""
    is_empty: bool

    @property
    def is_ending(self) -> bool:
        return "deletionTimestamp" in self.stored["metadata"]

    @property
    def is_ready(self) -> bool:
        conditions = self.stored["status"].get("conditions", ())
        passes = any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)
        return passes and not self.is_ending

    @property
    def is_down(self) -> bool:
        """By the kubelet's word too, since it may be the steward that is cut off."""
        return self.status is None and not self.is_ready

    @property
    def leads(self) -> bool:
        return bool(self.status and self.status.role == "leader")


class Steward:
    def __init__(self, release: Release) -> None:
        self._release, self._api, self._config = release, release.api, release.config
        self._wanted = list(Config(release.config).voters)
        self._narrator = Narrator()

    async def run(self, port: int) -> None:
        app = web.Application()
        app.router.add_get("/readyz", self._serve_readiness)
        await (runner := web.AppRunner(app, access_log=None)).setup()
        await web.TCPSite(runner, port=port).start()
        while True:
            try:
                self._narrator.say(await self.step())
            except FencepostError as error:
                self._narrator.say(f"Waiting: {error}")
            await asyncio.sleep(RESTING_S if self._narrator.last == DONE else BUSY_S)

    async def step(self) -> str:
        """Changes at most one thing. Returns what it did, or what it waits for."""
        voters = await self._release.stateful_set()
        if voters["spec"]["replicas"] != len(self._wanted):
            return "Waiting: the StatefulSet was scaled by hand. Use the value `voters`."
        found = await cluster_status(Config(self._config))
        pods = await self._pods(voters["status"]["updateRevision"], found)
        is_rolled_for_us = voters["spec"]["updateStrategy"]["type"] != "OnDelete"
        if is_rolled_for_us and any(pod.is_outdated for pod in pods):
            return "Waiting for Kubernetes to replace the voters."
        down = [pod for pod in pods if pod.is_down]
        # While the new revision does not start, an old voter is better left to recover as it is.
        if all(pod.is_outdated or pod.is_empty for pod in down):
            for pod in down:
                if pod.is_outdated and not pod.is_ending:
                    return await self._replace(pod)
        if not found.leader:
            return "Waiting for the cluster to be founded, or to have a leader."
        return (
            await self._delete_a_spent_claim(found)
            or await self._shrink(found)
            or await self._roll(pods, found)
        )

    async def _pods(self, newest: str, found: ClusterStatus) -> list[Pod]:
        statuses, pods = {voter.name: voter.status for voter in found.voters}, []
        empty = {voter.name for voter in found.voters if voter.is_empty}
        for name in self._wanted:
            if stored := await self._api.get("pods", name):
                is_outdated = stored["metadata"]["labels"]["controller-revision-hash"] != newest
                pods.append(Pod(name, stored, is_outdated, statuses.get(name), name in empty))
        return pods

    async def _shrink(self, found: ClusterStatus) -> str:
        surplus = [voter for voter in found.voters if voter.name not in self._wanted]
        # One that has yet to decide could stop just as the voter that it counts on is removed.
        for voter in surplus:
            if voter.status and not voter.status.holds_back_stop:
                return f"Waiting for {voter.name} to be stopped."
        if not surplus:
            return ""
        # No voter that is stopping counts on one that is down, or on the lowest.
        leaving = min(surplus, key=lambda voter: (bool(voter.status), voter.name)).name
        async with admin.connect(self._config) as cluster:
            for member in found.members:
                if member.name == leaving:
                    await cluster.remove_member(member.id)
        return f"Removed {leaving} from the cluster."

    async def _delete_a_spent_claim(self, found: ClusterStatus) -> str:
        """A removed voter's data would keep a later pod of that name from joining."""
        assert found.newest
        in_use = {*self._wanted, *(member.name for member in found.members)}
        for id_ in found.newest.membership.removed:
            name = id_.partition("#")[0]
            if name in in_use or name.rpartition("-")[0] != self._release.name:
                continue
            claim = await self._api.get("persistentvolumeclaims", f"data-{name}")
            if claim and "deletionTimestamp" not in claim["metadata"]:
                async with admin.connect(self._config) as cluster:
                    await cluster.remove_member(id_)  # again, to be sure that it is committed
                await self._api.delete("persistentvolumeclaims", claim)
                return f"Deleting the claim of {name}, which was removed."
        return ""

    async def _roll(self, pods: list[Pod], found: ClusterStatus) -> str:
        voting = {member.name for member in found.members if member.voting}
        well = {pod.name for pod in pods if pod.is_ready and pod.status and pod.name in voting}
        unwell = [name for name in self._wanted if name not in well]
        # The leader goes last, so that the lead moves only once.
        for pod in sorted(pods, key=lambda pod: pod.leads):
            if pod.is_outdated and not pod.is_ending and unwell in ([], [pod.name]):
                return await self._replace(pod)
        return f"Waiting for {', '.join(unwell)} to be ready." if unwell else DONE

    async def _replace(self, pod: Pod) -> str:
        await self._api.delete("pods", pod.stored)
        return f"Replacing {pod.name}, which is outdated."

    async def _serve_readiness(self, _request: web.Request) -> web.Response:
        last = self._narrator.last
        status = HTTPStatus.OK if last == DONE else HTTPStatus.SERVICE_UNAVAILABLE
        return web.Response(status=status, text=last)
