"""Running the account: over fixed targets in one compiled pass, or bar by bar under a policy."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from bfx.engine.costs import NOT_GIVEN, Costs, Frictions
from bfx.engine.targets import Policy, Targets
from bfx.engine.trading import codes
from bfx.engine.trading.account import Account, Records, follow, replay
from bfx.engine.trading.fills import Orders, Rates, Tape
from bfx.engine.trading.ledger import Ledger, Trades
from bfx.engine.trading.venue import Venue
from bfx.kernels import Array

Detail = Literal["totals", "weights", "trades"]  # Each includes those before it.


def simulate(targets: Targets, venue: Venue, costs: Costs, detail: Detail = "trades") -> Ledger:
    """Sweeps and controls save time and memory by keeping less `detail`."""
    weights = np.require(targets.weights, np.float64, ["C", "W"])
    account, records = _new_account(*weights.shape), _new_records(len(weights), weights.shape[1], detail)
    untouched = np.empty((0, 0), np.bool_) if targets.untouched is None else targets.untouched
    terms = float(targets.band), _tape(venue, costs), _rates(costs)
    bars, count = replay(account, weights, untouched, *terms, records)
    if detail != "trades":
        return Ledger(account.flows[:bars], records.weights[:bars] if detail == "weights" else None, None)
    sparse = 2 * count < len(records.reasons)  # Then a copy is cheap, and lets the rest of the room go.
    (date, asset), (ordered, shares, cost), reason = (
        own[..., :count].copy() if sparse else own[..., :count] for own in records[1:]
    )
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
        tape = _tape(self.venue, self.costs)
        asked = np.zeros(len(tape.close), np.bool_)
        asked[bars] = True
        last = np.empty(0) if self.last_holdings is None else np.array(self.last_holdings, np.float64)
        follow(_new_account(*tape.close.shape), policy, asked, float(band), tape, _rates(self.costs), last)


def _new_account(dates: int, assets: int) -> Account:
    shares, value, bought, ordered, filled, cost = np.zeros((6, assets))
    orders = Orders(ordered, filled, cost, np.zeros(assets, np.int8))
    return Account(shares, value, bought, np.zeros((dates, len(codes.FLOWS))), orders)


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
