"""Why a book earned what it did, and whether to believe it: attribution, liquidity, capacity and doubts."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bfx.data.factors.operators import shift
from bfx.engine.evaluation.attribution import attribute, contributions
from bfx.engine.evaluation.performance import judged_returns
from bfx.engine.evaluation.tradability import (
    ProfitByLiquidity,
    cash_doubts,
    too_good_doubts,
    unquoted_spread_doubts,
)
from bfx.engine.targets import Targets
from bfx.kernels import Array
from bfx.pipeline.capacity import capacity_table, usual_market_value
from bfx.pipeline.process import Process
from bfx.pipeline.trade import Trading
from bfx.strategies.known import Known
from bfx.threads import side_by_side


@dataclass(frozen=True, eq=False)
class Diagnosis:
    tables: Mapping[str, pd.DataFrame]
    contributions: Array  # (date, asset)
    doubts: list[str]


def diagnose(
    trading: Trading, basis: Known | Targets, summary: Mapping[str, Any], process: Process
) -> Diagnosis:
    ledger, desk, venue, jobs = trading.ledger, trading.desk, trading.desk.venue, process.workers.jobs

    def attributed() -> tuple[pd.DataFrame, pd.DataFrame]:
        with process.stage("attribution"):
            benchmark = desk.benchmark_weights if ledger.long_only else None
            return attribute(ledger, venue, desk.risk.bars, benchmark)

    def doubted() -> tuple[Array, pd.DataFrame | None, list[str]]:
        gains = contributions(ledger, venue)
        by_liquidity = _by_liquidity(trading, gains)
        return gains, by_liquidity.table() if by_liquidity else None, _doubts(trading, summary, by_liquidity)

    def sized() -> pd.DataFrame | None:
        with process.stage("capacity"):
            return capacity_table(trading, basis, jobs)

    sources, profits, capacity = side_by_side(attributed, doubted, sized, jobs=jobs)
    (attribution, exposures), (gains, liquidity, doubts) = sources, profits
    found = {"attribution": attribution, "exposures": exposures, "capacity": capacity, "liquidity": liquidity}
    return Diagnosis({name: own for name, own in found.items() if own is not None}, gains, doubts)


def doubts_about(trading: Trading, summary: Mapping[str, Any]) -> list[str]:
    """The doubts of `diagnose`, without its tables."""
    return _doubts(
        trading, summary, _by_liquidity(trading, contributions(trading.ledger, trading.desk.venue))
    )


def _by_liquidity(trading: Trading, gains: Array) -> ProfitByLiquidity | None:
    if not usual_market_value(trading.desk.venue):
        return None
    return ProfitByLiquidity(
        trading.ledger, trading.desk.venue, _own_profit(trading, gains), trading.desk.periods
    )


def _doubts(
    trading: Trading, summary: Mapping[str, Any], by_liquidity: ProfitByLiquidity | None
) -> list[str]:
    ledger, desk, venue = trading.ledger, trading.desk, trading.desk.venue
    profit, doubts = float(judged_returns(ledger, desk.benchmark).mean() * desk.periods), list[str]()
    if by_liquidity and profit > 0 and trading.costs.capital is None:
        doubts += by_liquidity.doubts()
    if ledger.long_only:
        doubts += cash_doubts(ledger, desk.benchmark, profit, desk.periods)
    if profit > 0:
        doubts += unquoted_spread_doubts(ledger, venue, profit, desk.periods)
    measure, name = (
        ("information_ratio", "An information ratio") if ledger.long_only else ("sharpe", "A Sharpe ratio")
    )
    if not venue.panel.synthetic:
        doubts += too_good_doubts(summary[measure], summary[f"{measure}_error"], name)
    return doubts


def _own_profit(trading: Trading, gains: Array) -> Array:
    """(date, asset) after the costs of trading, and for a long-only book less the benchmark's share."""
    ledger, venue, profit = trading.ledger, trading.desk.venue, gains.astype(np.float32)
    assert ledger.trades is not None
    trades = ledger.trades
    profit[trades.date, trades.asset] -= trades.cost / ledger.opening_equity[trades.date]
    if ledger.long_only:
        weights = shift(trading.desk.benchmark_weights)
        with np.errstate(all="ignore"):
            theirs = weights * (venue.close / shift(venue.close) - 1)
        profit -= np.nan_to_num(theirs[: len(profit)], posinf=0.0)
    return profit
