# `buf breaking` holds the .proto files to what was released: see tests/shipping/test_upgrade.py.
version: v2
modules:
  - path: proto
breaking:
  use:
    - FILE
  # The release set neither option, and buf counts setting one as a change. Java's is the name that
  # it had by default, and Go had no name to keep.
  except:
    - FILE_SAME_GO_PACKAGE
    - FILE_SAME_JAVA_PACKAGE
