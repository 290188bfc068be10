import shutil
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fencepost_model.formats import TooNew
from fencepost_storage import log as storage
from fencepost_storage.database import LogDamaged
from fencepost_storage.log import Log, LogHeader
from tests.support import flip


def new_log(folder, entries=0):
    storage.create(folder / "log.db", LogHeader(id="v1", vote="nobody-yet"), 1, 0)
    log = Log(folder / "log.db")
    for number in range(entries):
        log.append(1, b"entry-%03d" % number)
        log.sync()
    return log


def contents(log):
    return [(log.term_at(i), log.body(i)) for i in range(log.first_index + 1, log.last_index + 1)]


@given(st.lists(st.tuples(st.sampled_from("aaatrsxb"), st.integers(0, 5)), max_size=40))
def test_a_reopened_log_is_what_was_last_synced(tmp_path_factory, script):
    log = new_log(folder := tmp_path_factory.mktemp("log"))
    entries, first, job = [], 1, None
    synced = staged = first, []
    for number, (action, amount) in enumerate(script):
        if action == "a":
            entries.append((number, b"%d" % number))
            log.append(*entries[-1])
        elif action == "t":
            del entries[amount:]
            log.truncate_after(first + len(entries))
        elif action == "r":
            entries, first = [], first + amount
            log.restart_at(first, number)
        elif action == "x":
            log.trim(first + amount, keep_bytes=0)
            entries, first = entries[log.first_index - first :], log.first_index
        elif job:
            job()
            log.end_sync()
            job, synced = None, staged
        else:
            job, staged = log.begin_sync(), (first, list(entries))
        assert (log.first_index, contents(log)) == (first, entries)
    log.close()
    with closing(Log(folder / "log.db")) as log:
        assert (log.first_index, contents(log)) == synced


def test_a_long_log_is_trimmed_a_slice_to_a_sync_and_opens_after_each(tmp_path, monkeypatch):
    log = new_log(tmp_path, entries=20)
    monkeypatch.setattr(storage, "TRIM_SLICE_BYTES", log.bytes_after(log.last_index - 5))
    firsts, has_more = [], True
    while has_more:
        has_more = log.trim(18, keep_bytes=0)
        log.sync()
        log.close()
        log = Log(tmp_path / "log.db")
        firsts.append(log.first_index)
    log.close()
    assert firsts == [6, 11, 16, 18]


def test_entries_beyond_the_cache_are_read_from_the_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "CACHE_BYTES", 100)
    log = new_log(tmp_path, entries=20)
    assert contents(log) == [(1, b"entry-%03d" % number) for number in range(20)]


@pytest.mark.parametrize("marker", [b"entry-007", b"nobody-yet"])
def test_a_flipped_byte_in_an_entry_or_the_vote_is_noticed(tmp_path, marker):
    new_log(tmp_path, entries=10).close()
    assert flip(tmp_path / "log.db", marker)
    with pytest.raises(LogDamaged, match="checksum"):
        Log(tmp_path / "log.db")


@pytest.mark.parametrize("kept", [0, 100, 4096, 8192])
def test_a_truncated_file_is_noticed(tmp_path, kept):
    new_log(tmp_path, entries=10).close()
    (tmp_path / "log.db").write_bytes((tmp_path / "log.db").read_bytes()[:kept])
    with pytest.raises(LogDamaged):
        Log(tmp_path / "log.db")


@pytest.mark.parametrize("damage", ["flip", "cut", "delete"])
def test_a_lost_wal_tail_is_noticed(tmp_path, damage):
    (live := tmp_path / "live").mkdir()
    with closing(new_log(live, entries=10)):
        crashed = shutil.copytree(
            live, tmp_path / "crashed", ignore=shutil.ignore_patterns("*-shm")
        )
    wal = crashed / "log.db-wal"
    if damage == "flip":
        assert flip(wal, b"entry-009")
    elif damage == "cut":
        wal.write_bytes(wal.read_bytes()[:-5000])
    else:
        wal.unlink()
    with pytest.raises(LogDamaged, match="lost its latest commits"):
        Log(crashed / "log.db")


def test_a_newer_format_is_left_untouched(tmp_path):
    new_log(tmp_path, entries=1).close()
    with closing(sqlite3.connect(tmp_path / "log.db")) as database:
        database.execute("PRAGMA user_version = 99")
    before = (tmp_path / "log.db").read_bytes()
    with pytest.raises(TooNew, match="upgrade"):
        Log(tmp_path / "log.db")
    assert (tmp_path / "log.db").read_bytes() == before
