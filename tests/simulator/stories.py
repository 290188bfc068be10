"""Holds what events say of time, callers and ends of leases to what the log's entries did."""

from fencepost_proto.sessions_pb2 import Event, Record


class Stories:
    def __init__(self, world):
        self._world = world
        self._grants = {}  # by path
        self.details = []
        """Of each event in turn, what a watch must show: its time, caller and reason."""

    def follow(self, batch, changes):
        for kind, path, _, details, (time_ms, caller) in changes:
            end = Event.FromString(details) if kind == Event.LEASE_ENDED else Event()
            self.details.append((time_ms, caller, end.reason))
            if kind == Event.LEASE_GRANTED:
                self._grants[path] = Record.FromString(details) if batch.time_ms else None
            if batch.format >= 3:
                assert 0 < time_ms == batch.time_ms, "an event has the wrong time"
                is_callers = kind in (Event.PUT, Event.DELETE, Event.LEASE_GRANTED)
                assert not is_callers or caller in set(batch.callers) - {""}, "a caller is misnamed"
            if end.reason and (grant := self._grants.pop(path, None)):
                self._check_end(grant, end, caller)

    def _check_end(self, grant, end, caller):
        is_child, is_nobodys = bool(grant.key), end.reason in (Event.EXPIRED, Event.PARENT_ENDED)
        has_moved = is_child and end.fence > grant.fence  # with its parent
        assert has_moved or (end.owner, end.fence) == (grant.owner, grant.fence), "a misnamed end"
        assert end.reason != (Event.EXPIRED if is_child else Event.PARENT_ENDED), "a wrong reason"
        assert is_nobodys == (not caller), "a lease's end was put down to the wrong caller"
        self._world.tally[f"leases {Event.Reason.Name(end.reason).lower().replace('_', ' ')}"] += 1
