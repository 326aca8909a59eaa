"""How fast bfx reads a large CSV and a large folder."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from benchmarks.measuring import Row, seconds
from bfx.data.readers import read_panel

DATES, ASSETS = 1000, 3000


def market() -> pa.Table:
    """Made-up daily bars, one asset after another."""
    random = np.random.default_rng(0)
    close = 50 * np.exp(random.normal(0, 0.02, (ASSETS, DATES)).cumsum(axis=1)).ravel()
    spreads = {"open": 1.001, "high": 1.01, "low": 0.99, "close": 1.0}
    return pa.table(
        {
            "date": np.tile(pd.bdate_range("2015-01-01", periods=DATES).to_numpy().astype("M8[D]"), ASSETS),
            "asset": np.repeat([f"{number:06d}" for number in range(ASSETS)], DATES),
            **{name: np.round(close * spread, 4) for name, spread in spreads.items()},
            "volume": random.integers(1, 10**7, len(close)),
        }
    )


def measure() -> Iterator[Row]:
    table = market()
    unquoted = pyarrow.csv.WriteOptions(quoting_style="none")
    with tempfile.TemporaryDirectory() as scratch:
        file, folder = Path(scratch, "prices.csv"), Path(scratch, "prices")
        pyarrow.csv.write_csv(table, file, unquoted)
        folder.mkdir()
        for number in range(ASSETS):
            bars = table.slice(number * DATES, DATES).drop_columns("asset")
            pyarrow.csv.write_csv(bars, folder / f"{number:06d}.csv", unquoted)
        bare = seconds(lambda: pyarrow.csv.read_csv(file), repeats=3)
        whole = seconds(lambda: read_panel(file), repeats=3)
        split = seconds(lambda: read_panel(folder), repeats=1)
    yield Row(
        f"Read a CSV of {len(table):,} rows: {whole:.2f} s",
        f"pyarrow.csv.read_csv: {bare:.2f} s",
        f"{whole / bare:.1f}x the time",
    )
    yield Row(
        f"Read the same as {ASSETS:,} files: {split:.1f} s",
        "one file",
        f"{split / whole:.0f}x the time",
    )
