"""Finding out over the network whether a cluster's voters run, with no certificate of our own.

It must work when ours have expired, since an expiry says nothing about whether a voter has stopped.
"""

import socket
import ssl

from cryptography import x509

from fencepost_files.pem import identity_of
from fencepost_model.identity import split_address
from fencepost_proto.admin_pb2 import Member
from fencepost_service.core.founding import Presence

ANSWER_TIMEOUT_S = 5.0


def of(cluster: str, old: Member, is_replaced: bool) -> Presence:
    """`is_replaced` if a restored voter takes its address or its data folder, once it has stopped.

    Otherwise, anything else may have its address by now.
    """
    stopped = Presence.REPLACED if is_replaced else Presence.UNKNOWN
    host, port = split_address(old.client_address or old.peer_address)
    try:
        connection = socket.create_connection((host.strip("[]"), port), ANSWER_TIMEOUT_S)
    except ConnectionRefusedError:
        return stopped
    except (OSError, UnicodeError):
        return Presence.UNKNOWN
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # We send nothing, and a false certificate could only make us refuse.
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    try:
        with connection, context.wrap_socket(connection) as secured:
            shown = secured.getpeercert(binary_form=True)
    except TimeoutError:  # a voter that is paused, or busy, will go on
        return Presence.RUNNING if is_replaced else Presence.UNKNOWN
    except (ssl.SSLError, ConnectionError):  # such as a proxy that cannot reach what is behind it
        return Presence.UNKNOWN
    identity = identity_of(x509.load_der_x509_certificate(shown)) if shown else None
    return Presence.RUNNING if identity and identity.cluster == cluster else stopped
