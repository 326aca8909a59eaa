"""A tear sheet in words and formatted cells, for the terminal and the page alike."""

from typing import Any, NamedTuple

import pandas as pd

from bfx.report.cells import day
from bfx.report.records.tear_sheet import TearSheetRecord
from bfx.report.terminal import number

LEVEL = 0.05
_LONGEST_NAME = 40


class Finding(NamedTuple):
    question: str
    word: str
    sentence: str
    figures: list[tuple[str, str]]
    holds: bool


def title(sheet: TearSheetRecord) -> str:
    count = len(sheet.summary)
    return f"Factor {short(sheet.summary['factor'].iloc[0])}" if count == 1 else f"{count:,} factors"


def short(name: str) -> str:
    """A formula without a name goes by its text."""
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 3] + "..."


def terms(sheet: TearSheetRecord) -> str:
    settings, dates = sheet.manifest["settings"], sheet.daily["date"]
    return (
        f"{day(dates.iloc[0])} to {day(dates.iloc[-1])}, {sheet.manifest['data']['bar']} bars, horizon "
        f"{settings['horizon']}, lag {settings['lag']}, {settings['market']} rules"
    )


def findings(sheet: TearSheetRecord) -> list[Finding]:
    summary, best, trials = sheet.summary, sheet.strongest(1).iloc[0], sheet.manifest["trials"]
    name, alone = short(best["factor"]), len(summary) == 1
    real, new = summary["p_adjusted"] < LEVEL, summary["added_p_adjusted"] < LEVEL
    paying = real & (summary["net_spread"] > 2 * summary["spread_error"])
    tried = f", allowing for {trials:,} tried" if trials > 1 else ""

    def answer(
        question: str, holds: "pd.Series[bool]", claim: str, figures: list[tuple[str, str]]
    ) -> Finding:
        count = int(holds.sum())
        word = ("Yes" if count else "No evidence") if alone else f"{count:,} of {len(summary):,}"
        subject = f"{'There is' if count else 'No'} evidence that {name}"
        sentence = f"{subject} {claim}." if alone else f"{word} pass the test that the factor {claim}."
        shown = figures if alone else [("Strongest", name), *figures[:2]]
        return Finding(question, word, sentence, shown, count > 0)

    return [
        answer(
            "Does it predict?",
            real,
            f"predicts returns, at the {LEVEL:.0%} level{tried}",
            [("Rank IC", _within(best, "rank_ic", ".3f")), ("Adjusted p", _p(best["p_adjusted"]))],
        ),
        answer(
            "Does it pay?",
            paying,
            "both predicts and earns a spread after costs, of over two standard errors",
            [
                ("Net spread", number(best["net_spread"], "+.1%")),
                ("Turnover", number(best["turnover"], ".0%")),
            ],
        ),
        answer(
            "Is it new?",
            new,
            f"predicts beyond {beyond(sheet)}",
            [("Added IC", _within(best, "added_ic", ".3f")), ("Adjusted p", _p(best["added_p_adjusted"]))],
        ),
    ]


def beyond(sheet: TearSheetRecord) -> str:
    names = sheet.manifest["beyond"]
    return ", ".join(map(short, names)) if 0 < len(names) <= 6 else f"a set of {len(names):,} factors"


def summary_cells(sheet: TearSheetRecord, most: int) -> list[dict[str, str]]:
    """The strongest factors' figures, by header."""
    return [
        {
            "Factor": short(row["factor"]),
            "Rank IC": _within(row, "rank_ic", ".3f"),
            "p": _p(row["p_adjusted"]),
            "IC": number(row["ic"], ".3f"),
            "Added": number(row["added_ic"], ".3f") + ("*" if row["added_p_adjusted"] < LEVEL else " "),
            "Gross": number(row["direction"] * row["spread"], ".1%"),
            "Net": number(row["net_spread"], ".1%"),
            "Its error": number(row["spread_error"], ".1%"),
            "Turnover": number(row["turnover"], ".0%"),
            "Coverage": number(row["coverage"], ".0%"),
            "Most alike": "-" if pd.isna(row["nearest"]) else short(row["nearest"]),
            "Correlation": number(row["nearest_correlation"], "+.2f"),
        }
        for row in sheet.strongest(most).to_dict("records")
    ]


def summary_hint(sheet: TearSheetRecord, most: int) -> str:
    hint = (
        "p allows for the number tried, and * marks an added IC that passes. Gross and net are a year's "
        "spread between the outer quantiles, on the side that the Rank IC favours."
    )
    if len(sheet.summary) > most:
        hint += f" These are the strongest {most}; summary.parquet has all."
    return hint


def _within(row: Any, name: str, spec: str) -> str:
    return (
        "-" if pd.isna(row[name]) else f"{number(row[name], spec)} +/- {number(row[f'{name}_error'], spec)}"
    )


def _p(value: float) -> str:
    return "<0.001" if value < 0.001 else number(value, ".3f")
