"""Where version 0.1.0 had `Stats`."""

from fencepost.results import Stats

__all__ = ["Stats"]
