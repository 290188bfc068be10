"""One cluster with its tenants, and the counts of each phase that is played on it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Self

from rich.console import Console

import fencepost as fp
from fencepost import admin
from fencepost_bench.background import in_a_process
from fencepost_bench.report import Counts
from fencepost_bench.runs.neighbours import quiet
from fencepost_bench.runs.neighbours.quiet import Quiet
from fencepost_testing.harness.processes import Cluster

PATIENCE_S = 60


class Stage:
    client: fp.Client
    """The noisy tenant's."""
    operator: admin.Admin

    def __init__(self, cluster: Cluster, phases: Counts, scale: float) -> None:
        self.cluster, self._phases, self._scale = cluster, phases, scale
        self.quiet_file = cluster.issue("quiet", tenant="quiet")

    def scaled(self, full: float, least: float) -> int:
        return round(max(full * self._scale, least))

    @asynccontextmanager
    async def set(self) -> AsyncIterator[Self]:
        """The quiet tenant has a process of its own, so that it does not wait for the driver."""
        async with (
            fp.connect(self.cluster.client_file, timeout=PATIENCE_S) as self.client,
            admin.connect(self.cluster.admin_file) as self.operator,
        ):
            with in_a_process(quiet.connected, self.quiet_file) as self._quiet:
                yield self

    @asynccontextmanager
    async def phase(self, name: str) -> AsyncIterator[Counts]:
        """The block adds its own counts to what the quiet tenant saw."""
        Console(stderr=True).print(f"Beside a quiet tenant: {name}")
        term, counts = await self.cluster.term(), Counts()
        await self._quiet.call(Quiet.begin)
        yield counts
        counts |= await self._quiet.call(Quiet.end)
        counts["elections"] = await self.cluster.term() - term
        self._phases[name] = counts
