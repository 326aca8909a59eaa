"""One bar's problem, and each name's best weight once the multipliers are given.

Maximise   mu'w - aversion / 2 x risk(w - benchmark) - costs(w - held) - borrow' max(-w, 0)
where      risk(a) = |B'a|^2 + sum(specific a^2)
           costs(d) = sum(linear |d| + impact |d|^1.5)
such that  lower <= w <= upper,  A'w = goals,  sum|w| <= gross,  sum|w - held| <= turnover.
"""

from typing import NamedTuple

import numpy as np

from bfx.kernels import Array, part, summing_part


class Problem(NamedTuple):
    """Arrays are (name,) float64 unless they say otherwise."""

    mu: Array
    specific: Array  # Variance that no factor explains. Above 0.
    benchmark: Array
    held: Array
    linear: Array
    impact: Array
    borrow: Array
    lower: Array
    upper: Array
    columns: Array  # (column, name): the rows of B', and then those of A'
    factors: int  # How many of them are B'
    goals: Array  # (column + 2,): B' benchmark, then those of A, then gross and turnover
    penalties: Array  # (column + 2,): the price of missing each goal by 1. The cheapest gives way first.
    # With next to no risk, a weight would jump from one bound to the other, and no limit could be met.
    least_curvature: float = 0.0


@part
def respond(
    problem: Problem, aversion: float, reward: Array, on_gross: float, on_turnover: float, out: Array
) -> None:
    """Fill `out` with each name's weight and its slope in `reward`, which is mu less the multipliers' part.

    A name's objective is concave, with kinks at 0 and at its holding. The slope is 0 at a kink or a bound.
    """
    _, specific, benchmark, holdings, linear, impact, borrow, lower, upper = problem[:9]
    least = problem.least_curvature
    for i in range(len(reward)):
        curvature, held = max(aversion * specific[i], least), holdings[i]
        pull, fee = reward[i] + curvature * (benchmark[i] - held), linear[i] + on_turnover
        weight, slope = _beside_holding(pull - on_gross, fee, impact[i], curvature, held)
        if weight <= 0:
            weight, slope = _beside_holding(pull + on_gross + borrow[i], fee, impact[i], curvature, held)
            if weight >= 0:
                weight, slope = 0.0, 0.0
        inside = lower[i] < weight < upper[i]
        out[0, i], out[1, i] = min(max(weight, lower[i]), upper[i]), slope if inside else 0.0


@part
def _beside_holding(
    pull: float, fee: float, impact: float, curvature: float, held: float
) -> tuple[float, float]:
    """held + the d that maximises pull d - curvature d^2 / 2 - fee |d| - impact |d|^1.5, and its slope."""
    gain = abs(pull) - fee
    if gain <= 0:
        return held, 0.0
    if impact == 0:
        slope = 1 / curvature
        return held + np.copysign(gain * slope, pull), slope
    root = 2 * gain / (1.5 * impact + np.sqrt(2.25 * impact * impact + 4 * curvature * gain))
    return held + np.copysign(root * root, pull), root / (curvature * root + 0.75 * impact)


@part
def risk_of(problem: Problem, weights: Array) -> float:
    """The deviation of the return against the benchmark."""
    variance, specific, benchmark = 0.0, problem.specific, problem.benchmark
    for i in range(len(weights)):
        variance += specific[i] * (weights[i] - benchmark[i]) ** 2
    for k in range(problem.factors):
        variance += (dot(problem.columns[k], weights) - problem.goals[k]) ** 2
    return float(np.sqrt(variance))


@summing_part
def dot(one: Array, other: Array) -> float:
    """Unlike BLAS, the same on any number of threads."""
    total = 0.0
    for i in range(len(one)):
        total += one[i] * other[i]
    return total
