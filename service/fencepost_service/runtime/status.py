"""What a voter says about itself."""

import shutil
import time
from collections import deque

from fencepost_model import facts
from fencepost_model.identity import Identity, Role
from fencepost_proto.admin_pb2 import StatusRequest, VoterStatus
from fencepost_service.core.replica import Replica
from fencepost_service.rpc.lanes import Lanes
from fencepost_service.rpc.tls import RpcContext, Tls
from fencepost_service.runtime import probes
from fencepost_service.runtime.stopping import Stopping
from fencepost_service.runtime.transfers import Transfers
from fencepost_storage import room
from fencepost_storage.folder import Folder

RATE_SAMPLES = 60


class Reporter:
    def __init__(
        self,
        tls: Tls,
        folder: Folder,
        replica: Replica,
        lanes: Lanes,
        transfers: Transfers,
        stopping: Stopping,
    ) -> None:
        self._tls, self._folder, self._replica = tls, folder, replica
        self._lanes, self._transfers, self._stopping = lanes, transfers, stopping
        self._samples: deque[tuple[float, int]] = deque(maxlen=RATE_SAMPLES)
        self.sample()

    def sample(self) -> None:
        self._samples.append((time.monotonic(), self._replica.head.lifecycle.ever_bound))

    @property
    def is_ready(self) -> bool:
        return self._replica.is_ready and self._transfers.has_checked

    async def serve(
        self, caller: Identity, _request: StatusRequest, _context: RpcContext
    ) -> VoterStatus:
        """It must answer without a quorum, when it cannot know whether the caller is revoked. So
        it then speaks only of itself and the cluster, as its notices and its open pages do.
        """
        status = self.status(only_tenant=None if caller.role is Role.ADMIN else caller.tenant)
        if not self._replica.is_current:
            del status.quotas[:], status.tenant_quotas[:]
        return status

    def status(self, only_tenant: str | None = None) -> VoterStatus:
        head, status = self._replica.head, self._replica.status()
        (then, bound_then), (now, bound_now) = self._samples[0], self._samples[-1]
        status.receipts_per_second = (bound_now - bound_then) / max(now - then, 1)
        status.disk_bytes = self._folder.size_bytes()
        status.disk_free_bytes = shutil.disk_usage(self._folder.path).free
        state_bytes = self._replica.disk.state.size_bytes
        status.snapshot_needs_bytes = room.needed_for_copy(self._folder.path, state_bytes)
        status.certificate_expires = self._tls.expires
        status.certificate_warning = self._tls.warn_from
        status.lane_setups = self._lanes.setups
        status.snapshots_installed = self._transfers.installed
        status.activity = self._activity()
        status.holds_back_stop = self._stopping.is_held_back
        status.probes.extend(probes.run())
        for tenant in sorted({*head.fact_bytes, *head.fact_quotas}):
            if only_tenant in (None, tenant):
                status.quotas.append(facts.quota_of(head, tenant))
        for usage in head.usages:
            if only_tenant in (None, usage.quota.tenant) and usage.quota.is_counted:
                status.tenant_quotas.append(usage.quota)
        return status

    def _activity(self) -> str:
        if self._transfers.fetching:
            return self._transfers.fetching
        if entries := self._replica.entries_behind:
            return f"replaying the log, {entries:,} entries behind"
        return "checking its state" if self._replica.leader and not self.is_ready else ""
