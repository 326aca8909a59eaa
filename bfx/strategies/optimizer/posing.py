"""From a run's whole arrays and today's holdings to one bar's problem, and back to a book."""

from typing import NamedTuple

import numpy as np

from bfx.engine.costs import borrow_rate, impact_rate
from bfx.engine.risk.model import Correlations, usual_sigma
from bfx.kernels import Array, inlined, part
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


@inlined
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
    orders, names = np.zeros(len(held)), _candidates(t, held, views.mu, mandate.benchmark)
    if not len(names):
        return orders, 0.0, 0.0, brief.aversions[0]
    problem, slots, limits = _pose(
        t, names, held, barred, brief, views, correlations, fees, mandate, len(memory)
    )
    multipliers = np.array([memory[slot] for slot in slots])
    weights, missed, aversion = solve_for_risk(problem, brief.aversions, brief.risks, multipliers)
    for k, slot in enumerate(slots):
        memory[slot] = multipliers[k]
    for k in range(problem.factors, len(missed)):
        gave_way[limits[k]] |= missed[k] > _MET
    gross = 0.0
    for j, i in enumerate(names):
        weights[j] = weights[j] if abs(weights[j]) > _DUST else 0.0
        targets[i], untouched[i] = weights[j], weights[j] == held[i] != 0
        orders[i], gross = np.nan if untouched[i] else weights[j], gross + abs(weights[j])
    return orders, gross, risk_of(problem, weights), aversion


@part
def _candidates(t: int, held: Array, mu: Array, benchmark: Array) -> Array:
    """The names that are held, forecast or in the benchmark."""
    names, count = np.empty(len(held), np.uint32), 0
    for i in range(len(held)):
        names[count] = i
        count += (abs(held[i]) > 0) | (abs(mu[t, i]) < np.inf) | (len(benchmark) > 0 and benchmark[t, i] > 0)
    return names[:count]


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
    long_only, fit, usual = len(mandate.benchmark) > 0, t // correlations.refit, usual_sigma(views.sigma[t])
    factors, styles = correlations.factors[fit], len(mandate.styles)
    sectors = _sectors_among(t, names, mandate.sectors, memory_size)
    count = factors + 1 + styles + len(sectors)
    block = np.empty((10 + count, len(names)))  # Threads that allocate often would queue for the heap.
    mu, specific, benchmark, held, sigma, columns = (
        block[0],
        block[1],
        block[2],
        block[3],
        block[9],
        block[10:],
    )
    strongest = total = widest = invested = 0.0
    for j, i in enumerate(names):
        mu[j], held[j] = views.mu[t, i] if abs(views.mu[t, i]) < np.inf else 0.0, holdings[i]
        sigma[j] = views.sigma[t, i] if views.sigma[t, i] > 0 else usual
        specific[j] = sigma[j] * sigma[j] * correlations.specific[fit, i]
        benchmark[j] = mandate.benchmark[t, i] if long_only else 0.0
        strongest, total = max(strongest, abs(mu[j])), total + abs(mu[j])
        widest, invested = max(widest, specific[j]), invested + benchmark[j]
    for j in range(len(names)):
        benchmark[j] *= brief.invested / max(invested, 1e-300)
    loadings = correlations.loadings[fit]
    for k in range(factors):
        for j in range(len(names)):
            columns[k, j] = sigma[j] * loadings[names[j], k]
    columns[factors] = 1.0
    for k in range(styles):
        for j, i in enumerate(names):
            columns[factors + 1 + k, j] = mandate.styles[k, t, i]
    for k in range(len(sectors)):
        for j, i in enumerate(names):
            columns[factors + 1 + styles + k, j] = mandate.sectors[t, i] == sectors[k]

    goals, limits, slots = np.zeros(count + 2), np.full(count + 2, _NEUTRALITY), np.arange(count + 2)
    for k in range(count if long_only else 0):
        goals[k] = dot(columns[k], benchmark)
    goals[-2], goals[-1] = mandate.max_gross, min(brief.turnover, _NO_LIMIT)
    limits[factors], limits[-2], limits[-1] = _NET, _GROSS, _TURNOVER
    for k in range(factors, count - len(sectors)):
        slots[k] += loadings.shape[1] - factors
    for k in range(len(sectors)):
        slots[count - len(sectors) + k] = loadings.shape[1] + 1 + styles + sectors[k] + 1
    slots[-2], slots[-1] = memory_size - 2, memory_size - 1
    stake = max(10 * strongest, fees.round_trip[t])
    unit = max(stake, brief.aversions[0] * widest)
    penalties = np.array([unit * _PENALTIES[limit] for limit in limits])
    penalties[:factors] = np.inf

    linear, impact, borrow, lower, upper = block[4], block[5], block[6], block[7], block[8]
    _set_costs(t, names, brief.equity, views, fees, linear, impact, borrow)
    if brief.opening and not long_only:
        # A book is held for many horizons. At full costs a faint mu would take months to build one.
        share = min(max(_OPENING_COST * total / (linear.sum() + 1e-300), _LEAST_OPENING_SHARE), 1.0)
        for j in range(len(names)):
            linear[j] *= share
    arrays = mu, specific, benchmark, held, linear, impact, borrow, lower, upper
    problem = Problem(*arrays, columns, factors, goals, penalties, 1e-6 * stake)
    _set_bounds(t, names, barred, brief.equity, views, fees, mandate, problem)
    return problem, slots, limits


@part
def _sectors_among(t: int, names: Array, sectors: Array, most: int) -> list[int]:
    """In rising order. -1, for names without one, counts too."""
    present = np.zeros(most, np.bool_)
    for j in range(len(names) if len(sectors) else 0):
        present[sectors[t, names[j]] + 1] = True
    return [place - 1 for place in range(most) if present[place]]


@part
def _set_costs(
    t: int, names: Array, equity: float, views: Views, fees: Fees, linear: Array, impact: Array, borrow: Array
) -> None:
    """A trade is charged its round trip, since a position must also be closed."""
    for j, i in enumerate(names):
        linear[j], impact[j] = fees.round_trip[t], 0.0
        borrow[j] = borrow_rate(fees.borrow, t, i, fees.flat_borrow) * fees.years_held[t]
        if len(fees.half_spread):
            linear[j] += 2 * fees.half_spread[t, i]
        if len(views.doubt) and views.doubt[t, i] > 0:
            linear[j] += views.doubt[t, i]
        if fees.capital and fees.traded_value[t, i] > 0:
            money = fees.capital * equity
            impact[j] = 2 * impact_rate(fees.impact, fees.volatility[t, i], money, fees.traded_value[t, i])


@part
def _set_bounds(
    t: int,
    names: Array,
    barred: Array,
    equity: float,
    views: Views,
    fees: Fees,
    mandate: Mandate,
    problem: Problem,
) -> None:
    """What can be traded comes first, then what is allowed. Where the two conflict, the second wins."""
    held, benchmark, lower, upper = problem.held, problem.benchmark, problem.lower, problem.upper
    long_only = len(mandate.benchmark) > 0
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
