"""Runs side by side, as a page and in a notebook."""

from itertools import cycle
from typing import Any

from bfx.report.pages import traces
from bfx.report.pages.blocks import DATES, Axis, Block, Chart, Notes, Section, Table, Trace
from bfx.report.pages.origin import footer_of
from bfx.report.pages.over_time import equity_chart
from bfx.report.pages.page import render_page, render_snippet
from bfx.report.pages.returns_sections import gain_chart
from bfx.report.records.comparison import ComparisonRecord

_POINTS = 40_000  # For all the lines of one chart


def comparison_page(comparison: ComparisonRecord) -> str:
    runs, figures, settings = _tables(comparison)
    others = comparison.summary[1:]
    equity = equity_chart(
        "Equity", "After costs. Each run starts at 1 on its own first date.", _lines(comparison, "equity")
    )
    drawdown = Chart(
        "Drawdown",
        "How far each run stood below its highest level so far.",
        _lines(comparison, "drawdown"),
        DATES,
        Axis(format=".1%"),
        wide=True,
        height=220,
    )
    gains = gain_chart(
        f"Gain over {comparison.summary['run'].iloc[0]}",
        "On the dates that both cover. A 95% interval that crosses zero is no evidence.",
        list(others["run"]),
        others,
        comparison.measure,
    )
    sections = [
        Section("Is the difference real?", [Notes("In words", comparison.sentences(), wide=False), gains]),
        Section("Returns", [equity, drawdown]),
        Section("Side by side", [figures, settings, runs]),
    ]
    return render_page(
        _title(comparison), sections, footer=footer_of(comparison.manifest), **_opening(comparison)
    )


def comparison_snippet(comparison: ComparisonRecord) -> str:
    blocks: list[Block] = [*_tables(comparison), Notes("Is the difference real?", comparison.sentences())]
    return render_snippet(_title(comparison), blocks, **_opening(comparison))


def _tables(comparison: ComparisonRecord) -> list[Table]:
    runs, figures, settings = comparison.run_rows(), comparison.figure_rows(), comparison.setting_rows()
    wide, every = len(comparison.summary) > 3, range(len(settings[0]))
    return [
        Table("Runs", "Where each comes from.", runs[0], runs[1:], left=range(len(runs[0])), wide=True),
        Table("Headline figures", "Each over its own dates.", figures[0], figures[1:], wide=wide),
        Table(
            "Settings that differ",
            "All others are the same.",
            settings[0],
            settings[1:],
            left=every,
            wide=wide,
        ),
    ]


def _title(comparison: ComparisonRecord) -> str:
    return f"Comparison of {len(comparison.summary)} runs"


def _opening(comparison: ComparisonRecord) -> dict[str, Any]:
    summary = comparison.summary
    return {
        "subtitle": " · ".join(
            name if name == label else f"{name}: {label}"
            for name, label in zip(summary["run"], summary["label"], strict=True)
        ),
        "warnings": comparison.warnings,
        "synthetic": comparison.synthetic,
    }


def _lines(comparison: ComparisonRecord, column: str) -> list[Trace]:
    runs = comparison.returns.groupby("run", sort=False)
    lines: list[Trace] = []
    for (name, rows), colour in zip(runs, cycle(traces.PALETTE), strict=False):
        kept = rows.iloc[traces.extremes(rows[column].to_numpy(), max(_POINTS // len(runs), 2))]
        dash = "solid" if len(lines) < len(traces.PALETTE) else "dot"
        lines.append(traces.line(str(name), kept["date"], kept[column], colour, dash=dash))
    return lines
