"""The oracle notices when an event misnames a lease's end, or who caused it."""

import pytest

from fencepost_model import lease_actions
from fencepost_proto.sessions_pb2 import Event
from tests.simulator.run import run

SEED = 6


def blame_a_caller(context, path, session):
    lease_actions._end(
        context,
        path,
        session,
        Event.PARENT_ENDED if session.parent_path else Event.EXPIRED,
        "pod-0",
    )


def blame_a_parent(context, path, session):
    lease_actions._end(context, path, session, Event.PARENT_ENDED, "")


def test_sound_rules_end_leases_in_every_way():
    tally = run(SEED).tally
    assert all(tally[f"leases {way}"] for way in ("released", "expired", "transferred", "broken"))


@pytest.mark.parametrize(
    ("broken", "complaint"),
    [(blame_a_caller, "the wrong caller"), (blame_a_parent, "a wrong reason")],
)
def test_a_false_story_is_noticed(monkeypatch, broken, complaint):
    monkeypatch.setattr(lease_actions, "lapse", broken)
    with pytest.raises(AssertionError, match=complaint):
        run(SEED)
