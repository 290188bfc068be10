"""The contract as a small in-memory model. It shares no code with the product."""

from collections import Counter
from dataclasses import dataclass, replace
from hashlib import sha256

import fencepost as fp

BLOCKING = ("OUTSTANDING", "QUARANTINED")


class No(Exception):
    pass


def require(condition, otherwise):
    if not condition:
        raise No(otherwise)


@dataclass(frozen=True)
class Duty:
    state: str
    fence: int
    version: int
    settled_as: tuple = ()
    """Settling it the same way again changes nothing."""


class Reference:
    def __init__(self, capacity, slots, batch, retention):
        self.capacity, self.slots, self.batch, self.retention = capacity, slots, batch, retention
        self.now = self.revision = 0
        self.records, self.leases = {}, {}  # by (tenant, key); the last item is the expiry
        self.v1, self.v2 = {}, {}
        self.active, self.retired, self.reclaiming = 1, 0, []
        self.bound, self.last_bound = Counter(), {}
        self.facts, self.progress, self.duties = {}, {}, {}

    def record(self, path):
        found = self.records.get(path)
        return found if found and found[-1] > self.now else None

    def lease(self, path):
        found = self.leases.get(path)
        return found if found and found[-1] > self.now else None

    def holds(self, tenant, guard):
        return (self.lease((tenant, guard.key)) or ())[:2] == (guard.owner, guard.fence)

    def execute(self, tenant, id_, made_for, body, run):
        """`made_for` is the body that the ID was prepared with."""
        if len(id_) == 16:
            if (tenant, id_) not in self.v1:
                self.v1[tenant, id_] = body, self._attempt(run)
            first_body, outcome = self.v1[tenant, id_]
            return outcome if first_body == body else "REQUEST_CONFLICT"
        epoch = int.from_bytes(id_[:8])
        if made_for != body:
            return "REQUEST_CONFLICT"
        if epoch <= self.retired:
            return "RETIRED"
        if (tenant, id_) in self.v2:
            return self.v2[tenant, id_]
        if epoch != self.active:
            return "EPOCH_NOT_ACTIVE"
        if self.bound[epoch] == self.capacity:
            return "HISTORY_FULL"
        self.bound[epoch] += 1
        self.last_bound[epoch] = self.now
        self.v2[tenant, id_] = self._attempt(run)
        return self.v2[tenant, id_]

    def maintain(self):
        taken = self.active - self.retired + bool(self.reclaiming)
        if not self.reclaiming:
            if taken < self.slots:
                self.active += self.bound[self.active] == self.capacity
            elif self.last_bound[self.retired + 1] + self.retention <= self.now:
                self.retired += 1
                self.reclaiming = [k for k in self.v2 if int.from_bytes(k[1][:8]) == self.retired]
        for receipt in self.reclaiming[: self.batch]:
            del self.v2[receipt]
        del self.reclaiming[: self.batch]

    def transition(self, tenant, steps):
        before = dict(self.records), dict(self.leases), dict(self.duties)
        try:
            results = [self._step(tenant, step) for step in steps]
        except No:
            self.records, self.leases, self.duties = before
            raise
        self.revision += 1
        return self.revision, results

    def keep_alive(self, tenant, guard, ttl):
        require(self.holds(tenant, guard), "STALE_FENCE")
        owner, fence, expiry = self.leases[tenant, guard.key]
        self.leases[tenant, guard.key] = owner, fence, max(expiry, self.now + ttl)

    def release(self, tenant, guard):
        if self.holds(tenant, guard):
            del self.leases[tenant, guard.key]
            self.revision += 1

    def sweep(self):
        dead = [
            (table, path)
            for table in (self.records, self.leases)
            for path, row in table.items()
            if row[-1] <= self.now
        ]
        self.revision += len({path for _, path in dead})
        for table, path in dead:
            del table[path]

    def bind(self, tenant, name, content, requires):
        if (tenant, name) in self.facts:
            require(self.facts[tenant, name] == (content, requires), "FACT_CONFLICT")
            return False
        for other, digest in requires.items():
            found = self.facts.get((tenant, other))
            require(found and sha256(found[0]).digest() == digest, "MISSING_DEPENDENCY")
        self.facts[tenant, name] = content, requires
        return True

    def set_progress(self, tenant, operation, expected):
        require((tenant, operation) in self.facts, "MISSING_DEPENDENCY")
        require(self.progress.get((tenant, operation), 0) == expected, "STALE_VERSION")
        self.progress[tenant, operation] = expected + 1
        return expected + 1

    def settle(self, tenant, named, state, evidence, successor, guard):
        duty = self.duties.get((tenant, named))
        require(duty, "MISSING_DEPENDENCY")
        heir = replace(successor, key=named.key) if state == "SUPERSEDED" else None
        if duty.settled_as == (state, evidence, heir):
            return state
        require(duty.state in BLOCKING, "OBLIGATION_CONFLICT")
        if guard:
            is_declarer = (guard.key, guard.fence) == (named.key, duty.fence)
            require(is_declarer and self.holds(tenant, guard), "STALE_FENCE")
        if state in ("NOT_APPLIED", "SUPERSEDED"):
            lease = self.lease((tenant, named.key))
            require(not lease or lease[1] != duty.fence, "OBLIGATION_CONFLICT")
        if heir:
            self._declare(tenant, heir, 0)
        self.duties[tenant, named] = Duty(
            state, duty.fence, duty.version + 1, (state, evidence, heir)
        )
        return state

    def _attempt(self, run):
        try:
            return run()
        except No as no:
            return no.args[0]

    def _declare(self, tenant, named, fence):
        require((tenant, named.operation) in self.facts, "MISSING_DEPENDENCY")
        require((tenant, named) not in self.duties, "OBLIGATION_CONFLICT")
        self.duties[tenant, named] = Duty("OUTSTANDING", fence, 1)

    def _step(self, tenant, step):
        path, action, mutation = (tenant, step.key), step.lease, step.mutation
        record, named = self.record(path), step.oblige and replace(step.oblige, key=step.key)
        blockers = {
            other: duty
            for (owner, other), duty in self.duties.items()
            if (owner, other.key) == path and duty.state in BLOCKING
        }
        claims = False
        if isinstance(action, fp.Acquire):
            claims = named in blockers and blockers[named] == Duty("OUTSTANDING", 0, 1)
            require(claims or not blockers, "BLOCKED")
            require(not self.lease(path), "LEASE_HELD")
            require(action.expected_fence in (None, record[2] if record else 0), "STALE_FENCE")
            self.leases[path] = action.owner, self.revision + 1, self.now + action.ttl
        elif isinstance(action, fp.Renew):
            self.keep_alive(tenant, action.guard, action.ttl)
        else:
            require(self.holds(tenant, action), "STALE_FENCE")
        owner, fence, _ = self.leases[path]
        if claims:
            self.duties[tenant, named] = Duty("OUTSTANDING", fence, 2)
        elif named:
            require(not blockers, "BLOCKED")
            self._declare(tenant, named, fence)

        if isinstance(mutation, fp.Create):
            require(not record, "ALREADY_EXISTS")
            record = b"", 0, 0, "", float("inf")
        elif mutation:
            require(record, "NO_RECORD")
            require(record[1] == mutation.expected_generation, "GENERATION_MISMATCH")
        if isinstance(mutation, fp.Delete):
            record = None
        elif mutation:
            expiry = self.now + mutation.ttl if mutation.ttl else record[-1]
            if not isinstance(mutation, fp.RefreshTtl):
                record = mutation.payload, record[1] + 1, fence, owner, expiry
            record = (*record[:-1], expiry)
        self.records.pop(path, None)
        if record:
            self.records[path] = record
        if step.release:
            del self.leases[path]
        return fence, record[1] if record else 0
