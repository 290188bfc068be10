"""A file of the requests that are under way, so that a process can settle them after a crash.

After a header, each line is a checksum and then `+REQUEST` or `-ID`, in base 64.
"""

import asyncio
import errno
import os
from base64 import b64decode, b64encode
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import IO
from zlib import crc32

from fencepost._process import forks
from fencepost.request import Request, wire_of
from fencepost_files.syncing import append, sync_path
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
        self._flushing_soon: asyncio.Task[bool] | None = None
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
        forks.opened(self, Journal._leave_to_parent)

    async def add(self, requests: Iterable[Request]) -> None:
        """Returns once they are on the disk. Callers that wait together share one sync."""
        for request in requests:
            line = _line(b"+", wire_of(request).data)
            self._open[request.id] = line
            self._unwritten.append(line)
        await self.flush()

    def remove(self, request: Request) -> None:
        """The next flush says so on the disk."""
        if self._open.pop(request.id, None):
            self._unwritten.append(_line(b"-", request.id))

    async def flush(self) -> None:
        await asyncio.shield(self._flush())  # a cancelled caller must not free the lock early

    def flush_soon(self) -> asyncio.Task[bool]:
        """For a caller that cannot wait. All that ask before it starts share one task."""
        self._flushing_soon = self._flushing_soon or asyncio.create_task(self._try_flush())
        return self._flushing_soon

    async def close(self) -> bool:
        """False if the file is out of date. What it still holds, the next start settles again."""
        with self._thread:
            is_current = await self._try_flush()
        forks.closed(self)
        with suppress(OSError):
            self._file.close()
        self._open.clear()
        return is_current

    def _leave_to_parent(self) -> None:
        """A child's copy of the descriptor would hold the lock after the parent had gone."""
        with Path(os.devnull).open("wb") as nothing:
            os.dup2(nothing.fileno(), self._file.fileno())

    async def _try_flush(self) -> bool:
        self._flushing_soon = None
        try:
            await self.flush()
        except OSError:
            return False
        return True

    async def _flush(self) -> None:
        async with self._writing:
            if not self._unwritten:
                return
            if self._file.closed:
                raise OSError(errno.EBADF, "it is closed")
            lines, self._unwritten = self._unwritten, []
            write = partial(append, self._file, b"".join(lines))
            if self._file.tell() >= self._rewrite_at:
                write = partial(self._rewrite, list(self._open.values()))
            try:
                await asyncio.get_running_loop().run_in_executor(self._thread, write)
            except (OSError, asyncio.CancelledError):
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
        sync_path(self._path.parent)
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
    try:
        import fcntl  # late, so that all but the journal works on a system without it
    except ImportError:
        raise InvalidRequest("a journal needs `flock`, which this system lacks") from None
    file = open(path, mode, opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if not os.path.samestat(os.fstat(file.fileno()), path.stat()):
            raise BlockingIOError  # its owner replaced it after our open, and holds the new one
    except OSError:
        file.close()
        raise
    return file
