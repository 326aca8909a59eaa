"""The audit's checks of the ledger: against vectorbt, and against costs worked out afresh."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from bfx.data.panel import MARKET_COLUMNS
from bfx.engine.costs import Costs
from bfx.engine.targets import Targets
from bfx.engine.trading import codes
from bfx.engine.trading.cost_check import recomputed_costs
from bfx.engine.trading.simulator import simulate
from bfx.engine.trading.vectorbt_bridge import replay, simulate_with_vectorbt
from bfx.engine.trading.venue import Venue
from bfx.kernels import Array
from bfx.pipeline.trade import Trading
from bfx.report.tables import trade_table

_TOLERANCE = 1e-9
_COST_TOLERANCE = 1e-4  # Of the bar's cost: spreads and volatilities are kept in single precision.
Check = tuple[str, bool, str]  # Stage, whether it passed, and what was seen


def check_ledger(trading: Trading) -> Iterator[Check]:
    venue, costs, ledger = trading.desk.venue, trading.costs, trading.ledger
    frictions = ("limit_up", "limit_down", *MARKET_COLUMNS)
    columns = {name: values for name, values in venue.panel.columns.items() if name not in frictions}
    plain_venue = Venue(replace(venue.panel, columns=columns), venue.rows, venue.timing)
    plain = (
        Targets(trading.decisions.targets.ordered),
        plain_venue,
        Costs(costs.buy, costs.buy, cash_limit=False),
    )
    native = simulate(*plain, "totals")
    if not native.ruined:
        yield _agreement(
            "the same targets, with plain costs", native.equity, simulate_with_vectorbt(*plain).equity
        )

    bars, trades = len(ledger.flows), trade_table(ledger, venue.fill_price, venue.dates, venue.panel.assets)
    close = pd.DataFrame(venue.close, venue.dates, venue.panel.assets)[:bars]
    portfolio = replay(close, trades, ledger.flows[:, codes.BORROW], trading.desk.periods)
    equity, solvent = portfolio.value().to_numpy() / portfolio.init_cash, bars - ledger.ruined
    yield _agreement("the run's own trades, with every cost", ledger.equity[:solvent], equity[:solvent])

    expected = recomputed_costs(trades, venue, costs)[:bars]
    charged = ledger.flows[:, codes.COMMISSION :]
    wrong = ~np.isclose(charged, expected[list(codes.COSTS)], rtol=_COST_TOLERANCE, atol=1e-13)
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        name = codes.COSTS[column]
        yield (
            "costs",
            False,
            (
                f"On {venue.dates[row]:%Y-%m-%d} the ledger charged {charged[row, column]:.3g} for {name}, "
                f"where the trades and the data give {expected[name].iloc[row]:.3g}."
            ),
        )
    else:
        yield (
            "costs",
            True,
            "Each bar's commission, duty, spread, impact and borrow were worked out again, and agree.",
        )


def _agreement(what: str, native: Array, theirs: Array) -> Check:
    gap = float(np.max(np.abs(native - theirs) / np.maximum(native, 1), initial=0))
    return "ledger", gap < _TOLERANCE, f"Equity differs from vectorbt's by {gap:.0e} on {what}."
