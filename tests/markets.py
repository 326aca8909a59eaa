"""Small markets and books that several test modules share."""

import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bfx
from bfx.engine.forecast.models import MODELS

QUICK = {"train": 150, "refit": 80, "model": "ridge"}
QUICK_FLAGS = ["--train", "150", "--refit", "80", "--model", "ridge"]
# Every model, and what else changes how forecasts are made. Each keeps the same contracts.
FORECASTERS = {name: {"model": name} for name in (*MODELS, "ridge+mlp")} | {
    "gru": {"model": "mc-dropout", "set": {"model.backbone": "gru", "model.noise": "cluster"}},
    "transformer": {"model": "ensemble", "set": {"model.backbone": "transformer", "model.members": 2}},
}
FREE = {"cost_bps": 0, "borrow_bps": 0}
NAN = float("nan")


@cache
def small_market(assets=30, bars=400, seed=1):
    return bfx.synthetic_market(assets, bars, seed, alpha=0.1).panel


def long_table(start="2021-01-04", **columns):
    """Each column is a dict of asset -> values on consecutive weekdays."""
    frames = {name: pd.DataFrame(values, dtype=float) for name, values in columns.items()}
    table = pd.concat({name: frame.stack() for name, frame in frames.items()}, axis=1)
    table = table.rename_axis(["date", "asset"]).reset_index()
    return table.assign(date=pd.bdate_range(start, periods=table["date"].max() + 1)[table["date"]])


def weights_table(books, start="2021-01-04"):
    """`books` maps a bar to a dict of asset -> weight."""
    dates = pd.bdate_range(start, periods=max(books) + 1)
    rows = [(dates[bar], asset, weight) for bar, book in books.items() for asset, weight in book.items()]
    return pd.DataFrame(rows, columns=["date", "asset", "weight"])


def random_walks(assets, bars, seed):
    rng = np.random.default_rng(seed)
    prices = 50 * np.cumprod(1 + 0.02 * rng.standard_normal((bars, assets)), axis=0)
    return pd.DataFrame(
        prices, pd.bdate_range("2018-01-01", periods=bars), [f"S{k:03d}" for k in range(assets)]
    )


def bar_table(assets=10, bars=100, seed=0, freq="B", start="2018-01-02", noise=0.015):
    """Random walks with open, high, low and volume. `assets` is a number, or their names."""
    names = [f"S{k:03d}" for k in range(assets)] if isinstance(assets, int) else assets
    rng, shape = np.random.default_rng(seed), (bars, len(names))
    close = 50 * np.exp(np.cumsum(rng.normal(0, noise, shape), axis=0))
    opens = close * np.exp(rng.normal(0, noise / 3, shape))
    columns = {
        "open": opens,
        "high": np.maximum(opens, close) * 1.004,
        "low": np.minimum(opens, close) * 0.996,
    }
    columns |= {"close": close, "volume": rng.lognormal(13, 0.25, shape).round()}
    dates = pd.date_range(start, periods=bars, freq=freq)
    return stacked(**{name: pd.DataFrame(values, dates, names) for name, values in columns.items()})


def buy(table, date, **settings):
    """Put everything into S001, at no cost."""
    weights = pd.DataFrame({"date": [date], "asset": "S001", "weight": 1.0})
    return bfx.backtest(table, weights=weights, **FREE | settings)


def equal_weights(table):
    assets = table["asset"].unique()
    return pd.DataFrame({"date": table["date"].min(), "asset": assets, "weight": 1 / len(assets)})


def stacked(**frames):
    table = pd.concat({name: frame.stack() for name, frame in frames.items()}, axis=1)
    return table.dropna().rename_axis(["date", "asset"]).reset_index()


def wide(table, column):
    return table.pivot(index="date", columns="asset", values=column)


def real_file(name):
    if not (folder := os.environ.get("BFX_TEST_DATA")):
        pytest.skip("BFX_TEST_DATA does not point at the real panels")
    return Path(folder) / name


def command(*arguments):
    return [sys.executable, "-m", "bfx", *map(str, arguments)]


def run_bfx(*arguments, **options):
    return subprocess.run(command(*arguments), capture_output=True, text=True, timeout=300, **options)
