"""The two kinds of file that can be imported: our own lines, and etcdctl's JSON."""

import codecs
import re
from collections.abc import Iterator
from functools import partial
from typing import IO

import msgspec

from fencepost import InvalidRequest
from fencepost_cli.moving.lines import Line
from fencepost_cli.moving.objections import Objections
from fencepost_cli.terminal import MOST_INPUT_BYTES, MOST_KEY_BYTES, show_bytes

LONGEST_LINE_BYTES = 8 * 1024 * 1024
"""JSON may spell each byte of the largest payload as six."""
_OF_ETCD = re.compile(rb'\s*\{\s*"(header|kvs|count|more)"')

Numbered = Iterator[tuple[int, Line]]


class OwnLines:
    unit = "line"

    def __init__(self, file: IO[bytes], start: int) -> None:
        self.remarks: list[str] = []
        self._file, self._start = file, start

    def __iter__(self) -> Numbered:
        self._file.seek(self._start)
        decode = msgspec.json.Decoder(Line).decode
        read_line = partial(self._file.readline, LONGEST_LINE_BYTES)
        for number, text in enumerate(iter(read_line, b""), start=1):
            if len(text) == LONGEST_LINE_BYTES:
                raise InvalidRequest(
                    f"line {number} is longer than any record; nothing was written"
                )
            try:
                if text.strip():
                    yield number, decode(text)
            except UnicodeDecodeError:
                raise InvalidRequest(
                    f"line {number} is not UTF-8; save the file as UTF-8"
                ) from None
            except msgspec.DecodeError as error:
                raise InvalidRequest(
                    f"line {number} is not a record ({error}); each line is one whole JSON object,"
                    " as `fencepost export` writes it"
                ) from None


class _Pair(msgspec.Struct):
    key: bytes
    value: bytes = b""
    lease: int | str = 0


class _Dump(msgspec.Struct):
    header: dict[str, object]
    kvs: list[_Pair] = []
    count: int = 0


class EtcdDump:
    """It is one JSON value, so all of it is in memory."""

    unit = "entry"

    def __init__(self, data: bytes, skips_invalid: bool) -> None:
        try:
            dump = msgspec.json.decode(data, type=_Dump)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise InvalidRequest(
                f"this is not the output of one `etcdctl get --prefix --write-out json`: {error}"
            ) from None
        if dump.count > len(dump.kvs):
            raise InvalidRequest(
                f"the file has {len(dump.kvs):,} of etcd's {dump.count:,} keys; leave out `--limit`"
            )
        self._pairs, self.remarks, objections = [], [], Objections()
        for number, pair in enumerate(dump.kvs, start=1):
            if _is_leased(pair) or not (why := _misfit(pair)):
                self._pairs.append((number, pair))
            elif skips_invalid:
                self.remarks.append(f"Left out {why}.")
            else:
                objections.add(why)
        objections.raise_any("Change those in etcd, or leave them out with --skip-invalid")
        if len(dump.kvs) > 1 and not any(pair.value for pair in dump.kvs):
            self.remarks.append("Warning: every value is empty, as after `--keys-only`.")

    def __iter__(self) -> Numbered:
        for number, pair in self._pairs:
            yield number, Line(show_bytes(pair.key), None, pair.value, ephemeral=_is_leased(pair))


Source = OwnLines | EtcdDump


def read(file: IO[bytes], skips_invalid: bool) -> Source:
    file.seek(0)
    start = file.read(4096)
    if not start:
        raise InvalidRequest("the file is empty, as it would be after an export that failed")
    if b"\0" in start:  # JSON has none, and UTF-16 has one in each letter
        raise InvalidRequest("the file is not text in UTF-8; if it is UTF-16, save it as UTF-8")
    skipped = len(codecs.BOM_UTF8) if start.startswith(codecs.BOM_UTF8) else 0
    file.seek(skipped)
    if _OF_ETCD.match(start, skipped):
        return EtcdDump(file.read(), skips_invalid)
    return OwnLines(file, skipped)


def _is_leased(pair: _Pair) -> bool:
    return pair.lease not in (0, "0", "")


def _misfit(pair: _Pair) -> str:
    name = f"the key '{show_bytes(pair.key[:80])}'"
    if len(pair.key) > MOST_KEY_BYTES:
        return f"{name}..., which has {len(pair.key):,} bytes, where {MOST_KEY_BYTES} is the most"
    if pair.key.decode(errors="ignore").encode() != pair.key:
        return f"{name}, which is not UTF-8"
    if len(pair.value) > MOST_INPUT_BYTES:
        return f"{name}, whose value has {len(pair.value):,} bytes, which is over 1 MiB"
    return ""
