"""Payloads that voters cannot read: AES-256-GCM-SIV, bound to the tenant and the key."""

import os
from collections.abc import Mapping
from dataclasses import replace

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCMSIV

from fencepost.arguments import wrong_type
from fencepost.errors import BrokenSeal
from fencepost.steps import SEAL_MARK, Sealed, Step, Write
from fencepost_model.errors import InvalidRequest

_KEY_BYTES = 32
_NONCE_BYTES = 12


class Keyring:
    """Seals with the `active` key, and opens with any. To rotate, add a key and make it active."""

    def __init__(self, keys: Mapping[str, bytes], active: str) -> None:
        if not isinstance(keys, Mapping):
            raise InvalidRequest(f"keys is a mapping of IDs to keys, not a {type(keys).__name__}")
        for key_id, key in keys.items():
            if not (isinstance(key_id, str) and 0 < len(key_id.encode()) < 256):
                raise InvalidRequest("a key ID is 1 to 255 bytes of text")
            if not (isinstance(key, bytes) and len(key) == _KEY_BYTES):
                raise InvalidRequest(f"a sealing key is {_KEY_BYTES} bytes")
        if not (isinstance(active, str) and active in keys):
            raise InvalidRequest("the active key's ID is not in the keyring")
        self._ciphers = {_header(key_id): AESGCMSIV(key) for key_id, key in keys.items()}
        self._active = _header(active)

    def seal(self, tenant: str, key: str, payload: bytes) -> bytes:
        """Encrypt a payload with the active key, so that it opens only for this tenant and key."""
        nonce = os.urandom(_NONCE_BYTES)
        bound_to = self._active + f"{tenant}/{key}".encode()
        # One byte in front, because some OpenSSL versions refuse to seal nothing.
        sealed = self._ciphers[self._active].encrypt(nonce, b"\0" + payload, bound_to)
        return self._active + nonce + sealed

    def open(self, tenant: str, key: str, sealed: bytes) -> bytes:
        """Decrypt what `seal` made, or raise BrokenSeal."""
        if not sealed.startswith(SEAL_MARK) or len(sealed) == len(SEAL_MARK):
            raise BrokenSeal("the payload is not sealed")
        start = len(SEAL_MARK) + 1 + sealed[len(SEAL_MARK)]
        header, nonce = sealed[:start], sealed[start : start + _NONCE_BYTES]
        if header not in self._ciphers:
            raise BrokenSeal("the payload is sealed with a key that is not in the keyring")
        bound_to = header + f"{tenant}/{key}".encode()
        try:
            padded = self._ciphers[header].decrypt(nonce, sealed[start + _NONCE_BYTES :], bound_to)
        except (InvalidTag, ValueError):
            raise BrokenSeal(
                "the payload was changed, or sealed for another key or tenant"
            ) from None
        return padded[1:]


def seal_step(keyring: Keyring, tenant: str, step: Step) -> Step:
    mutation = step.mutation
    if not isinstance(mutation, Write):
        return step
    payload = mutation.payload
    if isinstance(payload, Sealed):  # from another request's steps
        payload = keyring.open(tenant, step.key, payload)
    try:
        sealed = Sealed(keyring.seal(tenant, step.key, payload))
    except UnicodeEncodeError:
        raise wrong_type() from None
    return replace(step, mutation=replace(mutation, payload=sealed))


def _header(key_id: str) -> bytes:
    return SEAL_MARK + bytes([len(key_id.encode())]) + key_id.encode()
