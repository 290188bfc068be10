"""No log entry is so much work that it holds up everyone else."""

from itertools import islice

from fencepost_consensus.log import COMMANDS
from fencepost_proto import lanes_pb2 as methods
from fencepost_proto import transitions_pb2 as pb
from fencepost_proto.facts_pb2 import BindRequest, Requirement
from fencepost_proto.state_pb2 import Batch, Session
from tests.simulator.run import founded
from tests.simulator.test_simulator import Asker


def largest_entry(method, request):
    """How many of 200 such calls the leader puts into one entry."""
    with founded(seed=1, voters=3) as world:
        assert world.run(10, lambda: world.oracle.state.head.features)
        asker, leader = Asker(), world.leader()
        for _ in range(200):
            asker.ask(leader, method, request)
        assert world.run(10, lambda: len(asker.replies) == 200)
        bodies = [body for _, body in world.oracle.entries.values() if body[:1] == COMMANDS]
        return max(len(Batch.FromString(body[1:]).methods) for body in bodies)


def transition(steps):
    step = {"lease": pb.GUARD, "owner": "o", "fence": 1}
    body = pb.Transition(steps=[pb.Step(key=f"k{n}", **step) for n in range(steps)])
    return pb.Request(id=b"\1" * 56, body=body.SerializeToString())


def test_an_entry_is_bounded_by_its_steps_and_not_only_by_its_calls():
    assert largest_entry(methods.EXECUTE, transition(steps=1)) > 190
    assert largest_entry(methods.EXECUTE, transition(steps=32)) <= 32


def test_an_entry_is_bounded_by_the_facts_that_it_reads():
    requires = [Requirement(name=f"f{n:02}", digest=bytes(32)) for n in range(64)]
    assert largest_entry(methods.BIND, BindRequest(name="f", requires=requires)) <= 2


def test_a_scan_looks_only_at_the_unsaved_changes_under_its_prefix():
    """Each `observe` without a key makes one."""
    looks = []

    class Path(str):
        __hash__ = str.__hash__

        def startswith(self, prefix):
            looks.append(self)
            return super().startswith(prefix)

    with founded(seed=1, voters=3) as world:
        sessions = world.oracle.state.sessions
        for number in range(1000):
            sessions.put(Path(f"t/{number:04}"), Session(fence=1))
        assert [path for path, _ in islice(sessions.scan("t/0500", ""), 2)] == ["t/0500"]
    assert len(looks) <= 2
