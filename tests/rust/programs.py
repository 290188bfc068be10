"""Where the Rust programs are, once they are built."""

from tests.support import ROOT

CRATE = ROOT / "clients/rust"
GATEWAY, CALLER, UPDATER = (
    CRATE / "target/debug" / name for name in ("examples/gateway", "caller", "updater")
)
