"""`python -m fencepost_cli`, which is how `dev` starts its voters."""

from fencepost_cli.main import main

main()
