"""A run's returns, and how they compare with its controls'."""

import calendar
from collections.abc import Sequence

import numpy as np
import pandas as pd

from bfx.engine.evaluation.performance import excess_returns
from bfx.report.cells import FIGURES, HEADERS, day, formatted, interval
from bfx.report.pages import traces
from bfx.report.pages.blocks import DATES, Axis, Chart, Section, Table
from bfx.report.pages.over_time import equity_chart, growth, smoothed
from bfx.report.pages.traces import BLUE, GREY, ORANGE, PURPLE, TEAL
from bfx.report.records.run import RunRecord
from bfx.report.terminal import number

_CONTROLS = {
    "mu": ("No sigma", ORANGE, "solid"),
    "equal-exposure": ("No sigma, same exposure", ORANGE, "dot"),
    "volatility": ("Volatility as sigma", TEAL, "solid"),
    "shuffled": ("Shuffled sigma", PURPLE, "solid"),
    "no-risk-model": ("No risk model", TEAL, "dot"),
}
_RISK = (
    *("annual_volatility", "sortino", "calmar", "value_at_risk_95", "expected_shortfall_95"),
    *("beta", "alpha", "information_ratio"),
)
_DRAWDOWNS = 8


def returns_section(result: RunRecord) -> Section:
    returns, summary = result.returns, result.summary.iloc[0]
    dates, has_controls = returns["date"], bool(len(result.controls))
    own = traces.line("Strategy", dates, returns["equity"], BLUE, 2.2)
    controls = [
        traces.line(label, dates, growth(returns[column]), colour, 1.2, dash)
        for name, (label, colour, dash) in _CONTROLS.items()
        if (column := f"control_{name.replace('-', '_')}") in returns
    ]
    benchmark = (
        "the one supplied" if result.manifest["settings"]["benchmark"] else "the equal-weight universe"
    )
    against_controls = equity_chart(
        "Equity against the controls",
        "After costs. Each control trades the same forecasts with sigma removed or replaced.",
        [own, *controls],
    )
    against_benchmark = equity_chart(
        "Equity against the benchmark",
        f"The benchmark is {benchmark}, without costs.",
        [
            own,
            traces.line("Before costs", dates, growth(returns["gross_return"]), BLUE, 1.2, "dot"),
            traces.line("Benchmark", dates, growth(returns["benchmark_return"]), GREY, 1.2),
        ],
        wide=not has_controls,
    )
    drawdown = Chart(
        "Drawdown",
        "How far equity stood below its highest level so far.",
        [
            traces.line(
                "Drawdown", dates, returns["drawdown"], fill="tozeroy", fillcolor=traces.faint(BLUE), width=1
            )
        ],
        DATES,
        Axis(format=".1%"),
        wide=not has_controls,
        height=280 if has_controls else 180,
    )
    risk = Table(
        "Risk", "After costs, with a risk-free rate of zero.", ("Figure", "Value"), formatted(summary, _RISK)
    )
    return Section(
        "Returns",
        [
            against_controls if has_controls else None,
            against_benchmark,
            drawdown,
            _predicted_risk(result),
            _months(returns),
            _years(result.years),
            risk,
            _drawdowns(result.drawdowns),
        ],
    )


def controls_section(result: RunRecord) -> Section:
    controls, steps = result.controls, result.steps
    names = [_CONTROLS[name][0] for name in controls["control"]]
    added = ["Forecasts alone", *(f"+ {step}" for step in steps["step"][1:])]
    column = result.gains_in
    measure = "net Sharpe" if column == "sharpe" else "information ratio"
    blocks: list[Chart | Table] = []
    if len(controls):
        hint = "Right of zero, sigma helped. A 95% interval that crosses zero is no evidence."
        blocks += [
            gain_chart("Gain over each control", hint, names, controls, measure),
            _gain_table(
                "The controls",
                "Each control's own figures, and what sigma did against it.",
                names,
                controls,
                column,
            ),
        ]
    if len(steps) > 1:
        hint = f"The change in {measure} as each step joins those above it, with its 95% interval."
        blocks += [
            gain_chart("What each step added", hint, added[1:], steps[1:], measure),
            _gain_table("Step by step", "Each row is the book with one more step.", added, steps, column),
        ]
    return Section("Did sigma help?" if len(controls) else "Steps", blocks)


def gain_chart(title: str, hint: str, names: Sequence[str], table: pd.DataFrame, measure: str) -> Chart:
    """`table` has `sharpe_gain`, `ci_low` and `ci_high`, with a row for each name."""
    gain, places = table["sharpe_gain"].to_numpy(float), np.arange(len(names))
    reach = traces.whiskers(gain, table["ci_low"].to_numpy(float), table["ci_high"].to_numpy(float))
    # Numbered rows, since two steps may share a name.
    rows = {"tickvals": places, "ticktext": list(names), "range": [len(names) - 0.5, -0.5], "showgrid": False}
    return Chart(
        title,
        hint,
        [traces.dots("Gain", gain, places, size=10, error_x=reach, hoverinfo="x")],
        Axis(f"Gain in {measure}", "+.2f", mark=0, options={"tickformat": ""}),
        Axis(options=rows),
        height=70 + 32 * len(names),
    )


def _gain_table(title: str, hint: str, names: Sequence[str], table: pd.DataFrame, column: str) -> Table:
    rows = [
        (
            name,
            number(row[column]),
            interval(row["ci_low"], row["ci_high"]),
            number(row["max_drawdown"], ".1%"),
            row["verdict"] if isinstance(row["verdict"], str) else "",
        )
        for name, row in zip(names, table.to_dict("records"), strict=True)
    ]
    return Table(title, hint, ("Book", HEADERS[column], "Gain's interval", "Drawdown", "Verdict"), rows)


def _predicted_risk(result: RunRecord) -> Chart | None:
    returns, summary = result.returns, result.summary.iloc[0]
    if returns["predicted_volatility"].isna().all():
        return None
    name, column = (
        ("tracking error", "tracking_error") if result.long_only else ("volatility", "annual_volatility")
    )
    periods, moves = summary["periods_per_year"], returns["net_return"].to_numpy()
    if result.long_only:
        moves = excess_returns(moves, returns["benchmark_return"].to_numpy())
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
        wide=True,
        height=220,
    )


def _months(returns: pd.DataFrame) -> Chart:
    months = returns["date"].to_numpy().astype("datetime64[M]").astype(int)
    found, starts = np.unique(months, return_index=True)
    years = np.arange(found[0] // 12, found[-1] // 12 + 1)
    cells = np.full((len(years), 12), np.nan)
    cells.flat[found - 12 * years[0]] = np.multiply.reduceat(1 + returns["net_return"].to_numpy(), starts) - 1
    labels = [str(year + 1970) for year in years]
    return Chart(
        "Returns by month",
        "After costs: blue for gains and red for losses.",
        [traces.heat(list(calendar.month_abbr)[1:], labels, cells, ".1%")],
        Axis(kind="category", options={"side": "top"}),
        Axis(kind="category", options={"autorange": "reversed"}),
        height=28 + round(27.85 * len(years)),  # Level with the rows of the table beside it
        layout={"margin": {"l": 40, "r": 0, "t": 28, "b": 0}},
    )


def _years(years: pd.DataFrame) -> Table:
    specs = {"net_return": "+.1%", "benchmark_return": "+.1%"}
    specs |= {name: FIGURES[name][1] for name in ("sharpe", "annual_volatility", "max_drawdown")}
    rows = [
        (row["year"], *(number(row[name], spec) for name, spec in specs.items()))
        for row in years.to_dict("records")
    ]
    headers = ("Year", "Strategy", "Benchmark", "Sharpe", "Volatility", "Drawdown")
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
