"""How long a book is held, and when it is traded."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from bfx.errors import BfxError
from bfx.kernels import Array, kernel
from bfx.parameters import parameter
from bfx.strategies.known import Known
from bfx.strategies.step import Book, Stage, Step

# pandas names a week by its last day.
_PERIODS = {"weekly": "W-SUN", "monthly": "M", "quarterly": "Q"} | {
    "monday": "W-SUN",
    "tuesday": "W-MON",
    "wednesday": "W-TUE",
    "thursday": "W-WED",
    "friday": "W-THU",
    "saturday": "W-FRI",
    "sunday": "W-SAT",
}


@dataclass(frozen=True)
class Hold(Step):
    """Holds each date's book for several bars, as equal overlapping slices of the capital.

    Under `optimize` the book is one whole, so it trades on the mean of that many forecasts instead.
    """

    stage: ClassVar[Stage] = Stage.HOLD

    hold: int | None = parameter(
        None, "Bars that a slice is held (default: the horizon)", least=1, most=10_000
    )

    def apply(self, book: Book, known: Known) -> Book:
        weights = np.require(book.values, np.float64, ["C", "W"])
        return book.with_values(_overlap(weights, self.hold or known.timing.horizon, known.idle))


@dataclass(frozen=True)
class Rebalance(Step):
    """Trades only every so many bars, or once a week, month or quarter. Holdings drift in between.

    The first forecast is always traded. After it comes each period's first bar, so a holiday on the chosen
    weekday moves the trade to the next bar.
    """

    stage: ClassVar[Stage] = Stage.HOLD

    rebalance: int | str = parameter(5, "Bars between trades; or weekly, monthly, quarterly or a weekday")

    def __post_init__(self) -> None:
        given = str(self.rebalance).strip().lower().removesuffix(".0")
        if given not in _PERIODS and not (given.isdecimal() and 0 < int(given) < 10**9):
            raise BfxError(
                f"strategy.rebalance must be a whole number of bars, at least 1, or one of "
                f"{', '.join(_PERIODS)}, not {self.rebalance!r}."
            )
        object.__setattr__(self, "rebalance", given if given in _PERIODS else int(given))

    def apply(self, book: Book, known: Known) -> Book:
        bars = decision_bars(known, self)
        weights = np.full_like(book.values, np.nan)
        weights[bars] = book.values[bars]
        return book.with_values(weights)


def decision_bars(known: Known, rule: Rebalance | None) -> Array:
    """The rows on which the book is traded. With sparse forecasts, that of the first in each period."""
    bars = np.flatnonzero(~known.idle)
    if rule is None or not len(bars):
        return bars
    if isinstance(rule.rebalance, int):
        periods = bars // rule.rebalance
    else:
        periods = known.dates[bars].to_period(_PERIODS[rule.rebalance]).astype("int64").to_numpy()
    return np.asarray(bars[np.diff(periods, prepend=periods[0] - 1) > 0])


@dataclass(frozen=True)
class NoTradeBand(Step):
    """Leaves a holding alone while it is near its target. A target of zero is always traded."""

    stage: ClassVar[Stage] = Stage.HOLD

    band: float = parameter(0.0005, "Gap to the target, as a fraction of equity", least=0, most=1)

    def apply(self, book: Book, known: Known) -> Book:
        return replace(book, band=self.band)


@kernel
def _overlap(weights: Array, bars: int, idle: Array) -> Array:
    """The mean of the last `bars` books, summed afresh so that a name that has left is exactly 0."""
    out = np.zeros(weights.shape)
    for t in range(len(weights)):
        count, row = 0, out[t]
        for past in range(max(t - bars + 1, 0), t + 1):
            if not idle[past]:
                count += 1
                for i in range(len(row)):
                    row[i] += weights[past, i]
        row *= np.nan if idle[t] else 1 / count
    return out
