"""The command that explains a finished run."""

import click

import bfx
from bfx.cli.options import json_flag, show, show_json


@click.command()
@click.argument("run")
@click.option("--start", metavar="DATE", help="First day, month or year (default: the run's first)")
@click.option("--end", metavar="DATE", help="Last day, month or year (default: the run's last)")
@json_flag
def explain(run: str, start: str | None, end: str | None, as_json: bool) -> None:
    """Split a period's return and risk by source and by name.

    \b
    Examples:
      bfx explain runs/first
      bfx explain runs/first --start 2020-02 --end 2020-03
    """
    found = bfx.load_run(run).explain(start, end)
    if as_json:
        show_json({"start": found.start, "end": found.end, "sources": found.sources, "names": found.names})
    else:
        show(found.terminal())
