"""The program's entry: what must be set before anything else is imported."""

import gc
import os
import signal
import sys


def main() -> None:
    if sys.argv[1:2] == ["serve"]:  # a voter has no use for it: it reloads certificates by itself
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # we report its failures ourselves
    gc.disable()  # imports make no garbage, and looking for it slows every start
    from fencepost_cli import commands

    app = commands.app_for(sys.argv[1:])
    gc.freeze()
    gc.enable()
    commands.run(app)


if __name__ == "__main__":
    main()
