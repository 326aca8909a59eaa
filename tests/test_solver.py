"""The solver against cvxpy, and against problems small enough to work by hand."""

import cvxpy
import numpy as np
import pytest

from bfx.kernels import kernel
from bfx.strategies.optimizer import solver
from bfx.strategies.optimizer.problem import Problem, risk_of

solve, solve_for_risk = kernel(solver.solve), kernel(solver.solve_for_risk.py_func)
NONE = 1e6
pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


def random_problem(seed):
    """Every cost and limit at once. The goals are those of a book inside the bounds, so all can be met."""
    rng = np.random.default_rng(seed)
    names, factors, long_only = int(rng.choice([5, 12, 60, 200])), int(rng.integers(0, 8)), seed % 3 == 0
    sigma = rng.uniform(0.02, 0.1, names)
    benchmark = rng.dirichlet(np.ones(names)) * long_only
    held = benchmark + rng.normal(0, 1 / names, names) * (rng.random(names) < 0.7)
    lower, upper = np.full(names, 0 if long_only else -3 / names), benchmark + 3 / names
    held = np.maximum(held, 0) if long_only else held
    lower[rng.random(names) < 0.1] = 0
    halted = rng.random(names) < 0.1
    lower[halted] = upper[halted] = held[halted]
    feasible = np.clip(held + rng.normal(0, 0.3 / names, names), lower, upper)
    sectors = rng.integers(0, names // 20 + 2, names)
    neutral = np.vstack([np.ones(names), rng.normal(size=names), sectors == np.unique(sectors)[:, None]])
    exposures = rng.normal(0, 0.2, (factors, names)) * sigma
    sizes = np.abs([feasible, feasible - held]).sum(axis=1) * rng.uniform(1.01, 3, 2)
    return Problem(
        rng.normal(0, 0.004, names),
        sigma**2,
        benchmark,
        held,
        rng.uniform(0, 0.002, names),
        rng.uniform(0, 0.02, names) * (seed % 2),
        rng.uniform(0, 0.001, names),
        lower,
        upper,
        np.vstack([exposures, neutral]),
        factors,
        np.r_[exposures @ benchmark, neutral @ feasible, sizes],
        np.r_[np.full(factors, np.inf), np.full(len(neutral), 3e3), 1e5, 100.0],
    )


def terms(problem, w):
    """Return after costs, variance, and the limits, as cvxpy expressions."""
    trade, active, k = cvxpy.abs(w - problem.held), w - problem.benchmark, problem.factors
    net = problem.mu @ w - problem.linear @ trade - problem.borrow @ cvxpy.neg(w)
    if problem.impact.any():  # cvxpy's cones are accurate only for sizes near 1.
        net -= problem.impact @ cvxpy.power(trade * w.size, 1.5) / w.size**1.5
    risks = cvxpy.hstack(
        [cvxpy.multiply(problem.specific**0.5, active), *[row @ active for row in problem.columns[:k]]]
    )
    limits = [
        w >= problem.lower,
        w <= problem.upper,
        problem.columns[k:] @ w == problem.goals[k:-2],
        cvxpy.norm1(w) <= problem.goals[-2],
        cvxpy.sum(trade) <= problem.goals[-1],
    ]
    return net, risks, limits


def assert_matches(objective, limits, w, weights):
    best = cvxpy.Problem(cvxpy.Maximize(1e3 * objective), limits).solve("CLARABEL") / 1e3
    w.value = weights
    assert objective.value == pytest.approx(best, rel=1e-6, abs=1e-9)
    assert max(np.max(limit.violation()) for limit in limits) < 1e-8


@pytest.mark.parametrize("seed", range(60))
def test_the_objective_equals_cvxpys(seed):
    problem, aversion = random_problem(seed), 10.0 ** (seed % 4)
    weights, _ = solve(problem, aversion, np.zeros(len(problem.goals)))
    net, risks, limits = terms(problem, w := cvxpy.Variable(len(weights)))
    assert_matches(net - aversion / 2 * cvxpy.sum_squares(risks), limits, w, weights)


@pytest.mark.parametrize("seed", range(12))
def test_a_risk_target_equals_cvxpys_constraint(seed):
    problem = random_problem(seed)
    start = np.zeros(len(problem.goals))
    target = risk_of(problem, solve(problem, 30.0, start.copy())[0])
    weights, _, _ = solve_for_risk(problem, (3.0, 1e-3, 1e6), (target * (1 - 1e-9), target), start)
    net, risks, limits = terms(problem, w := cvxpy.Variable(len(weights)))
    assert_matches(net, [*limits, cvxpy.norm2(risks) <= target], w, weights)


def plain(mu, held, goals=(NONE, NONE), columns=(), penalties=(), **changes):
    zeros = np.zeros(len(mu))
    arrays = np.array(mu), zeros + 0.01, zeros, np.array(held), zeros, zeros, zeros, zeros - 9, zeros + 9
    rows = np.array(columns, float).reshape(-1, len(mu))
    problem = Problem(*arrays, rows, 0, np.array(goals, float), np.array([*penalties, 1000.0, 1.0]))
    return solve(
        problem._replace(**{k: np.array(v, float) for k, v in changes.items()}), 10.0, np.zeros(len(goals))
    )


def test_size_goes_as_mu_over_variance():
    weights, _ = plain([0.01, 0.01, -0.02], [0.0] * 3, specific=[0.01, 0.04, 0.01])
    assert weights == pytest.approx([0.1, 0.025, -0.2])


def test_a_holding_is_traded_only_to_the_edge_of_its_costs():
    # With no costs each would go to 0.1. A cost of 0.002 makes anything from 0.08 to 0.12 good enough.
    weights, _ = plain([0.01] * 3, [0.0, 0.09, 0.3], linear=[0.002] * 3)
    assert weights == pytest.approx([0.08, 0.09, 0.12])


def test_the_cheaper_limit_gives_way_and_by_no_more_than_it_must():
    # Getting from a net exposure of 0.3 to 0 takes a turnover of 0.3, and 0.1 is allowed.
    weights, missed = plain([0.01, -0.01], [0.2, 0.1], (0, NONE, 0.1), [[1, 1]], [30.0])
    assert weights.sum() == pytest.approx(0, abs=1e-9)
    assert missed == pytest.approx([0, 0, 0.2], abs=1e-9)
