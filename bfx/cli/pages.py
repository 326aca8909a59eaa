"""The commands that read finished runs."""

from glob import glob
from pathlib import Path

import click

import bfx
from bfx.cli.options import json_flag, show, show_json


@click.command()
@click.argument("run")
@click.option("--out", metavar="FILE", help="File to write (default: report.html in RUN)")
@click.option(
    "--asset", metavar="NAME", multiple=True, help="Show this name's forecasts, position and profit"
)
@click.option("--overwrite", is_flag=True, help="Replace an existing file at --out")
@json_flag
def report(run: str, out: str | None, asset: tuple[str, ...], overwrite: bool, as_json: bool) -> None:
    """Rewrite the page of a backtest, sweep, comparison or tear sheet from its tables.

    \b
    Examples:
      bfx report runs/first
      bfx report runs/first --out first.html
      bfx report runs/first --asset AAPL --asset MSFT
    """
    page = bfx.write_report(run, out, overwrite, asset)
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
    """Put backtests side by side, each against the first. Whatever is not a backtest is skipped.

    \b
    Examples:
      bfx compare runs/first runs/second
      bfx compare runs/first runs/second runs/third --out three.html
      bfx compare runs/*
    """
    from bfx.commands.compare import is_page
    from bfx.folders import fresh_name

    place = Path(out) if out else fresh_name("compare")
    folders = [folder for run in runs for folder in _expanded(run)]
    result = bfx.compare(*folders, out=place, overwrite=overwrite)
    page = place if is_page(place) else place / "report.html"
    if as_json:
        tables = {"summary": result.summary, "settings": result.settings}
        show_json({"out": place, "report": page, **tables, "warnings": result.warnings})
    else:
        show(result.terminal(), f"Report: {page}")


@click.command("runs")
@click.argument("folder", default="runs")
@click.option(
    "--sort", metavar="COLUMN", help="Such as sharpe, turnover or a setting (default: oldest first)"
)
@json_flag
def list_runs(folder: str, sort: str | None, as_json: bool) -> None:
    """List a folder's runs, and deflate the best by the trials made.

    \b
    Examples:
      bfx runs
      bfx runs experiments --sort sharpe
    """
    from bfx.report.summaries.listing import best_runs, listing_summary

    runs = bfx.runs(folder, sort)
    if as_json:
        show_json({"runs": runs, "best": best_runs(runs).drop(columns="judged"), **runs.attrs})
    else:
        show(listing_summary(runs))


@click.command()
@click.argument("run")
@click.argument("text")
def note(run: str, text: str) -> None:
    """Put a note on a finished run. An empty one removes it.

    \b
    Examples:
      bfx note runs/first "baseline, before the new factors"
    """
    bfx.note(run, text)
    click.echo(f"Noted on {run}." if text else f"{run} has no note now.")


def _expanded(pattern: str) -> list[str]:
    """Windows leaves wildcards to the program."""
    matches = [] if Path(pattern).exists() else sorted(glob(pattern))  # noqa: PTH207
    return matches or [pattern]


COMMANDS = (report, compare, list_runs, note)
