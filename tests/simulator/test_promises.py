"""The oracle notices when a promise about counters, values or jobs is broken."""

import pytest

from fencepost_model import claims, indexes, records, timers
from fencepost_service.core.due import Front
from tests.simulator.scripts import calm
from tests.simulator.workers import Worker


def work():
    with calm() as world:
        workers = [Worker(world, f"worker-{n}") for n in range(3)]
        world.run(8)
        for worker in workers:
            worker.is_calm = True
        assert world.run(10, lambda: not world.oracle.promises.due_us), "a job was never done"
        return world.tally


def test_sound_rules_keep_them():
    tally = work()
    assert tally["jobs done"] and tally["jobs put off"] and tally["values held"]


def write_one_more(context, state, payload, write=records.write):
    if state.value == 5:
        state.session.record.value += 1
    write(context, state, payload)


def start_at_once(context, path, session, queue, _after_ms, start=timers.start):
    start(context, path, session, queue, 0)


def any_revision(context, session, generation_of=records.generation_of):
    session.record.revision = 1
    return generation_of(context, session)


def keep_claims(context, path, record, unique, set_unique=indexes.set_unique):
    if unique:
        set_unique(context, path, record, unique)


@pytest.mark.parametrize(
    ("module", "name", "broken", "sign"),
    [
        (claims._Claims, "_lasting_holder", lambda *_: None, "two records have one value"),
        (indexes, "set_unique", keep_claims, "a value outlived its record"),
        (records, "write", write_one_more, "not the sum of its adds"),
        (timers, "start", start_at_once, "a job was taken early"),
        (Front, "add", lambda *_: None, "a job was never done"),
        (records, "generation_of", any_revision, "a firing beat its timer's reset"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_broken_rule_is_noticed(monkeypatch, module, name, broken, sign):
    monkeypatch.setattr(module, name, broken)
    with pytest.raises(AssertionError, match=sign):
        work()
