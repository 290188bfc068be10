"""Watches that move through the events together, indexed so that an event costs its matches."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from fencepost_model import events
from fencepost_model.store import Change, tenant_of
from fencepost_service.core.calls import Caller

END_OF_KEY = "\ud800"
"""No key has this character, so a prefix that ends with it matches one key."""


@dataclass(slots=True, eq=False)
class Watcher:
    caller: Caller
    tag: int
    prefix: str
    """Of paths, so it starts with the tenant."""
    leases: bool
    after: int
    """It wants nothing up to this revision, nor up to its cohort's."""
    is_poll: bool
    """It ends with its first reply."""
    cohort: "Cohort | None" = None
    """None once it has ended."""

    def reply(self, data: bytes) -> None:
        self.caller.reply(self.tag, data)


class Cohort:
    def __init__(self, revision: int = 0) -> None:
        self.revision = revision
        """Its watches have been given every event up to this one."""
        self._by_prefix: dict[str, dict[Watcher, None]] = {}  # as sets, but in order
        self._prefix_lengths: dict[str, Counter[int]] = {}  # by tenant

    def __bool__(self) -> bool:
        return bool(self._by_prefix)

    def __iter__(self) -> Iterator[Watcher]:
        """Watches may leave meanwhile."""
        return iter([watch for watches in self._by_prefix.values() for watch in watches])

    def add(self, watch: Watcher) -> None:
        """Takes it out of the cohort that it was in."""
        if watch.cohort is not None:
            watch.cohort.remove(watch)
        watch.cohort, prefix = self, watch.prefix
        if prefix not in self._by_prefix:
            self._by_prefix[prefix] = {}
            self._prefix_lengths.setdefault(tenant_of(prefix), Counter())[len(prefix)] += 1
        self._by_prefix[prefix][watch] = None

    def remove(self, watch: Watcher) -> None:
        watch.cohort, watch.after = None, max(watch.after, self.revision)
        prefix = watch.prefix
        del self._by_prefix[prefix][watch]
        if not self._by_prefix[prefix]:
            del self._by_prefix[prefix]
            lengths = self._prefix_lengths[tenant_of(prefix)]
            lengths[len(prefix)] -= 1
            if not lengths[len(prefix)]:
                del lengths[len(prefix)]

    def match(self, changes: Iterable[Change]) -> list[tuple[list[Watcher], list[events.Encoded]]]:
        """For each prefix that has any of the changes: its watches, and its events."""
        found: defaultdict[str, list[events.Encoded]] = defaultdict(list)
        for change in changes:
            path, event = change[1] + END_OF_KEY, None
            for length in self._prefix_lengths.get(tenant_of(path), ()):
                if length <= len(path) and (prefix := path[:length]) in self._by_prefix:
                    event = event or events.encode(change)
                    found[prefix].append(event)
        return [(list(self._by_prefix[prefix]), its_events) for prefix, its_events in found.items()]
