"""The third stage: a strategy decides, and the ledger keeps the books."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bfx.data.calendar import periods_per_year
from bfx.data.factors.factor import Bars
from bfx.data.factors.operators import fill_forward
from bfx.engine.costs import BPS, Costs
from bfx.engine.evaluation.performance import judged_returns
from bfx.engine.forecast.volatility import trailing_volatility
from bfx.engine.isolation import one_thread
from bfx.engine.risk.benchmark import benchmark_weights
from bfx.engine.risk.bias import corrected
from bfx.engine.risk.model import RiskModel
from bfx.engine.targets import Targets
from bfx.engine.trading.ledger import Ledger
from bfx.engine.trading.simulator import Detail, SimulatedBroker, simulate
from bfx.engine.trading.vectorbt_bridge import simulate_with_vectorbt
from bfx.engine.trading.venue import Venue
from bfx.kernels import Array
from bfx.pipeline.benchmark import benchmark_returns
from bfx.pipeline.defaults import rules_of, timing_of
from bfx.pipeline.findings import Findings
from bfx.pipeline.forecast import Forecasts
from bfx.pipeline.load import Market
from bfx.pipeline.supplied import Weights
from bfx.settings import Settings, StrategySettings, TradingSettings
from bfx.strategies.known import Known
from bfx.strategies.step import Book, Stage
from bfx.strategies.strategy import Strategy, targets_of
from bfx.threads import side_by_side


@dataclass(frozen=True, eq=False)
class Desk:
    """Where a run trades, and what it is measured with. Books that are compared share one."""

    venue: Venue  # With hindsight, for the ledger
    visible: Venue  # Without, for policies
    benchmark: Array  # (date,) returns
    risk: RiskModel
    sigma: Array  # (date, asset) over the horizon: the forecast's, or with --weights trailing volatility
    periods: float
    findings: Findings

    @cached_property
    def benchmark_weights(self) -> Array:
        """(date, asset) what a long-only book's weights are measured against."""
        return benchmark_weights(self.visible.panel)[self.visible.rows]

    def broker(self, costs: Costs, last_holdings: Array | None = None) -> SimulatedBroker:
        return SimulatedBroker(self.visible, costs, last_holdings)

    def predicted_volatility(self, weights: Array, ledger: Ledger, long_only: bool) -> Array:
        """(date,) a year, of each close's `weights`: against the benchmark if `long_only`."""
        bars = len(weights)
        if long_only:
            weights = weights - self.benchmark_weights[:bars]
        variance = self.risk.variance(weights, self.sigma, self.venue.timing.horizon)
        outcomes = judged_returns(ledger, self.benchmark)[:bars]
        return np.asarray(np.sqrt(corrected(variance, outcomes, self.risk.halflife) * self.periods))


@dataclass(frozen=True, eq=False)
class Decisions:
    """What was decided at each close. With --weights there are no steps and no books."""

    strategy: Strategy
    books: Sequence[Book]  # Before any step, and after each
    targets: Targets
    findings: Findings

    @property
    def leverage(self) -> Array:
        """(date,) what market-wide scaling has applied."""
        return np.broadcast_to(self.books[-1].leverage, (len(self.targets.weights), 1))[:, 0]


@dataclass(frozen=True, eq=False)
class Trading:
    """The third hand-off."""

    desk: Desk
    costs: Costs
    decisions: Decisions
    ledger: Ledger


def trade(settings: Settings, market: Market, source: Forecasts | Weights) -> Trading:
    desk, costs = desk_of(settings, market, source), costs_of(settings)
    decisions = decide(strategy_of(settings), basis_of(source), desk.broker(costs))
    return Trading(
        desk, costs, decisions, ledger_of(settings.simulator, decisions.targets, desk.venue, costs)
    )


def decide(
    strategy: Strategy, basis: Known | Targets, broker: SimulatedBroker, start: Sequence[Book] = ()
) -> Decisions:
    """`start` holds the first books, if they are already known."""
    if isinstance(basis, Targets):
        return Decisions(Strategy(()), (), basis, Findings())
    books = strategy.books(basis, broker, start)
    strategy.refuse_look_ahead(books, basis)
    findings = Findings(books[-1].remarks)
    for step, before, after in zip(strategy.steps, books, books[1:], strict=False):
        if step.stage == Stage.GATE and np.isnan(after.values).sum() == np.isnan(before.values).sum():
            findings = findings.noting("The gate never abstained. With few names, lower strategy.keep.")
    return Decisions(strategy, books, targets_of(books[-1]), findings)


def ledger_of(
    simulator: str, targets: Targets, venue: Venue, costs: Costs, detail: Detail = "trades"
) -> Ledger:
    if simulator == "vectorbt":
        return simulate_with_vectorbt(targets, venue, costs)
    return simulate(targets, venue, costs, detail)


def basis_of(source: Forecasts | Weights) -> Known | Targets:
    """The part of the second hand-off that a decision may see."""
    return source.known if isinstance(source, Forecasts) else source.targets


def desk_of(settings: Settings, market: Market, source: Forecasts | Weights) -> Desk:
    rows, timing, rules = source.rows, timing_of(settings), rules_of(settings)
    if isinstance(source, Forecasts):
        risk, sigma = source.known.risk, source.forecast.sigma
        sigma = fill_forward(sigma) if source.known.idle.any() else sigma
    else:
        risk = RiskModel(Bars(market.panel), rows)
        sigma = trailing_volatility(risk.bars, timing.horizon)[rows]
    with one_thread():
        measured, _ = side_by_side(
            lambda: benchmark_returns(settings, market, rows),
            lambda: risk.fit(settings.jobs),
            jobs=settings.jobs,
        )
    benchmark, findings = measured
    venues = (
        Venue(market.settled, rows, timing, rules),
        Venue(market.panel, rows, timing, rules, hindsight=False),
    )
    return Desk(*venues, benchmark, risk, sigma, periods_per_year(market.panel.dates, rows), findings)


def strategy_of(settings: StrategySettings) -> Strategy:
    return Strategy.named(settings.strategy, settings.changes("strategy"))


def costs_of(settings: TradingSettings) -> Costs:
    buy, sell = (settings.cost_bps if own is None else own for own in (settings.buy_bps, settings.sell_bps))
    size = settings.capital, settings.impact, settings.participation
    return Costs(buy * BPS, sell * BPS, settings.borrow_bps * BPS, *size, settings.cash_limit)
