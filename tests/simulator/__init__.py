"""A whole cluster and its clients on simulated time, network and disks. One seed is one run.

Each voter is the product's own `Replica` on real SQLite files. Replay a seed with
`python -m tests.simulator --first SEED --seeds 1`.
"""
