"""A file of the requests that are under way, so that a process can settle them after a crash.

After a header, each line is a checksum and then `+REQUEST` or `-ID`, in base 64.
"""

import asyncio
import fcntl
import os
from base64 import b64decode, b64encode
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import IO
from zlib import crc32

from fencepost.request import Request, wire_of
from fencepost.syncing import append, sync_folder
from fencepost_model.errors import InvalidRequest
from fencepost_model.identity import Identity

REWRITE_BYTES = 4 * 1024 * 1024


class Journal:
    def __init__(self, path: Path, identity: Identity) -> None:
        self._path = path
        self._header = f"fencepost journal 1 {identity.cluster} {identity.tenant}\n".encode()
        self._open: dict[bytes, bytes] = {}
        self._unwritten: list[bytes] = []
        self._writing = asyncio.Lock()
        self._thread = ThreadPoolExecutor(1)  # the loop's own may all be busy with callers' work
        self._rewrite_at = 0
        try:
            self._file = _open_locked(path, "a+b")
        except BlockingIOError:
            raise InvalidRequest(f"another client has the journal {path} open") from None
        except OSError as error:
            raise InvalidRequest(f"cannot open the journal {path}: {error.strerror}") from None
        try:
            self.left_over = self._read()
            self._rewrite(list(self._open.values()))
        except OSError as error:
            self._file.close()
            raise InvalidRequest(f"cannot write the journal {path}: {error.strerror}") from None
        except InvalidRequest:
            self._file.close()
            raise

    async def add(self, requests: Iterable[Request]) -> None:
        """Returns once they are on the disk. Callers that wait together share one sync."""
        for request in requests:
            line = _line(b"+", wire_of(request).data)
            self._open[request.id] = line
            self._unwritten.append(line)
        await self.flush()

    def remove(self, request: Request) -> bool:
        """True if it was there. The next flush says so on the disk."""
        if not (isinstance(request, Request) and request.id in self._open):
            return False
        del self._open[request.id]
        self._unwritten.append(_line(b"-", request.id))
        return True

    async def flush(self) -> None:
        await asyncio.shield(self._flush())  # a cancelled caller must not free the lock early

    async def close(self) -> None:
        with self._thread, suppress(OSError):  # what it still holds, the next start settles again
            await self.flush()
        with suppress(OSError):
            self._file.close()
        self._open.clear()

    async def _flush(self) -> None:
        async with self._writing:
            lines, self._unwritten = self._unwritten, []
            if not lines:
                return
            write = partial(append, self._file, b"".join(lines))
            if self._file.tell() >= self._rewrite_at:
                write = partial(self._rewrite, list(self._open.values()))
            try:
                await asyncio.get_running_loop().run_in_executor(self._thread, write)
            except OSError:
                self._rewrite_at = 0  # the file may end in half a line
                self._unwritten[:0] = lines  # so that everyone who waits on them fails, or retries
                raise

    def _rewrite(self, lines: list[bytes]) -> None:
        path = self._path.with_name(self._path.name + ".new")
        with ExitStack() as on_failure:
            fresh = on_failure.enter_context(_open_locked(path, "wb"))
            append(fresh, b"".join([self._header, *lines]))
            path.replace(self._path)
            on_failure.pop_all()
        old, self._file = self._file, fresh
        with suppress(OSError):
            old.close()
        sync_folder(self._path.parent)
        self._rewrite_at = REWRITE_BYTES + 2 * self._file.tell()

    def _read(self) -> list[Request]:
        self._file.seek(0)
        if self._file.readline() not in (b"", self._header):
            raise InvalidRequest(f"{self._path} is not a journal of this cluster and tenant")
        requests: dict[bytes, Request] = {}
        for number, line in enumerate(self._file, start=2):
            if not line.endswith(b"\n"):
                break  # the crash came before its sync, so it was never sent
            if line[:9] != b"%08x " % crc32(line[9:-1]):
                raise InvalidRequest(
                    f"line {number} of the journal {self._path} is damaged; delete that line to"
                    " give up its request"
                )
            data = b64decode(line[10:])
            if line[9:10] == b"+":
                request = Request.from_bytes(data)
                requests[request.id], self._open[request.id] = request, line
            elif requests.pop(data, None):
                del self._open[data]
        return list(requests.values())


def _line(sign: bytes, data: bytes) -> bytes:
    text = sign + b64encode(data)
    return b"%08x %b\n" % (crc32(text), text)


def _open_locked(path: Path, mode: str) -> IO[bytes]:
    file = open(path, mode, opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if not os.path.samestat(os.fstat(file.fileno()), path.stat()):
            raise BlockingIOError  # its owner replaced it after our open, and holds the new one
    except OSError:
        file.close()
        raise
    return file
