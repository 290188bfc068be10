"""One revision of a Helm release, as its own pods know it."""

from dataclasses import dataclass
from pathlib import Path

from fencepost import Unavailable
from fencepost_cli.chart.kubernetes import Api, Object


@dataclass(frozen=True)
class Release:
    api: Api
    name: str
    revision: str
    """A digest of the values."""
    config: Path
    """The admin's file."""

    async def stateful_set(self) -> Object:
        """Raises Unavailable unless it is of this revision: a pod of another must do nothing."""
        found = await self.api.get("statefulsets", self.name)
        metadata = found["metadata"] if found else {}
        if not found or metadata.get("annotations", {}).get("fencepost/revision") != self.revision:
            raise Unavailable("the StatefulSet is missing, or of another revision")
        if found["status"].get("observedGeneration") != metadata["generation"]:
            raise Unavailable("Kubernetes has yet to act on the StatefulSet")
        return found
