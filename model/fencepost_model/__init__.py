"""The rules: leases, records, history, facts and obligations. No I/O, clock or randomness."""
