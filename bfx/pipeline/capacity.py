"""How the result changes with the money behind it."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bfx.data.liquidity import has_traded_value
from bfx.engine.evaluation.performance import brief
from bfx.engine.targets import Targets
from bfx.engine.trading.simulator import simulate
from bfx.engine.trading.venue import Venue
from bfx.pipeline.trade import Trading
from bfx.strategies.known import Known
from bfx.threads import in_threads

_DECADES = range(-4, 1)  # Below the value that the whole universe trades on a bar


def usual_market_value(venue: Venue) -> float:
    """What the whole universe trades on the median bar, or 0 if the data does not say."""
    if not has_traded_value(venue.panel):
        return 0.0
    return max(
        float(np.median((venue.frictions.traded_value * venue.panel.members[venue.rows]).sum(axis=1))), 0.0
    )


def capacity_table(trading: Trading, basis: Known | Targets, jobs: int | None) -> pd.DataFrame | None:
    """Each row is the run repeated with that --capital, so a policy trades less as it grows."""
    desk, decisions, own = trading.desk, trading.decisions, trading.costs.capital
    venue, strategy = desk.venue, decisions.strategy
    if not (market := usual_market_value(venue)):
        return None

    def row(capital: float) -> dict[str, float]:
        costs, targets, ledger = replace(trading.costs, capital=capital), decisions.targets, trading.ledger
        if capital != own:
            if isinstance(basis, Known) and (fixed := strategy.whole_array_steps) < len(strategy.steps):
                targets = strategy.targets(basis, desk.broker(costs), decisions.books[: fixed + 1])
            ledger = simulate(targets, venue, costs, "totals")
        return {"capital": capital, **brief(ledger, desk.benchmark, desk.periods)}

    capitals = [10.0 ** (round(np.log10(market)) + decade) for decade in _DECADES]
    if own:  # It stands in for the size nearest to it.
        capitals = [own, *(size for size in capitals if abs(np.log10(size / own)) > 0.5)]
    return pd.DataFrame(in_threads(row, sorted(capitals), jobs))
