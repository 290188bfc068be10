"""The table of kinds decides what is well formed, and which format a request needs."""

import pytest

import fencepost as fp
from fencepost.request import encode
from fencepost.steps import generation_seen_at
from fencepost_model import formats, kinds, limits, methods
from fencepost_model.identity import Role
from fencepost_proto import transitions_pb2 as pb
from fencepost_proto.admin_pb2 import Quota
from fencepost_proto.errors_pb2 import QUOTA_EXCEEDED, Done
from fencepost_proto.facts_pb2 import BindRequest
from fencepost_proto.lanes_pb2 import BIND, EXECUTE, KEEP_ALIVE, RELEASE, SET_QUOTA
from fencepost_proto.sessions_pb2 import KeepAliveRequest
from tests.model.rules import Rules

ACQUIRE = fp.Step("a", fp.Acquire("o", 9))
PUT = fp.Step("b", None, fp.Put(b""))
SEEN = fp.Step("c", fp.Acquire("o", 9), fp.Delete(generation_seen_at(1, revision=1)))


def admit(request, format_):
    features = formats.with_formats(formats.FEATURES, format_)
    return methods.admit(EXECUTE, request.SerializeToString(), Role.CLIENT, features)


def test_every_action_and_field_of_a_step_is_in_the_table():
    for field, enum in (("lease", pb.LeaseAction), ("mutation", pb.Mutation)):
        values = [kind.value for kind in kinds.KINDS if kind.field == field]
        assert sorted(values) == sorted(filter(None, enum.values()))
    fields = set(pb.Step.DESCRIPTOR.fields_by_name) - {"key", "lease"}
    assert [field for field in fields if not kinds.users_of(field)] == []


@pytest.mark.parametrize(("steps", "needed"), [([ACQUIRE, PUT], 2), ([SEEN, PUT, ACQUIRE], 3)])
def test_a_request_needs_the_highest_format_of_anything_in_it(tmp_path, steps, needed):
    rules = Rules(tmp_path, needed - 1)
    request = rules.request(*steps)
    assert admit(request, needed)
    with pytest.raises(fp.Unsupported, match=f"format-{needed}"):
        admit(request, needed - 1)
    with pytest.raises(formats.TooNew):
        rules.execute(request)


@pytest.mark.parametrize("unknown", ["1063", "3863", "f80101"], ids=["lease", "mutation", "field"])
def test_what_is_unknown_is_refused_at_the_door_and_stops_a_voter_in_apply(tmp_path, unknown):
    rules, transition = Rules(tmp_path, formats.FORMAT), encode([ACQUIRE])
    transition.steps[0].MergeFromString(bytes.fromhex(unknown))
    with pytest.raises(fp.InvalidRequest):
        admit(request := rules.prepare(transition), formats.FORMAT)
    with pytest.raises(formats.TooNew):
        rules.execute(request)
    assert not rules.state.head.revision


def test_a_field_that_none_of_its_kinds_uses_is_named(tmp_path):
    transition = encode([ACQUIRE])
    transition.steps[0].payload = b"lost"
    with pytest.raises(fp.InvalidRequest, match="`payload` goes only with these: Create, Update"):
        admit(Rules(tmp_path).prepare(transition), formats.FORMAT)


def renew(rules, keeper):
    guard = pb.Guard(key="a", owner="o", fence=1, keeper=keeper)
    return Done.FromString(rules.apply(KEEP_ALIVE, KeepAliveRequest(guard=guard, ttl_ms=9000)))


@pytest.mark.parametrize("format_", [2, 3])
def test_a_keeper_counts_only_from_format_3_as_older_voters_do_not_see_it(tmp_path, format_):
    rules = Rules(tmp_path, format_)
    rules.run(ACQUIRE)
    renew(rules, keeper=1)
    rules.apply(RELEASE, pb.Guard(key="a", owner="o", fence=1))
    assert bool(rules.state.sessions.get("t/a")) == (format_ == 3)


def test_a_lease_has_a_limited_number_of_keepers(tmp_path):
    rules = Rules(tmp_path, formats.FORMAT)
    rules.run(ACQUIRE)
    codes = [renew(rules, keeper).error.code for keeper in (*range(1, limits.KEEPERS + 2), 1)]
    assert codes == [0] * limits.KEEPERS + [QUOTA_EXCEEDED, 0]


def test_progress_and_obligations_count_towards_the_quota_of_facts(tmp_path):
    def set_progress(size, version):
        action = pb.SetProgress(operation="op", value=bytes(size), expected_version=version)
        return rules.execute(rules.prepare(pb.Transition(set_progress=action))).error.code

    def declare(count):
        effect = fp.Obligation("op", "push", bytes(32))
        steps = [fp.Step(str(key), fp.Acquire("o", 9), oblige=effect) for key in range(count)]
        return rules.run(*steps).error.code

    rules = Rules(tmp_path, formats.FORMAT)
    rules.apply(SET_QUOTA, Quota(tenant="t", limit_bytes=8192))
    rules.apply(BIND, BindRequest(name="op"))
    assert (set_progress(65_536, 0), set_progress(8000, 0)) == (QUOTA_EXCEEDED, 0)
    assert declare(2) == QUOTA_EXCEEDED
    assert (set_progress(10, 1), declare(2)) == (0, 0)
