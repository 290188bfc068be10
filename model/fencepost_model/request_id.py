"""Request IDs. A V2 ID commits to its body, so a conflict is seen without any stored row."""

from hashlib import sha256

V1_BYTES = 16
V2_BYTES = 56
EPOCH_BYTES = 8
NONCE_BYTES = 16
PREFIX_BYTES = EPOCH_BYTES + NONCE_BYTES
DOMAIN = b"fencepost/v2/request\0"


def make(epoch: int, nonce: bytes, body: bytes) -> bytes:
    prefix = epoch.to_bytes(EPOCH_BYTES) + nonce
    return prefix + sha256(DOMAIN + prefix + body).digest()


def epoch_of(request_id: bytes) -> int:
    return int.from_bytes(request_id[:EPOCH_BYTES])


def commits_to(request_id: bytes, body: bytes) -> bool:
    return sha256(DOMAIN + request_id[:PREFIX_BYTES] + body).digest() == request_id[PREFIX_BYTES:]
