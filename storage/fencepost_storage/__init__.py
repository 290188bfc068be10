"""A voter's SQLite files: the log, the state and its images. The only SQL in fencepost."""
