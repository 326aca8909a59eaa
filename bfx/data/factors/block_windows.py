"""Rolling statistics whose cost does not grow with the window.

A window is the tail of one block of `bars` rows plus the head of the next, and nothing is ever subtracted, so
an outlier leaves no trace once it is out of the window. `_slide` is that loop. Each statistic brings a way to
add a row to running totals, which are (total, asset), and a way to finish from a head's and a tail's.
Inner loops run along the assets without a branch, so that they compile to vector instructions.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from bfx.kernels import Array, inlined, kernel, part

SUM, MEAN, STD, CORRELATION, COVARIANCE, SLOPE, RSQUARE, RESIDUAL = range(8)
_ROUNDING = 1e-13  # A spread this small against the level is rounding error on a constant series.


@inlined
def _slide(
    add: Callable[..., None],
    finish: Callable[..., None],
    nothing: Array,
    xs: Array,
    ys: Array,
    bars: int,
    least: int,
    variant: Any,
) -> Array:
    """`nothing` holds the totals of no rows. Time counts from where the head meets the tail."""
    dates, assets = xs.shape
    out = np.empty((dates, assets), np.float32)
    tails = np.empty((bars + 1 if bars < dates else 1, len(nothing), assets), nothing.dtype)
    heads = np.empty((2, len(nothing), assets), nothing.dtype)
    for total in range(len(nothing)):
        tails[-1, total] = nothing[total]
    for t in range(dates):
        step = t % bars
        if step == 0:
            for total in range(len(nothing)):
                heads[1 - t % 2, total] = nothing[total]
            for k in range(bars - 1 if t else 0, 0, -1):
                add(tails[k + 1], xs[t - bars + k], ys[t - bars + k], k - bars, variant, tails[k])
        add(heads[1 - t % 2], xs[t], ys[t], step, variant, heads[t % 2])
        finish(heads[t % 2], tails[step + 1 if t >= bars else -1], ys[t], step, least, variant, out[t])
    return out


@part
def _add_moments(before: Array, xs: Array, ys: Array, time: int, statistic: int, after: Array) -> None:
    for i in range(len(xs)):
        known = abs(xs[i]) < np.inf
        x = np.float64(xs[i]) if known else 0.0
        after[0, i] = before[0, i] + (1.0 if known else 0.0)
        after[1, i] = before[1, i] + x
        after[2, i] = before[2, i] + x * x


@part
def _moment(head: Array, tail: Array, ys: Array, time: int, least: int, statistic: int, out: Array) -> None:
    if statistic == STD:
        for i in range(len(out)):
            count, total = head[0, i] + tail[0, i], head[1, i] + tail[1, i]
            spread = max(count * (head[2, i] + tail[2, i]) - total * total, 0.0)
            deviation = np.sqrt(np.float32(spread / (count * (count - 1))))
            out[i] = deviation if count >= max(least, 2) else np.nan
    else:
        for i in range(len(out)):
            count, total = head[0, i] + tail[0, i], head[1, i] + tail[1, i]
            out[i] = total / (count if statistic == MEAN else 1.0) if count >= least else np.nan


@kernel
def roll_moments(values: Array, bars: int, least: int, statistic: int) -> Array:
    return _slide(_add_moments, _moment, np.zeros(3), values, values, bars, least, statistic)


@part
def _add_factors(before: Array, xs: Array, ys: Array, time: int, variant: int, after: Array) -> None:
    for i in range(len(xs)):
        known = abs(xs[i]) < np.inf
        after[0, i] = before[0, i] + (1.0 if known else 0.0)
        after[1, i] = before[1, i] * (xs[i] if known else 1.0)


@part
def _product(head: Array, tail: Array, ys: Array, time: int, least: int, variant: int, out: Array) -> None:
    for i in range(len(out)):
        out[i] = head[1, i] * tail[1, i] if head[0, i] + tail[0, i] >= least else np.nan


@kernel
def roll_product(values: Array, bars: int, least: int) -> Array:
    return _slide(_add_factors, _product, np.array([0.0, 1.0]), values, values, bars, least, 0)


@part
def _add_extremes(before: Array, xs: Array, ys: Array, time: int, sign: np.float32, after: Array) -> None:
    for i in range(len(xs)):
        known = abs(xs[i]) < np.inf
        after[0, i] = before[0, i] + np.float32(known)
        after[1, i] = sign * xs[i] if known and sign * xs[i] > before[1, i] else before[1, i]


@part
def _extreme(head: Array, tail: Array, ys: Array, time: int, least: int, sign: float, out: Array) -> None:
    for i in range(len(out)):
        out[i] = sign * max(head[1, i], tail[1, i]) if head[0, i] + tail[0, i] >= least else np.nan


@kernel
def roll_extremes(values: Array, bars: int, least: int, sign: int) -> Array:
    """The maximum for a `sign` of 1, and the minimum for -1."""
    nothing = np.array([0, -np.inf], np.float32)
    return _slide(_add_extremes, _extreme, nothing, values, values, bars, least, np.float32(sign))


@part
def _add_leader(before: Array, xs: Array, ys: Array, time: int, sign: np.float32, after: Array) -> None:
    """The count, the highest value so far and its time. The earlier wins a tie."""
    now = np.float32(time)
    for i in range(len(xs)):
        value, highest, then = sign * xs[i], before[1, i], before[2, i]
        known = abs(value) < np.inf
        leads = known & ((value > highest) | ((value == highest) & (now < then)))
        after[0, i] = before[0, i] + np.float32(known)
        after[1, i], after[2, i] = value if leads else highest, now if leads else then


@part
def _lead(head: Array, tail: Array, ys: Array, time: int, least: int, sign: float, out: Array) -> None:
    for i in range(len(out)):
        recent, older = head[2, i], tail[2, i]
        then = recent if head[1, i] > tail[1, i] else older
        out[i] = np.float32(time) - then if head[0, i] + tail[0, i] >= least else np.nan


@kernel
def roll_bars_since_extreme(values: Array, bars: int, least: int, sign: int) -> Array:
    nothing = np.array([0, -np.inf, 0], np.float32)
    return _slide(_add_leader, _lead, nothing, values, values, bars, least, np.float32(sign))


@inlined
def _add_pair(before: Array, i: int, known: bool, x: float, y: float, after: Array) -> None:
    x, y = x if known else 0.0, y if known else 0.0
    after[0, i] = before[0, i] + (1.0 if known else 0.0)
    after[1, i] = before[1, i] + x
    after[2, i] = before[2, i] + y
    after[3, i] = before[3, i] + x * x
    after[4, i] = before[4, i] + y * y
    after[5, i] = before[5, i] + x * y


@part
def _add_pairs(before: Array, xs: Array, ys: Array, time: int, statistic: int, after: Array) -> None:
    for i in range(len(xs)):
        known = (abs(xs[i]) < np.inf) & (abs(ys[i]) < np.inf)
        _add_pair(before, i, known, np.float64(xs[i]), np.float64(ys[i]), after)


@part
def _add_trend(before: Array, xs: Array, ys: Array, time: int, statistic: int, after: Array) -> None:
    for i in range(len(ys)):
        _add_pair(before, i, abs(ys[i]) < np.inf, np.float64(time), np.float64(ys[i]), after)


@part
def _fit(head: Array, tail: Array, ys: Array, time: int, least: int, statistic: int, out: Array) -> None:
    for i in range(len(out)):
        count, x, y = head[0, i] + tail[0, i], head[1, i] + tail[1, i], head[2, i] + tail[2, i]
        x_spread = count * (head[3, i] + tail[3, i]) - x * x
        y_spread = count * (head[4, i] + tail[4, i]) - y * y
        joint = count * (head[5, i] + tail[5, i]) - x * y
        x_varies, y_varies = x_spread > _ROUNDING * x * x, y_spread > _ROUNDING * y * y
        latest = ys[i] if abs(ys[i]) < np.inf else np.nan
        if statistic == CORRELATION:
            above, below = joint, np.sqrt(x_spread * y_spread) if x_varies & y_varies else np.nan
        elif statistic == COVARIANCE:
            above, below = joint if x_varies & y_varies else 0.0, count * (count - 1)
        elif statistic == RSQUARE:
            above, below = joint * joint, x_spread * y_spread if y_varies else np.nan
        elif statistic == RESIDUAL:
            above, below = (count * latest - y) * x_spread - joint * (count * time - x), count * x_spread
        else:
            above, below = joint, x_spread if x_varies else np.nan
        out[i] = above / below if count >= max(least, 2) else np.nan


@kernel
def roll_pairs(xs: Array, ys: Array, bars: int, least: int, statistic: int) -> Array:
    return _slide(_add_pairs, _fit, np.zeros(6), xs, ys, bars, least, statistic)


@kernel
def roll_trend(values: Array, bars: int, least: int, statistic: int) -> Array:
    return _slide(_add_trend, _fit, np.zeros(6), values, values, bars, least, statistic)
