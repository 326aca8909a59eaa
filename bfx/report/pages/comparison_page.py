"""Runs side by side, as a page and in a notebook."""

from itertools import cycle, product
from typing import Any

from bfx.report.pages import traces
from bfx.report.pages.blocks import DATES, Axis, Block, Chart, Notes, Section, Table, Trace
from bfx.report.pages.controls_section import gain_chart
from bfx.report.pages.origin import footer_of
from bfx.report.pages.over_time import equity_chart
from bfx.report.pages.page import render_page, render_snippet
from bfx.report.records.comparison import ComparisonRecord

_WHOLE_LINES = 8  # As many of the longest series as a chart has room for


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
        Section("The books", [runs]),
        Section("Is the difference real?", [Notes("In words", comparison.sentences(), wide=False), gains]),
        Section("Returns", [_excess(comparison), equity, drawdown]),
        Section("Side by side", [figures, settings]),
    ]
    private = [*comparison.settings["value"], comparison.manifest]
    return render_page(
        _title(comparison),
        sections,
        private=private,
        footer=footer_of(comparison.manifest),
        **_opening(comparison),
    )


def comparison_snippet(comparison: ComparisonRecord) -> str:
    blocks: list[Block] = [*_tables(comparison), Notes("Is the difference real?", comparison.sentences())]
    return render_snippet(_title(comparison), blocks, **_opening(comparison))


def _tables(comparison: ComparisonRecord) -> list[Table]:
    runs, figures, settings = comparison.run_rows(), comparison.figure_rows(), comparison.setting_rows()
    wide, every = len(comparison.summary) > 3, range(len(settings[0]))
    return [
        Table(
            "What each run traded",
            "Every gain below is over the first.",
            runs[0],
            runs[1:],
            left=range(len(runs[0])),
            wide=True,
        ),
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


def _excess(comparison: ComparisonRecord) -> Chart | None:
    if "excess_equity" not in comparison.returns:
        return None
    hint = "Each long-only book's return less its benchmark's, compounded."
    return equity_chart("Excess return", hint, _lines(comparison, "excess_equity"))


def _lines(comparison: ComparisonRecord, column: str) -> list[Trace]:
    runs = comparison.returns.groupby("run", sort=False)
    share = min(_WHOLE_LINES / len(runs), 1)
    styles = cycle(product(("solid", "dot", "dash"), traces.PALETTE))
    return [
        traces.line(str(name), rows["date"], rows[column], colour, dash=dash, share=share, showlegend=True)
        for (name, rows), (dash, colour) in zip(runs, styles, strict=False)
        if rows[column].notna().any()
    ]
