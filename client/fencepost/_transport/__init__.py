"""Getting calls to the leader and back, exactly once."""
