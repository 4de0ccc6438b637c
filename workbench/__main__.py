"""`python -m workbench`: the command, from a checkout that is not installed."""

from workbench.cli import app

app(prog_name="workbench")
