"""Prices, from any source, as a Panel."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from bfx.data.panel import CANONICAL_DTYPES, MARKET_COLUMNS, Panel
from bfx.data.readers import adjustment
from bfx.data.readers.columns import ColumnReader
from bfx.data.readers.files import errors_naming
from bfx.data.readers.layouts import Column, Rows
from bfx.data.readers.options import DEFAULT_OPTIONS, ReadOptions, Source
from bfx.data.readers.placement import place
from bfx.data.readers.problems import Problems
from bfx.data.readers.roles import Request
from bfx.data.readers.sources import name_of, read_rows
from bfx.data.readers.vendors import ADJUSTERS, RETURN_ROLES, unit_of
from bfx.errors import BfxError
from bfx.kernels import Array

_ADJUSTING_BYTES = 48  # Working arrays for each cell while prices are adjusted.
_MONTHLY_GAP_DAYS = 20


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

    >>> prices = pd.DataFrame({"Date": ["2024-01-02", "2024-01-03"], "NA": [1.0, 1.1], "000001": [9.0, 9.2]})
    >>> read_panel(prices)
    <Panel DataFrame: 2 assets, 2024-01-02 to 2024-01-03, columns close>
    """
    if isinstance(source, Panel):
        return source
    name = name_of(source)
    request = Request(patterns=(extra,) if isinstance(extra, str) else tuple(extra))
    try:
        with errors_naming(name):
            return _panel(read_rows(source, request, options, strict), name, request, options, strict)
    finally:
        pa.default_memory_pool().release_unused()


def _panel(rows: Rows, name: str, request: Request, options: ReadOptions, strict: bool) -> Panel:
    problems = Problems(strict)
    grid = place(rows, options, problems, _cell_bytes(rows), keep_times=False)
    reader = ColumnReader(grid, problems, rows.vendor)
    adjusted = rows.adjusted or any(role in rows.columns for role in (*ADJUSTERS, "raw_close"))
    # Columns are popped as they are read, which frees their text.
    columns = _volume(rows, reader)
    columns |= _prices(rows, reader, columns["volume"] == 0 if columns else None)
    if not np.isfinite(columns["close"]).any() and strict:
        raise BfxError("There is not a single price. Name the price column with --column close=HEADER.")
    for role in ("in_universe", "is_st"):
        if role in rows.columns:
            columns[role] = reader.flags(rows.columns.pop(role))
    for role in MARKET_COLUMNS:
        if column := rows.columns.pop(role, None):
            flag = role == "shortable"
            values = reader.flags(column, np.nan) if flag else reader.values(column, np.float32, False)
            if values is not None:
                columns[role] = values * rows.vendor.money if role == "amount" else values
    sectors: tuple[str, ...] = ()
    if "sector" in rows.columns:
        columns["sector"], sectors = reader.labels(rows.columns.pop("sector"))
    columns = {role: columns[role] for role in (*CANONICAL_DTYPES, "vwap") if role in columns}
    for header in list(rows.extras):
        values = reader.values(rows.extras.pop(header), np.float32, request.asks_for(header))
        if values is not None:
            columns[header] = values
    set_aside = problems.set_aside()
    dates = grid.dates
    if not (used := _used_dates(dates, columns, set_aside)).all():
        first = dates[~used][0]
        problems.notes.append(
            f"Left out dates without any price: {np.sum(~used):,}, such as {first:%Y-%m-%d}."
        )
        dates, columns = dates[used], {role: values[used] for role, values in columns.items()}
    return Panel(
        dates,
        grid.assets,
        columns,
        sectors,
        name,
        notes=tuple(problems.notes),
        set_aside=set_aside,
        utc_offsets=grid.utc_offsets,
        adjusted=adjusted,
    )


def _cell_bytes(rows: Rows) -> int:
    stored = sum(np.dtype(CANONICAL_DTYPES.get(role, np.float32)).itemsize for role in rows.columns)
    adjusting = any(role in rows.columns for role in ADJUSTERS)
    return stored + 4 * len(rows.extras) + 2 + _ADJUSTING_BYTES * adjusting


def _volume(rows: Rows, reader: ColumnReader) -> dict[str, Array]:
    volume = None
    if column := rows.columns.pop("volume", None):
        gaps = np.diff(reader.grid.dates[:64].to_numpy()) / np.timedelta64(1, "D")
        monthly = len(gaps) > 0 and np.median(gaps) >= _MONTHLY_GAP_DAYS
        lot = unit_of(column.header) or rows.vendor.lot * (rows.vendor.monthly_lot if monthly else 1)
        volume = reader.volume(column, lot)
        if volume is not None and lot != 1:
            reader.problems.notes.append(f"{column.header!r} counts lots of {lot:,.0f}; volume is in shares.")
    for role, halted in (("suspended", True), ("trading", False)):
        if column := rows.columns.pop(role, None):
            idle = reader.flags(column, blank=not halted) == halted
            if idle.any():
                volume = np.full(idle.shape, np.nan, np.float32) if volume is None else volume
                volume[idle] = 0
                reader.problems.notes.append(
                    f"Suspended bars, by {column.header!r}, have volume 0: {idle.sum():,}."
                )
    return {} if volume is None else {"volume": volume}


def _prices(rows: Rows, reader: ColumnReader, idle: Array | None) -> dict[str, Array]:
    columns = {}
    for role in ("close", "raw_close", *adjustment.SCALED_WITH_CLOSE):
        if column := rows.columns.pop(role, None):
            columns[role] = reader.prices(
                column, CANONICAL_DTYPES.get(role, np.float32), role == "close", idle
            )
    if column := rows.columns.pop("delisting_return", None):
        columns["delisting_return"] = reader.returns("delisting_return", column)
    adjusters = [role for role in ADJUSTERS if role in rows.columns]
    if len(adjusters) > 1:
        headers = " and ".join(repr(rows.columns[role].header) for role in adjusters)
        raise BfxError(f"The files adjust prices in different ways, with {headers}. Keep one kind of export.")
    if not adjusters:
        return columns
    column = rows.columns.pop(adjusters[0])
    quoted = columns.get("close")
    columns["close"], note = _adjusted(adjusters[0], column, columns, reader, idle)
    if quoted is not None and np.array_equal(quoted, columns["close"], equal_nan=True):
        return columns
    reader.problems.notes.append(note)
    if quoted is not None:
        scale = columns["close"] / quoted
        for role in columns.keys() & set(adjustment.SCALED_WITH_CLOSE):
            columns[role] *= scale
        columns.setdefault("raw_close", quoted.astype(np.float32))
    elif adjusters[0] in RETURN_ROLES and (
        unscaled := sorted(columns.keys() & set(adjustment.SCALED_WITH_CLOSE))
    ):
        reader.problems.notes.append(
            f"Left out {', '.join(unscaled)}: without a close they cannot be scaled."
        )
        columns = {role: values for role, values in columns.items() if role not in unscaled}
    return columns


def _adjusted(
    role: str, column: Column, columns: dict[str, Array], reader: ColumnReader, idle: Array | None
) -> tuple[Array, str]:
    quoted = columns.get("close")
    if role in RETURN_ROLES:
        returns = reader.returns(role, column)
        if (wiped_out := returns == -1).any():  # No price can follow a total loss.
            columns.setdefault("delisting_return", np.full_like(returns, np.nan))[wiped_out] = -1
        return adjustment.from_returns(
            quoted, returns
        ), f"Prices are chained from the returns in {column.header!r}."
    values = reader.prices(column, np.float64, role != "pre_close", idle)
    if quoted is None:
        return values, f"The close is {column.header!r}."
    if role == "adj_close":
        close = adjustment.from_adjusted_close(quoted, values)
        note = f"The close is {column.header!r}, and the other prices are scaled with it."
    elif role == "adj_factor":
        close, note = adjustment.from_factor(quoted, values), f"Prices are multiplied by {column.header!r}."
    else:
        close = adjustment.from_previous_close(quoted, values, column.header)
        note = f"Prices are adjusted for dividends and splits by chaining close / {column.header}."
    lost = np.flatnonzero(np.isnan(close) & ~np.isnan(quoted))
    reader.problems.add(
        "no adjusted price", [f"{column.header} is missing"] * len(lost), *reader.grid.keys(lost)
    )
    return close, note


def _used_dates(dates: pd.DatetimeIndex, columns: dict[str, Array], set_aside: pd.DataFrame | None) -> Array:
    """False for holidays that a vendor lists with empty cells."""
    used = np.asarray(~np.isnan(columns["close"]).all(axis=1))
    if "delisting_return" in columns:
        used |= ~np.isnan(columns["delisting_return"]).all(axis=1)
    if set_aside is not None:
        used |= dates.isin(set_aside["date"])
    return used if used.any() else ~used
