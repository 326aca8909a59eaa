"""Cross-sectional correlations, date by date, and the error of their mean."""

import numpy as np

from bfx.kernels import Array, kernel, read_only

_ROUNDING = 1e-13  # A spread this small against the level is that of a constant.
NO_GROUPS = np.empty((0, 0), np.int32)


def daily_correlation(x: Array, y: Array) -> Array:
    """(date,) Pearson correlation over the assets that have both."""
    return pearson(pair_sums(x, y)[:, 0])


def pair_sums(x: Array, y: Array, groups: Array = NO_GROUPS, count: int = 1) -> Array:
    """(date, group, 6): the number of pairs and the sums of x, y, xx, yy and xy, in groups 0 to count - 1.

    Assets in group `count` are left out.
    """
    return np.asarray(
        _pair_sums(read_only(x), read_only(y), read_only(groups, np.int32), count + 1)[:, :count]
    )


def pearson(sums: Array, fewest: int = 2) -> Array:
    """From `pair_sums`. NaN with too few pairs, and where either side is constant."""
    n, x, y, xx, yy, xy = np.moveaxis(sums, -1, 0)
    x_spread, y_spread = n * xx - x * x, n * yy - y * y
    usable = (n >= fewest) & (x_spread > _ROUNDING * x * x) & (y_spread > _ROUNDING * y * y)
    return np.asarray((n * xy - x * y) / np.sqrt(np.where(usable, x_spread * y_spread, np.nan)))


@kernel
def _pair_sums(xs: Array, ys: Array, groups: Array, count: int) -> Array:
    sums = np.zeros((len(xs), count, 6))
    for t in range(len(xs)):
        n = sum_x = sum_y = sum_xx = sum_yy = sum_xy = 0.0
        for i in range(xs.shape[1]):
            x, y = np.float64(xs[t, i]), np.float64(ys[t, i])
            known = abs(x * y) < np.inf
            x, y = (x, y) if known else (np.float64(0), np.float64(0))
            if not len(groups):  # In registers, which is several times faster
                n, sum_x, sum_y = n + known, sum_x + x, sum_y + y
                sum_xx, sum_yy, sum_xy = sum_xx + x * x, sum_yy + y * y, sum_xy + x * y
            elif known:
                for k, term in enumerate((1.0, x, y, x * x, y * y, x * y)):
                    sums[t, groups[t, i], k] += term
        for k, total in enumerate((n, sum_x, sum_y, sum_xx, sum_yy, sum_xy)):
            sums[t, 0, k] += total
    return sums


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
