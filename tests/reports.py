"""Small runs for the tests of pages, and ways to read a page without a browser."""

import base64
import json
import re
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

import bfx

SCRIPT, BOLD = "</script><img src=x onerror=window.injected=1>", "<b>x</b>"
QUICK: dict[str, Any] = {"model": "ridge", "train": 150, "refit": 100, "cache": False}


def prices(dates: pd.DatetimeIndex, names: list[str]) -> pd.DataFrame:
    moves = np.random.default_rng(0).normal(0, 0.02, (len(dates), len(names)))
    wide = pd.DataFrame(50 * np.exp(moves.cumsum(axis=0)), dates.rename("date"), names)
    return wide.melt(var_name="asset", value_name="close", ignore_index=False).reset_index()


def own_forecasts(data: pd.DataFrame) -> pd.DataFrame:
    rng = np.random.default_rng(1)
    return data[["date", "asset"]].assign(
        mu=rng.normal(0, 0.002, len(data)), sigma=rng.uniform(0.03, 0.06, len(data))
    )


def ruinous_prices(bars: int, last_move: float) -> pd.DataFrame:
    data = prices(pd.bdate_range("2020-01-01", periods=bars), ["A", "B", "C"])
    data.loc[(data["asset"] == "A") & (data["date"] >= data["date"].iloc[bars * 3 // 4]), "close"] *= (
        last_move
    )
    return data


@cache
def held(bars: int, weight: float, last_move: float = 1.0) -> bfx.Result:
    data = ruinous_prices(bars, last_move)
    return bfx.backtest(data, weights=data[["date", "asset"]].head(1).assign(weight=weight))


@cache
def hostile_run() -> bfx.Result:
    """Markup in the tickers, a factor, the data's name, a note and a setting."""
    data = prices(pd.bdate_range("2020-01-01", periods=300), [SCRIPT, BOLD, *"ABCDEF"])
    data[BOLD] = np.random.default_rng(2).normal(size=len(data))
    data.loc[(data["asset"] == SCRIPT) & (data["date"] == "2020-06-01"), "close"] *= 100
    result = bfx.backtest(data, factors=[BOLD, "past_return_5"], strategy="mu-over-sigma+gate", **QUICK)
    result.manifest["data"]["name"] = result.manifest["settings"]["data"] = SCRIPT
    result.manifest["data"]["synthetic"] = True
    result.manifest.update(label=SCRIPT, notes=[SCRIPT])
    return result


@cache
def small_sweep() -> bfx.SweepResult:
    grid = {"strategy.keep": [0.7, 0.9, 7], "cost_bps": [0, 5], "strategy.gate_by": ["share", "threshold"]}
    return bfx.sweep(bfx.synthetic_market(assets=30, bars=400).panel, grid=grid, jobs=1, **QUICK)


def figures(html: str) -> dict[str, Any]:
    """Each chart's views, by its title, with their series unpacked."""
    charts = re.findall(
        r'<figure class="chart.*?<h3>(.*?)</h3>.*?"application/json">(.*?)</script>', html, re.S
    )
    calendars = json.loads(re.findall(r'id="calendars".*?>(.*?)</script>', html)[0])
    views = {title: json.loads(figure)["views"] for title, figure in charts}
    for trace in (trace for chart in views.values() for view in chart for trace in view if "packed" in trace):
        packed = trace["packed"]
        values = np.frombuffer(base64.b64decode(packed["y"]), "<i2" if "step" in packed else "<f4")
        trace["x"] = calendars[packed["calendar"]]
        trace["y"] = np.where(values == -32768, np.nan, values * packed.get("step", 1.0))
    return views


def rows(html: str, title: str) -> list[list[str]]:
    """The cells of a table."""
    table = html[html.index(f"<h3>{title}</h3>") :].partition("</table>")[0]
    return [re.findall(r"<td.*?>(.*?)</td>", row) for row in table.split("<tr>")[2:]]


def visible(html: str) -> str:
    return re.sub(r"<script.*?</script>|<style.*?</style>", "", html[: html.index("</main>")], flags=re.S)
