"""What could be traded and at what price. These are fill-time facts, which only the ledger sees."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from bfx.data.factors.operators import change, ewma, fill_forward, shift
from bfx.data.panel import DAYS_PER_YEAR, Panel
from bfx.engine.forecast.timing import Timing, marks
from bfx.engine.trading import china
from bfx.errors import BfxError
from bfx.kernels import Array

Market = Literal["generic", "cn"]

# Bits of `Venue.status`.
NO_PRICE, NO_VOLUME, AT_UPPER_LIMIT, AT_LOWER_LIMIT = 1, 2, 4, 8
_IMPACT_HALFLIFE = 21
_UNKNOWN_VOLATILITY = 0.03


@dataclass(frozen=True, eq=False)
class Venue:
    """Arrays are (date, asset) on the rows of the run, unless their name says otherwise."""

    panel: Panel  # Whole, since a run's last price need not be the data's
    rows: slice
    timing: Timing
    market: Market = "generic"

    @property
    def dates(self) -> pd.DatetimeIndex:
        return self.panel.dates[self.rows]

    @cached_property
    def close(self) -> Array:
        """The last close, and for a delisted asset what it paid out. 0 before any price."""
        close = fill_forward(self.panel.close)[self.rows]
        if "delisting_return" in self.panel:
            close = np.where(self._delisted, marks(self.panel)[-1], close)
        return np.asarray(np.nan_to_num(close, copy=False))

    @cached_property
    def fill_price(self) -> Array:
        """The price of a trade. Where there can be none, the price at which the holding is valued then."""
        if not self.timing.at_open:
            return self.close
        before = np.nan_to_num(shift(fill_forward(self.panel.close))[self.rows], copy=False)
        price = np.where(self.status & NO_PRICE, before, self.panel["open"][self.rows])
        return np.where(self._delisted, self.close, price)

    @cached_property
    def status(self) -> Array:
        """uint8 bits that say why a trade cannot happen."""
        panel, at_open = self.panel, self.timing.at_open
        blocks = china.price_limit_blocks if self.market == "cn" else china.stated_limit_blocks
        cannot_buy, cannot_sell = blocks(panel, at_open)
        unpriced = np.isnan(panel.close[self.rows])
        idle = ~unpriced & ~panel.traded[self.rows]
        if at_open:
            unpriced |= np.isnan(panel["open"][self.rows])
        status = np.zeros(unpriced.shape, np.uint8)
        for bit, applies in (
            (NO_PRICE, unpriced),
            (NO_VOLUME, idle),
            (AT_UPPER_LIMIT, cannot_buy[self.rows]),
            (AT_LOWER_LIMIT, cannot_sell[self.rows]),
        ):
            status |= applies * np.uint8(bit)
        return status

    @cached_property
    def exit_bar(self) -> Array:
        """(asset,) the row on which a holding whose prices have ended is closed. May lie past the run."""
        bar = _last_true(np.isfinite(self.panel.close)) + 1
        if "delisting_return" in self.panel:
            paid = _last_true(np.abs(self.panel["delisting_return"]) > 0)
            # From its delisting return, unless it trades again: any later rows are padding.
            priced = np.isfinite(self.panel.close[paid, np.arange(len(paid))])
            bar = np.where((paid >= 0) & (paid >= _last_true(self.panel.traded)), paid + priced, bar)
        return np.asarray(bar - self.rows.start)

    @cached_property
    def years(self) -> Array:
        """(date,) time since the bar before, over which borrow accrues."""
        dates = self.dates.to_numpy()
        return np.asarray(np.diff(dates, prepend=dates[:1]) / np.timedelta64(1, "D") / DAYS_PER_YEAR)

    @cached_property
    def stamp_duty(self) -> Array:
        """(date, 2): on purchases and on sales."""
        return (
            np.stack(china.stamp_duty(self.dates), axis=1)
            if self.market == "cn"
            else np.zeros((len(self.dates), 2))
        )

    @cached_property
    def traded_value(self) -> Array:
        """Money that changed hands on the bar. 0 where unknown."""
        if "volume" not in self.panel and "amount" not in self.panel:
            raise BfxError("--capital sizes trades against volume, but the data has no volume column.")
        return np.asarray(np.nan_to_num(self.panel.traded_value[self.rows]))

    @cached_property
    def bar_volatility(self) -> Array:
        """EWMA deviation of one bar's return, for impact."""
        returns = np.where(
            self.panel.traded, change(fill_forward(self.panel.close.astype(np.float32))), np.nan
        )
        deviation = np.sqrt(ewma(returns * returns, _IMPACT_HALFLIFE)[self.rows])
        return np.asarray(np.nan_to_num(deviation, copy=False, nan=_UNKNOWN_VOLATILITY))

    @property
    def _delisted(self) -> Array:
        return np.asarray(np.arange(len(self.dates))[:, None] >= self.exit_bar)


def _last_true(mask: Array) -> Array:
    """(asset,) the last row on which `mask` holds, or -1."""
    return np.where(mask.any(axis=0), len(mask) - 1 - mask[::-1].argmax(axis=0), -1)
