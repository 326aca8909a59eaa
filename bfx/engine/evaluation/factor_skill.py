"""Each factor's Rank IC with later returns."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bfx.data.factors.operators import cs_rank
from bfx.data.factors.table import MISSING_RANK, FactorTable
from bfx.data.panel import Panel
from bfx.engine.forecast.calibration.correlation import known_mean, overlap_error
from bfx.engine.forecast.timing import Timing, marks
from bfx.kernels import Array, kernel

_DECAY_DATES = 500


def factor_table(
    panel: Panel, table: FactorTable, timing: Timing, rows: slice, members: Array, fillable: Array
) -> pd.DataFrame:
    """Rank IC over the forecast dates at the run's horizon, its decay over later horizons, and gaps."""
    prices, dates = marks(panel, timing.at_open), np.arange(rows.start, rows.stop)
    priced = np.isfinite(panel.close) & fillable
    daily = daily_rank_ic(members, table, prices, dates, timing, priced)
    ranks = table.ranks[table.offsets[rows.start] : table.offsets[rows.stop]]
    columns = {
        "factor": list(table.names),
        "rank_ic": [known_mean(series) for series in daily.T],
        "rank_ic_error": [overlap_error(series, timing.horizon) for series in daily.T],
        "missing": missing_share(ranks),
    }
    for later in (2, 3, 5):
        delayed = replace(timing, lag=timing.lag + (later - 1) * timing.horizon)
        some = daily_rank_ic(
            members, table, prices, dates[:: len(dates) // _DECAY_DATES + 1], delayed, priced
        )
        columns[f"rank_ic_horizon_{later}"] = [known_mean(series) for series in some.T]
    return pd.DataFrame(columns)


def daily_rank_ic(
    members: Array,
    table: FactorTable,
    prices: Array,
    dates: Array,
    timing: Timing,
    priced: Array | None = None,
) -> Array:
    """(date, factor), on those of `dates` whose label matures inside the data. Only `priced` cells count."""
    dates = dates[dates + timing.maturity < len(prices)]
    members = members[dates]
    with np.errstate(all="ignore"):
        growth = (prices[dates + timing.maturity] / prices[dates + timing.lag]).astype(np.float32)
    growth[~members if priced is None else ~(members & priced[dates])] = np.nan
    return _correlate(table.ranks, table.offsets[dates], cs_rank(growth), members)


@kernel
def _correlate(ranks: Array, starts: Array, outcomes: Array, members: Array) -> Array:
    factors = ranks.shape[1]
    out = np.full((len(starts), factors), np.nan)
    sums = np.zeros((6, factors), np.float32)
    n, x, y, xx, yy, xy = sums[0], sums[1], sums[2], sums[3], sums[4], sums[5]
    for t in range(len(starts)):
        sums[:], row = 0, starts[t] - 1
        for i in range(members.shape[1]):
            row += members[t, i]
            if np.isnan(outcomes[t, i]):
                continue
            outcome, own = outcomes[t, i] - np.float32(0.5), ranks[row]
            for j in range(factors):
                known = np.float32(own[j] != MISSING_RANK)
                a, b = known * np.float32(own[j]), known * outcome
                n[j], x[j], y[j] = n[j] + known, x[j] + a, y[j] + b
                xx[j], yy[j], xy[j] = xx[j] + a * a, yy[j] + b * b, xy[j] + a * b
        for j in range(factors):
            spread = (n[j] * xx[j] - x[j] * x[j]) * (n[j] * yy[j] - y[j] * y[j])
            if n[j] > 2 and spread > 0:
                out[t, j] = (n[j] * xy[j] - x[j] * y[j]) / np.sqrt(spread)
    return out


@kernel
def missing_share(ranks: Array) -> Array:
    """(factor,) the share of rows without a value."""
    missing = np.zeros(ranks.shape[1], np.int32)
    for row in range(len(ranks)):
        for j in range(ranks.shape[1]):
            missing[j] += ranks[row, j] == MISSING_RANK
    return missing / len(ranks)
