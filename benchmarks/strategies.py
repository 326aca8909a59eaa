"""The evidence in docs/strategies.md: each strategy, and the default's controls, over three seeds.

python -m benchmarks.strategies DATA START LATE, where LATE begins the years that are also scored apart
"""

import sys

import pandas as pd

import bfx
from benchmarks.models import SEEDS, spread

STRATEGIES = ("mu", "mu-over-sigma+gate", "gate-delever", "optimize", "sigma-gate")


def row(name: str, results: list[bfx.Result], column: str, late: str, verdicts: list[str | None]) -> str:
    def sharpes(since: str) -> pd.Series:
        series = [result.returns.set_index("date")[column][since:] for result in results]
        periods = results[0].summary["periods_per_year"].iloc[0]
        return pd.Series([own.mean() / own.std() * periods**0.5 for own in series])

    said = ", ".join(filter(None, verdicts))
    return f"| {name} | {spread(sharpes('1900'), 2)} | {sharpes(late).mean():.2f} | {said} |"


def main(data: str, start: str, late: str) -> None:
    panel = bfx.read_panel(data)
    for strategy in STRATEGIES:
        results = [bfx.backtest(panel, start=start, strategy=strategy, seed=seed) for seed in SEEDS]
        print(row(f"`{strategy}`", results, "net_return", late, [result.verdict for result in results]))
    for place, name in enumerate(results[0].controls["control"]):
        verdicts = [result.controls["verdict"][place] for result in results]
        print(row(f"Its `{name}` control", results, f"control_{name.replace('-', '_')}", late, verdicts))
    figures = ["predicted_volatility", "annual_volatility", "gross_exposure", "turnover", "max_drawdown"]
    print(pd.concat([result.summary for result in results])[figures].mean().to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
