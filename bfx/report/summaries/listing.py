"""The runs in a folder."""

from typing import Any

import pandas as pd
from rich.console import Group, RenderableType

from bfx.data.checks.problems import counted
from bfx.report.cells import point_columns, short_cells
from bfx.report.records.sweep import best_first, judged_ratios
from bfx.report.terminal import grid, number, text, warning_lines

_MOST_COLUMNS = 4  # Of settings
_LONGEST = 30  # Characters of a setting. Paths differ at their ends.


def best_runs(runs: pd.DataFrame) -> pd.DataFrame:
    """The best run on each set of data."""
    ranked = runs.assign(judged=judged_ratios(runs)).dropna(subset="judged")
    return best_first(ranked).drop_duplicates("dataset")


def listing_summary(runs: pd.DataFrame) -> RenderableType:
    settings, columns = runs.attrs["settings"], point_columns(runs)
    if runs["dataset"].nunique() > 1:
        settings = ["data", *settings]
    usual = ""
    if len(settings) > _MOST_COLUMNS:
        runs, usual = _folded(runs, settings)
        settings = ["Differs in"]
    noted = ["note"] if runs["note"].ne("").any() else []
    rows = [
        [
            _name(row),
            f"{row['created'].to_pydatetime().astimezone():%Y-%m-%d %H:%M}",
            *(row[key] if usual else _short(row[key]) for key in settings),
            *short_cells(row, columns),
            *(row[key] for key in noted),
        ]
        for row in runs.to_dict("records")
    ]
    headers = ["Run", "Made", *settings, *columns.values(), *(key.title() for key in noted)]
    left = [*range(2 + len(settings)), 2 + len(settings) + len(columns)]
    return Group(
        grid(headers, rows, left),
        *([text(usual, "dim")] if usual else []),
        "",
        *(text(_sentence(row), "bold") for row in best_runs(runs).to_dict("records")),
        *warning_lines(f"{row['run']}: {row['doubts']}" for row in runs.to_dict("records") if row["doubts"]),
        *(text(f"- Skipped: {reason}", "dim") for reason in runs.attrs["skipped"]),
    )


def _folded(runs: pd.DataFrame, keys: list[str]) -> tuple[pd.DataFrame, str]:
    """One column for each run's departures from the commonest settings, and those in a sentence."""
    usual = {key: runs[key].value_counts(dropna=False).index[0] for key in keys}
    departures = [
        "\n".join(
            f"{key}={_short(row[key])}" for key in keys if pd.notna(row[key]) and row[key] != usual[key]
        )
        for row in runs.to_dict("records")
    ]
    listed = ", ".join(f"{key}={_short(value)}" for key, value in usual.items() if pd.notna(value))
    sentence = f"Otherwise, where they apply: {listed or 'the defaults'}."
    return runs.assign(**{"Differs in": departures}), sentence


def _name(run: dict[Any, Any]) -> str:
    best = f" (best of {run['points']:,})" if run["kind"] == "sweep" else ""
    return f"{run['run']}{best}{' (ruined)' if run['ruined'] else ''}"


def _short(value: Any) -> str:
    whole = "-" if pd.isna(value) else str(value)
    return whole if len(whole) <= _LONGEST else "…" + whole[1 - _LONGEST :]


def _sentence(best: dict[Any, Any]) -> str:
    if best["ruined"]:
        return f"Every run on {best['data']} ended in ruin."
    ratio = "an information ratio" if best["long_only"] else "a net Sharpe"
    return (
        f"{counted(best['trials'], 'trial')} on {best['data']}. "
        f"The best run, {best['run']}, has {ratio} of {number(best['judged'])}; allowing for that many "
        f"trials, the confidence that it beats luck is {number(best['deflated_sharpe'], '.0%')}."
    )
