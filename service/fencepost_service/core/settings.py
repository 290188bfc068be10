"""What the core takes from a voter's file."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from fencepost_consensus.timing import Timing
from fencepost_model import formats, lifecycle
from fencepost_model.errors import InvalidRequest
from fencepost_proto.admin_pb2 import Capabilities, Member, Membership
from fencepost_proto.history_pb2 import Profile
from fencepost_proto.state_pb2 import Head
from fencepost_service.core.identities import Identities


@dataclass(frozen=True)
class Settings:
    name: str
    profile: Profile
    supported: Capabilities
    log_keep_bytes: int
    identities: Identities
    listed: Sequence[Member]
    """The voters in its file, itself among them. Their addresses win over the recorded ones."""
    history_bytes: int = 0
    """What history may grow to, if this voter leads when the cluster decides that. 0 for fixed."""
    timing: Timing = field(default_factory=Timing)
    flush_s: float = 4.0
    pinned_log_bytes: int = 256 * 1024 * 1024
    """The most log that a leader keeps for followers, unless its state is very large."""
    slowed_bytes_per_s: float = 24 * 1024 * 1024
    """What writers are held to when a follower has just fallen far behind. It falls from there."""

    @property
    def own_entry(self) -> Member:
        return next(entry for entry in self.listed if entry.name == self.name)

    def with_listed_addresses(self, membership: Membership) -> Membership:
        listed = {entry.name: entry for entry in self.listed}
        copy = Membership(members=membership.members, removed=membership.removed)
        for member in copy.members:
            entry = listed.get(member.name)
            if entry and not _is_about_another(entry, member, membership):
                member.client_address = entry.client_address or member.client_address
                member.peer_address = entry.peer_address
        return copy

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


def _is_about_another(entry: Member, member: Member, membership: Membership) -> bool:
    """Whether an entry with a member's name was written for its predecessor, or its successor."""
    everyone = (*membership.former, *membership.members)
    used = {each.peer_address for each in everyone if each.name == member.name}
    return entry.id in membership.removed or entry.peer_address in used - {member.peer_address}
