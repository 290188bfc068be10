"""What the installed libraries can do, found by trying."""

import inspect
from functools import cache

import grpc

from fencepost_consensus import engine
from fencepost_proto.admin_pb2 import Probe
from fencepost_storage import database


@cache
def run() -> list[Probe]:
    sqlite = f"SQLite {database.version()}"
    grpcio = f"grpcio {grpc.__version__}"
    missing = engine.missing_internals()
    pysyncobj = f"pysyncobj {engine.VERSION}" + "".join(f", no {name}" for name in missing)
    reloads = "certificate_configuration_fetcher" in (
        inspect.signature(grpc.dynamic_ssl_server_credentials).parameters
    )
    necessary = [
        ("engine-version", engine.VERSION == engine.PINNED_VERSION, pysyncobj),
        ("engine-internals", not missing, pysyncobj),
        ("certificate-reload", reloads, grpcio),
        ("sqlite-schema", database.accepts_upserts_and_triggers(), sqlite),
        ("sqlite-large-statements", database.accepts_large_statements(), sqlite),
    ]
    words = engine.source().lower().replace("_", "")
    # We work around the lack of these.
    optional = [
        ("engine-pre-vote", "prevote" in words, pysyncobj),
        ("engine-read-index", "readindex" in words, pysyncobj),
        ("sqlite-wal-with-two-writers", database.has_safe_wal_reset(), sqlite),
    ]
    return [
        Probe(name=name, supported=supported, necessary=group is necessary, detail=detail)
        for group in (necessary, optional)
        for name, supported, detail in group
    ]
