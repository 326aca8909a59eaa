"""From date x asset arrays to the flat tables of a run."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from bfx.engine.evaluation import performance
from bfx.engine.forecast.calibration.conformal import LEVELS, Intervals
from bfx.engine.trading import codes
from bfx.engine.trading.ledger import Ledger
from bfx.kernels import Array

_BOUNDS = [f"{side}_{level * 100:.0f}" for level in LEVELS for side in ("lower", "upper")]
_EMPTY_COLUMNS = {
    "controls": ["control", "sharpe", "sharpe_gain", "ci_low", "ci_high", "verdict"],
    "steps": ["step", "sharpe", "sharpe_gain", "ci_low", "ci_high", "verdict"],
    "forecasts": ["date", "asset", "mu", "sigma", "sigma_epistemic", "sigma_aleatoric", *_BOUNDS, "realized"],
    "calibration": ["level", "slice", "n", "coverage", "width"],
    "diagnostics": ["metric", "value", "ewma", "standard_error"],
    "skill": ["date", "ic", "rank_ic", "coverage_90", "n"],
    "pit": ["low", "high", "share"],
    "quantiles": ["quantile", "mu", "realized", "n"],
    "selective": ["sigma", "kept", "rmse", "ic", "n"],
    "factors": ["factor", "rank_ic", "rank_ic_error", "missing"],
    "attribution": ["date", "kind", "source", "return"],
    "exposures": ["date", "kind", "source", "exposure"],
    "capacity": ["capital", "sharpe", "annual_return", "information_ratio"],
    "liquidity": ["fifth", "traded_value", "gross_exposure", "return"],
    "importance": ["date", "factor", "importance"],
}
_TEXT = ("control", "step", "verdict", "asset", "slice", "metric", "factor", "kind", "source")


def empty_tables() -> dict[str, pd.DataFrame]:
    """The tables that a run may lack, with their main columns and no rows."""
    kinds = dict.fromkeys(_TEXT, "str") | {"date": "datetime64[ns]"}
    return {
        name: pd.DataFrame({column: pd.Series(dtype=kinds.get(column, "float64")) for column in columns})
        for name, columns in _EMPTY_COLUMNS.items()
    }


def keyed_table(
    dates: pd.DatetimeIndex,
    assets: "pd.Index[str]",
    rows: Array,
    positions: Array,
    columns: Mapping[str, object],
) -> pd.DataFrame:
    keys = {"date": dates.as_unit("ns").to_numpy()[rows], "asset": assets.array.take(positions)}
    return pd.DataFrame({**keys, **columns}, copy=False)


def forecast_table(
    intervals: Intervals,
    realized: Array,
    dates: pd.DatetimeIndex,
    assets: "pd.Index[str]",
    first_row: int = 0,
    fillable: Array | None = None,
) -> pd.DataFrame:
    present = np.isfinite(intervals.forecast.mu)
    present[:first_row] = False
    rows, positions = _cells(present)

    def column(values: Array | None) -> Array:
        return np.full(len(rows), np.nan, np.float32) if values is None else values[present]

    parts = ("mu", "sigma", "sigma_epistemic", "sigma_aleatoric", "novelty")
    columns = {name: column(getattr(intervals.forecast, name)) for name in parts}
    columns |= intervals.bounds(rows, positions)
    columns |= {"realized": column(realized), "volatility": column(intervals.volatility)}
    if fillable is not None:
        columns["fillable"] = fillable[present]
    return keyed_table(dates, assets, rows, positions, columns)


def position_table(
    ledger: Ledger,
    targets: Array,
    contributions: Array,
    covered: Array,
    close: Array,
    dates: pd.DatetimeIndex,
    assets: "pd.Index[str]",
) -> pd.DataFrame:
    """A row wherever there is a forecast (`covered`), a target, a holding or a trade."""
    assert ledger.weights is not None and ledger.trades is not None
    bars = len(ledger.flows)
    present = covered[:bars] | (np.abs(targets[:bars]) > 0) | (ledger.weights != 0) | (contributions != 0)
    present[ledger.trades.date, ledger.trades.asset] = True
    columns = {
        "target": targets[:bars][present],
        "weight": ledger.weights[present],
        "price": close[:bars][present],
        "contribution": contributions[present],
    }
    return keyed_table(dates, assets, *_cells(present), columns)


def trade_table(
    ledger: Ledger, fill_price: Array, dates: pd.DatetimeIndex, assets: "pd.Index[str]"
) -> pd.DataFrame:
    trades = ledger.trades
    assert trades is not None
    price = fill_price[trades.date, trades.asset]
    columns = {
        "shares": trades.shares,
        "price": price,
        "value": trades.shares * price,
        "cost": trades.cost,
        "ordered": trades.ordered,
        "reason": pd.Categorical.from_codes(trades.reason, pd.Index(codes.REASONS)),
    }
    return keyed_table(dates, assets, trades.date, trades.asset, columns)


def return_table(ledger: Ledger, dates: pd.DatetimeIndex, more: Mapping[str, Array]) -> pd.DataFrame:
    flows, net, cost = ledger.flows, ledger.net_returns, ledger.cost_returns
    columns = {
        "date": dates.as_unit("ns")[: len(flows)],
        "gross_return": net + cost,
        "cost": cost,
        "net_return": net,
        "equity": ledger.equity,
        "drawdown": performance.drawdown(net),
        "turnover": flows[:, codes.TURNOVER],
        "gross_exposure": ledger.gross_exposure,
        "net_exposure": flows[:, codes.LONG] - flows[:, codes.SHORT],
        "long_return": ledger.share_of_equity(flows[:, codes.LONG_PNL]),
        "short_return": ledger.share_of_equity(flows[:, codes.SHORT_PNL]),
        **{name: ledger.share_of_equity(flows[:, codes.FLOWS.index(name)]) for name in codes.COSTS},
    }
    return pd.DataFrame(columns | {name: values[: len(flows)] for name, values in more.items()})


def _cells(present: Array) -> tuple[Array, Array]:
    """np.nonzero, in half the memory."""
    rows = np.arange(len(present), dtype=np.int32)[:, None]
    positions = np.arange(present.shape[1], dtype=np.int32)
    return np.broadcast_to(rows, present.shape)[present], np.broadcast_to(positions, present.shape)[present]
