"""Rolling operators that depend on the order inside a window: ranks, quantiles, trends, weights, shapes.

They follow the rules of `operators`: (date, asset) in, float32 out, row t from rows up to t only, missing
values skipped, and NaN until a window holds `min_bars` values (by default more than half of it).
"""

import numpy as np

from bfx.data.factors import block_windows as blocks
from bfx.data.factors.operators import _least
from bfx.errors import BfxError
from bfx.kernels import Array, kernel, read_only

_SKEW, _KURTOSIS, _MEAN_DEVIATION = range(3)


def ts_rank(values: Array, bars: int, min_bars: int | None = None) -> Array:
    """The latest value's rank in its window over the number of values, in (0, 1]. Ties share their mean rank.

    >>> ts_rank(np.array([[1.0], [3.0], [2.0], [2.0]]), 3).ravel()
    array([      nan, 1.       , 0.6666667, 0.5      ], dtype=float32)
    """
    return _roll_rank(read_only(values), bars, _least(bars, min_bars))


def ts_quantile(values: Array, bars: int, level: float, min_bars: int | None = None) -> Array:
    """The quantile at `level`, from 0 to 1, interpolated linearly."""
    if not 0 <= level <= 1:
        raise BfxError(f"ts_quantile's level is {level}. Use a number from 0 to 1.")
    return _roll_quantile(read_only(values), bars, _least(bars, min_bars), float(level))


def ts_argmax(values: Array, bars: int, min_bars: int | None = None) -> Array:
    """Where the window's highest value is, from 1 for its oldest bar to `bars` for the latest.

    The earliest of equal values wins. A window never starts before the asset's first value.
    """
    return _place_of_extreme(read_only(values), bars, _least(bars, min_bars), 1)


def ts_argmin(values: Array, bars: int, min_bars: int | None = None) -> Array:
    """Where the window's lowest value is, counted as in `ts_argmax`."""
    return _place_of_extreme(read_only(values), bars, _least(bars, min_bars), -1)


def ts_slope(values: Array, bars: int, min_bars: int | None = None) -> Array:
    """The least-squares trend, in the values' unit a bar."""
    return blocks.roll_trend(read_only(values), bars, _least(bars, min_bars), blocks.SLOPE)


def ts_rsquare(values: Array, bars: int, min_bars: int | None = None) -> Array:
    """The share of variance that the trend explains. NaN where the values are constant."""
    return blocks.roll_trend(read_only(values), bars, _least(bars, min_bars), blocks.RSQUARE)


def ts_residual(values: Array, bars: int, min_bars: int | None = None) -> Array:
    """The latest value less the trend line."""
    return blocks.roll_trend(read_only(values), bars, _least(bars, min_bars), blocks.RESIDUAL)


def ts_decay(values: Array, bars: int, min_bars: int | None = None) -> Array:
    """Mean with weights 1, 2, ... from the window's oldest bar, counted as in `ts_argmax`.

    >>> ts_decay(np.array([[9.0], [6.0], [0.0], [2.0]]), 3).ravel()
    array([nan, 7. , 3.5, 2. ], dtype=float32)
    """
    return _roll_decay(read_only(values), bars, _least(bars, min_bars), False)


def qlib_wma(values: Array, bars: int, min_bars: int | None = None) -> Array:
    """Qlib's WMA, which divides the weighted mean once more by the number of values."""
    return _roll_decay(read_only(values), bars, _least(bars, min_bars), True)


def ts_skew(values: Array, bars: int, min_bars: int | None = None) -> Array:
    """Sample skewness. NaN where the values are constant."""
    return _roll_shape(read_only(values), bars, max(_least(bars, min_bars), 3), _SKEW)


def ts_kurt(values: Array, bars: int, min_bars: int | None = None) -> Array:
    """Sample excess kurtosis. NaN where the values are constant."""
    return _roll_shape(read_only(values), bars, max(_least(bars, min_bars), 4), _KURTOSIS)


def ts_mad(values: Array, bars: int, min_bars: int | None = None) -> Array:
    """Mean absolute deviation from the mean."""
    return _roll_shape(read_only(values), bars, _least(bars, min_bars), _MEAN_DEVIATION)


def _place_of_extreme(values: Array, bars: int, least: int, sign: int) -> Array:
    bars_since = blocks.roll_bars_since_extreme(values, bars, least, sign)
    return _places(values, bars_since, bars)


# Every inner loop runs along the assets without a branch, so that it compiles to vector instructions.
# For ranks and quantiles, that makes a pass over the whole window cheaper than a tree for each asset.


@kernel
def _roll_rank(values: Array, bars: int, least: int) -> Array:
    dates, assets = values.shape
    out = np.empty((dates, assets), np.float32)
    counts, balance = np.zeros(assets, np.int32), np.empty(assets, np.float32)
    one, zero = np.float32(1), np.float32(0)
    for t in range(dates):
        latest = values[t]
        _count_window(values, t, bars, counts)
        balance[:] = 0
        for k in range(max(t - bars + 1, 0), t):
            row = values[k]
            for i in range(assets):
                step = (one if row[i] < latest[i] else zero) - (one if row[i] > latest[i] else zero)
                balance[i] += step if abs(row[i]) < np.float32(np.inf) else zero
        for i in range(assets):
            rank = (counts[i] + 1 + np.float64(balance[i])) / (2 * counts[i])
            out[t, i] = rank if (counts[i] >= least) & (abs(latest[i]) < np.inf) else np.nan
    return out


@kernel
def _count_window(values: Array, t: int, bars: int, counts: Array) -> None:
    """Move the counts of known values on from the window that ends at t - 1."""
    for i in range(len(counts)):
        counts[i] += abs(values[t, i]) < np.inf
    if t >= bars:
        for i in range(len(counts)):
            counts[i] -= abs(values[t - bars, i]) < np.inf


@kernel
def _roll_quantile(values: Array, bars: int, least: int, level: float) -> Array:
    dates, assets = values.shape
    out = np.empty((dates, assets), np.float32)
    missing = np.float32(np.inf)  # Sorts last.
    ordered = np.full((min(bars, dates) + 1, assets), missing, np.float32)
    leaving, entering = np.full(assets, missing, np.float32), np.empty(assets, np.float32)
    counts = np.zeros(assets, np.int32)
    for t in range(dates):
        _count_window(values, t, bars, counts)
        for i in range(assets):
            entering[i] = values[t, i] if abs(values[t, i]) < missing else missing
        if t >= bars:
            for i in range(assets):
                leaving[i] = values[t - bars, i] if abs(values[t - bars, i]) < missing else missing
        # One sweep closes the place of the value that leaves, and carries the one that enters up to its own.
        for k in range(len(ordered) - 1):
            here, above = ordered[k], ordered[k + 1]
            for i in range(assets):
                own, following, carried = here[i], above[i], entering[i]
                stays = own if own < leaving[i] else following
                here[i] = stays if stays < carried else carried
                entering[i] = carried if stays < carried else stays
        for i in range(assets):
            position = level * max(counts[i] - 1, 0)
            below = int(position)
            quantile = np.float64(ordered[below, i])
            if position > below:
                quantile += (position - below) * (ordered[below + 1, i] - quantile)
            out[t, i] = quantile if counts[i] >= least else np.nan
    return out


@kernel
def _places(values: Array, bars_since: Array, bars: int) -> Array:
    """From bars before the latest to places counted from the window's start, in place."""
    lengths = np.zeros(values.shape[1], np.int32)
    for t in range(len(values)):
        _lengthen(values[t], bars, lengths)
        for i in range(len(lengths)):
            bars_since[t, i] = np.float32(lengths[i]) - bars_since[t, i]
    return bars_since


@kernel
def _lengthen(row: Array, bars: int, lengths: Array) -> None:
    """Move on the windows' lengths, which grow from an asset's first value up to `bars`."""
    for i in range(len(lengths)):
        lengths[i] = min(lengths[i] + ((lengths[i] > 0) | (abs(row[i]) < np.inf)), bars)


@kernel
def _roll_decay(values: Array, bars: int, least: int, as_qlib: bool) -> Array:
    dates, assets = values.shape
    out = np.empty((dates, assets), np.float32)
    counts, lengths = np.zeros(assets, np.int32), np.zeros(assets, np.int32)
    totals, weights = np.empty(assets), np.empty(assets)
    for t in range(dates):
        _count_window(values, t, bars, counts)
        _lengthen(values[t], bars, lengths)
        totals[:], weights[:] = 0.0, 0.0
        for age in range(min(bars, t + 1)):
            row = values[t - age]
            for i in range(assets):
                known, weight = abs(row[i]) < np.inf, np.float64(lengths[i]) - age
                totals[i] += weight * row[i] if known else 0.0
                weights[i] += weight if known else 0.0
        for i in range(assets):
            whole = counts[i] * (lengths[i] + 1.0) * lengths[i] / 2 if as_qlib else weights[i]
            out[t, i] = totals[i] / whole if counts[i] >= least else np.nan
    return out


@kernel
def _roll_shape(values: Array, bars: int, least: int, statistic: int) -> Array:
    """Two passes over each window, since sums of higher powers lose too many digits."""
    out = np.empty(values.shape, np.float32)
    sums = np.empty((6, values.shape[1]))
    counts, totals, sizes, squares, cubes, fourths = sums[0], sums[1], sums[2], sums[3], sums[4], sums[5]
    for t in range(len(values)):
        sums[:], window = 0.0, values[max(t - bars + 1, 0) : t + 1]
        for k in range(len(window)):
            for i in range(len(counts)):
                known = abs(window[k, i]) < np.inf
                counts[i] += 1.0 if known else 0.0
                totals[i] += window[k, i] if known else 0.0
        means = totals / counts
        for k in range(len(window)):
            for i in range(len(counts)):
                gap = window[k, i] - means[i] if abs(window[k, i]) < np.inf else 0.0
                sizes[i], squares[i] = sizes[i] + abs(gap), squares[i] + gap * gap
                cubes[i], fourths[i] = cubes[i] + gap * gap * gap, fourths[i] + gap * gap * gap * gap
        for i in range(len(counts)):
            n, variance = counts[i], squares[i] / (counts[i] - 1)
            if statistic == _SKEW:
                shape = n / ((n - 1) * (n - 2)) * cubes[i] / (variance * np.sqrt(variance))
            elif statistic == _KURTOSIS:
                fourth = n * (n + 1) / (n - 1) * fourths[i] / (variance * variance)
                shape = (fourth - 3 * (n - 1) * (n - 1)) / ((n - 2) * (n - 3))
            else:
                shape = sizes[i] / n
            out[t, i] = shape if n >= least else np.nan
    return out
