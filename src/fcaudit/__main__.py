"""Entry point of `python -m fcaudit`."""

from fcaudit.cli.main import main

main()
