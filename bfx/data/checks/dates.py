"""Dates that are not bars of the market: stray ones, repeated ones, and a last one that is not finished."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bfx.data.calendar import SHORTEST_STEP, in_days
from bfx.data.checks.problems import combine, counted, problem_rows
from bfx.data.panel import Panel
from bfx.kernels import Array, kernel

PARTIAL_BAR, SHORT_BAR, REPEATED_DATE = "partial last bar", "short last bar", "repeated date"

# What a zero or an empty cell becomes in Unix time and in spreadsheets.
_PLACEHOLDERS = np.array(["1899-12-30", "1899-12-31", "1900-01-01", "1970-01-01"], "datetime64[D]")
_THIN_DATES_IN_A_ROW = 3  # Any more, and the market itself has shrunk.
_BAR_DAYS = {"intraday": -1, "daily": 0, "weekly": 8, "monthly": 35}  # Thin dates may fill a long bar.
_WHOLE_BAR = 0.7  # Of the previous bar's names
_ENOUGH_NAMES = 5
_REPEATS_IN_A_ROW = 10
_STRAY, _REPEATED = 1, 2


def drop_false_dates(panel: Panel, trust_last: bool = False) -> tuple[Panel, pd.DataFrame]:
    """The panel without such dates, each judged on itself and earlier ones."""
    priced = np.isfinite(panel.close)
    counts, days = priced.sum(axis=1), panel.dates.to_numpy("datetime64[D]")
    # A delisting return may rightly stand alone on its date.
    needed = np.isfinite(panel["delisting_return"]).any(axis=1) if "delisting_return" in panel else False
    verdicts = _judge(
        panel.close,
        counts,
        days.astype(np.int64),
        np.isin(days, _PLACEHOLDERS),
        np.full(len(days), needed),
        _BAR_DAYS[panel.bar],
    )
    kept = verdicts == 0
    if not kept.any():
        return panel, combine([])
    repeated = panel.dates[verdicts == _REPEATED]
    found = [
        _stray_rows(panel, priced, verdicts == _STRAY),
        problem_rows(repeated, "", REPEATED_DATE, "set aside", ["the closes repeat"] * len(repeated)),
    ]
    if kept[-1] and kept.sum() > 2 and not trust_last:
        problem, detail = _unfinished(panel, priced, np.flatnonzero(kept)[-2])
        if problem:
            kept[-1] = False
            found.append(problem_rows(panel.dates[-1:], "", problem, "set aside", [detail]))
    if kept.all():
        return panel, combine([])
    columns = {name: values[kept] for name, values in panel.columns.items()}
    return replace(panel, dates=panel.dates[kept], columns=columns), combine(found)


def _unfinished(panel: Panel, priced: Array, before: int) -> tuple[str, str]:
    """The problem of the last date and its detail, or empty text."""
    now, usual = int(priced[-1].sum()), int(priced[before].sum())
    if "delisting_return" in panel:
        usual -= int(np.isfinite(panel["delisting_return"][before:]).any(axis=0).sum())
    if usual >= 2 * _ENOUGH_NAMES and now < _WHOLE_BAR * usual:
        return PARTIAL_BAR, f"{counted(now, 'asset')} had a price, and {usual:,} on the bar before"
    step = np.diff(in_days(panel.dates[[before, -1]]))[0]
    # Another exchange's month may end a day later.
    if step < SHORTEST_STEP[panel.bar] and 2 * np.sum(priced[-1] & priced[before]) >= now:
        return SHORT_BAR, f"{step:.2g} days are too few for a {panel.bar} bar"
    return "", ""


def _stray_rows(panel: Panel, priced: Array, stray: Array) -> pd.DataFrame:
    dates, priced = panel.dates[stray], priced[stray]
    counts, weekdays = priced.sum(axis=1), dates.day_name().tolist()
    # The extra column lists a date that has no price at all.
    rows, positions = np.nonzero(np.column_stack([priced, counts == 0]))
    details = (f"a {weekdays[t]} on which {counted(counts[t], 'asset')} had a price" for t in rows.tolist())
    assets = np.append(panel.assets.to_numpy(object), "")[positions]
    return problem_rows(dates[rows], assets, "stray date", "set aside", details)


@kernel
def _judge(close: Array, counts: Array, days: Array, placeholder: Array, needed: Array, span: int) -> Array:
    """(date,) 0, _STRAY or _REPEATED. `span` is the days that a long bar covers, and negative intraday."""
    verdicts, recent = np.zeros(len(counts), np.int8), np.zeros(5, np.int64)
    last, kept, thin, repeats, lively = -1, 0, 0, 0, 0
    for t in range(len(counts)):
        usual, since = (counts[last], days[t] - days[last]) if kept else (0, 1 << 40)
        compared = moved = 0
        for i in range(close.shape[1] if kept and span >= 0 else 0):
            change = abs(close[t, i] / close[last, i] - 1)
            compared, moved = compared + (change >= 0), moved + (change > 1e-9)
        brief = thin < _THIN_DATES_IN_A_ROW or since <= span
        off_day = (days[t] + 3) % 7 >= 5 and span <= 0 and since <= 366 and 2 * counts[t] < recent.max()
        if since > 366:
            stray = placeholder[t] or (brief and usual >= max(3, 3 * counts[t]))
        elif span > 0:
            stray = brief and usual >= 10 and 10 * counts[t] <= usual
        else:
            stray = span == 0 and brief and usual >= 20 and counts[t] <= max(1, usual // 50)
        still = compared >= _ENOUGH_NAMES and 20 * moved <= compared
        if (stray or off_day) and not needed[t]:
            verdicts[t], thin = _STRAY, thin + (not off_day)
        elif still and lively >= 3 and repeats < _REPEATS_IN_A_ROW and not needed[t]:
            verdicts[t], repeats = _REPEATED, repeats + 1
        else:
            recent[kept % 5], lively = counts[t], lively + 1 if 2 * moved > compared else 0
            last, kept, thin, repeats = t, kept + 1, 0, 0
    return verdicts
