"""How much each name trades, and which ones form the market's illiquid tail. No currency is assumed."""

from collections.abc import Mapping

import numpy as np

from bfx.data.calendar import Bar
from bfx.data.factors.operators import ts_mean
from bfx.data.panel import Panel
from bfx.kernels import Array, kernel

DEFAULT_FLOOR = 0.03  # Of the market's traded value
LARGE_PANEL = 100  # Names on a date. A shorter list was chosen by hand.
_THIN = 1 / 20  # Of what the main names trade
_WINDOWS: Mapping[Bar, int] = {"intraday": 252, "daily": 63, "weekly": 13, "monthly": 3}
_BUFFER = 1.25  # A name leaves at the cutoff over this, so that it does not flicker.


def has_traded_value(panel: Panel) -> bool:
    return "volume" in panel or "amount" in panel


def usual_traded_value(panel: Panel) -> Array:
    """(date, asset) over the last quarter. Roots are averaged, so one frantic week counts for little."""
    roots = np.sqrt(np.where(np.isfinite(panel.close), panel.traded_value, np.float32("nan")))
    return np.square(ts_mean(roots, _WINDOWS[panel.bar], 1))


def main_level(values: Array) -> Array:
    """(date, 1) what the market's main names trade: half of all value is in names that trade more."""
    return _cutoff(values, 0.5)


def liquid_names(panel: Panel, floor: float | None) -> Array:
    """(date, asset) False for the least traded members, which together make up `floor` of the value.

    With None, that share is DEFAULT_FLOOR, but only thin names are left out, and only from a large panel.
    """
    values = np.where(panel.members, usual_traded_value(panel), np.float32("nan"))
    cutoff = _cutoff(values, DEFAULT_FLOOR if floor is None else floor)
    if floor is None:
        large = np.maximum.accumulate(panel.members.sum(axis=1) > LARGE_PANEL)[:, None]
        cutoff = np.minimum(cutoff, main_level(values) * _THIN) * large
    return _above(values, cutoff[:, 0])


def _cutoff(values: Array, share: float) -> Array:
    """(date, 1) the least value that is left once the smallest, up to `share` of the total, are gone."""
    ordered = np.sort(np.nan_to_num(values), axis=1)
    totals = np.cumsum(ordered, axis=1, dtype=np.float64)
    first = (totals > share * totals[:, -1:]).argmax(axis=1)
    return np.take_along_axis(ordered, first[:, None], axis=1)


@kernel
def _above(values: Array, cutoff: Array) -> Array:
    """A name whose volume is unknown keeps its state, and starts inside."""
    inside, seen = np.ones(values.shape, np.bool_), np.zeros(values.shape[1], np.bool_)
    for t in range(len(values)):
        for i in range(values.shape[1]):
            before = t == 0 or inside[t - 1, i]
            least = cutoff[t] / _BUFFER if before and seen[i] else cutoff[t]
            inside[t, i] = before if np.isnan(values[t, i]) else values[t, i] >= least
            seen[i] |= not np.isnan(values[t, i])
    return inside
