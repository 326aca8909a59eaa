"""A-share rules: daily price limits, stamp duty and board lots. Sources: docs/china.md."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from bfx.data.panel import Panel
from bfx.data.tickers import mainland_ticker
from bfx.errors import BfxError
from bfx.kernels import Array, kernel, read_only


class _Regime(NamedTuple):
    """A board's rules from a date on. Limits are fractions of the previous close; NaN is no limit."""

    since: str
    limit: float
    st_limit: float
    free_days: int  # Trading days without a limit, counting the listing day.
    capped_debut: bool = False  # The listing day may close no more than 44% over the issue price.


_BEFORE_REGISTRATION = (
    _Regime("1990-01-01", np.nan, np.nan, 1),
    _Regime("1996-12-16", 0.10, 0.05, 1),
    _Regime("2014-01-01", 0.10, 0.05, 1, capped_debut=True),
)
_REGIMES: Mapping[str, tuple[_Regime, ...]] = {
    "main": (
        *_BEFORE_REGISTRATION,
        _Regime("2023-04-10", 0.10, 0.05, 5),
        _Regime("2026-07-06", 0.10, 0.10, 5),
    ),
    "ChiNext": (*_BEFORE_REGISTRATION, _Regime("2020-08-24", 0.20, 0.20, 5)),
    "STAR": (_Regime("2019-07-22", 0.20, 0.20, 5),),
    "Beijing": (_Regime("1990-01-01", np.nan, np.nan, 1), _Regime("2021-11-15", 0.30, 0.30, 1)),
}
_PREFIXES: Mapping[str, tuple[str, ...]] = {
    "main": ("600", "601", "603", "605", "000", "001", "002", "003"),
    "ChiNext": ("300", "301", "302"),
    "STAR": ("688", "689"),
    "Beijing": ("43", "83", "87", "88", "920"),
}

# From this date: the rate on purchases, the rate on sales.
_STAMP_DUTY = (
    ("1991-10-10", 0.003, 0.003),
    ("1997-05-12", 0.005, 0.005),
    ("1998-06-12", 0.004, 0.004),
    ("2001-11-16", 0.002, 0.002),
    ("2005-01-24", 0.001, 0.001),
    ("2007-05-30", 0.003, 0.003),
    ("2008-04-24", 0.001, 0.001),
    ("2008-09-19", 0.0, 0.001),
    ("2023-08-28", 0.0, 0.0005),
)

_TICK = 0.01
# Adjusted prices hide the rounding of a limit to the tick. With a high or low to confirm it, a move may
# fall short by half a tick of a 2-yuan share. Without, by half a tick of a 4-yuan share: further out,
# most closes are near misses.
_CONFIRMED_SLACK, _UNCONFIRMED_SLACK = 0.0025, 0.00125
_OVERSHOOT = 0.01  # A move this far past the limit shows that none applied, as on a relisting day.
_MOST_BEYOND = 0.2
_SAME_PRICE = 3e-6  # Above float32 rounding, below one tick of a 3,000-yuan share.


def looks_chinese(assets: Iterable[str], bars: Array | None = None) -> bool:
    """Whether the tickers are A-shares, each counted by its number of `bars` if those are given.

    Bare digits are weak evidence, so nine in ten of them must fit.

    >>> looks_chinese(["600000.SH", "sz.000001"]), looks_chinese(["005930", "000660", "035420"])
    (True, False)
    """
    tickers = [mainland_ticker(asset) for asset in assets]
    weights = np.ones(len(tickers)) if bars is None else bars
    # Bombay's exchange is also "BSE", and its codes have six digits too.
    named = [exchange not in ("", "BSE") for _, exchange in tickers]
    if 2 * weights[named].sum() > weights.sum():
        return True
    fits = np.array([_listed_board(code) is not None for code, _ in tickers], bool) & (weights > 0)
    fitting = [code for (code, _), fit in zip(tickers, fits, strict=True) if fit]
    # Korea's oldest companies share Shenzhen's prefixes, but their ordinary shares all end in 0.
    korean = len(fitting) >= 3 and all(code[0] == code[-1] == "0" for code in fitting)
    return bool(fitting) and bool(weights[fits].sum() >= 0.9 * weights.sum()) and not korean


def board_lot(asset: str) -> tuple[int, int]:
    """The least shares in a purchase, and the step above that.

    >>> board_lot("SH600000"), board_lot("688981.SH"), board_lot("BJ920002")
    ((100, 100), (200, 1), (100, 1))
    """
    return {"STAR": (200, 1), "Beijing": (100, 1)}.get(_board(asset), (100, 100))


def stamp_duty(dates: pd.DatetimeIndex) -> tuple[Array, Array]:
    """The duty on purchases and on sales, each (date,), as fractions of the value traded."""
    rates = np.array([row[1:] for row in _STAMP_DUTY])[_in_force([row[0] for row in _STAMP_DUTY], dates)]
    return rates[:, 0].copy(), rates[:, 1].copy()


def stated_limit_blocks(panel: Panel, at_open: bool) -> tuple[Array, Array]:
    """(cannot_buy, cannot_sell), bool (date, asset), by the columns `limit_up` and `limit_down` alone."""
    unblocked = np.zeros(panel.shape, np.bool_), np.zeros(panel.shape, np.bool_)
    return _with_stated(panel, at_open, *unblocked)


def price_limit_blocks(panel: Panel, at_open: bool) -> tuple[Array, Array]:
    """(cannot_buy, cannot_sell), bool (date, asset): the fill price stands at the upper or lower limit.

    Row t uses the whole of bar t, so it is for the ledger and never for a decision. The data's own limit
    columns decide each cell that they fill, and the boards' rules decide the rest.
    """
    if panel.bar in ("weekly", "monthly"):
        return stated_limit_blocks(panel, at_open)
    days = pd.factorize(panel.dates.normalize())[0]
    boards = np.array([list(_REGIMES).index(_board(asset)) for asset in panel.assets], np.int64)
    rules = np.stack([_rules_by_date(regimes, panel.dates) for regimes in _REGIMES.values()], axis=1)
    blocks = _board_blocks(
        _column(panel, "open" if at_open else "close", np.float64, required=True),
        _column(panel, "close", np.float64),
        _column(panel, "high", np.float32),
        _column(panel, "low", np.float32),
        _column(panel, "raw_close", np.float32),
        _column(panel, "is_st", np.bool_),
        days,
        boards,
        rules,
        panel.bar == "daily",
    )
    return _with_stated(panel, at_open, *blocks)


def _listed_board(code: str) -> str | None:
    return next((board for board, prefixes in _PREFIXES.items() if code.startswith(prefixes)), None)


def _board(asset: str) -> str:
    return _listed_board(mainland_ticker(asset)[0]) or "main"


def _in_force(starts: list[str], dates: pd.DatetimeIndex) -> Array:
    """For each date, the position of the latest start. Earlier dates take the first."""
    found = np.searchsorted(np.array(starts, "datetime64[D]"), dates.to_numpy("datetime64[D]"), "right")
    return np.maximum(found - 1, 0)


def _rules_by_date(regimes: tuple[_Regime, ...], dates: pd.DatetimeIndex) -> Array:
    table = np.array([regime[1:] for regime in regimes], np.float64)
    return table[_in_force([regime.since for regime in regimes], dates)]


def _column(panel: Panel, name: str, dtype: type, required: bool = False) -> Array:
    """A column, or no rows if it is absent."""
    return read_only(panel[name] if required or name in panel else np.empty((0, 0)), dtype)


def _with_stated(panel: Panel, at_open: bool, cannot_buy: Array, cannot_sell: Array) -> tuple[Array, Array]:
    for name, side, blocked in (("limit_up", 1, cannot_buy), ("limit_down", -1, cannot_sell)):
        if name not in panel:
            continue
        price, limit = panel["open" if at_open else "close"], panel[name]
        stated = np.isfinite(limit)
        if not np.any(stated & (limit != 0) & (limit != 1)):  # Flags in place of prices.
            np.copyto(blocked, limit == 1, where=stated)
        else:
            limit = _on_adjusted_scale(panel, name, side)
            np.copyto(blocked, (side * (price - limit) >= -_SAME_PRICE * limit) & (limit > 0), where=stated)
    return cannot_buy, cannot_sell


def _on_adjusted_scale(panel: Panel, name: str, side: int) -> Array:
    """Beside a `raw_close`, limits may be quoted or adjusted: they are whichever lies nearer the close."""
    limit = np.where(panel[name] > 0, panel[name], np.float32("nan"))
    both = np.isfinite(limit * panel.close)
    if not both.any():
        return limit
    candidates = [limit, limit * panel.close / panel["raw_close"]] if "raw_close" in panel else [limit]

    def misfit(own: Array) -> tuple[float, float]:
        ratios = panel.close[both] / own[both]
        return float(np.mean(side * (ratios - 1) > _OVERSHOOT)), np.nan_to_num(np.abs(np.log(ratios))).mean()

    limit = min(candidates, key=lambda own: (misfit(own)[0] > _MOST_BEYOND, misfit(own)[1]))
    if (beyond := misfit(limit)[0]) > _MOST_BEYOND:
        raise BfxError(
            f"{beyond:.0%} of closes lie beyond {name}, so the two are on different scales. "
            f"Name the quoted price with --column raw_close=HEADER, or drop them with --column {name}=."
        )
    return np.asarray(limit)


@kernel
def _is_quoted(price: float) -> bool:
    return bool(abs(price - np.rint(price / _TICK) * _TICK) <= _SAME_PRICE * price)


@kernel
def _at_limit(price: float, previous: float, limit: float, extreme: float, to_quote: float) -> bool:
    """`limit` is signed, `extreme` is the bar's high or low, and `to_quote` undoes the adjustment.

    The last two are NaN where unknown.
    """
    side = 1.0 if limit > 0 else -1.0
    if side * (extreme - price) > _SAME_PRICE * price:
        return False
    # Yahoo's close is adjusted for splits, which shows in prices that are not whole ticks.
    if _is_quoted(price * to_quote) and _is_quoted(previous * to_quote):
        # Exchanges round half up, and 1e-6 keeps a half from falling just short in binary.
        ticks = np.floor(np.rint(previous * to_quote / _TICK) * (1 + limit) + 0.5 + 1e-6)
        return bool(0 <= side * (np.rint(price * to_quote / _TICK) - ticks) <= 1 + _OVERSHOOT * ticks)
    slack = _UNCONFIRMED_SLACK if np.isnan(extreme) else _CONFIRMED_SLACK
    return -slack <= side * (price / previous - 1 - limit) <= _OVERSHOOT


@kernel
def _board_blocks(
    fill: Array,
    close: Array,
    high: Array,
    low: Array,
    raw_close: Array,
    is_st: Array,
    days: Array,
    boards: Array,
    rules: Array,
    daily: bool,
) -> tuple[Array, Array]:
    """`rules` is (date, board, the numbers of a _Regime), and `days` counts trading days."""
    dates, assets = close.shape
    cannot_buy, cannot_sell = np.zeros((dates, assets), np.bool_), np.zeros((dates, assets), np.bool_)
    latest, previous = np.full(assets, np.nan), np.full(assets, np.nan)
    limited_from = np.full(assets, -1)
    has_range = np.zeros(assets, np.bool_)  # Some files copy the close into high and low.
    for t in range(dates):
        if t and days[t] != days[t - 1]:
            previous[:] = latest
        for i in range(assets):
            if np.isnan(close[t, i]):
                continue
            latest[i], price, board = close[t, i], fill[t, i], boards[i]
            top = np.float64(high[t, i]) if len(high) else np.nan
            bottom = np.float64(low[t, i]) if len(low) else np.nan
            has_range[i] |= top > bottom
            if limited_from[i] < 0:
                # A name that is there from the first date is taken to be long listed.
                limited_from[i] = days[t] + int(rules[t, board, 2]) if days[t] else 0
                # The issue price is not in the data, but capped debuts stick at the cap: the day's high.
                if daily and t and rules[t, board, 3] and has_range[i]:
                    cannot_buy[t, i] = top - price <= _SAME_PRICE * price
            limit, st_limit = rules[t, board, 0], rules[t, board, 1]
            move = price - previous[i]
            if days[t] < limited_from[i] or not abs(move) > 0.5 * st_limit * previous[i]:
                continue
            side, extreme = (1.0, top) if move > 0 else (-1.0, bottom)
            to_quote = raw_close[t, i] / close[t, i] if len(raw_close) else np.nan
            if len(is_st) and is_st[t, i]:
                limit = st_limit
            elif not len(is_st) and daily and has_range[i] and top == bottom:
                # A whole day at one price is a limit, so near 5% the name was under special treatment.
                limit = st_limit if abs(move) < (st_limit + _OVERSHOOT) * previous[i] else limit
            blocked = _at_limit(price, previous[i], side * limit, extreme, to_quote)
            cannot_buy[t, i], cannot_sell[t, i] = blocked and move > 0, blocked and move < 0
    return cannot_buy, cannot_sell
