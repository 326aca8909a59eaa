"""bfx factor."""

from pathlib import Path
from typing import Any

import click

import bfx
from bfx.cli.options import flags_of, given, json_flag, show, show_json
from bfx.settings import UNUSED_BY_TEAR_SHEETS, TearSheetSettings


@click.command()
@flags_of(TearSheetSettings, skip=UNUSED_BY_TEAR_SHEETS)
@json_flag
def factor(as_json: bool, **flags: Any) -> None:
    """Judge factors one by one, with no training.

    \b
    Examples:
      bfx factor --data prices.parquet --formula 'pv=-correlation(rank(open), rank(volume), 10)'
      bfx factor --data prices.parquet --formula 'ma=Mean($close, 20) / $close' --beyond default
      bfx factor --data prices.parquet --factors alpha101 --start 2015-01-01
    """
    from bfx.configuration import resolve
    from bfx.folders import fresh_name

    keywords = given(flags)
    out = keywords["out"] = resolve(TearSheetSettings, keywords).out or fresh_name("factor")
    sheet = bfx.factor(**keywords)
    if as_json:
        said = {"notes": sheet.manifest["notes"], "synthetic": sheet.manifest["data"]["synthetic"]}
        show_json({"out": out, "summary": sheet.summary, **said})
    else:
        show(sheet.terminal(), f"Report: {Path(out) / 'report.html'}")
