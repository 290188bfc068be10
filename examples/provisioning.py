"""Changing an outside system so that a worker's death at any step is safe.

    fencepost cert issue cluster fixer --role reconciler
    fencepost fact bind approval/SUBSCRIBER granted --config cluster/client.toml
    python examples/provisioning.py work      cluster/client.toml ADDRESS SUBSCRIBER
    python examples/provisioning.py reconcile cluster/fixer.toml  ADDRESS SUBSCRIBER

ADDRESS is what `provider.py` printed. The worker waits for a line of input (or its end) after each
step, so that you can kill it there.
"""

import json
import sys
from contextlib import closing
from hashlib import sha256
from http.client import HTTPConnection
from typing import Any

import fencepost as fp

PLAN = {"apn": "internet", "qos": "gold"}
TTL_S = 2


class Provider:
    def __init__(self, address: str, subscriber: str) -> None:
        self.address = address
        self.wanted = {f"{subscriber}/{name}": value for name, value in PLAN.items()}

    def look(self) -> dict[str, str]:
        settings = self.call("GET")["settings"]
        return {name: settings[name] for name in self.wanted if name in settings}

    def has_drifted(self, seen: dict[str, str]) -> bool:
        return not seen.items() <= self.wanted.items()

    def call(self, method: str, body: object = None) -> Any:
        with closing(HTTPConnection(self.address, timeout=TTL_S)) as connection:
            connection.request(method, "/", json.dumps(body) if body else None)
            return json.load(connection.getresponse())


def digest(value: object) -> bytes:
    return sha256(json.dumps(value, sort_keys=True).encode()).digest()


def done(step: str) -> None:
    print(step, flush=True)
    sys.stdin.readline()


def work(client: fp.BlockingClient, provider: Provider, subscriber: str) -> None:
    approval = client.fact(f"approval/{subscriber}")
    if approval is None:
        sys.exit("there is no approval")
    operation = f"provision/{subscriber}"
    plan = client.bind(operation, json.dumps(PLAN).encode(), {approval.name: approval.digest})
    done("planned")

    with client.hold(f"subscriber/{subscriber}", "worker", TTL_S, wait=3 * TTL_S) as lease:
        guard, seen = lease.guard, provider.look()
        if provider.has_drifted(seen):
            sys.exit("the provider has drifted from the plan; nothing was changed")
        done("verified")
        absent = {name: value for name, value in provider.wanted.items() if name not in seen}
        if absent:
            # An identity is never declared twice, so each attempt's includes its fence.
            duty = fp.Obligation(operation, f"repair-{guard.fence}", digest(absent))
            client.transition(fp.Step(guard.key, guard, oblige=duty))
            done("declared")
            for name, value in absent.items():
                provider.call("POST", {name: value})
                done("repaired")
            if provider.call("POST", provider.wanted)["mutations"]:
                sys.exit("a replay changed the provider; the key stays blocked")
            done("replayed")
            client.settle(duty, fp.ObligationState.APPLIED, digest(provider.look()), guard=guard)
            done("settled")
        client.bind(f"{operation}/result", digest(provider.wanted), {operation: plan.digest}, guard)
        done("recorded")


def reconcile(client: fp.BlockingClient, provider: Provider, subscriber: str) -> None:
    """A real one first waits out the longest time that the provider may sit on a call."""
    for duty in client.obligations(fp.ObligationState.OUTSTANDING):
        if duty.operation != f"provision/{subscriber}" or client.lease(duty.key):
            continue
        seen = provider.look()
        client.observe(duty, digest(seen))
        if provider.has_drifted(seen):
            state = fp.ObligationState.QUARANTINED
        elif seen == provider.wanted:
            state = fp.ObligationState.APPLIED
        else:  # not in full, and the next worker repairs only what is absent
            state = fp.ObligationState.NOT_APPLIED
        print(client.settle(duty, state, digest(seen)).state.name)


if __name__ == "__main__":
    job, config, address, subscriber = sys.argv[1:]
    with fp.connect_sync(config) as client:
        try:
            {"work": work, "reconcile": reconcile}[job](
                client, Provider(address, subscriber), subscriber
            )
        except (fp.Blocked, fp.LeaseHeld) as error:
            sys.exit(str(error))
