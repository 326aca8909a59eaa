"""The commands that take a backtest's options."""

from pathlib import Path
from typing import Any

import click

import bfx
from bfx.cli.options import flags_of, given, json_flag, show, show_json
from bfx.settings import PredictSettings, Settings, SweepSettings


@click.command()
@flags_of(Settings)
@json_flag
def backtest(as_json: bool, **flags: Any) -> None:
    """Train, trade and score one strategy.

    \b
    Examples:
      bfx backtest --strategy sigma-gate
      bfx backtest --data prices.parquet --model cnp --set strategy.keep=0.8
      bfx backtest --data prices.parquet --strategy mu+top-k --benchmark index.csv
      bfx backtest --config runs/first/manifest.json
    """
    keywords = _with_folder(flags, "backtest")
    result = bfx.backtest(**keywords)
    if as_json:
        said = {key: result.manifest[key] for key in ("verdict", "verdict_sentence", "doubts", "notes")}
        summary = result.summary.to_dict("records")[0]
        show_json({"out": keywords["out"], "summary": summary, "controls": result.controls, **said})
    else:
        show(result.terminal(), f"Report: {Path(keywords['out']) / 'report.html'}")


@click.command()
@flags_of(SweepSettings)
@json_flag
def sweep(as_json: bool, **flags: Any) -> None:
    """Run a grid of settings, and say how much of the best is luck.

    After an interruption, the same command resumes.

    \b
    Examples:
      bfx sweep --grid strategy.keep=0.7,0.9 --grid cost_bps=0,5
      bfx sweep --data prices.parquet --grid model=cnp,mc-dropout --grid seed=0,1,2
      bfx sweep --grid strategy.keep=0.5:1:51 --grid strategy.hold=1:20:20 --sample 100
    """
    from bfx.commands.sweep.run import run_sweep
    from bfx.configuration import resolve

    result = run_sweep(resolve(SweepSettings, given(flags)), Path("runs"))
    if as_json:
        show_json({"out": result.folder, "overfitting": result.overfitting, "sweep": result.sweep})
    else:
        show(result.terminal(), f"Report: {result.folder / 'report.html'}")


@click.command()
@flags_of(PredictSettings)
@json_flag
def predict(as_json: bool, **flags: Any) -> None:
    """Give the newest date's forecasts, target book and orders.

    \b
    Examples:
      bfx predict --data prices.parquet
      bfx predict --data prices.parquet --holdings holdings.csv --capital 5e6
    """
    keywords = _with_folder(flags, "predict")
    target = bfx.predict(**keywords)
    if as_json:
        said = {
            key: target.manifest[key]
            for key in ("date", "warnings", "leverage", "predicted_volatility", "notes")
        }
        synthetic = target.manifest["data"]["synthetic"]
        show_json(
            {
                "out": keywords["out"],
                **said,
                "synthetic": synthetic,
                "book": target.book,
                "orders": target.orders,
                "exposures": target.exposures,
                "skill": target.skill,
            }
        )
    else:
        show(target.terminal(), f"Tables: {keywords['out']}")


@click.command()
@flags_of(Settings)
@json_flag
def audit(as_json: bool, **flags: Any) -> int:
    """Test a backtest for look-ahead, and check its ledger. Exits with 1 if it fails.

    \b
    Examples:
      bfx audit --data prices.parquet --factors default,mine.py:my_factor
      bfx audit --config runs/first/manifest.json
    """
    result = bfx.audit(**given(flags))
    if as_json:
        show_json(
            {
                "passed": result.passed,
                "synthetic": result.manifest["data"]["synthetic"],
                "audit": result.audit,
            }
        )
    else:
        show(result.terminal())
    return 0 if result.passed else 1


def _with_folder(flags: dict[str, Any], label: str) -> dict[str, Any]:
    """Unlike Python, the command line always writes a folder."""
    from bfx.configuration import resolve
    from bfx.folders import fresh_name

    keywords = given(flags)
    out = resolve(PredictSettings, keywords).out
    return keywords | {"out": fresh_name(label) if out is None else out}
