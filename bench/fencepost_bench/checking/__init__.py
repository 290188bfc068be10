"""The callers and witnesses of a fault run, and the checks of all that they saw."""
