"""The commands that read finished runs."""

from pathlib import Path

import click

import bfx
from bfx.cli.options import json_flag, show, show_json


@click.command()
@click.argument("run")
@click.option("--out", metavar="FILE", help="File to write (default: report.html in RUN)")
@click.option("--overwrite", is_flag=True, help="Replace an existing file at --out")
@json_flag
def report(run: str, out: str | None, overwrite: bool, as_json: bool) -> None:
    """Rewrite a backtest's or sweep's page from its tables.

    \b
    Examples:
      bfx report runs/first
      bfx report runs/first --out first.html
    """
    page = bfx.write_report(run, out, overwrite)
    if as_json:
        show_json({"report": page})
    else:
        click.echo(f"Report: {page}")


@click.command()
@click.argument("runs", nargs=-1, required=True, metavar="RUN RUN...")
@click.option("--out", metavar="DIR", help="Folder to write, or FILE.html (default: a new folder in runs/)")
@click.option("--overwrite", is_flag=True, help="Replace an earlier bfx run or page at --out")
@json_flag
def compare(runs: tuple[str, ...], out: str | None, overwrite: bool, as_json: bool) -> None:
    """Put backtests side by side, each against the first.

    \b
    Examples:
      bfx compare runs/first runs/second
      bfx compare runs/first runs/second runs/third --out three.html
    """
    from bfx.commands.runs import is_page
    from bfx.folders import fresh_name

    place = Path(out) if out else fresh_name("compare")
    result = bfx.compare(*runs, out=place, overwrite=overwrite)
    page = place if is_page(place) else place / "report.html"
    if as_json:
        tables = {"summary": result.summary, "settings": result.settings}
        show_json({"out": place, "report": page, **tables, "warnings": result.warnings})
    else:
        show(result.terminal(), f"Report: {page}")


COMMANDS = (report, compare)
