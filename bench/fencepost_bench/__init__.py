"""The `fencepost-bench` program: workloads, fault runs and their reports."""
