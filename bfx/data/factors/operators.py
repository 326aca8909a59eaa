"""Operators on (date, asset) arrays, for writing factors. Row t of a result uses rows up to t only.

Rolling operators skip missing values, and give NaN until a window holds `min_bars` values (by default
more than half of it). Results are float32; sums run in float64.
"""

import numpy as np

from bfx.data.factors import block_windows as blocks
from bfx.data.factors.ranking import date_blocks, set_ranks, sorted_keys
from bfx.errors import LookAheadError
from bfx.kernels import Array, kernel, part, read_only


def shift(values: Array, bars: int = 1) -> Array:
    """The value `bars` bars ago."""
    if bars < 0:
        raise LookAheadError(f"shift(values, {bars}) would read the future. Use a positive number of bars.")
    shifted = np.empty(values.shape, np.result_type(values, np.float32))
    shifted[:bars] = np.nan
    shifted[bars:] = values[: max(len(values) - bars, 0)]
    return shifted


def change(values: Array, bars: int = 1) -> Array:
    """The relative change over `bars` bars."""
    ratio: Array = values / shift(values, bars)
    ratio -= 1
    return ratio


def fill_forward(values: Array) -> Array:
    """Each missing value replaced by the last one seen."""
    filled = np.array(values, np.result_type(values, np.float32), order="C")
    _fill_forward(filled)
    return filled


def zero_filled(values: Array) -> Array:
    """0 for each value that is missing or infinite: np.nan_to_num in a fraction of the time."""
    return np.where(np.isfinite(values), values, 0)


def ts_sum(values: Array, bars: int, min_bars: int | None = None) -> Array:
    return blocks.roll_moments(read_only(values), bars, _least(bars, min_bars), blocks.SUM)


def ts_product(values: Array, bars: int, min_bars: int | None = None) -> Array:
    return blocks.roll_product(read_only(values), bars, _least(bars, min_bars))


def ts_mean(values: Array, bars: int, min_bars: int | None = None) -> Array:
    return blocks.roll_moments(read_only(values), bars, _least(bars, min_bars), blocks.MEAN)


def ts_std(values: Array, bars: int, min_bars: int | None = None) -> Array:
    """Sample standard deviation."""
    return blocks.roll_moments(read_only(values), bars, _least(bars, min_bars), blocks.STD)


def ts_max(values: Array, bars: int, min_bars: int | None = None) -> Array:
    return blocks.roll_extremes(read_only(values), bars, _least(bars, min_bars), 1)


def ts_min(values: Array, bars: int, min_bars: int | None = None) -> Array:
    return blocks.roll_extremes(read_only(values), bars, _least(bars, min_bars), -1)


def ts_corr(x: Array, y: Array, bars: int, min_bars: int | None = None) -> Array:
    """Correlation over the bars on which both are known. NaN where either is constant."""
    return _roll_pairs(x, y, bars, min_bars, blocks.CORRELATION)


def ts_cov(x: Array, y: Array, bars: int, min_bars: int | None = None) -> Array:
    """Sample covariance over the bars on which both are known."""
    return _roll_pairs(x, y, bars, min_bars, blocks.COVARIANCE)


def ts_beta(y: Array, x: Array, bars: int, min_bars: int | None = None) -> Array:
    """Slope of y on x. A (date, 1) series, such as the market's return, serves every asset."""
    return _roll_pairs(x, y, bars, min_bars, blocks.SLOPE)


def ewma(values: Array, halflife: float) -> Array:
    """Exponentially weighted mean. A missing value neither counts nor ages the others."""
    return _ewma(read_only(values), 0.5 ** (1 / halflife), 1.0)


def ts_ema(values: Array, span: float) -> Array:
    """Exponentially weighted mean, as pandas's `ewm(span=span)`: a missing value ages the others."""
    decay = 1 - 2 / (span + 1)
    return _ewma(read_only(values), decay, decay)


def cs_sum(values: Array) -> Array:
    """Sum of each date's known values, as (date, 1). An empty asset changes no digit of it."""
    return _row_totals(np.ascontiguousarray(values))[0]


def cs_mean(values: Array) -> Array:
    """Mean of each date's known values, as (date, 1)."""
    total, count = _row_totals(np.ascontiguousarray(values))
    mean: Array = total / np.where(count > 0, count, np.nan)
    return mean


def cs_demean(values: Array) -> Array:
    centred: Array = values - cs_mean(values).astype(values.dtype)
    return centred


def cs_zscore(values: Array) -> Array:
    centred = cs_demean(values)
    spread = np.sqrt(cs_mean(centred * centred)).astype(centred.dtype)
    centred /= np.where(spread > 0, spread, np.inf)
    return centred


def cs_rank(values: Array) -> Array:
    """Rank among each date's known values, inside (0, 1). Ties share their mean rank.

    >>> cs_rank(np.array([[3.0, np.nan, 1.0, 3.0, 7.0]]))
    array([[0.5  ,   nan, 0.125, 0.5  , 0.875]], dtype=float32)
    """
    return _ranked(values, 0)


def cs_percentile(values: Array) -> Array:
    """Rank over the number of known values, in (0, 1], as pandas's `rank(pct=True)`."""
    return _ranked(values, 1)


def _ranked(values: Array, half_steps: int) -> Array:
    ranks = np.empty(values.shape, np.float32)
    for rows in date_blocks(*values.shape):
        set_ranks(*sorted_keys(values[rows]), half_steps, ranks[rows])
    return ranks


def _least(bars: int, min_bars: int | None) -> int:
    if bars < 1:
        raise LookAheadError(f"A window of {bars} bars does not look back. Use a positive number.")
    return bars // 2 + 1 if min_bars is None else max(min_bars, 1)


def _roll_pairs(x: Array, y: Array, bars: int, min_bars: int | None, statistic: int) -> Array:
    shape = np.broadcast_shapes(x.shape, y.shape)
    x, y = (read_only(v if v.shape == shape else np.broadcast_to(v, shape)) for v in (x, y))
    return blocks.roll_pairs(x, y, bars, _least(bars, min_bars), statistic)


@kernel
def _fill_forward(values: Array) -> None:
    for t in range(1, len(values)):
        for i in range(values.shape[1]):
            values[t, i] = values[t - 1, i] if np.isnan(values[t, i]) else values[t, i]


@kernel
def _ewma(values: Array, decay: float, idle_decay: float) -> Array:
    out = np.empty(values.shape, np.float32)
    total, weight = np.zeros(values.shape[1]), np.zeros(values.shape[1])
    latest = np.full(values.shape[1], np.nan, np.float32)
    for t in range(len(values)):
        for i in range(values.shape[1]):
            known = abs(values[t, i]) < np.inf
            total[i] = decay * total[i] + values[t, i] if known else idle_decay * total[i]
            weight[i] = decay * weight[i] + 1.0 if known else idle_decay * weight[i]
            out[t, i] = latest[i] = total[i] / weight[i] if known else latest[i]
    return out


@part
def _or_zero(value: float) -> float:
    return float(np.float64(value)) if abs(value) < np.inf else 0.0


@kernel
def _row_totals(values: Array) -> tuple[Array, Array]:
    totals, counts = np.zeros((len(values), 1)), np.zeros((len(values), 1))
    last = len(values) - 1
    for a in range(0, len(values), 4):  # Each sum waits for its last step, so four go side by side.
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        of_a = of_b = of_c = of_d = 0.0
        for i in range(values.shape[1]):
            of_a, of_b = of_a + _or_zero(values[a, i]), of_b + _or_zero(values[b, i])
            of_c, of_d = of_c + _or_zero(values[c, i]), of_d + _or_zero(values[d, i])
        for t, total in ((a, of_a), (b, of_b), (c, of_c), (d, of_d)):
            count = 0
            for i in range(values.shape[1]):
                count += abs(values[t, i]) < np.inf
            totals[t, 0], counts[t, 0] = total, count
    return totals, counts
