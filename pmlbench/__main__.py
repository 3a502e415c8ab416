"""`python -m pmlbench`."""

from pmlbench.cli.main import main

main()
