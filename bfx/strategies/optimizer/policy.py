"""The optimiser bar by bar: it sets each decision's aversion and turnover from what has happened so far."""

from typing import NamedTuple

import numpy as np

from bfx.engine.costs import NOT_GIVEN
from bfx.engine.risk.bias import BIAS, add_outcome, new_bias
from bfx.engine.risk.model import Correlations
from bfx.engine.targets import Holdings
from bfx.kernels import Array, part
from bfx.strategies.known import Known
from bfx.strategies.optimizer.aversion import Aversion, bracket, learn, new_aversion
from bfx.strategies.optimizer.posing import LIMITS, Brief, Decided, Fees, Mandate, Views, best_book
from bfx.strategies.stops import Stops, barred_names

_OPENING = 0.25  # Of the last book. Holdings this small are built up afresh.
_RISK_BAND = (0.95, 1.05)  # Inside it the aversion is left alone, since chasing the target costs trades.
# Of the last decision: its bar, gross exposure and variance. Then the turnover allowed less that spent.
_LAST, _GROSS, _VARIANCE, _CREDIT = range(4)


class Appetite(NamedTuple):
    """How large a book is wanted."""

    size: Array  # (date,) 1, less what the gate and deleveraging keep in cash
    volatility: float  # A year, against any benchmark. 0 asks for a gross exposure of about 1.
    turnover: float  # A year. 0 is no limit.


class _Past(NamedTuple):
    """What shows how far the risk model is off."""

    returns: Array  # (date, asset), and empty without a risk target
    market_returns: Array
    bars_per_year: Array
    horizon: int


class Optimizer(NamedTuple):
    """A Policy for one account. Afterwards `decided` holds its decisions."""

    inputs: tuple[Views, Correlations, Fees, Mandate]
    appetite: Appetite
    decides: Array  # (date,) False on bars that only watch the stops
    stops: Stops
    past: _Past
    aversion: Aversion
    bias: Array
    multipliers: Array
    state: Array
    decided: Decided

    @staticmethod
    def decide(policy: "Optimizer", t: int, holdings: Holdings) -> Array:
        appetite, state, decided = policy.appetite, policy.state, policy.decided
        state[_CREDIT] -= holdings.turnover
        barred = barred_names(policy.stops, t, holdings.weights)
        if not policy.decides[t]:
            for i in range(len(barred)):
                decided.weights[t, i] = 0.0 if barred[i] else np.nan
            return decided.weights[t]  # type: ignore[no-any-return]
        size, by_gross, bars = appetite.size[t], not appetite.volatility, t - int(state[_LAST])
        wanted = size if by_gross else size * _wanted_risk(policy, t)
        opening = holdings.gross <= _OPENING * state[_GROSS]
        brief = Brief(
            holdings.equity,
            size,
            opening,
            np.inf if opening or not appetite.turnover else _turnover(policy, t, bars),
            bracket(policy.aversion, t, wanted, opening),
            (0.0, np.inf) if by_gross else (wanted * _RISK_BAND[0], wanted * _RISK_BAND[1]),
        )
        orders, gross, risk, aversion = best_book(
            t, holdings.expected, barred, brief, policy.inputs, policy.multipliers, decided
        )
        decided.reached[t] = (gross if by_gross else risk) / wanted if wanted else 1.0
        learn(policy.aversion, t, bars if state[_LAST] >= 0 else 1, aversion, wanted, decided.reached[t])
        state[_LAST], state[_GROSS], state[_VARIANCE] = t, gross, risk * risk / policy.past.horizon
        return orders


def new_optimizer(
    known: Known,
    views: Views,
    scale: Array,
    limits: tuple[Fees, Mandate],
    appetite: Appetite,
    decisions: Array,
    stops: Stops,
) -> Optimizer:
    (dates, assets), correlations, mandate = views.mu.shape, known.risk.correlations, limits[1]
    decides, weights = np.zeros(dates, np.bool_), np.zeros((dates, assets))
    decides[decisions] = True
    weights[~decides] = np.nan
    untouched, gave_way = np.zeros((dates, assets), np.bool_), np.zeros((dates, len(LIMITS)), np.bool_)
    sectors = int(mandate.sectors.max(initial=-1)) + 2
    returns, market = (known.returns, known.market_returns) if appetite.volatility else (NOT_GIVEN, NOT_GIVEN)
    return Optimizer(
        (views, correlations, *limits),
        appetite,
        decides,
        stops,
        _Past(returns, market, known.bars_per_year[:, 0].astype(np.float64), known.timing.horizon),
        new_aversion(views, scale, not appetite.volatility, known.risk.halflife),
        new_bias(known.risk.halflife),
        np.zeros(correlations.loadings.shape[2] + 1 + len(mandate.styles) + sectors + 2),
        np.array([-1.0, 0.0, 0.0, 0.0]),
        Decided(weights, untouched, gave_way, np.full(dates, np.nan)),
    )


@part
def _wanted_risk(policy: Optimizer, t: int) -> float:
    """The target over the horizon, in the risk model's own terms: less the bias that it has shown."""
    past, last, benchmark = policy.past, int(policy.state[_LAST]), policy.inputs[3].benchmark
    for bar in range(last + 1, t + 1 if last >= 0 else 0):
        outcome = 0.0
        for i in range(past.returns.shape[1]):
            active = policy.decided.weights[last, i]
            active -= benchmark[last, i] * policy.appetite.size[last] if len(benchmark) else 0.0
            outcome += active * min(max(past.returns[bar, i] - past.market_returns[bar, 0], -1.0), 1.0)
        add_outcome(policy.bias, outcome, policy.state[_VARIANCE])
    return float(
        policy.appetite.volatility * np.sqrt(past.horizon / past.bars_per_year[t] / policy.bias[BIAS])
    )


@part
def _turnover(policy: Optimizer, t: int, bars: int) -> float:
    """This decision's share of the year's limit. The first book is bought whole, and paid off later."""
    share = policy.appetite.turnover * bars / policy.past.bars_per_year[t]
    policy.state[_CREDIT] = min(policy.state[_CREDIT], 0.0) + share
    return float(max(policy.state[_CREDIT], share / 2))
