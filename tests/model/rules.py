"""The rules on a real state database, without a cluster around them."""

from fencepost import encoding
from fencepost_model import cluster, formats, machine, methods, request_id
from fencepost_model.identity import Role
from fencepost_model.store import Context
from fencepost_proto import lanes_pb2
from fencepost_proto.admin_pb2 import AdvanceRequest, Membership
from fencepost_proto.history_pb2 import History, Profile
from fencepost_proto.state_pb2 import Activation, Batch
from fencepost_proto.transitions_pb2 import Outcome, Request
from fencepost_storage import state


class Rules:
    def __init__(self, folder, format_=1, **limits):
        self.path = folder / "state.db"
        state.create(self.path, cluster.founding_head("test", Membership()))
        self.state = state.State(self.path)
        self._nonces = iter(range(1, 10**9))
        defaults = {"epoch_capacity": 1000, "epochs": 2, "reclaim_batch": 2, "retention_ms": 1000}
        self.profile = Profile(**defaults | {"tenant_share": 100} | limits)
        activation = Activation(format=format_, features=formats.FEATURES, profile=self.profile)
        self.apply(lanes_pb2.ACTIVATE, activation)

    def apply(self, method, message, tenant="t", reconciler=False):
        batch = Batch(format=1, tenants=[tenant], reconcilers=[reconciler], methods=[method])
        batch.requests.append(message.SerializeToString())
        self.state.head.index += 1
        replies, changes = machine.apply(self.state, batch)
        self.on_events(changes)
        return replies[0]

    def on_events(self, changes):
        pass

    def read(self, method, message, tenant="t"):
        methods.admit(method, message.SerializeToString(), Role.READER, formats.ALL_FEATURES)
        return machine.answer(Context(self.state, self.state.head.now_us, tenant), method, message)

    def wait(self, seconds):
        machine.apply(self.state, Batch(format=1, elapsed_us=round(seconds * 1e6)))

    def prepare(self, transition, epoch=None):
        """Epoch 0 stands for V1."""
        epoch = self.state.head.lifecycle.active.epoch if epoch is None else epoch
        body, nonce = transition.SerializeToString(), next(self._nonces).to_bytes(16, "little")
        return Request(id=request_id.make(epoch, nonce, body) if epoch else nonce, body=body)

    def request(self, *steps, epoch=None):
        return self.prepare(encoding.encode(steps), epoch)

    def execute(self, prepared, tenant="t"):
        return Outcome.FromString(self.apply(lanes_pb2.EXECUTE, prepared, tenant))

    def run(self, *steps, tenant="t"):
        return self.execute(self.request(*steps), tenant)

    def advance(self):
        step = AdvanceRequest(generation=self.state.head.lifecycle.generation)
        return History.FromString(self.apply(lanes_pb2.ADVANCE, step))

    def flush(self):
        self.state.begin_flush()()
        self.state.end_flush()

    def reopen(self):
        self.flush()
        self.state.close()
        self.state = state.State(self.path)
