"""A sweep's report.html, and its summary in a notebook."""

from typing import Any

import pandas as pd

from bfx.report.cells import day, point_columns, setting, short_cells
from bfx.report.pages import traces
from bfx.report.pages.blocks import Answer, Chart, Notes, Section, Table, Tone
from bfx.report.pages.origin import data_line, footer_of, record_section
from bfx.report.pages.over_time import equity_chart, growth
from bfx.report.pages.page import render_page, render_snippet
from bfx.report.pages.sweep_charts import by_influence, heat_maps, key_charts, spread_charts
from bfx.report.records.sweep import SweepRecord
from bfx.report.terminal import number

_CONFIDENT = 0.95
_HOLDS_UP, _COIN_TOSS = 0.2, 0.4  # Probabilities of overfitting
_SHOWN = 10
_UNKNOWN: tuple[str, Tone] = ("Too little to tell", "unclear")


def sweep_page(result: SweepRecord) -> str:
    manifest, points = result.manifest, result.points
    keys = by_influence(points, manifest["keys"])
    noise = (
        f"One point's ratio has a standard error of about {number(points['sharpe_error'].median())}. "
        "Keys come in order of their effect on it."
    )
    sections = [
        Section("Choosing a point", [_selection(result), _best(result, _SHOWN), _choices(result)]),
        Section("Pairs of keys", heat_maps(points, keys, result.measure), noise),
        Section("Each key", key_charts(points, keys, result.measure), noise if len(keys) == 1 else ""),
        Section("Spread", spread_charts(points, result.measure)),
        Section("Failed points", [_failures(result)]),
        record_section(manifest),
    ]
    return render_page(_title(result), sections, footer=footer_of(manifest), **_opening(result))


def sweep_snippet(result: SweepRecord) -> str:
    return render_snippet(
        _title(result), [_best(result, 5), Notes("Notes", result.manifest["notes"])], **_opening(result)
    )


def _title(result: SweepRecord) -> str:
    return f"Sweep of {len(result.sweep):,} point{'s' * (len(result.sweep) != 1)}"


def _opening(result: SweepRecord) -> dict[str, Any]:
    manifest, failed = result.manifest, int(result.sweep["error"].notna().sum())
    return {
        "subtitle": f"{data_line(manifest, result.selection['date'])} · over {', '.join(manifest['keys'])}",
        "answers": _answers(result),
        "warnings": [f"{failed:,} of {len(result.sweep):,} points failed, and have no figures."]
        * bool(failed)
        + [result.scenario_sentence()] * (len(result.scenarios) > 1),
        "synthetic": manifest["data"]["synthetic"],
    }


def _answers(result: SweepRecord) -> list[Answer]:
    figures, (luck, overfitting, picking) = result.overfitting, result.sentences()
    confidence, probability = figures["best_deflated_sharpe"], figures["probability"]
    earned, picked = figures["past_only_sharpe"], result.selection.dropna(subset="net_return")["date"]
    if len(picked):
        picking += f" Both count from the first pick, on {day(picked.iloc[0])}."
    if probability is not None:
        overfitting += " It is how often the best on half the dates is below the median on the rest."

    def answer(question: str, said: tuple[str, Tone], sentence: str, *shown: tuple[str, str]) -> Answer:
        return Answer(question, said[0], sentence, shown, said[1])

    return [
        answer(
            "Is the best point more than luck?",
            _beats_luck(confidence),
            luck,
            (f"Best {result.measure}", number(figures["best_sharpe"])),
            ("Deflated Sharpe", number(confidence, ".0%")),
        ),
        answer(
            "Does the winner keep winning?",
            _holds_up(probability),
            overfitting,
            ("Probability of overfitting", number(probability, ".0%")),
        ),
        answer(
            "What would picking have earned?",
            _would_have_earned(earned),
            picking,
            ("On past data alone", number(earned)),
            ("With hindsight", number(figures["best_sharpe_same_dates"])),
        ),
    ]


def _beats_luck(confidence: float | None) -> tuple[str, Tone]:
    if confidence is None:
        return _UNKNOWN
    if confidence >= _CONFIDENT:
        return "Probably", "good"
    return ("Not clearly", "unclear") if confidence > 0.5 else ("No", "bad")


def _holds_up(probability: float | None) -> tuple[str, Tone]:
    if probability is None:
        return _UNKNOWN
    if probability >= _COIN_TOSS:
        return "No", "bad"
    return ("Mostly", "good") if probability <= _HOLDS_UP else ("Sometimes", "unclear")


def _would_have_earned(sharpe: float | None) -> tuple[str, Tone]:
    return _UNKNOWN if sharpe is None else (f"A ratio of {sharpe:.2f}", "unclear" if sharpe > 0 else "bad")


def _selection(result: SweepRecord) -> Chart:
    rows = result.selection.dropna(subset="net_return")
    return equity_chart(
        "Picking on past data against picking with hindsight",
        "Blue follows whichever point had done best so far. Nobody could have known to pick the grey one.",
        [
            traces.line(
                "Picked on past data",
                rows["date"],
                growth(rows.get("judged_return", rows["net_return"])),
                width=2.2,
            ),
            traces.line(
                "Best with hindsight",
                rows["date"],
                growth(rows.get("best_judged_return", rows["best_net_return"])),
                traces.GREY,
            ),
        ],
    )


def _best(result: SweepRecord, count: int) -> Table:
    keys, points = result.manifest["keys"], result.headline_points
    columns = point_columns(points)
    ties = points.groupby(["sharpe", "turnover"])["point"].transform("size") - 1
    distinct = points.assign(ties=ties).drop_duplicates(["sharpe", "turnover"])
    rows = [
        (
            f"{row['point']} and {row['ties']:,} alike" if row["ties"] else row["point"],
            *(setting(row[key]) for key in keys),
            *short_cells(row, columns),
        )
        for row in distinct.head(count).to_dict("records")
    ]
    return Table(
        "The best points",
        "With hindsight. “Beats luck” is the deflated Sharpe ratio, which allows for the points tried.",
        ("Point", *keys, *columns.values()),
        rows,
        left=range(len(keys) + 1),
        wide=True,
    )


def _choices(result: SweepRecord) -> Table:
    keys, selection = result.manifest["keys"], result.selection
    changes = selection[(selection["point"] >= 0) & (selection["point"].diff() != 0)]
    rows = [
        (day(row["date"]), row["point"], *(setting(row[key]) for key in keys))
        for row in changes[["date", "point"]].merge(result.sweep, on="point").to_dict("records")
    ]
    hint = "A pick that keeps changing means that the grid has no steady winner."
    return Table(
        "What the past would have picked",
        hint,
        ("From", "Point", *keys),
        rows,
        left=range(len(keys) + 2),
        wide=True,
    )


def _failures(result: SweepRecord) -> Table:
    errors: pd.DataFrame = result.sweep.groupby("error")["point"].agg(["size", "first"])
    rows = [
        (error, f"{row['size']:,}", row["first"])
        for error, row in errors.nlargest(_SHOWN, "size").to_dict("index").items()
    ]
    hint = "The commonest causes. The error column of sweep.parquet has them all."
    return Table("Why points failed", hint, ("Error", "Points", "First point"), rows, wide=True)
