"""Cross-sectional correlations, date by date, and the error of their mean."""

import numpy as np

from bfx.kernels import Array, kernel


@kernel
def daily_correlation(x: Array, y: Array) -> Array:
    """(date,) Pearson correlation over the assets that have both. NaN where either is constant."""
    out = np.full(len(x), np.nan)
    for t in range(len(x)):
        count = sum_x = sum_y = sum_xx = sum_yy = sum_xy = 0.0
        for i in range(x.shape[1]):
            known = abs(x[t, i] * y[t, i]) < np.inf
            a, b = (np.float64(x[t, i]), np.float64(y[t, i])) if known else (0.0, 0.0)
            count += known
            sum_x, sum_y = sum_x + a, sum_y + b
            sum_xx, sum_yy, sum_xy = sum_xx + a * a, sum_yy + b * b, sum_xy + a * b
        spread_x, spread_y = count * sum_xx - sum_x**2, count * sum_yy - sum_y**2
        if spread_x > 1e-12 * sum_x**2 and spread_y > 1e-12 * sum_y**2:
            out[t] = (count * sum_xy - sum_x * sum_y) / np.sqrt(spread_x * spread_y)
    return out


def known_mean(values: Array) -> float:
    """The mean of the finite values, or NaN if there are none."""
    known = values[np.isfinite(values)]
    return float(known.mean(dtype=np.float64)) if len(known) else float("nan")


def overlap_error(series: Array, horizon: int) -> float:
    """Standard error of a daily series' mean when neighbouring labels share returns (Newey-West).

    The kernel spans three horizons, since Bartlett weights understate the lags that they end on.
    """
    known = series[np.isfinite(series)]
    if len(known) < 2:
        return float("nan")
    centred, span = known - known.mean(), min(3 * horizon - 2, len(known))
    variance = centred @ centred + 2 * sum(
        (1 - lag / span) * (centred[lag:] @ centred[:-lag]) for lag in range(1, span)
    )
    return float(np.sqrt(max(variance, 0)) / len(known))
