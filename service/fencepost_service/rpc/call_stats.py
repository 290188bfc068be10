"""How long clients' calls take at this voter, and how they fail. Cheap enough for every call."""

from bisect import bisect_left
from collections import Counter

from fencepost_model.methods import METHODS
from fencepost_proto.errors_pb2 import Done

BUCKETS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_ERROR_FIELD = b"\n"
"""How a reply starts if it has field 1, its error."""


class CallStats:
    def __init__(self) -> None:
        self.buckets = {method: [0] * (len(BUCKETS_S) + 1) for method in METHODS}
        """By method: the calls that fell in each bucket, and then those beyond the last."""
        self.seconds = dict.fromkeys(METHODS, 0.0)
        self.errors: Counter[int] = Counter()

    def count(self, method: int, seconds: float, reply: bytes) -> None:
        if buckets := self.buckets.get(method):
            buckets[bisect_left(BUCKETS_S, seconds)] += 1
            self.seconds[method] += seconds
        if reply.startswith(_ERROR_FIELD):
            self.errors[Done.FromString(reply).error.code] += 1
