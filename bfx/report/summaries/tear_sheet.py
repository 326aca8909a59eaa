"""A tear sheet in the terminal."""

from collections.abc import Iterator

import pandas as pd
from rich.console import Group, RenderableType

from bfx.report.records import tear_sheet_text as wording
from bfx.report.records.tear_sheet import TearSheetRecord
from bfx.report.terminal import grid, heading, notices, number, text

_SHOWN, _MOST_YEARS = 20, 10
_HEADERS = ("Factor", "Rank IC", "p", "Added", "Gross", "Net", "Turnover", "Coverage")  # Fit 80 columns


def tear_sheet_summary(sheet: TearSheetRecord) -> RenderableType:
    rows = [[row[header] for header in _HEADERS] for row in wording.summary_cells(sheet, _SHOWN)]
    parts = [*heading(sheet.manifest, wording.title(sheet)), text(wording.terms(sheet)), ""]
    parts += [grid(_HEADERS, rows), text(wording.summary_hint(sheet, _SHOWN), "dim"), ""]
    if len(sheet.summary) == 1:
        for detail in _details(sheet):
            parts += [detail, ""]
    parts += [text(finding.sentence, "bold") for finding in wording.findings(sheet)]
    return Group(*parts, "", *notices(sheet.manifest["notes"], sheet.problems))


def _details(sheet: TearSheetRecord) -> Iterator[RenderableType]:
    def across(corner: str, label: str, pairs: pd.DataFrame, spec: str) -> RenderableType:
        names, values = pairs.iloc[:, 0], pairs.iloc[:, 1]
        return grid([corner, *map(str, names)], [[label, *(number(value, spec) for value in values)]])

    for by in ("year", "horizon", "liquidity"):
        if len(rows := sheet.slices[sheet.slices["by"] == by].tail(_MOST_YEARS)):
            yield across(by.capitalize(), "Rank IC", rows[["slice", "rank_ic"]], ".3f")
    yield across("Quantile", "Return a year", sheet.quantiles[["quantile", "return"]], "+.1%")
    yield across("Style", "Correlation", sheet.styles[["style", "correlation"]], "+.2f")
