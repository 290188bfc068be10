"""Finding out over the network whether a cluster's voters run, with no certificate of our own.

It must work when ours have expired, since an expiry says nothing about whether a voter has stopped.
"""

import socket
import ssl
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from enum import Enum, auto
from functools import partial

from cryptography import x509

from fencepost_model.errors import InvalidRequest
from fencepost_model.identity import split_address
from fencepost_proto.admin_pb2 import Member
from fencepost_service import authority
from fencepost_service.core.founding import not_known_to_be_stopped

ANSWER_TIMEOUT_S = 5.0


class Presence(Enum):
    RUNNING = auto()
    SILENT = auto()
    """Something takes the connection and says nothing, as a voter does that is paused."""
    ABSENT = auto()
    """The host answers, and no voter of the cluster is there."""
    UNREACHABLE = auto()


def check_stopped(
    cluster: str,
    voters: Sequence[Member],
    former: Sequence[Member],
    with_data: Collection[str],
    gone: Collection[str],
) -> None:
    """`former` are where the voters once were. Anything else may have those addresses by now.

    One of those cannot come back if a restored voter takes its address, or if its data is here.
    """
    current = {voter.client_address for voter in voters}
    everyone = {voter.client_address: voter for voter in (*former, *voters)}
    with ThreadPoolExecutor(len(everyone)) as threads:
        found = dict(zip(everyone, threads.map(partial(_look, cluster), everyone), strict=True))
    for address, presence in found.items():
        if presence is Presence.RUNNING or (presence is Presence.SILENT and address in current):
            raise InvalidRequest(
                f"{everyone[address].name} is running at {address}; stop it first, and every"
                " other voter; nothing was replaced"
            )

    def cannot_come_back(old: Member) -> bool:
        is_replaced = old.client_address in current or old.name in with_data
        return old.name in gone or (is_replaced and found[old.client_address] is Presence.ABSENT)

    if unsure := {old.name: old for old in former if not cannot_come_back(old)}:
        raise not_known_to_be_stopped(unsure.values())


def _look(cluster: str, address: str) -> Presence:
    host, port = split_address(address)
    try:
        connection = socket.create_connection((host.strip("[]"), port), ANSWER_TIMEOUT_S)
    except ConnectionRefusedError:
        return Presence.ABSENT
    except (OSError, UnicodeError):
        return Presence.UNREACHABLE
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # We send nothing, and a false certificate could only make us refuse.
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    try:
        with connection, context.wrap_socket(connection) as secured:
            shown = secured.getpeercert(binary_form=True)
    except TimeoutError:
        return Presence.SILENT
    except (ssl.SSLError, ConnectionError):  # such as a proxy that cannot reach what is behind it
        return Presence.UNREACHABLE
    identity = authority.identity_of(x509.load_der_x509_certificate(shown)) if shown else None
    return Presence.RUNNING if identity and identity.cluster == cluster else Presence.ABSENT
