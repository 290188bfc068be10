import sqlite3
from contextlib import closing
from dataclasses import replace
from random import Random

import pytest

import fencepost as fp
from fencepost_proto import lanes_pb2 as methods
from fencepost_proto.facts_pb2 import BindRequest, Name
from fencepost_proto.sessions_pb2 import Key, ListRequest
from fencepost_proto.state_pb2 import Session
from fencepost_storage import audit, schema
from fencepost_storage.database import StateDamaged
from fencepost_storage.state import State
from fencepost_storage.tables import Reader
from tests.model.rules import Rules
from tests.support import create, flip


@pytest.fixture
def rules(tmp_path):
    rules = Rules(tmp_path)
    rules.apply(methods.BIND, BindRequest(name="op", content=b"the plan"))
    for number in range(100):
        rules.run(create(f"key-{number:03}", b"payload-%03d" % number))
    rules.run(create("obliged", oblige=fp.Obligation("op", "push", bytes(32))))
    rules.reopen()
    return rules


def test_a_damaged_row_is_never_served(rules):
    rules.state.close()
    assert flip(rules.path, b"payload-042")
    rules.state = State(rules.path)
    with pytest.raises(StateDamaged):
        rules.read(methods.GET_RECORD, Key(key="key-042"))


@pytest.mark.parametrize("damage", ["SET crc = crc + 1", "SET path = x'00'"])
def test_a_large_payload_is_checked_after_the_start_and_never_served_if_damaged(rules, damage):
    rules.run(create("large", bytes(10_000)))
    rules.reopen()
    rules.state.close()
    with closing(sqlite3.connect(rules.path)) as database, database:
        database.execute(f"UPDATE payloads {damage}")
    audit.check(rules.path)
    rules.state = State(rules.path)
    with pytest.raises(StateDamaged):
        rules.read(methods.GET_RECORD, Key(key="large"))
    with closing(Reader(rules.path)) as reader, pytest.raises(StateDamaged, match="checksum"):
        audit.check_rest(reader)


def test_a_fact_that_does_not_match_its_digest_is_never_served(rules):
    stored = rules.state.facts.get("t/op")
    stored.fact.content = b"another plan"
    rules.state.facts.put("t/op", stored)
    for method, query in ((methods.GET_FACT, Name(name="op")), (methods.LIST_FACTS, ListRequest())):
        with pytest.raises(StateDamaged, match="digest"):
            rules.read(method, query)


def test_any_flipped_byte_is_noticed_or_changes_nothing(rules):
    rules.state.close()
    sound, digest = rules.path.read_bytes(), audit.digest(rules.path)
    used = [at for at, byte in enumerate(sound) if byte]
    noticed = 0
    for at in Random(0).sample(used, 150):
        rules.path.write_bytes(sound[:at] + bytes([sound[at] ^ 0x10]) + sound[at + 1 :])
        try:
            assert audit.digest(rules.path) == digest, f"byte {at}"
        except StateDamaged:
            noticed += 1
    assert noticed  # the others fell on free space


def hide_a_receipt(rules, number):
    """From the index alone, by a change to the last byte that orders it."""
    rules.state.close()
    with closing(sqlite3.connect(rules.path)) as database:
        (path,) = database.execute(
            "SELECT path FROM receipts WHERE number = ?", [number]
        ).fetchone()
    sound, rowid = rules.path.read_bytes(), number.to_bytes()
    assert path + rowid in sound
    lower = path[:-1] + bytes([path[-1] - 1])
    rules.path.write_bytes(sound.replace(path + rowid, lower + rowid))


def test_a_receipt_that_the_index_hides_is_not_run_again_before_the_check_ends(rules):
    hidden, whole = rules.request(create("hidden")), rules.request(create("whole"))
    rules.execute(hidden)
    outcome = rules.execute(whole)
    rules.reopen()
    hide_a_receipt(rules, 102)
    audit.check(rules.path)
    rules.state = State(rules.path)
    assert rules.execute(whole) == outcome and not rules.state.is_checked
    with pytest.raises(StateDamaged, match="integrity"):
        rules.execute(hidden)


def test_nothing_is_written_to_a_state_whose_index_is_damaged(rules):
    hide_a_receipt(rules, 50)
    index = audit.check(rules.path).index
    rules.state = State(rules.path)
    rules.run(create("new"))
    with pytest.raises(StateDamaged, match="integrity"):
        rules.flush()
    assert audit.check(rules.path).index == index


def test_an_index_that_ends_too_soon_is_noticed_at_start(rules):
    hide_a_receipt(rules, 101)
    with pytest.raises(StateDamaged, match="lost receipts"):
        audit.check(rules.path)


def test_the_digest_does_not_depend_on_when_the_state_was_flushed(tmp_path_factory):
    digests = set()
    for flush_every in (1, 7, 100):
        rules = Rules(tmp_path_factory.mktemp("state"), epoch_capacity=10)
        for number in range(40):
            rules.run(create(f"k{number % 9}", ttl=1))
            rules.wait(0.3)
            rules.advance()
            if number % flush_every == 0:
                rules.flush()
        rules.flush()
        digests.add(audit.digest(rules.path))
    assert len(digests) == 1


def test_opening_syncs_what_a_killed_process_may_only_have_written(rules):
    """SQLite syncs its whole WAL with any commit that adds to it, and with no other."""
    wal = rules.path.with_name(f"{rules.path.name}-wal")
    before = wal.stat().st_size
    with closing(State(rules.path)) as successor:
        assert wal.stat().st_size > before
        assert successor.durable_index == successor.head.index


def test_a_small_cache_changes_no_answer(tmp_path, monkeypatch):
    small = replace(schema.SESSIONS, cache_bytes=2000)
    monkeypatch.setattr(schema, "SHAPES", (schema.HEAD, small, *schema.SHAPES[2:]))
    rules, expected, random = Rules(tmp_path), {}, Random(1)
    for fence in range(1, 3000):
        path, sessions = f"t/{random.randrange(30)}", rules.state.sessions
        assert sessions.get(path) == expected.get(path)
        if random.random() < 0.2:
            sessions.delete(path)
            expected.pop(path, None)
        elif random.random() < 0.5:
            sessions.put(path, Session(fence=fence))
            expected[path] = Session(fence=fence)
        if random.random() < 0.02:
            rules.flush()


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE facts SET value = x'00'",
        "DELETE FROM facts",
        "INSERT OR REPLACE INTO facts SELECT path, derived, crc, x'00' FROM facts",
        "DELETE FROM obligations",
        "UPDATE obligations SET path = x'00'",
        "INSERT INTO progress VALUES (x'01', x'01', 0, x'')",
        "INSERT INTO obligations VALUES (x'01', x'01', 0, x'')",
    ],
)
def test_the_database_itself_refuses_to_change_a_fact_or_take_an_orphan(rules, sql):
    rules.state.close()
    before = audit.digest(rules.path)
    with closing(sqlite3.connect(rules.path)) as database, pytest.raises(sqlite3.IntegrityError):
        database.execute(sql)
    assert audit.digest(rules.path) == before


def test_a_scan_reads_no_further_than_it_goes_when_every_row_has_changed(rules, monkeypatch):
    sessions, read = rules.state.sessions, []
    for path, session in list(sessions.scan("", "")):
        sessions.put(path, session)
    checked = Reader.checked
    monkeypatch.setattr(Reader, "checked", lambda *row: read.append(row) or checked(*row))
    next(sessions.scan("", ""))
    assert len(read) == 1
