"""The bound on calls that wait at a voter."""

from collections import Counter


class Places:
    """Counts waiting calls per tenant, so that none takes more than half of the free places."""

    def __init__(self, most: int) -> None:
        self._free = most
        self._taken: Counter[str] = Counter()

    @property
    def taken(self) -> int:
        return self._taken.total()

    def take(self, tenant: str) -> bool:
        if self._taken[tenant] >= self._free:
            return False
        self._taken[tenant] += 1
        self._free -= 1
        return True

    def give_back(self, tenant: str) -> None:
        self._taken[tenant] -= 1
        self._free += 1
