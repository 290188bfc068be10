import math
import re
from collections import defaultdict
from itertools import count

import pytest

import fencepost as fp
from fencepost_bench.checking.contract import Action, Contract
from fencepost_bench.checking.linearizability import Operation, Verdict, check
from tests.support import ROOT

HISTORIES = ROOT.parent / "shared" / "histories"
"""Porcupine's published key-value histories, which have known verdicts."""
LINE = re.compile(r':process (\d+), :type :(\w+), :f :(\w+), :key "(.*?)", :value (?:nil|"(.*)")')


def key_value_step(state, operation):
    call, value = operation.action
    return {"put": value, "append": state + value, "get": state if state == value else None}[call]


@pytest.mark.skipif(not HISTORIES.is_dir(), reason="the outside histories are not here")
@pytest.mark.parametrize("name", [f"c{n}-{v}" for n in ("01", "10", "50") for v in ("ok", "bad")])
def test_the_checker_gives_the_known_verdict(name):
    by_key, called = defaultdict(list), {}
    for moment, line in enumerate((HISTORIES / f"{name}.txt").read_text().splitlines()):
        process, kind, call, key, value = LINE.search(line).groups("")
        if kind == "invoke":
            called[process] = moment
        else:
            by_key[key].append(Operation((call, value), called.pop(process), moment))
    assert not called
    for patience in (0.2, 60):  # one violated key settles it, so try each briefly first
        verdicts = {check(calls, "", key_value_step, patience) for calls in by_key.values()}
        if Verdict.VIOLATED in verdicts or Verdict.TIMED_OUT not in verdicts:
            break
    assert verdicts == {Verdict.LINEARIZABLE} if "ok" in name else Verdict.VIOLATED in verdicts


def acquired(owner, revision, called, returned, payload=None):
    step = fp.Step("k", fp.Acquire(owner, 1.0), payload and fp.Create(payload))
    outcome = fp.Outcome(
        revision, (fp.StepOutcome(fp.Guard("k", owner, revision), int(bool(payload))),)
    )
    return Operation(Action("transition", (step,), outcome), called, returned)


def read(payload, called):
    record = payload and fp.Record("k", payload, 1, 1, "a", 1)
    return Operation(
        Action("get", (fp.Step("k", fp.Guard("k", "", 0)),), record), called, called + 0.1
    )


@pytest.mark.parametrize(
    ("history", "is_linearizable"),
    [
        ([acquired("a", 1, 0, 0.1), acquired("b", 2, 1, 1.1)], True),
        ([acquired("a", 1, 0, 0.1), acquired("b", 2, 0.5, 0.6)], False),  # two holders
        ([acquired("a", 2, 0, 0.1), acquired("b", 1, 2, 2.1)], False),  # a fence went back
        ([acquired("a", 1, 0, 0.1, b"v"), read(None, 1)], False),  # a lost write
        ([read(b"v", 1)], False),  # a write from nowhere
        ([acquired("a", 1, 0, math.inf, b"v"), read(None, 1)], True),
        ([acquired("a", 1, 0, math.inf, b"v"), read(None, 1), read(b"v", 2)], True),
        ([acquired("a", 1, 0, math.inf, b"v"), read(b"v", 1), read(None, 2)], False),
    ],
)
def test_the_contract_tells_sound_histories_from_broken_ones(history, is_linearizable):
    model = Contract(["k"])
    verdict = check(history, model.initial, model.step, 10)
    assert verdict is (Verdict.LINEARIZABLE if is_linearizable else Verdict.VIOLATED)


def test_a_check_that_runs_out_of_time_does_not_pass():
    assert check([Operation(("put", "x"), 0, 1)], "", key_value_step, -1) is Verdict.TIMED_OUT


@pytest.mark.parametrize(
    ("seen", "verdict"), [("7", Verdict.LINEARIZABLE), ("x", Verdict.VIOLATED)]
)
def test_the_search_does_not_try_every_subset_of_the_unknown_calls(seen, verdict):
    steps = count()

    def counted_step(state, operation):
        assert next(steps) < 10_000
        return key_value_step(state, operation)

    unknown = [Operation(("put", str(number)), 0) for number in range(30)]
    known = [Operation(("get", seen), 1, 2), Operation(("get", "3"), 3, 4)]
    assert check(unknown + known, "", counted_step, 60) is verdict
