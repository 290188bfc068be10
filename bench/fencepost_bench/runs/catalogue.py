"""The runs that leave a report, by name. Each module has a `run`, and its `figures`."""

from fencepost_bench.runs import (
    attach,
    capacity,
    compare,
    cost,
    disks,
    faults,
    fleet,
    growth,
    heavy,
    kept_leases,
    locks,
    native_compare,
    neighbours,
    release,
    sessions,
)

PLAIN_RUNS = {
    "capacity": capacity,
    "release": release,
    "attach": attach,
    "growth": growth,
    "leases": kept_leases,
    "fleet": fleet,
    "heavy": heavy,
    "disks": disks,
    "neighbours": neighbours,
    "cost": cost,
}
"""These take no option of their own."""
RUNS = PLAIN_RUNS | {
    "compare": compare,
    "compare-native": native_compare,
    "locks": locks,
    "sessions": sessions,
    "faults": faults,
}
