"""Whole runs on large and oddly shaped panels."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import bfx
from benchmarks.measuring import Process, Row, bfx_process


def run(panel: bfx.Panel, *flags: str) -> Process:
    with tempfile.TemporaryDirectory() as folder:
        return bfx_process("backtest", "--data", bfx.convert(panel, Path(folder, "panel.parquet")), *flags)


def measure() -> Iterator[Row]:
    small, large = (
        run(bfx.synthetic_market(assets, 15 * 252).panel, "--factors=alpha158") for assets in (500, 5000)
    )
    ratio = f"{large.seconds / small.seconds:.1f}x the time"
    yield Row(f"5,000 assets x 15 years, alpha158, optimised: {large}", f"500 assets: {small}", ratio)

    long = run(bfx.synthetic_market(50, 40 * 252).panel, "--factors=alpha158")
    yield Row(f"50 assets x 40 years: {long}", "the same", f"{long.seconds / small.seconds:.1f}x the time")


def next_day() -> Iterator[Row]:
    panel = bfx.synthetic_market(5000, 15 * 252).panel
    with tempfile.TemporaryDirectory() as folder:
        cold, warm = (
            bfx_process(
                "predict",
                "--data",
                bfx.convert(panel.between(0, bars), f"{folder}/{bars}.parquet"),
                cache=folder,
            )
            for bars in (len(panel.dates) - 1, len(panel.dates))
        )
    yield Row(
        f"predict after one new day, 5,000 assets x 15 years: {warm}",
        f"a cold one: {cold}",
        f"{cold.seconds / warm.seconds:.1f}x",
    )
