"""Real clusters to test with: our own harness, and the fixture for programs that use fencepost."""
