"""Leases and records as a sequential model, written apart from the product's rules.

A lease may end at any moment after its holder's own deadline, so a state is a set of possibilities.
Every Acquire in a history has an owner of its own, which therefore names the lease.
"""

import math
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import fencepost as fp
from fencepost_bench.linearizability import Operation

TRUSTED_SHARE = 0.98


class Key(NamedTuple):
    generation: int = 0
    payload: bytes = b""
    writer: str = ""
    owner: str = ""
    safe_until: float = 0.0


class World(NamedTuple):
    revision: int
    keys: tuple[Key, ...]


@dataclass(frozen=True)
class Action:
    call: str
    """`transition`, `keep_alive`, `release`, `get` or `lease`."""
    steps: tuple[fp.Step, ...]
    result: object
    """What it returned, or its rejection's class. Ignored if the outcome is unknown."""


class Contract:
    def __init__(self, keys: list[str]) -> None:
        self._keys = keys
        self.initial = frozenset({World(0, (Key(),) * len(keys))})

    def step(
        self, worlds: frozenset[World], operation: Operation[Action]
    ) -> frozenset[World] | None:
        touched = [step.key for step in operation.action.steps]
        after = set()
        for world in worlds:
            choices = [
                {key, key._replace(owner="", safe_until=0.0)}
                if name in touched and key.safe_until <= operation.returned
                else {key}
                for name, key in zip(self._keys, world.keys, strict=True)
            ]
            for keys in product(*choices):
                after.add(self._apply(World(world.revision, keys), operation))
        return frozenset(world for world in after if world) or None

    def _apply(self, world: World, operation: Operation[Action]) -> World | None:
        action, is_known = operation.action, operation.returned < math.inf
        result, first = action.result, world.keys[self._keys.index(action.steps[0].key)]
        if action.call == "get":
            record = result if isinstance(result, fp.Record) else fp.Record("", b"", 0, 0, "", 0)
            return world if (record.generation, record.payload, record.owner) == first[:3] else None
        if action.call == "lease":
            return (
                world
                if first.owner == (result.owner if isinstance(result, fp.Lease) else "")
                else None
            )

        keys = list(world.keys)
        for step in action.steps:
            at = self._keys.index(step.key)
            changed = _run(keys[at], step, operation.called)
            if not isinstance(changed, Key):
                fits = result is changed or action.call == "release" or not is_known
                return world if fits else None
            keys[at] = changed
        if not is_known:
            return World(world.revision, tuple(keys))
        if not isinstance(result, fp.Outcome):
            return None if isinstance(result, type) else World(world.revision, tuple(keys))
        for step, outcome in zip(action.steps, result.steps, strict=True):
            is_fenced = (
                not isinstance(step.lease, fp.Acquire) or outcome.guard.fence == result.revision
            )
            if not is_fenced or outcome.generation != keys[self._keys.index(step.key)].generation:
                return None
        return World(result.revision, tuple(keys)) if result.revision > world.revision else None


def _run(key: Key, step: fp.Step, sent_at: float) -> Key | type[fp.Rejected]:
    lease, mutation = step.lease, step.mutation
    if isinstance(lease, fp.Acquire):
        if key.owner:
            return fp.LeaseHeld
        key = key._replace(owner=lease.owner)
    elif key.owner != (lease.guard if isinstance(lease, fp.Renew) else lease).owner:
        return fp.StaleFence
    if not isinstance(lease, fp.Guard):
        assert isinstance(lease.ttl, float)
        key = key._replace(safe_until=max(key.safe_until, sent_at + TRUSTED_SHARE * lease.ttl))

    if isinstance(mutation, fp.Create):
        if key.generation:
            return fp.AlreadyExists
    elif mutation and not key.generation:
        return fp.NoRecord
    elif mutation and mutation.expected_generation != key.generation:
        return fp.GenerationMismatch
    if isinstance(mutation, fp.Create | fp.Update):
        key = key._replace(
            generation=key.generation + 1, payload=mutation.payload, writer=key.owner
        )
    elif isinstance(mutation, fp.Delete):
        key = key._replace(generation=0, payload=b"", writer="")
    return key._replace(owner="", safe_until=0.0) if step.release else key
