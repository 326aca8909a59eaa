"""Charts of series over time, as the pages of runs, sweeps and comparisons all draw them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bfx.kernels import Array
from bfx.report.pages.blocks import DATES, Axis, Chart, Trace

_LOG_FROM = 8  # The ratio of highest to lowest equity beyond which a linear axis hides the early years
_WINDOWS = 20


def growth(returns: ArrayLike) -> Array:
    """What 1 became. It stands still where a return is missing."""
    with np.errstate(over="ignore"):
        return np.nancumprod(1 + np.asarray(returns, float))


def equity_chart(title: str, hint: str, lines: Sequence[Trace], wide: bool = True) -> Chart:
    values = np.concatenate([[1.0], *(trace["y"] for trace in lines)])
    if 0 < np.nanmin(values) < np.nanmax(values) / _LOG_FROM:
        ticks = {"tickformat": ".3~g", "dtick": "D2" if np.nanmax(values) / np.nanmin(values) < 1e3 else None}
        axis = Axis("Value of 1 invested, log scale", ".3f", kind="log", options=ticks)
    else:
        axis = Axis("Value of 1 invested", ".3f", options={"tickformat": ""})
    return Chart(title, hint, lines, DATES, axis, wide=wide)


def window_of(dates: "pd.Series[pd.Timestamp]") -> int:
    """Bars in a moving average that leaves a run's noise out and its regimes in."""
    return max(len(dates) // _WINDOWS, 1)


def smoothed(values: "pd.Series[float]", window: int) -> "pd.Series[float]":
    return values.rolling(window, min_periods=(window + 1) // 2).mean()
