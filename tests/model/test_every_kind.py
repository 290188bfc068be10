"""What a new kind of step must not be left out of. Each has one example here."""

from itertools import count
from random import Random
from typing import get_args
from unittest import mock

import pytest

import fencepost as fp
from fencepost.encoding import encode
from fencepost.request import prepare
from fencepost.sealing import seal_step
from fencepost.steps import LeaseAction, Mutation
from fencepost_bench.checking.choices import Chooser
from fencepost_model import formats, quotas
from fencepost_proto.admin_pb2 import TenantLimits
from fencepost_proto.lanes_pb2 import LIMIT_TENANT
from tests.model.rules import Rules
from tests.simulator.clients import Application
from tests.simulator.run import founded

GUARD, SECRET = fp.Guard("k", "o", 1), b"secret"
LEASE_ACTIONS = [
    fp.Acquire("o", 9),
    fp.AcquireUnder(fp.Guard("parent", "o", 1)),
    fp.Under(fp.Guard("parent", "o", 1)),
    fp.Renew(GUARD, 9),
    fp.Transfer(GUARD, "heir", 9),
    GUARD,
]
MUTATIONS = [
    fp.Create(SECRET),
    fp.Update(SECRET, 1),
    fp.Put(SECRET, unique={"a": "b", "ip": fp.Pick(9)}, tags={"c": "d"}, due=fp.Due("q", 9)),
    fp.Add(1, least=0, most=9, ttl=9),
    fp.Reschedule(fp.Due("later", 9), 1),
    fp.Delete(1),
    fp.Remove(),
    fp.RefreshTtl(1, 9),
]
STEPS = [
    fp.Check("k", 1),
    *(fp.Step("k", lease) for lease in LEASE_ACTIONS),
    *(fp.Step("k", GUARD, mutation) for mutation in MUTATIONS),
    fp.Step("k", None, fp.Remove()),
]
KINDS = {*get_args(LeaseAction), *get_args(Mutation)}


def kinds_in(steps):
    return {type(part) for step in steps for part in (step.lease, step.mutation) if part}


def test_every_kind_has_an_example():
    assert kinds_in(STEPS) == KINDS


@pytest.mark.parametrize("step", STEPS, ids=str)
def test_a_saved_request_gives_its_steps_back(step):
    saved = prepare(encode([step]), (step,), epoch=1).to_bytes()
    assert fp.Request.from_bytes(saved).steps == (step,)


@pytest.mark.parametrize("mutation", MUTATIONS, ids=str)
def test_a_keyring_lets_no_payload_out_in_the_clear(mutation):
    step = seal_step(fp.Keyring({"k": bytes(32)}, "k"), "t", fp.Step("k", GUARD, mutation))
    assert SECRET not in encode([step]).SerializeToString()


@pytest.mark.parametrize("mutation", MUTATIONS, ids=str)
def test_the_quota_check_foresees_what_a_mutation_leaves(tmp_path, mutation):
    rules, use_after, foreseen = Rules(tmp_path, formats.FORMAT), quotas._use_after, []
    rules.apply(LIMIT_TENANT, TenantLimits(tenant="t", keys=9))
    if not isinstance(mutation, fp.Create | fp.Add):
        rules.run(fp.Step("k", None, fp.Put(b"old", due=fp.Due("q"))))

    def note(context, state):
        foreseen.append(use_after(context, state))
        return foreseen[-1]

    with mock.patch.object(quotas, "_use_after", note):
        assert not rules.run(fp.Step("k", fp.Acquire("o", 9), mutation, release=True)).error.code
    (usage,) = rules.state.head.usages
    assert foreseen == [(usage.quota.keys, usage.quota.record_bytes)]


def test_the_simulator_and_the_fault_run_send_every_kind():
    """Their workers send Add and Reschedule. Only the reference knows when a record expires."""
    chooser = Chooser(Random(0), count())
    with founded(seed=0, voters=1) as world:
        program, sent, chosen = Application(world, "o", "t"), [], []
        for key, generation in [("k", 0), ("k", 1), ("free", 0)] * 50:
            program.guards, program.generations = {"k": GUARD}, {key: generation}
            program.old_guards = [GUARD]
            sent.append(program._step(key))
            chooser.guards, chooser._generations = {"k": GUARD}, {key: generation}
            chosen += chooser.steps([key], group=["k"])
    assert kinds_in(sent) == kinds_in(chosen) == KINDS - {fp.RefreshTtl, fp.Add, fp.Reschedule}
