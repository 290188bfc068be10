"""Founding, disks that are lost or come back, and the way out."""

from fencepost_service.core.empty import LEADER_IS_UNLISTED
from tests.simulator.world import entry

PATIENCE_S = 4.0
"""For a leader, once the faults have stopped, before an operator steps in."""


def found(world, cut_off_after=None):
    if founder := world.voters["v1"].joining:
        founder.found(cut_off_after)


def strike(world, victim, may_found):
    """The last disk with data is lost only if its cluster has no other member yet, since to found
    a cluster on nothing but empty disks is to give the old one up."""
    random = world.random
    kind = random.choice(("loss", "loss", "return", "found"))
    spare = [disk for disk in _lost(world) if disk.host == victim.host]
    is_founding = any(voter.joining and voter.joining.foundings for voter in world.voters.values())
    if kind == "found" and may_found:
        for _ in range(random.randint(1, 2)):
            found(world, random.choice((None, random.uniform(0, 0.05))))
    elif not _is_last_copy(world, victim.disk):
        is_return = kind == "return" and spare and not is_founding
        world.tally["returned disks" if is_return else "lost disks"] += 1
        disk = random.choice(spare) if is_return else victim.new_disk()
        victim.swap_disk(disk, restart_after=random.uniform(0, 0.5))


def mend(world):
    """As the manual says. One lost disk at a time needs none of it, but to empty a refused one."""
    if not world.run(PATIENCE_S, world.leader):
        assert world.tally["lost disks"] + _member_changes(world) > 1, "one loss stopped it"
        world.tally["waits for old disks"] += 1
        members = list(world.oracle.state.head.membership.members)
        for voter in world.voters.values():  # a promotion counts from when it is in a log
            members += voter.replica.members.members if voter.replica else []
        for disk in _lost(world):
            if disk.id in [member.id for member in members if member.voting]:
                world.voters[disk.host].swap_disk(disk, restart_after=0)
    for voter in _in_use(world):
        if voter.successor and world.leader() and _can_be_spared(world, voter):
            voter.is_retired = True
            world.list_in_files(voter.successor)
            voter.crash(restart_after=None)
        elif voter.successor and _is_called_off(world, voter.successor):
            _put_files_back(world, voter)
        elif voter.disk.is_refused or (voter.id and voter.disk.lineage != world.oracle.lineage):
            voter.swap_disk(voter.new_disk(), restart_after=0)
        elif _needs_a_newer_file(world, voter):
            world.tally["restarts for a newer file"] += 1
            voter.crash(restart_after=0)


def finish_founding(world):
    """Nothing is committed yet, so a founding that lost too many disks can be given up."""
    world.run(0.01)
    for _ in range(4):
        found(world)
        if world.run(PATIENCE_S, world.leader):
            return
        if world.oracle.leaders:
            mend(world)
        elif any(voter.id for voter in world.voters.values()):
            assert world.tally["lost disks"], "a founding got stuck by itself"
            world.tally["foundings given up"] += 1
            for voter in world.voters.values():
                voter.swap_disk(voter.new_disk(), restart_after=0)
            world.run(0.1)
    raise AssertionError("the cluster was never founded")


def are_all_members(world):
    members = {member.id for member in world.oracle.state.head.membership.members}
    return members == {voter.id for voter in _in_use(world)} and not any(
        voter.successor for voter in _in_use(world)
    )


def _in_use(world):
    return [voter for voter in world.voters.values() if not voter.is_retired]


def _member_changes(world):
    """One counts from when it is in a voter's log, which is when it takes effect there."""
    rafts = [voter.replica._raft for voter in world.voters.values() if voter.replica]
    is_pending = any(raft.members.index > world.oracle.state.head.index for raft in rafts)
    return world.tally["member changes"] + is_pending


def _can_be_spared(world, old):
    voting = {each.id for each in world.oracle.state.head.membership.members if each.voting}
    others = [voter for voter in _in_use(world) if voter.name != old.name]
    return old.id not in voting or all(voter.id in voting for voter in others)


def _needs_a_newer_file(world, voter):
    """Its own lacks the leader, or has a member at an address where that is not."""
    if voter.joining:
        empty = voter.joining.voter
        moved = [each.name for each in empty.settings.listed if each not in voter.settings.listed]
        signs = (LEADER_IS_UNLISTED, *(f"{name} does not answer" for name in moved))
        return any(sign in empty.waits_for() for sign in signs)
    if not voter.replica:
        return False
    in_use = voter.replica.status().membership
    after_restart = voter.settings.with_listed_addresses(voter.replica.members)
    return _reaches_all(world, after_restart) and not _reaches_all(world, in_use)


def _reaches_all(world, membership):
    hosts = [(world.host_of(each.id), world.at(each.peer_address)) for each in membership.members]
    return all(real in (None, dialled) for real, dialled in hosts)


def _is_called_off(world, successor):
    members = world.leader().replica.members.members if world.leader() else [successor]
    return successor.peer_address not in [member.peer_address for member in members]


def _put_files_back(world, old):
    world.at(old.successor.peer_address).is_retired, old.successor = True, None
    world.list_in_files(entry(old.name, old.host))
    for voter in world.voters.values():
        if voter.joining or voter.is_retired:
            voter.crash(restart_after=0)


def _lost(world):
    return [disk for disk in world.disks if disk is not world.voters[disk.host].disk]


def _is_last_copy(world, disk):
    copies = [each for each in world.disks if each.id and each.lineage == world.oracle.lineage]
    in_use = [each for each in copies if each is world.voters[each.host].disk]
    return len(copies) > 1 and in_use == [disk]
