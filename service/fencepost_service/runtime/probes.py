"""What the installed libraries can do, found by trying."""

from functools import cache

from fencepost_consensus import engine
from fencepost_proto.admin_pb2 import Probe
from fencepost_storage import database


@cache
def run() -> list[Probe]:
    sqlite = f"SQLite {database.version()}"
    missing = engine.missing_internals()
    pysyncobj = f"pysyncobj {engine.VERSION}" + "".join(f", no {name}" for name in missing)
    necessary = [
        ("engine-version", engine.VERSION == engine.PINNED_VERSION, pysyncobj),
        ("engine-internals", not missing, pysyncobj),
        ("sqlite-schema", database.accepts_upserts_and_triggers(), sqlite),
        ("sqlite-large-statements", database.accepts_large_statements(), sqlite),
    ]
    optional = [("sqlite-wal-with-two-writers", database.has_safe_wal_reset(), sqlite)]
    return [
        Probe(name=name, supported=supported, necessary=group is necessary, detail=detail)
        for group in (necessary, optional)
        for name, supported, detail in group
    ]
