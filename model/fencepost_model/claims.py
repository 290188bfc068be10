"""The unique values of one transition: that no two records would have one, and which are picked."""

from collections.abc import Iterator, Sequence
from itertools import chain

from fencepost_model import effects, indexes, pools, records
from fencepost_model.rejections import Rejection
from fencepost_model.store import Context, StepState
from fencepost_proto.state_pb2 import Reason


def settle(context: Context, states: Sequence[StepState]) -> None:
    """Gives each step its `unique`, or raises Rejection. It changes nothing that is stored."""
    claims = _Claims(context, states)
    for claim in (claims.claim_given, claims.pick):  # so that no pick takes what a later step names
        for at, state in enumerate(states):
            try:
                claim(state)
            except Rejection as rejection:
                rejection.details.step = at
                raise


class _Claims:
    def __init__(self, context: Context, states: Sequence[StepState]) -> None:
        self._context, self._states = context, states
        self._keys: dict[tuple[str, str], str] = {}  # by name and value
        self._free: dict[tuple[str, int], Iterator[str]] = {}  # by name and size

    def claim_given(self, state: StepState) -> None:
        if not (wanted := state.step.unique[:]):
            return
        state.unique, key = {}, state.step.key
        is_live = records.generation_of(self._context, state.session)
        own = {each.name: each.value for each in state.session.record.unique} if is_live else {}
        for each in wanted:
            name = each.name
            if (value := own.get(name) if each.pick else each.value) is None:
                continue
            holder = self._keys.setdefault((name, value), key)
            if holder == key and value != own.get(name):
                holder = self._lasting_holder(name, value) or key
            if holder != key:
                raise Rejection(Reason.VALUE_IS_TAKEN, key=holder)
            state.unique[name] = value

    def pick(self, state: StepState) -> None:
        if state.unique is None or len(state.unique) == len(state.step.unique):
            return
        for each in state.step.unique:
            if (name := each.name) not in state.unique:
                free = self._free.setdefault((name, each.pick), self._candidates(name, each.pick))
                value = next((value for value in free if (name, value) not in self._keys), None)
                if value is None:
                    raise Rejection(Reason.POOL_IS_EMPTY, number=each.pick)
                self._keys[name, value], state.unique[name] = state.step.key, value

    def _candidates(self, name: str, size: int) -> Iterator[str]:
        """The free numbers, and last those that this very transition frees."""
        freed = (
            number
            for state in self._states
            for each in state.session.record.unique
            if each.name == name
            and (number := pools.number_in(each.value)) is not None
            and number < size
            and not self._lasting_holder(name, each.value)
        )
        return map(str, chain(pools.free_numbers(self._context, name, size), freed))

    def _lasting_holder(self, name: str, value: str) -> str | None:
        """The key of the live record that has the value, unless a step takes it away."""
        context = self._context
        if (key := indexes.claimant(context, name, value)) is None:
            return None
        session = context.store.sessions.get(context.path(key))
        if not (session and records.generation_of(context, session)):
            return None
        for state in self._states:
            if state.step.key == key:
                keeps = effects.leaves_record(context, state) and not effects.replaces_record(state)
                return key if keeps else None
        return key
