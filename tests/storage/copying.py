"""A copy of a state, for tests that have no event loop to await `images.copy` on."""

import sqlite3
from contextlib import closing

from fencepost_storage import database


def copy_state(state_path, image):
    database.remove(image)
    with (
        closing(database.open_reader(state_path, database.StateDamaged)) as source,
        closing(sqlite3.connect(image)) as target,
    ):
        source.backup(target)
        target.execute("PRAGMA journal_mode = DELETE")
