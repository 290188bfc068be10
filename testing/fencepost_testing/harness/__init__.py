"""Real voter processes, for the benchmarks, our tests and the fixture."""
