"""Settings that depend on the data: the numbers of bars, the market's rules and the run's rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import pandas as pd

from bfx.data.calendar import Bar
from bfx.data.panel import Panel
from bfx.engine.forecast.timing import Timing
from bfx.engine.trading.china import looks_chinese
from bfx.engine.trading.venue import Rules
from bfx.errors import BfxError
from bfx.pipeline.findings import Findings
from bfx.settings import ForecastSettings, Settings

_Settings = TypeVar("_Settings", bound=Settings)
_EARLIEST, _LATEST = pd.Timestamp("1678-01-01"), pd.Timestamp("2262-01-01")  # What nanoseconds can hold


class _Defaults(NamedTuple):
    horizon: int
    lag: int
    train: int
    refit: int


_DEFAULTS: Mapping[Bar, _Defaults] = {
    "intraday": _Defaults(5, 1, 2016, 504),
    "daily": _Defaults(5, 1, 1008, 126),
    "weekly": _Defaults(1, 1, 208, 26),
    "monthly": _Defaults(1, 0, 60, 12),
}


def suited_to(settings: _Settings, panel: Panel) -> tuple[_Settings, Findings]:
    """The settings with nothing left to the data, and what the user should know of the choice."""
    defaults, findings = _DEFAULTS[panel.bar]._asdict(), Findings()
    if settings.fill == "open":
        defaults["lag"] = 1
        if settings.lag == 0:
            raise BfxError("--fill open with --lag 0 would trade before the close that decides. Use --lag 1.")
        if "open" not in panel:
            raise BfxError("--fill open needs an `open` column. Name it with --column open=HEADER.")
    chosen = {name: value for name, value in defaults.items() if getattr(settings, name) is None}
    if settings.market == "auto":
        bars = panel.priced_members[slice(*requested_rows(settings, panel.dates))].sum(axis=0)
        chosen["market"] = "cn" if looks_chinese(panel.assets, bars) else "generic"
        if chosen["market"] == "cn":
            rules = (
                "stamp duty applies"
                if panel.bar in ("weekly", "monthly")
                else "price limits and stamp duty apply"
            )
            findings = findings.noting(
                f"The tickers are A-shares, so {rules}. --market generic turns that off."
            )
    return replace(settings, **chosen), findings


def timing_of(settings: ForecastSettings) -> Timing:
    assert settings.horizon is not None and settings.lag is not None
    return Timing(settings.horizon, settings.lag, settings.fill == "open")


def rules_of(settings: ForecastSettings) -> Rules:
    return "cn" if settings.market == "cn" else "generic"


def requested_rows(settings: ForecastSettings, dates: pd.DatetimeIndex) -> tuple[int | None, int]:
    """The first row from --start, or None, and the row after --end."""
    first = None if settings.start is None else int(dates.searchsorted(_day("--start", settings.start)))
    stop = len(dates)
    if (end := requested_end(settings)) is not None:
        whole_day = end == end.normalize()
        stop = int((dates.normalize() if whole_day else dates).searchsorted(end, side="right"))
    if (first or 0) >= stop:
        raise BfxError(
            f"No date lies between --start {settings.start} and --end {settings.end}. "
            f"The data runs from {dates[0]:%Y-%m-%d} to {dates[-1]:%Y-%m-%d}."
        )
    return first, stop


def requested_end(settings: ForecastSettings) -> pd.Timestamp | None:
    return None if settings.end is None else _day("--end", settings.end)


def _day(flag: str, value: Any) -> pd.Timestamp:
    try:
        day = pd.to_datetime(str(value), format="ISO8601")
    except ValueError:
        day = None
    if day is None or pd.isna(day):
        raise BfxError(f"{flag} must be a date such as 2020-12-31, not {value!r}.")
    return min(max(day.tz_localize(None), _EARLIEST), _LATEST)
