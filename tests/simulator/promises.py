"""The oracle's own account of counters, unique values and jobs, kept from the committed calls."""

from collections import Counter

from fencepost_model import records
from fencepost_model.store import Context, key_of
from fencepost_proto import transitions_pb2 as pb

TENANT = "work"


class Promises:
    def __init__(self, world, state):
        self._world, self._state = world, state
        self.sums = Counter()
        self.due_us = {}
        """By key, for each job that is not done."""
        self._payloads = {}
        self._taken = {}  # by key and fence: the payload that the taker was given

    def ran(self, steps):
        for step in steps:
            if step.fence and step.mutation in (pb.REMOVE, pb.RESCHEDULE):
                taken = self._taken.pop((step.key, step.fence))
                assert taken == self._payloads.get(step.key), "a firing beat its timer's reset"
                self._world.tally["jobs done"] += step.mutation == pb.REMOVE
            if step.mutation == pb.ADD:
                self.sums[step.key] += step.amount
            if step.mutation in (pb.PUT, pb.CREATE, pb.REMOVE):
                self._payloads[step.key] = step.payload
                self.due_us.pop(step.key, None)
            if step.due.queue:
                self.due_us[step.key] = self._state.head.now_us + step.due.after_ms * 1000
                self._world.tally["jobs put off"] += step.mutation == pb.RESCHEDULE

    def taken(self, job):
        key = job.record.key
        assert key in self.due_us, "a job was taken after it was done"
        assert self.due_us[key] <= self._state.head.now_us, "a job was taken early"
        self._taken[key, job.fence] = job.record.payload

    def check(self):
        state, holders, stored = self._state, {}, set()
        context = Context(state, state.head.now_us, TENANT)
        for path, session in state.sessions.scan(f"{TENANT}/", ""):
            key, record = key_of(path), session.record
            if record.HasField("value"):
                assert record.value == self.sums[key], "a counter is not the sum of its adds"
            for each in record.unique:
                stored.add((key, claim := f"{TENANT}/{each.name}\0{each.value}"))
                if records.generation_of(context, session):
                    assert holders.setdefault(claim, key) == key, "two records have one value"
        for claim, row in state.claims.scan(f"{TENANT}/", ""):
            assert (row.key, claim) in stored, "a value outlived its record"
        self._world.tally["values held"] += len(holders)
