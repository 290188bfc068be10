"""The runs. Each puts its load on a cluster, and works out its figures from the raw counts."""
