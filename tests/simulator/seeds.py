"""Kept seeds: each one fails when one guard is taken out."""

import re

from tests.simulator.run import attempt


def assert_fails(kept_seed, sign, others=range(200)):
    """Almost any change to the code changes what a seed does. Then this names another to keep."""
    failing = (seed for seed in (kept_seed, *others) if re.search(sign, attempt(seed)[2] or ""))
    found = next(failing, None)
    assert found == kept_seed, f"seed {kept_seed} no longer fails this way. One that does: {found}"
