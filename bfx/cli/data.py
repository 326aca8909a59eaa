"""bfx data check, and bfx data convert."""

from pathlib import Path
from typing import Any

import click

import bfx
from bfx.cli.options import flags_of, given, json_flag, show, show_json
from bfx.errors import BfxError
from bfx.settings import DataSettings


@click.group()
def data() -> None:
    """Check or convert a file or folder of prices."""


@data.command()
@click.argument("path")
@flags_of(DataSettings, skip=["data"])
@json_flag
def check(path: str, as_json: bool, **flags: Any) -> int:
    """List every problem in one pass. Exits with 1 if a backtest would refuse the data.

    \b
    Example:
      bfx data check prices.csv --column close=PX_LAST
    """
    found, refusal = bfx.check_data(path, **given(flags)), None
    if found.panel.set_aside is not None:
        try:
            bfx.read_panel(path, **given(flags))
        except BfxError as error:
            refusal = str(error)
    if as_json:
        facts = {"assets": len(found.panel.assets), "bars": len(found.panel.dates), "bar": found.panel.bar}
        show_json(
            {
                **facts,
                "notes": found.panel.notes,
                "refusal": refusal,
                "summary": found.summary,
                "problems": found.problems,
            }
        )
    else:
        show(found.terminal(), *([f"A backtest would stop: {refusal}"] if refusal else []))
    return 1 if refusal else 0


@data.command()
@click.argument("path")
@click.option("--out", required=True, metavar="FILE", help="The Parquet file to write")
@click.option("--overwrite", is_flag=True, help="Replace that file if it exists")
@flags_of(DataSettings, skip=["data"])
@json_flag
def convert(path: str, out: str, overwrite: bool, as_json: bool, **flags: Any) -> None:
    """Write the data as one canonical Parquet file, which is the fastest to read.

    \b
    Example:
      bfx data convert downloads/ --out panel.parquet
    """
    if Path(out).expanduser().resolve() == Path(path).expanduser().resolve():
        raise BfxError("--out is the input itself, and converting would lose what bfx does not read.")
    panel = bfx.read_panel(path, **given(flags))
    bfx.convert(panel, out, overwrite)
    found = bfx.check_data(panel)
    if as_json:
        show_json({"out": out, "notes": panel.notes, "summary": found.summary})
    else:
        show(found.terminal(), f"Wrote {out}")
