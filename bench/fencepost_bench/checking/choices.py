"""What one contending caller has learned of the keys, and the steps that it picks from that."""

from collections.abc import Iterator
from dataclasses import replace
from random import Random

import fencepost as fp
from fencepost.steps import LeaseAction, Mutation


class Chooser:
    """What it knows is often out of date, so its steps meet every kind of rejection."""

    def __init__(self, random: Random, serials: Iterator[int]) -> None:
        self.guards: dict[str, fp.Guard] = {}
        self._generations: dict[str, int] = {}
        self._revisions: dict[str, int] = {}
        self._random, self._serials = random, serials

    def steps(self, keys: list[str], group: list[str]) -> list[fp.Step]:
        """A parent is never among the keys, so no transition gives up the parent that it uses."""
        parents = [self.guards[key] for key in group if key in self.guards and key not in keys]
        steps = [self._step(key, parents) for key in keys]
        if (other := self._random.choice(group)) not in keys and self._random.random() < 0.2:
            steps.append(fp.Check(other, self._revisions.get(other, 0)))
        return steps

    def saw_record(self, key: str, record: object) -> None:
        self._generations[key] = record.generation if isinstance(record, fp.Record) else 0
        self._revisions[key] = record.revision if isinstance(record, fp.Record) else 0

    def saw_outcome(self, steps: list[fp.Step], outcome: object) -> None:
        if outcome is fp.StaleFence:
            for step in steps:
                self.guards.pop(getattr(step.lease, "parent", step).key, None)
        if not isinstance(outcome, fp.Outcome):
            return
        for step, result in zip(steps, outcome.steps, strict=True):
            self._generations[step.key] = result.generation
            if step.mutation:
                self._revisions[step.key] = outcome.revision if result.generation else 0
            if step.lease:
                self.guards[step.key] = result.guard
            if step.release and self._random.random() < 0.7:  # the rest are tried again
                del self.guards[step.key]
            if isinstance(step.lease, fp.Transfer):
                self._follow_transfer(step.lease.guard.owner, result.guard)

    def _follow_transfer(self, giver: str, parent: fp.Guard) -> None:
        """Some children keep their old guards, which must now be refused."""
        for key, guard in self.guards.items():
            if guard.owner == giver and self._random.random() < 0.7:
                self.guards[key] = replace(parent, key=key)

    def _step(self, key: str, parents: list[fp.Guard]) -> fp.Step:
        token = str(next(self._serials))
        lease = self._lease_action(key, token, parents)
        mutation = self._mutation(key, token.encode(), is_leased=lease is not None)
        return fp.Step(key, lease, mutation, lease is not None and self._random.random() < 0.25)

    def _lease_action(self, key: str, owner: str, parents: list[fp.Guard]) -> LeaseAction | None:
        random = self._random
        ttl = random.choice((0.1, 0.3, 1.5))
        if parents and random.random() < 0.2:
            return fp.Under(random.choice(parents))
        if guard := self.guards.get(key):
            return random.choice((guard, fp.Renew(guard, ttl), fp.Transfer(guard, owner, ttl)))
        if parents and random.random() < 0.7:
            return fp.AcquireUnder(random.choice(parents))
        return fp.Acquire(owner, ttl) if random.random() < 0.8 else None

    def _mutation(self, key: str, payload: bytes, is_leased: bool) -> Mutation | None:
        random, generation = self._random, self._generations.get(key, 0)
        revision = random.choice((None, self._revisions.get(key, 0)))
        ephemeral = is_leased and random.random() < 0.4
        put = fp.Put(payload, revision, ephemeral=ephemeral)
        choices: list[Mutation | None] = [put, put, fp.Remove(revision)]
        if generation:
            choices += [fp.Update(payload, generation)] * 3 + [fp.Delete(generation)]
        else:
            choices += [fp.Create(payload, ephemeral=ephemeral)] * 2
        return random.choice([*choices, None] if is_leased else choices)
