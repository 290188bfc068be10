"""The Rust client in a process of its own, behind as much of `fp.Client` as a fault run calls."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any

import fencepost as fp
from fencepost_bench.background import in_tasks
from fencepost_testing.harness.expectations import CheckFailed

TIMEOUT_S = 10.0
_ERRORS: dict[str, type[fp.FencepostError]] = {
    "NotSent": fp.NotTransmitted,
    "Unknown": fp.OutcomeUnknown,
    "Barred": fp.EpochNotActive,
    "Forgotten": fp.Retired,
    "Invalid": fp.InvalidRequest,
    "Protocol": fp.FencepostError,
}
"""Rust's other errors, and its reasons for a rejection, have the same names as Python's."""


class Program:
    """One of `clients/rust/bench`. It reads and writes lines of JSON."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout
        self.pid, self._input, self._output = process.pid, process.stdin, process.stdout

    def write(self, value: object) -> None:
        self._input.write(json.dumps(value, default=bytes.decode).encode() + b"\n")

    async def read(self) -> Any:
        if not (line := await self._output.readline()):
            raise CheckFailed("the Rust program has stopped")
        return json.loads(line)


@asynccontextmanager
async def running(*command: Path) -> AsyncIterator[Program]:
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe)
    try:
        yield Program(process)
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


@asynccontextmanager
async def connect(caller: Path, config: Path) -> AsyncIterator["RustClient"]:
    async with fp.connect(config) as python, running(caller, config) as program:
        client = RustClient(program, python)
        async with in_tasks(client.read_answers()):
            await client.get("connected")
            yield client


class RustClient:
    """A Python client prepares the requests that Rust executes, and then replays them."""

    def __init__(self, program: Program, python: fp.Client) -> None:
        self.prepare, self.execute_many = python.prepare, python.execute_many
        self.answered = 0
        """Calls that came to a result or a rejection."""
        self._program, self._ids = program, count()
        self._answers: dict[int, asyncio.Queue[Any]] = {}

    async def get(self, key: str, timeout: float = TIMEOUT_S) -> fp.Record | None:
        return _record(await self._call(timeout, "get", key=key))

    async def lease(self, key: str, timeout: float) -> fp.Lease | None:
        found = await self._call(timeout, "lease", key=key)
        return fp.Lease(**found) if found else None

    async def leases(self, prefix: str) -> list[fp.Lease]:
        return [fp.Lease(**each) for each in await self._call(TIMEOUT_S, "leases", prefix=prefix)]

    async def keep_alive(self, guard: fp.Guard, ttl: float, timeout: float) -> fp.Lease:
        return fp.Lease(**await self._call(timeout, "keep_alive", guard=asdict(guard), ttl=ttl))

    async def release(self, guard: fp.Guard, timeout: float) -> None:
        await self._call(timeout, "release", guard=asdict(guard))

    async def put(self, key: str, payload: bytes) -> fp.Outcome:
        return await self.transition(fp.Step(key, None, fp.Put(payload)), timeout=TIMEOUT_S)

    async def transition(self, *steps: fp.Step, timeout: float) -> fp.Outcome:
        return _outcome(await self._call(timeout, "transition", steps=_encoded(steps)))

    async def execute(self, request: fp.Request, timeout: float) -> fp.Outcome:
        return _outcome(await self._call(timeout, "execute", saved=list(request.to_bytes())))

    async def do_job(
        self,
        queue: str,
        ttl: float,
        busy: float,
        counter: str,
        on_taken: Callable[[fp.Record], None],
    ) -> fp.Outcome | None:
        """Waits a second for a job, and is `busy` with it before it adds 1 to the counter."""
        fields = {"queue": queue, "owner": "rust", "ttl": ttl, "busy": busy, "counter": counter}
        answers = self._answers[self._send(TIMEOUT_S, "do_job", **fields)]
        if not (record := _record(_value_of(await answers.get()))):
            return None
        on_taken(record)
        return _outcome(_value_of(await answers.get()))

    async def belong(
        self, group: str, name: str, shards: int, ttl: float, seconds: float
    ) -> AsyncIterator[tuple[int, float, float]]:
        """Gives each shard that the member has worked on, with when that began and ended."""
        fields = {"group": group, "name": name, "shards": shards, "ttl": ttl, "seconds": seconds}
        answers = self._answers[self._send(TIMEOUT_S, "belong", **fields)]
        while spell := _value_of(await answers.get()):
            yield tuple(spell)

    def watch(self, prefix: str, after: int, leases: bool) -> AsyncIterator[fp.Event]:
        call_id = self._send(TIMEOUT_S, "watch", prefix=prefix, after=after, leases=leases)
        return _Events(self._answers[call_id])

    async def read_answers(self) -> None:
        try:
            while True:
                answer = await self._program.read()
                self._answers[answer["id"]].put_nowait(answer)
        except CheckFailed as failure:
            for answers in self._answers.values():
                answers.put_nowait({"error": "Protocol", "message": str(failure)})

    def _send(self, timeout: float, kind: str, **fields: object) -> int:
        self._answers[call_id := next(self._ids)] = asyncio.Queue()
        self._program.write({"id": call_id, "timeout": timeout, "call": {"kind": kind, **fields}})
        return call_id

    async def _call(self, timeout: float, kind: str, **fields: object) -> Any:
        call_id = self._send(timeout, kind, **fields)
        answer = await asyncio.wait_for(self._answers[call_id].get(), timeout + TIMEOUT_S)
        del self._answers[call_id]
        try:
            value = _value_of(answer)
        except fp.Rejected:
            self.answered += 1
            raise
        self.answered += 1
        return value


class _Events(AsyncIterator[fp.Event]):
    """Not a generator, which would end at its first error or cancelled read."""

    def __init__(self, answers: asyncio.Queue[Any]) -> None:
        self._answers = answers

    async def __anext__(self) -> fp.Event:
        event = _value_of(await self._answers.get())
        kind, record = fp.EventKind[event.pop("kind")], _record(event.pop("record"))
        event["reason"] = event["reason"] and fp.EndReason[event["reason"]]
        return fp.Event(kind=kind, record=record, **event)


def _value_of(answer: dict[str, Any]) -> Any:
    if name := answer.get("error"):
        raise (_ERRORS.get(name) or getattr(fp, name))(answer["message"])
    return answer["value"]


def _encoded(steps: Iterable[fp.Step]) -> list[object]:
    def with_kind(part: Any) -> object:
        return {"kind": type(part).__name__, **asdict(part)} if part else None

    return [
        {
            "key": step.key,
            "release": step.release,
            "if_revision": getattr(step, "if_revision", None),
        }
        | {"lease": with_kind(step.lease), "mutation": with_kind(step.mutation)}
        for step in steps
    ]


def _record(fields: Any) -> fp.Record | None:
    return fp.Record(**fields | {"payload": fields["payload"].encode()}) if fields else None


def _outcome(fields: Any) -> fp.Outcome:
    steps = [
        fp.StepOutcome(fp.Guard(**step["guard"]), step["generation"], step["value"])
        for step in fields["steps"]
    ]
    return fp.Outcome(fields["revision"], tuple(steps))
