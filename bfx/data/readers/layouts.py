"""Long, wide and layered tables, all turned into rows of date, asset and values."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bfx.data.readers.cells import Cells, Coded, LazyCells, as_text, stacked
from bfx.data.readers.dates import looks_like_date
from bfx.data.readers.numbers import MISSING
from bfx.data.readers.options import ReadOptions
from bfx.data.readers.roles import EVERY_COLUMN, KEY_ROLES, Request, Roles, assign_roles
from bfx.data.readers.tables import Table
from bfx.data.readers.vendors import (
    HEADERS,
    KNOWN_HEADERS,
    NO_VENDOR,
    PRICE_SOURCES,
    SIX_DIGIT_HEADERS,
    Vendor,
    spelling,
)
from bfx.errors import BfxError

_LABEL_ROLES = (*KEY_ROLES, "sector", "series")
_BAR_ROLES = ("open", "high", "low", "volume")


@dataclass(frozen=True)
class Column:
    header: str
    cells: LazyCells


@dataclass(frozen=True)
class Rows:
    """A source in long form, with nothing parsed yet."""

    dates: Coded
    assets: Coded
    columns: dict[str, Column]  # By role.
    extras: dict[str, Column]  # By header.
    vendor: Vendor = NO_VENDOR
    asset_header: str = ""  # Empty if the assets came from a file's name or a wide table's header.
    separator: str = ""
    has_text: bool = False  # Whether any value is stored as text, and so has a decimal mark.
    copies: int = 1  # How many of these rows one row of the source became.
    notes: Sequence[str] = ()
    ragged_lines: Sequence[str] = ()
    unread_files: Sequence[str] = ()
    adjusted: bool = False  # Whether the kind of source says that prices are adjusted.


@dataclass(frozen=True)
class Origin:
    """What a file's path says, for a table that has no column for it."""

    asset: str
    date: str | None = None
    in_folder: bool = False


def lay_out(table: Table, origin: Origin, request: Request, options: ReadOptions) -> Rows:
    if table.tickers:
        return _layered(table, request, options)
    origin = replace(origin, date=request.date or origin.date)
    roles = assign_roles(table.headers, request, options)
    wide = next((role for role, header in options.columns.items() if header == EVERY_COLUMN), None)
    if request.fields is None:
        has_values = not wide and any(role in roles.columns for role in PRICE_SOURCES)
    else:
        has_values = any(role not in KEY_ROLES for role in roles.columns) or bool(roles.extras)
        # A wildcard matches tickers too, so only a folder of files per asset can do without an asset column.
        has_values &= "asset" in roles.columns or origin.in_folder or not request.wide or not roles.extras
    if has_values:
        return _long(table, roles, origin)
    if split := _split_headers(table):
        return _layered(split, request, options)
    is_bar = sum(role in roles.columns for role in _BAR_ROLES) > 1
    if "asset" in roles.columns or is_bar or not request.wide:
        raise missing_column(table.headers, request)
    role = wide if wide and request.fields is None else request.wide
    return _wide(table, _date_position(table, roles), role)


def missing_column(headers: Sequence[str], request: Request) -> BfxError:
    listing = _listing(headers)
    if 2 * sum(map(looks_like_date, headers)) > len(headers):
        return BfxError(
            "The dates run across the header. Transpose the table, so that they run down the rows."
        )
    if request.fields is None:
        return BfxError(f"No column holds prices or returns. {listing} Name one with --column close=HEADER.")
    if not request.fields or request.optional:
        return BfxError(f"No column matches {', '.join(request.patterns)}. {listing}")
    name = request.fields[0]
    return BfxError(f"No column holds {name}. {listing} Name it with --column {name}=HEADER.")


def _listing(headers: Sequence[str]) -> str:
    names = [header for header in headers if header]
    return f"The columns are {', '.join(names[:20])}{' and more' if len(names) > 20 else ''}."


def _long(table: Table, roles: Roles, origin: Origin) -> Rows:
    positions = dict(roles.columns)
    if "date" not in positions and not (origin.date and "asset" in positions):
        positions["date"] = _date_position(table, roles)
    if "asset" not in positions:
        # An unnamed index of text, as a stacked DataFrame has.
        unnamed = [at for at, header in enumerate(table.headers) if not header and at != positions["date"]]
        if names := [at for at in unnamed[:2] if table.is_text(at) and _holds_names(table.peek(at))]:
            positions["asset"] = names[0]
    labels = [at for role, at in positions.items() if role in _LABEL_ROLES]
    extras = {header: at for header, at in roles.extras.items() if at != positions.get("date")}
    loaded = table.load(labels, [*positions.values(), *extras.values()])
    keys = {role: loaded[positions[role]]() for role in KEY_ROLES if role in positions}
    count = len(next(iter(keys.values())))
    dates = Coded.repeating(origin.date, count)
    if "date" in keys:
        dates = Coded.of(_with_time(keys["date"], keys["time"]) if "time" in keys else keys["date"])
    asset_header = (table.headers[positions["asset"]] or "index") if "asset" in keys else ""
    return Rows(
        dates,
        _tickers(keys["asset"], asset_header) if asset_header else Coded.repeating(origin.asset, count),
        {role: Column(table.headers[at], loaded[at]) for role, at in positions.items() if role not in keys},
        {header: Column(header, loaded[at]) for header, at in extras.items()},
        roles.vendor,
        asset_header,
        table.separator,
        any(table.is_text(at) for at in loaded if at not in labels),
        notes=[*table.notes, *roles.notes],
        ragged_lines=table.ragged_lines,
    )


def _wide(table: Table, date: int, role: str) -> Rows:
    named = [at for at, header in enumerate(table.headers) if header and at != date]
    remarks = [at for at in named if table.is_text(at) and _holds_names(table.peek(at))]
    assets = {at: table.headers[at] for at in named if at not in remarks}
    days = [day for day in table.peek(date) if day]
    if not assets or 2 * len(set(days)) <= len(days) > 1:
        raise BfxError(
            f"Cannot tell which columns hold the asset and its {role}. {_listing(table.headers)} "
            f"Name them with --column asset=HEADER --column {role}=HEADER."
        )
    _refuse_repeats(list(assets.values()))
    notes = [f"Each column is one asset's {role}."]
    if remarks:
        notes.append(f"Left out columns of text: {', '.join(table.headers[at] for at in remarks[:5])}.")
    rows = _melt(table, date, {role: (role, {name: at for at, name in assets.items()})}, {})
    return replace(rows, notes=[*rows.notes, *notes])


def _layered(table: Table, request: Request, options: ReadOptions) -> Rows:
    dated = [at for at, header in enumerate(table.headers) if spelling(header) in HEADERS["date"]]
    if len(dated) > 1:
        raise BfxError("Each asset has its own date column. Export them against a single column of dates.")
    date = dated[0] if dated else _date_position(table, Roles({}, {}), anywhere=True)
    pairs = {at: pair for at, pair in enumerate(zip(table.headers, table.tickers, strict=True)) if all(pair)}
    pairs = {at: pair for at, pair in pairs.items() if at != date}
    # Merged cells spill over into empty columns after the last one.
    first = {pair: at for at, pair in reversed(pairs.items())}
    _refuse_repeats(
        [" ".join(pair) for at, pair in pairs.items() if first[pair] == at or any(table.peek(at))]
    )
    fields: dict[str, dict[str, int]] = {}
    for (header, ticker), position in reversed(first.items()):
        fields.setdefault(header, {})[ticker] = position
    headers = list(fields)
    roles = assign_roles(headers, request, options)
    columns = {r: (headers[at], fields[headers[at]]) for r, at in roles.columns.items() if r not in KEY_ROLES}
    if not any(role in columns for role in request.fields or PRICE_SOURCES) and not (
        request.optional and roles.extras
    ):
        raise missing_column(headers, request)
    rows = _melt(table, date, columns, {header: (header, fields[header]) for header in roles.extras})
    return replace(rows, vendor=roles.vendor, notes=[*rows.notes, *roles.notes])


_Fields = Mapping[str, tuple[str, Mapping[str, int]]]  # Name -> its header, and each asset's column.


def _melt(table: Table, date: int, columns: _Fields, extras: _Fields) -> Rows:
    fields = [positions for _, positions in (*columns.values(), *extras.values())]
    assets = list(dict.fromkeys(asset for positions in fields for asset in positions))
    loaded = table.load([date], [at for positions in fields for at in positions.values()])
    dates = Coded.of(loaded[date]())
    count = len(dates.codes)

    def melted(group: _Fields) -> dict[str, Column]:
        return {
            name: Column(
                header, partial(stack, [loaded.get(at.get(a, -1)) for a in assets], [count] * len(assets))
            )
            for name, (header, at) in group.items()
        }

    return Rows(
        Coded(np.tile(dates.codes, len(assets)), dates.labels),
        Coded(np.repeat(np.arange(len(assets), dtype=np.int32), count), pa.array(assets, pa.string())),
        melted(columns),
        melted(extras),
        separator=table.separator,
        has_text=any(table.is_text(at) for at in loaded if at != date),
        copies=len(assets),
        notes=table.notes,
        ragged_lines=table.ragged_lines,
    )


def stack(parts: Sequence[LazyCells | None], lengths: Sequence[int]) -> Cells:
    """Columns end to end, with blanks for the missing ones."""
    return stacked(
        [part() if part else pa.nulls(length) for part, length in zip(parts, lengths, strict=True)]
    )


def _split_headers(table: Table) -> Table | None:
    """A layered header flattened into names such as AAPL.Close or Close_AAPL."""
    for shape in (
        r"(?P<ticker>.+?)[._ ](?P<field>(adj[._ ]?)?[a-z]+)",
        r"(?P<field>(adj[._ ]?)?[a-z]+)[._ ](?P<ticker>.+)",
    ):
        matches = [re.fullmatch(shape, header, re.IGNORECASE) for header in table.headers]
        parts = [m if m and spelling(m["field"]) in KNOWN_HEADERS else None for m in matches]
        if 2 * sum(part is not None for part in parts) >= len(parts):
            headers = [part["field"] if part else h for part, h in zip(parts, table.headers, strict=True)]
            return replace(table, headers=headers, tickers=[part["ticker"] if part else "" for part in parts])
    return None


def _date_position(table: Table, roles: Roles, anywhere: bool = False) -> int:
    if "date" in roles.columns:
        return roles.columns["date"]
    for position, header in enumerate(table.headers):
        if (anywhere or position == 0 or not header) and position not in roles.columns.values():
            cells = [cell for cell in table.peek(position) if cell]
            if 2 * sum(map(looks_like_date, cells)) > len(cells):
                return position
    raise BfxError(
        f"No column holds dates. {_listing(table.headers)} Name it with --column date=HEADER; "
        "dates must run down the rows."
    )


def _holds_names(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell.lower() not in MISSING and not cell.startswith("#")]
    return 2 * sum(re.search(r"^[^\W\d]|[^\W\d]{2}", cell) is not None for cell in filled) > len(filled)


def _refuse_repeats(names: Sequence[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise BfxError(f"Several columns are called {repeated[0]!r}. Remove or rename all but one.")


def _tickers(cells: Cells, header: str) -> Coded:
    column = Coded.of(cells)
    # ="000001" is how exports stop a spreadsheet from dropping the zeros.
    names = pc.replace_substring_regex(as_text(column.labels), r'^="|^(\d+)\.0$', r"\1")
    if spelling(header) in SIX_DIGIT_HEADERS:
        names = pc.if_else(pc.match_substring_regex(names, r"^[1-9]\d*$"), pc.utf8_lpad(names, 6, "0"), names)
    return Coded(column.codes, names)


def _with_time(days: Cells, times: Cells) -> Cells:
    """Dates with the time of day from a second column, which holds 09:30, 093000 or whole timestamps."""
    days, times = pc.replace_substring_regex(as_text(days), r" 00:00:00[.0]*$", ""), as_text(times)
    times = pc.replace_substring_regex(times, r"^(?:\d{8}(\d{6})\d{3}|\d{4}-\d\d-\d\d[ T](.*))$", r"\1\2")
    times = pc.replace_substring_regex(times, r"^0$", "000000")
    times = pc.replace_substring_regex(times, r"^(\d\d?)(\d\d)$", r"\1:\2")
    times = pc.replace_substring_regex(times, r"^(\d\d?)(\d\d)(\d\d)$", r"\1:\2:\3")
    timed = pc.and_(pc.match_substring(times, ":"), pc.invert(pc.match_substring(days, ":"))).fill_null(False)
    return pc.if_else(timed, pc.binary_join_element_wise(days, times, " "), days)
