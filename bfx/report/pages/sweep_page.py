"""A sweep's report.html, and its summary in a notebook."""

from typing import Any

import pandas as pd

from bfx.data.checks.problems import counted
from bfx.report.cells import day, point_columns, setting
from bfx.report.pages import traces
from bfx.report.pages.blocks import Answer, Chart, Notes, Section, Table, Tone
from bfx.report.pages.origin import footer_of, record_section, subtitle_of
from bfx.report.pages.over_time import equity_chart, growth
from bfx.report.pages.page import render_page, render_snippet
from bfx.report.pages.sweep_charts import by_influence, heat_maps, key_charts, spread_charts
from bfx.report.records.sweep import SweepRecord, judged_errors
from bfx.report.terminal import number
from bfx.report.wording import doubts_of, other_notes

_CONFIDENT = 0.95
_HOLDS_UP, _COIN_TOSS = 0.2, 0.4  # Probabilities of overfitting
_SHOWN, _MOST_SCENARIOS, _MOST_CELLS = 10, 200, 100_000
_UNKNOWN: tuple[str, Tone] = ("Too little to tell", "unclear")


def sweep_page(result: SweepRecord) -> str:
    manifest, points = result.manifest, result.points.sort_values("point")
    keys = by_influence(points, manifest["keys"])
    noise = (
        f"One point's ratio has a standard error of about {number(judged_errors(points).median())}. "
        "Keys come in order of their effect on it."
    )
    sections = [
        Section("Choosing a point", [_selection(result), _scenarios(result), _choices(result)]),
        Section("Every point", [_every_point(result)]),
        Section("Pairs of keys", heat_maps(points, keys, result.measure), noise),
        Section("Each key", key_charts(points, keys, result.measure), noise if len(keys) == 1 else ""),
        Section("Spread", spread_charts(points, result.measure)),
        Section("Failed points", [_failures(result)]),
        record_section(manifest),
    ]
    private = [manifest, [result.sweep[key].unique().tolist() for key in manifest["keys"]]]
    return render_page(
        _title(result), sections, footer=footer_of(manifest), private=private, **_opening(result)
    )


def sweep_snippet(result: SweepRecord) -> str:
    best = _point_table("The best points", "", result, result.headline_points.head(5))
    return render_snippet(
        _title(result), [best, Notes("Notes", other_notes(result.manifest))], **_opening(result)
    )


def _title(result: SweepRecord) -> str:
    return f"Sweep of {counted(len(result.sweep), 'point')}"


def _opening(result: SweepRecord) -> dict[str, Any]:
    manifest = result.manifest
    return {
        "subtitle": subtitle_of(manifest, result.book, result.selection["date"]),
        "answers": _answers(result),
        "warnings": [*result.warnings, *filter(None, [result.scenario_sentence()])],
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
            _beats_luck(confidence, doubted=bool(doubts_of(result.manifest))),
            luck,
            (f"Best {result.measure}", number(figures["best_sharpe"])),
            ("Deflated Sharpe", number(confidence, ".0%")),
        ),
        answer(
            "Does the winner keep winning?",
            _UNKNOWN if confidence is None else _holds_up(probability, figures["best_sharpe"]),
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


def _beats_luck(confidence: float | None, doubted: bool) -> tuple[str, Tone]:
    if confidence is None:
        return _UNKNOWN
    if confidence >= _CONFIDENT:
        return ("Only on paper", "bad") if doubted else ("Probably", "good")
    return ("Not clearly", "unclear") if confidence > 0.5 else ("No", "bad")


def _holds_up(probability: float | None, best: float) -> tuple[str, Tone]:
    if probability is None:
        return _UNKNOWN
    if probability >= _COIN_TOSS:
        return "No", "bad"
    if best <= 0:
        return "It only loses least", "unclear"
    return ("Mostly", "good") if probability <= _HOLDS_UP else ("Sometimes", "unclear")


def _would_have_earned(sharpe: float | None) -> tuple[str, Tone]:
    return _UNKNOWN if sharpe is None else (f"A ratio of {sharpe:.2f}", "unclear" if sharpe > 0 else "bad")


def _selection(result: SweepRecord) -> Chart:
    rows = result.selection.dropna(subset="net_return")
    hint = "Blue follows whichever point had done best so far. Nobody could have known to pick the grey one."
    if result.overfitting["measure"] != "sharpe":
        hint += " Returns are less the benchmark's."
    picked = rows.get("judged_return", rows["net_return"])
    best = rows.get("best_judged_return", rows["best_net_return"])
    lines = [
        traces.line("Picked on past data", rows["date"], growth(picked), width=2.2),
        traces.line("Best with hindsight", rows["date"], growth(best), traces.GREY),
    ]
    return equity_chart("Picking on past data against picking with hindsight", hint, lines)


def _scenarios(result: SweepRecord) -> Table | None:
    if len(result.scenarios) < 2:
        return None
    headers, rows = result.scenario_table(_MOST_SCENARIOS)
    hint = "The same three answers under each set of assumptions. scenarios.parquet has them all."
    return Table("Scenarios", hint, headers, rows, left=(), wide=True, sortable=True)


def _every_point(result: SweepRecord) -> Table:
    """The headline scenario comes first, then the others, and the points with no figures last."""
    order = [result.headline_points, result.points, result.sweep]
    points = pd.concat(order).drop_duplicates("point")
    most = _MOST_CELLS // (len(result.manifest["keys"]) + len(point_columns(points)) + 1)
    hint = "Click a header to sort. “Beats luck” is the deflated Sharpe ratio, within the point's scenario."
    if len(points) > most:
        hint += f" There is room for the first {most:,}; sweep.parquet has all {len(points):,}."
    return _point_table("Settings and results", hint, result, points.head(most))


def _point_table(title: str, hint: str, result: SweepRecord, points: pd.DataFrame) -> Table:
    keys, columns = result.manifest["keys"], point_columns(points)
    rows = result.point_rows(points, columns)
    return Table(title, hint, ("Point", *keys, *columns.values()), rows, left=(), wide=True, sortable=True)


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
