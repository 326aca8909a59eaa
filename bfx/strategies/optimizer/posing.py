"""From a run's whole arrays and today's holdings to one bar's problem, and back to a book."""

from typing import NamedTuple

import numpy as np

from bfx.engine.costs import borrow_rate, impact_rate
from bfx.engine.risk.model import Correlations, completed_sigma
from bfx.kernels import Array, part
from bfx.strategies.optimizer.problem import Problem, dot, risk_of
from bfx.strategies.optimizer.solver import solve_for_risk

# In the order in which they give way. Each penalty dwarfs any gain in mu, and the one before it.
LIMITS = ("turnover", "neutrality", "net exposure", "gross exposure")
_TURNOVER, _NEUTRALITY, _NET, _GROSS = range(len(LIMITS))
_PENALTIES = (1.0, 30.0, 1000.0, 30_000.0)
_MET = 1e-6
_DUST = 1e-10
_NO_LIMIT = 1e6
_OPENING_COST, _LEAST_OPENING_SHARE = 0.5, 0.125
_LARGEST_BET, _LARGEST_IN_EQUAL_WEIGHTS = 0.03, 6.0  # Without `max_weight`, the larger of the two applies.


class Views(NamedTuple):
    """(date, asset) what is expected of each name."""

    mu: Array  # NaN for a name that must be sold
    sigma: Array
    doubt: Array  # Added to the cost of a trade. Empty if there is none.
    gated: Array  # A bet that may be kept or cut, but not raised


class Fees(NamedTuple):
    """The run's costs as they can be expected at each close. Arrays that do not apply are empty."""

    round_trip: Array  # (date,) commission and duty
    half_spread: Array
    borrow: Array
    flat_borrow: float
    years_held: Array  # (date,) the horizon
    traded_value: Array
    volatility: Array
    capital: float
    impact: float
    participation: float


class Mandate(NamedTuple):
    """The limits. Arrays are (date, asset), and empty where they do not apply."""

    halted: Array  # Did not trade on the deciding bar, so is not expected to on the next
    unshortable: Array
    benchmark: Array  # Given for a long-only book
    sectors: Array
    styles: Array  # (style, date, asset)
    max_weight: float  # 0 for the default
    max_gross: float


class Brief(NamedTuple):
    """What the policy asks of one bar."""

    equity: float
    invested: float  # Of a long-only book
    opening: bool  # There is next to no book yet.
    turnover: float
    aversions: tuple[float, float, float]
    risks: tuple[float, float]


class Decided(NamedTuple):
    """What the decisions came to, with a row for each date."""

    weights: Array
    untouched: Array
    gave_way: Array  # Which of LIMITS did
    reached: Array  # The book's size over the size that was wanted


@part
def best_book(
    t: int,
    held: Array,
    barred: Array,
    brief: Brief,
    inputs: tuple[Views, Correlations, Fees, Mandate],
    memory: Array,
    decided: Decided,
) -> tuple[Array, float, float, float]:
    """The orders' targets, and the book's gross exposure, risk and aversion.

    It fills row t of `decided`. `memory` carries the multipliers from bar to bar: those of the columns, and
    then of gross and turnover.
    """
    views, correlations, fees, mandate = inputs
    targets, untouched, gave_way = decided.weights[t], decided.untouched[t], decided.gave_way[t]
    wanted = (np.abs(held) > 0) | (np.abs(views.mu[t]) < np.inf)
    names = np.flatnonzero(wanted | (mandate.benchmark[t] > 0) if len(mandate.benchmark) else wanted)
    targets[:] = 0.0
    if not len(names):
        return targets.copy(), 0.0, 0.0, brief.aversions[0]
    problem, slots, limits = _pose(
        t, names, held, barred, brief, views, correlations, fees, mandate, len(memory)
    )
    multipliers = memory[slots]
    weights, missed, aversion = solve_for_risk(problem, brief.aversions, brief.risks, multipliers)
    memory[slots] = multipliers
    for k in range(problem.factors, len(missed)):
        gave_way[limits[k]] |= missed[k] > _MET
    orders, gross = targets.copy(), 0.0
    for j, i in enumerate(names):
        weights[j] = weights[j] if abs(weights[j]) > _DUST else 0.0
        targets[i], untouched[i] = weights[j], weights[j] == held[i] != 0
        orders[i], gross = np.nan if untouched[i] else weights[j], gross + abs(weights[j])
    return orders, gross, risk_of(problem, weights), aversion


@part
def _pose(
    t: int,
    names: Array,
    holdings: Array,
    barred: Array,
    brief: Brief,
    views: Views,
    correlations: Correlations,
    fees: Fees,
    mandate: Mandate,
    memory_size: int,
) -> tuple[Problem, Array, Array]:
    """The problem over `names`, with each multiplier's place in the memory and its limit."""
    held, sigma, long_only = (
        holdings[names],
        completed_sigma(views.sigma[t])[names],
        len(mandate.benchmark) > 0,
    )
    mu, benchmark = np.zeros(len(names)), np.zeros(len(names))
    for j, i in enumerate(names):
        mu[j] = views.mu[t, i] if abs(views.mu[t, i]) < np.inf else 0.0
        benchmark[j] = mandate.benchmark[t, i] if long_only else 0.0
    benchmark *= brief.invested / max(benchmark.sum(), 1e-300)
    fit = t // correlations.refit
    factors, styles = correlations.factors[fit], len(mandate.styles)
    sectors = np.unique(mandate.sectors[t][names]) if len(mandate.sectors) else np.empty(0, np.int16)

    count = factors + 1 + styles + len(sectors)
    columns, specific = np.empty((count, len(names))), np.empty(len(names))
    for j, i in enumerate(names):
        own = correlations.loadings[fit, i]
        for k in range(factors):
            columns[k, j] = sigma[j] * own[k]
        specific[j], columns[factors, j] = sigma[j] * sigma[j] * correlations.specific[fit, i], 1.0
        for k in range(styles):
            columns[factors + 1 + k, j] = mandate.styles[k, t, i]
        for k in range(len(sectors)):
            columns[factors + 1 + styles + k, j] = mandate.sectors[t, i] == sectors[k]

    goals, limits, slots = np.zeros(count + 2), np.full(count + 2, _NEUTRALITY), np.arange(count + 2)
    for k in range(count if long_only else 0):
        goals[k] = dot(columns[k], benchmark)
    goals[-2], goals[-1] = mandate.max_gross, min(brief.turnover, _NO_LIMIT)
    limits[factors], limits[-2], limits[-1] = _NET, _GROSS, _TURNOVER
    slots[factors:] += correlations.loadings.shape[2] - factors
    slots[count - len(sectors) : count] += sectors + 1 - np.arange(len(sectors))
    slots[-2], slots[-1] = memory_size - 2, memory_size - 1
    unit = max(10 * np.abs(mu).max(), brief.aversions[0] * specific.max(), fees.round_trip[t])
    penalties = np.array([unit * _PENALTIES[limit] for limit in limits])
    penalties[:factors] = np.inf

    linear, impact, borrow = _costs(t, names, brief.equity, views, fees)
    if brief.opening and not long_only:
        # A book is held for many horizons. At full costs a faint mu would take months to build one.
        linear *= min(
            max(_OPENING_COST * np.abs(mu).sum() / (linear.sum() + 1e-300), _LEAST_OPENING_SHARE), 1.0
        )
    lower, upper = _bounds(t, names, held, benchmark, barred, brief.equity, views, fees, mandate)
    arrays = mu, specific, benchmark, held, linear, impact, borrow, lower, upper
    return Problem(*arrays, columns, factors, goals, penalties), slots, limits


@part
def _costs(t: int, names: Array, equity: float, views: Views, fees: Fees) -> tuple[Array, Array, Array]:
    """A trade is charged its round trip, since a position must also be closed."""
    linear, impact, borrow = (
        np.full(len(names), fees.round_trip[t]),
        np.zeros(len(names)),
        np.empty(len(names)),
    )
    for j, i in enumerate(names):
        borrow[j] = borrow_rate(fees.borrow, t, i, fees.flat_borrow) * fees.years_held[t]
        if len(fees.half_spread):
            linear[j] += 2 * fees.half_spread[t, i]
        if len(views.doubt) and views.doubt[t, i] > 0:
            linear[j] += views.doubt[t, i]
        if fees.capital and fees.traded_value[t, i] > 0:
            money = fees.capital * equity
            impact[j] = 2 * impact_rate(fees.impact, fees.volatility[t, i], money, fees.traded_value[t, i])
    return linear, impact, borrow


@part
def _bounds(
    t: int,
    names: Array,
    held: Array,
    benchmark: Array,
    barred: Array,
    equity: float,
    views: Views,
    fees: Fees,
    mandate: Mandate,
) -> tuple[Array, Array]:
    """What can be traded comes first, then what is allowed. Where the two conflict, the second wins."""
    lower, upper, long_only = np.empty(len(names)), np.empty(len(names)), len(mandate.benchmark) > 0
    largest_bet = max(_LARGEST_BET, _LARGEST_IN_EQUAL_WEIGHTS / len(names))
    for j, i in enumerate(names):
        low, high, reach = -np.inf, np.inf, np.inf
        if views.gated[t, i]:
            low, high = min(held[j], benchmark[j]), max(held[j], benchmark[j])
        if mandate.halted[t, i]:
            reach = 0.0
        elif fees.capital:
            reach = fees.participation * fees.traded_value[t, i] / (fees.capital * equity)
        low, high = max(low, held[j] - reach), min(high, held[j] + reach)

        most = mandate.max_weight if mandate.max_weight else benchmark[j] + largest_bet
        least = 0.0 if long_only else max(min(held[j], 0.0), -most) if mandate.unshortable[t, i] else -most
        if reach and (barred[i] or not abs(views.mu[t, i]) < np.inf):
            least = most = 0.0 if barred[i] else min(benchmark[j], most)
        lower[j], upper[j] = min(max(low, least), most), min(max(high, least), most)
    return lower, upper
