"""What stands in the way of an import, gathered so that one run shows much of it."""

from collections.abc import Iterator
from contextlib import ExitStack
from hashlib import blake2b
from struct import Struct
from tempfile import TemporaryFile

from fencepost import InvalidRequest
from fencepost_cli.terminal import complain

SHOWN = 20
_ENTRY = Struct("16sQ")
_FILES = 128


class Objections:
    def __init__(self) -> None:
        self._first: list[str] = []
        self._count = 0

    def add(self, text: str) -> None:
        self._count += 1
        if self._count <= SHOWN:
            self._first.append(text)

    def raise_any(self, advice: str) -> None:
        if not self._first:
            return
        *others, last = self._first
        for text in others:
            complain(text)
        more = f", and there are {self._count - SHOWN:,} more" if self._count > SHOWN else ""
        raise InvalidRequest(f"{last}{more}. Nothing was written. {advice}")


class Repeats(ExitStack):
    """Finds names that come twice. Their digests are dealt into files, each read by itself."""

    def __init__(self) -> None:
        super().__init__()
        self._files = [self.enter_context(TemporaryFile()) for _ in range(_FILES)]  # noqa: SIM115

    def add(self, name: str, number: int) -> None:
        digest = blake2b(name.encode(), digest_size=16).digest()
        self._files[digest[0] % _FILES].write(_ENTRY.pack(digest, number))

    def __iter__(self) -> Iterator[tuple[int, int]]:
        """The numbers of each pair."""
        for file in self._files:
            file.seek(0)
            first: dict[bytes, int] = {}
            for digest, number in _ENTRY.iter_unpack(file.read()):
                if first.setdefault(digest, number) != number:
                    yield first[digest], number
