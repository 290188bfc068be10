"""Taking a new lineage from the wall clock, which outruns every counter of an earlier one.

A backup cannot say what was issued after it, or after an earlier restore of it. Only the time can.
"""

from fencepost_model.errors import InvalidRequest

MOST_SKEW_US = 30_000_000


class Clocks:
    """How far the wall clocks of those who take part in a founding are from the founder's.

    The lineage is taken from the fastest, and used once the slowest has passed it. So if any one of
    them is right, it is above all lineages before this founding, and below all after it.
    """

    def __init__(self, founder: str) -> None:
        self._founder = founder
        self.most_ahead_us = self.most_behind_us = 0

    def compare(self, whose: str, reading_us: int, asked_us: int, answered_us: int) -> None:
        """Another's clock was read between those two readings of the founder's."""
        if not reading_us:  # it does not say
            return
        least_ahead_us, most_ahead_us = reading_us - answered_us, reading_us - asked_us
        if (skew_us := max(least_ahead_us, -most_ahead_us)) > MOST_SKEW_US:
            raise InvalidRequest(
                f"{whose}'s clock is {skew_us // 1_000_000:,} s"
                f" {'ahead of' if least_ahead_us > 0 else 'behind'} {self._founder}'s, and new"
                " fences are taken from the clock; set the wrong one, and run this again"
            )
        self.most_ahead_us = max(self.most_ahead_us, most_ahead_us)
        self.most_behind_us = max(self.most_behind_us, -least_ahead_us)
