"""Finding out over the network whether a cluster's voters run, with no certificate of our own.

It must work when ours have expired, since an expiry says nothing about whether a voter has stopped.
"""

import socket
import ssl
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from cryptography import x509

from fencepost_model.errors import InvalidRequest
from fencepost_model.identity import split_address
from fencepost_proto.admin_pb2 import Member
from fencepost_service import authority

ANSWER_TIMEOUT_S = 5.0


def check_stopped(cluster: str, voters: Sequence[Member], former: Sequence[Member]) -> None:
    """`former` are where the voters once were. Anything else may have those addresses by now."""
    current = {voter.client_address for voter in voters}

    def is_running(voter: Member) -> bool:
        try:
            return _cluster_at(voter.client_address) == cluster
        except TimeoutError:  # a voter that is paused, or busy, will go on
            return voter.client_address in current

    everyone = [*voters, *(voter for voter in former if voter.client_address not in current)]
    with ThreadPoolExecutor(len(everyone)) as threads:
        for voter, runs in zip(everyone, threads.map(is_running, everyone), strict=True):
            if runs:
                raise InvalidRequest(
                    f"{voter.name} is running at {voter.client_address}; stop it first, and every"
                    " other voter; nothing was replaced"
                )


def _cluster_at(address: str) -> str | None:
    """Raises TimeoutError if something takes the connection and then says nothing."""
    host, port = split_address(address)
    try:
        connection = socket.create_connection((host.strip("[]"), port), ANSWER_TIMEOUT_S)
    except (OSError, UnicodeError):
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # We send nothing, and a false certificate could only make us refuse.
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    try:
        with connection, context.wrap_socket(connection) as secured:
            shown = secured.getpeercert(binary_form=True)
    except (ssl.SSLError, ConnectionError):  # such as a proxy with nothing behind it
        return None
    identity = authority.identity_of(x509.load_der_x509_certificate(shown)) if shown else None
    return identity.cluster if identity else None
