"""Waiting for leases, and keeping them alive."""
