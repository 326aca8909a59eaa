"""How the result changes with the money behind it."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bfx.engine.evaluation.performance import brief
from bfx.engine.targets import Targets
from bfx.engine.trading.simulator import simulate
from bfx.kernels import in_threads
from bfx.pipeline.trade import Trading
from bfx.strategies.known import Known

_DECADES = range(-4, 1)  # Below the value that the whole universe trades on a bar


def capacity_table(trading: Trading, basis: Known | Targets, jobs: int | None) -> pd.DataFrame | None:
    """Each row is the run repeated with that --capital, so a policy trades less as it grows."""
    desk, decisions, own = trading.desk, trading.decisions, trading.costs.capital
    venue, strategy = desk.venue, decisions.strategy
    market = np.median((venue.frictions.traded_value * venue.panel.members[venue.rows]).sum(axis=1))
    if not market > 0:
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
