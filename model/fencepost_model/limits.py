"""The limits that callers can see."""

KEY_BYTES = 512
OWNER_BYTES = 128
STEPS = 32
PAYLOAD_BYTES = 1_048_576  # over all steps of one request
REQUEST_BYTES = PAYLOAD_BYTES + 393_216  # the payload, and 32 of the largest steps around it
TTL_MS = 365 * 24 * 3600 * 1000
LEAST_GRACE_S = 60  # after a restore, unless the operator gives another
V1_CAPACITY = 4096
SLOTS = 1024
KEEPERS = 256  # clients that keep one lease, and as many again that keep its children

ATTRIBUTES = 8  # a record's unique values, and as many tags
VALUE_BYTES = 256
POOL_SIZE = 2**32
COUNTERS = range(-(2**63), 2**63)
READ_KEYS = 1024
RENEWALS = 256  # in one call
TAKE_WAIT_MS = 30_000

NAME_BYTES = 256
DIGEST_BYTES = 32
FACT_BYTES = 65_536
REQUIREMENTS = 64
PROGRESS_BYTES = 65_536
FACT_QUOTA_BYTES = 64 * 1024 * 1024  # per tenant, until an admin sets another

FRAME_CALLS = 1024
FRAME_BYTES = 1_048_576  # a frame or page ends once it is past this, so gRPC's 4 MiB is never met
PAGE_ROWS = 1000
EVENT_LOG_BYTES = 32 * 1024 * 1024  # until an admin sets another
EVENT_LOG_SIZES = 1024**2, 16 * 1024**3

EPOCH_CAPACITY = 100_000_000
EPOCHS = 1024
HISTORY_BYTES = 2 * 1024**3  # until an admin sets another
LEAST_HISTORY_BYTES = 16 * 1024
RECEIPT_BYTES = 130  # on the disk, with a usual outcome
RECLAIM_BATCH = 65_536
VOTERS = 7
FOUNDING_VOTERS = (1, 3, 5)
CERTIFICATE_NAME_BYTES = 2048  # as for a SPIFFE ID

CONFIG_FILE_BYTES = 1_048_576  # a client's or a voter's file, and each PEM file that it names
