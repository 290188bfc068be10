"""A back end for OpenStack's tooz: `fencepost:///path/to/client.toml`."""
