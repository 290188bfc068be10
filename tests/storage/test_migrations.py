"""A later release's table, added to a released folder as the next migration."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from fencepost_proto import lanes_pb2 as methods
from fencepost_proto.state_pb2 import Activation, Head, Payload
from fencepost_storage import audit, database, images, migrations, schema
from fencepost_storage.database import LogDamaged, StateDamaged
from fencepost_storage.folder import Folder
from fencepost_storage.log import Log
from fencepost_storage.state import State
from tests.model.rules import Rules
from tests.storage.copying import copy_state

NOTES = [migrations._table("notes"), "CREATE INDEX notes_by_number ON notes (derived);"]
FILES = pytest.mark.parametrize(
    ("name", "opener", "steps"), [("state.db", State, "STATE"), ("log.db", Log, "LOG")]
)


@pytest.fixture
def released(tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "released/format-1.tar.gz", tmp_path / "data")
    return tmp_path / "data"


@pytest.fixture
def notes(monkeypatch):
    shape = schema.Shape("notes", Payload, migration=len(migrations.STATE) + 1)
    monkeypatch.setattr(schema, "SHAPES", (*schema.SHAPES, shape))
    for steps in ("STATE", "LOG"):
        monkeypatch.setattr(migrations, steps, (*getattr(migrations, steps), "".join(NOTES)))


def look(path, question):
    with closing(database.open_reader(path, StateDamaged)) as reader:
        return question(reader)


def objects(reader):
    return {name for (name,) in reader.execute("SELECT name FROM sqlite_master")}


def test_a_later_table_changes_the_digest_only_once_it_has_a_row(released, notes):
    path = released / "state.db"
    before = audit.digest(path)
    assert audit.check(path).format == 1 and look(path, migrations.applied) == 1
    with closing(State(path)) as state:
        assert "notes" in look(path, objects) and look(path, database.format_of) == 1
        assert audit.digest(path) == before
        state._tables["notes"].put("t/note", Payload(data=b"x"))
        state.begin_flush()()
        assert audit.digest(path) != before


def test_a_missing_table_is_damage_once_its_migration_has_run(released, notes):
    State(path := released / "state.db").close()
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("DROP TABLE notes")
    for check in (audit.check, audit.digest):
        with pytest.raises(StateDamaged, match="notes"):
            check(path)


@FILES
def test_a_kill_at_any_statement_leaves_a_folder_that_opens(
    released, notes, monkeypatch, name, opener, steps
):
    """A copy that is taken as a statement starts is what a kill there would leave."""
    digest, open_writer, crashes = audit.digest(released / "state.db"), database.open_writer, []

    def crash(_statement):
        crashes.append(shutil.copytree(released, released.with_name(f"crash-{len(crashes)}")))

    def open_traced(*arguments):
        (writer := open_writer(*arguments)).set_trace_callback(crash)
        return writer

    with monkeypatch.context() as patch:
        patch.setattr(database, "open_writer", open_traced)
        opener(released / name).close()
    schemas = {look(folder / name, migrations.applied) for folder in crashes}
    assert schemas == set(range(1, len(getattr(migrations, steps)) + 1))
    for folder in crashes:
        assert audit.digest(folder / "state.db") == digest
        opener(folder / name).close()
        assert look(folder / name, objects) == look(released / name, objects)


@FILES
@pytest.mark.parametrize("done", range(len(NOTES) + 1))
def test_a_migration_that_fails_leaves_nothing_of_itself(
    released, monkeypatch, name, opener, steps, done
):
    sound = getattr(migrations, steps)
    monkeypatch.setattr(migrations, steps, (*sound, "".join(NOTES[:done]) + "SELECT missing"))
    with pytest.raises((StateDamaged, LogDamaged), match="no such column"):
        opener(released / name)
    assert "notes" not in look(released / name, objects)
    monkeypatch.setattr(migrations, steps, (*sound, "".join(NOTES)))
    opener(released / name).close()
    assert look(released / name, migrations.applied) == len(sound) + 1


def test_an_older_image_is_migrated_when_it_is_installed_or_restored(released, notes):
    with closing(Folder(released)) as folder:
        snapshot, backup = folder.image_path("snapshot"), folder.image_path("backup")
        for image in (snapshot, backup):
            copy_state(folder.state_path, image)
        folder.install(snapshot)
        State(folder.state_path, is_checked=True).close()
        images.rewrite_for_restore(backup, Head(lineage=7), 0, covers_leases=False)
        for path in (folder.state_path, backup):
            assert "notes" in look(path, objects) and audit.check(path)


def test_a_file_is_marked_with_a_format_by_the_commit_that_first_holds_it(released, tmp_path):
    rules = Rules(tmp_path)
    rules.apply(methods.ACTIVATE, Activation(format=2))
    assert look(rules.path, database.format_of) == 1
    rules.flush()
    assert look(rules.path, database.format_of) == audit.check(rules.path).format == 2
    with closing(Log(released / "log.db")) as log, closing(Folder(released)) as folder:
        log.raise_format(2)
        assert log.needs_sync and folder.format() == 1
        log.sync()
        assert folder.format() == 2
