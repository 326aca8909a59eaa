"""A run against its controls, and step by step."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bfx.report.cells import HEADERS, interval
from bfx.report.pages import traces
from bfx.report.pages.blocks import Axis, Block, Chart, Section, Table
from bfx.report.pages.over_time import equity_chart, growth
from bfx.report.pages.traces import BLUE, GREY, ORANGE, PURPLE, TEAL
from bfx.report.records.run import DECIDING_CONTROLS, RunRecord
from bfx.report.terminal import number

_CONTROLS = {
    "mu": ("No sigma", ORANGE, "solid"),
    "shuffled": ("Shuffled sigma", PURPLE, "solid"),
    "no-risk-model": ("No risk model", TEAL, "dot"),
    "volatility": ("Volatility as sigma", TEAL, "solid"),
    "equal-exposure": ("No sigma, same exposure", ORANGE, "dot"),
}
_OUTCOMES = {"helps": "beaten", "hurts": "better", "no evidence": "too close"}


def controls_section(result: RunRecord) -> Section:
    steps, column = result.steps, result.gains_in
    measure = "net Sharpe" if column == "sharpe" else "information ratio"
    blocks = _against_controls(result, measure) if len(result.controls) else []
    if len(steps) > 1:
        added = ["Forecasts alone" if steps["step"][0] == "mu" else steps["step"][0]]
        added += [f"+ {step}" for step in steps["step"][1:]]
        hint = f"The change in {measure} as each step joins those above it, with its 95% interval."
        blocks += [
            gain_chart("What each step added", hint, added[1:], steps[1:], measure),
            Table(
                "Step by step",
                "Each row is the book with one more step.",
                ("Book", HEADERS[column], "Gain", "95% interval", "The step"),
                _gain_rows(added, steps, column),
                left=(0, 4),
            ),
        ]
    if not len(result.controls):
        return Section("Steps", blocks)
    intro = "Each control trades the same forecasts, with sigma or the risk model removed or replaced."
    return Section("Did sigma help?", blocks, intro)


def gain_chart(
    title: str, hint: str, names: Sequence[str], table: pd.DataFrame, measure: str, faded: Sequence[bool] = ()
) -> Chart:
    """`table` has `sharpe_gain`, `ci_low` and `ci_high`, with a row for each name."""
    figures = table[["sharpe_gain", "ci_low", "ci_high"]].to_numpy(float)
    texts = np.array([f"{number(gain, '+.2f')} ({interval(low, high)})" for gain, low, high in figures])
    grey, dots = np.array(faded or [False] * len(names), bool), []
    for rows, colour in ((~grey, BLUE), (grey, GREY)):
        gain, low, high = figures[rows].T
        style = {"text": texts[rows], "hoverinfo": "text", "showlegend": False}
        reach = traces.whiskers(gain, low, high, colour)
        dots.append(traces.dots("Gain", gain, np.flatnonzero(rows), colour, 10, error_x=reach, **style))
    # Numbered rows, since two steps may share a name.
    ticks = {"tickvals": range(len(names)), "ticktext": list(names), "range": [len(names) - 0.5, -0.5]}
    return Chart(
        title,
        hint,
        dots,
        Axis(f"Gain in {measure.partition(' (')[0]}", "+.2f", mark=0, options={"tickformat": ""}),
        Axis(options={**ticks, "showgrid": False}),
        height=70 + 32 * len(names),
    )


def _against_controls(result: RunRecord, measure: str) -> list[Block]:
    present = [name for name in _CONTROLS if name in set(result.controls["control"])]
    controls = result.controls.set_index("control").loc[present]
    names = [_CONTROLS[name][0] for name in present]
    context = [name not in DECIDING_CONTROLS for name in present]
    rows = _gain_rows(names, controls.assign(verdict=controls["verdict"].map(_OUTCOMES)), result.gains_in)
    headers = ("Control", HEADERS[result.gains_in], "Gain", "95% interval", "It was")
    dates, deciding = result.returns["date"], context.count(False)
    lines = [traces.line("Strategy", dates, growth(result.judged("net_return")), BLUE, 2.2)]
    for name in present:
        label, colour, dash = _CONTROLS[name]
        returns = result.judged(f"control_{name.replace('-', '_')}")
        lines.append(traces.line(label, dates, growth(returns), colour, 1.2, dash))
    compounded = "Excess returns after costs, compounded." if result.long_only else "After costs."
    hint = "Blue rows decide the verdict. A 95% interval that crosses zero is no evidence."
    return [
        Table(
            "The controls that decide",
            "For a yes, the strategy's gain over both must be clear of zero.",
            headers,
            rows[:deciding],
            left=(0, 4),
        ),
        Table(
            "Others, for context", "These do not change the verdict.", headers, rows[deciding:], left=(0, 4)
        ),
        gain_chart("Gain over each control", hint, names, controls, measure, context),
        equity_chart("Equity against the controls", compounded, lines, wide=False),
    ]


def _gain_rows(names: Sequence[str], table: pd.DataFrame, column: str) -> list[tuple[str, ...]]:
    return [
        (
            name,
            number(row[column]),
            number(row["sharpe_gain"], "+.2f"),
            interval(row["ci_low"], row["ci_high"]),
            row["verdict"] if isinstance(row["verdict"], str) else "-",
        )
        for name, row in zip(names, table.to_dict("records"), strict=True)
    ]
