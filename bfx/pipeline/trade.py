"""The third stage: a strategy decides, and the ledger keeps the books."""

from bfx.engine.targets import Targets
from bfx.engine.trading.ledger import Costs, Ledger
from bfx.engine.trading.simulator import simulate
from bfx.engine.trading.vectorbt_bridge import simulate_with_vectorbt
from bfx.engine.trading.venue import Venue
from bfx.pipeline.defaults import timing_of
from bfx.pipeline.load import Market
from bfx.settings import Settings, StrategySettings
from bfx.strategies.strategy import Strategy

_BPS = 1e-4


def strategy_of(settings: StrategySettings) -> Strategy:
    return Strategy.named(settings.strategy, settings.changes("strategy"))


def costs_of(settings: Settings) -> Costs:
    buy, sell = (settings.cost_bps if own is None else own for own in (settings.buy_bps, settings.sell_bps))
    return Costs(
        buy * _BPS,
        sell * _BPS,
        settings.borrow_bps * _BPS,
        settings.capital,
        settings.impact,
        settings.participation,
        settings.cash_limit,
    )


def venue_of(settings: Settings, market: Market, rows: slice) -> Venue:
    return Venue(market.settled, rows, timing_of(settings), "cn" if settings.market == "cn" else "generic")


def keep_books(simulator: str, targets: Targets, venue: Venue, costs: Costs, detail: bool = True) -> Ledger:
    if simulator == "vectorbt":
        return simulate_with_vectorbt(targets, venue, costs)
    return simulate(targets, venue, costs, detail)
