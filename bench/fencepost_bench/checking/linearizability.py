"""Is there an order of a history's calls that fits both their timing and a sequential model?

A depth-first search over which call takes effect next (Wing and Gong), which skips any set of
calls and state that it has met before (Lowe). Orders in which fewer unknown calls take effect are
tried first. To meet a state again after more of them is no news, since none of them need happen.
"""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Generic, TypeVar

State = TypeVar("State", bound=Hashable)
Action = TypeVar("Action")


@dataclass(frozen=True, slots=True)
class Operation(Generic[Action]):
    action: Action
    called: float
    returned: float = math.inf
    """Infinite if the outcome is unknown: it may take effect at any later time, or never."""


class Verdict(Enum):
    LINEARIZABLE = "linearizable"
    VIOLATED = "not linearizable"
    TIMED_OUT = "too hard to check in time"


def check(
    history: Sequence[Operation[Action]],
    initial: State,
    step: Callable[[State, Operation[Action]], State | None],
    seconds: float,
) -> Verdict:
    """`step` gives the state after an operation, or None if its result is impossible there."""
    operations = sorted(history, key=lambda operation: operation.called)
    required = sum(1 << at for at, each in enumerate(operations) if each.returned < math.inf)
    deadline = time.monotonic() + seconds
    stack = [((1 << len(operations)) - 1, initial)]
    later: list[tuple[int, State]] = []  # orders with one more unknown call
    met: dict[tuple[int, State], list[int]] = defaultdict(list)
    while stack or later:
        if time.monotonic() > deadline:
            return Verdict.TIMED_OUT
        if not stack:
            stack, later = later, []
        left, state = stack.pop()
        if not left & required:
            return Verdict.LINEARIZABLE
        before = met[left & required, state]
        if any(left & other == left for other in before):
            continue
        before.append(left)
        for at in _may_go_next(operations, left):
            if (after := step(state, operations[at])) is not None:
                (stack if required >> at & 1 else later).append((left & ~(1 << at), after))
    return Verdict.VIOLATED


def _may_go_next(operations: list[Operation[Action]], left: int) -> list[int]:
    """Those called before any other that is left had returned; the first to return comes last."""
    found, first_return = [], math.inf
    while left:
        at = (left & -left).bit_length() - 1
        if operations[at].called > first_return:
            break
        first_return = min(first_return, operations[at].returned)
        found.append(at)
        left &= left - 1
    return sorted(found, key=lambda at: -operations[at].returned)
