"""Every model on the same windows, over three seeds, and the verdict on each strategy.

python -m benchmarks.models DATA START [MODEL...]
"""

import sys
import time

import pandas as pd

import bfx
from bfx.engine.forecast.models import MODELS
from bfx.strategies import STRATEGIES

SEEDS = (0, 1, 2)


def spread(values: pd.Series, digits: int) -> str:
    return f"{values.mean():.{digits}f} ± {(values.max() - values.min()) / 2:.{digits}f}"


def model_row(panel: bfx.Panel, start: str, model: str) -> str:
    rows = []
    for seed in SEEDS:
        began = time.perf_counter()
        result = bfx.backtest(panel, start=start, model=model, seed=seed, cache=False)
        ninety = result.calibration.query("level == 0.9").set_index("slice")["coverage"]
        full_years = [f"year {year}" for year in result.years.query("bars > 235")["year"]]
        miss = 100 * (ninety - 0.9).abs()
        worst = {"year": miss[full_years].max(), "fifth": miss.filter(like="volatility").max()}
        rows.append(result.summary.assign(seconds=time.perf_counter() - began, **worst))
    runs = pd.concat(rows)
    cells = (
        f"`{model}`",
        spread(runs["rank_ic"], 3),
        spread(runs["sharpe"], 2),
        spread(100 * runs["coverage_90"], 1),
        f"{runs['year'].max():.1f}, {runs['fifth'].max():.1f}",
        spread(100 * runs["crps"], 3),
        spread(runs["seconds"], 1),
    )
    return f"| {' | '.join(cells)} |"


def strategy_row(panel: bfx.Panel, start: str, strategy: str) -> str:
    results = [bfx.backtest(panel, start=start, strategy=strategy, seed=seed) for seed in SEEDS]
    runs = pd.concat([result.summary for result in results])
    verdicts = ", ".join(result.verdict for result in results if result.verdict)
    return f"| `{strategy}` | {spread(runs['sharpe'], 2)} | {runs['max_drawdown'].mean():.1%} | {verdicts} |"


if __name__ == "__main__":
    prices, first = bfx.read_panel(sys.argv[1]), sys.argv[2]
    bfx.backtest(prices, start=first)  # Imports and compiling stay out of the first row.
    for name in sys.argv[3:] or MODELS:
        print(model_row(prices, first, name), flush=True)
    for name in (*STRATEGIES, "kelly", "sigmoid", "shrink"):
        print(strategy_row(prices, first, name), flush=True)
