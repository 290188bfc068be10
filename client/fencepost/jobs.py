"""A record that has come due, in the hands of its taker."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from fencepost.arguments import Duration
from fencepost.holding import Held
from fencepost.results import Outcome, Queue, Record
from fencepost.steps import Due, Mutation, Remove, Reschedule, Step
from fencepost_model.errors import Rejected
from fencepost_proto import sessions_pb2 as pb


@dataclass(frozen=True, slots=True, eq=False)
class Job(Held):
    """A taken record. If it is left with neither `done` nor `again`, it is soon due again."""

    record: Record
    _transition: Callable[..., Awaitable[Outcome]] = field(repr=False)

    @property
    def attempts(self) -> int:
        """How often it has been taken, this time included."""
        return self.record.attempts

    async def done(self, *steps: Step, timeout: Duration | None = None) -> Outcome:
        """Remove the record, release its key and run the steps, in one transition.

        It raises RevisionMismatch if the record has been replaced or removed since it was taken.
        """
        return await self._finish(Remove(self.record.revision), steps, timeout)

    async def again(
        self, after: Duration, *steps: Step, timeout: Duration | None = None
    ) -> Outcome:
        """As `done`, but the record stays, and is due again after this long."""
        assert self.record.due
        later = Reschedule(Due(self.record.due.queue, after), self.record.revision)
        return await self._finish(later, steps, timeout)

    async def _finish(
        self, mutation: Mutation, steps: tuple[Step, ...], timeout: Duration | None
    ) -> Outcome:
        """Its own step is checked first, and reported last, so the caller's keep their numbers."""
        own = Step(self.guard.key, self.guard, mutation, release=True)
        try:
            outcome = await self._transition(own, *steps, timeout=timeout)
        except Rejected as rejection:
            rejection.step = (rejection.step - 1) % (1 + len(steps))
            raise
        self.lost._has_ended = True
        return Outcome(outcome.revision, (*outcome.steps[1:], outcome.steps[0]))


def queues_from(parts: list[pb.Queue]) -> list[Queue]:
    """A queue with very many records due comes in several parts, each of its own moment."""
    whole: dict[str, Queue] = {}
    for part in parts:
        before = whole.get(part.name)
        due = min(part.due + (before.due if before else 0), part.records - part.taken)
        late_by = before.late_by if before else part.late_by_ms / 1000
        whole[part.name] = Queue(
            part.name, part.records - part.taken - due, due, part.taken, late_by
        )
    return list(whole.values())
