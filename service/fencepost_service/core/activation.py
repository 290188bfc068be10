"""Which calls a leader takes, by what the cluster has switched on."""

from fencepost_model import formats
from fencepost_model.errors import FencepostError, Unsupported, fail
from fencepost_model.methods import METHODS, Route
from fencepost_proto import errors_pb2 as errors
from fencepost_proto.admin_pb2 import Capabilities
from fencepost_proto.lanes_pb2 import EXECUTE
from fencepost_proto.state_pb2 import Head

_NOT_STARTED = "the cluster starts once every founding voter has been up with the same profile"


class ActiveFeatures:
    """A new cluster switches on what its voters support as soon as it has heard from them all.

    Until then nothing is unsupported in it: reads are served, and writes are told to wait.
    """

    def __init__(self, head: Head, supported: Capabilities) -> None:
        self._has_started = bool(head.lifecycle.active.epoch)
        self._for_writes = self._for_reads = formats.with_formats(head.features, head.format)
        self.expected_format = head.format
        if not self._has_started:
            self.expected_format = max(supported.formats)
            self._for_reads = formats.with_formats(supported.features, self.expected_format)

    def features_for(self, method: int) -> frozenset[str]:
        if self._has_started or (method in METHODS and METHODS[method].route is Route.LOG):
            return self._for_writes
        return self._for_reads

    def refusal(self, method: int, error: FencepostError) -> bytes:
        if self._has_started or not isinstance(error, Unsupported):
            return fail(error.code, str(error)).reply()
        code = errors.EPOCH_NOT_ACTIVE if method == EXECUTE else errors.OVERLOADED
        return fail(code, _NOT_STARTED).reply()
