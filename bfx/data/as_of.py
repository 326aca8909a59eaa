"""The one as-of join: where each row of a second table falls among a panel's bars and assets."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bfx.data.calendar import LONGEST_ABSENCE, in_days, weekdays_between
from bfx.data.panel import Panel
from bfx.data.readers import Keyed
from bfx.data.tickers import match_tickers
from bfx.errors import BfxError
from bfx.kernels import Array, kernel

BY_CADENCE = -1.0  # In place of a life in days: twice the longest of the name's last few intervals.
LONGEST_LIFE = 550.0  # Enough for a yearly report that comes late.

_INTERVALS = 4
_DAY = pd.Timedelta(days=1)


@dataclass(frozen=True, eq=False)
class Placement:
    """A table's dates and assets as positions in a panel."""

    table: Keyed
    panel: Panel
    bars: Array  # (table date,) the first bar that may use it; past the last bar if there is none
    known: Array  # (table date,) when it became known, in days; never after its bar
    assets: Array  # (table asset,) or -1

    @property
    def inside(self) -> Array:
        """(table date,) whether it lies within the panel's dates."""
        return np.asarray(
            (self.bars < len(self.panel.dates)) & (self.known >= in_days(self.panel.dates[:1])[0])
        )

    @property
    def moved(self) -> Array:
        """(table date,) whether it waits for a later bar."""
        return np.asarray(self.inside & (in_days(self.panel.dates).take(self.bars, mode="clip") > self.known))

    def standing(self, values: Array, life: float, delay: int = 0, dtype: type = np.float32) -> Array:
        """(bar, asset): the latest of a column's values, until it is `life` days old."""
        out: Array = np.full(self.panel.shape, np.nan, dtype)
        order = np.argsort(self.known, kind="stable")
        days = in_days(self.panel.dates)
        _stand(values, order, self.bars, self.known, self.assets, days, life, out[delay:])
        return out


def place(table: Keyed, panel: Panel) -> Placement:
    """Nothing is used before its own time stamp. docs/second-files.md has the rules."""
    require_same_clock(table.utc_offsets, panel)
    stamps, bars = table.dates.as_unit("ns"), panel.dates.as_unit("ns")
    days = stamps.normalize()
    timed = np.asarray(stamps != days)
    if panel.bar == "intraday":
        # A date without a time is known once that day has ended. Among times, midnight may be a bar.
        among_times = days.isin(days[timed]) | np.r_[False, timed[:-1]]
        stamps = stamps.where(timed | (among_times & stamps.isin(bars)), stamps + _DAY)
    elif panel.times_of_day is not None:
        stamps = stamps.where(~np.asarray(stamps - days <= panel.times_of_day.reindex(days).to_numpy()), days)
    if panel.bar == "monthly":
        before = np.maximum(bars.searchsorted(stamps, side="right") - 1, 0)
        same_month = (bars[before] <= stamps) & (bars[before].to_period("M") == stamps.to_period("M"))
        stamps = stamps.where(~(same_month & ~timed & _closes_its_month(bars)[before]), bars[before])
    positions = asset_positions(panel, table)
    return Placement(table, panel, np.asarray(bars.searchsorted(stamps)), in_days(stamps), positions)


def shared_bars(series: Panel, panel: Panel) -> list[Array]:
    """(bar,) the row of `series` that closed when the bar did, or -1. For scoring: it may look ahead.

    There are two answers where dates may be labels, as Yahoo's 1st of the month and Monday are.
    """
    if series.bar == panel.bar == "intraday":
        require_same_clock(series.utc_offsets, panel)
        return [_last_with(series.dates, panel.dates)]
    own, bars = series.dates.normalize(), panel.dates.normalize()
    # A date on a weekend is a week's or a month's label, and stands for the Friday before.
    rows = _last_with(own, bars)
    if not _trades_on_weekends(series) and not _trades_on_weekends(panel):
        rows = _last_with(_last_weekday(own), _last_weekday(bars))
    if any(one.bar == "monthly" and (one.dates.day == 1).all() for one in (series, panel)):
        return [_last_with(own.to_period("M"), bars.to_period("M")), rows]
    if any(one.bar == "weekly" and (one.dates.day_of_week == 0).all() for one in (series, panel)):
        return [rows, _last_with(own.to_period("W"), bars.to_period("W"))]
    return [rows]


def asset_positions(panel: Panel, table: Keyed) -> Array:
    """Each of the table's assets in the panel, or -1."""
    positions = match_tickers(panel.assets, table.assets)
    if (positions < 0).all():
        raise BfxError(
            f"None of its assets ({', '.join(table.assets[:3])}) is in {panel.name} "
            f"({', '.join(panel.assets[:3])}). Spell them alike, or pass --column asset=HEADER."
        )
    return positions


def require_same_clock(utc_offsets: "pd.Series[pd.Timedelta] | None", panel: Panel) -> None:
    """Times stay on the clock that they were written in, so two clocks would shift one table."""
    if utc_offsets is None or panel.utc_offsets is None:
        return
    gaps = (utc_offsets - panel.utc_offsets).dropna()
    if len(gaps := gaps[gaps != pd.Timedelta(0)]):
        raise BfxError(
            f"A second table is in another time zone than {panel.name}: their clocks are "
            f"{abs(gaps.iloc[0]) / pd.Timedelta(hours=1):g} hours apart on {gaps.index[0]:%Y-%m-%d}. "
            "Convert it to the prices' zone, as with tz_convert."
        )


def _closes_its_month(bars: pd.DatetimeIndex) -> Array:
    """(bar,) whether a monthly bar is its month's last trading day, judged on it and earlier bars."""
    left = weekdays_between(bars, bars + pd.offsets.MonthEnd(0))
    # The data's habit tells a holiday from sampling on, say, the 28th. Lunar New Year can take a week.
    habit = 2 * np.cumsum(left == 0) > np.arange(1, len(bars) + 1)
    return np.asarray(habit & (left <= np.where(bars.month == 1, 7, 2)))


def _trades_on_weekends(panel: Panel) -> bool:
    return panel.bar in ("intraday", "daily") and bool(np.mean(panel.dates.day_of_week >= 5) > 0.1)


def _last_weekday(days: pd.DatetimeIndex) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(np.busday_offset(days.to_numpy("M8[D]"), 0, roll="backward"))


def _last_with(keys: "pd.Index", wanted: "pd.Index") -> Array:
    """For the last of each run of equal `wanted`, the last position of that key. Else -1."""
    rows = pd.Series(np.arange(len(keys)), keys)[~keys.duplicated(keep="last")]
    return np.where(wanted.duplicated(keep="last"), -1, rows.reindex(wanted, fill_value=-1))


@kernel
def _stand(
    values: Array,
    order: Array,
    bars: Array,
    known: Array,
    assets: Array,
    days: Array,
    life: float,
    out: Array,
) -> None:
    count = len(assets)
    latest, since, until = np.full(count, np.nan), np.full(count, np.nan), np.full(count, -np.inf)
    intervals, updates, position = np.zeros((count, _INTERVALS)), np.zeros(count, np.int64), 0
    for t in range(len(out)):
        while position < len(order) and bars[order[position]] <= t:
            row, position = order[position], position + 1
            for i in range(count):
                if np.isnan(values[row, i]):
                    continue
                own = life
                if life == BY_CADENCE:
                    intervals[i, updates[i] % _INTERVALS] = known[row] - since[i] if updates[i] else 0.0
                    longest = 0.0 if updates[i] >= _INTERVALS - 1 else np.inf
                    for k in range(_INTERVALS):
                        longest = max(longest, intervals[i, k])
                    own, updates[i] = min(2 * longest + LONGEST_ABSENCE, LONGEST_LIFE), updates[i] + 1
                latest[i], since[i], until[i] = values[row, i], known[row], known[row] + own
        for i in range(count):
            if assets[i] >= 0 and days[t] <= until[i]:
                out[t, assets[i]] = latest[i]
