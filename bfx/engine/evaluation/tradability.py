"""Whether a profit could have been had: where it lies by liquidity, and reasons to doubt it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bfx.data.factors.operators import cs_rank, ewma, shift, zero_filled
from bfx.data.liquidity import main_level, usual_traded_value
from bfx.engine.trading import codes
from bfx.engine.trading.ledger import Ledger
from bfx.engine.trading.venue import Venue
from bfx.kernels import Array

_FIFTHS = 5
_DUST = 1e-12  # Of equity
_MOST_OF_IT = 0.5
_HARDLY_TRADED = 0.01
_BEYOND_REAL_SHARPE = 4.0
_STEP_HALFLIFE = 63
_NAN = np.float32("nan")


@dataclass(frozen=True, eq=False)
class ProfitByLiquidity:
    """A long-only book's profit is that of its weights less the benchmark's."""

    ledger: Ledger
    venue: Venue
    profit: Array  # (date, asset) after the costs of trading, over equity
    periods: float

    def table(self) -> pd.DataFrame:
        """By fifth of the usual traded value at the close before, from the least liquid."""
        assert self.ledger.weights is not None
        counted, bars = self._members | (np.abs(self.profit) > _DUST), len(self.profit)
        fifths = (cs_rank(np.where(counted, self._values, _NAN))[counted] * _FIFTHS).astype(np.int8)
        held = self.ledger.weights[:-1][counted[1:]]
        exposure = np.bincount(fifths[len(fifths) - len(held) :], np.abs(held, out=held), _FIFTHS)
        profit = np.bincount(fifths, zero_filled(self.profit[counted]), _FIFTHS)
        values = self._values[counted]
        groups = (values[fifths == fifth] for fifth in range(_FIFTHS))
        return pd.DataFrame({
            "fifth": np.arange(1, _FIFTHS + 1),
            "traded_value": [float(np.median(own)) if len(own) else np.nan for own in groups],
            "gross_exposure": exposure / bars,
            "return": profit / bars * self.periods,
        })  # fmt: skip

    def doubts(self) -> Iterator[str]:
        """For a run that was not told its capital, and so paid nothing for a thin market."""
        thin = self._values < _HARDLY_TRADED * main_level(np.where(self._members, self._values, _NAN))
        total, own = self.profit.sum(), self.profit[thin].sum()
        if total > 0 and own > _MOST_OF_IT * total:
            yield (
                f"{min(own / total, 1):.0%} of the profit is in names that could hardly be traded: each has "
                "under a hundredth of the volume of the market's main names. Give --capital to charge for "
                "that, or raise --liquidity-floor."
            )

    @cached_property
    def _values(self) -> Array:
        usual = shift(usual_traded_value(self.venue.panel))
        return zero_filled(usual[self.venue.rows][: len(self.profit)])

    @property
    def _members(self) -> Array:
        return self.venue.panel.members[self.venue.rows][: len(self.profit)]


def unquoted_spread_doubts(ledger: Ledger, venue: Venue, profit: float, periods: float) -> Iterator[str]:
    """Prices that often close unchanged move in coarse steps, and a spread is at least one step.

    A move of deviation s falls within one step d with a chance of about d / (2.5 s), which gives d. That is
    too rough to charge. `profit` is a year.
    """
    trades, panel = ledger.trades, venue.panel
    assert trades is not None
    unchanged = np.where(
        panel.traded & shift(panel.traded.astype(np.float32)).astype(bool),
        panel.close == shift(panel.close),
        _NAN,
    )
    share = np.nan_to_num(ewma(unchanged, _STEP_HALFLIFE)[venue.rows][trades.date, trades.asset])
    steps = share * venue.frictions.volatility[trades.date, trades.asset] * np.sqrt(2 * np.pi)
    sizes = (
        np.abs(trades.shares)
        * venue.fill_price[trades.date, trades.asset]
        * (trades.reason != codes.DELISTED)
    )
    sizes /= ledger.opening_equity[trades.date]
    if len(quoted := venue.frictions.half_spread):
        sizes *= quoted[trades.date, trades.asset] == 0
    # A commission that was set high may stand for the spread.
    paid = ledger.share_of_equity(ledger.flows[:, codes.COMMISSION]).sum()
    unpaid = ((sizes * steps).sum() / 2 - paid) / len(ledger.flows) * periods
    if 0 < _MOST_OF_IT * profit < unpaid:
        usual_share, usual_step = (np.average(own, weights=sizes) for own in (share, steps))
        yield (
            f"Names were traded with no quotes, but they close unchanged on {usual_share:.0%} of their "
            f"bars, so their prices move in steps of about {usual_step:.1%}. Spreads that wide would take "
            f"{unpaid:.1%} a year from a profit of {profit:.1%}. Add `bid` and `ask`, or raise --cost-bps."
        )


def cash_doubts(ledger: Ledger, benchmark: Array, excess: float, periods: float) -> Iterator[str]:
    """A long-only book that is partly in cash beats a falling market without any skill."""
    of_cash = np.nan_to_num((ledger.gross_exposure[:-1] - 1) * benchmark[1 : len(ledger.flows)])
    if (gained := of_cash.sum() / len(ledger.flows) * periods) > _MOST_OF_IT * excess > 0:
        yield (
            f"Holding cash while the market fell, or more than all of equity while it rose, gave "
            f"{gained:.1%} a year of an excess return of {excess:.1%}. That is not stock selection."
        )


def too_good_doubts(ratio: float, error: float, measure: str) -> Iterator[str]:
    if ratio - error > _BEYOND_REAL_SHARPE:
        yield (
            f"{measure} of {ratio:.1f} is too good to be true. Look for a leak, stale prices, or costs that "
            "the data leaves out."
        )
