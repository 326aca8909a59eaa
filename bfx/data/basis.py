"""What prices, volume and amount show about each other: their units, and what has been adjusted."""

import numpy as np
import pandas as pd

from bfx.data.calendar import weekdays_between
from bfx.data.factors.operators import fill_forward
from bfx.kernels import Array

Columns = dict[str, Array]

ROUNDING, REAL_ADJUSTMENT = 1e-4, 1e-3  # Two copies of one price may be rounded apart.
SHARE_CHANGE = np.log(1.19)  # A step this large in an adjustment is more than a dividend.
_CLEAR_SPLIT = np.log(1.45)  # And this large, it shows in volume.
_GONE_FOR_GOOD = 12  # Bars without a row after a close of zero
_VOLUME_NOISE = 0.3  # How much a month's log volume differs from the month before's

# The power of ten in amount / (volume x price) -> what volume and amount are short by. -1 is Tushare's.
_UNITS = {-1: (100, 1000), 2: (100, 1), 3: (1000, 1)} | {-power: (1, 10**power) for power in range(2, 8)}
FACTOR_KINDS = {
    "multiplies": "multiplies the prices",
    "divides": "divides the prices",
    "event": "states each event alone",
    "applied": "is already in the prices",
}
_WIDEST_LIMITS = {"60": 0.1, "00": 0.1, "30": 0.2, "68": 0.2}  # By the start of an A-share's code


def before(values: Array) -> Array:
    """The last value above each row."""
    return np.vstack([np.full((1, values.shape[1]), np.nan), fill_forward(values)[:-1]])


def is_split(log_steps: Array) -> Array:
    """Whether a step is within 1% of a ratio that companies choose, such as 3 for 2 or 13 for 10."""
    ratios = np.exp(np.abs(log_steps))
    nearest = np.where(ratios < 1.3, np.round(ratios * 20) / 20, np.round(ratios, 1))
    nearest = np.where(ratios < 3, nearest, np.round(ratios))
    return np.asarray((np.abs(log_steps) > SHARE_CHANGE) & (np.abs(ratios / nearest - 1) < 0.01))


def after_missing_rows(
    steps: Array, quoted: Array, dates: pd.DatetimeIndex, of_returns: bool = False, halts: bool = False
) -> Array:
    """Flat positions where a step in a chain's adjustment may be the move of a row that the source lacks.

    A date that no asset has shows in most assets' steps or, among too few assets for that, in a skipped
    weekday. Returns may span longer bars, in which most assets pay a dividend, so they need both signs.
    With `halts`, one asset's missing rows are days without trading.
    """
    gaps = np.abs(steps - 1)
    compared, differing = (gaps >= 0).sum(axis=1), (gaps > REAL_ADJUSTMENT).sum(axis=1)
    weekdays = np.r_[0, weekdays_between(dates[:-1], dates[1:])]
    skipped, most = weekdays > 1.5 * max(np.median(weekdays), 1), (compared >= 3) & (2 * differing > compared)
    rows, assets = np.nonzero(gaps > (REAL_ADJUSTMENT if of_returns else ROUNDING))
    holes = (skipped & (compared < 3) & (not of_returns))[rows]
    holes |= np.isnan(quoted[rows - 1, assets]) & (not halts)
    holes &= ~is_split(np.log(steps[rows, assets]))
    holes |= (most & skipped if of_returns else most)[rows]
    return np.asarray(rows[holes] * quoted.shape[1] + assets[holes])


def missing_units(columns: Columns) -> tuple[float, float]:
    """What to multiply volume and amount by, where their ratio is a power of ten off the quoted price."""
    some = _sampled(columns)
    some = some if "raw_close" not in some else _without_range(some) | {"close": some["raw_close"]}
    ratios = _finite(np.log10(_average_price(some) / some["close"]))
    power = round(float(np.median(ratios))) if len(ratios) else 0
    return _UNITS[power] if power in _UNITS and share_off_quote(some, 10.0**-power) < 0.2 else (1, 1)


def share_off_quote(columns: Columns, unit: float = 1.0) -> float:
    """The share of bars whose average price, amount / volume, lies outside their range. NaN if unknown."""
    some = _sampled(columns)
    price, close = _average_price(some) * unit, some["close"]
    off = (price < 0.99 * some.get("low", 0.9 * close)) | (price > 1.01 * some.get("high", 1.1 * close))
    return float(off.sum() / np.sum(price * close > 0))


def quoted_under(columns: Columns, factor: Array) -> Array | None:
    """The quoted close, if the average price shows that the close has already been multiplied by `factor`."""
    if "amount" not in columns:
        return None
    factor, ratio = fill_forward(factor), columns["close"] / _average_price(columns)
    scales = [np.ones(1), factor, factor / factor[-1]]  # None, backward (hfq) and forward (qfq)
    known = ratio * factor > 0
    misses = [np.minimum(np.abs(np.log(ratio / scale)), 0.1).sum(where=known) for scale in scales]
    best = int(np.argmin(misses))
    return columns["close"] / scales[best] if misses[best] < 0.8 * misses[0] else None


def factor_scale(columns: Columns, factor: Array, kind: str, daily: bool) -> tuple[Array, str]:
    """What to multiply prices by, and how the factor was read: a key of `FACTOR_KINDS`.

    `kind` stands unless another leaves far smaller moves on the days of splits, and fits dividends too.
    """
    quoted, running = columns["close"], fill_forward(factor)
    # A halted name repeats its last quote, and meets a new factor only when it trades again.
    waiting = (columns["volume"] == 0) & (quoted == before(quoted)) if "volume" in columns else False
    unknown = waiting | np.isnan(quoted)

    def scale(kind: str) -> Array:
        if kind == "event":
            values = np.exp(-np.log(np.nan_to_num(factor, nan=1.0)).cumsum(axis=0))
        else:
            values = running ** {"multiplies": 1, "divides": -1, "applied": 0}[kind]
        return fill_forward(np.where(unknown, np.nan, values))

    steps = np.abs(np.diff(np.log(stated := scale("multiplies")), axis=0))
    if not daily or not (splits := steps > SHARE_CHANGE).any():
        return stated if kind == "multiplies" else scale(kind), kind
    moves = {own: np.abs(np.diff(np.log(fill_forward(quoted * scale(own))), axis=0)) for own in FACTOR_KINDS}
    for row, asset in np.argwhere(splits):  # A factor may be a few days out of step with its prices.
        if (near := np.fmax.reduce(moves["applied"][max(row - 3, 0) : row + 4, asset])) > SHARE_CHANGE:
            moves["applied"][row, asset] = near
    misses = {own: np.nansum(move[splits]) for own, move in moves.items()}
    best = min(misses, key=lambda own: round(misses[own], 9))
    # Capped, so that one faulty factor cannot outvote the dividends of every other name.
    capped = {own: np.nansum(np.minimum(moves[own][steps > 0.005], 0.1) ** 2) for own in (best, kind)}
    kind = best if 3 * misses[best] < misses[kind] and capped[best] < capped[kind] else kind
    return scale(kind), kind


def split_scale(scale: Array, complete: bool) -> Array:
    """The part of a backward adjustment that splits made. Unless `complete`, splits may follow the data."""
    steps = np.nan_to_num(np.log(scale / before(scale)))
    steps[np.abs(steps) < SHARE_CHANGE] = 0
    last = np.log(fill_forward(scale)[-1])
    later = np.where((np.abs(last) > _CLEAR_SPLIT) & (not complete), last, 0)
    return np.asarray(np.exp(steps.cumsum(axis=0) - steps.sum(axis=0) + later))


def volume_is_divided(volume: Array, scale: Array, log_odds: float) -> bool:
    """Whether volume was divided by the prices' `scale`. Shares as traded jump at a split; these do not."""
    steps = np.log(scale / before(scale))
    for row, asset in np.argwhere(np.abs(steps) > _CLEAR_SPLIT)[:2000]:
        old = _finite(np.log(volume[max(row - 20, 0) : row, asset]))
        new = _finite(np.log(volume[row : row + 20, asset]))
        if len(old) and len(new) and is_split(step := steps[row, asset]):
            log_odds += np.clip(step * (step / 2 - np.median(new) + np.median(old)) / _VOLUME_NOISE**2, -4, 4)
    return bool(log_odds > 0)


def qlib_divides(volume: Array, factor: Array) -> bool:
    """Qlib's collector divides volume by the factor. Other dumps keep share counts, which are whole."""
    exact = (volume > 0) & (volume < 2**23) & (factor > 0)  # Every larger float32 is whole.
    counts, lots = volume[exact], volume[exact] * factor[exact] / 100
    round_lots = np.isclose(lots, lots.round(), rtol=3e-7, atol=0)
    as_traded = len(counts) > 0 and np.mean(counts % 1 == 0) > 0.95 > np.mean(round_lots)
    return volume_is_divided(volume, factor, -2 if as_traded else 2)


def is_additive(columns: Columns, adjusted: Array | None) -> bool:
    """Dividends added to a price, or taken off it, shrink or swell its weekly moves against the quoted ones.

    Compares `adjusted` with the close or, without it, the day's prices with amount / volume.
    """
    some = _sampled(columns if adjusted is None else {"close": columns["close"], "adjusted": adjusted})
    typical = (some["close"] + some.get("high", some["close"]) + some.get("low", some["close"])) / 3
    pair = (typical, _average_price(some)) if adjusted is None else (some["adjusted"], typical)
    own, quoted = (np.diff(np.log(prices[::5]), axis=0) for prices in pair)
    # Noise seems to swell whichever series picks the large moves, so both picks must agree.
    shrunk = [(1 - own / quoted)[np.abs(quoted) > 0.04], (quoted / own - 1)[np.abs(own) > 0.04]]
    shrunk = [_finite(gaps) for gaps in shrunk]
    return any(
        all(np.sum(side * gaps > 0.03) > len(gaps) / 2 + 2 * np.sqrt(len(gaps)) for gaps in shrunk)
        for side in (1, -1)
    )


def unadjusted_falls(
    columns: Columns, dates: pd.DatetimeIndex, assets: "pd.Index[str]", mainland: bool
) -> Array:
    """Flat positions of falls past an A-share's limit, if they are common enough to be bonus issues."""
    close, none = columns["close"], np.empty(0, np.int64)
    cents = _finite(_sampled(columns)["close"]) * 100
    if not np.allclose(cents, cents.round(), rtol=2e-7, atol=0):
        return none
    boards = assets.str.extract(r"(?<!\d)(60|00|30|68)\d{4}(?!\d)", expand=False)
    if not (mainland or assets[boards.notna()].str.contains(r"(?i)s[hsz]|(?<!\d)6\d{5}").any()):
        return none  # Korea's codes start with 00 too.
    limit = np.asarray(boards.map(_WIDEST_LIMITS), float)
    # Limits date from December 1996, and may be lifted for a new listing or after a halt.
    next_day = (weekdays_between(dates[:-1], dates[1:]) == 1) & (dates[1:] > pd.Timestamp("1996-12-16"))
    # A file may start at a listing, which on STAR and ChiNext has five days without a limit.
    listed = (np.cumsum(close > 0, axis=0, dtype=np.int32)[1:] > 5) | ((close[0] > 0) & (limit < 0.2))
    limited = next_day[:, None] & listed & (columns.get("volume", close)[:-1] != 0) & (close[1:] > 0)
    lasting = np.fmax(close[1:], np.vstack([close[2:], close[-1:]]) * 0.9)  # A bad tick comes straight back.
    falls = limited & (lasting + 0.01 < close[:-1] * (0.975 - limit))
    rises = limited & (close[1:] - 0.01 > close[:-1] * (1.01 + limit))
    least = max(1 if share_off_quote(columns) < 0.1 else 3, 3 * rises.sum(), np.sum(close > 0) / 20_000)
    return np.flatnonzero(falls) + len(assets) if falls.sum() >= least else none


def total_losses(close: Array, idle: Array) -> Array:
    """Where an asset's prices end in a close of zero. A suspension, or a bar left blank for most, is none."""
    if not (zero := close == 0).any():
        return np.asarray(zero)
    priced = close > 0
    ending = zero & priced.any(axis=0) & ~np.logical_or.accumulate(priced[::-1], axis=0)[::-1]
    first = ending & (ending.cumsum(axis=0, dtype=np.int32) == 1)
    alone = (ending.sum(axis=0) == 1) & ~zero[-1]
    lost = first & (alone | ~idle)
    for row, asset in np.argwhere((zero & ~idle & ~ending)[1:] & priced[:-1]):  # The ticker is used again.
        lost[row + 1, asset] |= np.isnan(close[row + 2 : row + 2 + _GONE_FOR_GOOD, asset]).all()
    blank = lost.sum(axis=1, keepdims=True) > np.maximum(priced.sum(axis=1, keepdims=True), 2)
    return np.asarray(lost & ~blank)


def _sampled(columns: Columns) -> Columns:
    return {role: values[:, :: 1 + values.size // 50_000] for role, values in columns.items()}


def _without_range(columns: Columns) -> Columns:
    return {role: values for role, values in columns.items() if role not in ("high", "low")}


def _average_price(columns: Columns) -> Array:
    price: Array = columns.get("amount", np.nan) / columns.get("volume", columns["close"] * np.nan)
    return np.where((price > 0) & (price < np.inf), price, np.nan)


def _finite(values: Array) -> Array:
    return np.asarray(values[np.isfinite(values)])
