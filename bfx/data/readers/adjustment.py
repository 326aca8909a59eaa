"""One basis for every source: adjusted prices, the quoted close beside them, and shares as traded.

Every chain starts at an asset's first row and runs forwards, so later rows never change earlier ones.
"""

import numpy as np

from bfx.data import basis
from bfx.data.basis import Columns
from bfx.data.readers.columns import ColumnReader
from bfx.data.readers.vendors import RETURN_ROLES, WORKING_DOWNLOADS, spelling
from bfx.errors import BfxError
from bfx.kernels import Array

SCALED_WITH_CLOSE = ("open", "high", "low", "vwap", "limit_up", "limit_down")

_ADDITIVE = f"The prices were adjusted by adding dividends, which distorts every return. {WORKING_DOWNLOADS}"
_UNADJUSTED = (
    "The prices are not adjusted for bonus shares. Falls past the board's limit: {count}, such as "
    f"{{examples}}. {WORKING_DOWNLOADS} If the falls are real, pass --column adj_close=HEADER."
)


def restate(bars: Columns, role: str, header: str, reader: ColumnReader, daily: bool) -> None:
    """Put `bars` on that basis, in place. `role` is the column that adjusts the close, or ""."""
    vendor, problems, values = reader.vendor, reader.problems, bars.pop(role, np.empty(0))
    if (written := bars.get("close")) is None:
        bars["close"] = _from_returns(values * np.nan, values) if role in RETURN_ROLES else values
        problems.notes.append(f"The close is from {header!r}.")
        if unscaled := [own for own in SCALED_WITH_CLOSE if role in RETURN_ROLES and own in bars]:
            problems.notes.append(f"Left out {', '.join(unscaled)}: without a close they cannot be scaled.")
        for own in unscaled:
            del bars[own]
        return
    if vendor.name in ("Qlib", "Sharadar") and bars.keys() >= {"volume", "raw_close"}:
        scale = np.nan_to_num(written / bars["raw_close"], nan=1)
        if vendor.name == "Sharadar" or basis.qlib_divides(bars["volume"], scale):
            _recount(bars, scale, reader)
    if bars.keys() >= {"volume", "amount"} and (units := basis.missing_units(bars)) != (1, 1):
        shares, money = (0.01, 1) if units == (1, 100) and vendor.name == "AKShare" else units  # US shares
        bars["volume"], bars["amount"] = bars["volume"] * shares, bars["amount"] * money
        problems.notes.append(f"To match the prices, volume is multiplied by {shares} and amount by {money}.")
    close = _adjusted(bars, role, values, header, reader, daily) if role else written
    if close is written or np.array_equal(written, close, equal_nan=True):
        if "raw_close" not in bars and role in ("", "pre_close") and vendor.name != "Qlib":
            _refuse_unusable(bars, reader, daily)
        return
    if role == "adj_close" and daily and basis.is_additive(bars, close):
        problems.add("additive adjustment", [f"in {header}"], refusal=_ADDITIVE)
    lost, scale = np.flatnonzero(np.isnan(close) & ~np.isnan(written)), close / written
    problems.add("no adjusted price", [f"{header} is missing"] * len(lost), *reader.slots.keys(lost))
    problems.notes.append(f"Prices are adjusted for dividends and splits with {header!r}.")
    for other in bars.keys() & set(SCALED_WITH_CLOSE):
        bars[other] *= scale
    unsettled = role == "adj_close" and "volume" in bars and not bars.keys() & {"amount", "raw_close"}
    odds = 2 if vendor.name == "EODHD" else -5 if header == "Adj Close" else -2  # Yahoo's are spin-offs.
    if unsettled and basis.volume_is_divided(bars["volume"], scale, odds):
        _recount(bars, basis.split_scale(scale, complete=vendor.name != "EODHD"), reader)
    bars["close"], bars["raw_close"] = close, bars.get("raw_close", written).astype(np.float32)


def _recount(bars: Columns, scale: Array, reader: ColumnReader) -> None:
    if (scale != 1).any():
        bars["volume"] *= scale
        reader.problems.notes.append("Volume had been adjusted. It now counts shares at the quoted price.")


def _refuse_unusable(bars: Columns, reader: ColumnReader, daily: bool) -> None:
    off, vendor, slots = basis.share_off_quote(bars), reader.vendor.name, reader.slots
    if off > 0.1 and (vendor == "AKShare" or (daily and basis.is_additive(bars, None))):
        detail = f"amount / volume is off the prices on {off:.0%} of bars"
        refusal = f"{_ADDITIVE} The sign: {detail}. For an index, pass --column amount= to ignore it."
        reader.problems.add("additive adjustment", [detail], refusal=refusal)
    falls = basis.unadjusted_falls(bars, slots.dates, slots.assets, vendor in ("AKShare", "CSMAR"))
    moves = bars["close"].flat[falls] / bars["close"].flat[falls - len(slots.assets)] - 1
    reader.problems.add("unadjusted prices", [f"{m:.1%}" for m in moves], *slots.keys(falls), _UNADJUSTED)


def _adjusted(bars: Columns, role: str, values: Array, name: str, reader: ColumnReader, daily: bool) -> Array:
    quoted = bars["close"]
    if role in RETURN_ROLES:
        steps, halts = basis.before(quoted) * (1 + values) / quoted, reader.vendor.name == "CSMAR"
        holes = basis.after_missing_rows(steps, quoted, reader.slots.dates, of_returns=True, halts=halts)
        values.flat[_listed(holes, name, reader)] = np.nan
        return _from_returns(quoted, values)
    if role == "pre_close":
        return _from_previous_close(quoted, values, name, reader)
    if role == "adj_factor":
        if (under := basis.quoted_under(bars, values)) is not None:
            reader.problems.notes.append(f"Amount and volume show that the prices already hold {name!r}.")
            bars["raw_close"] = under.astype(np.float32)
            return quoted
        kind = "event" if reader.vendor.name == "J-Quants" else "multiplies"
        kind = "divides" if "facpr" in spelling(name) else kind
        scale, shown = basis.factor_scale(bars, values, kind, daily)
        if shown != kind:
            reader.problems.notes.append(f"Splits show that {name!r} {basis.FACTOR_KINDS[shown]}.")
        values = quoted * scale
    # Quotes stand until an asset's first adjusted price, and later prices continue from them.
    ratios = quoted / values
    waiting = ~np.logical_or.accumulate(ratios > 0, axis=0) & (quoted > 0)
    first = np.nan_to_num(ratios[np.argmax(ratios > 0, axis=0), np.arange(quoted.shape[1])], nan=1)
    return np.where(waiting, quoted, values * np.where(waiting.any(axis=0), first, 1))


def _from_previous_close(quoted: Array, previous: Array, header: str, reader: ColumnReader) -> Array:
    """The exchange lowers its "previous close" by a dividend or a split, and the gap is the adjustment."""
    steps = basis.before(quoted) / previous
    real, compared = np.abs(steps - 1) > basis.REAL_ADJUSTMENT, np.isfinite(steps).sum()
    if reader.vendor.name == "RiceQuant" and 2 * np.sum(real[1:] & real[:-1]) > real.sum():
        return quoted  # The close has been adjusted, and the previous close never is.
    if 2 * real.sum() > compared >= 10:
        raise BfxError(
            f"{header!r} differs from the row before's close in {real.sum():,} of {compared:,} "
            "rows, so rows are missing and it cannot adjust prices. Pass --column pre_close= to ignore it."
        )
    steps.flat[_listed(basis.after_missing_rows(steps, quoted, reader.slots.dates), header, reader)] = 1.0
    return np.asarray(quoted * np.cumprod(np.where(np.abs(steps - 1) > basis.ROUNDING, steps, 1.0), axis=0))


def _listed(holes: Array, header: str, reader: ColumnReader) -> Array:
    details = [f"{header} does not start at the last close, and the move stands"] * len(holes)
    reader.problems.add("missing row", details, *reader.slots.keys(holes))
    return holes


def _from_returns(quoted: Array, returns: Array) -> Array:
    """Starts at the first quoted price, or at 1 on the bar before. Quotes bridge a missing return."""
    priced = ~np.isnan(returns) | ~np.isnan(quoted)
    growth = np.where(np.isnan(returns), quoted / basis.before(quoted), 1 + returns)
    first = priced & (np.cumsum(priced, axis=0, dtype=np.int32) == 1) & ~np.isnan(quoted)
    level = np.cumprod(np.nan_to_num(np.where(first, quoted, growth), nan=1.0), axis=0)
    return np.where(priced & (level > 0), level, np.nan)
