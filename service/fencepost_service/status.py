"""What a voter says about itself."""

import shutil
import time
from collections import deque

from fencepost_model import facts, lifecycle
from fencepost_model.identity import Role
from fencepost_proto.admin_pb2 import Capabilities, StatusRequest, VoterStatus
from fencepost_service import probes
from fencepost_service.config import name_of
from fencepost_service.lanes import CALLER_ROLES, Lanes
from fencepost_service.replica import Replica
from fencepost_service.tls import RpcContext, Tls
from fencepost_service.transfers import Transfers

RATE_SAMPLES = 60


class Reporter:
    def __init__(self, tls: Tls, replica: Replica, lanes: Lanes, transfers: Transfers) -> None:
        self._tls, self._replica, self._lanes, self._transfers = tls, replica, lanes, transfers
        self._samples: deque[tuple[float, int]] = deque(maxlen=RATE_SAMPLES)
        self.sample()

    def sample(self) -> None:
        self._samples.append((time.monotonic(), self._replica.state.head.lifecycle.ever_bound))

    async def serve(self, _request: StatusRequest, context: RpcContext) -> VoterStatus:
        visitor = await self._tls.admit(context, CALLER_ROLES, self._replica.state.head.revoked)
        identity = visitor.identity
        return self.status(only_tenant=None if identity.role is Role.ADMIN else identity.tenant)

    def status(self, only_tenant: str | None = None) -> VoterStatus:
        replica = self._replica
        head, raft = replica.state.head, replica.raft
        tenants = sorted({*head.fact_bytes, *head.fact_quotas})
        (then, bound_then), (now, bound_now) = self._samples[0], self._samples[-1]
        return VoterStatus(
            name=name_of(raft.me),
            role=raft.role,
            leader=name_of(raft.leader),
            term=replica.log.term,
            applied_index=head.index,
            revision=head.revision,
            lineage=head.lineage,
            membership=raft.members.current,
            history=lifecycle.describe(head),
            receipts_per_second=(bound_now - bound_then) / max(now - then, 1),
            disk_bytes=replica.folder.size_bytes(),
            disk_free_bytes=shutil.disk_usage(replica.folder.path).free,
            certificate_expires=self._tls.expires,
            lane_setups=self._lanes.setups,
            snapshots_installed=self._transfers.installed,
            supported=replica.settings.supported,
            active=Capabilities(formats=[head.format], features=head.features),
            probes=probes.run(),
            quotas=[facts.quota_of(head, name) for name in tenants if only_tenant in (None, name)],
            blocking_obligations=head.blocking_obligations,
        )
