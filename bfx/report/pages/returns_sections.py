"""A run's returns and risk."""

import calendar

import numpy as np
import pandas as pd

from bfx.engine.evaluation.performance import drawdown
from bfx.report.cells import FIGURES, day, formatted
from bfx.report.pages import traces
from bfx.report.pages.blocks import DATES, Axis, Chart, Notes, Section, Table
from bfx.report.pages.over_time import equity_chart, growth, smoothed
from bfx.report.pages.traces import BLUE, GREY, ORANGE
from bfx.report.records.run import RunRecord
from bfx.report.terminal import number

_RISK = (
    *("annual_volatility", "sortino", "calmar", "value_at_risk_95", "expected_shortfall_95"),
    *("beta", "alpha", "information_ratio"),
)
_DRAWDOWNS, _EXPLAINED = 8, 3
_HEDGED = 0.25  # Mean net exposure


def returns_section(result: RunRecord) -> Section:
    summary = result.summary.iloc[0]
    names = ("annual_return", "sharpe", "max_drawdown", *_RISK) if result.long_only else _RISK
    risk = Table(
        "Risk", "After costs, with a risk-free rate of zero.", ("Figure", "Value"), formatted(summary, names)
    )
    explained = result.drawdowns.get("explanation", pd.Series()).head(_EXPLAINED)
    return Section(
        "Returns",
        [
            _excess(result),
            _equity(result),
            _drawdown(result),
            _drawdowns(result.drawdowns),
            Notes("What drove the deepest", list(explained), wide=False),
            _months(result),
            _years(result.years, result.long_only),
            _predicted_risk(result),
            risk,
        ],
    )


def _excess(result: RunRecord) -> Chart | None:
    if not result.long_only:
        return None
    dates = result.returns["date"]
    lines = [
        traces.line("After costs", dates, growth(result.judged("net_return")), BLUE, 2.2),
        traces.line("Before costs", dates, growth(result.judged("gross_return")), BLUE, 1.2, "dot"),
    ]
    return equity_chart(
        "Excess return", f"Each bar's return less that of {result.benchmark}, compounded.", lines
    )


def _equity(result: RunRecord) -> Chart:
    returns, dates = result.returns, result.returns["date"]
    hedged = abs(result.summary["net_exposure"].iloc[0]) < _HEDGED  # The market would dwarf such a book.
    benchmark = traces.line("Benchmark", dates, growth(returns["benchmark_return"]), GREY, 1.2)
    return equity_chart(
        "Equity",
        f"The benchmark is {result.benchmark}, without costs."
        + (" Click its name to show it." if hedged else ""),
        [
            traces.line("Strategy", dates, returns["equity"], BLUE, 2.2),
            traces.line("Before costs", dates, growth(returns["gross_return"]), BLUE, 1.2, "dot"),
            benchmark | {"visible": "legendonly" if hedged else True},
        ],
    )


def _drawdown(result: RunRecord) -> Chart:
    dates, filled = result.returns["date"], {"fill": "tozeroy", "fillcolor": traces.faint(BLUE)}
    lines = [traces.line("Drawdown", dates, result.returns["drawdown"], width=1) | filled]
    if result.long_only:
        lines.append(
            traces.line("Of the excess return", dates, drawdown(result.judged("net_return")), ORANGE)
        )
    hint = "How far equity stood below its highest level so far."
    return Chart("Drawdown", hint, lines, DATES, Axis(format=".1%"), wide=True, height=200)


def _predicted_risk(result: RunRecord) -> Chart | None:
    returns, summary = result.returns, result.summary.iloc[0]
    if returns["predicted_volatility"].isna().all():
        return None
    name, column = (
        ("tracking error", "tracking_error") if result.long_only else ("volatility", "annual_volatility")
    )
    periods, moves = summary["periods_per_year"], result.judged("net_return")
    window = int(np.clip(periods / 4, 12, max(len(returns) // 4, 12)))
    # A close's forecast is of the next bar, and both are averaged over the same bars.
    predicted = smoothed(returns["predicted_volatility"].shift() ** 2, window) ** 0.5
    realised = (smoothed(pd.Series(moves) ** 2, window) * periods) ** 0.5
    return Chart(
        f"Predicted and realised {name}",
        f"Both over the last {window:,} bars. Overall the risk model predicted "
        f"{number(summary['predicted_volatility'], '.1%')} a year, "
        f"and it was {number(summary[column], '.1%')}.",
        [
            traces.line("Realised", returns["date"], realised),
            traces.line("Predicted", returns["date"], predicted, ORANGE),
        ],
        DATES,
        Axis("A year", ".1%", options={"rangemode": "tozero"}),
    )


def _months(result: RunRecord) -> Table:
    months = result.returns["date"].to_numpy().astype("datetime64[M]").astype(int)
    found, starts = np.unique(months, return_index=True)
    years = np.arange(found[0] // 12, found[-1] // 12 + 1)
    cells = np.full((len(years), 12), np.nan)
    cells.flat[found - 12 * years[0]] = np.multiply.reduceat(1 + result.judged("net_return"), starts) - 1
    strongest = max(np.quantile(np.abs(np.nan_to_num(cells.flat[found - 12 * years[0]])), 0.95), 1e-9)
    return Table(
        "Excess returns by month" if result.long_only else "Returns by month",
        "In percent, after costs: blue for gains and red for losses.",
        ("Year", *calendar.month_abbr[1:]),
        [
            (year + 1970, *("" if np.isnan(cell) else number(100 * cell, ".1f") for cell in row))
            for year, row in zip(years, cells, strict=True)
        ],
        tints=[[traces.tint(cell / strongest) for cell in (np.nan, *row)] for row in cells],
    )


def _years(years: pd.DataFrame, long_only: bool) -> Table:
    years = years.assign(difference=years["net_return"] - years["benchmark_return"])
    specs = {"net_return": "+.1%", "benchmark_return": "+.1%"}
    specs |= {"difference": "+.1%"} if long_only else {"sharpe": ".2f"}
    specs |= {name: FIGURES[name][1] for name in ("annual_volatility", "max_drawdown")}
    rows = [
        (row["year"], *(number(row[name], spec) for name, spec in specs.items()))
        for row in years.to_dict("records")
    ]
    headers = (
        "Year",
        "Strategy",
        "Benchmark",
        "Difference" if long_only else "Sharpe",
        "Volatility",
        "Drawdown",
    )
    return Table("Returns by year", "After costs. The first and last years may be partial.", headers, rows)


def _drawdowns(drawdowns: pd.DataFrame) -> Table:
    rows = [
        (
            day(row["start"]),
            day(row["trough"]),
            day(row["recovered"]) or "not yet",
            f"{row['bars']:,}",
            number(row["depth"], ".1%"),
        )
        for row in drawdowns.head(_DRAWDOWNS).to_dict("records")
    ]
    headers = ("Began", "Lowest", "Recovered", "Bars", "Depth")
    return Table("Worst drawdowns", "Deepest first.", headers, rows, left=(0, 1, 2))
