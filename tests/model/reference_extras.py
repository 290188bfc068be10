"""The reference's account of what a record has beside its payload, and of who has which value."""

import math
from dataclasses import dataclass, field, replace

import fencepost as fp

TAKEN = math.inf


class No(Exception):
    pass


def require(condition, otherwise):
    if not condition:
        raise No(otherwise)


@dataclass(frozen=True)
class Extras:
    unique: dict = field(default_factory=dict)
    tags: dict = field(default_factory=dict)
    value: int | None = None
    queue: str = ""
    due_at: float = 0
    set_in: int = 0
    """The revision, which breaks ties."""
    attempts: int = 0

    @property
    def size(self):
        texts = [*self.unique, *self.unique.values(), *self.tags, *self.tags.values(), self.queue]
        return len("".join(texts)) + 8 * (self.value is not None)

    def due(self, due, now, revision):
        return replace(self, queue=due.queue, due_at=now + due.after, set_in=revision)

    def backed_off(self, ended_at, revision):
        if self.due_at != TAKEN:
            return self
        return replace(self, due_at=ended_at + min(2 ** (self.attempts - 1), 60), set_in=revision)

    def after(self, mutation, now, revision):
        """Unique values are left to `settle`."""
        match mutation:
            case fp.Create() | fp.Put():
                fresh = Extras(tags=mutation.tags or {})
                return fresh.due(mutation.due, now, revision) if mutation.due else fresh
            case fp.Update():
                return replace(self, value=None)
            case fp.Reschedule(due):
                return self.due(due, now, revision)
            case fp.Add(amount, least, most):
                value = (self.value or 0) + amount
                bounds = -(2**63) if least is None else least, 2**63 - 1 if most is None else most
                require(bounds[0] <= value <= bounds[1], "OUT_OF_RANGE")
                return replace(self, value=value)
        return self


def settle(steps, own, lasting, lingering, picked):
    """Each step's unique values, by key.

    `own` has those of live records, by key. `lasting` are pairs of a name and a value that the
    transition leaves where they are, and `lingering` those of records that wait to be swept. Which
    free number is picked is the product's choice: `picked` has it, by key and name.
    """
    wanted = [
        (step.key, name, own.get(step.key, {}).get(name, each) if _is_pick(each) else each)
        for step in steps
        for name, each in (getattr(step.mutation, "unique", None) or {}).items()
    ]
    taken, settled = set(lasting), {}
    for key, name, value in sorted(wanted, key=lambda each: _is_pick(each[2])):
        if _is_pick(value):
            free = [str(n) for n in range(value.size) if (name, str(n)) not in taken]
            choice = picked.get((key, name))
            free = [n for n in free if n == choice] or [
                n for n in free if (name, n) not in lingering
            ]
            require(free, "POOL_EMPTY")
            value = free[0]
        require((name, value) not in taken, "NOT_UNIQUE")
        taken.add((name, value))
        settled.setdefault(key, {})[name] = value
    return settled


def _is_pick(value):
    return isinstance(value, fp.Pick)
