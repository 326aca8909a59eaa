"""Trailing volatility: the scale of labels, and the yardstick that sigma has to beat."""

from collections.abc import Iterator

import numpy as np

from bfx.data.factors.factor import Bars
from bfx.data.factors.operators import cs_mean, ewma, shift, ts_mean, zero_filled
from bfx.engine.forecast.timing import Timing
from bfx.kernels import Array, kernel, read_only

_HALFLIFE = {"intraday": 63.0, "daily": 21.0, "weekly": 13.0, "monthly": 9.0}
_QUARTER = {"daily": 63, "weekly": 13, "monthly": 3}
RISK_STEPS = 42  # Risk features are kept as whole numbers, so many to 1.
_FLOOR = np.float32(0.25)  # Of the typical member's volatility: a pinned price is not a riskless one.
_SMALLEST = np.float32(1e-6)


def trailing_volatility(bars: Bars, horizon: int, speed: float = 1.0) -> Array:
    """(date, asset) float32: EWMA deviation of returns less the market's, over `horizon` bars.

    Known at the close of its date. Positive for every member: one without a history gets the typical value.
    """
    excess = np.clip(bars.returns - bars.market, -1, 1)
    own = bars.in_universe(np.sqrt(ewma(np.square(excess, out=excess), _HALFLIFE[bars.panel.bar] / speed)))
    typical = typical_value(own)
    np.maximum(own, _FLOOR * typical, out=own)
    np.copyto(own, typical, where=np.isnan(own) & bars.panel.members)
    own *= np.float32(horizon**0.5)
    return own


def typical_value(volatility: Array) -> Array:
    """(date, 1): the geometric mean over assets."""
    with np.errstate(divide="ignore"):
        typical: Array = np.fmax(np.exp(cs_mean(np.log(volatility))).astype(np.float32), _SMALLEST)
    return typical


def risk_features(bars: Bars, volatility: Array, timing: Timing) -> Array:
    """(member's row, feature) int8: signs that the coming return will be wider than `volatility` says."""
    members = bars.panel.members
    with np.errstate(all="ignore"):
        columns = [_in_steps(read_only(sign), members) for sign in _signs(bars, volatility, timing)]
    return np.stack(columns, axis=1)


@kernel
def _in_steps(values: Array, members: Array) -> Array:
    """(member's row,) int8, cut at 3, and 0 where unknown."""
    out, steps, row = np.empty(members.sum() + 1, np.int8), np.empty(members.shape[1], np.int8), np.uint64(0)
    most = np.float32(3)
    for t in range(len(values)):
        for i in range(len(steps)):
            value = values[t, i] if values[t, i] == values[t, i] else np.float32(0)
            steps[i] = np.int32(np.rint(min(max(value, -most), most) * np.float32(RISK_STEPS)))
        for i in range(len(steps)):
            out[row] = steps[i]
            row += np.uint64(members[t, i])
    return out[:-1]


def _signs(bars: Bars, volatility: Array, timing: Timing) -> Iterator[Array]:
    panel, halflife = bars.panel, _HALFLIFE[bars.panel.bar]
    one_bar, moves = volatility / np.float32(timing.horizon**0.5), np.abs(bars.returns - bars.market)
    yield np.log(volatility / typical_value(volatility))
    yield (halted := (~panel.traded).astype(np.float32))
    # A halted name stands still, so what it makes against the market is the market's own move.
    yield halted * np.log(np.sqrt(ewma(np.square(bars.market), halflife / 2)) / one_bar)
    for speed in (5.0, 0.2):
        yield np.log(trailing_volatility(bars, timing.horizon, speed) / volatility)
    # Mean moves, unlike mean squares, soon forget one jump.
    for span in (halflife / 2, 3 * halflife):
        yield np.log(ewma(moves, span) / one_bar)
    yield moves / one_bar
    yield _in_season(np.minimum(moves / shift(one_bar), 6) - np.float32(0.75), panel.bar, timing)
    del moves, halted
    if "high" in panel and "low" in panel:
        spans = np.log(bars.when_traded(panel["high"] / panel["low"]))
        for span in (halflife / 10, 0.7 * halflife):
            yield np.log(ewma(spans, span) / one_bar)
        del spans
    if "volume" in panel:
        surge = bars.when_traded(panel["volume"])
        surge = np.log(surge / ewma(surge, halflife))
        yield ewma(surge, 1)
        yield _in_season(surge, panel.bar, timing)


def _in_season(values: Array, bar: str, timing: Timing) -> Array:
    """The mean over the label's bars one to four quarters ago: earnings come round again."""
    total, margin = np.zeros(values.shape, np.float32), int(bar == "daily")
    near = zero_filled(ts_mean(values, timing.horizon + 2 * margin, 1))
    for quarters in range(1, 5):
        if 0 < (ago := quarters * _QUARTER.get(bar, 0) - timing.maturity - margin) < len(values):
            total[ago:] += near[:-ago]
    total /= np.float32(4)
    return total
