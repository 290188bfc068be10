"""What a voter says about itself."""

import shutil
import time
from collections import deque

from fencepost_model import facts, lifecycle
from fencepost_model.identity import Identity, Role
from fencepost_proto.admin_pb2 import Capabilities, StatusRequest, VoterStatus
from fencepost_service import probes
from fencepost_service.config import name_of
from fencepost_service.lanes import Lanes
from fencepost_service.replica import Replica
from fencepost_service.tls import RpcContext, Tls
from fencepost_service.transfers import Transfers

RATE_SAMPLES = 60


class Reporter:
    def __init__(self, tls: Tls, replica: Replica, lanes: Lanes, transfers: Transfers) -> None:
        self._tls, self._replica, self._lanes, self._transfers = tls, replica, lanes, transfers
        self._samples: deque[tuple[float, int]] = deque(maxlen=RATE_SAMPLES)
        log = replica.log
        self._last_index_at_start = log.last_index
        self._last_term_at_start = log.term_at(log.last_index) or log.term
        self.sample()

    def sample(self) -> None:
        self._samples.append((time.monotonic(), self._replica.state.head.lifecycle.ever_bound))

    def has_replayed(self) -> bool:
        """True once the state holds all that it did before this start.

        That was in the log, and committed, so it also comes before any entry of a later term.
        """
        head = self._replica.state.head
        return head.index >= self._last_index_at_start or head.term > self._last_term_at_start

    async def serve(
        self, caller: Identity, _request: StatusRequest, _context: RpcContext
    ) -> VoterStatus:
        return self.status(only_tenant=None if caller.role is Role.ADMIN else caller.tenant)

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
