"""What runs beside fencepost: etcd, the Rust programs, and the jobs that both stores are given."""
