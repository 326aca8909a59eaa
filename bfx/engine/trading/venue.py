"""What could be traded and at what price. These are fill-time facts, which only the ledger sees."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from bfx.data.calendar import DAYS_PER_YEAR, in_days
from bfx.data.factors.operators import shift, zero_filled
from bfx.data.panel import Panel
from bfx.engine.costs import Frictions
from bfx.engine.forecast.timing import Timing, marks
from bfx.engine.trading import china
from bfx.kernels import Array, kernel

Rules = Literal["generic", "cn"]

_LONGEST_HALT = {"generic": 60, "cn": 365}  # Days. A-shares halt for months, and seldom delist.

# Bits of `Venue.status`.
NO_PRICE, NO_VOLUME, AT_UPPER_LIMIT, AT_LOWER_LIMIT, NO_ASK, NO_BID, NO_SHORTS, CLOSED_OUT = (
    1 << bit for bit in range(8)
)


@dataclass(frozen=True, eq=False)
class Venue:
    """Arrays are (date, asset) on the rows of the run, unless their name says otherwise.

    Without `hindsight` row t depends on no later row. It cannot be known that prices have ended for good,
    so a holding is closed out once it has had no price for longer than halts last.
    """

    panel: Panel  # Whole, since a run's last price need not be the data's
    rows: slice
    timing: Timing
    market: Rules = "generic"
    hindsight: bool = True

    @property
    def dates(self) -> pd.DatetimeIndex:
        return self.panel.dates[self.rows]

    @cached_property
    def close(self) -> Array:
        """The last close, and for a delisted asset what it paid out. 0 before any price."""
        return zero_filled(marks(self.panel)[self.rows])

    @cached_property
    def fill_price(self) -> Array:
        """The price of a trade. Where there can be none, the price at which the holding is valued then."""
        if not self.timing.at_open:
            return self.close
        before = zero_filled(shift(marks(self.panel))[self.rows])
        price = np.where(self.status & NO_PRICE, before, self.panel["open"][self.rows])
        return np.where(self.status & CLOSED_OUT, self.close, price)

    @cached_property
    def status(self) -> Array:
        """uint8 bits that say why a trade cannot happen."""
        panel, at_open = self.panel, self.timing.at_open
        cannot_buy, cannot_sell = limit_blocks(panel, self.market, at_open)
        unpriced = np.isnan(panel.close[self.rows])
        idle = ~unpriced & ~panel.traded[self.rows]
        if at_open:
            unpriced |= np.isnan(panel["open"][self.rows])
        bits = {
            NO_PRICE: unpriced,
            NO_VOLUME: idle,
            AT_UPPER_LIMIT: cannot_buy[self.rows],
            AT_LOWER_LIMIT: cannot_sell[self.rows],
            NO_SHORTS: self.frictions.unshortable,
            CLOSED_OUT: self._closed_out()[self.rows],
        }
        if "bid" in panel and "ask" in panel and not at_open:  # Quotes are those of the close.
            bid, ask = panel["bid"][self.rows] > 0, panel["ask"][self.rows] > 0
            bits |= {NO_ASK: bid & ~ask, NO_BID: ask & ~bid}
        status = np.zeros(unpriced.shape, np.uint8)
        for bit, applies in bits.items():
            status |= applies * np.uint8(bit)
        return status

    @cached_property
    def years(self) -> Array:
        """(date,) time since the bar before, over which borrow accrues."""
        dates = self.dates.to_numpy()
        return np.asarray(np.diff(dates, prepend=dates[:1]) / np.timedelta64(1, "D") / DAYS_PER_YEAR)

    @cached_property
    def same_day(self) -> Array:
        """(date,) True where shares bought on the bar before cannot be sold yet: A-shares, within a day."""
        days = self.dates.normalize().to_numpy()
        return np.asarray(np.r_[False, days[1:] == days[:-1]] & (self.market == "cn"))

    @cached_property
    def frictions(self) -> Frictions:
        duty = china.stamp_duty(self.dates) if self.market == "cn" else np.zeros((2, len(self.dates)))
        return Frictions(self.panel, self.rows, np.stack(tuple(duty), axis=1))

    def _closed_out(self) -> Array:
        """On the whole panel: the bar on which a holding is paid out, because its listing has ended."""
        priced = np.isfinite(self.panel.close)
        closed, last = np.zeros_like(priced), last_rows(priced)
        if "delisting_return" in self.panel:
            stated = np.abs(self.panel["delisting_return"]) > 0
            # Beside a price it counts from the next bar, unless the name simply trades on.
            closed = stated & ~priced
            closed[1:] |= (stated & priced)[:-1] & ~self.panel.traded[1:]
            last = np.maximum(last, last_rows(stated))
        if self.hindsight:
            ended = np.flatnonzero((last >= 0) & (last + 1 < len(closed)))
            closed[last[ended] + 1, ended] = True
        else:
            closed |= _long_halted(priced, in_days(self.panel.dates), _LONGEST_HALT[self.market])
        return closed


def last_rows(flags: Array) -> Array:
    """(asset,) the last row that is true, or -1."""
    return np.asarray((flags * np.arange(1, len(flags) + 1, dtype=np.int32)[:, None]).max(axis=0) - 1)


@kernel
def _long_halted(priced: Array, days: Array, longest: int) -> Array:
    halted, latest = np.empty_like(priced), np.full(priced.shape[1], np.nan)
    for t in range(len(priced)):
        for i in range(priced.shape[1]):
            latest[i] = days[t] if priced[t, i] else latest[i]
            halted[t, i] = days[t] - latest[i] > longest
    return halted


def limit_blocks(panel: Panel, market: str, at_open: bool) -> tuple[Array, Array]:
    """(date, asset) where a price limit stops a purchase, and where it stops a sale."""
    blocks = china.price_limit_blocks if market == "cn" else china.stated_limit_blocks
    return blocks(panel, at_open)
