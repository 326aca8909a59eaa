"""Passes a run's own mu back as bare ranks, to see how much the learnt scale and sigma recover.

python -m benchmarks.scores DATA [--start DATE]
"""

import argparse

import bfx

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("data")
parser.add_argument("--start")
arguments = parser.parse_args()

own = bfx.backtest(arguments.data, start=arguments.start)
ranks = own.forecasts[["date", "asset"]].assign(score=own.forecasts.groupby("date")["mu"].rank())
first, again = (run.summary.iloc[0] for run in (own, bfx.backtest(arguments.data, forecasts=ranks)))
print(
    f"Net Sharpe {first['sharpe']:.2f}, and from ranks {again['sharpe']:.2f} "
    f"({again['sharpe'] / first['sharpe']:.0%}), whose 90% intervals cover {again['coverage_90']:.1%}"
)
