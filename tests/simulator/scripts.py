"""A calm simulated cluster, and clients that each run one script on it."""

from contextlib import contextmanager
from dataclasses import replace

import fencepost as fp
from fencepost.admin import Admin
from fencepost_model.identity import Identity, Role
from fencepost_proto.history_pb2 import Profile
from tests.simulator import disks
from tests.simulator.clients import Program
from tests.simulator.run import founded


class Scripted(Program):
    def __init__(self, world, tenant, script):
        role = Role.CLIENT if tenant else Role.ADMIN
        super().__init__(world, Identity("sim", role, tenant, f"of-{tenant}"))
        self.client = fp.Client(self.dispatcher, None, None)
        if not tenant:
            self.client = Admin(self.network, self.dispatcher)
        self.dispatcher.timeout, self._script, self.result = 10, script, None

    def begin(self):
        async def run():
            self.result = [await self._script(self.client)]

        self.loop.start(run())


@contextmanager
def calm(voters=1, capacity=10_000, **settings):
    profile = Profile(
        epoch_capacity=capacity, epochs=2, reclaim_batch=100, retention_ms=20_000, tenant_share=100
    )
    with founded(seed=1, voters=voters, start_empty=True) as world:
        world.settings = replace(world.settings, profile=profile, **{"history_bytes": 0} | settings)
        disks.finish_founding(world)
        assert world.run(20, lambda: world.oracle.state.head.lifecycle.active.epoch)
        yield world


def results_of(world, seconds, **scripts):
    """Each script is of the tenant that it is named for, or else the admin's."""
    programs = [Scripted(world, name.removeprefix("admin"), each) for name, each in scripts.items()]
    assert world.run(seconds, lambda: all(program.result for program in programs))
    return [program.result[0] for program in programs]
