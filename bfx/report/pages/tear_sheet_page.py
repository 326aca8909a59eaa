"""A tear sheet as a page and in a notebook."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bfx.report.pages import traces
from bfx.report.pages.blocks import DATES, Answer, Axis, Block, Chart, Section, Table, Trace
from bfx.report.pages.origin import footer_of, record_section
from bfx.report.pages.page import render_page, render_snippet
from bfx.report.records import tear_sheet_text as wording
from bfx.report.records.tear_sheet import TearSheetRecord
from bfx.report.wording import warnings_of

_LISTED, _CHARTED, _IN_NOTEBOOK = 200, 30, 20  # Factors
_POINTS = 600  # Of a line
_NAMES = Axis(kind="category")
_IC = Axis("Rank IC", ".3~f", mark=0)
_WHISKERS = "Whiskers reach two standard errors."
_SLICES = {
    "year": "A factor that has faded shows here.",
    "horizon": "With the return over so many bars from the fill.",
    "liquidity": "Within each third by value traded. Skill among the least traded is the hardest to cash.",
    "sector": "Within each sector.",
}


def tear_sheet_page(sheet: TearSheetRecord) -> str:
    strongest = sheet.strongest(_CHARTED)
    names, several = list(strongest["factor"]), len(strongest) > 1
    meanings = [
        (wording.short(name), about) for name, about in strongest[["factor", "about"]].to_numpy() if about
    ]
    picking = f"The lists choose among the strongest {len(names)}." if several else ""
    sections = [
        Section("Skill", _skill_charts(sheet, names), picking),
        Section("Returns", _return_charts(sheet, names), picking),
        Section("Overlap", _overlap_charts(sheet, names)),
        Section(
            "Figures",
            [
                _summary_table(sheet, _LISTED),
                Table("Definitions", "", ("Factor", "Meaning"), meanings, left=(0, 1), wide=True),
            ],
        ),
        record_section(sheet.manifest, sheet.problems),
    ]
    return render_page(
        wording.title(sheet),
        sections,
        footer=footer_of(sheet.manifest),
        private=sheet.manifest,
        **_opening(sheet),
    )


def tear_sheet_snippet(sheet: TearSheetRecord) -> str:
    return render_snippet(wording.title(sheet), [_summary_table(sheet, _IN_NOTEBOOK)], **_opening(sheet))


def _opening(sheet: TearSheetRecord) -> dict[str, Any]:
    data = sheet.manifest["data"]
    return {
        "subtitle": f"{data['name']} · {data['assets']:,} assets · {wording.terms(sheet)}",
        "answers": [
            Answer(*found[:4], "good" if found.holds else "unclear") for found in wording.findings(sheet)
        ],
        "warnings": warnings_of(sheet.manifest, sheet.problems),
        "synthetic": data["synthetic"],
    }


def _summary_table(sheet: TearSheetRecord, most: int) -> Table:
    rows = wording.summary_cells(sheet, most)
    cells, hint = [list(row.values()) for row in rows], wording.summary_hint(sheet, most)
    return Table("Strongest first", hint, list(rows[0]), cells, left=(0, 10), wide=True)


def _views(table: pd.DataFrame, names: Sequence[str], draw: Callable[[pd.DataFrame], list[Trace]]) -> Any:
    """The traces of each factor's rows, for the reader to pick among if there are several."""
    rows = table[table["factor"].isin(names)]
    views = {name: draw(rows[rows["factor"] == name]) for name in names}
    return views if len(views) > 1 else views[names[0]]


def _with_whiskers(label: str, value: str) -> Callable[[pd.DataFrame], list[Trace]]:
    def draw(rows: pd.DataFrame) -> list[Trace]:
        values, reach = rows[value].to_numpy(float), 2 * rows[f"{value}_error"].to_numpy(float)
        whiskers = traces.whiskers(values, values - reach, values + reach, traces.GREY)
        return [traces.bars("", list(map(str, rows[label])), values, error_y=whiskers)]

    return draw


def _lines(rows: pd.DataFrame, series: dict[str, "pd.Series[float]"]) -> list[Trace]:
    kept = np.unique(np.linspace(0, len(rows) - 1, _POINTS).astype(int))
    return [
        traces.line(name, rows["date"].iloc[kept], values.iloc[kept], colour)
        for (name, values), colour in zip(series.items(), traces.PALETTE, strict=False)
    ]


def _summed(values: "pd.Series[float]") -> "pd.Series[float]":
    """Level across the dates on which a sparse factor has no value, which would break the line."""
    return values.cumsum().ffill()


def _skill_charts(sheet: TearSheetRecord, names: list[str]) -> list[Block | None]:
    def summed(rows: pd.DataFrame) -> list[Trace]:
        return _lines(rows, {"Rank IC": _summed(rows["rank_ic"]), "Added": _summed(rows["added_ic"])})

    strongest = sheet.strongest(_CHARTED)
    ranking = Chart(
        "Rank IC",
        _WHISKERS,
        _with_whiskers("factor", "rank_ic")(strongest),
        _NAMES,
        _IC,
        wide=True,
        height=320,
    )
    hint = f"A steady slope is steady skill. Added is what is left beyond {wording.beyond(sheet)}."
    running = Chart(
        "Rank IC, summed", hint, _views(sheet.daily, names, summed), DATES, Axis(mark=0), wide=True
    )
    slices = [
        Chart(
            f"By {by}",
            f"{hint} {_WHISKERS}",
            _views(sheet.slices[sheet.slices["by"] == by], names, _with_whiskers("slice", "rank_ic")),
            _NAMES,
            _IC,
        )
        for by, hint in _SLICES.items()
    ]
    return [ranking if len(names) > 1 else None, running, *slices]


def _return_charts(sheet: TearSheetRecord, names: list[str]) -> list[Block]:
    horizon, summary = sheet.manifest["settings"]["horizon"], sheet.summary
    directions = dict(zip(summary["factor"], summary["direction"], strict=True))

    def earned(rows: pd.DataFrame) -> list[Trace]:
        gross = rows["spread"] * directions[rows["factor"].iloc[0]]
        sums = {"After costs": _summed(rows["net_spread"]), "Before costs": _summed(gross)}
        return _lines(rows, {name: total / horizon for name, total in sums.items()})

    def replaced(rows: pd.DataFrame) -> list[Trace]:
        return [traces.bars("", list(map(str, rows["quantile"])), rows["turnover"].to_numpy(float))]

    quantile, percent = Axis("Quantile, lowest values first", kind="category"), Axis(format=".1%", mark=0)
    return [
        Chart(
            "Spread, summed",
            "Long one outer quantile and short the other. The side is the one that the whole period favours.",
            _views(sheet.daily, names, earned),
            DATES,
            percent,
            wide=True,
        ),
        Chart(
            "Return by quantile",
            f"A year, less the universe's mean, before costs. {_WHISKERS}",
            _views(sheet.quantiles, names, _with_whiskers("quantile", "return")),
            quantile,
            percent,
        ),
        Chart(
            "Turnover by quantile",
            "The share of names that were not in it a horizon before.",
            _views(sheet.quantiles, names, replaced),
            quantile,
            percent,
        ),
        Chart(
            "Coverage",
            "The share of the universe that has a value.",
            _views(sheet.daily, names, lambda rows: _lines(rows, {"Coverage": rows["coverage"]})),
            DATES,
            percent,
            wide=True,
            height=160,
        ),
    ]


def _overlap_charts(sheet: TearSheetRecord, names: list[str]) -> list[Block]:
    def heat(title: str, hint: str, table: pd.DataFrame, key: str, across: list[str]) -> Chart:
        rows = table[table["factor"].isin(names)]
        grid = rows.pivot(index="factor", columns=key, values="correlation").reindex(names, columns=across)
        labels = [list(map(wording.short, axis)) for axis in (across, names)]
        trace = traces.heat(labels[0], labels[1], grid.to_numpy(float), ".2f", zmin=-1, zmax=1)
        down = Axis(kind="category", options={"autorange": "reversed", "dtick": 1})
        return Chart(title, hint, [trace], _NAMES, down, height=110 + 17 * len(names))

    styles = list(sheet.styles["style"].unique())
    return [
        heat("Style exposures", "Rank correlation with each style.", sheet.styles, "style", styles),
        heat("Correlations", "Rank correlation with each other.", sheet.correlations, "other", names),
    ]
