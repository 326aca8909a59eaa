"""Running the account: over fixed targets in one compiled pass, or bar by bar under a policy."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from bfx.engine.costs import NOT_GIVEN, Costs, Frictions
from bfx.engine.targets import Holdings, Policy, Targets
from bfx.engine.trading import codes
from bfx.engine.trading.account import Account, Records, advance, holdings_at
from bfx.engine.trading.fills import Rates, Tape
from bfx.engine.trading.ledger import Ledger, Trades
from bfx.engine.trading.venue import Venue
from bfx.kernels import Array

Detail = Literal["totals", "weights", "trades"]  # Each includes those before it.


def simulate(targets: Targets, venue: Venue, costs: Costs, detail: Detail = "trades") -> Ledger:
    """Sweeps and controls save time and memory by keeping less `detail`."""
    weights = np.require(targets.ordered, np.float64, ["C", "W"])
    account, records = _new_account(*weights.shape), _new_records(len(weights), weights.shape[1], detail)
    advance(account, len(weights), weights, float(targets.band), _tape(venue, costs), _rates(costs), records)
    bars, count = account.counts
    if detail != "trades":
        return Ledger(account.flows[:bars], records.weights[:bars] if detail == "weights" else None, None)
    (date, asset), (ordered, shares, cost), reason = (part[..., :count] for part in records[1:])
    return Ledger(
        account.flows[:bars], records.weights[:bars], Trades(date, asset, ordered, shares, cost, reason)
    )


@dataclass(frozen=True, eq=False)
class SimulatedBroker:
    """Keeps a policy's account on a venue without hindsight. The run's ledger then repeats its orders."""

    venue: Venue
    costs: Costs
    last_holdings: Array | None = None  # (asset,) weights that stand in for the account's on the last bar

    def __post_init__(self) -> None:
        assert not self.venue.hindsight

    @property
    def frictions(self) -> Frictions:
        return self.venue.frictions

    def follow(self, policy: Policy, bars: Array, band: float) -> None:
        """After ruin the policy is asked no more."""
        tape, rates, records = _tape(self.venue, self.costs), _rates(self.costs), _new_records(0, 0, "totals")
        account, targets = _new_account(*tape.close.shape), np.full(tape.close.shape, np.nan)
        last = 0, np.empty(0)
        for t in bars.tolist():
            holdings = Holdings(*holdings_at(account, t, last, targets, float(band), tape, rates, records))
            if holdings.equity <= 0:
                return
            if (given := self.last_holdings) is not None and t == len(targets) - 1:
                holdings = Holdings(given, given, float(np.abs(given).sum()), 1.0, holdings.turnover)
            last = t, policy(t, holdings)


def _new_account(dates: int, assets: int) -> Account:
    shares, value, bought = np.zeros((3, assets))
    return Account(shares, value, bought, np.zeros((dates, len(codes.FLOWS))), np.zeros(2, np.int64))


def _new_records(dates: int, assets: int, detail: Detail) -> Records:
    room = dates * assets * (detail == "trades")  # Pages that are never written take no memory.
    orders = np.empty((2, room), np.int32), np.empty((3, room)), np.empty(room, np.int8)
    return Records(np.zeros((dates * (detail != "totals"), assets)), *orders)


def _tape(venue: Venue, costs: Costs) -> Tape:
    frictions = venue.frictions
    return Tape(
        venue.fill_price,
        venue.close,
        venue.status,
        venue.years,
        venue.same_day,
        frictions.stamp_duty,
        frictions.half_spread,
        frictions.borrow,
        frictions.traded_value if costs.capital else NOT_GIVEN,
        frictions.volatility if costs.capital else NOT_GIVEN,
        venue.timing.lag,
        venue.timing.at_open,
    )


def _rates(costs: Costs) -> Rates:
    figures = costs.buy, costs.sell, costs.borrow, costs.capital or 0, costs.impact, costs.participation
    return Rates._make((*map(float, figures), costs.cash_limit))
