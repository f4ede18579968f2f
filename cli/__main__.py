"""`python -m forebear.cli` is the `forebear` command."""

from .main import main

main()
