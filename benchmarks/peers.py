"""Whole processes side by side with the usual pipeline and with Qlib, on real panels."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

import bfx
from benchmarks.ledger import vectorbt_portfolio
from benchmarks.measuring import Process, Row, bfx_process, middle_run, process, seconds

STARTS = {"cn_csi300": "2015-03-19", "us_sp500": "2005-01-07"}
BASELINE_COSTS = ("--market", "generic", "--borrow-bps", 0)


def _ratios(ours: Process, theirs: Process) -> str:
    return (
        f"{theirs.seconds / ours.seconds:.1f}x faster, {ours.gigabytes / theirs.gigabytes:.0%} of the memory"
    )


def against_baseline(folder: Path) -> Iterator[Row]:
    for name, start in STARTS.items():
        data = folder / "data" / f"{name}.parquet"
        same_costs = bfx_process("backtest", "--data", data, "--start", start, *BASELINE_COSTS).printed[
            "summary"
        ]
        theirs = process(sys.executable, folder / "baseline.py", data, "--start", start)
        ours = middle_run("backtest", "--data", data, "--start", start)
        yield Row(
            f"{name}: {ours}, Rank IC {same_costs['rank_ic']:.3f}, Sharpe {same_costs['sharpe']:.2f}",
            f"baseline: {theirs}, {theirs.printed['rank_ic']:.3f}, {theirs.printed['net_sharpe']:.2f}",
            _ratios(ours, theirs),
        )


def against_qlib(folder: Path, python: Path) -> Iterator[Row]:
    data = folder / "data" / "cn_csi300.parquet"
    theirs = process(python, folder / "peer_qlib.py", data, "mlp")
    flags = ("--factors", "alpha158", "--horizon", 1, "--start", "2017-01-01", "--end", "2020-08-01")
    ours = middle_run("backtest", "--data", data, *flags)
    summary = ours.printed["summary"]
    yield Row(
        f"cn_csi300, alpha158, horizon 1: {ours}, IC {summary['ic']:.3f}, Rank IC {summary['rank_ic']:.3f}",
        f"Qlib's MLP: {theirs}, {theirs.printed['ic']:.3f}, {theirs.printed['rank_ic']:.3f}",
        _ratios(ours, theirs),
    )


def research_loop(folder: Path) -> Iterator[Row]:
    data, start = folder / "data" / "cn_csi300.parquet", STARTS["cn_csi300"]
    flags = ("--data", data, "--start", start)
    fixed = (
        "strategy=mu-over-sigma+gate",
        "strategy.keep=0.55:1:10",
        "strategy.hold=1:10:10",
        "cost_bps=0:18:10",
    )
    optimised = ("strategy.keep=0.55:1:10", "strategy.caution=0:0.4:5", "cost_bps=0:15:4")
    with tempfile.TemporaryDirectory() as cache:
        cold = bfx_process("backtest", *flags, cache=cache)
        bfx_process("backtest", *flags, "--jobs=1", "--out", f"{cache}/run", cache=cache)  # Stages one by one
        sweep, policies = (
            bfx_process("sweep", *flags, *(f"--grid={axis}" for axis in grid), cache=cache)
            for grid in (fixed, optimised)
        )
        predict = bfx_process("predict", *flags, cache=cache)
        run = bfx.load_run(f"{cache}/run")
    sheet = bfx_process("factor", "--data", data, "--formula", "pv=-corr(rank(open), rank(volume), 10)")
    mu, sigma, novelty = (
        run.forecasts.pivot(index="date", columns="asset", values=name) for name in ("mu", "sigma", "novelty")
    )
    close = bfx.read_panel(data).frame().ffill().reindex_like(mu)

    def usual_point() -> pd.Series:
        score = (mu / sigma).where(novelty.rank(axis=1, pct=True) <= 0.9)
        score = score.sub(score.mean(axis=1), axis=0)
        weights = score.div(score.abs().sum(axis=1), axis=0).fillna(0).rolling(5, min_periods=1).mean()
        return vectorbt_portfolio(close, weights).returns()

    usual = seconds(usual_point)
    yield Row(
        f"1,000 sweep points with fixed targets, over cached forecasts: {sweep}",
        f"pandas and vectorbt: {usual:.2f} s a point",
        f"{usual * 1000 / sweep.seconds:.0f}x",
    )
    bars = 200 * len(run.returns)
    yield Row(
        f"200 optimised sweep points: {policies}",
        "",
        f"{policies.seconds / bars * 1e3:.3f} ms a point and bar",
    )
    yield Row(
        f"predict with a warm cache: {predict}",
        f"a cold run: {cold}",
        f"{cold.seconds / predict.seconds:.1f}x",
    )
    share = f"{sheet.seconds / cold.seconds:.0%}"
    yield Row(f"A tear sheet of one new formula: {sheet}", f"a cold run: {cold}", share)
    for stage in ("controls", "capacity", "attribution", "report"):
        yield Row(
            f"The {stage} of that run, on one core", "the same", f"{run.manifest['seconds'][stage]:.2f} s"
        )
