"""Newton's method on the dual, which has a variable for each factor and limit, and none for a name.

A limit's multiplier stays within its penalty, so the dual always has a maximum: where limits conflict, the
one with the lower penalty is missed by as little as possible.
"""

import numpy as np

from bfx.kernels import Array, inlined, part, summing_part
from bfx.strategies.optimizer.problem import Problem, dot, respond, risk_of

TOLERANCE = 1e-10  # On each goal, in weights
_MOST_STEPS, _MOST_TRIALS, _MOST_AVERSIONS = 500, 60, 40
_DAMPING = 0.02  # Of the curvature that a column would have if every name were trading


@part
def solve(problem: Problem, aversion: float, multipliers: Array) -> tuple[Array, Array]:
    """The best weights, and how far each goal is missed. `multipliers` starts the search, and is updated."""
    columns, count, names = problem.columns, len(multipliers), len(problem.mu)
    # One block: threads that allocate often would queue for the heap.
    block = np.empty((count + 6) * names + 2 * count * count)
    rows = block[: -2 * count * count].reshape(-1, names)
    squares = block[-2 * count * count :].reshape(2, count, count)
    reward, response, spare = rows[0], rows[1:3], rows[3:]
    small = np.zeros((5, count))
    low, high, damping, gradient, direction = small[0], problem.penalties, small[1], small[2], small[3]
    free, room = np.empty(count, np.bool_), small[4]

    for k in range(count):
        low[k] = -high[k] if k < len(columns) else 0.0
        multipliers[k] = min(max(multipliers[k], low[k]), high[k])
    _combine(columns, multipliers, reward)
    least = problem.least_curvature
    for i in range(names):
        reward[i], spare[0, i] = problem.mu[i] - reward[i], 1 / max(aversion * problem.specific[i], least)
    for k in range(problem.factors, count):
        damping[k] = _DAMPING * _curvature(columns, k, spare[0])
    respond(problem, aversion, reward, multipliers[-2], multipliers[-1], response)

    _set_gradient(problem, aversion, multipliers, response[0], gradient)
    for steps in range(_MOST_STEPS):
        error = 0.0
        for k in range(count):
            stuck = multipliers[k] <= low[k] if gradient[k] < 0 else multipliers[k] >= high[k]
            free[k] = not (stuck or (gradient[k] == 0 and multipliers[k] <= low[k]))
            error = max(error, abs(gradient[k]) * free[k])
        if error < TOLERANCE:
            break
        _set_hessian(problem, aversion, response, free, spare, squares[0])
        for k in range(problem.factors, count):
            # The dual is flat along a limit none of whose names trade. Damping fades as the search goes.
            squares[0, k, k] += damping[k] * (min(error, 1.0) * 0.8**steps + 1e-9) + 1e-300
        longest = 0.0
        while longest == 0:  # A multiplier that would leave its range at once is held where it is.
            _set_direction(squares[0], gradient, free, squares[1], direction)
            longest = np.inf
            for k in range(count):
                edge = high[k] if direction[k] > 0 else low[k]
                room[k] = (edge - multipliers[k]) / direction[k] if direction[k] else np.inf
                free[k], longest = free[k] and room[k] != 0, min(longest, room[k])
        rise = dot(gradient, direction)
        step = _search(problem, aversion, multipliers, direction, rise, longest, reward, response, spare)
        if step == 0:
            break
        for k in range(count):
            edge = high[k] if direction[k] > 0 else low[k]
            multipliers[k] = edge if room[k] <= step else multipliers[k] + step * direction[k]
        _set_gradient(problem, aversion, multipliers, response[0], gradient)
    for k in range(count):
        gradient[k] = abs(gradient[k]) if k < len(columns) else max(gradient[k], 0.0)
    return response[0], gradient


@inlined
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


@part
def _combine(columns: Array, multipliers: Array, out: Array) -> None:
    out[:] = 0.0
    for k in range(len(columns)):
        multiplier = multipliers[k]
        for i in range(len(out)):
            out[i] += columns[k, i] * multiplier


@summing_part
def _curvature(columns: Array, k: int, ease: Array) -> float:
    """Of the dual along multiplier k, if every name were trading. Gross and turnover have no column."""
    total = 0.0
    for i in range(len(ease)):
        total += ease[i] * (columns[k, i] ** 2 if k < len(columns) else 1.0)
    return total


@summing_part
def _sizes(weights: Array, held: Array) -> tuple[float, float]:
    gross = turnover = 0.0
    for i in range(len(weights)):
        gross, turnover = gross + abs(weights[i]), turnover + abs(weights[i] - held[i])
    return gross, turnover


@part
def _set_gradient(problem: Problem, aversion: float, multipliers: Array, weights: Array, out: Array) -> None:
    columns = problem.columns
    for k in range(len(columns)):
        out[k] = dot(columns[k], weights) - (multipliers[k] / aversion if k < problem.factors else 0)
    out[-2], out[-1] = _sizes(weights, problem.held)
    for k in range(len(out)):
        out[k] -= problem.goals[k]


@summing_part
def _set_hessian(
    problem: Problem, aversion: float, response: Array, free: Array, spare: Array, out: Array
) -> None:
    """The lower triangle of minus the dual's second derivative. Only names that are trading add to it."""
    columns, count, trading = problem.columns, len(free), 0
    names, roots = spare[count].view(np.uint64), spare[count + 1]
    for i in range(response.shape[1]):
        names[trading], roots[trading] = i, response[1, i]
        trading += response[1, i] != 0
    for j in range(trading):
        roots[j] = np.sqrt(roots[j])
    for k in range(count - 2):
        for j in range(trading):
            spare[k, j] = columns[k, names[j]] * roots[j]
    for j in range(trading * (free[-2] or free[-1])):
        weight = response[0, names[j]]
        spare[count - 2, j] = np.sign(weight) * roots[j]
        spare[count - 1, j] = np.sign(weight - problem.held[names[j]]) * roots[j]
    for k in range(count):
        for m in range(0, (k + 1) * free[k], 4):  # Four sums at once share their loads.
            second, third, fourth = min(m + 1, k), min(m + 2, k), min(m + 3, k)
            a = b = c = d = 0.0
            for j in range(trading):
                own = spare[k, j]
                a, b = a + own * spare[m, j], b + own * spare[second, j]
                c, d = c + own * spare[third, j], d + own * spare[fourth, j]
            out[k, fourth], out[k, third], out[k, second], out[k, m] = d, c, b, a
        out[k, k] += 1 / aversion if k < problem.factors else 0.0


@part
def _set_direction(hessian: Array, gradient: Array, free: Array, upper: Array, out: Array) -> None:
    """Newton's, by Cholesky's method over the free multipliers. At this size, LAPACK would cost more."""
    count = len(free)
    for m in range(count):
        later = np.uint64(m), np.uint64(count)  # Unsigned, so that the loops over them are vectorised
        for k in range(*later):
            upper[m, k] = hessian[k, m] if free[k] and free[m] else 0.0
        rest = gradient[m]
        for j in range(m):
            above = upper[j, m]
            if above:
                rest -= above * out[j]
                for k in range(*later):
                    upper[m, k] -= upper[j, k] * above
        inverse = 1 / np.sqrt(max(upper[m, m], 1e-14 * hessian[m, m])) if free[m] else 0.0
        for k in range(*later):
            upper[m, k] *= inverse
        upper[m, m], out[m] = inverse, rest * inverse  # The diagonal is kept inverted.
    for k in range(count - 1, -1, -1):
        out[k] *= upper[k, k]
        for m in range(k):
            out[m] -= upper[m, k] * out[k]


@part
def _search(
    problem: Problem,
    aversion: float,
    multipliers: Array,
    direction: Array,
    rise: float,
    longest: float,
    reward: Array,
    response: Array,
    spare: Array,
) -> float:
    """A step to near the dual's top along `direction`, with `reward` and `response` moved there.

    `rise` is the dual's slope at the start. The dual is concave, so the slope only falls.
    """
    if not rise > 0:
        return 0.0
    shift, start, factors = spare[0], spare[1], problem.factors
    _combine(problem.columns, direction, shift)
    for i in range(len(reward)):
        start[i] = reward[i]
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
