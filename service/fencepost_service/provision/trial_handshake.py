"""Trial handshakes on loopback. Only gRPC can say which certificates gRPC will take."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import grpc

from fencepost_files.pem import KeyPair, identity_of
from fencepost_model.errors import InvalidRequest
from fencepost_model.identity import Identity, Role, server_name
from fencepost_service import authority

TRIAL_TIMEOUT_S = 30.0
_TRIAL_LIFE = timedelta(hours=1)


def prove_authority(issuer: KeyPair, holders: dict[Identity, list[str]]) -> KeyPair:
    """Refuses an authority unless all `holders`, each with its hosts, could use its certificates.

    Returns a voter's trial certificate.
    """
    pairs = {
        identity: authority.issue(issuer, identity, hosts, _TRIAL_LIFE)
        for identity, hosts in holders.items()
    }
    voter = next((pair for who, pair in pairs.items() if who.role is Role.VOTER), None)
    if voter is None:
        raise InvalidRequest("there is no voter's certificate here; use the cluster's folder")
    for identity, pair in pairs.items():
        if problem := failure(issuer.certificate_pem(), voter, pair):
            cause = (
                f"its name constraints must allow {identity.uri}, the voters' hosts and"
                f" *.{identity.cluster}.fencepost"
                if authority.constrains_names(issuer)
                else "give another"
            )
            raise InvalidRequest(
                f"a trial handshake with {identity.name}'s certificate from this CA failed, so"
                f" nothing was written; {cause} ({problem})"
            )
    return voter


def failure(trusted: bytes, voter: KeyPair, caller: KeyPair) -> str:
    """Why `caller` could not call `voter` if both trusted these authorities. Empty if it could."""
    identity = identity_of(voter.chain[0])
    assert identity
    options = (
        ("grpc.ssl_target_name_override", server_name(identity.cluster, identity.name)),
        ("grpc.enable_http_proxy", 0),
    )
    echo: grpc.RpcMethodHandler[bytes, bytes] = grpc.unary_unary_rpc_method_handler(
        lambda request, _context: request
    )
    service = grpc.method_handlers_generic_handler("Trial", {"Echo": echo})
    serving = grpc.ssl_server_credentials(
        [(voter.key_pem(), voter.certificate_pem())], trusted, require_client_auth=True
    )
    calling = grpc.ssl_channel_credentials(trusted, caller.key_pem(), caller.certificate_pem())
    with ThreadPoolExecutor(1) as thread:
        server = grpc.server(thread, [service])
        try:
            port = server.add_secure_port("127.0.0.1:0", serving)
            server.start()
            with grpc.secure_channel(f"127.0.0.1:{port}", calling, options) as channel:
                channel.unary_unary("/Trial/Echo", bytes, bytes)(b"", timeout=TRIAL_TIMEOUT_S)
        except grpc.RpcError as error:
            return error.details() or error.code().name
        except RuntimeError as error:  # it could not even load them
            return str(error)
        finally:
            server.stop(None).wait()
    return ""
