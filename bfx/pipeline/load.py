"""The first stage: read the data, check it, and settle the defaults that depend on it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from bfx.configuration import recorded_data
from bfx.data.checks import Inspection, inspect
from bfx.data.factors.operators import change, cs_mean
from bfx.data.panel import Bar, Panel
from bfx.data.readers import ReadOptions, join_as_of, read_panel
from bfx.data.synthetic import synthetic_market
from bfx.engine.forecast.timing import Timing, marks
from bfx.engine.trading.china import looks_chinese
from bfx.engine.trading.ledger import Costs
from bfx.engine.trading.venue import Venue
from bfx.errors import BfxError
from bfx.kernels import Array
from bfx.pipeline.journal import Journal
from bfx.settings import DataSettings, Settings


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
_BPS = 1e-4
_Settings = TypeVar("_Settings", bound=Settings)


def describe(panel: Panel) -> dict[str, Any]:
    """The manifest's record of the data."""
    facts = {"name": panel.name, "synthetic": panel.synthetic, "hash": panel.digest(), "bar": panel.bar}
    return facts | {"assets": len(panel.assets), "bars": len(panel.dates)}


def read_options(settings: DataSettings) -> ReadOptions:
    return ReadOptions(
        settings.column or {},
        settings.date_format,
        settings.encoding,
        settings.separator,
        settings.decimal,
        settings.sheet,
        settings.universe,
    )


def side_options(settings: DataSettings) -> ReadOptions:
    """For a run's other files, which need not be saved as the prices were."""
    return ReadOptions(settings.column or {})


def factor_requests(settings: Settings) -> list[Any]:
    listed = settings.factors if isinstance(settings.factors, list | tuple) else [settings.factors]
    split = [item.split(",") if isinstance(item, str) else [item] for item in listed]
    return [
        item.strip() if isinstance(item, str) else item for items in split for item in items if item != ""
    ]


def read_market(settings: Settings, journal: Journal) -> Inspection:
    requests = factor_requests(settings)
    # A user's own code may read any column.
    own_code = any(not isinstance(item, str) or ".py:" in item for item in (*requests, settings.strategy))
    patterns = ["*"] if own_code else requests
    with journal.stage("reading"):
        if settings.data is None:
            panel = synthetic_market().panel
        else:
            panel = read_panel(settings.data, read_options(settings), extra=patterns)
        if settings.factor_data is not None:
            panel = join_as_of(
                panel, settings.factor_data, patterns, settings.factor_delay, side_options(settings)
            )
        market = inspect(panel)
    journal.note(*panel.notes)
    if (earlier := recorded_data(settings)) and earlier.get("hash") != market.panel.digest():
        journal.note("The data differs from that of the run in --config, so results may differ too.")
    return market


def suited_to(settings: _Settings, panel: Panel, journal: Journal) -> _Settings:
    """The settings with nothing left to the data."""
    defaults = _DEFAULTS[panel.bar]._asdict()
    if settings.fill == "open":
        defaults["lag"] = 1
        if settings.lag == 0:
            raise BfxError("--fill open with --lag 0 would trade before the close that decides. Use --lag 1.")
        if "open" not in panel:
            raise BfxError("--fill open needs an `open` column. Name it with --column open=HEADER.")
    chosen = {name: value for name, value in defaults.items() if getattr(settings, name) is None}
    if settings.market == "auto":
        chosen["market"] = "cn" if looks_chinese(panel.assets) else "generic"
        if chosen["market"] == "cn":
            rules = (
                "stamp duty applies"
                if panel.bar in ("weekly", "monthly")
                else "price limits and stamp duty apply"
            )
            journal.note(f"The tickers are A-shares, so {rules}. --market generic turns that off.")
    return replace(settings, **chosen)


def timing_of(settings: Settings) -> Timing:
    assert settings.horizon is not None and settings.lag is not None
    return Timing(settings.horizon, settings.lag, settings.fill == "open")


def costs_of(settings: Settings) -> Costs:
    buy, sell = (settings.cost_bps if own is None else own for own in (settings.buy_bps, settings.sell_bps))
    return Costs(
        buy * _BPS,
        sell * _BPS,
        settings.borrow_bps * _BPS,
        settings.capital,
        settings.impact,
        settings.participation,
        settings.cash_limit,
    )


def venue_of(settings: Settings, market: Inspection, rows: slice) -> Venue:
    return Venue(market.settled, rows, timing_of(settings), "cn" if settings.market == "cn" else "generic")


def requested_rows(settings: Settings, dates: pd.DatetimeIndex) -> tuple[int | None, int]:
    """The first row from --start, or None, and the row after --end."""
    first = None if settings.start is None else int(dates.searchsorted(_day("--start", settings.start)))
    stop = len(dates)
    if settings.end is not None:
        end = _day("--end", settings.end)
        whole_day = end == end.normalize()
        stop = int((dates.normalize() if whole_day else dates).searchsorted(end, side="right"))
    if (first or 0) >= stop:
        raise BfxError(
            f"No date lies between --start {settings.start} and --end {settings.end}. "
            f"The data runs from {dates[0]:%Y-%m-%d} to {dates[-1]:%Y-%m-%d}."
        )
    return first, stop


def benchmark_returns(settings: Settings, market: Inspection, rows: slice, journal: Journal) -> Array:
    """(date,) the return of --benchmark, or else of equal weights in the previous bar's members."""
    dates = market.panel.dates
    if settings.benchmark is None:
        with np.errstate(all="ignore"):
            moves = change(marks(market.settled).astype(np.float32))
        moves[1:][~market.panel.members[:-1]] = np.nan
        returns = cs_mean(moves)[rows, 0]
    else:
        source = settings.benchmark
        index = read_panel(
            source.rename("close").to_frame() if isinstance(source, pd.Series) else source, extra=()
        )
        if len(index.assets) > 1:
            raise BfxError(f"--benchmark needs one series, and {index.name} has {len(index.assets)}.")
        level = pd.Series(index.close[:, 0], index.dates).dropna().reindex(dates, method="ffill")
        returns = change(level.where(dates <= index.dates[-1]).to_numpy())[rows]
        if np.isnan(returns).all():
            raise BfxError(f"The benchmark {index.name} does not cover any date of the run.")
        if gaps := int(np.isnan(returns[1:]).sum()):
            journal.note(
                f"The benchmark lacks {gaps:,} of the run's bars; they are left out of beta and alpha."
            )
    returns[0] = 0.0  # The run starts at this close.
    return np.asarray(returns)


def _day(flag: str, value: Any) -> pd.Timestamp:
    try:
        day = pd.to_datetime(str(value), format="ISO8601")
    except ValueError:
        day = None
    if day is None or pd.isna(day):
        raise BfxError(f"{flag} must be a date such as 2020-12-31, not {value!r}.")
    return day.tz_localize(None)
