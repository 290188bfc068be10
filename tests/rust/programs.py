"""Where the Rust programs are, once they are built."""

from tests.support import ROOT

CRATE = ROOT / "clients/rust"
GATEWAY, CALLER = CRATE / "target/debug/examples/gateway", CRATE / "target/debug/caller"
