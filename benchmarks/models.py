"""Every model on the same windows, over three seeds.

python -m benchmarks.models DATA START [--late DATE] [--seeds N] [--set KEY=VALUE] [MODEL[,KEY=VALUE]...]
"""

import argparse
import time

import pandas as pd

import bfx
from bfx.engine.forecast.models import MODELS

SEEDS = (0, 1, 2)
VARIANTS = (
    "mc-dropout,model.backbone=gru",
    "mc-dropout,model.backbone=transformer",
    "mc-dropout,model.noise=cluster",
    "mc-dropout+lightgbm",
)


def spread(values: pd.Series, digits: int) -> str:
    error = f" ± {(values.max() - values.min()) / 2:.{digits}f}" if len(values) > 1 else ""
    return f"{values.mean():.{digits}f}{error}"


def scores(result: bfx.Result, late: str) -> dict[str, float]:
    """Misses are in points of coverage, and the gain in interval score in percent."""
    ninety = result.calibration.query("level == 0.9").set_index("slice")
    full_years = [f"year {year}" for year in result.years.query("bars > 235")["year"]]
    miss = 100 * (ninety[["coverage", "raw_coverage"]] - 0.9).abs()
    summary, later = result.summary.iloc[0], result.returns.query("date >= @late")["net_return"]
    return {
        "rank_ic": summary["rank_ic"],
        "sharpe": summary["sharpe"],
        "late_rank_ic": result.skill.query("date >= @late")["rank_ic"].mean(),
        "late_sharpe": later.mean() / later.std() * summary["periods_per_year"] ** 0.5,
        "year": miss.loc[full_years, "coverage"].max(),
        "fifth": miss["raw_coverage"].filter(like="volatility").max(),
        "gain": 100 * (1 - ninety.loc["all", "interval_score"] / ninety.loc["all", "ewma_interval_score"]),
    }


def model_row(panel: bfx.Panel, options: argparse.Namespace, name: str) -> str:
    model, *changes = name.split(",")
    settings, rows = dict(change.split("=") for change in (*options.set, *changes)), []
    for seed in range(options.seeds):
        began = time.process_time()
        result = bfx.backtest(
            panel, start=options.start, model=model, seed=seed, set=settings, cache=False, jobs=1
        )
        rows.append(scores(result, options.late or options.start) | {"seconds": time.process_time() - began})
    runs = pd.DataFrame(rows)
    cells = (
        f"`{name}`",
        spread(runs["rank_ic"], 4),
        spread(runs["sharpe"], 2),
        f"{runs['late_rank_ic'].mean():.3f}, {runs['late_sharpe'].mean():.2f}",
        f"{runs['year'].max():.1f}, {runs['fifth'].max():.1f}",
        f"{runs['gain'].mean():.1f}%",
        f"{runs['seconds'].mean():.0f}",
    )
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("start")
    parser.add_argument("models", nargs="*")
    parser.add_argument("--late", help="first date of the years that are also scored apart")
    parser.add_argument("--seeds", type=int, default=len(SEEDS))
    parser.add_argument("--set", action="append", default=[])
    given = parser.parse_intermixed_args()
    prices = bfx.read_panel(given.data)
    bfx.backtest(refit=10_000)  # Imports and compiling stay out of the first row.
    for name in given.models or (*MODELS, *VARIANTS):
        print(model_row(prices, given, name), flush=True)
