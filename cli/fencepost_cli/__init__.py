"""The `fencepost` program: parse, call, print."""
