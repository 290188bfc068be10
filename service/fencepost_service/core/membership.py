"""The leader's part in changing who votes and who leads."""

import math
from collections.abc import Container
from contextlib import suppress

from fencepost_consensus.leader import Leader
from fencepost_consensus.raft import Raft
from fencepost_model.errors import Failure, fail
from fencepost_model.limits import VOTERS
from fencepost_proto import errors_pb2 as errors
from fencepost_proto.admin_pb2 import (
    LeaderChoice,
    Member,
    MemberChange,
    Membership,
    MembershipReply,
)


class MemberChanges:
    def __init__(self, raft: Raft, leader: Leader) -> None:
        self._raft, self._leader = raft, leader
        self.successor = ""
        self._handover_until = 0.0
        self._successor_was_told = False
        self._checks: dict[str, tuple[int, float]] = {}  # by who leaves: a round, and its time
        self._rejoining: dict[str, tuple[Member, float]] = {}  # by name, and until when
        self._goal, self._goal_set_at = 0, -math.inf  # for learners
        self._check_s, self._patience_s = raft.timing.election_s, raft.timing.silence_s

    def change(self, change: MemberChange, now: float) -> MembershipReply:
        """Asks for a retry until the change has committed, so repeating a call is harmless."""
        if not self._raft.may_change_members or self.successor:
            raise _not_yet()
        membership = self._copy()
        by_id = {member.id: member for member in membership.members}
        new = change.add if change.HasField("add") else change.replace
        if new.id and new.id not in by_id:
            if problem := objection_to(new, membership, is_replacement=change.HasField("replace")):
                raise fail(errors.INVALID_REQUEST, problem)
            _add_learner(new, membership)
        elif change.remove in by_id:
            self._remove(by_id[change.remove], membership, now)
        else:
            return MembershipReply(membership=membership)
        self._raft.propose_members(membership)
        raise _not_yet()

    def rejoin(self, new: Member, now: float) -> None:
        """Admits an empty voter as a learner, in place of the member that has its name, if any.

        It goes on trying for a while, since a voter that is far away cannot ask again soon.
        """
        self._rejoining[new.name] = new, now + self._patience_s
        self._swap_in(new, now)

    def _swap_in(self, new: Member, now: float) -> None:
        """To Raft the old member is just one that has died, so nothing it promised is broken."""
        if not self._raft.may_change_members or self.successor:
            raise _not_yet()
        membership = self._copy()
        namesakes = _named(new.name, membership)
        if any(member.id == new.id for member in namesakes):
            return
        if namesakes:  # the last is the successor, if the first is being replaced
            if namesakes[-1].id in self._leader.reachable():
                raise fail(errors.INVALID_REQUEST, f"another {new.name} answers the leader")
            self._remove(namesakes[-1], membership, now)
        if problem := _clash(new, membership):
            raise fail(errors.INVALID_REQUEST, problem)
        _add_learner(new, membership)
        self._raft.propose_members(membership)

    def move(self, choice: LeaderChoice, now: float) -> LeaderChoice:
        me, reachable = self._raft.me, self._leader.reachable()
        candidates = [
            member
            for member in self._raft.members.current.members
            if member.voting
            and member.id in reachable
            and (member.name == choice.leader if choice.leader else member.id != me)
        ]
        if not candidates:
            who = f"{choice.leader!r} is not a" if choice.leader else "there is no other"
            raise fail(errors.INVALID_REQUEST, f"{who} voter that the leader can reach")
        if candidates[0].id == me:
            return choice
        best = max(candidates, key=lambda member: self._leader.match_index(member.id))
        self.successor, self._handover_until = best.id, now + self._patience_s
        self._successor_was_told = False
        return LeaderChoice(leader=best.name)

    def advance(self, now: float, idle_at_index: int | None, advertised: Container[str]) -> None:
        """`idle_at_index` is the end of the log, if no write is in flight."""
        if not self.successor:
            if self._rejoining:
                self._go_on_rejoining(now)
            if self._raft.members.learners:
                self._promote_learner(now, advertised)
            if self._raft.members.has_namesakes:
                self._remove_replaced(now)
        elif now >= self._handover_until:
            self.successor = ""
        elif self._leader.match_index(self.successor) == idle_at_index:
            if not self._successor_was_told:
                self._raft.hand_over(self.successor)
            self._successor_was_told = True

    def _go_on_rejoining(self, now: float) -> None:
        for new, until in list(self._rejoining.values()):
            if now > until or new.id in self._raft.members.learners + self._raft.members.voters:
                del self._rejoining[new.name]
            else:
                with suppress(Failure):  # it is told why when it next asks
                    self._swap_in(new, now)

    def _promote_learner(self, now: float, advertised: Container[str]) -> None:
        """It has caught up if it has all that was committed a moment ago, whatever came since."""
        raft = self._raft
        if now >= self._goal_set_at + self._patience_s:
            self._goal, self._goal_set_at = max(self._leader.first_index, raft.commit), now
        for learner in raft.members.learners:
            caught_up = self._leader.match_index(learner) >= self._goal
            is_present = learner in advertised and learner in self._leader.reachable()
            if caught_up and is_present and raft.may_change_members:
                membership = self._copy()
                for member in membership.members:
                    member.voting |= member.id == learner
                raft.propose_members(membership)

    def _remove_replaced(self, now: float) -> None:
        """Only once its successor votes, so that there are never fewer voters than before."""
        voting = [member for member in self._raft.members.current.members if member.voting]
        newest = {member.name: member.id for member in voting}
        for member in voting:
            if member.id != newest[member.name]:
                with suppress(Failure):  # it goes on at the next turn
                    self.change(MemberChange(remove=member.id), now)

    def _remove(self, leaving: Member, membership: Membership, now: float) -> None:
        self._check_quorum_without(leaving.id, now)
        if leaving.id == self._raft.me:
            self.move(LeaderChoice(), now)
            raise _not_yet()
        membership.members.remove(leaving)
        membership.removed.append(leaving.id)
        note_as_former(leaving, membership)

    def _check_quorum_without(self, leaving: str, now: float) -> None:
        """By a fresh round of heartbeats: a voter heard a moment ago may just have died."""
        round_, began = self._checks.get(leaving, (0, -math.inf))
        if now > began + self._patience_s:
            round_, began = self._checks[leaving] = self._leader.request_round(), now
        staying = set(self._raft.members.voters) - {leaving}
        reachable = staying & self._leader.who_answered(round_)
        if 2 * len(reachable) <= len(staying):
            if now < began + self._check_s:
                raise _not_yet()
            raise fail(
                errors.INVALID_REQUEST,
                f"that would lose the quorum: {len(reachable)} of the {len(staying)} voters that"
                " stay can be reached; start or replace the others first",
            )

    def _copy(self) -> Membership:
        membership = Membership()
        membership.CopyFrom(self._raft.members.current)
        return membership


def objection_to(new: Member, membership: Membership, is_replacement: bool) -> str:
    """To a member that an admin adds."""
    if _named(new.name, membership) and not is_replacement:
        return f"{new.name} is a member already; see `fencepost member replace`"
    if problem := _clash(new, membership):
        return problem
    for member in membership.members:
        if not member.voting:
            return f"one change at a time: {member.name} is still joining; start or remove it"
    return ""


def _clash(new: Member, membership: Membership) -> str:
    for member in membership.members:
        if {member.client_address, member.peer_address} & {new.client_address, new.peer_address}:
            return f"{member.name} has that address already"
    if new.id in membership.removed:
        return "that voter was removed, and cannot come back; add it afresh"
    if len(membership.members) >= VOTERS:
        return f"a cluster has at most {VOTERS} voters"
    return ""


def _named(name: str, membership: Membership) -> list[Member]:
    return [member for member in membership.members if member.name == name]


def note_as_former(member: Member, membership: Membership) -> None:
    place = Member(name=member.name, peer_address=member.peer_address)
    if place not in membership.former:
        membership.former.append(place)


def _add_learner(new: Member, membership: Membership) -> None:
    membership.members.append(new)
    membership.members[-1].voting = False


def _not_yet() -> Failure:
    return fail(errors.OVERLOADED, "a change of members is under way")
