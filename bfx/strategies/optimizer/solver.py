"""Newton's method on the dual, which has a variable for each factor and limit, and none for a name.

A limit's multiplier stays within its penalty, so the dual always has a maximum: where limits conflict, the
one with the lower penalty is missed by as little as possible.
"""

import numpy as np

from bfx.kernels import Array, kernel, summing_kernel
from bfx.strategies.optimizer.problem import Problem, dot, respond, risk_of

TOLERANCE = 1e-10  # On each goal, in weights
_MOST_STEPS, _MOST_TRIALS, _MOST_AVERSIONS = 500, 60, 40
_DAMPING = 0.02  # Of the curvature that a column would have if every name were trading


@kernel
def solve(problem: Problem, aversion: float, multipliers: Array) -> tuple[Array, Array]:
    """The best weights, and how far each goal is missed. `multipliers` starts the search, and is updated."""
    columns, count = problem.columns, len(multipliers)
    low, high = -problem.penalties, problem.penalties
    low[-2:] = 0.0
    multipliers[:] = np.minimum(np.maximum(multipliers, low), high)
    reward, response = problem.mu - _combined(columns, multipliers), np.empty((2, len(problem.mu)))
    respond(problem, aversion, reward, multipliers[-2], multipliers[-1], response)
    damping, ease = np.zeros(count), 1 / (aversion * problem.specific)
    for k in range(problem.factors, count):
        damping[k] = _DAMPING * (dot(columns[k] * columns[k], ease) if k < len(columns) else ease.sum())

    gradient = _gradient(problem, aversion, multipliers, response[0])
    for steps in range(_MOST_STEPS):
        free = ~(((multipliers <= low) & (gradient <= 0)) | ((multipliers >= high) & (gradient >= 0)))
        error = np.abs(gradient * free).max()
        if error < TOLERANCE:
            break
        hessian = _hessian(problem, aversion, response, free)
        for k in range(problem.factors, count):
            # The dual is flat along a limit none of whose names trade. Damping fades as the search goes.
            hessian[k, k] += damping[k] * (min(error, 1.0) * 0.8**steps + 1e-9) + 1e-300
        while True:
            direction = _newton_direction(hessian, gradient, free)
            outward = ((multipliers <= low) & (direction < 0)) | ((multipliers >= high) & (direction > 0))
            if not outward.any():
                break
            free &= ~outward
        room = np.where(
            direction == 0, np.inf, (np.where(direction > 0, high, low) - multipliers) / direction
        )
        step = _search(
            problem, aversion, multipliers, direction, dot(gradient, direction), room.min(), reward, response
        )
        if step == 0:
            break
        multipliers[:] = np.where(
            room <= step, np.where(direction > 0, high, low), multipliers + step * direction
        )
        gradient = _gradient(problem, aversion, multipliers, response[0])
    gradient[-2:] = np.maximum(gradient[-2:], 0.0)
    return response[0], np.abs(gradient)


@kernel
def solve_for_risk(
    problem: Problem, aversions: tuple[float, float, float], risks: tuple[float, float], multipliers: Array
) -> tuple[Array, Array, float]:
    """As `solve`, at an aversion that brings the risk between two values, which is returned too.

    `aversions` gives the first to try, the least and the most. Risk falls as aversion rises.
    """
    aversion, least, most = aversions
    goal, too_low, too_high, stride = np.sqrt(risks[0] * risks[1]), 0.0, np.inf, 1.0
    weights, missed = solve(problem, aversion, multipliers)
    for _ in range(_MOST_AVERSIONS):
        risk = risk_of(problem, weights)
        if risk > risks[1] and aversion < most:
            too_low = aversion
        elif risk < risks[0] and aversion > least:
            too_high = aversion
        else:
            break
        if too_low > 0 and too_high < np.inf:
            aversion = np.sqrt(too_low * too_high)
        else:  # Costs make risk sluggish, so each further guess goes twice as far.
            aversion, stride = min(max(aversion * (risk / goal) ** stride, least), most), 2 * stride
        weights, missed = solve(problem, aversion, multipliers)
    return weights, missed, aversion


@kernel
def _combined(columns: Array, multipliers: Array) -> Array:
    out = np.zeros(columns.shape[1])
    for k in range(len(columns)):
        column, multiplier = columns[k], multipliers[k]
        for i in range(len(out)):
            out[i] += column[i] * multiplier
    return out


@summing_kernel
def _sizes(weights: Array, held: Array) -> tuple[float, float]:
    gross = turnover = 0.0
    for i in range(len(weights)):
        gross, turnover = gross + abs(weights[i]), turnover + abs(weights[i] - held[i])
    return gross, turnover


@kernel
def _gradient(problem: Problem, aversion: float, multipliers: Array, weights: Array) -> Array:
    gradient = np.empty(len(multipliers))
    for k in range(len(problem.columns)):
        gradient[k] = dot(problem.columns[k], weights) - (
            multipliers[k] / aversion if k < problem.factors else 0
        )
    gradient[-2], gradient[-1] = _sizes(weights, problem.held)
    gradient -= problem.goals
    return gradient


@summing_kernel
def _hessian(problem: Problem, aversion: float, response: Array, free: Array) -> Array:
    """The lower triangle of minus the dual's second derivative. Only names that are trading add to it."""
    weights, slopes, count = response[0], response[1], len(free)
    names = np.flatnonzero(slopes)
    roots, rows = np.sqrt(slopes[names]), np.empty((count, len(names)))
    for k in range(count - 2):
        for j in range(len(names)):
            rows[k, j] = problem.columns[k, names[j]] * roots[j]
    for j, i in enumerate(names):
        rows[-2, j], rows[-1, j] = (
            np.sign(weights[i]) * roots[j],
            np.sign(weights[i] - problem.held[i]) * roots[j],
        )
    hessian = np.zeros((count, count))
    for k in range(count):
        for m in range(k + 1):
            total = 0.0
            for j in range(len(names) * (free[k] and free[m])):
                total += rows[k, j] * rows[m, j]
            hessian[k, m] = total
        hessian[k, k] += 1 / aversion if k < problem.factors else 0.0
    return hessian


@summing_kernel
def _newton_direction(hessian: Array, gradient: Array, free: Array) -> Array:
    """By Cholesky's method over the free multipliers. At this size, calling LAPACK would cost more."""
    chosen = np.flatnonzero(free)
    lower, solution = np.empty((len(chosen), len(chosen))), gradient[chosen]
    for k in range(len(chosen)):
        for m in range(k + 1):
            rest = hessian[chosen[k], chosen[m]]
            for j in range(m):
                rest -= lower[k, j] * lower[m, j]
            lower[k, m] = (
                rest / lower[m, m] if m < k else np.sqrt(max(rest, 1e-14 * hessian[chosen[k], chosen[k]]))
            )
        for m in range(k):
            solution[k] -= lower[k, m] * solution[m]
        solution[k] /= lower[k, k]
    for k in range(len(chosen) - 1, -1, -1):
        solution[k] /= lower[k, k]
        for m in range(k):
            solution[m] -= lower[k, m] * solution[k]
    direction = np.zeros(len(gradient))
    direction[chosen] = solution
    return direction


@kernel
def _search(
    problem: Problem,
    aversion: float,
    multipliers: Array,
    direction: Array,
    rise: float,
    longest: float,
    reward: Array,
    response: Array,
) -> float:
    """A step to near the dual's top along `direction`, with `reward` and `response` moved there.

    `rise` is the dual's slope at the start. The dual is concave, so the slope only falls.
    """
    if not rise > 0:
        return 0.0
    shift, start, factors = _combined(problem.columns, direction), reward.copy(), problem.factors
    fixed = dot(direction, problem.goals) + dot(direction[:factors], multipliers[:factors]) / aversion
    bend = dot(direction[:factors], direction[:factors]) / aversion
    step, near, near_slope, far, far_slope = min(1.0, longest), 0.0, rise, np.inf, 0.0
    for trial in range(_MOST_TRIALS):
        for i in range(len(reward)):
            reward[i] = start[i] - step * shift[i]
        on_gross, on_turnover = multipliers[-2] + step * direction[-2], multipliers[-1] + step * direction[-1]
        respond(problem, aversion, reward, on_gross, on_turnover, response)
        slope = dot(shift, response[0]) - fixed - step * bend
        if direction[-2] or direction[-1]:
            gross, turnover = _sizes(response[0], problem.held)
            slope += direction[-2] * gross + direction[-1] * turnover
        if -0.1 * rise <= slope <= 0.5 * rise or (slope > 0 and step == longest) or trial == _MOST_TRIALS - 1:
            break
        if slope > 0:
            near, near_slope = step, slope
        else:
            far, far_slope = step, slope
        if far == np.inf:
            step = min(4 * step, longest)
        else:  # The secant alone can stall at one end, so every other guess halves the bracket.
            step = near + (far - near) * (0.5 if trial % 2 else near_slope / (near_slope - far_slope))
    return step
