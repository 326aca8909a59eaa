"""The commands that run no backtest."""

from pathlib import Path

import click

import bfx
from bfx.cli.options import json_flag, show, show_json
from bfx.studies import STUDIES

_KINDS = {"models": "model", "strategies": "strategy", "steps": "step", "factors": "factor"}


@click.command("list")
@click.argument("kind", required=False, type=click.Choice(list(_KINDS)))
@json_flag
def list_(kind: str | None, as_json: bool) -> None:
    """Show every model, strategy, step and factor, with its parameters."""
    from rich.console import Group, RenderableType

    from bfx.report.terminal import grid

    things = bfx.catalogue()
    kinds = [kind] if kind else list(_KINDS)
    if kind == "strategies":
        kinds.append("steps")
    things = things[things["kind"].isin([_KINDS[name] for name in kinds])]
    if as_json:
        show_json(things)
        return
    tables: list[RenderableType] = []
    for name in kinds:
        rows = things[things["kind"] == _KINDS[name]].to_numpy()
        lines = [(f"  {key}={default}" if key else own, about) for _, own, key, default, about in rows]
        tables += [grid((name.capitalize(), ""), lines, left=(0, 1)), ""]
    show(Group(*tables))


@click.command()
@click.argument("action", required=False, type=click.Choice(["show", "clear"]), default="show")
@click.option("--clear", is_flag=True, hidden=True)
@json_flag
def cache(action: str, clear: bool, as_json: bool) -> None:
    """Show the forecast cache, or clear it. BFX_CACHE_DIR moves it."""
    from bfx.engine.forecast.cache import Cache

    store = Cache()
    removed = store.clear() if clear or action == "clear" else 0
    sizes = [path.stat().st_size for path in store.entries()]
    if as_json:
        show_json({"folder": store.folder, "windows": len(sizes), "bytes": sum(sizes), "removed": removed})
    else:
        cleared = f", after removing {removed:,}" if removed else ""
        click.echo(f"{store.folder}: {len(sizes):,} windows, {sum(sizes) / 1e6:,.1f} MB{cleared}")


@click.command()
@click.argument("name", metavar="|".join(STUDIES))
@click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), default=0, metavar="N", help="Of data and training [0]"
)
@click.option("--out", metavar="DIR", help="Folder to write (default: a new one in runs/)")
@click.option("--overwrite", is_flag=True, help="Replace an earlier bfx run in --out")
@json_flag
def study(name: str, seed: int, out: str | None, overwrite: bool, as_json: bool) -> None:
    """Rerun a controlled experiment with bfx's own networks."""
    from bfx.folders import fresh_name

    folder = Path(out) if out else fresh_name("study")
    result = bfx.study(name, seed=seed, out=folder, overwrite=overwrite)
    if as_json:
        show_json({"out": folder, "study": result.study})
    else:
        show(result.terminal(), f"Figures: {folder / 'report.html'}")


COMMANDS = (list_, cache, study)
