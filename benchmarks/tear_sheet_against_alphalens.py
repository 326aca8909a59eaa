"""Compares bfx's tear sheet with alphalens-reloaded, in values and in time on one core.

    python -m benchmarks.tear_sheet_against_alphalens DATA SECTORS [--sample 2]

Both sides are timed in CPU seconds from data in memory to the tables, on the first 100 of alpha158. bfx also
computes the factors, and its tables of overlap. alphalens takes one factor at a time, so it is timed on a
sample. It knows nothing of halts and price limits, so values are compared on prices and membership alone.
"""

import argparse
import contextlib
import io
import time
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import bfx
from bfx.data.factors.alpha158 import alpha158

HORIZON, HORIZONS, FACTORS = 5, (1, 5, 10, 21, 63), 100


def with_alphalens(values, close, sectors, horizon=HORIZON, horizons=HORIZONS, thirds=None):
    """The tables that both have, for a factor indexed by date and asset. Orders fill at the next close."""
    from alphalens import performance, utils

    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        data = utils.get_clean_factor_and_forward_returns(
            values, close.shift(-1)[:-1], sectors, periods=horizons, filter_zscore=None, max_loss=1
        )
        label = data.columns[horizons.index(horizon)]
        own = data[[label, "factor", "group", "factor_quantile"]]
        ic = performance.factor_information_coefficient(data)
        by_date, _ = performance.mean_return_by_quantile(own, by_date=True)
        quantiles = own["factor_quantile"]
        tables = {
            "rank_ic": ic.set_axis(horizons, axis=1),
            "year": ic[label].groupby(ic.index.year).mean(),
            "sector": performance.factor_information_coefficient(own, by_group=True)[label],
            "quantiles": by_date[label],
            "spread": 2 * performance.compute_mean_returns_spread(by_date, 5, 1)[0][label],  # It gives half.
            "turnover": [performance.quantile_turnover(quantiles, k, horizon).mean() for k in range(1, 6)],
            "autocorrelation": performance.factor_rank_autocorrelation(own, horizon).mean(),
        }
        if thirds is not None:
            by_third = own.assign(group=thirds)
            tables["liquidity"] = performance.factor_information_coefficient(by_third, by_group=True)
    return tables


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="daily bars with open, high, low, close and volume")
    parser.add_argument("sectors", type=Path, help="a table with asset and sector")
    parser.add_argument("--sample", type=int, default=2, help="factors to give alphalens")
    arguments = parser.parse_args()
    panel = bfx.read_panel(arguments.data)
    sectors = pd.read_parquet(arguments.sectors).groupby("asset")["sector"].last()
    sectors = sectors.astype(str).reindex(panel.assets).fillna("unknown")
    codes, labels = pd.factorize(sectors)
    panel = replace(panel, sectors=tuple(labels)).with_columns(
        sector=np.tile(np.int16(codes), (panel.shape[0], 1))
    )
    names = [factor.name for factor in alpha158()[:FACTORS]]
    bfx.factor(panel.between(0, 100), factors=names)  # Compiles
    start = time.process_time()
    bfx.factor(panel, factors=names, jobs=1)
    ours = time.process_time() - start

    sample = [name for name in names if name.startswith(("MA", "STD", "BETA"))][:: 15 // arguments.sample]
    values = bfx.factor_values(panel, factors=[*sample[: arguments.sample], "liquidity"]).set_index(
        ["date", "asset"]
    )
    thirds = np.ceil(3 * values.pop("liquidity").groupby("date").rank(pct=True))
    close, timings = panel.frame().ffill(), []
    plain = replace(panel, columns={"close": close.to_numpy(), "sector": panel["sector"]})
    plain = plain.with_columns(in_universe=panel.priced_members)
    for name in values:
        start = time.process_time()
        theirs = with_alphalens(values[name].astype(float), close, sectors.to_dict(), thirds=thirds)
        timings.append(time.process_time() - start)
        own = values[name].unstack().reindex_like(close).to_numpy(np.float32)
        given = plain.with_columns(own=own, in_universe=np.isfinite(own))
        daily = bfx.factor(given, factors="own", market="generic", repair=False).daily.set_index("date")
        ic_gap = (daily["rank_ic"] - theirs["rank_ic"][HORIZON]).abs().max()
        differs = (daily["spread"] - theirs["spread"]).dropna().abs() > 1e-6
        tied = values[name].dropna().groupby("date").agg(lambda row: not row.is_unique).reindex(differs.index)
        print(
            f"{name}: each date's Rank IC is within {ic_gap:.0e}. The spread differs on {differs.sum()} of "
            f"{len(differs)} dates, {(differs & (tied > 0)).sum()} of which have tied values."
        )
    each = np.mean(timings)
    print(f"bfx {ours:.1f} s for {FACTORS}; alphalens {each:.1f} s each; {each * FACTORS / ours:.0f}x")


if __name__ == "__main__":
    main()
