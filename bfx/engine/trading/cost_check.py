"""Every cost worked out again from a run's trades and the data, sharing no code with the ledger."""

import numpy as np
import pandas as pd

from bfx.data.calendar import DAYS_PER_YEAR
from bfx.engine.costs import Costs
from bfx.engine.trading import china
from bfx.engine.trading.venue import Venue

_UNKNOWN_VOLATILITY, _VOLATILITY_HALFLIFE = 0.03, 21


def recomputed_costs(trades: pd.DataFrame, venue: Venue, costs: Costs) -> pd.DataFrame:
    """A column for each cost and a row for each date, in units of starting equity."""
    panel, dates = venue.panel, venue.dates

    def by_date(rows: pd.DataFrame, column: str) -> pd.DataFrame:
        table = rows.pivot(index="date", columns="asset", values=column)
        return table.reindex(index=dates, columns=panel.assets).fillna(0.0)

    value = by_date(trades[trades["reason"] != "delisted"], "value")
    bought, sold, size = value.clip(lower=0).sum(axis=1), -value.clip(upper=0).sum(axis=1), value.abs()
    on_purchases, on_sales = china.stamp_duty(dates) if venue.market == "cn" else (0.0, 0.0)
    shorts = -(by_date(trades, "shares").cumsum() * venue.close).clip(upper=0)
    rates = (
        panel.frame("borrow_bps").ffill().div(1e4).fillna(costs.borrow).loc[dates]
        if "borrow_bps" in panel
        else costs.borrow
    )
    years = dates.to_series().diff() / pd.Timedelta(days=DAYS_PER_YEAR)
    columns = {
        "commission": bought * costs.buy + sold * costs.sell,
        "stamp_duty": bought * on_purchases + sold * on_sales,
        "spread": (size * _spreads(venue) / 2).sum(axis=1),
        "impact": (size * _impact_rates(size, venue, costs)).sum(axis=1),
        "borrow": (shorts * rates).sum(axis=1).shift() * years,
    }
    return pd.DataFrame(columns).fillna(0.0)


def _spreads(venue: Venue) -> pd.DataFrame:
    panel = venue.panel
    spread = panel.frame("spread") if "spread" in panel else panel.frame() * np.nan
    if "bid" in panel and "ask" in panel:
        bid, ask = panel.frame("bid"), panel.frame("ask")
        spread = spread.fillna(((ask - bid) / ((ask + bid) / 2)).where(bid > 0))
    spread = spread.where(spread >= 0).ffill()
    return spread.mask(spread.isna(), spread.where(panel.members).mean(axis=1), axis=0).loc[venue.dates]


def _impact_rates(size: pd.DataFrame, venue: Venue, costs: Costs) -> pd.DataFrame | float:
    if costs.capital is None:
        return 0.0
    panel = venue.panel
    squares = panel.frame().ffill().pct_change().where(panel.traded) ** 2
    volatility = squares.ewm(halflife=_VOLATILITY_HALFLIFE, ignore_na=True).mean().loc[venue.dates] ** 0.5
    share = size * costs.capital / panel.traded_value[venue.rows]
    return costs.impact * volatility.fillna(_UNKNOWN_VOLATILITY) * share**0.5
