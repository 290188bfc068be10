"""Members that come and go on a calm cluster. The checks notice when `assign` is broken."""

import asyncio

import pytest

from fencepost import groups, member
from fencepost._sharing import seat, tenure
from tests.simulator.pods import Fleet
from tests.simulator.scripts import calm


def come_and_go():
    with calm() as world:
        fleet = Fleet(world, "abcc", ttl=2)
        fleet.pods[0].may_leave = False
        assert world.run(5, lambda: fleet.pods[0].member)
        before = fleet.events()
        world.run(15)
        fleet.is_calm = True
        world.run(3)
        assert fleet.is_balanced(), "the group is not balanced"
        at_rest = fleet.events()
        assert at_rest["freed"] == before["freed"], "a shard was free between live members"
        world.run(5)
        assert fleet.events() == at_rest and at_rest["moves"] > 20
        assert not world.unhandled


def test_no_shard_is_ever_free_and_the_group_comes_to_rest():
    come_and_go()


async def release_instead(self, guard, _heir):
    self.renewer.release(guard)


async def leave_work_running(self, work, grace):
    self.forgotten = asyncio.create_task(self._run(work))
    await self._shard.leaving.wait()


class AnyName(list):
    def __contains__(self, _fence):
        return True


def adopt_any(self, its_seat, *rest, init=member.Member.__init__):
    its_seat.fences = AnyName()
    init(self, its_seat, *rest)


def only_loose(count, members, holders, plan=groups.plan):
    return {
        n: to for n, to in plan(count, members, holders).items() if holders.get(n) not in members
    }


@pytest.mark.parametrize(
    ("module", "name", "broken", "sign"),
    [
        (seat.Seat, "give", release_instead, "a shard was free"),
        (member.Member, "__init__", adopt_any, "two members count on one shard"),
        (groups, "plan", only_loose, "not balanced"),
        (tenure.Tenure, "serve", leave_work_running, "work runs in two places"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_broken_member_is_noticed(monkeypatch, module, name, broken, sign):
    monkeypatch.setattr(module, name, broken)
    with pytest.raises(AssertionError, match=sign):
        come_and_go()
