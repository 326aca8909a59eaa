"""A run's exposure, turnover, costs and refused orders."""

import pandas as pd

from bfx.engine.trading.codes import COSTS
from bfx.report.cells import FIGURES, formatted
from bfx.report.pages import traces
from bfx.report.pages.blocks import DATES, Axis, Chart, Section, Table
from bfx.report.pages.over_time import smoothed, window_of
from bfx.report.pages.traces import BLUE, GREY, ORANGE
from bfx.report.records.run import RunRecord
from bfx.report.terminal import number

_OUTCOMES = {
    "filled": "Filled",
    "no price": "Refused: no price",
    "no volume": "Refused: no volume",
    "limit up": "Refused: at limit up",
    "limit down": "Refused: at limit down",
    "volume cap": "Cut: too large for the volume",
    "no cash": "Cut: not enough cash",
    "delisted": "Closed on delisting",
    "no quote": "Refused: no quote",
    "not shortable": "Refused: cannot be shorted",
    "bought today": "Refused: bought that day",
}
_FROM_ZERO = {"rangemode": "tozero"}


def trading_section(result: RunRecord) -> Section:
    returns = result.returns
    yearly = [
        "long_return",
        "short_return",
        *(f"{name}_cost" for name in COSTS),
        "turnover",
        "break_even_bps",
    ]
    sources = Table(
        "Legs and costs",
        "A year, as a share of equity. At the break-even commission the mean return is zero.",
        ("Figure", "Value"),
        formatted(result.summary.iloc[0], yearly),
    )
    return Section(
        "Exposure and trading",
        [
            _exposure(returns),
            _turnover(returns),
            _costs(returns),
            sources,
            _orders(result.trades),
            _capacity(result),
            _liquidity(result),
        ],
    )


def _exposure(returns: pd.DataFrame) -> Chart:
    dates, sigma = returns["date"], returns["market_sigma"]
    lines = [
        traces.line("Gross exposure", dates, returns["gross_exposure"], BLUE, 1.2),
        traces.line("Net exposure", dates, returns["net_exposure"], GREY, 1.2),
    ]
    exposure = Axis("Exposure, share of equity", ".0%", options=_FROM_ZERO)
    if sigma.isna().all():
        return Chart(
            "Exposure",
            "Gross is longs plus shorts; net is longs less shorts.",
            lines,
            DATES,
            exposure,
            wide=True,
        )
    return Chart(
        "Market-wide sigma and exposure",
        "Orange is the mean sigma of all names. If the strategy deleverages, blue falls as orange rises.",
        [*lines, traces.line("Market-wide sigma (right)", dates, sigma, ORANGE, yaxis="y2")],
        DATES,
        exposure,
        right=Axis("Market-wide sigma", ".2%", options={**_FROM_ZERO, "tickmode": "auto", "color": ORANGE}),
        wide=True,
    )


def _turnover(returns: pd.DataFrame) -> Chart:
    window = window_of(returns["date"])
    return Chart(
        "Turnover",
        f"Purchases plus sales in a bar, as a {window:,}-bar average.",
        [traces.line("Turnover", returns["date"], smoothed(returns["turnover"], window))],
        DATES,
        Axis("Share of equity", ".1%", options=_FROM_ZERO),
    )


def _costs(returns: pd.DataFrame) -> Chart:
    stacked = {"stackgroup": "costs", "stackgaps": "interpolate", "showlegend": True}
    return Chart(
        "Costs",
        "Each cost as a share of equity, summed from the start and stacked.",
        [
            traces.line(FIGURES[f"{name}_cost"][0], returns["date"], returns[name].cumsum(), colour, 1)
            | stacked
            for name, colour in zip(COSTS, traces.PALETTE, strict=False)
            if name in returns and returns[name].any()
        ],
        DATES,
        Axis("Paid so far", ".2%"),
    )


def _capacity(result: RunRecord) -> Chart:
    table, column = result.capacity, "information_ratio" if result.long_only else "sharpe"
    ticks = {"tickformat": "~s", "dtick": 1, "labelalias": {f"{n}G": f"{n}B" for n in (1, 10, 100)}}
    return Chart(
        "Capacity",
        "The run repeated with more money, which pays more for impact and gets less filled.",
        [traces.line(FIGURES[column][0], table["capital"], table[column], mode="lines+markers")],
        Axis(
            "Capital, in the data's currency",
            ",.0f",
            kind="log",
            options=ticks,
        ),
        Axis(FIGURES[column][0], ".2f", mark=0, options={"tickformat": ""}),
        height=220,
    )


def _liquidity(result: RunRecord) -> Table:
    specs = {"traded_value": ",.0f", "gross_exposure": ".0%", "return": "+.2%"}
    names = {1: "1, least traded", 5: "5, most traded"}
    rows = [
        (names.get(row["fifth"], row["fifth"]), *(number(row[name], spec) for name, spec in specs.items()))
        for row in result.liquidity.to_dict("records")
    ]
    headers = (
        "Fifth of names",
        "Traded a bar",
        "Exposure",
        "Excess a year" if result.long_only else "Return a year",
    )
    return Table(
        "Profit by liquidity", "Profit in the least traded names is the hardest to have.", headers, rows
    )


def _orders(trades: pd.DataFrame) -> Table:
    rows = [
        (_OUTCOMES.get(str(reason), reason), f"{count:,}", f"{count / len(trades):.2%}")
        for reason, count in trades["reason"].value_counts().items()
        if count
    ]
    hint = "A refused order leaves the holding as it was. trades.parquet lists each one."
    return Table("What became of the orders", hint, ("Outcome", "Orders", "Share"), rows)
