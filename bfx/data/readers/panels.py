"""Prices, from any source, as a Panel."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from bfx.data.basis import Columns, total_losses
from bfx.data.panel import CANONICAL_DTYPES, MARKET_COLUMNS, Panel
from bfx.data.readers.adjustment import SCALED_WITH_CLOSE, restate
from bfx.data.readers.columns import ColumnReader
from bfx.data.readers.files import errors_naming
from bfx.data.readers.layouts import Column, Tidy
from bfx.data.readers.options import DEFAULT_OPTIONS, ReadOptions, Source
from bfx.data.readers.placement import place
from bfx.data.readers.problems import Problems
from bfx.data.readers.roles import Request
from bfx.data.readers.sources import name_of, read_rows
from bfx.data.readers.vendors import ADJUSTERS, RETURN_ROLES, unit_of
from bfx.errors import BfxError
from bfx.kernels import Array

_FLAGS = {"in_universe": False, "is_st": False, "shortable": np.nan}  # What an empty cell means
_ADJUSTING_BYTES = 64  # Working arrays for each cell while prices are adjusted.


def read_panel(
    source: Source | Panel,
    options: ReadOptions = DEFAULT_OPTIONS,
    *,
    extra: Sequence[str] = ("*",),
    strict: bool = True,
) -> Panel:
    """Read a file, a folder or a DataFrame of prices. A Panel is returned as it is.

    `extra` holds case-insensitive patterns for other numeric columns to keep. Rows that cannot be used are
    listed in `Panel.set_aside`; with `strict`, more than a few of them are an error.
    """
    if isinstance(source, Panel):
        return source
    name, request = name_of(source), Request(patterns=(extra,) if isinstance(extra, str) else tuple(extra))
    try:
        with errors_naming(name), np.errstate(all="ignore"):
            return _panel(read_rows(source, request, options, strict), name, request, options, strict)
    finally:
        pa.default_memory_pool().release_unused()


def _panel(rows: Tidy, name: str, request: Request, options: ReadOptions, strict: bool) -> Panel:
    problems = Problems(strict)
    adjusters = {role: rows.columns[role].header for role in ADJUSTERS if role in rows.columns}
    if len(adjusters) > 1:
        headers = " and ".join(map(repr, adjusters.values()))
        raise BfxError(f"The files adjust prices in different ways, with {headers}. Keep one kind of export.")
    adjusted = bool(adjusters) or "raw_close" in rows.columns or rows.vendor.name == "Qlib"
    stored = sum(np.dtype(CANONICAL_DTYPES.get(role, np.float32)).itemsize for role in rows.columns)
    cell_bytes = stored + 4 * len(rows.extras) + 2 + _ADJUSTING_BYTES * len(adjusters)
    slots = place(rows, options, problems, cell_bytes, keep_times=False)
    reader, dates = ColumnReader(slots, problems, rows.vendor), slots.dates
    spacing = float(np.median(np.diff(dates[:64].to_numpy("M8[D]")).astype(int))) if len(dates) > 1 else 1
    labels, sectors = reader.labels(rows.columns.pop("sector")) if "sector" in rows.columns else (None, ())
    bars = _bars(rows.columns, reader, monthly=spacing >= 20)
    restate(bars, *next(iter(adjusters.items()), ("", "")), reader, daily=spacing < 4)
    if not np.isfinite(bars["close"]).any() and strict:
        raise BfxError("There is not a single price. Name the price column with --column close=HEADER.")
    found = {role: labels if role == "sector" else bars.get(role) for role in (*CANONICAL_DTYPES, "vwap")}
    grouping = [header for header, own in rows.extras.items() if reader.holds_groups(own, options.groups)]
    found |= {header: reader.labels(rows.extras.pop(header))[0] for header in grouping}
    found |= {h: reader.values(rows.extras.pop(h), np.float32, request.asks_for(h)) for h in [*rows.extras]}
    bars, set_aside = {role: own for role, own in found.items() if own is not None}, problems.set_aside()
    used = dates.isin([] if set_aside is None else set_aside["date"])  # Vendors list holidays as empty rows.
    for role in bars.keys() & {"close", "delisting_return"}:
        used |= ~np.isnan(bars[role]).all(axis=1)
    if used.any() and len(empty := dates[~used]):
        problems.notes.append(f"Left out dates without any price: {len(empty):,}, such as {empty[0].date()}.")
        dates, bars = dates[used], {role: values[used] for role, values in bars.items()}
    notes, clock = tuple(problems.notes), (slots.utc_offsets, slots.times)
    return Panel(dates, slots.assets, bars, sectors, name, False, notes, set_aside, *clock, adjusted=adjusted)


def _bars(columns: dict[str, Column], reader: ColumnReader, monthly: bool) -> Columns:
    """The columns as the source has them. Each is popped as it is read, which frees its cells."""
    bars, notes, vendor = Columns(), reader.problems.notes, reader.vendor
    if column := columns.pop("volume", None):
        lot = unit_of(column.header) or (100 if monthly and vendor.name == "CRSP" else vendor.lot)
        if (volume := reader.volume(column, lot)) is not None:
            bars["volume"] = volume
            if lot != 1:
                notes.append(f"{column.header!r} counts lots of {lot:,.0f}; volume is in shares.")
    for role, halted in (("suspended", True), ("trading", False)):
        if role in columns and (idle := reader.flags(columns[role], not halted) == halted).any():
            bars.setdefault("volume", np.full(idle.shape, np.nan, np.float32))[idle] = 0
            notes.append(f"Suspended bars, by {columns[role].header!r}, have volume 0: {idle.sum():,}.")
    for role in filter(columns.__contains__, ("delisting_return", *RETURN_ROLES)):
        bars[role] = reader.returns(role, columns.pop(role))
        if role in RETURN_ROLES:
            if vendor.name == "CRSP CIZ" and "delisting_return" in bars:  # Its returns already hold them.
                bars["delisting_return"] *= 0
            _book_losses(bars, bars[role] == -1, notes)
    for role in ("close", "adj_close", "adj_factor", "pre_close", "raw_close", *SCALED_WITH_CLOSE):
        if column := columns.pop(role, None):
            values = reader.numbers(column, "f8" if role in ADJUSTERS else CANONICAL_DTYPES.get(role, "f4"))
            # Vendors write 0 for an open that never traded, and for any price on a suspended bar.
            idle = np.asarray(role not in ("close", "adj_close", "adj_factor") or bars.get("volume", 1) == 0)
            if role in ("close", "adj_close") and "close" not in bars and not vendor.coded:
                values[_book_losses(bars, total_losses(values, idle), notes)] = np.nan
            idle = idle | np.isnan(bars["close"]) if role == "adj_close" and "close" in bars else idle
            bars[role] = reader.positive(column, values, idle)
    for role in filter(columns.__contains__, (*_FLAGS, *MARKET_COLUMNS)):
        if role in _FLAGS:
            bars[role] = reader.flags(columns.pop(role), _FLAGS[role])
        elif (own := reader.values(column := columns.pop(role), np.float32, False)) is not None:
            bars[role] = own * (unit_of(column.header) or vendor.money) if role == "amount" else own
    return bars


def _book_losses(bars: Columns, lost: Array, notes: list[str]) -> Array:
    if lost.any():  # No price can follow a total loss.
        stated = bars.setdefault("delisting_return", np.full(lost.shape, np.nan))
        stated[lost & ~(np.abs(stated) > 0)] = -1
        notes.append(f"Assets that end in a total loss: {lost.sum():,}.")
    return lost
