"""The ledger, with every cost on, against vectorbt with fees alone."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import vectorbt

import bfx
from benchmarks.measuring import Row, seconds
from bfx.engine.costs import Costs
from bfx.engine.forecast.timing import Timing
from bfx.engine.targets import Targets
from bfx.engine.trading.simulator import simulate
from bfx.engine.trading.venue import Venue

BARS, ASSETS = 2520, 2000


def vectorbt_portfolio(close: pd.DataFrame, weights: pd.DataFrame) -> vectorbt.Portfolio:
    return vectorbt.Portfolio.from_orders(
        close,
        weights.shift(1),
        size_type="targetpercent",
        group_by=True,
        cash_sharing=True,
        fees=5e-4,
        init_cash=1e8,
    )


def measure() -> Iterator[Row]:
    panel = bfx.synthetic_market(ASSETS, BARS).panel
    weights = np.random.default_rng(0).normal(0, 1.25 / ASSETS, panel.shape)
    venue, costs = Venue(panel, slice(0, BARS), Timing(), "cn"), Costs(5e-4, 6e-4, 5e-3, 1e9, 0.5, 0.1)
    close = panel.frame().ffill().bfill()
    frame = pd.DataFrame(weights, close.index, close.columns)
    theirs = seconds(lambda: vectorbt_portfolio(close, frame).value(), 2)
    for detail, kept in (("totals", "daily totals"), ("trades", "every trade and holding")):
        ours = seconds(lambda detail=detail: simulate(Targets(weights), venue, costs, detail))
        yield Row(
            f"Ledger, {BARS:,} x {ASSETS:,}, keeping {kept}: {ours:.3f} s",
            f"vectorbt from_orders and value(): {theirs:.1f} s",
            f"{theirs / ours:.0f}x",
        )
