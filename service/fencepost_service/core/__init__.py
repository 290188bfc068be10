"""One replica and the work of its leader. Nothing here has a clock, a socket or a thread."""
