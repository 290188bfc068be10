"""The voter's process: it drives the core with a real clock, network and disk."""
