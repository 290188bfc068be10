"""What consensus needs from a log, and the kinds of entry in it."""

from typing import Protocol

# The first byte of an entry's body.
NO_OP = b"\x01"  # the engine's own, at the start of each term
COMMANDS = b"\x10"
MEMBERSHIP = b"\x11"


class Log(Protocol):
    first_index: int
    last_index: int
    synced_index: int
    changes: int
    synced_changes: int

    @property
    def term(self) -> int: ...
    @property
    def vote(self) -> str: ...
    def set_term(self, term: int, vote: str) -> None: ...
    def term_at(self, index: int) -> int | None: ...
    def body(self, index: int) -> bytes: ...
    def append(self, term: int, body: bytes) -> None: ...
    def truncate_after(self, index: int) -> None: ...
    def restart_at(self, index: int, term: int) -> None: ...
