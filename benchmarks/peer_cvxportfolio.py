"""The optimiser's job in cvxportfolio, with the faster of two solvers. It needs a Python that has it."""

import json
import sys

import cvxportfolio as cvx
import numpy as np
import pandas as pd

inputs = np.load(sys.argv[1])
dates = pd.bdate_range("2020-01-01", periods=len(inputs["mu"]), tz="UTC")
mu, sigma, returns = (
    pd.DataFrame(inputs[name].astype(float), dates).rename(columns=str) for name in ("mu", "sigma", "returns")
)
exposures = pd.DataFrame(inputs["loadings"].T * sigma.to_numpy()[0], columns=mu.columns)
specific = sigma.iloc[0] ** 2 * inputs["specific"]
aversion = 0.7 * (mu.abs() / sigma**2).sum(axis=1).mean()


def seconds_a_bar(solver: str) -> float:
    objective = cvx.ReturnsForecast(mu) - aversion / 2 * cvx.FactorModelCovariance(F=exposures, d=specific)
    objective -= cvx.TransactionCost(a=1e-3, b=None) + cvx.HoldingCost(short_fees=2.5, periods_per_year=252)
    limits = [cvx.DollarNeutral(), cvx.LeverageLimit(2), cvx.MaxWeights(0.03), cvx.MinWeights(-0.03)]
    policy = cvx.SinglePeriodOptimization(objective, limits, include_cash_return=False, solver=solver)
    market = cvx.UserProvidedMarketData(
        returns.assign(cash=0.0), cash_key="cash", min_history=pd.Timedelta(0)
    )
    simulator = cvx.MarketSimulator(market_data=market, costs=[cvx.TransactionCost(a=5e-4, b=None)])
    result = simulator.backtest(policy, start_time=dates[1])
    assert result.leverage.mean() > 0.3
    # The median leaves out the first bar, on which the problem is compiled.
    return float((result.policy_times + result.simulator_times).median())


print(json.dumps({"seconds_a_bar": min(map(seconds_a_bar, ("CLARABEL", "OSQP")))}))
