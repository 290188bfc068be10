"""The bound on what callers may have open at a voter: watches, waiters, lanes and calls."""

import math
from collections import Counter

ADMIN_PLACES = 128


class Places:
    """Counts per tenant, so that none takes more than half of what the others leave.

    Admins, who have no tenant, have places of their own.
    """

    def __init__(self, most: int, most_per_certificate: float = math.inf) -> None:
        self._free, self._most_per_certificate = most, most_per_certificate
        self._taken: Counter[str] = Counter()
        self._by_certificate: Counter[str] = Counter()

    @property
    def taken(self) -> int:
        return self._taken.total()

    def take(self, tenant: str, certificate: str = "") -> bool:
        has_room = self._taken[tenant] < (self._free if tenant else ADMIN_PLACES)
        if not has_room or self._by_certificate[certificate] >= self._most_per_certificate:
            return False
        self._count(tenant, certificate, 1)
        return True

    def give_back(self, tenant: str, certificate: str = "") -> None:
        self._count(tenant, certificate, -1)
        if not self._by_certificate[certificate]:
            del self._by_certificate[certificate]

    def _count(self, tenant: str, certificate: str, places: int) -> None:
        self._taken[tenant] += places
        self._by_certificate[certificate] += places
        self._free -= places if tenant else 0
