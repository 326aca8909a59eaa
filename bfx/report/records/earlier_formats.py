"""The columns that folders of format 1 lack, worked out from those that they have."""

import numpy as np
import pandas as pd

from bfx.engine.evaluation.performance import excess_returns, sharpe_error


def upgraded(summary: pd.DataFrame, returns: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A backtest's summary and returns, with every stored value as it was."""
    if "long_only" in summary:
        return summary, returns
    periods = summary["periods_per_year"].iloc[0]
    excess = excess_returns(returns["net_return"].to_numpy(), returns["benchmark_return"].to_numpy())
    summary = summary.assign(
        long_only=_is_long_only(summary),
        excess_return=excess.mean() * periods,
        tracking_error=pd.Series(excess).std() * periods**0.5,
        information_ratio_error=sharpe_error(excess, periods),
        predicted_volatility=np.nan,
        spread_cost=0.0,
    )
    return summary, returns.assign(spread=0.0, predicted_volatility=np.nan)


def _is_long_only(summary: pd.DataFrame) -> "pd.Series[bool]":
    return (summary["gross_exposure"] > 0) & (summary["gross_exposure"] - summary["net_exposure"] <= 1e-9)
