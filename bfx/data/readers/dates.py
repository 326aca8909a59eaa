"""Dates on the local clock, read by pandas. An ambiguous order is refused, never guessed."""

import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bfx.data.readers.cells import Cells, as_array, as_text, coded
from bfx.errors import BfxError
from bfx.kernels import Array

_WORDED = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y", "%Y %m", "%b %Y")
_NUMBERED: tuple[tuple[float, float, dict[str, Any]], ...] = (  # By the size of the number
    (1e4, 1e5, {"unit": "D", "origin": "1899-12-30"}),
    (17e4, 22e4, {"format": "%Y%m"}),
    (17e6, 22e6, {"format": "%Y%m%d"}),
    (19e10, 21e10, {"format": "%Y%m%d%H%M"}),
    (19e12, 21e12, {"format": "%Y%m%d%H%M%S"}),
    (19e15, 21e15, {"format": "%Y%m%d%H%M%S%f"}),
    *((1e8 * 1000**k, 7e9 * 1000**k, {"unit": unit}) for k, unit in enumerate(("s", "ms", "us", "ns"))),
)
_ORDERS = ("%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d")
_PLAINER = {  # To the words of a format: no weekday or ordinal, months in three letters, spaces between
    r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(\d)(st|nd|rd|th)|([a-z]{3})[a-z]*": r"\2 \4 ",
    r"[-/.,\s年月日]+|(\d{4})m": r"\1 ",
}
_NO_DATE = np.datetime64("NaT", "us")


def parse_dates(labels: Cells, date_format: str | None) -> tuple[Array, Array]:
    """datetime64[ns] for each label, NaT where it is no date, and its clock's offset from UTC, or NaT."""
    if pa.types.is_timestamp(labels.type) or pa.types.is_date(labels.type):
        zoned = getattr(labels.type, "tz", None)
        clocks = (pc.local_timestamp(labels) if zoned else labels, labels)
        local, utc = (as_array(clock.cast(pa.timestamp("us"), safe=False)) for clock in clocks)
        offsets = local - (utc if zoned else _NO_DATE)
    else:
        parts = pc.extract_regex(pc.utf8_lower(as_text(labels)), r"(?s)^(?P<day>.*?)[ t,]*(?P<at>\d\d?:.*|)$")
        (on_day, days), (at_time, times) = map(coded, parts.flatten())
        elapsed, offsets = np.array([_clock(time) for time in times.to_pylist()], "m8[us]")[at_time].T
        local = _days(days, date_format)[on_day] + elapsed
    # If one day's bars carry different offsets, only UTC keeps their order.
    timed = (local > local.astype("M8[D]")) & ~np.isnat(offsets)
    if timed.any() and pd.Series(offsets[timed]).groupby(local[timed].astype("M8[D]")).nunique().max() > 1:
        local, offsets = np.where(np.isnat(offsets), local, local - offsets), offsets - offsets
    plausible = (local >= np.datetime64("1700")) & (local <= np.datetime64("2200"))
    return np.where(plausible, local, _NO_DATE).astype("M8[ns]"), offsets


def week_ends(cells: Cells) -> Cells:
    """A year and a week, 2020-05, as that year's fifth Friday, or its last day if it has too few."""
    weeks = pd.Series(as_text(cells).to_pylist(), dtype=str).str.extract(r"^(\d{4})\D?(\d\d?)$")
    first, last = (pd.to_datetime(weeks[0] + day, format="%Y%m%d") for day in ("0101", "1231"))
    fridays = first + pd.to_timedelta((4 - first.dt.day_of_week) % 7 + 7 * (weeks[1].astype(float) - 1), "D")
    return pa.array(fridays.clip(upper=last))


def _clock(text: str) -> tuple[Any, Any]:
    """The time since midnight, and the offset from UTC."""
    try:  # dateutil reads GMT+8 as eight hours behind.
        stamp = pd.Timestamp("2000-01-01 " + re.sub("(utc|gmt)(?=[-+])", "", text).upper())
    except (ValueError, OverflowError):
        return None, None
    return stamp.tz_localize(None) - pd.Timestamp("2000-01-01"), stamp.utcoffset()


def _days(spellings: Cells, date_format: str | None) -> Array:
    text = as_array(spellings)
    if date_format is not None:
        try:  # The clock is already read, so the format is needed only up to it.
            days = _read(text, format=re.split(r"[ T,]+%[HI]:", date_format)[0])
        except (ValueError, re.error) as error:
            raise BfxError(f"--date-format {date_format!r} is no format such as %d/%m/%Y: {error}") from None
        if not np.isnat(days).all():  # Else the flag is meant for another of the run's files.
            return days
    for pattern, plainer in _PLAINER.items():
        spellings = pc.utf8_trim_whitespace(pc.replace_substring_regex(spellings, pattern, plainer))
    words, numbers = as_array(spellings), pd.to_numeric(text, errors="coerce")
    days, digits = np.full(len(text), _NO_DATE), np.array([day.removesuffix(".0") for day in text], object)
    for least, most, how in _NUMBERED:
        if (rows := np.isnat(days) & (numbers >= least) & (numbers < most)).any():
            days[rows] = _read((numbers if "unit" in how else digits)[rows], **how)
    lettered = as_array(pc.utf8_is_lower(spellings))
    for form in _WORDED:
        if (rows := np.isnat(days) & (words != "") & (lettered == ("%b" in form))).any():
            days[rows] = _read(words[rows], format=form)
    if date_format is None and (rows := np.isnat(days) & (words != "")).any():
        days[rows] = _in_one_order(text[rows], words[rows])
    return days


def _read(values: Array, **how: Any) -> Array:
    """A month stands for its last day, and a year of two digits is never after next year."""
    values = np.where(np.isin(values, ["now", "today"]), "", values) if "format" in how else values
    days, form = pd.to_datetime(values, errors="coerce", **how), how.get("format", "%d")
    if "%y" in form:
        days = days.where(days.year <= pd.Timestamp.now().year + 1, days - pd.DateOffset(years=100))
    days = days if "%d" in form or "%j" in form else days + pd.offsets.MonthEnd(0)
    return np.array(days.round("s") if how.get("unit") == "D" else days, "M8[us]")


def _in_one_order(text: Array, words: Array) -> Array:
    """Read dates like 01/02/2020 in the one order that fits them all."""
    dmy, mdy, short_dmy, short_mdy, ymd = (_read(words, format=order) for order in _ORDERS)
    readings = np.array([np.fmax(dmy, short_dmy), np.fmax(mdy, short_mdy), ymd])
    misses = np.isnat(readings).sum(axis=1)
    chosen: Array = readings[best := misses.argmin()]
    for order, days in enumerate(readings):
        rivals = ~np.isnat(days) & (np.isnat(chosen) | ((days != chosen) & (misses[order] == misses[best])))
        for at in np.flatnonzero(rivals)[:1]:
            forms = _ORDERS[2:] if len(words[at].split()[-1]) == 2 else _ORDERS
            mark = re.findall(r"\D", text[at])[0]
            flag, other = (f"--date-format '{forms[own].replace(' ', mark)}'" for own in (best, order))
            if np.isnat(chosen[at]):
                raise BfxError(
                    f"The dates mix day and month order, as in {text[at]} and {text[np.isnat(days)][0]}. A "
                    f"spreadsheet may have swapped some: export them again, or pass {flag} to set some aside."
                )
            both = " or ".join(f"{day.item():%d %B %Y}" for day in (chosen[at], days[at]))
            raise BfxError(f"The date {text[at]} is ambiguous: it could be {both}. Pass {flag} or {other}.")
    return chosen
