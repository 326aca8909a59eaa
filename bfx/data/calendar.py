"""What the dates say: the kind of bar, the length of a year, and how long a name may be away."""

from collections.abc import Mapping
from typing import Literal, get_args

import numpy as np
import pandas as pd

from bfx.kernels import Array, kernel

Bar = Literal["intraday", "daily", "weekly", "monthly"]

DAYS_PER_YEAR = 365.25
# The longest ordinary break, in days. China's New Year closes its markets for up to 11.
LONGEST_BREAK: Mapping[Bar, int] = {"intraday": 12, "daily": 12, "weekly": 22, "monthly": 45}
# Days from one bar to the next, at the least.
SHORTEST_STEP: Mapping[Bar, float] = {"intraday": 0.0, "daily": 0.9, "weekly": 4.0, "monthly": 20.0}
LONGEST_ABSENCE = 15  # Days without a price for which a name keeps its place.

_STEPS = np.array(list(SHORTEST_STEP.values()))


def in_days(dates: pd.DatetimeIndex) -> Array:
    """Days since 1970, with the time of day as a fraction."""
    return np.asarray((dates.to_numpy() - np.datetime64(0, "D")) / np.timedelta64(1, "D"))


def bar_of(dates: pd.DatetimeIndex, priced: Array) -> Bar:
    """The kind of the median step from a name's price to its next, so that a few odd names do not decide."""
    counts = _count_steps(in_days(dates), priced, _STEPS).cumsum()
    bars: tuple[Bar, ...] = get_args(Bar)
    return bars[np.searchsorted(counts, counts[-1] / 2)] if counts[-1] else "daily"


def holes(dates: pd.DatetimeIndex) -> Array:
    """(date - 1,) whether the step to the next date is longer than any holiday."""
    steps = np.diff(in_days(dates))
    usual = np.median(steps) if len(steps) else 0.0
    longest = list(LONGEST_BREAK.values())[np.searchsorted(_STEPS, usual, "right") - 1]
    return np.asarray(steps > max(longest, 1.5 * usual))


def periods_per_year(dates: pd.DatetimeIndex, rows: slice = slice(None)) -> float:
    """Bars a year on a run's own rows, leaving out holes. A run shorter than a year borrows earlier dates.

    >>> round(periods_per_year(pd.date_range("2001-01-31", periods=121, freq="ME").delete(range(20, 50))))
    12
    """
    first, stop, _ = rows.indices(len(dates))
    days = in_days(dates[:stop])
    first = min(first, int(np.searchsorted(days, days[-1] - DAYS_PER_YEAR)))
    steps = np.diff(days[first:])[~holes(dates[first:stop])]
    return float(len(steps) / steps.sum() * DAYS_PER_YEAR) if len(steps) else float("nan")


def periods_so_far(dates: pd.DatetimeIndex, bar: Bar, at_first: float) -> Array:
    """(date,) bars a year up to each date. Holes, and stretches of longer bars, are left out."""
    steps = np.diff(in_days(dates), prepend=np.nan)
    usual = steps <= (np.inf if bar == "monthly" else LONGEST_BREAK[bar])  # Quarters count as monthly bars.
    days = np.cumsum(np.where(usual, steps, 0))
    return np.where(days > 0, np.cumsum(usual) * DAYS_PER_YEAR / np.fmax(days, 1e-9), at_first)


def weekdays_between(earlier: pd.DatetimeIndex, later: pd.DatetimeIndex) -> Array:
    """Weekdays after each of `earlier`, up to and including each of `later`."""
    day = np.timedelta64(1, "D")
    return np.asarray(np.busday_count(earlier.to_numpy("M8[D]") + day, later.to_numpy("M8[D]") + day))


@kernel
def keep_places(members: Array, priced: Array, delisted: Array, days: Array) -> None:
    """Mark as members those whose last price is recent, was a member's, and came with no delisting."""
    until = np.full(members.shape[1], -np.inf)
    for t in range(len(members)):
        for i in range(members.shape[1]):
            if priced[t, i]:
                until[i] = days[t] + LONGEST_ABSENCE if members[t, i] else -np.inf
            if len(delisted) and delisted[t, i]:
                until[i] = -np.inf
            members[t, i] |= days[t] <= until[i]


@kernel
def _count_steps(days: Array, priced: Array, shortest: Array) -> Array:
    counts, last = np.zeros(len(shortest), np.int64), np.full(priced.shape[1], np.nan)
    for t in range(len(days)):
        for i in range(priced.shape[1]):
            if priced[t, i]:
                step, last[i] = days[t] - last[i], days[t]
                if step > 0:
                    counts[(step >= shortest[1]) + (step >= shortest[2]) + (step >= shortest[3])] += 1
    return counts
