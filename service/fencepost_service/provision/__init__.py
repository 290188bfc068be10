"""An operator's files: founding, joining, restoring, and issuing certificates."""
