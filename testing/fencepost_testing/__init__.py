"""A real cluster for the tests of programs that use fencepost."""
