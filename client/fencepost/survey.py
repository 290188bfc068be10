"""Version 0.1.0's names for what is in `status`."""

from fencepost.status import ClusterStatus as Survey
from fencepost.status import Voter
from fencepost.status import cluster_status as survey

__all__ = ["Survey", "Voter", "survey"]
