"""What the core takes from a voter's file."""

from dataclasses import dataclass

from fencepost_model import formats, lifecycle
from fencepost_model.errors import InvalidRequest
from fencepost_proto.admin_pb2 import Capabilities
from fencepost_proto.history_pb2 import Profile
from fencepost_proto.state_pb2 import Head


@dataclass(frozen=True)
class Settings:
    profile: Profile
    supported: Capabilities
    log_keep_bytes: int
    peer_address: str = ""
    flush_s: float = 4.0
    pinned_log_bytes: int = 256 * 1024 * 1024
    """The most log that a leader keeps for followers, unless its state is very large."""
    slowed_bytes_per_s: float = 24 * 1024 * 1024
    """What writers are held to when a follower has just fallen far behind. It falls from there."""

    def check_format(self, format_: int) -> None:
        formats.require_format(format_, "the state")
        newest = max(self.supported.formats)
        if format_ > newest:
            raise formats.TooNew(
                f"the cluster has switched to format {format_}, and this voter is held back;"
                f" take {formats.feature_for(newest + 1)} out of `without_features`"
            )

    def check_fits(self, head: Head) -> None:
        """Refuses a state that uses something which this voter lacks."""
        self.check_format(head.format)
        if missing := set(head.features) - set(self.supported.features):
            raise formats.TooNew(
                f"the cluster uses {', '.join(sorted(missing))}, which this voter does not support;"
                " upgrade fencepost, or take it out of `without_features`"
            )
        if head.lifecycle.active.epoch and (
            differences := lifecycle.differences(head.lifecycle.profile, self.profile)
        ):
            raise InvalidRequest(
                f"[history] differs from the cluster's founding profile: {differences};"
                " put it back, and use `fencepost history resize` to change it"
            )
