"""`python -m glie` is the `glie` command."""

from glie.cli.main import main

main()
