# `buf breaking` holds the .proto files to what was released: see tests/shipping/test_upgrade.py.
version: v2
modules:
  - path: proto
breaking:
  use:
    - FILE
